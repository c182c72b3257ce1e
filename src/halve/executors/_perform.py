"""Makes a call in a worker. Coroutines share one loop, since a module's async client is tied to its loop.

anyio is imported late, so that a worker for a plain function starts without it.
"""

import math
import os
import threading
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any, NamedTuple

from .._calls.objective import finish
from .._calls.reply import Reply, raised, timed_out
from .._calls.running import RunningCall

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal

    from ._stopwatch import LoopUsage, Stopwatch


class SharedLoop(NamedTuple):
    portal: BlockingPortal
    usage: LoopUsage


_loops: dict[tuple[int, str], SharedLoop] = {}  # by process too: a fork inherits no thread
_opening = threading.Lock()


def perform(running: RunningCall, backend: str) -> Reply:
    started = running.start()
    if isinstance(started, Reply):
        return started
    reply: Reply = shared_loop(backend).portal.call(finish_in_worker, started)
    return reply


async def finish_within(
    awaitable: Awaitable[Any], timeout: float | None, stopwatch: Stopwatch | None = None
) -> Reply:
    if timeout is None:
        return await finish(awaitable)
    from . import _steps, _stopwatch

    stopwatch = stopwatch or _stopwatch.Stopwatch()
    with stopwatch.limit(timeout):
        reply = await _steps.watched(finish(awaitable), stopwatch)
        if not stopwatch.is_overdue:
            return reply
    return timed_out(timeout)


async def finish_in_worker(
    awaitable: Awaitable[Any], timeout: float | None = None, stopwatch: Stopwatch | None = None
) -> Reply:
    try:
        return await finish_within(awaitable, timeout, stopwatch)
    except BaseException as error:  # `sys.exit` ends one evaluation, not the loop
        return raised(error)


def shared_loop(backend: str, longest_step: float = math.inf) -> SharedLoop:
    """A loop that one call has blocked for longer than ``longest_step`` is left to that call."""
    key = os.getpid(), backend
    with _opening:
        if key not in _loops or _loops[key].usage.blocked_for() > longest_step:
            _loops[key] = _start_loop(backend)
        return _loops[key]


def _start_loop(backend: str) -> SharedLoop:
    from concurrent.futures import Future

    import anyio
    from anyio.from_thread import BlockingPortal

    from ._stopwatch import LoopUsage

    opened: Future[SharedLoop] = Future()

    async def serve() -> None:
        async with BlockingPortal() as portal:
            opened.set_result(SharedLoop(portal, LoopUsage.of_this_loop()))
            await portal.sleep_until_stopped()

    def run() -> None:
        try:
            anyio.run(serve, backend=backend)
        except Exception as error:  # such as a worker that has no trio
            opened.set_exception(error)

    threading.Thread(target=run, name="halve loop", daemon=True).start()
    return opened.result()
