"""Paces attempts: to ``requests_per_minute``, and to whatever a service's 429s reveal."""

import math
from contextlib import nullcontext

import anyio
import anyio.lowlevel

from .._calls.faults import Fault
from .._util.threads import loop_clock
from .pace import Overload, Pace, Ticket

_MARGIN = 3  # times the refusals of an overload, so that a chance run of them is not taken for a limit
_OPENING = 16  # attempts that a gentle start makes at once
_RAMP = 0.07  # seconds in which it then lets their number grow by a factor of e
_STEEPEST = 140  # from this number on, the growth is linear
_CATCH_UP = 0.01  # seconds; timers are coarse, so a turn that comes late shortens the next gap


class Throttle:
    """With ``gentle``, a high concurrency builds up over a moment, so that the first 429s can stop it."""

    def __init__(self, concurrency: int, requests_per_minute: float | None, gentle: bool) -> None:
        self.now = loop_clock()
        self._concurrency = concurrency
        self._declared = math.inf if requests_per_minute is None else requests_per_minute / 60
        self._pace: Pace | None = None
        self._overload: Overload | None = None
        self._started = self._next = self._next_rise = -math.inf
        self._sent = self._flying = self._waiting = 0
        self._peak = _OPENING if gentle else concurrency
        self._queue = anyio.Lock(fast_acquire=True)
        self._entrance = anyio.Lock(fast_acquire=True)
        self._changed = anyio.Event()
        self._is_awaiting_landing = False
        self._first = 0  # attempt that the pace counts from

    def is_open(self) -> bool:
        """Whether an attempt may go without ``wait``."""
        return self.is_idle() or (not self._waiting and self._delay(self.now()) <= 0)

    def is_idle(self) -> bool:
        """Whether it holds nothing back. Only then may ``send`` and ``land`` be called from a thread."""
        is_free = self._pace is None and self._declared == math.inf and self._peak >= self._concurrency
        return is_free and not self._waiting

    async def wait(self, is_retry: bool) -> None:
        """Wait for this attempt's turn. ``send`` must follow before anything else is awaited."""
        self._waiting += 1
        try:
            # New calls join the queue one at a time, so retries go ahead of the rest.
            async with nullcontext() if is_retry else self._entrance, self._queue:
                while (delay := self._delay(self.now())) > 0:
                    self._changed = anyio.Event()
                    self._is_awaiting_landing = delay == math.inf
                    with anyio.move_on_after(delay):
                        await self._changed.wait()
        finally:
            self._waiting -= 1

    def reset(self) -> None:
        """Forget what the 429s have shown."""
        self._pace = self._overload = None
        self._started = self.now()
        self._next = min(self._next, self._started + 1 / self._declared)
        self._first = self._sent
        self._changed.set()

    def send(self, waited: bool) -> Ticket:
        now = self.now()
        pace = self._pace
        ticket = Ticket(self._sent, now, self._flying)
        if not self._sent:
            self._started = now
        self._sent += 1
        self._flying += 1
        rate = self._declared
        if pace is not None:
            pace.levels[ticket.level] += 1
            rate = min(rate, pace.limits(now)[0])
        if rate < math.inf:
            self._next = max(self._next, now - _CATCH_UP * waited) + 1 / rate
        if pace is not None and now < pace.probe_until:
            self._next = max(self._next, pace.probe_until)
        if self._flying > self._peak:
            self._peak = self._flying
            self._next_rise = max(self._next_rise, now - _CATCH_UP * waited) + _RAMP / min(
                self._peak, _STEEPEST
            )
        return ticket

    def land(self, ticket: Ticket, fault: Fault | None) -> None:
        self._flying -= 1
        if fault is not None and fault.status == 429:
            self._pace = self._pace or Pace(self._started, self._first)
            self._pace.refused(ticket, self.now(), fault.retry_after)
            self._overload = self._overload or Overload(ticket)
            if odds := self._overload.refused(ticket, self.now()):
                self._pace = Pace(self.now(), self._sent, tolerance=_MARGIN * odds)
                self._overload = None
        elif self._peak < self._concurrency:
            self._peak += 1
        if self._is_awaiting_landing:
            self._is_awaiting_landing = False
            self._changed.set()

    def _delay(self, now: float) -> float:
        """Infinite if the attempt must wait for another to land."""
        turn = self._next if self._flying < self._peak else max(self._next, self._next_rise)
        if self._pace is not None:
            if self._flying + 1 > self._pace.limits(now)[1]:
                return math.inf
            # After a pause, the turns that it swallowed are not made up for.
            turn = self._next = max(self._next, self._pace.paused_until)
            if self._flying >= self._peak:
                turn = max(turn, self._next_rise)
        return turn - now if turn - now > 1e-6 else 0.0
