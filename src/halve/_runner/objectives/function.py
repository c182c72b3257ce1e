"""The usual objective, where one call is one evaluation.

No call is paid for twice. A job whose result is known takes it over, and one whose twin is under way waits
for that. An objective that takes a `trial` may want a new seed, so its jobs are twins only within a trial.
"""

from collections.abc import Awaitable, Hashable, Iterable, Iterator

from ..._calls.reply import Reply
from ..._model.evaluation import Evaluation, Job, Outcome
from ..._model.limits import Limits
from ..._scheduling.failures import PendingCall
from ..._space.space import Point
from ...executors._protocol import Workers
from ..recorder import Payment, Recorder
from ..trial_folders import TrialFolders
from . import Objective


class FunctionObjective(Objective):
    def __init__(
        self, recorder: Recorder, workers: Workers, limits: Limits, folders: TrialFolders | None
    ) -> None:
        super().__init__(recorder, workers, limits)
        self._folders = folders
        self._known: dict[Hashable, Evaluation] = {}
        self._twins: dict[Hashable, list[Job]] = {}  # of each pending call
        self.void(recorder.history.spare)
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

    def attempt(self, call: PendingCall) -> Awaitable[Reply]:
        if self._folders is None:
            return self._workers.run(call.request(), self._timeout)
        return self._attempt_with_state(call, self._folders)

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
        return PendingCall.control(e, e.budget)

    def void(self, voided: Iterable[Evaluation]) -> None:
        self._twins.clear()
        for evaluation in voided:
            self._remember(evaluation)

    def prices(self) -> Iterator[tuple[Point, int, float | None]]:
        core = self._recorder.core
        for e in core.evaluations():
            if e.reached is None:
                yield e.point, core.price(e, self._recorder.history.incremental), e.metrics.get("cost")

    def _remember(self, evaluation: Evaluation) -> None:
        self._known[self._key(evaluation)] = evaluation
        if self._folders is not None:
            self._folders.spare.append(evaluation.state)

    def _key(self, place: Job | Evaluation) -> Hashable:
        return place.point, place.budget, None if self._folders is None else place.trial_id

    def _size(self, job: Job) -> int:
        return job.budget

    async def _attempt_with_state(self, call: PendingCall, folders: TrialFolders) -> Reply:
        trial = await folders.prepare(call.job, call.job.previous)
        reply = await self._workers.run(call.request(trial), self._timeout)
        call.state = await folders.collect(
            trial, keep=reply.outcome.score is not None and not call.is_control
        )
        return reply
