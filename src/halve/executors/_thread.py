"""A daemon thread that an event loop hands work to. Unlike a pool's thread, it never holds up exit."""

import contextlib
import contextvars
import math
import queue
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import anyio
import anyio.lowlevel

T = TypeVar("T")

_GLANCE = 0.001  # seconds for which the loop may be blocked at a time


def context_without_loop() -> contextvars.Context:
    """A copy of the context variables, for code that is off the loop and may start one of its own."""
    context = contextvars.copy_context()
    if (sniffio := sys.modules.get("sniffio")) is not None:
        context.run(sniffio.current_async_library_cvar.set, None)
    return context


class Errand(Generic[T]):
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
        function, self._function = self._function, None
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
        """Wait in a thread that has no event loop. Tells whether it is done."""
        return self.done or self._busy.acquire(timeout=min(timeout, threading.TIMEOUT_MAX))

    def ended_by(self, deadline: float) -> bool:
        """By ``time.monotonic``, however late the waiter is to ask."""
        return self.done and self.ended_at <= deadline

    def value(self) -> T:
        if self._error is not None:
            raise self._error
        return self._value

    async def result(self, patience: float = 0.0) -> T:
        """Wait for it, in one task at a time.

        For ``patience`` real seconds the loop is kept awake, and gets a turn every millisecond. That saves
        the cost of waking it, and keeps a virtual clock from leaping ahead while the thread works.
        """
        until = time.monotonic() + patience
        while patience and not self.done and not self._busy.acquire(timeout=min(patience, _GLANCE)):
            if time.monotonic() >= until:
                break
            await anyio.lowlevel.checkpoint()
        if not self.done:
            event = anyio.Event()
            self._waker = anyio.lowlevel.current_token(), event
            if not self.done:  # it may have finished before it could see the waker
                await event.wait()
        return self.value()


class Thread:
    """Runs errands one after another. It starts with the first."""

    def __init__(self, name: str) -> None:
        self._errands: queue.SimpleQueue[Errand[Any] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name=f"halve {name}", daemon=True)

    def submit(self, function: Callable[..., T], *args: Any) -> Errand[T]:
        """Queue a call, which sees the caller's context variables."""
        context = context_without_loop()
        errand = Errand(lambda: context.run(function, *args))
        self._errands.put(errand)
        if self._thread.ident is None:
            self._thread.start()
        return errand

    async def compute(self, function: Callable[..., T], *args: Any) -> T:
        """Run our own work off the loop. To a virtual clock it takes no time."""
        return await self.submit(function, *args).result(patience=math.inf)

    def close(self) -> None:
        """Let the thread end, once it has done what is queued."""
        self._errands.put(None)

    def _serve(self) -> None:
        while (errand := self._errands.get()) is not None:
            errand.perform()
            del errand
