"""A daemon thread that an event loop hands work to. Unlike a pool's thread, it never holds up exit."""

import contextlib
import contextvars
import math
import queue
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import anyio
import anyio.lowlevel

BRIEF = 0.0002  # seconds; work that is this quick returns sooner than the loop can be woken


def context_without_loop() -> contextvars.Context:
    """A copy of the context variables, for code that is off the loop and may start one of its own."""
    context = contextvars.copy_context()
    if (sniffio := sys.modules.get("sniffio")) is not None:
        context.run(sniffio.current_async_library_cvar.set, None)
    return context


def asyncio_loop() -> Any:
    """The running loop, or None on trio."""
    token = anyio.lowlevel.current_token().native_token
    return token if hasattr(token, "time") else None


def loop_clock() -> Callable[[], float]:
    """The running loop's clock, which other threads can read too."""
    loop = asyncio_loop()
    clock: Callable[[], float] = (
        loop.time if loop else sys.modules["trio"].lowlevel.current_clock().current_time
    )
    return clock


class ThreadCall[T]:
    """A function on its way through a thread. Cancelling a wait leaves it running."""

    __slots__ = ("_busy", "_error", "_function", "_value", "_waker", "done", "ended_at")

    def __init__(self, function: Callable[[], T]) -> None:
        self._function: Callable[[], T] | None = function
        self._busy = threading.Lock()
        self._busy.acquire()
        self._waker: tuple[anyio.lowlevel.EventLoopToken, anyio.Event] | None = None
        self._error: BaseException | None = None
        self.done = False
        self.ended_at = math.inf

    def perform(self) -> None:
        function = self._function
        self._function = None
        try:
            self._value = function()  # type: ignore[misc]
        except BaseException as error:
            self._error = error
        self.ended_at = time.monotonic()
        self.done = True
        self._busy.release()
        if self._waker is not None:
            token, event = self._waker
            with contextlib.suppress(anyio.RunFinishedError):
                token.try_run_sync_soon(event.set)

    def join(self, timeout: float) -> bool:
        """Block until it is done, or the time is up. Tells which."""
        return self.done or self._busy.acquire(timeout=min(timeout, threading.TIMEOUT_MAX))

    def ended_by(self, deadline: float) -> bool:
        """By ``time.monotonic``, however late the waiter is to ask."""
        return self.done and self.ended_at <= deadline

    def value(self) -> T:
        if self._error is not None:
            raise self._error
        return self._value

    async def result(self, on_the_spot: float = 0.0) -> T:
        """Wait for it, in one task at a time. Waking the loop is dear, so it may first block for a moment."""
        if not self.join(on_the_spot):
            event = anyio.Event()
            self._waker = anyio.lowlevel.current_token(), event
            if not self.done:  # it may have finished before it could see the waker
                await event.wait()
        return self.value()


class Thread:
    """Runs calls one after another. It starts with the first."""

    def __init__(self, name: str) -> None:
        self._calls: queue.SimpleQueue[ThreadCall[Any] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name=f"halve {name}", daemon=True)

    def submit[T](self, function: Callable[..., T], *args: Any) -> ThreadCall[T]:
        """Queue a call, which sees the caller's context variables."""
        context = context_without_loop()
        thread_call = ThreadCall(lambda: context.run(function, *args))
        self._calls.put(thread_call)
        if self._thread.ident is None:
            self._thread.start()
        return thread_call

    async def compute[T](self, function: Callable[..., T], *args: Any) -> T:
        """Run work off the loop."""
        began = anyio.current_time()
        call = self.submit(function, *args)
        # A clock that stands still is a virtual one, which would leap ahead if the loop went idle.
        while not call.join(BRIEF) and anyio.current_time() == began:
            await anyio.lowlevel.checkpoint()
        return await call.result()

    def close(self) -> None:
        """Let the thread end, once it has done what is queued."""
        self._calls.put(None)

    def _serve(self) -> None:
        while (thread_call := self._calls.get()) is not None:
            thread_call.perform()
            del thread_call
