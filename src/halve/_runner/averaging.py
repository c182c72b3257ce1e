"""Runs ``over_examples``: an evaluation is the mean of many calls, which equal configs share."""

import heapq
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
from .._values.limits import Limits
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
    failed_at: float = math.inf  # the earliest example that failed, whichever came back first
    error: str | None = None
    units: dict[int, Unit] = Factory(dict)  # under way, by example, in order
    jobs: list[tuple[int, int, Job]] = Factory(list)  # a heap, by budget and slot
    means: dict[int, tuple[Outcome, float | None]] = Factory(dict)  # with standard errors, by budget
    callers: set[int] = Factory(set)  # the slots of the jobs that have made a call
    parked: list[Job] = Factory(list)  # waiting to learn the config's price


class Averaging:
    """Under ``max_cost``, a config's first call goes without its others, as it may be a dear one."""

    def __init__(
        self,
        recorder: Recorder,
        workers: Workers,
        calls: dict[Point, dict[int, Outcome]],
        journal: Writer | None,
        limits: Limits,
    ) -> None:
        self._recorder, self._workers, self._calls = recorder, workers, calls
        self._journal, self._timeout, self._is_capped = journal, limits.timeout, limits.max_cost is not None
        self._progress: dict[Point, _Progress] = {}
        self._hungry: deque[tuple[Job, _Progress]] = deque()

    def begin(self, job: Job) -> Unit | None:
        if job.point not in self._progress:
            self._progress[job.point] = _Progress(self._calls.setdefault(job.point, {}))
        progress = self._progress[job.point]
        heapq.heappush(progress.jobs, (job.budget, job.slot, job))
        self._hungry.append((job, progress))
        self._record_finished(progress)
        return self.next_unit()

    def next_unit(self) -> Unit | None:
        while self._hungry:
            job, progress = self._hungry[0]
            while progress.unstarted in progress.outcomes:
                progress.unstarted += 1
            if self._is_capped and progress.units and not progress.outcomes:
                progress.parked.append(job)
            elif (example := progress.unstarted) < job.budget and example < progress.failed_at:
                progress.unstarted += 1
                progress.callers.add(job.slot)
                progress.units[example] = unit = Unit(job, 1, example)
                return unit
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
        progress.units.pop(unit.example, None)
        while progress.parked:
            self._hungry.append((progress.parked.pop(), progress))
        if outcome.score is not None:
            progress.outcomes[unit.example] = outcome
        elif unit.example < progress.failed_at:
            progress.failed_at, progress.error = unit.example, outcome.error
            self._recorder.streak.last_exception = reply.exception
            # Past a failed example nothing is worth paying for.
            while progress.units and next(reversed(progress.units)) > unit.example:
                progress.units.popitem()[1].dropped = True
        self._record_finished(progress)

    def _record_finished(self, progress: _Progress) -> None:
        while progress.complete in progress.outcomes:
            progress.complete += 1
        jobs, has_failed = progress.jobs, progress.complete == progress.failed_at
        while jobs and (has_failed or jobs[0][0] <= progress.complete):
            budget, slot, job = heapq.heappop(jobs)
            cached = slot not in progress.callers
            progress.callers.discard(slot)
            if budget > progress.complete:
                self._recorder.record(job, Reply(Outcome(None, None, progress.error)), cached=cached)
                continue
            if budget not in progress.means:
                outcomes = [progress.outcomes[position] for position in range(budget)]
                mean, stderr = mean_and_stderr([outcome.score or 0.0 for outcome in outcomes])
                progress.means[budget] = Outcome(mean, _combined(outcomes)), stderr
            outcome, stderr = progress.means[budget]
            self._recorder.record(job, Reply(outcome), stderr=stderr, cached=cached)


def _combined(outcomes: Sequence[Outcome]) -> dict[str, Any] | None:
    """The sum of the costs, and the mean of each other number over the calls that report it."""
    columns: dict[str, list[float]] = {}
    for outcome in outcomes:
        for name, value in (outcome.metrics or {}).items():
            if type(value) in (float, int, bool) and abs(value) < 1e290:
                columns.setdefault(name, []).append(value)
    return {name: math.fsum(xs) / (1 if name == "cost" else len(xs)) for name, xs in columns.items()} or None
