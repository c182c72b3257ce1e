"""Steppers that keep a trial paused in this process. Each has one task or thread for all its life."""

import queue
from collections.abc import AsyncGenerator
from typing import Any

import anyio
import anyio.abc

from .._calls.objective import is_objectives_own
from .._calls.reply import Reply, timed_out
from .._calls.running import RunningCall
from .._util.errors import Unblock
from .._util.threads import Thread, ThreadCall
from ._abandoned import AbandonedThreads, discard_saved
from ._perform import finish_within
from ._protocol import Stepper
from ._random_state import RandomState
from ._steps import watched
from ._stopwatch import Stopwatch


class _LocalStepper(Stepper):
    def __init__(self, running: RunningCall) -> None:
        super().__init__(running.call)
        self._running = running
        self._random = RandomState()

    @property
    def pid(self) -> int | None:
        return self._running.pid

    def unpaid(self) -> float:
        return self._running.reply().paid or 0.0


class ThreadStepper(_LocalStepper):
    def __init__(self, running: RunningCall, abandoned: AbandonedThreads) -> None:
        super().__init__(running)
        running.pause = self._pause
        self._abandoned = abandoned
        self._thread = Thread("stepwise")
        self._targets: queue.SimpleQueue[float | None] = queue.SimpleQueue()
        self._life: ThreadCall[Any] | None = None
        self._round: ThreadCall[Any] | None = None  # done when the thread pauses or ends
        self._latest: Any = None
        self._is_paused = False

    async def advance(self, target: float, timeout: float | None) -> Reply:
        await self._abandoned.make_room()
        self._round = round_ = ThreadCall(self._outcome)
        self._is_paused = False
        self._random.enter()
        reply = None
        try:
            if self._life is None:
                self._running.aim_at(target)
                self._life = self._thread.submit(self._live)
                self._thread.submit(self._end_round)
            else:
                self._targets.put(target)
            reply = await self._abandoned.wait(round_, timeout)
        finally:
            self._random.leave()  # even if it runs on, for what it then draws no longer matters
            if reply is None:
                self._running.abandon()
        if reply is None:
            return self._running.reply(timed_out(timeout))
        self._is_paused = not self._life.done
        if self._is_paused:
            return reply  # type: ignore[no-any-return]
        self.close()
        if not isinstance(reply, Reply):  # a lambda around a coroutine function
            self._running.pause = None
            reply = await finish_within(reply, timeout)
        return self._note_end(reply)

    def close(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            if self._is_paused:
                self._random.enter()
            self._targets.put(None)
            if self._life is not None:
                self._thread.submit(self._tidy)
                self._thread.close()

    async def wait_closed(self, deadline: float) -> None:
        if self._life is None or not self._is_paused:  # it has ended, or was abandoned
            return
        try:
            with anyio.move_on_at(deadline):
                self._note_end(await self._life.result(on_the_spot=0.002))
        finally:
            self._random.leave()
        self._is_paused = False
        self.is_cut_short = not self._life.done
        if self.is_cut_short:
            self._running.abandon()

    def _live(self) -> Any:
        try:
            return self._running.start()
        finally:
            if self.is_closed:
                self._random.leave()

    def _pause(self, reply: Reply) -> float | None:
        self._latest = reply
        self._end_round()
        return self._targets.get()

    def _end_round(self) -> None:
        if self._round is not None and not self._round.done:
            self._round.perform()

    def _outcome(self) -> Any:
        return self._life.value() if self._life is not None and self._life.done else self._latest

    def _tidy(self) -> None:
        if self._running.is_abandoned:
            discard_saved(self.call)


class TaskStepper(_LocalStepper):
    """Its owner task is shielded, so that a ``finally`` in a paused generator can still await."""

    def __init__(self, running: RunningCall, owners: anyio.abc.TaskGroup) -> None:
        super().__init__(running)
        self._ending: Reply | None = None
        self._scope = anyio.CancelScope(shield=True)
        self._wake = anyio.Event()
        self._paused = anyio.Event()
        self._gone = anyio.Event()
        self._interrupt: BaseException | None = None
        self._stopwatch = Stopwatch()
        self._is_timed = False
        self._overran = False
        owners.start_soon(self._own)

    async def advance(self, target: float, timeout: float | None) -> Reply:
        self._running.aim_at(target)
        self._paused = anyio.Event()
        self._is_timed = timeout is not None
        self._wake.set()
        with self._stopwatch.limit(timeout):
            await self._paused.wait()
        if self._interrupt is not None:
            raise self._interrupt
        if not self._paused.is_set() or self._overran:
            return self._running.reply(timed_out(timeout))
        return self._ending or self._running.reply()

    def close(self) -> None:
        if not self._paused.is_set():
            self._scope.cancel()
        self.is_closed = True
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
                if not self.is_closed:
                    watchers = (self._random, self._stopwatch) if self._is_timed else (self._random,)
                    await watched(self._serve(self._running.invoke()), *watchers)
        except BaseException as error:
            self._ended_by(error)
        finally:
            self._paused.set()
            self._gone.set()

    async def _serve(self, generator: AsyncGenerator[Any]) -> None:
        running = self._running
        running.enter_loop()
        is_due = False
        try:
            while not self.is_closed:
                self._wake = anyio.Event()
                with self._random.kept():
                    while not (is_due or self._overran or self.is_closed):
                        is_due = running.take(await anext(generator))
                        # One that never awaits can't be cancelled, but it can be left at a yield.
                        self._overran = self._stopwatch.is_overdue
                is_due = False
                self._paused.set()
                try:
                    await self._wake.wait()
                except BaseException as cancellation:
                    # One of the generator's own scopes, which are still open in this task, was cancelled.
                    # While it is paused, that costs a replay. Once its next round has begun, it is that
                    # round's.
                    if self._paused.is_set():
                        self.is_closed = True
                        running.has_unwound = False
                    is_due = running.take(await generator.athrow(cancellation))
            running.close()
        finally:
            await generator.aclose()
        self._note_end(running.ended(None))

    def _ended_by(self, error: BaseException) -> None:
        running = self._running
        if isinstance(error, BaseExceptionGroup):
            # A task group in the generator wraps the GeneratorExit that closes it.
            error = error.split(GeneratorExit)[1] or StopAsyncIteration()
        if isinstance(error, anyio.get_cancelled_exc_class()) and not is_objectives_own(error):
            raise error
        if isinstance(error, KeyboardInterrupt | SystemExit | Unblock):
            self._interrupt = error
            return
        if self.is_closed:
            running.close()
        is_over = isinstance(error, StopAsyncIteration)
        self._ending = self._note_end(running.ended(None) if is_over else running.failed(error))
