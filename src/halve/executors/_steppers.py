"""Steppers that keep a generator paused, in a single task or thread from its first line to its last."""

import inspect
from collections.abc import AsyncGenerator, Generator
from typing import Any

import anyio
import anyio.abc

from .._calls.objective import BoundObjective, Call, is_objectives_own
from .._calls.reply import Reply, timed_out
from .._calls.yields import complain
from .._util.errors import Unblock
from .._util.threads import Thread, ThreadCall, context_without_loop
from ._abandoned import AbandonedThreads, discard_saved
from ._protocol import Stepper
from ._random_state import RandomState
from ._steps import watched
from ._stopwatch import Stopwatch


class ThreadStepper(Stepper):
    def __init__(self, objective: BoundObjective, call: Call, abandoned: AbandonedThreads) -> None:
        super().__init__(call)
        self._objective = objective
        self._random = RandomState()
        self._abandoned = abandoned
        self._thread = Thread("generator")
        self._generator: Generator[Any, None, None] | None = None
        self._context = context_without_loop()  # a `with np.errstate(...)` may span its rounds
        self._closing: ThreadCall[None] | None = None
        self._timed_out = False

    async def advance(self, budget: int, timeout: float | None) -> Reply:
        self.target = budget
        await self._abandoned.make_room()
        self._random.enter()
        try:
            thread_call = self._thread.submit(self._context.run, self._advance)
            self._timed_out = not await self._abandoned.wait(thread_call, timeout)
        finally:
            self._random.leave()  # even if it runs on, for what it then draws no longer matters
        if self.ended:
            self.close()  # it needs no thread to keep its last score
        return self.reply(timed_out(timeout) if self._timed_out else None)

    def close(self) -> None:
        if self._closing is None:
            self.closed = True
            if not (self.ended or self._timed_out):
                self._random.enter()
            self._closing = self._thread.submit(self._context.run, self._close)
            self._thread.submit(self._tidy)
            self._thread.close()

    async def wait_closed(self, deadline: float) -> None:
        if self._closing is not None and not self._timed_out:  # that one was abandoned
            try:
                with anyio.move_on_at(deadline):
                    await self._closing.result(on_the_spot=0.002)
            finally:
                self._random.leave()
            self.is_cut_short = not self._closing.done

    def _tidy(self) -> None:
        if self._timed_out or self.is_cut_short:
            discard_saved(self.call)

    def _advance(self) -> bool:
        try:
            self._generator = self._generator or self._objective.invoke(self.call)
        except Exception as error:
            self.end(error)
        else:
            self.run(self._generator)
        if self.closed:  # an abandoned thread cleans up before it gives up its slot
            self._close()
        return True

    def _close(self) -> None:
        try:
            if inspect.isgenerator(self._generator):
                self._generator.close()
        except Exception as error:
            complain(error)
        finally:
            self._random.leave()
        self._generator = None


class TaskStepper(Stepper):
    """Its owner task is shielded, so that a ``finally`` in a paused generator can still await."""

    def __init__(self, objective: BoundObjective, call: Call, owners: anyio.abc.TaskGroup) -> None:
        super().__init__(call)
        self._objective = objective
        self._random = RandomState()
        self._scope = anyio.CancelScope(shield=True)
        self._wake = anyio.Event()
        self._paused = anyio.Event()
        self._gone = anyio.Event()
        self._interrupt: BaseException | None = None
        self._stopwatch = Stopwatch()
        self._is_timed = False
        self._overran = False
        owners.start_soon(self._own)

    async def advance(self, budget: int, timeout: float | None) -> Reply:
        self.target = budget
        self._paused = anyio.Event()
        self._is_timed = timeout is not None
        self._wake.set()
        with self._stopwatch.limit(timeout):
            await self._paused.wait()
        if self._interrupt is not None:
            raise self._interrupt
        return self.reply(None if self._paused.is_set() and not self._overran else timed_out(timeout))

    def close(self) -> None:
        if not self._paused.is_set():
            self._scope.cancel()
        self.closed = True
        self._wake.set()

    async def wait_closed(self, deadline: float) -> None:
        with self._stopwatch.limit(deadline - anyio.current_time()):
            await self._gone.wait()
        if not self._gone.is_set():
            self._scope.cancel()
            await self._gone.wait()
        self.is_cut_short = self._scope.cancelled_caught

    async def _own(self) -> None:
        try:
            with self._scope:
                await self._wake.wait()
                if not self.closed:
                    watchers = (self._random, self._stopwatch) if self._is_timed else (self._random,)
                    await watched(self._serve(self._objective.invoke(self.call)), *watchers)
        except BaseException as error:
            self._ended_by(error)
        finally:
            self._paused.set()
            self._gone.set()

    async def _serve(self, generator: AsyncGenerator[Any, None]) -> None:
        while not self.closed:
            self._wake = anyio.Event()
            with self._random.kept():
                while self.needs_step() and not self._overran:
                    self.take(await anext(generator))
                    # One that never awaits can't be cancelled, but it can be left at a yield.
                    self._overran = self._stopwatch.is_overdue
            self._paused.set()
            try:
                await self._wake.wait()
            except BaseException as cancellation:
                # One of the generator's own scopes, which are still open in this task, was cancelled.
                # While it is paused, that costs a replay. Once its next round has begun, it is that round's.
                self.closed = self.closed or self._paused.is_set()
                self.take(await generator.athrow(cancellation))
        await generator.aclose()

    def _ended_by(self, error: BaseException) -> None:
        if isinstance(error, BaseExceptionGroup):
            # A task group in the generator wraps the GeneratorExit that closes it.
            if (rest := error.split(GeneratorExit)[1]) is None:
                return
            error = rest
        if isinstance(error, anyio.get_cancelled_exc_class()) and not is_objectives_own(error):
            raise error
        if isinstance(error, KeyboardInterrupt | SystemExit | Unblock):
            self._interrupt = error
        elif not self.closed:
            self.end(error)
        elif not isinstance(error, StopAsyncIteration):
            complain(error)
