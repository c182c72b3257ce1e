"""The decision that nothing more starts."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from .._values.errors import SweepAborted
from .._values.result import StopReason

# Calls in flight at an abort may already be paid for, so they get a moment to finish and be kept.
_ABORT_GRACE = 10.0


class Stop:
    def __init__(self, max_time: float | None) -> None:
        self.reason: StopReason | None = None
        self.error: BaseException | None = None
        self.is_own_failure = False  # the objective's own code is what has to be mended
        self.scope = anyio.CancelScope()  # around the whole run
        self._deadline = math.inf if max_time is None else anyio.current_time() + max_time
        self._waits: set[anyio.CancelScope] = set()

    def is_due(self) -> bool:
        if self.reason is None and self._deadline < math.inf and anyio.current_time() >= self._deadline:
            self.drain(StopReason.MAX_TIME)
        return self.reason is not None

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
