"""How a run stops: the decision that nothing more starts, and Ctrl-C and SIGTERM.

A signal cancels the work, and is passed on once the run has cleaned up.
"""

import contextlib
import math
import os
import signal
import socket
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any

import anyio
import anyio.lowlevel

from .._model.result import StopReason
from .._util.errors import SweepAborted, Unblock
from .._util.threads import asyncio_loop, loop_clock

# Calls in flight at an abort may already be paid for, so they get a moment to finish and be kept.
_ABORT_GRACE = 10.0

_NUDGE_AFTER = 0.2

# True in the tasks that call the objective, and so in any task that it starts.
IN_WORKER = ContextVar("halve_in_worker", default=False)

_handlers: list[object] = []  # ours, while they are installed


class Stop:
    def __init__(self, max_time: float | None) -> None:
        self.reason: StopReason | None = None
        self.error: BaseException | None = None
        self.is_own_failure = False  # the objective's own code is what has to be mended
        self.scope = anyio.CancelScope()  # around the whole run
        self._now = loop_clock()
        self._deadline = math.inf if max_time is None else self._now() + max_time
        self._waits: set[anyio.CancelScope] = set()

    def is_due(self) -> bool:
        return self.reason is not None or (self._deadline < math.inf and self._now() >= self._deadline)

    def time_left(self) -> float:
        return self._deadline - self._now() if self._deadline < math.inf else math.inf

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Around a wait before a call, which a stop cuts short."""
        with anyio.CancelScope(deadline=self._deadline if self.reason is None else -math.inf) as scope:
            self._waits.add(scope)
            try:
                yield
            finally:
                self._waits.discard(scope)
        if scope.cancelled_caught:
            self.drain(StopReason.MAX_TIME)

    def drain(self, reason: StopReason) -> None:
        """Let the calls in flight finish."""
        self.reason = self.reason or reason
        while self._waits:
            self._waits.pop().cancel()

    def abort(self, message: str, cause: BaseException | None = None, own_failure: bool = False) -> None:
        if self.error is None:
            self.is_own_failure = own_failure
            self.error = SweepAborted(message)
            self.error.__cause__ = cause
            self.reason = StopReason.ABORTED
            self.scope.deadline = anyio.current_time() + _ABORT_GRACE
        self.drain(StopReason.ABORTED)

    def cancel(self, error: BaseException | None = None) -> None:
        """Stop everything now. ``error`` is raised once the run has cleaned up."""
        self.note(error)
        if self.error is None or isinstance(error, KeyboardInterrupt | SystemExit):
            self.error = error
        self.scope.cancel()

    def note(self, error: BaseException | None) -> None:
        """The run is ending with an error, a cancellation or (for None) a signal."""
        if self.error is None:
            self.reason = StopReason.ABORTED if isinstance(error, Exception) else StopReason.INTERRUPTED

    @property
    def was_interrupted(self) -> bool:
        return self.reason is StopReason.INTERRUPTED


@contextlib.asynccontextmanager
async def stopping_on_signals(stop: Callable[[], None]) -> AsyncIterator[None]:
    watch = _Watch(stop)
    try:
        with handling_signals(watch.handle), _waking_on_signals():
            yield
    finally:
        watch.heard.set()
        if watch.received is not None:
            signal.raise_signal(watch.received)
    if watch.received is not None:
        await anyio.sleep(0.1)  # asyncio and trio pass Ctrl-C on by cancelling their main task
        raise KeyboardInterrupt


@contextlib.contextmanager
def handling_signals(handle: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Takes over SIGINT and SIGTERM, in the main thread, unless the application has handlers of its own."""
    is_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if is_main}
    taken = {number: handler for number, handler in earlier.items() if _is_default(handler)}
    for number in taken:
        signal.signal(number, handle)
    _handlers.append(handle)
    try:
        yield
    finally:
        _handlers.remove(handle)
        for number, handler in taken.items():
            if signal.getsignal(number) == handle:
                signal.signal(number, handler)


@contextlib.contextmanager
def _waking_on_signals() -> Iterator[None]:
    """Unless it has handlers of its own, asyncio sleeps through a signal that comes just as it goes idle."""
    loop = asyncio_loop()
    if loop is None or sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    reading, writing = socket.socketpair()
    with reading, writing:
        writing.setblocking(False)
        loop.add_reader(reading, reading.recv, 4096)
        _swap_wakeup_fd(-1, writing.fileno())
        try:
            yield
        finally:
            _swap_wakeup_fd(writing.fileno(), -1)
            loop.remove_reader(reading)


def _swap_wakeup_fd(expected: int, new: int) -> None:
    """Any other is the application's, and stays."""
    if (found := signal.set_wakeup_fd(new)) != expected:
        signal.set_wakeup_fd(found)


def _reset_in_fork() -> None:
    """A child with our handlers, such as a pool's or a data loader's, would shrug off ``terminate()``."""
    for number, default in ((signal.SIGINT, signal.default_int_handler), (signal.SIGTERM, signal.SIG_DFL)):
        if signal.getsignal(number) in _handlers:
            signal.signal(number, default)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_fork)


def _is_default(handler: Any) -> bool:
    module = getattr(getattr(handler, "func", handler), "__module__", None)
    return handler in (signal.SIG_DFL, signal.default_int_handler) or module in (
        "asyncio.runners",
        "trio._core._ki",
    )


class _Watch:
    def __init__(self, stop: Callable[[], None]) -> None:
        self._stop = stop
        self._token = anyio.lowlevel.current_token()
        self._nudged = False
        self.received: int | None = None
        self.heard = threading.Event()

    def handle(self, number: int, frame: FrameType | None) -> None:
        if self.received is None:
            self.received = number
            self._token.try_run_sync_soon(self._hear)
            threading.Thread(target=self._nudge, args=(number,), daemon=True).start()
        elif self._nudged:
            self._nudged = False
            if IN_WORKER.get():
                raise Unblock
        elif number == signal.SIGINT:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait for the clean-up

    def _hear(self) -> None:
        self.heard.set()
        self._stop()

    def _nudge(self, number: int) -> None:
        while not self.heard.wait(_NUDGE_AFTER):
            self._nudged = True
            if hasattr(signal, "pthread_kill"):
                signal.pthread_kill(threading.main_thread().ident or 0, number)  # it also ends a sleep
            else:
                signal.raise_signal(number)
