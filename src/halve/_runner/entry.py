"""The ways into a run from other code: as a stream of events, and from code that is not async."""

import asyncio
import contextlib
import signal
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from typing import Self

import anyio
import anyio.lowlevel

from .._model.result import Result
from ..events import Event, SweepFinished
from .recorder import Listener
from .run import single_error
from .stopping import handling_signals

_GLANCE = 0.05  # seconds between looks for a signal
_CLEAN_UP = 0.8


class Events:
    """A run's events, for ``async for``. They are buffered, so a slow reader never holds up the run.

    An error that ends the run is raised after its last event. ``result`` is set once the run has ended.
    """

    def __init__(self) -> None:
        self.result: Result | None = None
        self._buffer: deque[Event] = deque()
        self._arrived: anyio.Event | None = None
        self._ended = False
        self._error: BaseException | None = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while not self._buffer:
            if self._ended:
                self._raise_error()
                raise StopAsyncIteration
            if self._arrived is None:
                self._arrived = anyio.Event()
            await self._arrived.wait()
        return self._buffer.popleft()

    def _put(self, event: Event) -> None:
        if isinstance(event, SweepFinished):
            self.result = event.result
        self._buffer.append(event)
        self._wake()

    def _wake(self) -> None:
        if self._arrived is not None:
            self._arrived.set()
            self._arrived = None

    def _raise_error(self) -> None:
        error = self._error
        self._error = None
        if error is not None:
            raise error

    async def _feed(self, run: Callable[[Listener], Awaitable[Result]]) -> None:
        try:
            await run(self._put)
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            self._error = error
        finally:
            self._ended = True
            self._wake()


@contextlib.asynccontextmanager
async def watch(run: Callable[[Listener], Awaitable[Result]]) -> AsyncIterator[Events]:
    events = Events()
    error = None
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(events._feed, run)
            yield events
            tasks.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        error = single_error(group)
    if error is not None:
        raise error
    events._raise_error()


def run_blocking(run: Callable[[], Awaitable[Result]]) -> Result:
    if _is_loop_running():
        return _run_beside_loop(run)
    # asyncio's runner may format its task's result when it restores signal handlers, so keep that empty.
    results: list[Result] = []

    async def main() -> None:
        results.append(await run())

    anyio.run(main)
    return results[0]


def _is_loop_running() -> bool:
    # anyio does not notice a loop from inside its callbacks, as under Playwright's sync API.
    for find_loop in (asyncio.get_running_loop, anyio.lowlevel.current_token):
        with contextlib.suppress(RuntimeError):
            find_loop()
            return True
    return False


def _run_beside_loop(run: Callable[[], Awaitable[Result]]) -> Result:
    """This thread's loop is busy, as a notebook's is, so the sweep gets a thread and a loop of its own."""
    received: list[int] = []
    outcome: Future[Result] = Future()

    async def heed_signals(scope: anyio.CancelScope) -> None:
        while not received:
            await anyio.sleep(_GLANCE)
        scope.cancel()

    async def main() -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(heed_signals, tasks.cancel_scope)
            try:
                outcome.set_result(await run())
            except (Exception, KeyboardInterrupt, SystemExit) as error:
                outcome.set_exception(error)
            tasks.cancel_scope.cancel()

    thread = threading.Thread(target=anyio.run, args=(main,), name="halve sweep", daemon=True)
    with handling_signals(lambda number, _: received.append(number)):
        thread.start()
        while thread.is_alive() and not received:
            thread.join(_GLANCE)
        thread.join(_CLEAN_UP)  # an objective that blocks its loop can't be interrupted from here
    if received:
        if received[0] != signal.SIGINT:
            signal.raise_signal(received[0])
        raise KeyboardInterrupt
    return outcome.result(timeout=0)
