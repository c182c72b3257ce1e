"""Threads can't be killed, so one that has timed out goes on counting toward the concurrency."""

import shutil
import time
import warnings
from typing import Any

import anyio

from .._calls.objective import Call
from .._calls.running import RunningCall
from .._util.threads import BRIEF, Thread, ThreadCall

_LEAST_GRACE = 3.0


def grace_after(timeout: float) -> float:
    """How much longer a timed-out thread keeps its slot. Then we warn, and go on."""
    return max(timeout, _LEAST_GRACE)


def abandon(running: RunningCall, thread: Thread) -> None:
    """The thread deletes what it saves, which may be long after the run has ended."""
    running.abandon()
    if running.call.folders is not None:
        thread.submit(discard_saved, running.call)


def discard_saved(call: Call) -> None:
    if call.folders is not None:
        shutil.rmtree(call.folders.save_dir, ignore_errors=True)


def warn_of_abandoned_thread() -> None:
    warnings.warn(
        "a timed-out objective is still running in its thread, which can't be killed, so more than "
        "`concurrency` calls may now run at once; with executor=Processes() it would be stopped",
        RuntimeWarning,
        stacklevel=1,
    )


class AbandonedThreads:
    def __init__(self, concurrency: int) -> None:
        self._free = concurrency
        self._late: list[tuple[ThreadCall[Any], float]] = []
        self._quick = True

    async def make_room(self) -> None:
        """Take a slot, for a call that is then given to ``wait``."""
        if self._late:
            still_late = [(thread_call, until) for thread_call, until in self._late if not thread_call.done]
            self._free += len(self._late) - len(still_late)
            self._late = still_late
        if self._free:
            self._free -= 1
            return
        thread_call, until = self._late.pop(0)
        with anyio.move_on_at(until):
            await thread_call.result()
        if not thread_call.done:
            warn_of_abandoned_thread()

    async def wait[T](self, thread_call: ThreadCall[T], timeout: float | None) -> T | None:
        """The call's value, or None if it timed out."""
        started = anyio.current_time()
        on_the_spot = BRIEF if self._quick else 0.0
        if timeout is None:
            value = await thread_call.result(on_the_spot)
        else:
            deadline = time.monotonic() + timeout
            with anyio.move_on_after(timeout):
                await thread_call.result(on_the_spot)
            if not thread_call.ended_by(deadline):
                self._late.append((thread_call, anyio.current_time() + grace_after(timeout)))
                return None
            value = thread_call.value()
        self._quick = anyio.current_time() - started < 5 * BRIEF
        self._free += 1
        return value
