"""What the charts share. A chart is plotly's JSON form, which is far quicker to make than its objects."""

from html import escape
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from .._model.result import budget_text
from .._util.errors import HalveError
from .._util.text import clip, number
from ._correlation import as_int
from ._frame import Array, Frame

type Spec = dict[str, Any]

INK = "#1c2430"
SOFT = "#5b6778"
PAPER = "white"
MUTED = "#9aa5b4"
GRID = "#e9edf2"
ACCENT = "#2563c9"
WINNER = "#e8890c"
FAILED = "#d63b3b"
_RAMP = np.array([(160, 198, 230), (70, 160, 200), (37, 99, 201), (25, 32, 96)])  # from low budgets to high
_DARK_RAMP = np.array([(84, 110, 146), (58, 146, 186), (96, 165, 250), (214, 232, 255)])
_DARK = {
    INK: "#e3e8ef",
    SOFT: "#9fabbc",
    PAPER: "#1a212b",
    MUTED: "#6f7c8e",
    GRID: "#2a3442",
    ACCENT: "#6ea8fe",
    FAILED: "#f27474",
}
_MOST_IN_LEGEND = 8
_AXIS = {
    "gridcolor": GRID,
    "zeroline": False,
    "exponentformat": "e",
    "minexponent": 5,
    "automargin": True,
    "ticks": "outside",
    "ticklen": 4,
    "tickcolor": PAPER,
    "title": {"standoff": 8, "font": {"size": 12, "color": SOFT}},
}


def label(text: str, width: int) -> str:
    """Users' text, which plotly would otherwise read as HTML or, between dollars, as mathematics."""
    return escape(clip(text, width), quote=False).replace("$", "&#36;")


def chart(title: str, traces: list[Spec], x: Spec, y: Spec, height: int = 320, **more: Any) -> Spec:
    layout = {
        "title": {"text": title, "x": 0, "xref": "container", "pad": {"l": 12}, "font": {"size": 14}},
        "template": {"layout": {"xaxis": _AXIS, "yaxis": _AXIS}},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "paper_bgcolor": PAPER,
        "plot_bgcolor": PAPER,
        "height": height,
        "margin": {"l": 56, "r": 16, "t": 44, "b": 44},
        "hovermode": "closest",
        "showlegend": True,
        "legend": {
            "orientation": "h",
            "yref": "container",
            "y": 0,
            "yanchor": "bottom",
            "x": 0,
            "itemsizing": "constant",
            "font": {"size": 11},
        },
        "xaxis": x,
        "yaxis": y,
    }
    return {"data": traces, "layout": layout | more}


def titled(text: str, **more: Any) -> Spec:
    return {"title": {"text": text}, **more}


def compact(values: Array) -> list[float | None]:
    """Short in JSON, with None for a gap in a line."""
    known = values[~np.isnan(values)]
    # Rounding would move values that differ only in their last digits off an axis that is fitted to them.
    digits = 8 if len(known) and np.ptp(known) > 1e-3 * np.abs(known).max() else 17
    return [None if value != value else float(f"{value:.{digits}g}") for value in values.tolist()]


def _budget_colours(frame: Frame, ramp: Array) -> list[str]:
    places = np.linspace(0, 3, len(frame.budgets)) if len(frame.budgets) > 1 else [2] * len(frame.budgets)
    return ["rgb({},{},{})".format(*(round(np.interp(p, range(4), part)) for part in ramp.T)) for p in places]


def dark_colours(frame: Frame) -> dict[str, str]:
    """What the page's dark theme puts in place of each colour."""
    return _DARK | dict(zip(_budget_colours(frame, _RAMP), _budget_colours(frame, _DARK_RAMP), strict=True))


