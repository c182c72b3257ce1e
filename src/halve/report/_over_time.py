"""Charts of how the sweep went: the best score so far, and what the workers did."""

import heapq

import numpy as np

from ._frame import Array, Frame
from ._scales import score_axis
from ._style import (
    FAILED,
    PAPER,
    WINNER,
    Spec,
    budget_styles,
    chart,
    compact,
    dots,
    dots_by_budget,
    hover,
    limit_lines,
    time_unit,
    titled,
    winner,
)

_MOST_DOTS = 1500
_MOST_STEPS = 1000
_MOST_BARS = 2500
_MOST_LANES = 64
_BINS = 300


def best_so_far(frame: Frame) -> dict[str, Spec]:
    if not frame.ok.any():
        return {}
    finished = frame.times[1]
    order = np.argsort(finished, kind="stable")
    costs = list(frame.costs.values())
    spent = np.empty(len(frame))
    spent[order] = np.cumsum((np.array(costs) if any(costs) else frame.added_budget)[order])
    spend_axis = titled("cost" if any(costs) else "budget spent", rangemode="tozero")
    unit, time_axis = time_unit(finished.max())
    return {
        "best_by_spend": _best(frame, "Against spend", order, spent, spend_axis),
        "best_by_time": _best(frame, "Against time", order, finished / unit, time_axis),
    }


def _best(frame: Frame, title: str, order: Array, x: Array, axis: Spec) -> Spec:
    best = frame.best_first[:1]
    order = order[frame.feasible[order]]
    steps = order[frame.place[order] == np.minimum.accumulate(frame.place[order])]
    rows = frame.sample(np.flatnonzero(frame.ok), _MOST_DOTS)
    traces = dots_by_budget(frame, rows, x, {"size": 5, "opacity": 0.7})
    if len(steps):
        steps = steps[np.unique(np.linspace(0, len(steps) - 1, _MOST_STEPS).round().astype(int))]
        line = dots(frame, np.append(steps, steps[-1]), np.append(x[steps], x.max()), {}, name="best so far")
        traces.append(line | {"mode": "lines", "line": {"shape": "hv", "color": WINNER, "width": 2}})
    traces.append(winner(frame, x[best]) | {"showlegend": not frame.feasible[best[0]]})
    # The gains that matter are among the better half, and at the winner's budget.
    rivals = frame.loss[frame.ok & (frame.budget == frame.budget[best[0]])]
    worst = max(np.quantile(frame.loss[rows], 0.6), np.quantile(rivals, 0.75)) if len(rows) > 20 else None
    limits = limit_lines(frame, frame.result.goal.score_name, "y")
    return chart(title, traces, axis, score_axis(frame, rows, worst), height=360, shapes=limits)


def timeline(frame: Frame) -> dict[str, Spec]:
    started, finished = frame.times
    if not len(frame) or finished.max() <= 0:
        return {}
    unit, axis = time_unit(finished.max())
    started = started / unit
    finished = finished / unit
    groups = [((frame.budget == b) & frame.ok, colour, entry) for b, colour, entry in budget_styles(frame)]
    groups = [group for group in [*groups, (~frame.ok, FAILED, {"name": "failed"})] if group[0].any()]
    if len(frame) > _MOST_BARS or (lanes := _lanes(started, finished)).max() >= _MOST_LANES:
        edges = np.linspace(0, finished.max(), _BINS + 1)
        areas = [_area(started[own], finished[own], edges, colour) | entry for own, colour, entry in groups]
        return {"timeline": chart("Evaluations running", areas, axis, titled("at once"), hovermode="x")}
    bars = [
        {
            "type": "bar",
            "orientation": "h",
            "base": compact(started[own]),
            "x": compact((finished - started)[own]),
            "y": (lanes[own] + 1).tolist(),
            "width": 0.8,
            "marker": {
                "color": colour,
                "line": {"color": PAPER, "width": 0.5 if len(frame) < 100 * (lanes.max() + 1) else 0},
            },
            "hovertext": hover(frame, np.flatnonzero(own)),
            "hoverinfo": "text",
            "customdata": frame.place[own].tolist(),
            **entry,
        }
        for own, colour, entry in groups
    ]
    count = int(lanes.max()) + 1
    lane_axis = titled("worker", range=[count + 0.5, 0.5], dtick=1 + count // 17, showgrid=False)
    height = 140 + min(28 * count, 400)
    return {"timeline": chart("Evaluations by worker", bars, axis, lane_axis, height, barmode="overlay")}


def _lanes(started: Array, finished: Array) -> Array:
    """Workers aren't recorded, so each evaluation takes the lowest lane that is free."""
    lanes = np.zeros(len(started), int)
    free = list[int]()
    busy = list[tuple[float, int]]()
    for row in np.lexsort((finished, started)):
        while busy and busy[0][0] <= started[row]:
            heapq.heappush(free, heapq.heappop(busy)[1])
        lanes[row] = lane = heapq.heappop(free) if free else len(busy)
        heapq.heappush(busy, (finished[row], lane))
    return lanes


def _area(started: Array, finished: Array, edges: Array, colour: str) -> Spec:
    """The mean number running between each two edges."""

    def seconds_since(moments: Array) -> Array:
        moments = np.sort(moments)
        passed = np.searchsorted(moments, edges)
        return np.asarray(passed * edges - np.append(0, np.cumsum(moments))[passed])

    running = np.diff(seconds_since(started) - seconds_since(finished)) / np.diff(edges)
    return {
        "type": "scatter",
        "mode": "none",
        "stackgroup": "running",
        "fillcolor": colour,
        "x": compact((edges[1:] + edges[:-1]) / 2),
        "y": compact(running.round(3)),
    }
