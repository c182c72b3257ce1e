"""One run of a sweep: connects the parts, and cleans up however it ends."""

import math
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress

import anyio

from .._journal.past import example_scores, is_finished
from .._journal.records import StopLine
from .._values.errors import CheckpointError
from .._values.result import Result, StopReason
from ..events import SweepFinished, SweepStarted
from .averaging import Averaging
from .caller import Caller
from .listeners import Emit, fan_out
from .pausing import pausing
from .pool import Pool
from .recorder import Recorder
from .setup import Setup
from .signals import Unblock, stopping_on_signals
from .spending import Spending
from .start import Start, opened
from .state import StateKeeper
from .stop import Stop
from .streak import Streak
from .whole import Whole
from .work import Work

_TIDYING_GRACE = 0.3  # seconds; what an interrupted run leaves undeleted, the next one deletes


async def run(setup: Setup, listeners: Sequence[Emit], yield_often: bool) -> Result:
    stop, result = Stop(setup.limits.max_time), None
    async with stopping_on_signals(stop.cancel):
        signature = setup.task.signature
        announce = bool(listeners) or signature.is_generator or signature.wants("trial")
        try:
            with stop.scope:
                async with opened(setup, announce) as start:
                    result = await _Run(setup, start, listeners, stop).run(yield_often)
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
    def __init__(self, setup: Setup, start: Start, listeners: Sequence[Emit], stop: Stop) -> None:
        self._setup, self._start, self._stop = setup, start, stop
        self._core, self._emit = start.core, fan_out(listeners)
        self._listeners = list(listeners)
        streak = Streak(setup.limits.max_consecutive_failures, start.core.evaluations(), start.failed_before)
        self._recorder = Recorder(start.core, start.journal, start.confirmations, streak)
        self._spending = Spending(
            setup.limits.max_cost, start.payments, self._prices(), start.journal, self._emit
        )
        self._keeper: StateKeeper | None = None

    async def run(self, yield_often: bool) -> Result:
        setup, start = self._setup, self._start
        if self._emit is not None:
            incremental = setup.task.signature.is_generator or setup.task.examples is not None
            so_far = self._result(running=True)
            self._emit(SweepStarted(so_far, start.voided, setup.checkpoint, setup.concurrency, incremental))
        try:
            if setup.task.signature.wants("trial"):
                self._keep_state()
            if not self._core.finished:
                await self._work(yield_often)
            self._judge()
        except BaseException as error:
            self._stop.note(unwrapped(error))
            raise
        finally:
            result = await self._finish()
        return result

    def _keep_state(self) -> None:
        """Also for a finished sweep, whose last run may have been killed before it tidied up."""
        start, durable = self._start, self._setup.checkpoint is not None
        self._keeper = StateKeeper(start.state_dir, start.sweep_id, durable, self._core, start.confirmations)
        self._listeners.append(self._keeper.listen)

    async def _work(self, yield_often: bool) -> None:
        setup, limits = self._setup, self._setup.limits
        async with self._open_work() as work:
            self._recorder.emit = fan_out(self._listeners)
            per_example = setup.task.examples is not None
            caller = Caller(
                work, limits, setup.concurrency, self._spending, self._stop, self._emit, per_example
            )
            await Pool(
                self._core,
                work,
                caller,
                self._recorder,
                self._spending,
                self._stop,
                concurrency=setup.concurrency,
                yield_often=yield_often,
            ).run()

    @asynccontextmanager
    async def _open_work(self) -> AsyncIterator[Work]:
        setup, recorder, task, limits = self._setup, self._recorder, self._setup.task, self._setup.limits
        if task.signature.is_generator:
            async with pausing(
                recorder, self._keeper, task, self._core.definition, limits, setup.concurrency
            ) as work:
                self._listeners.append(work.listen)
                yield work
            return
        async with setup.executor.open(task, setup.concurrency) as workers:
            if task.examples is None:
                yield Whole(recorder, workers, self._keeper, limits.timeout)
            else:
                yield Averaging(recorder, workers, self._start.calls, self._start.journal, limits)

    def _judge(self) -> None:
        """Abort if the workers have stopped, or finished, with nothing but failures to show."""
        streak, plan = self._recorder.streak, self._core.definition.plan
        if self._stop.reason is not None:
            return
        if streak.is_too_long:
            problem = streak.problem()
        elif not is_finished(plan, self._core.evaluations()):
            problem = f"no evaluation succeeded at the top budget, {plan.max_budget}"
        else:
            return
        self._stop.abort(f"{problem}. The last error was:\n\n{streak.last_error}", streak.last_exception)

    async def _finish(self) -> Result:
        result = self._result(running=False)
        if self._start.journal is not None:
            with suppress(CheckpointError):  # raised again when the journal is closed
                self._start.journal.write(StopLine(result.stop_reason))
        try:
            if self._keeper is not None:
                tidying = self._keeper.close(result.best)
                with anyio.move_on_after(_TIDYING_GRACE if self._stop.was_interrupted else None, shield=True):
                    await tidying.result(patience=math.inf)
        finally:
            if self._emit is not None:
                self._emit(SweepFinished(result))
        return result

    def _result(self, running: bool) -> Result:
        definition, evaluations, reason = self._core.definition, self._core.evaluations(), self._stop.reason
        finished = reason is not StopReason.ABORTED and is_finished(definition.plan, evaluations)
        return Result(
            evaluations=evaluations,
            direction=definition.direction,
            space=definition.space,
            plan=definition.plan,
            finished=finished,
            stop_reason=None if finished else reason,
            running=running and not finished,
            cost=self._spending.total(),
            state_dir=self._start.state_dir,
            example_scores=example_scores(self._start.calls),
        )

    def _prices(self) -> Iterator[tuple[int, float | None]]:
        """What earlier runs paid for calls of each size."""
        task, brackets = self._setup.task, self._core.definition.plan.brackets
        if task.examples is not None:
            yield from (
                (1, outcome.cost) for calls in self._start.calls.values() for outcome in calls.values()
            )
            return
        for e in self._core.evaluations():
            continued = e.round and task.signature.is_generator
            yield (
                e.budget - (continued and brackets[e.bracket].rounds[e.round - 1].budget),
                e.metrics.get("cost"),
            )
