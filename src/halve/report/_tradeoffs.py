"""Charts of the objectives and required metrics against each other, at the highest budget."""

from itertools import combinations

import numpy as np

from .._model.result import values_text
from ._frame import Array, Frame
from ._scales import value_axis
from ._style import ACCENT, FAILED, MUTED, Spec, chart, compact, dots, label, limit_lines, winner

_MOST_DOTS = 1000
_MOST_CHARTS = 15
_MOST_FOR_ALL_PAIRS = 4


def tradeoffs(frame: Frame) -> dict[str, Spec]:
    """A chart for each pair of metrics. If there are many, for the score and each other."""
    goal = frame.result.goal
    names = [goal.score_name, *goal.metric_names]
    if not frame.ok.any():
        return {}
    pairs = [(y, x) for y, x in combinations(names, 2) if len(names) <= _MOST_FOR_ALL_PAIRS or y == names[0]]
    return {f"tradeoff/{y}/{x}": _against(frame, y, x) for y, x in pairs[:_MOST_CHARTS]}


def _against(frame: Frame, y_name: str, x_name: str) -> Spec:
    goal = frame.result.goal
    x = frame.values[x_name]
    y = frame.values[y_name]
    best = frame.best_first[:1]
    rivals = frame.ok & (frame.budget == frame.budget[best[0]])
    front, beaten, infeasible = (
        frame.sample(np.flatnonzero(rivals & own), _MOST_DOTS)
        for own in (frame.in_front, frame.feasible & ~frame.in_front, ~frame.feasible)
    )
    front = front[np.argsort(x[front], kind="stable")]

    def placed(trace: Spec, rows: Array) -> Spec:
        evaluations = map(frame.result.evaluations.__getitem__, rows.tolist())
        texts = [label(f"trial {e.trial_id}: {values_text(e, goal)}", 120) for e in evaluations]
        return trace | {"y": compact(y[rows]), "hovertext": texts}

    front_style: Spec = {"name": "front"}
    if set(dict(goal.objectives)) == {x_name, y_name}:  # only then is the front a staircase in this plane
        shape = "vh" if frame.is_maximized(x_name) else "hv"
        front_style |= {"mode": "lines+markers", "line": {"shape": shape, "color": ACCENT, "width": 1}}
    traces = [
        placed(dots(frame, rows, x[rows], marker, **style), rows)
        for rows, marker, style in (
            (infeasible, {"color": FAILED, "size": 7, "symbol": "circle-open"}, {"name": "infeasible"}),
            (beaten, {"color": MUTED, "size": 7}, {"name": "beaten" if goal.has_front else "feasible"}),
            (front, {"color": ACCENT, "size": 10}, front_style),
        )
        if len(rows)
    ]
    traces.append(placed(winner(frame, x[best]), best))
    axes = []
    for name in (x_name, y_name):
        own = frame.values[name]
        axes.append(value_axis(frame, name, own[rivals], [*own[front], *own[best], *frame.limits(name)]))
    lines = limit_lines(frame, x_name, "x") + limit_lines(frame, y_name, "y")
    title = f"{label(y_name, 24)} against {label(x_name, 24)}"
    return chart(title, traces, axes[0], axes[1], height=380, shapes=lines)
