"""Runs ``over_examples``: an evaluation is the mean of many calls, which equal configs share."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

from attrs import Factory, define

from .._calls.reply import Reply
from .._calls.task import Call
from .._journal.records import CallLine, SpendLine, store_metrics
from .._journal.writer import Writer
from .._values.comparison import mean_and_stderr
from .._values.evaluation import Job
from .._values.outcome import Outcome
from .._values.space import Point
from ..executors._base import Workers
from .recorder import Recorder
from .work import Unit


@define
class _Progress:
    """One config's way through the examples. Its calls start in order."""

    outcomes: dict[int, Outcome]
    unstarted: int = 0
    complete: int = 0  # all examples before this one have succeeded
    failures: dict[int, Outcome] = Factory(dict)
    jobs: list[Job] = Factory(list)
    callers: set[int] = Factory(set)  # the slots of the jobs that have made a call


class Averaging:
    def __init__(
        self,
        recorder: Recorder,
        workers: Workers,
        calls: dict[Point, dict[int, Outcome]],
        journal: Writer | None,
        timeout: float | None,
    ) -> None:
        self._recorder, self._workers, self._calls = recorder, workers, calls
        self._journal, self._timeout = journal, timeout
        self._progress: dict[Point, _Progress] = {}
        self._hungry: deque[tuple[Job, _Progress]] = deque()

    def begin(self, job: Job) -> Unit | None:
        if job.point not in self._progress:
            self._progress[job.point] = _Progress(self._calls.setdefault(job.point, {}))
        progress = self._progress[job.point]
        progress.jobs.append(job)
        self._hungry.append((job, progress))
        self._record_finished(progress)
        return self.next_unit()

    def next_unit(self) -> Unit | None:
        while self._hungry:
            job, progress = self._hungry[0]
            while progress.unstarted in progress.outcomes:
                progress.unstarted += 1
            # Past a failed example nothing is worth paying for.
            if progress.unstarted < min([job.budget, *progress.failures]):
                progress.unstarted += 1
                progress.callers.add(job.slot)
                return Unit(job, 1, progress.unstarted - 1)
            self._hungry.popleft()
        return None

    async def attempt(self, unit: Unit) -> tuple[Reply, float | None]:
        reply = await self._workers.run(Call(unit.job.point, unit.example, None), self._timeout)
        return reply, reply.outcome.cost

    def conclude(self, unit: Unit, reply: Reply, paid: float, held: float) -> None:
        point, outcome = unit.job.point, reply.outcome
        progress = self._progress[point]
        if self._journal is not None:
            if outcome.score is not None:
                self._journal.write(
                    CallLine(point, unit.example, outcome.score, store_metrics(outcome.metrics), held)
                )
            elif paid or held:
                self._journal.write(SpendLine(paid, held))
        (progress.failures if outcome.score is None else progress.outcomes)[unit.example] = outcome
        if reply.exception is not None:
            self._recorder.last_exception = reply.exception
        self._record_finished(progress)

    def _record_finished(self, progress: _Progress) -> None:
        while progress.complete in progress.outcomes:
            progress.complete += 1
        # The failure that counts is the earliest example's, whichever came back first.
        failure = progress.failures.get(progress.complete)
        for job in [job for job in progress.jobs if failure or job.budget <= progress.complete]:
            progress.jobs.remove(job)
            cached = job.slot not in progress.callers
            progress.callers.discard(job.slot)
            if failure and job.budget > progress.complete:
                self._recorder.record(job, Reply(Outcome(None, None, failure.error)), cached=cached)
                continue
            outcomes = [progress.outcomes[position] for position in range(job.budget)]
            mean, stderr = mean_and_stderr([outcome.score or 0.0 for outcome in outcomes])
            self._recorder.record(
                job, Reply(Outcome(mean, _combined(outcomes))), stderr=stderr, cached=cached
            )


def _combined(outcomes: Sequence[Outcome]) -> dict[str, Any] | None:
    """The sum of the costs, and the mean of each other number over the calls that report it."""
    columns: dict[str, list[float]] = {}
    for outcome in outcomes:
        for name, value in (outcome.metrics or {}).items():
            if type(value) in (float, int, bool) and abs(value) < 1e290:
                columns.setdefault(name, []).append(value)
    return {name: math.fsum(xs) / (1 if name == "cost" else len(xs)) for name, xs in columns.items()} or None
