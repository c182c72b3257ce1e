"""Runs generator objectives: pauses each between rounds, and closes it once it can't be promoted."""

import math
import warnings
from collections.abc import AsyncIterator, Callable, Hashable, Iterable
from contextlib import asynccontextmanager
from typing import TypeAlias

import anyio

from ..._calls.reply import Reply, timed_out
from ..._calls.task import Call, Task
from ..._scheduling.failures import PendingCall
from ..._values.evaluation import Evaluation, Job, SavedState
from ..._values.limits import Limits
from ..._values.outcome import Outcome
from ...events import Event, TrialEliminated, TrialPromoted
from ...executors._stragglers import Stragglers
from ..generator import AsyncCourse, PlainCourse
from ..recorder import Payment, Recorder
from ..trial_folders import TrialFolders
from .function import OneCallEach

_Course: TypeAlias = AsyncCourse | PlainCourse

_CLOSING_GRACE = 0.5  # seconds for the generators' clean-up, when a run is interrupted


@asynccontextmanager
async def stepwise_objective(
    recorder: Recorder,
    folders: TrialFolders | None,
    spare: Iterable[Evaluation],
    task: Task,
    limits: Limits,
    concurrency: int,
) -> AsyncIterator["StepwiseObjective"]:
    stragglers = Stragglers(concurrency)
    cap = max(32, 6 * concurrency) if limits.max_paused is None else limits.max_paused

    def start(call: Call) -> _Course:
        return (
            AsyncCourse(task, call, owners)
            if task.signature.is_async
            else PlainCourse(task, call, stragglers)
        )

    async with anyio.create_task_group() as owners:
        work = StepwiseObjective(recorder, folders, spare, start, limits.timeout, cap)
        try:
            yield work
            await work.close_all(math.inf)
        finally:
            with anyio.CancelScope(shield=True):
                await work.close_all(anyio.current_time() + _CLOSING_GRACE)


