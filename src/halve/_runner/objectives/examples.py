"""Runs ``over_examples``: an evaluation is the mean of many calls, which equal configs share.

A config's calls start in order, and its earliest failed example is the one that counts, whichever came back
first. So while an example is a suspect, few later ones start, and those that fail wait for its verdict.
"""

import heapq
import math
from collections import deque
from collections.abc import Iterable, Iterator
from statistics import StatisticsError

from attrs import Factory, define

from ..._calls.examples import OverExamples
from ..._calls.reply import raised
from ..._calls.reuse import ConfigKeys
from ..._model.comparison import (
    RESAMPLES,
    aggregated,
    bootstrap_stderr,
    by_example,
    example_means,
    mean_and_stderr,
    mean_metrics,
)
from ..._model.evaluation import Evaluation, Job, Outcome
from ..._model.examples import Aggregate
from ..._model.limits import Limits
from ..._scheduling.failures import PendingCall
from ..._space.space import Point
from ..._util.errors import DefinitionError
from ...executors._protocol import Workers
from ..recorder import Payment, Recorder
from ..stopping import Stop
from . import Objective

_EARLY_RESAMPLES = 30  # below the top budget, where a rough standard error will do
_MOST_SUSPECTS = 16  # of one config, under `on_error`


@define
class _Progress:
    """One config's way through the examples."""

    outcomes: dict[int, Outcome]
    failed_at: float = math.inf
    error: str | None = None
    unstarted: int = 0
    complete: int = 0  # all examples before this one have a score
    calls: dict[int, PendingCall] = Factory(dict)  # by example
    suspects: set[int] = Factory(set)
    put_aside: list[PendingCall] = Factory(list)  # they failed after an earlier suspect
    jobs: list[tuple[int, int, Job]] = Factory(list)  # a heap, by budget and slot
    parked: list[Job] = Factory(list)  # they start no call until one has ended
    means: dict[int, tuple[Outcome, float | None]] = Factory(dict)  # with standard errors, by budget
    callers: set[int] = Factory(set)  # the slots of the jobs that have made a call
    is_provisional: bool = False  # the example at `complete` has failed its jobs for now


