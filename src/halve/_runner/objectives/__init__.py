"""What the workers need of every kind of objective. Each kind has a module here."""

import abc
from collections.abc import Awaitable, Iterable, Iterator

from ..._calls.reply import Reply, misused
from ..._model.evaluation import Evaluation, Job, Outcome
from ..._model.limits import Limits
from ..._scheduling.failures import PendingCall
from ..._space.space import Point
from ..._util.errors import DefinitionError
from ...executors._protocol import Workers
from ..recorder import Payment, Recorder


class Objective(abc.ABC):
    """Turns jobs into calls, and the results of calls into evaluations."""

    advice = ""  # for the message of an abort

    def __init__(self, recorder: Recorder, workers: Workers, limits: Limits) -> None:
        self._recorder = recorder
        self._goal = recorder.history.goal
        self._workers = workers
        self._timeout = limits.timeout

    @abc.abstractmethod
    def begin(self, job: Job) -> PendingCall | None:
        """Take on a job, and give its first call. None if it needs no call of its own."""

    def next_call(self) -> PendingCall | None:
        """Another call of a job that has begun."""
        return None

    def attempt(self, call: PendingCall) -> Awaitable[Reply]:
        """Make the call once."""
        return self._workers.run(call.request(), self._timeout)

    def read(self, call: PendingCall, reply: Reply) -> Reply:
        """Take the ``progress`` out of a reply."""
        return self.checked(reply)

    def checked(self, reply: Reply) -> Reply:
        """A success must have the metrics that the goal names."""
        if reply.outcome.score is None or self._goal.is_plain:
            return reply
        try:
            return reply._replace(outcome=self._goal.checked(reply.outcome))
        except DefinitionError as error:
            return misused(str(error))._replace(steps_cost=reply.paid)

    def explain(self, call: PendingCall, error: str) -> str:
        return error

    def doubt(self, call: PendingCall) -> bool:
        """Hear that a call has failed. False if it is put aside, to come from ``next_call`` if needed."""
        return True

    @abc.abstractmethod
    def conclude(self, call: PendingCall, outcome: Outcome, payment: Payment | None) -> None:
        """Record a call's result, with any evaluation that it completes."""

    @abc.abstractmethod
    def fail_provisionally(self, call: PendingCall, outcome: Outcome) -> None:
        """Record a failure for the jobs that wait for a suspect."""

    @abc.abstractmethod
    def control(self) -> PendingCall | None:
        """The cheapest call that has succeeded before."""

    @abc.abstractmethod
    def void(self, voided: Iterable[Evaluation]) -> None:
        """Forget the jobs under way. ``voided`` have left the history, but may be taken over again."""

    @abc.abstractmethod
    def prices(self) -> Iterator[tuple[Point, int, float | None]]:
        """The point, size and cost of the calls that earlier runs made."""

    async def close(self, deadline: float) -> None:  # noqa: B027
        """Let go of whatever is kept for trials."""