class StepwiseObjective(OneCallEach):
    def __init__(
        self,
        recorder: Recorder,
        folders: TrialFolders | None,
        spare: Iterable[Evaluation],
        start: Callable[[Call], _Course],
        timeout: float | None,
        cap: int,
    ) -> None:
        definition = recorder.core.definition
        self._plan = definition.plan
        self._sign = 1 if definition.direction == "maximize" else -1
        self._max_budget = definition.plan.max_budget
        self._start = start
        self._timeout = timeout
        self._cap = cap
        self._running: set[_Course] = set()
        self._paused: dict[int, _Course] = {}  # by trial id
        self._ended: dict[int, _Course] = {}  # early; they hold only their last score
        self._promoted: set[int] = set()
        self._closing: list[_Course] = []
        self._reports_cost = any("cost" in e.metrics for e in recorder.core.evaluations())
        super().__init__(recorder, folders, spare)
        recorder.followers.append(self.listen)

    async def attempt(self, call: PendingCall) -> tuple[Reply, float | None]:
        job = call.job
        course = await self._course_for(call)
        course.target = job.budget
        steps = course.steps
        timeout = self._timeout
        if timeout is not None and job.previous is not None and not steps:
            timeout *= job.round + 1  # each round that is replayed had a timeout of its own
        in_time = course.ended or await course.advance(timeout)
        reply = _reply(course, job) if in_time else timed_out(timeout)
        paid = math.fsum(cost for _, cost in course.costs) if course.costs else None
        course.costs = []
        self._reports_cost |= paid is not None
        if reply.outcome.score is None or call.is_control:
            self._close(course)
            call.size = job.budget  # another attempt is a replay
        else:
            call.is_idle = course.steps == steps
            call.reached = course.steps if course.steps < job.budget else None
            if job.round < self._plan.brackets[job.bracket].s:
                (self._ended if course.ended else self._paused)[job.trial_id] = course
            else:
                call.state = await self._complete(course)
        self._running.discard(course)
        return reply, paid

    def conclude(self, call: PendingCall, outcome: Outcome, payment: Payment | None) -> None:
        super().conclude(call, outcome, payment)
        if len(self._paused) > self._cap:
            self._close(self._paused.pop(min(self._paused, key=self._worth)))

    def listen(self, event: Event) -> None:
        if isinstance(event, TrialPromoted):
            self._promoted.add(event.evaluation.trial_id)
        elif isinstance(event, TrialEliminated) and (course := self._take(event.evaluation.trial_id)):
            self._close(course)

    async def close_all(self, deadline: float) -> None:
        for course in (*self._running, *self._paused.values(), *self._ended.values()):
            self._close(course)
        self._running, self._paused, self._ended = set(), {}, {}
        await self._finish_closing(deadline)

    async def _complete(self, course: _Course) -> SavedState | None:
        """Close it before its result is recorded, since its ``finally`` may save the model."""
        course.close()
        await course.wait_closed(self._closing_deadline())
        if self._folders is None or (trial := course.call.trial) is None:
            return None
        if course.is_cut_short:
            told = f"trial {trial.id} timed out while it was being closed, so nothing that it saved is kept"
            warnings.warn(told, RuntimeWarning, 1)
        return await self._folders.collect(trial, keep=not course.is_cut_short)

    def _take(self, trial_id: int) -> _Course | None:
        self._promoted.discard(trial_id)
        return self._paused.pop(trial_id, None) or self._ended.pop(trial_id, None)

    def _key(self, place: Job | Evaluation) -> Hashable:
        # A cost is that of the round's own steps, so it depends on where the round began.
        is_continued = self._reports_cost and place.trial_id != place.slot
        start = self._plan.brackets[place.bracket].rounds[place.round - 1].budget if is_continued else 0
        return super()._key(place), start

    def _size(self, job: Job) -> int:
        return job.budget - (job.previous_budget if job.trial_id in self._paused else 0)

    async def _course_for(self, call: PendingCall) -> _Course:
        job = call.job
        await self._finish_closing()  # their models go before another is made
        course = None if call.is_control else self._take(job.trial_id)
        if course is not None and not _can_continue(course, job):
            self._close(course)
            await self._finish_closing()
            course = None
        if course is None:
            trial = None if self._folders is None else await self._folders.prepare(job, previous=None)
            course = self._start(Call(job.point, self._max_budget, trial))
        self._running.add(course)
        return course

    def _worth(self, trial_id: int) -> tuple[bool, bool, int, float]:
        """The first to go is the cheapest to replay, and the least likely to be promoted."""
        course = self._paused[trial_id]
        score = self._sign * (course.last.outcome.score or 0.0)
        return not course.closed, trial_id in self._promoted, course.steps, score

    def _close(self, course: _Course) -> None:
        course.close()
        self._closing.append(course)

    def _closing_deadline(self) -> float:
        return math.inf if self._timeout is None else anyio.current_time() + self._timeout

    async def _finish_closing(self, deadline: float = math.inf) -> None:
        while self._closing:
            course = self._closing.pop()
            try:
                await course.wait_closed(min(deadline, self._closing_deadline()))
            except BaseException:
                self._closing.append(course)
                raise
            if self._folders is not None and course.call.trial is not None:
                self._folders.discard(course.call.trial)


def _can_continue(course: _Course, job: Job) -> bool:
    """Not if it broke down while it was paused, or belongs to a trial that was voided."""
    is_broken = course.closed and not course.ended
    return not is_broken and course.call.point == job.point and course.steps < job.budget


def _reply(course: _Course, job: Job) -> Reply:
    """The last yield, with the cost of this round's own steps: the same whether or not it was replayed."""
    reply = course.last
    if reply.outcome.metrics is None or reply.outcome.cost is None:
        return reply
    cost = math.fsum(cost for step, cost in course.costs if step > job.previous_budget)
    return reply._replace(outcome=reply.outcome._replace(metrics=reply.outcome.metrics | {"cost": cost}))
