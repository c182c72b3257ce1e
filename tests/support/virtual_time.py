"""Runs a coroutine function on a clock that leaps ahead whenever every task is asleep."""

import asyncio
import selectors

import anyio
import trio.testing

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


def run_virtual(backend, function, *args):
    if backend == "trio":
        options = {"clock": trio.testing.MockClock(autojump_threshold=0)}
    else:
        options = {"loop_factory": _VirtualLoop}
    return anyio.run(function, *args, backend=backend, backend_options=options)
