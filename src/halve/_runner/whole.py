"""The usual objective: one call is one evaluation."""

from .._calls.reply import Reply
from .._calls.task import Call
from .._values.evaluation import Job
from ..executors._base import Workers
from .recorder import Recorder
from .state import StateKeeper
from .work import Unit


class OneCallEach:
    """What objectives that need one call for each job have in common."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def begin(self, job: Job) -> Unit | None:
        return Unit(job, job.budget)

    def next_unit(self) -> None:
        return None

    def conclude(self, unit: Unit, reply: Reply, paid: float, held: float) -> None:
        self._recorder.record(unit.job, reply, paid, held, unit.state)


class Whole(OneCallEach):
    def __init__(
        self, recorder: Recorder, workers: Workers, keeper: StateKeeper | None, timeout: float | None
    ) -> None:
        super().__init__(recorder)
        self._workers, self._keeper, self._timeout = workers, keeper, timeout

    async def attempt(self, unit: Unit) -> tuple[Reply, float | None]:
        job, keeper = unit.job, self._keeper
        trial = None if keeper is None else await keeper.prepare(job, job.previous)
        reply = await self._workers.run(Call(job.point, job.budget, trial), self._timeout)
        if keeper is not None and trial is not None:
            unit.state = await keeper.collect(trial, keep=reply.outcome.score is not None)
        return reply, reply.outcome.cost
