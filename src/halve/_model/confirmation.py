"""The result of running the leaders again: one evaluation for each, with the mean of its runs."""

from collections.abc import Sequence
from typing import Any

from attrs import evolve

from .._util.text import counted
from .comparison import mean_and_stderr, mean_metrics
from .evaluation import Evaluation, Outcome
from .goal import Goal
from .result import Result


def confirmed(runs: Result, trial_ids: Sequence[int]) -> Result:
    """The leaders took turns in the slots. Over examples each had one, as the repeats are its examples."""
    n = len(trial_ids)
    groups: dict[int, list[Evaluation]] = {}
    for run in runs.evaluations:
        groups.setdefault(run.slot % n, []).append(run)
    means = [
        evolve(_mean(group, runs.goal), slot=slot, trial_id=trial_ids[slot], sweep_seed=None)
        for slot, group in sorted(groups.items())
    ]
    repeats = {
        group[0].point: {run.slot // n: run.score for run in group if run.score is not None}
        for group in groups.values()
    }
    return evolve(
        runs,
        evaluations=tuple(means),
        runs=runs.evaluations,
        paid={slot: sum(runs.paid.get(run.slot, 0.0) for run in group) for slot, group in groups.items()},
        repeats={} if runs.calls else repeats,
    )


def _mean(runs: Sequence[Evaluation], goal: Goal) -> Evaluation:
    """One failure fails it, as the mean of the rest would flatter it."""
    if len(runs) == 1:
        return runs[0]
    times: dict[str, Any] = {
        "started": min(e.started for e in runs),
        "finished": max(e.finished for e in runs),
    }
    if failures := [run for run in runs if run.score is None]:
        error = f"It failed in {len(failures)} of {counted(len(runs), 'run')}:\n{failures[0].error}"
        return evolve(failures[0], error=error, **times)
    score, stderr = mean_and_stderr([run.score or 0.0 for run in runs])
    metrics = mean_metrics(Outcome(run.score, run.metrics) for run in runs)
    if "cost" in metrics:
        metrics["cost"] /= len(runs)
    luckiest = min(runs, key=goal.rank)  # its saved state is the likeliest to have been kept
    mean = evolve(luckiest, score=score, stderr=stderr, metrics=metrics or None, reports=(), **times)
    return goal.judged(mean)
