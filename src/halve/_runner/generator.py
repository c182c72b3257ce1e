"""One generator objective, which stays in a single task or thread from its first line to its last."""

import inspect
import warnings
from collections.abc import AsyncGenerator, Generator
from typing import Any

import anyio
import anyio.abc

from .._calls.reply import failed, raised, returned
from .._calls.task import Call, Task, is_objectives_own
from ..executors._steps import watched
from ..executors._stopwatch import Stopwatch
from ..executors._stragglers import Stragglers, discard_saved
from ..executors._thread import Errand, Thread, context_without_loop
from .random_state import RandomState
from .signals import Unblock


class Course:
    """What a generator has yielded so far."""

    def __init__(self, task: Task, call: Call) -> None:
        self.task, self.call = task, call
        self.steps = 0
        self.last = failed("the generator ended without yielding a score")
        self.costs: list[tuple[int, float]] = []  # (step, cost), since the caller last took them
        self.ended = False  # it returned or raised
        self.closed = False  # it was told to stop
        self.target = 0
        self.is_cut_short = False  # its clean-up ran out of time
        self._random = RandomState()

    def needs_step(self) -> bool:
        return self.steps < self.target and not (self.ended or self.closed or self.last.fault)

    def take(self, value: Any) -> None:
        self.steps, self.last = self.steps + 1, returned(value)
        if (cost := self.last.outcome.cost) is not None:
            self.costs.append((self.steps, cost))

    def end(self, error: BaseException) -> None:
        self.ended = True
        if not isinstance(error, StopIteration | StopAsyncIteration):
            self.last = raised(error)

    def complain(self, error: BaseException) -> None:
        text = raised(error).outcome.error
        warnings.warn(
            f"a generator objective failed while it was paused or closed:\n{text}", RuntimeWarning, 1
        )


class PlainCourse(Course):
    def __init__(self, task: Task, call: Call, stragglers: Stragglers) -> None:
        super().__init__(task, call)
        self._stragglers, self._thread = stragglers, Thread("generator")
        self._generator: Generator[Any, None, None] | None = None
        self._context = context_without_loop()  # a `with np.errstate(...)` may span its rounds
        self._closing: Errand[None] | None = None
        self._timed_out = False

    async def advance(self, timeout: float | None) -> bool:
        """Go on to the target. False if it timed out."""
        await self._stragglers.make_room()
        self._random.enter()
        try:
            errand = self._thread.submit(self._context.run, self._advance)
            self._timed_out = not await self._stragglers.wait(errand, timeout)
        finally:
            self._random.leave()  # even if it runs on, for what it then draws no longer matters
        if self.ended:
            self.close()  # it needs no thread to keep its last score
        return not self._timed_out

    def close(self) -> None:
        if self._closing is None:
            self.closed = True
            if not (self.ended or self._timed_out):
                self._random.enter()
            self._closing = self._thread.submit(self._context.run, self._close)
            self._thread.submit(self._tidy)
            self._thread.close()

    async def wait_closed(self, deadline: float) -> None:
        if self._closing is not None and not self._timed_out:  # that one is a straggler
            try:
                with anyio.move_on_at(deadline):
                    await self._closing.result(patience=0.002)
            finally:
                self._random.leave()
            self.is_cut_short = not self._closing.done

    def _tidy(self) -> None:
        if self._timed_out or self.is_cut_short:
            discard_saved(self.call)

    def _advance(self) -> bool:
        try:
            self._generator = self._generator or self.task.invoke(self.call)
            while self.needs_step():
                self.take(next(self._generator))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self.end(error)
        if self.closed:  # a straggler cleans up before it gives up its slot
            self._close()
        return True

    def _close(self) -> None:
        try:
            if inspect.isgenerator(self._generator):
                self._generator.close()
        except Exception as error:
            self.complain(error)
        finally:
            self._random.leave()
        self._generator = None


class AsyncCourse(Course):
    """Its owner task is shielded, so that a ``finally`` in a paused generator can still await."""

    def __init__(self, task: Task, call: Call, owners: anyio.abc.TaskGroup) -> None:
        super().__init__(task, call)
        self._scope = anyio.CancelScope(shield=True)
        self._wake, self._paused, self._gone = anyio.Event(), anyio.Event(), anyio.Event()
        self.interrupt: BaseException | None = None
        self._stopwatch = Stopwatch()
        self._is_timed = False
        self._overran = False
        owners.start_soon(self.own)

    async def advance(self, timeout: float | None) -> bool:
        self._paused = anyio.Event()
        self._is_timed = timeout is not None
        self._wake.set()
        with self._stopwatch.limit(timeout):
            await self._paused.wait()
        if self.interrupt is not None:
            raise self.interrupt
        return self._paused.is_set() and not self._overran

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

    async def own(self) -> None:
        try:
            with self._scope:
                await self._wake.wait()
                if not self.closed:
                    watchers = (self._random, self._stopwatch) if self._is_timed else (self._random,)
                    await watched(self._serve(self.task.invoke(self.call)), *watchers)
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
            self.interrupt = error
        elif not self.closed:
            self.end(error)
        elif not isinstance(error, StopAsyncIteration):
            self.complain(error)
