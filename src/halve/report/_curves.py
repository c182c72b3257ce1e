"""Charts of the rounds: learning curves by bracket and by step, and how well one round predicts the next."""

import numpy as np

from .._util.text import number
from ._correlation import RankCorrelation, as_int
from ._frame import LARGEST, Array, Frame
from ._scales import score_axis, value_axis
from ._style import (
    ACCENT,
    FAILED,
    MUTED,
    SOFT,
    WINNER,
    Spec,
    budget_styles,
    chart,
    compact,
    dots,
    leader_name,
    titled,
    winner,
)

_MOST_PANELS = 12
_MOST_TRIALS = 300
_MOST_CURVES = 100
_MOST_STEPS = 300


def learning_curves(frame: Frame) -> dict[str, Spec]:
    """A chart for each bracket. If there are many, those with the same budgets share one."""
    if len(frame.budgets) < 2 or not frame.ok.any():
        return {}
    budgets, counts = _rounds(frame)
    groups: dict[object, list[int]] = {}
    for bracket, own in budgets.items():
        groups.setdefault(bracket if len(budgets) <= _MOST_PANELS else own, []).append(bracket)
    best_bracket = frame.bracket[frame.best_first[0]]
    shown = sorted(sorted(groups.values(), key=lambda group: best_bracket not in group)[: 2 * _MOST_PANELS])
    is_out = _eliminated(frame, counts)
    # The scale fits the curves, and the trials that just missed promotion.
    curves = frame.loss[frame.ok & ((frame.following >= 0) | (frame.budget == frame.budgets[-1]))]
    worst = curves.min() + 2 * (np.quantile(curves, 0.95) - curves.min()) if len(curves) >= 8 else None
    return {f"curves/{group[0]}": _panel(frame, group, is_out, worst) for group in shown}


def _rounds(frame: Frame) -> tuple[dict[int, tuple[float, ...]], dict[tuple[int, int], int]]:
    """Each bracket's budgets, and the number of evaluations in each (bracket, round)."""
    width = frame.round.max() + 1
    keys, rows, sizes = np.unique(frame.bracket * width + frame.round, return_index=True, return_counts=True)
    budgets = dict[int, tuple[float, ...]]()
    counts = {}
    plan = frame.result.plan
    for key, budget, size in zip(keys.tolist(), frame.budget[rows].tolist(), sizes.tolist(), strict=True):
        bracket, round_ = divmod(key, int(width))
        counts[bracket, round_] = size
        planned = plan and tuple(budget for _, budget in plan.brackets[bracket].rounds)
        budgets[bracket] = planned or (*budgets.get(bracket, ()), budget)
    return budgets, counts


def _eliminated(frame: Frame, counts: dict[tuple[int, int], int]) -> Array:
    """The successes whose next round is complete without them."""
    plan = frame.result.plan
    if plan is not None and plan.race_args is not None:  # until it ends, any candidate may go on
        is_behind = frame.trial != frame.trial[frame.best_first[0]]
        return np.asarray(frame.result.finished & frame.ok & (frame.following < 0) & is_behind)
    width = frame.round.max() + 1
    decided = [
        bracket * width + round_ - 1
        for (bracket, round_), size in counts.items()
        if round_ and (plan is None or size == plan.brackets[bracket].rounds[round_].n_configs)
    ]
    return np.asarray(
        frame.ok & (frame.following < 0) & np.isin(frame.bracket * width + frame.round, decided)
    )


