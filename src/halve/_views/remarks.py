"""What a summary adds when a sweep could have been set up better."""

from collections.abc import Iterator

from .._model.result import Result, n_planned
from ..events import SweepStarted

_BUSY_ENOUGH = 0.8
_BRIEF = 0.005  # seconds; between calls this short, a worker is not waiting for anything


def about_scores(result: Result) -> Iterator[str]:
    if result.example_scores:  # a mean that was promoted for its luck is expected to fall back
        return
    goal = result.goal
    reported = [e for e in result.evaluations if e.reports]
    is_stepwise = result.incremental and any(e.round for e in reported)
    if is_stepwise and all(len(e.reports) == 1 for e in reported):
        yield "Each trial gave only one score, so none was stopped early. Give one for each unit of budget."
    latest: dict[int, float] = {}
    promotions = declines = 0
    for e in result.evaluations:
        if e.score is not None:
            if e.round and e.trial_id in latest:
                promotions += 1
                declines += not goal.meets(e.score, latest[e.trial_id])
            latest[e.trial_id] = e.score
    if declines >= max(2, promotions / 2):
        yield (
            f"Scores got worse with more budget in {declines:,} of {promotions:,} promotions. "
            "If that is overfitting, lower the top budget, or return the best score so far."
        )


def about_workers(result: Result, start: SweepStarted) -> Iterator[str]:
    """Over examples, an evaluation's duration is not one worker's."""
    if start.concurrency == 1 or result.example_scores:
        return
    before = {(e.trial_id, e.round) for e in start.result.evaluations}
    new = [e for e in result.evaluations if (e.trial_id, e.round) not in before]
    busy = sum(e.duration for e in new)
    if len(new) <= start.concurrency or busy < _BRIEF * len(new):
        return
    share = busy / start.concurrency / (max(e.finished for e in new) - min(e.started for e in new))
    if share >= _BUSY_ENOUGH:
        return
    if start.waits_for_history:
        remedy = "reproducible=False would fill them, though the answer may then differ from run to run"
    elif result.finished and n_planned(result):
        remedy = "A plan with more brackets or trials would fill them"
    else:
        return
    yield f"Workers were idle {1 - share:.0%} of the time, waiting for earlier results. {remedy}."
