"""Charts of the parameters: the score against each, and their importance."""

from collections.abc import Mapping

import numpy as np

from .._space.nodes import Categorical, Distributed, Node, Numeric
from ._frame import Array, Frame
from ._scales import score_axis
from ._style import (
    ACCENT,
    FAILED,
    MUTED,
    Spec,
    chart,
    dots,
    dots_by_budget,
    label,
    log_axis,
    titled,
    winner,
)

MOST_CHARTS = 48
_MOST_DOTS = 1000
_MOST_FAILURES = 200
_MOST_OPTIONS = 16
_MOST_BARS = 20


def parameter_charts(frame: Frame, importance: Mapping[str, float], most: int | None) -> dict[str, Spec]:
    """The ``most`` important, in the space's order."""
    tried = [(node, values) for node, values in frame.parameters if (frame.ok & ~np.isnan(values)).any()]
    wanted = set(sorted((node.path for node, _ in tried), key=lambda path: -importance.get(path, 0))[:most])
    return {
        f"parameter/{node.path}": _against(frame, node, values)
        for node, values in tried
        if node.path in wanted
    }


def _against(frame: Frame, node: Node, values: Array) -> Spec:
    title = label(node.path, 40)
    if isinstance(node, Numeric):
        x = values
        axis = _range_axis(node, values)
    else:
        x, axis = _option_axis(frame, node, values)
        if len(axis["tickvals"]) < len(np.unique(values[~np.isnan(values)])):
            title += f" (best {_MOST_OPTIONS} options)"
    active = ~np.isnan(x)
    rows = frame.sample(np.flatnonzero(active & frame.ok), _MOST_DOTS)
    traces = dots_by_budget(frame, rows, x, {"size": 6 if len(rows) < 400 else 4, "opacity": 0.8})
    if active[best := frame.best_first[:1]].all():
        traces.append(winner(frame, x[best]))
    failed = frame.sample(np.flatnonzero(active & ~frame.ok), _MOST_FAILURES)
    tick = {"symbol": "line-ns", "size": 8, "line": {"color": FAILED, "width": 1.2}}
    rug = dots(frame, failed, x[failed], tick, name="failed") | {"y": [0.02] * len(failed)}
    edge = {"range": [0, 1], "visible": False, "fixedrange": True}
    scores = score_axis(frame, rows)
    rugs = [rug, *_off_scale(frame, rows, x, scores)]
    if isinstance(node, Numeric) or sum(map(len, axis["ticktext"])) <= 32:
        return chart(
            title,
            [*traces, *(rug | {"yaxis": "y2"} for rug in rugs)],
            axis,
            scores,
            280,
            yaxis2=edge | {"overlaying": "y"},
        )
    # Long labels need a line each, so the chart lies on its side.
    tick["symbol"] = "line-ew"
    axis["range"] = axis["range"][::-1]
    traces = [
        trace | {"x": trace["y"], "y": trace["x"]}
        for trace in [*traces, *(rug | {"xaxis": "x2"} for rug in rugs)]
    ]
    height = max(280, 110 + 18 * len(axis["tickvals"]))
    return chart(title, traces, scores, axis, height, xaxis2=edge | {"overlaying": "x"})


def _off_scale(frame: Frame, rows: Array, x: Array, scores: Spec) -> list[Spec]:
    """Marks along the edge, so that it still shows where the scores diverged."""
    low, high = scores.get("range", (-np.inf, np.inf))
    own = np.log10(frame.score[rows]) if "type" in scores else frame.score[rows]
    if not len(rows := frame.sample(rows[(own < low) | (own > high)], _MOST_FAILURES)):
        return []
    marks = dots(frame, rows, x[rows], {"symbol": "diamond", "size": 5, "color": MUTED}, name="off the scale")
    return [marks | {"y": [0.02 if frame.result.goal.direction == "maximize" else 0.98] * len(rows)}]


def _range_axis(node: Numeric, values: Array) -> Spec:
    low, high = node.low, node.high
    if isinstance(node, Distributed) and (span := (np.nanmin(values), np.nanmax(values)))[0] < span[1]:
        low, high = map(float, span)  # its bounds are far out in its tails
    if node.log:
        return log_axis(low, high, padding=0.04)
    padding = 0.04 * (high - low or 1)
    axis: Spec = {"range": [low - padding, high + padding]}
    return axis | {"dtick": 1} if node.integer and high - low < 8 else axis


def _option_axis(frame: Frame, node: Categorical, values: Array) -> tuple[Array, Spec]:
    """A column for each option, with the dots spread across it."""
    ranked = values[frame.best_first]
    options, first_seen = np.unique(ranked[~np.isnan(ranked)], return_index=True)
    options = np.sort(options[np.argsort(first_seen)][:_MOST_OPTIONS])
    x = np.where(np.isin(values, options), np.searchsorted(options, values), np.nan)
    position = next(place for place, other in enumerate(frame.result.space.nodes) if other is node)
    names = frame.options.names(position, options.astype(int).tolist(), 22)
    axis = {
        "tickvals": list(range(len(options))),
        "ticktext": [label(name, 28) for name in names],
        "range": [-0.5, len(options) - 0.5],
        "showgrid": False,
    }
    return x + np.random.default_rng(0).uniform(-0.25, 0.25, len(x)), axis


def importance_chart(importance: Mapping[str, float]) -> dict[str, Spec]:
    if not importance:
        return {}
    paths, shares = zip(*list(importance.items())[:_MOST_BARS], strict=True)
    places = list(range(len(paths)))
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": shares,
        "y": places,
        "marker": {"color": ACCENT},
        "texttemplate": "%{x:.0%}",
        "textposition": "outside",
        "hoverinfo": "skip",
    }
    x = titled("share of the score's variation", tickformat=".0%", range=[0, max(shares[0] * 1.12, 0.1)])
    y = {"tickvals": places, "ticktext": [label(path, 36) + " " for path in paths], "autorange": "reversed"}
    title = "Importance" + f" (top {_MOST_BARS})" * (len(importance) > _MOST_BARS)
    return {"importance": chart(title, [bars], x, y, 110 + 26 * len(paths), showlegend=False)}
