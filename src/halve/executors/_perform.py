"""Makes a call in a worker. Coroutines share one loop, since a module's async client is tied to its loop."""

import os
import threading
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

from .._calls.reply import Reply, raised, timed_out
from .._calls.task import Call, Task, finish

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal

_portals: dict[tuple[int, str], "BlockingPortal"] = {}  # by process too: a fork inherits no thread
_opening = threading.Lock()


def perform(task: Task, call: Call, backend: str, timeout: float | None = None) -> Reply:
    """``timeout`` cancels a coroutine. It does nothing to a plain function."""
    started = task.start(call)
    if isinstance(started, Reply):
        return started
    reply: Reply = shared_loop(backend).call(finish_in_worker, started, timeout)
    return reply


def current_backend() -> str:
    import anyio

    return "trio" if anyio.get_cancelled_exc_class().__module__.startswith("trio") else "asyncio"


async def finish_within(awaitable: Awaitable[Any], timeout: float | None) -> Reply:
    import anyio

    with anyio.move_on_after(timeout):
        return await finish(awaitable)
    return timed_out(timeout)


async def finish_in_worker(awaitable: Awaitable[Any], timeout: float | None = None) -> Reply:
    try:
        return await finish_within(awaitable, timeout)
    except BaseException as error:  # `sys.exit` ends one evaluation, not the loop
        return raised(error)


def shared_loop(backend: str) -> "BlockingPortal":
    key = os.getpid(), backend
    with _opening:
        if key not in _portals:
            _portals[key] = _start_loop(backend)
        return _portals[key]


def _start_loop(backend: str) -> "BlockingPortal":
    from concurrent.futures import Future

    import anyio
    from anyio.from_thread import BlockingPortal

    opened: Future[BlockingPortal] = Future()

    async def serve() -> None:
        async with BlockingPortal() as portal:
            opened.set_result(portal)
            await portal.sleep_until_stopped()

    def run() -> None:
        try:
            anyio.run(serve, backend=backend)
        except Exception as error:  # such as a worker that has no trio
            opened.set_exception(error)

    threading.Thread(target=run, name="halve loop", daemon=True).start()
    return opened.result()
