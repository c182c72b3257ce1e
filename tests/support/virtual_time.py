"""Runs a coroutine function on a clock that leaps ahead whenever every task is asleep."""

import asyncio
import selectors
from unittest import mock

import anyio
import anyio.lowlevel
import trio.testing

from halve._util.threads import Thread

BACKENDS = ("asyncio", "trio")


class _LeapingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        if timeout is None:
            return super().select()
        ready = super().select(0)
        if not ready:
            self.now += timeout
        return ready


class _VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._leaping = _LeapingSelector()
        super().__init__(self._leaping)

    def time(self):
        return self._leaping.now


async def _compute_in_no_time(thread, function, *args):
    """Keeps the loop awake, so that the clock doesn't leap while a sampler or a checkpoint has its turn."""
    call = thread.submit(function, *args)
    while not call.join(0.001):
        await anyio.lowlevel.checkpoint()
    return call.value()


def run_virtual(backend, function, *args):
    if backend == "trio":
        options = {"clock": trio.testing.MockClock(autojump_threshold=0)}
    else:
        options = {"loop_factory": _VirtualLoop}
    with mock.patch.object(Thread, "compute", _compute_in_no_time):
        return anyio.run(function, *args, backend=backend, backend_options=options)