def _panel(frame: Frame, brackets: list[int], is_out: Array, worst: float | None) -> Spec:
    inside = np.isin(frame.bracket, brackets) & frame.ok
    is_last = (frame.following < 0) | ~frame.ok[frame.following]
    ends = frame.sample(np.flatnonzero(inside & is_last), _MOST_TRIALS)
    rows = np.flatnonzero(inside & np.isin(frame.trial, frame.trial[ends]))
    out = ends[is_out[ends]]
    failed = ends[frame.following[ends] >= 0]
    left = np.setdiff1d(ends, np.concatenate([out, failed]))
    feasible = left[frame.feasible[left]]
    dot = {"size": 7, "color": ACCENT}
    traces = [
        _lines(frame, rows[np.isin(frame.trial[rows], frame.trial[left], invert=True)], MUTED, 1),
        _lines(frame, rows[np.isin(frame.trial[rows], frame.trial[left])], ACCENT, 1.5),
        *(
            dots(frame, own, frame.budget[own], marker, name=name)
            for own, name, marker in (
                (
                    out,
                    "eliminated",
                    {"symbol": "x-thin", "size": 6, "line": {"color": SOFT, "width": 1.2}},
                ),
                (failed, "then failed", {"symbol": "x", "size": 8, "color": FAILED}),
                (feasible, "finalist" if frame.result.finished else "still in", dot),
                (np.setdiff1d(left, feasible), "infeasible", dot | {"symbol": "circle-open"}),
            )
            if len(own)
        ),
    ]
    if (best := frame.best_first[:1]) in ends:
        traces.append(winner(frame, frame.budget[best]))
    ticks = frame.budgets[:: len(frame.budgets) // 9 + 1]
    limits = np.log10([frame.budgets[0], frame.budgets[-1]])
    x = titled("budget", type="log", tickvals=ticks, ticktext=[number(as_int(tick), 3) for tick in ticks])
    x["range"] = (limits + np.array([-0.07, 0.07]) * np.ptp(limits)).tolist()
    y = score_axis(frame, np.flatnonzero(frame.ok), worst, drawn=rows)
    return chart(_title(brackets, len(ends), int((inside & is_last).sum())), traces, x, y, height=280)


def _title(brackets: list[int], shown: int, trials: int) -> str:
    listed = ", ".join(map(str, brackets if len(brackets) <= 4 else [*brackets[:2], "…", brackets[-1]]))
    sampled = f" ({shown:,} of {trials:,} trials)" if shown < trials else ""
    return f"Bracket{'s' * (len(brackets) > 1)} {listed}{sampled}"


def _lines(frame: Frame, rows: Array, colour: str, width: float) -> Spec:
    """Each step up in budget, as one trace with gaps."""
    rows = rows[(frame.following[rows] >= 0) & frame.ok[frame.following[rows]]]

    def segments(values: Array) -> list[float | None]:
        return compact(np.column_stack([values[rows], values[frame.following[rows]], rows * np.nan]).ravel())

    return {
        "type": "scatter",
        "mode": "lines",
        "x": segments(frame.budget),
        "y": segments(frame.score),
        "line": {"color": colour, "width": width},
        "opacity": 0.8 if len(rows) < 60 else 0.35,
        "hoverinfo": "skip",
        "showlegend": False,
    }


def step_curves(frame: Frame) -> dict[str, Spec]:
    """Every step that the trials reported, with a line for each trial."""
    evaluations = frame.result.evaluations
    counts = np.array([len(e.reports) for e in evaluations], int)
    if not (counts > 1).any():
        return {}
    order = np.lexsort((frame.budget, counts, frame.trial))
    longest = order[np.append(np.diff(frame.trial[order]) != 0, True) & (counts[order] > 0)]
    rows = frame.sample(longest, _MOST_CURVES)
    styles = {budget: {"color": colour, **entry} for budget, colour, entry in budget_styles(frame)}
    best = frame.best_first[0]
    goal = frame.result.goal
    traces = []
    scores = []
    listed = set()
    for row in rows[np.argsort(-frame.place[rows])].tolist():  # the best is drawn last, on top
        steps, own = _thinned(np.array(evaluations[row].curve, float)).T
        scores.append(own[~np.isnan(own)])
        style = styles[frame.budget[row]] if frame.ok[row] else {"color": FAILED, "name": "failed"}
        if is_best := frame.ok[best] and frame.trial[row] == frame.trial[best]:
            style = {"color": WINNER, "name": leader_name(frame)}
        traces.append(
            {
                "type": "scatter",
                "mode": "lines" if len(scores[-1]) > 1 else "markers",
                "x": steps.tolist(),
                "y": compact(own),
                "line": {"color": style["color"], "width": 3 if is_best else 1.2},
                "marker": {"color": style["color"], "size": 4},
                "name": style["name"],
                "legendgroup": style["name"],
                "showlegend": style.get("showlegend", True) and style["name"] not in listed,
                "hovertemplate": f"trial {frame.trial[row]}, step %{{x}}: %{{y}}<extra></extra>",
                "customdata": [int(frame.place[row])] * len(steps),
            }
        )
        listed.add(style["name"])
    if not len(drawn := np.concatenate(scores)):
        return {}
    kept = [frame.score[best]] if frame.ok[best] else []
    # One that blows up step by step leaves no gap in the scores to tell it by.
    learning = [own for own in scores if len(own) > 1 and goal.meets(own[-1], own[0])]
    y = value_axis(frame, goal.score_name, np.concatenate(learning or scores), kept, drawn=drawn)
    title = "Every step" + f" ({len(rows):,} of {len(longest):,} trials)" * (len(rows) < len(longest))
    return {"steps": chart(title, traces, titled("step"), y, height=400)}


def _thinned(curve: Array) -> Array:
    """Evenly spaced steps, with the first and the last, and those with the lowest and the highest score."""
    curve[:, 1] = np.clip(curve[:, 1], -LARGEST, LARGEST)
    kept = np.linspace(0, len(curve) - 1, _MOST_STEPS).round().astype(int)
    extremes = [np.argsort(sign * curve[:, 1])[0] for sign in (1, -1)]
    return np.asarray(curve[np.union1d(kept, extremes)])


def correlation_chart(correlations: list[RankCorrelation]) -> dict[str, Spec]:
    if not correlations:
        return {}
    trace = {
        "type": "scatter",
        "mode": "markers",
        "x": [c.rho for c in correlations],
        "y": [
            f"budget {number(c.low_budget)} → {number(c.high_budget)} ({c.n:,} trials)" for c in correlations
        ],
        "error_x": {
            "array": [c.interval[1] - c.rho for c in correlations],
            "arrayminus": [c.rho - c.interval[0] for c in correlations],
            "color": MUTED,
        },
        "marker": {"color": ACCENT, "size": 10},
        "hovertemplate": "%{x:.2f}<extra></extra>",
    }
    x = titled(
        "Spearman's rho, with its 95% interval", range=[-1.05, 1.05], zeroline=True, zerolinecolor=MUTED
    )
    y = {"range": [len(correlations) - 0.5, -0.5], "showgrid": False}
    title = "Rank correlation between rounds"
    height = 110 + 34 * len(correlations)
    return {"rank_correlation": chart(title, [trace], x, y, height, showlegend=False)}
