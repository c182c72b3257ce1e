"""What the charts share. A chart is plotly's JSON form, which is far quicker to make than its objects."""

from html import escape
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np

from .._model.result import budget_text
from .._util.errors import HalveError
from .._util.text import clip, number
from ._correlation import as_int
from ._frame import Array, Frame

Spec: TypeAlias = dict[str, Any]

INK = "#1c2430"
MUTED = "#9aa5b4"
GRID = "#e9edf2"
ACCENT = "#2563c9"
WINNER = "#e8890c"
FAILED = "#d63b3b"
_RAMP = np.array([(160, 198, 230), (70, 160, 200), (37, 99, 201), (25, 32, 96)])  # from low budgets to high
_MOST_IN_LEGEND = 8
_AXIS = {
    "gridcolor": GRID,
    "zeroline": False,
    "automargin": True,
    "ticks": "outside",
    "ticklen": 4,
    "tickcolor": "white",
    "title": {"standoff": 8, "font": {"size": 12, "color": "#5b6778"}},
}


def label(text: str, width: int) -> str:
    """Users' text, which plotly would otherwise read as HTML or, between dollars, as mathematics."""
    return escape(clip(text, width), quote=False).replace("$", "&#36;")


def chart(title: str, traces: list[Spec], x: Spec, y: Spec, height: int = 320, **more: Any) -> Spec:
    layout = {
        "title": {"text": title, "x": 0, "xref": "container", "pad": {"l": 12}, "font": {"size": 14}},
        "template": {"layout": {"xaxis": _AXIS, "yaxis": _AXIS}},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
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


def budget_styles(frame: Frame) -> list[tuple[float, str, Spec]]:
    """Each budget with its colour and its entry in a legend."""
    count = len(frame.budgets)
    styles = []
    for position, budget in enumerate(frame.budgets):
        place = position / (count - 1) * 3 if count > 1 else 2
        red, green, blue = (round(np.interp(place, range(4), channel)) for channel in _RAMP.T)
        is_listed = count <= _MOST_IN_LEGEND or position in (0, count // 2, count - 1)
        entry = {"name": f"budget {number(as_int(budget), 4)}", "showlegend": is_listed}
        styles.append((budget, f"rgb({red},{green},{blue})", entry))
    return styles


def dots(frame: Frame, rows: Array, x: Array, marker: Spec, **more: Any) -> Spec:
    """Evaluations, with their scores up the page."""
    return {
        "type": "scatter",
        "mode": "markers",
        "x": compact(x),
        "y": compact(frame.score[rows]),
        "marker": marker,
        "hovertext": hover(frame, rows),
        "hoverinfo": "text",
        **more,
    }


def winner(frame: Frame, x: Array) -> Spec:
    marker = {"symbol": "star", "size": 14, "color": WINNER, "line": {"color": "white", "width": 1}}
    return dots(frame, frame.best_first[:1], x, marker, name="winner", cliponaxis=False)


def hover(frame: Frame, rows: Array) -> list[str]:
    evaluations = map(frame.result.evaluations.__getitem__, rows.tolist())
    return [
        f"trial {e.trial_id}, budget {budget_text(e)}: {'failed' if e.score is None else number(e.score)}"
        for e in evaluations
    ]


def score_axis(frame: Frame, rows: Array, worst: float | None = None, drawn: Array | None = None) -> Spec:
    """A few diverged trials must not flatten the rest, so the scale is logarithmic or cut short if need be.

    ``worst`` is a loss past which nothing need be seen. Charts that share a scale give their ``drawn`` rows.
    """
    losses = frame.loss[rows]
    is_minimized = frame.result.goal.direction == "minimize"
    best = losses.min()
    typical = np.quantile(losses, 0.85, method="lower")
    if is_minimized and best > 0 and typical > 100 * best:
        return titled("score") | log_axis(best, min(losses.max(), typical * 1e4), padding=0.08)
    if worst is None or worst <= best:
        is_flattened = len(losses) >= 8 and 0 < 10 * (typical - best) < losses.max() - best
        worst = best + 4 * (typical - best) if is_flattened else losses.max()
    worst = losses[losses <= worst].max()
    if worst == best:
        return titled("score")
    ends = np.array([best, worst]) + np.array([-0.08, 0.08]) * (worst - best)
    hidden = int((frame.loss[rows if drawn is None else drawn] > ends[1]).sum())
    title = f"score ({hidden:,} off the scale)" if hidden else "score"
    return titled(title, range=np.sort(ends if is_minimized else -ends).tolist())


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
