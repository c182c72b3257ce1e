"""Runs generator objectives: keeps each trial's stepper between rounds, until it can't be promoted.

A trial that has no stepper, because too many were paused or the run has been resumed, is replayed from its
start. Its evaluation is the same either way.
"""

import math
import warnings
from collections.abc import Hashable

import anyio

from ..._calls.reply import Reply
from ..._model.evaluation import Evaluation, Job, Outcome, SavedState
from ..._model.limits import Limits
from ..._scheduling.failures import PendingCall
from ...events import Event, TrialEliminated, TrialPromoted
from ...executors._protocol import Stepper, Workers
from ..recorder import Payment, Recorder
from ..trial_folders import TrialFolders
from .function import FunctionObjective


class StepwiseObjective(FunctionObjective):
    def __init__(
        self,
        recorder: Recorder,
        workers: Workers,
        limits: Limits,
        folders: TrialFolders | None,
        concurrency: int,
    ) -> None:
        self._goal = recorder.core.definition.goal
        self._max_budget = recorder.core.definition.plan.max_budget
        self._max_paused = max(32, 6 * concurrency) if limits.max_paused is None else limits.max_paused
        self._is_capped = limits.max_cost is not None
        self._running: set[Stepper] = set()
        self._paused: dict[int, Stepper] = {}  # by trial id
        self._ended: dict[int, Stepper] = {}  # early; they hold only their last score
        self._promoted: set[int] = set()
        self._closing: list[Stepper] = []
        self._reports_cost = any("cost" in e.metrics for e in recorder.core.evaluations())
        super().__init__(recorder, workers, limits, folders)
        recorder.followers.append(self._listen)

    async def attempt(self, call: PendingCall) -> Reply:
        job = call.job
        stepper = await self._stepper_for(call)
        steps = stepper.steps
        reply = stepper.reply() if stepper.ended else await self._advance(stepper, job)
        self._reports_cost |= bool(reply.costs)
        if reply.outcome.score is None or call.is_control:
            self._close(stepper)
            call.size = job.budget  # another attempt is a replay
        else:
            call.is_idle = stepper.steps == steps
            call.reached = stepper.steps if stepper.steps < job.budget else None
            if self._recorder.core.is_last_round(job):
                call.state = await self._complete(stepper)
            elif stepper.ended:
                self._ended[job.trial_id] = stepper
            elif stepper.closed:
                self._close(stepper)
            else:
                self._paused[job.trial_id] = stepper
        self._running.discard(stepper)
        return _with_own_cost(reply, job)

    def conclude(self, call: PendingCall, outcome: Outcome, payment: Payment | None) -> None:
        super().conclude(call, outcome, payment)
        if len(self._paused) > self._max_paused:
            self._close(self._paused.pop(min(self._paused, key=self._worth)))

    async def close(self, deadline: float) -> None:
        for stepper in (*self._running, *self._paused.values(), *self._ended.values()):
            self._close(stepper)
        self._running = set()
        self._paused = {}
        self._ended = {}
        await self._finish_closing(deadline)

    async def _stepper_for(self, call: PendingCall) -> Stepper:
        job = call.job
        await self._finish_closing()  # their models go before another is made
        stepper = None if call.is_control else self._take(job.trial_id)
        if stepper is not None and not _can_continue(stepper, job):
            self._close(stepper)
            await self._finish_closing()
            stepper = None
        if stepper is None:
            trial = None if self._folders is None else await self._folders.prepare(job, previous=None)
            stepper = self._workers.open_stepper(call.request(trial)._replace(budget=self._max_budget))
        self._running.add(stepper)
        return stepper

    async def _advance(self, stepper: Stepper, job: Job) -> Reply:
        timeout = self._timeout
        if timeout is not None and job.previous is not None and not stepper.steps:
            timeout *= job.round + 1  # each round that is replayed had a timeout of its own
        try:
            return await stepper.advance(job.budget, timeout)
        except BaseException:
            if not self._is_capped:  # else the whole attempt has been counted in advance
                self._recorder.spend(job.slot, Payment(math.fsum(cost for _, cost in stepper.costs), 0.0))
            raise

    async def _complete(self, stepper: Stepper) -> SavedState | None:
        """Close it before its result is recorded, since its ``finally`` may save the model."""
        stepper.close()
        await stepper.wait_closed(self._closing_deadline())
        if self._folders is None or (trial := stepper.call.trial) is None:
            return None
        if stepper.is_cut_short:
            told = f"trial {trial.id} timed out while it was being closed, so nothing that it saved is kept"
            warnings.warn(told, RuntimeWarning, 1)
        return await self._folders.collect(trial, keep=not stepper.is_cut_short)

    def _listen(self, event: Event) -> None:
        if isinstance(event, TrialPromoted):
            self._promoted.add(event.evaluation.trial_id)
        elif isinstance(event, TrialEliminated) and (stepper := self._take(event.evaluation.trial_id)):
            self._close(stepper)

    def _take(self, trial_id: int) -> Stepper | None:
        self._promoted.discard(trial_id)
        return self._paused.pop(trial_id, None) or self._ended.pop(trial_id, None)

    def _key(self, place: Job | Evaluation) -> Hashable:
        # A cost is that of the round's own steps, so it depends on where the round began.
        return super()._key(place), self._recorder.core.price(place, self._reports_cost)

    def _size(self, job: Job) -> int:
        return job.budget - (job.previous_budget if job.trial_id in self._paused else 0)

    def _worth(self, trial_id: int) -> tuple[bool, bool, int, float]:
        """The first to go is the cheapest to replay, and the least likely to be promoted."""
        stepper = self._paused[trial_id]
        loss = self._goal.loss(stepper.last.outcome.score or 0.0)
        return not stepper.closed, trial_id in self._promoted, stepper.steps, -loss

    def _close(self, stepper: Stepper) -> None:
        stepper.close()
        self._closing.append(stepper)

    def _closing_deadline(self) -> float:
        return math.inf if self._timeout is None else anyio.current_time() + self._timeout

    async def _finish_closing(self, deadline: float = math.inf) -> None:
        while self._closing:
            stepper = self._closing.pop()
            try:
                await stepper.wait_closed(min(deadline, self._closing_deadline()))
            except BaseException:
                self._closing.append(stepper)
                raise
            if self._folders is not None and stepper.call.trial is not None:
                self._folders.discard(stepper.call.trial)


def _can_continue(stepper: Stepper, job: Job) -> bool:
    """Not if it broke down while it was paused, or belongs to a trial that was voided."""
    is_broken = stepper.closed and not stepper.ended
    return not is_broken and stepper.call.point == job.point and stepper.steps < job.budget


def _with_own_cost(reply: Reply, job: Job) -> Reply:
    """The cost of this round's own steps, which is the same whether or not the trial was replayed."""
    if reply.outcome.metrics is None or reply.outcome.cost is None:
        return reply
    cost = math.fsum(cost for step, cost in reply.costs if step > job.previous_budget)
    return reply._replace(outcome=reply.outcome._replace(metrics=reply.outcome.metrics | {"cost": cost}))
