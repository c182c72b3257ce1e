"""Runs stepwise objectives: keeps each trial's stepper between rounds, until it can't be promoted.

A trial that can't stay paused is stopped. If it is promoted, it goes on from what it saved, or else is
replayed from its start. Its evaluation is the same either way.
"""

import math
import warnings
from collections.abc import Hashable
from typing import NamedTuple

import anyio
from attrs import evolve

from ..._calls.objective import BoundObjective, Kind
from ..._calls.reply import Reply
from ..._calls.trial import Folders
from ..._model.evaluation import Evaluation, Job, Outcome, SavedState
from ..._model.limits import Limits
from ..._scheduling.failures import PendingCall
from ..._util.processes import is_cheap_to_keep
from ...events import Event, TrialEliminated, TrialPromoted
from ...executors._protocol import Stepper, Workers
from ..recorder import Payment, Recorder
from ..trial_folders import TrialFolders
from .function import FunctionObjective, with_cost


class _Kept(NamedTuple):
    stepper: Stepper
    step: int
    score: float


class StepwiseObjective(FunctionObjective):
    def __init__(
        self,
        recorder: Recorder,
        workers: Workers,
        limits: Limits,
        folders: TrialFolders | None,
        by_best: bool,
        objective: BoundObjective,
    ) -> None:
        self._max_budget = objective.max_budget
        self._ends_by_itself = objective.kind is Kind.REPORTING
        self._is_cap_chosen = limits.max_paused is not None
        self._max_paused = workers.max_paused if limits.max_paused is None else limits.max_paused
        self._is_capped = limits.max_cost is not None
        self._running: set[Stepper] = set()
        self._paused: dict[int, _Kept] = {}  # by trial id
        self._stopped: dict[int, _Kept] = {}  # after their results were recorded; they may have saved state
        self._promoted: set[int] = set()
        self._closing: list[Stepper] = []
        self._closer = anyio.Lock(fast_acquire=True)
        self._reports_cost = any("cost" in e.metrics for e in recorder.core.evaluations())
        super().__init__(recorder, workers, limits, folders, by_best)
        recorder.followers.append(self._listen)

    async def attempt(self, call: PendingCall) -> Reply:
        job = call.job
        call.is_idle = not call.is_control and self._has_no_steps_to_make(job)
        if call.is_idle:
            return self._repeat(call)
        stepper, is_replay = await self._stepper_for(call)
        reply = await self._advance(stepper, job, is_replay)
        has_ended = False
        if (progress := reply.progress) is not None:
            has_ended = progress.has_ended
            call.is_idle = progress.start > 0 and not progress.reports and reply.outcome.score is not None
            reply = self.read(call, reply)
        self._reports_cost |= reply.paid is not None
        step = call.reports[-1].step if call.reports else job.budget
        if reply.outcome.score is None or call.is_control:
            self._close(stepper)
            call.size = job.budget  # another attempt may be a replay
        elif has_ended or self._recorder.core.is_last_round(job):
            call.reached = max(step, 1) if max(step, 1) < job.budget else None
            call.state = await self._collect(stepper, is_final=True)
        elif self._may_stay_paused(stepper):
            self._paused[job.trial_id] = _Kept(stepper, step, reply.outcome.score)
        else:
            call.state = await self._collect(stepper, is_final=False)
        self._running.discard(stepper)
        return reply

    def conclude(self, call: PendingCall, outcome: Outcome, payment: Payment | None) -> None:
        if not call.is_idle:
            self._forget_stopped(call.job.trial_id)
        super().conclude(call, outcome, payment)
        if len(self._paused) > self._max_paused:
            trial_id = min(self._paused, key=self._worth)
            self._stopped[trial_id] = kept = self._paused.pop(trial_id)
            self._close(kept.stepper)

    async def close(self, deadline: float) -> None:
        for stepper in (*self._running, *(kept.stepper for kept in self._paused.values())):
            self._close(stepper)
        self._running = set()
        self._paused = {}
        self._stopped = {}
        await self._finish_closing(deadline)

    def _target(self, job: Job) -> float:
        return math.inf if self._ends_by_itself and job.budget >= self._max_budget else job.budget

    def _has_no_steps_to_make(self, job: Job) -> bool:
        """It has ended, or its last step went past this round's end too."""
        previous = job.previous
        if previous is None or not previous.reports:
            return False
        return previous.reached is not None or previous.reports[-1].step >= self._target(job)

    def _repeat(self, call: PendingCall) -> Reply:
        previous = call.job.previous
        assert previous is not None
        call.state = previous.state
        call.reached = previous.reached
        call.reports = previous.reports
        outcome = Outcome(previous.score, previous.metrics or None)
        return Reply(outcome if outcome.cost is None else with_cost(outcome, 0.0))

    async def _stepper_for(self, call: PendingCall) -> tuple[Stepper, bool]:
        """Also tells whether it has earlier rounds to replay."""
        job = call.job
        await self._finish_closing()  # their models go before another is made
        kept = None if call.is_control else self._take(job.trial_id)
        if kept is not None and not kept.stepper.is_lost and _is_for(kept, job):
            self._running.add(kept.stepper)
            return kept.stepper, False
        if kept is not None:
            self._close(kept.stepper)
            await self._finish_closing()
        folders = None if self._folders is None else await self._prepare(job, self._folders)
        request = call.request(folders)._replace(budget=self._max_budget)
        self._running.add(stepper := self._workers.open_stepper(request, may_pause=self._max_paused > 0))
        return stepper, job.previous is not None and (folders is None or folders.load_dir is None)

    async def _prepare(self, job: Job, folders: TrialFolders) -> Folders:
        previous = job.previous
        if previous is not None and (kept := self._stopped.get(job.trial_id)) and _is_for(kept, job):
            await self._finish_closing()
            previous = evolve(previous, state=await self._saved_by(kept.stepper, kept.stepper.is_saved))
        if previous is None or previous.state is None or not previous.reports:
            return await folders.prepare(job, None)
        own = await folders.prepare(job, previous)
        if own.load_dir is None:
            return own
        outcome = Outcome(previous.score, previous.metrics or None)
        return own._replace(previous_budget=previous.reports[-1].step, previous=outcome)

    async def _advance(self, stepper: Stepper, job: Job, is_replay: bool) -> Reply:
        timeout = self._timeout
        if timeout is not None and is_replay:
            timeout *= job.round + 1  # each round that is replayed had a timeout of its own
        try:
            return await stepper.advance(self._target(job), timeout)
        except BaseException:
            if not self._is_capped:  # else the whole attempt has been counted in advance
                self._recorder.spend(job.slot, Payment(stepper.unpaid(), 0.0))
            raise

    def _may_stay_paused(self, stepper: Stepper) -> bool:
        if stepper.is_closed or not self._max_paused:
            return False
        return self._is_cap_chosen or stepper.pid is None or is_cheap_to_keep(stepper.pid)

    async def _collect(self, stepper: Stepper, is_final: bool) -> SavedState | None:
        """Close it before its result is recorded, since its ``finally`` may save the model."""
        stepper.close()
        await stepper.wait_closed(self._closing_deadline())
        if stepper.is_cut_short and is_final and stepper.call.folders is not None:
            told = "was cut short while it was being closed, so nothing that it saved is kept"
            warnings.warn(f"trial {stepper.call.trial_id} {told}", RuntimeWarning, 1)
        return await self._saved_by(stepper, (is_final or stepper.is_saved) and not stepper.is_cut_short)

    async def _saved_by(self, stepper: Stepper, keep: bool) -> SavedState | None:
        if self._folders is None or stepper.call.folders is None:
            return None
        return await self._folders.collect(stepper.call.folders, keep)

    def _listen(self, event: Event) -> None:
        if isinstance(event, TrialPromoted):
            self._promoted.add(event.evaluation.trial_id)
        elif isinstance(event, TrialEliminated):
            self._forget_stopped(event.evaluation.trial_id)
            if (kept := self._take(event.evaluation.trial_id)) is not None:
                self._close(kept.stepper)

    def _take(self, trial_id: int) -> _Kept | None:
        self._promoted.discard(trial_id)
        return self._paused.pop(trial_id, None)

    def _forget_stopped(self, trial_id: int) -> None:
        if (kept := self._stopped.pop(trial_id, None)) is not None and kept.stepper not in self._closing:
            self._discard(kept.stepper)

    def _key(self, place: Job | Evaluation) -> Hashable:
        # A cost is that of the round's own steps, so it depends on where the round began.
        return super()._key(place), self._recorder.core.price(place, self._reports_cost)

    def _size(self, job: Job) -> int:
        return job.budget - (job.previous_budget if job.trial_id in self._paused else 0)

    def _cost_of_round(self, call: PendingCall, paid: float) -> float:
        """Of its own steps, which is the same whether or not the trial was replayed."""
        previous = call.job.previous
        start = previous.reports[-1].step if previous and previous.reports else call.job.previous_budget or -1
        return math.fsum(metrics.get("cost", 0.0) for step, _, metrics in call.reports if step > start)

    def _worth(self, trial_id: int) -> tuple[bool, bool, int, float]:
        """The first to go is the cheapest to replay, and the least likely to be promoted."""
        stepper, step, score = self._paused[trial_id]
        return not stepper.is_lost, trial_id in self._promoted, step, -self._goal.loss(score)

    def _close(self, stepper: Stepper) -> None:
        stepper.close()
        self._closing.append(stepper)

    def _closing_deadline(self) -> float:
        return math.inf if self._timeout is None else anyio.current_time() + self._timeout

    async def _finish_closing(self, deadline: float = math.inf) -> None:
        if not self._closing:
            return
        async with self._closer:
            while self._closing:
                stepper = self._closing[0]
                await stepper.wait_closed(min(deadline, self._closing_deadline()))
                del self._closing[0]
                kept = self._stopped.get(stepper.call.trial_id)
                if not (stepper.is_saved and kept is not None and kept.stepper is stepper):
                    self._discard(stepper)

    def _discard(self, stepper: Stepper) -> None:
        if self._folders is not None and stepper.call.folders is not None:
            self._folders.discard(stepper.call.folders)


def _is_for(kept: _Kept, job: Job) -> bool:
    """Not if it belongs to a trial that was voided."""
    reports = () if job.previous is None else job.previous.reports
    return bool(reports) and kept.step == reports[-1].step and kept.stepper.call.point == job.point
