"""The usual objective, where one call is one evaluation.

No call is paid for twice. A job whose result is known takes it over, and one whose twin is under way waits
for that. An objective that takes a `trial`, or has asked for its seed, may want a new seed, so its jobs are
twins only within a trial.
"""

from collections import deque
from collections.abc import Awaitable, Hashable, Iterable, Iterator

from ..._calls.reply import Ending, Reply
from ..._model.evaluation import Evaluation, Job, Outcome, Report
from ..._model.limits import Limits
from ..._scheduling.failures import PendingCall
from ..._space.space import Point
from ...executors._protocol import Workers
from ..recorder import Payment, Recorder
from ..trial_folders import TrialFolders
from . import Objective


class FunctionObjective(Objective):
    def __init__(
        self,
        recorder: Recorder,
        workers: Workers,
        limits: Limits,
        folders: TrialFolders | None,
        by_best: bool,
    ) -> None:
        super().__init__(recorder, workers, limits)
        self._folders = folders
        self._by_best = by_best
        self._history = recorder.history
        self._parted: deque[Job] = deque()  # twins of a call that turned out to depend on its seed
        self._known: dict[Hashable, Evaluation] = {}
        self._twins: dict[Hashable, list[Job]] = {}  # of each pending call
        self.void(recorder.history.spare)
        if folders is None:
            self.void(recorder.core.evaluations())

    def begin(self, job: Job) -> PendingCall | None:
        self._recorder.begin(job)
        return self._call_for(job)

    def next_call(self) -> PendingCall | None:
        while self._parted:
            if (call := self._call_for(self._parted.popleft())) is not None:
                return call
        return None

    def _call_for(self, job: Job) -> PendingCall | None:
        key = self._key(job)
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

    def read(self, call: PendingCall, reply: Reply) -> Reply:
        assert reply.progress is not None
        start, new, *_ = reply.progress
        self._history.is_seeded |= reply.progress.is_seeded and self._folders is None
        previous = call.job.previous
        last_kept = min(start, new[0].step - 1) if new else start
        earlier = previous.reports if previous is not None and start else ()
        call.reports = (*(report for report in earlier if report.step <= last_kept), *new)
        outcome = reply.outcome
        if reply.ending is Ending.FINAL and reply.fault is None and not reply.is_mistake:
            if call.reports and not self._goal.is_plain:  # it may end by returning the score alone
                last = call.reports[-1].metrics
                needed = {name: last[name] for name in self._goal.metric_names if name in last}
                outcome = outcome._replace(metrics=needed | (outcome.metrics or {}) or None)
            if self._by_best:
                outcome = self._best(outcome, call.reports)
            if reply.steps_cost is not None:
                outcome = with_cost(outcome, self._cost_of_round(call, reply.steps_cost))
        return self.checked(reply._replace(outcome=outcome, progress=None, steps_cost=reply.paid))

    def conclude(self, call: PendingCall, outcome: Outcome, payment: Payment | None) -> None:
        recorder = self._recorder
        evaluation = recorder.record(
            call.job,
            outcome,
            payment,
            state=call.state,
            reached=call.reached,
            reports=call.reports,
            cached=call.is_idle,
        )
        if self._folders is None or recorder.is_overturned:
            self._remember(evaluation)
        for twin in self._twins.pop(call.key):
            if self._key(twin) == self._key(call.job):
                recorder.take_over(twin, evaluation)
            else:
                self._parted.append(twin)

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
        self._parted.clear()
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
        is_own = self._folders is not None or self._history.is_seeded
        return place.point, place.budget, place.trial_id if is_own else None

    def _best(self, last: Outcome, reports: Iterable[Report]) -> Outcome:
        """The earliest of the best steps, or what the call returned if that is better."""
        outcomes = [Outcome(score, metrics or None) for _, score, metrics in reports if score == score]
        outcomes += [last] * (last.score is not None)
        best = min(outcomes, key=lambda outcome: self._goal.loss(outcome.score or 0.0), default=last)
        if best.metrics != last.metrics:  # such as a size that is known only at the end
            best = best._replace(metrics={**(last.metrics or {}), **(best.metrics or {})})
        return best if last.cost is None else with_cost(best, last.cost)

    def _cost_of_round(self, call: PendingCall, paid: float) -> float:
        return paid

    def _size(self, job: Job) -> int:
        return job.budget

    async def _attempt_with_state(self, call: PendingCall, folders: TrialFolders) -> Reply:
        own = await folders.prepare(call.job, call.job.previous)
        reply = await self._workers.run(call.request(own), self._timeout)
        if reply.progress is not None:
            reply = self.read(call, reply)
        call.state = await folders.collect(own, keep=reply.outcome.score is not None and not call.is_control)
        return reply


def with_cost(outcome: Outcome, cost: float) -> Outcome:
    return outcome._replace(metrics={**(outcome.metrics or {}), "cost": cost})
