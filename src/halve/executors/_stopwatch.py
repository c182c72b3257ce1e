"""Times a call that shares an event loop. Its time stands still while another call's code holds the loop.

All times are by the loop's own clock, so on a virtual one no call holds the loop for any time.
"""

import math
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import anyio
from anyio.lowlevel import RunVar

from ._steps import current_backend

# Deadlines are put off by this share of the timeout in advance, so that few steps need to move them all.
_SLACK = 0.01

_usages: RunVar[LoopUsage] = RunVar("halve_loop_usage")


class LoopUsage:
    """How long timed calls have held one loop. Other threads may read it."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.clock = clock
        self.lock = threading.Lock()
        self.held = 0.0  # by steps that are over
        self.holder: Stopwatch | None = None
        self.since = 0.0
        self.allowed_for = 0.0  # how much holding the deadlines allow for; never less than `held`
        self.limited: set[Stopwatch] = set()

    @staticmethod
    def of_this_loop() -> LoopUsage:
        if (usage := _usages.get(None)) is None:
            if current_backend() == "trio":
                usage = LoopUsage(sys.modules["trio"].lowlevel.current_clock().current_time)
            else:
                # A run variable that held its loop would keep it alive for good.
                loop = weakref.proxy(sys.modules["asyncio"].get_running_loop())
                usage = LoopUsage(lambda: loop.time())
            _usages.set(usage)
        return usage

    def blocked_for(self) -> float:
        """The length of the step that is under way."""
        with self.lock:
            return 0.0 if self.holder is None else self.clock() - self.since

    def put_off_deadlines(self) -> None:
        started = self.clock()
        shortest = min((stopwatch.timeout for stopwatch in self.limited), default=0.0)
        self.allowed_for = self.held + _SLACK * shortest
        for stopwatch in self.limited:
            stopwatch.set_deadline()
        with self.lock:
            self.held += self.clock() - started  # with many calls in flight, this takes time too


class Stopwatch:
    """One call's. It must be among the call's watchers."""

    def __init__(self, usage: LoopUsage | None = None) -> None:
        self._usage = usage or LoopUsage.of_this_loop()
        self._held = 0.0
        self._due = math.inf
        self._scope: anyio.CancelScope | None = None
        self.timeout = math.inf

    def now(self) -> float:
        usage = self._usage
        with usage.lock:
            moment = usage.clock() if usage.holder in (None, self) else usage.since
            return moment - (usage.held - self._held)

    @property
    def is_overdue(self) -> bool:
        """A call that blocks hears no cancellation, so it must be asked."""
        return self._scope is not None and self.now() > self._due

    @contextmanager
    def limit(self, timeout: float | None) -> Iterator[None]:
        """Like ``move_on_after``, by this stopwatch."""
        if timeout is None or timeout == math.inf:
            yield
            return
        usage = self._usage
        self.timeout = max(timeout, 0.0)
        self._due = self.now() + timeout
        self._scope = anyio.CancelScope()
        usage.allowed_for = min(usage.allowed_for, usage.held + _SLACK * self.timeout)
        self.set_deadline()
        usage.limited.add(self)
        try:
            with self._scope:
                yield
        finally:
            usage.limited.discard(self)
            self._scope = None

    def set_deadline(self) -> None:
        if self._scope is not None:
            self._scope.deadline = self._due + max(self._usage.allowed_for, self._usage.held) - self._held

    def enter(self) -> None:
        usage = self._usage
        with usage.lock:
            usage.holder = self
            usage.since = usage.clock()

    def leave(self) -> None:
        usage = self._usage
        with usage.lock:
            seconds = usage.clock() - usage.since
            usage.holder = None
            usage.held += seconds
            self._held += seconds
        if usage.held > usage.allowed_for:
            usage.put_off_deadlines()