def budget_styles(frame: Frame) -> list[tuple[float, str, Spec]]:
    """Each budget with its colour and its entry in a legend."""
    count = len(frame.budgets)
    styles = []
    for position, (budget, colour) in enumerate(
        zip(frame.budgets, _budget_colours(frame, _RAMP), strict=True)
    ):
        is_listed = count <= _MOST_IN_LEGEND or position in (0, count // 2, count - 1)
        entry = {"name": f"budget {number(as_int(budget), 4)}", "showlegend": is_listed}
        styles.append((budget, colour, entry))
    return styles


def dots(frame: Frame, rows: Array, x: Array, marker: Spec, **more: Any) -> Spec:
    """Evaluations, with their scores up the page. A click on one opens its row of the table."""
    return {
        "type": "scatter",
        "mode": "markers",
        "x": compact(x),
        "y": compact(frame.score[rows]),
        "marker": marker,
        "hovertext": hover(frame, rows),
        "hoverinfo": "text",
        "customdata": frame.place[rows].tolist(),
        **more,
    }


def dots_by_budget(frame: Frame, rows: Array, x: Array, marker: Spec) -> list[Spec]:
    """A trace for each budget, and a hollow one for the infeasible. ``x`` has an entry for every row."""
    traces = []
    if len(infeasible := rows[~frame.feasible[rows]]):
        hollow = marker | {"color": MUTED, "symbol": "circle-open"}
        traces.append(dots(frame, infeasible, x[infeasible], hollow, name="infeasible"))
    for budget, colour, entry in budget_styles(frame):
        own = rows[(frame.budget[rows] == budget) & frame.feasible[rows]]
        traces.append(dots(frame, own, x[own], marker | {"color": colour}, **entry))
    return traces


def leader_name(frame: Frame) -> str:
    return "winner" if frame.feasible[frame.best_first[0]] else "nearest miss"


def winner(frame: Frame, x: Array) -> Spec:
    """It is hollow if it is only the nearest miss."""
    best = frame.best_first[:1]
    marker = {"symbol": "star", "size": 14, "color": WINNER, "line": {"color": PAPER, "width": 1}}
    if not frame.feasible[best[0]]:
        marker |= {"symbol": "star-open", "line": {"width": 2}}
    return dots(frame, best, x, marker, name=leader_name(frame), cliponaxis=False)


def hover(frame: Frame, rows: Array) -> list[str]:
    evaluations = map(frame.result.evaluations.__getitem__, rows.tolist())
    return [
        f"trial {e.trial_id}, budget {budget_text(e)}: {'failed' if e.score is None else number(e.score)}"
        + " (infeasible)" * bool(e.violation)
        for e in evaluations
    ]


def limit_lines(frame: Frame, name: str, axis: str) -> list[Spec]:
    """A line across the chart for each limit on the metric that is drawn along ``axis``."""
    across = "y" if axis == "x" else "x"
    return [
        {
            "type": "line",
            f"{axis}0": limit,
            f"{axis}1": limit,
            f"{across}ref": "paper",
            f"{across}0": 0,
            f"{across}1": 1,
            "line": {"color": FAILED, "width": 1, "dash": "dash"},
            "label": {
                "text": f"limit {limit:g}",
                "textposition": "end",
                "yanchor": "bottom",
                "font": {"size": 11, "color": FAILED},
            },
        }
        for limit in frame.limits(name)
    ]


def log_axis(low: float, high: float, padding: float) -> Spec:
    """Plotly's own ticks would show 0.02 and 20 alike, as a small 2."""
    ends = np.log10(np.array([low, high], float))
    decades = float(np.ptp(ends))
    axis = {"type": "log", "range": (ends + np.array([-padding, padding]) * (decades or 1)).tolist()}
    if decades >= 2:
        return axis | {"dtick": int(decades // 7 + 1), "exponentformat": "e"}
    if decades > 0.7:
        ticks = [
            step * 10.0**power for power in range(int(ends[0]) - 1, int(ends[1]) + 1) for step in (1, 2, 5)
        ]
        return axis | {"tickvals": ticks, "ticktext": [number(tick) for tick in ticks]}
    return axis


def time_unit(longest: float) -> tuple[float, Spec]:
    """The seconds in a fitting unit, and the axis for it."""
    units = (86400, "days"), (3600, "hours"), (60, "minutes")
    size, name = next(((size, name) for size, name in units if longest >= 3 * size), (1, "seconds"))
    return size, titled(f"running time ({name})", rangemode="tozero")


class MissingExtra(HalveError, ImportError):
    """An optional dependency is not installed."""


def require_plotly() -> None:
    if find_spec("plotly") is None:
        raise MissingExtra('reports need plotly: pip install "halve[report]"')


def plotly(module: str) -> Any:
    require_plotly()
    return import_module(f"plotly.{module}")
