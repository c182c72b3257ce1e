"""One run of a sweep: connects the parts, and cleans up however it ends."""

import math
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress

import anyio
import anyio.lowlevel

from .._journal.past import build_result
from .._scheduling.core import Core
from .._scheduling.failures import FailurePolicy
from .._values.errors import CheckpointError
from .._values.result import Result
from .._values.space import Point
from ..events import SweepFinished, SweepStarted
from .cost import Spending
from .objectives.examples import ExamplesObjective
from .objectives.function import FunctionObjective, Objective
from .objectives.stepwise import stepwise_objective
from .recorder import Listener, Recorder
from .setup import Setup
from .signals import Unblock, stopping_on_signals
from .start import Start, opened
from .stop import Stop
from .trial_folders import TrialFolders
from .workers import WorkerPool

_TIDYING_GRACE = 0.3  # seconds; what an interrupted run leaves undeleted, the next one deletes


async def run(
    setup: Setup, listeners: Sequence[Listener], yield_often: bool, keep: Callable[[Result], None]
) -> Result:
    """``keep`` is given the result however the run ends."""
    stop, result = Stop(setup.limits.max_time), None
    async with stopping_on_signals(stop.cancel):
        try:
            with stop.scope:
                async with opened(setup) as start:
                    result = await _Run(setup, start, listeners, stop).run(yield_often, keep)
        except BaseExceptionGroup as group:
            rest = group.split(Unblock)[1]
            stop.error = rest and unwrapped(rest)
    if stop.error is not None:
        raise stop.error
    if result is None:
        raise KeyboardInterrupt  # by a signal that another sweep on this loop has caught
    return result


def unwrapped(error: BaseException) -> BaseException:
    """Task groups wrap even a single error."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error


class _Run:
    def __init__(self, setup: Setup, start: Start, listeners: Sequence[Listener], stop: Stop) -> None:
        self._setup = setup
        self._start = start
        self._stop = stop
        self._has_listeners = bool(listeners)
        self._policy = FailurePolicy(setup.limits, start.core.evaluations(), start.failed_before)
        clock = anyio.lowlevel.current_token().backend_class.current_time
        self._recorder = Recorder(
            start.core, self._policy, start.journal, start.ledger, start.n_lines, list(listeners), clock
        )
        self._folders: TrialFolders | None = None

    async def run(self, yield_often: bool, keep: Callable[[Result], None]) -> Result:
        setup = self._setup
        start = self._start
        if self._has_listeners:
            so_far = self._result(running=True)
            started = SweepStarted(
                so_far, start.n_rerun, setup.checkpoint, setup.concurrency, so_far.incremental
            )
            self._recorder.emit(started)
        try:
            if setup.task.signature.wants("trial"):
                self._keep_state()
            if start.core.finished:
                self._judge("")
            else:
                await self._work(yield_often)
        except BaseException as error:
            self._stop.note(unwrapped(error))
            raise
        finally:
            result = await self._finish(keep)
        return result

    def _keep_state(self) -> None:
        """Also for a finished sweep, whose last run may have been killed before it tidied up."""
        start = self._start

        def is_settled() -> bool:
            return not (self._recorder.provisional or self._policy.unproven.failures)

        durable = self._setup.checkpoint is not None
        self._folders = TrialFolders(
            start.state_dir, start.sweep_id, durable, start.core, start.spare, is_settled
        )
        self._recorder.followers.append(self._folders.listen)

    async def _work(self, yield_often: bool) -> None:
        setup = self._setup
        spending = Spending(setup.limits.max_cost, setup.definition.space, self._prices(), self._recorder)
        async with self._open_objective() as objective:
            workers = WorkerPool(
                objective,
                self._policy,
                self._recorder,
                spending,
                self._stop,
                limits=setup.limits,
                concurrency=setup.concurrency,
                per_example=setup.task.examples is not None,
                yield_often=yield_often,
            )
            await workers.run()
            if self._stop.reason is None:
                workers.fail_provisionally()
            elif self._stop.error is None:
                workers.fail_provisionally(own_only=True)
            self._judge(objective.advice)

    @asynccontextmanager
    async def _open_objective(self) -> AsyncIterator[Objective]:
        setup = self._setup
        limits = setup.limits
        common = self._recorder, self._folders, self._start.spare
        if setup.task.signature.is_generator:
            async with stepwise_objective(*common, setup.task, limits, setup.concurrency) as objective:
                yield objective
            return
        async with setup.executor.open(setup.task, setup.concurrency) as workers:
            if setup.examples is None:
                yield FunctionObjective(*common, workers, limits.timeout)
            else:
                yield ExamplesObjective(self._recorder, workers, setup.examples, self._start.calls, limits)

    def _judge(self, advice: str) -> None:
        """Abort if the workers have stopped by themselves, with no winner to trust."""
        policy = self._policy
        if self._stop.reason is not None:
            return
        if (problem := policy.problem(self._recorder.core.definition.plan.max_budget)) is None:
            return
        failure = policy.last_failure
        message = problem
        if failure is not None:
            message += f". The last error was:\n\n{failure.outcome.error}"
        if advice and not (policy.is_outage and policy.suspects):
            message = f"{message.rstrip()}\n\n{advice}"
        self._stop.abort(message, failure and failure.exception, own_failure=not policy.is_outage)

    async def _finish(self, keep: Callable[[Result], None]) -> Result:
        recorder = self._recorder
        with suppress(CheckpointError):  # raised again when the journal is closed
            if recorder.is_overturned or (recorder.provisional and self._policy.has_faulty_suspect()):
                kept, _ = recorder.void()  # an outage is never a result
                recorder.core = Core(recorder.core.definition, kept)
        result = self._result(running=False)
        keep(result)
        with suppress(CheckpointError):
            recorder.stop(result.stop_reason, self._stop.is_own_failure)
        try:
            recorder.announce_all()
            if self._folders is not None:
                tidying = self._folders.close(result)
                with anyio.move_on_after(_TIDYING_GRACE if self._stop.was_interrupted else None, shield=True):
                    await tidying.result(patience=math.inf)
        finally:
            recorder.emit(SweepFinished(result))
        return result

    def _result(self, running: bool) -> Result:
        core = self._recorder.core
        return build_result(
            core.evaluations(),
            core.definition.direction,
            core.definition.space,
            core.definition.plan,
            reason=self._stop.reason,
            is_settled=not self._recorder.provisional,
            running=running,
            ledger=self._recorder.ledger,
            calls=self._start.calls,
            state_dir=self._start.state_dir,
            incremental=self._setup.task.is_incremental,
        )

    def _prices(self) -> Iterator[tuple[Point, int, float | None]]:
        """What earlier runs paid for calls of each size."""
        task = self._setup.task
        core = self._recorder.core
        if task.examples is not None:
            for point, outcomes in self._start.calls.items():
                yield from ((point, 1, outcome.cost) for outcome in outcomes.values())
            return
        for e in core.evaluations():
            is_continued = e.trial_id != e.slot and task.signature.is_generator
            reached = core.definition.plan.brackets[e.bracket].rounds[e.round - 1].budget
            if e.reached is None:
                yield e.point, e.budget - reached * is_continued, e.metrics.get("cost")
