"""The usual objective, where one call is one evaluation, and what the workers need of every kind.

No call is paid for twice. A job whose result is known takes it over, and one whose twin is under way waits
for that. An objective that takes a `trial` may want a new seed, so its jobs are twins only within a trial.
"""

from collections.abc import Hashable, Iterable
from typing import Protocol

from ..._calls.reply import Reply
from ..._calls.task import Call
from ..._scheduling.failures import PendingCall
from ..._values.evaluation import Evaluation, Job
from ..._values.outcome import Outcome
from ...executors._base import Workers
from ..recorder import Payment, Recorder
from ..trial_folders import TrialFolders


class Objective(Protocol):
    advice: str  # for the message of an abort

    def begin(self, job: Job) -> PendingCall | None:
        """Take on a job, and give its first call. None if it needs no call of its own."""

    def next_call(self) -> PendingCall | None:
        """Another call of a job that has begun."""

    async def attempt(self, call: PendingCall) -> tuple[Reply, float | None]:
        """Make the call once. Gives its reply, and the cost that it reported."""

    def doubt(self, call: PendingCall) -> bool:
        """Hear that a call has failed. False if it is put aside, to come from ``next_call`` if needed."""

    def conclude(self, call: PendingCall, outcome: Outcome, payment: Payment | None) -> None:
        """Record a call's result, with any evaluation that it completes."""

    def fail_provisionally(self, call: PendingCall, outcome: Outcome) -> None:
        """Record a failure for the jobs that wait for a suspect."""

    def control(self) -> PendingCall | None:
        """The cheapest call that has succeeded before."""

    def void(self, voided: Iterable[Evaluation]) -> None:
        """Forget the jobs under way. ``voided`` have left the history, but may be taken over again."""


class OneCallEach:
    """What the objectives that need one call for each job have in common."""

    advice = ""

    def __init__(self, recorder: Recorder, folders: TrialFolders | None, spare: Iterable[Evaluation]) -> None:
        self._recorder = recorder
        self._folders = folders
        self._known: dict[Hashable, Evaluation] = {}
        self._twins: dict[Hashable, list[Job]] = {}  # of each pending call
        self.void(spare)
        if folders is None:
            self.void(recorder.core.evaluations())

    def begin(self, job: Job) -> PendingCall | None:
        key = self._key(job)
        self._recorder.begin(job)
        if (known := self._known.get(key)) is not None:
            self._recorder.take_over(job, known)
        elif key in self._twins:
            self._twins[key].append(job)
        else:
            self._twins[key] = []
            return PendingCall(job, key, self._size(job))
        return None

    def next_call(self) -> None:
        return None

    def doubt(self, call: PendingCall) -> bool:
        return True

    def conclude(self, call: PendingCall, outcome: Outcome, payment: Payment | None) -> None:
        recorder = self._recorder
        evaluation = recorder.record(
            call.job, outcome, payment, state=call.state, reached=call.reached, cached=call.is_idle
        )
        if self._folders is None or recorder.is_overturned:
            self._remember(evaluation)
        for twin in self._twins.pop(call.key):
            recorder.take_over(twin, evaluation)

    def fail_provisionally(self, call: PendingCall, outcome: Outcome) -> None:
        for job in (call.job, *self._twins[call.key]):
            self._recorder.fail_provisionally(job, outcome)

    def control(self) -> PendingCall | None:
        successes = (e for e in self._recorder.core.evaluations() if e.score is not None)
        if (e := min(successes, key=lambda evaluation: evaluation.budget, default=None)) is None:
            return None
        job = Job(e.slot, e.trial_id, e.bracket, e.round, e.budget, e.point, e.space, None)
        return PendingCall(job, None, job.budget, is_control=True)

    def void(self, voided: Iterable[Evaluation]) -> None:
        self._twins.clear()
        for evaluation in voided:
            self._remember(evaluation)

    def _remember(self, evaluation: Evaluation) -> None:
        self._known[self._key(evaluation)] = evaluation
        if self._folders is not None:
            self._folders.spare.append(evaluation.state)

    def _key(self, place: Job | Evaluation) -> Hashable:
        return place.point, place.budget, None if self._folders is None else place.trial_id

    def _size(self, job: Job) -> int:
        return job.budget


class FunctionObjective(OneCallEach):
    def __init__(
        self,
        recorder: Recorder,
        folders: TrialFolders | None,
        spare: Iterable[Evaluation],
        workers: Workers,
        timeout: float | None,
    ) -> None:
        super().__init__(recorder, folders, spare)
        self._workers = workers
        self._timeout = timeout

    async def attempt(self, call: PendingCall) -> tuple[Reply, float | None]:
        job = call.job
        folders = self._folders
        trial = None if folders is None else await folders.prepare(job, job.previous)
        reply = await self._workers.run(Call(job.point, job.budget, trial, call.is_decisive), self._timeout)
        if folders is not None and trial is not None:
            keep = reply.outcome.score is not None and not call.is_control
            call.state = await folders.collect(trial, keep)
        return reply, reply.outcome.cost