class ExamplesObjective(Objective):
    def __init__(
        self, recorder: Recorder, workers: Workers, limits: Limits, examples: OverExamples, stop: Stop
    ) -> None:
        super().__init__(recorder, workers, limits)
        self._examples = examples
        self._stop = stop
        assert recorder.history.calls is not None
        self._record = recorder.history.calls
        self._outcomes = self._record.outcomes
        self._config_keys = ConfigKeys(recorder.history.space)
        self._has_repeats = len(set(self._record.indices)) < len(self._record.indices)
        self._is_capped = limits.max_cost is not None
        self._progress: dict[Point, _Progress] = {}
        self._unserved: deque[tuple[Job, _Progress]] = deque()  # jobs that may need more calls
        self._resumed: deque[PendingCall] = deque()
        self._suspects: set[PendingCall] = set()
        way_on = "To give a failing example a score and go on, pass over_examples(..., on_error=0)."
        self.advice = way_on if examples.on_error is None else ""

    def begin(self, job: Job) -> PendingCall | None:
        self._recorder.begin(job)
        if job.point not in self._progress:
            if job.point not in self._record.config_keys:
                self._recorder.record_config(job.point, self._config_keys.of(job.point))
            self._progress[job.point] = _Progress(self._outcomes[job.point])
        progress = self._progress[job.point]
        heapq.heappush(progress.jobs, (job.budget, job.slot, job))
        self._unserved.append((job, progress))
        self._record_finished(progress)
        return self.next_call()

    def next_call(self) -> PendingCall | None:
        if self._resumed:
            return self._resumed.popleft()
        while self._unserved:
            job, progress = self._unserved[0]
            while progress.unstarted in progress.outcomes or progress.unstarted in progress.calls:
                progress.unstarted += 1
            if progress.calls and self._must_wait(progress):
                progress.parked.append(job)
            elif (example := progress.unstarted) < job.budget and example < progress.failed_at:
                progress.unstarted += 1
                progress.callers.add(job.slot)
                progress.calls[example] = call = PendingCall(job, (job.point, example), 1, example)
                return call
            self._unserved.popleft()
        return None

    def explain(self, call: PendingCall, error: str) -> str:
        return self._examples.blame(call.example, error)

    def doubt(self, call: PendingCall) -> bool:
        progress = self._progress[call.job.point]
        progress.suspects.add(call.example)
        self._suspects.add(call)
        if self._must_wait(progress):
            self._withdraw_unsent(progress)
        self._unpark(progress)
        if self._examples.on_error is None and call.example > min(progress.suspects):
            progress.put_aside.append(call)
            return False
        return True

    def conclude(self, call: PendingCall, outcome: Outcome, payment: Payment | None) -> None:
        progress = self._progress[call.job.point]
        progress.calls.pop(call.example, None)
        progress.suspects.discard(call.example)
        self._suspects.discard(call)
        if outcome.score is None and self._examples.on_error is not None:
            outcome = Outcome(self._examples.on_error, None, outcome.error)
        if outcome.score is not None:
            self._recorder.record_call(call.job, call.example, outcome, payment)
            progress.outcomes[call.example] = outcome
            if progress.is_provisional and call.example == progress.complete:
                self._recorder.is_overturned = True
        elif call.example < progress.failed_at:
            self._fail(progress, call.example, outcome)
        if progress.put_aside:
            self._resume(progress)
        self._unpark(progress)
        self._record_finished(progress)

    def fail_provisionally(self, call: PendingCall, outcome: Outcome) -> None:
        progress = self._progress[call.job.point]
        if call.example == progress.complete:
            progress.is_provisional = True
            for _, _, job in sorted(progress.jobs):
                self._recorder.fail_provisionally(job, outcome)

    def control(self) -> PendingCall | None:
        for e in self._recorder.core.evaluations():
            for example, outcome in self._outcomes.get(e.point, {}).items():
                if outcome.error is None:
                    return PendingCall.control(e, 1, example)
        return None

    def void(self, voided: Iterable[Evaluation]) -> None:
        self._unserved.clear()
        self._resumed.clear()
        self._suspects.clear()
        for point, old in self._progress.items():
            self._progress[point] = _Progress(old.outcomes, old.failed_at, old.error)

    def prices(self) -> Iterator[tuple[Point, int, float | None]]:
        for point, outcomes in self._outcomes.items():
            yield from ((point, 1, outcome.cost) for outcome in outcomes.values())

    def _must_wait(self, progress: _Progress) -> bool:
        if not progress.outcomes:
            # Under `max_cost` its first call goes without the others, as it may be a dear one.
            if self._is_capped and len(progress.calls) > len(progress.suspects):
                return True
            # If the first examples are the bad ones, some config has to get past them.
            may_go_on = self._examples.on_error is not None and len(self._suspects) < 2 * _MOST_SUSPECTS
            return bool(progress.suspects) and not may_go_on
        # With one suspect it goes on, since its next example makes the cheapest witness.
        return len(progress.suspects) >= (2 if self._examples.on_error is None else _MOST_SUSPECTS)

    def _withdraw_unsent(self, progress: _Progress) -> None:
        """Take back the later calls that are still waiting for their turn at the service."""
        earliest = min(progress.suspects)
        for call in [c for c in progress.calls.values() if c.example > earliest and not c.attempts]:
            call.is_dropped = True
            del progress.calls[call.example]
            progress.unstarted = min(progress.unstarted, call.example)
            progress.parked.append(call.job)

    def _unpark(self, progress: _Progress) -> None:
        while progress.parked:
            self._unserved.append((progress.parked.pop(), progress))

    def _fail(self, progress: _Progress, example: int, outcome: Outcome) -> None:
        progress.failed_at = example
        progress.error = outcome.error
        # Past a failed example nothing is worth paying for.
        for later in [position for position in progress.calls if position > example]:
            progress.calls.pop(later).is_dropped = True
            progress.suspects.discard(later)
        progress.put_aside = [call for call in progress.put_aside if not call.is_dropped]

    def _resume(self, progress: _Progress) -> None:
        """Take up the calls that were put aside, once no earlier suspect is left."""
        if min(call.example for call in progress.put_aside) == min(progress.suspects):
            progress.suspects.difference_update(call.example for call in progress.put_aside)
            self._resumed += progress.put_aside
            progress.put_aside = []

    def _record_finished(self, progress: _Progress) -> None:
        while progress.complete in progress.outcomes:
            progress.complete += 1
        jobs = progress.jobs
        has_failed = progress.complete == progress.failed_at
        while jobs and (has_failed or jobs[0][0] <= progress.complete):
            budget, slot, job = heapq.heappop(jobs)
            cached = slot not in progress.callers
            progress.callers.discard(slot)
            if budget > progress.complete:
                self._recorder.record(job, Outcome(None, None, progress.error), cached=cached)
                continue
            if budget not in progress.means:
                try:
                    progress.means[budget] = self._combined(job, progress)
                except Exception as error:
                    has_errors = any(call.error for call in progress.outcomes.values())
                    hint = "\n\nA row that has an `error` has no metrics." * has_errors
                    problem = f"the aggregate failed:\n\n{raised(error).outcome.error}{hint}"
                    self._stop.abort(problem, own_failure=True)
                    return
            outcome, stderr = progress.means[budget]
            self._recorder.record(job, outcome, stderr=stderr, cached=cached)

    def _combined(self, job: Job, progress: _Progress) -> tuple[Outcome, float | None]:
        """With its standard error."""
        outcomes = [progress.outcomes[position] for position in range(job.budget)]
        metrics = mean_metrics(outcomes)
        if failed := sum(outcome.error is not None for outcome in outcomes):
            metrics["failed_examples"] = failed
        if self._examples.aggregate is not None:
            try:
                score, stderr = self._aggregated(job, self._examples.aggregate)
            except (ArithmeticError, StatisticsError) as error:  # it is undefined on these rows
                self.advice = f"In the aggregate:\n{raised(error).outcome.error}"
                return Outcome(None, metrics or None, self.advice), None
        elif self._has_repeats:
            score, stderr = mean_and_stderr(example_means(self._record.rows(job.point, range(job.budget))))
        else:
            score, stderr = mean_and_stderr([outcome.score or 0.0 for outcome in outcomes])
        if score != score:
            return Outcome(None, metrics or None, "the aggregate was not finite"), None
        if self._goal.score_name not in ("score", "cost"):
            metrics[self._goal.score_name] = score
        if "cost" in metrics and "cost" in self._goal.metric_names:
            metrics["mean_cost"] = metrics["cost"] / (job.budget - failed)
        try:
            return self._goal.checked(Outcome(score, metrics or None)), stderr
        except DefinitionError as error:  # `on_error` gives an example a score, but no metrics
            return Outcome(None, metrics or None, f"every example failed, and {error}"), None

    def _aggregated(self, job: Job, aggregate: Aggregate) -> tuple[float, float | None]:
        rows = self._record.rows(job.point, range(job.budget))
        statistic = aggregated(aggregate, rows)
        n = len(by_example(rows))
        score = statistic(range(n))
        is_top = job.budget == self._recorder.history.plan.max_budget
        return score, bootstrap_stderr(statistic, n, RESAMPLES if is_top else _EARLY_RESAMPLES)
