"""Notices 429s that slowing down does nothing for, as from a service that is overloaded by others.

Under a limit of our own, the accepted rate holds steady as the pace falls, until the refusals stop.
Under strays, the refusals go on and the accepted rate falls with the pace, without end.
"""

from collections import deque
from typing import NamedTuple

from .pace import Ticket

_LEAST_ACCEPTED = 2  # in a stretch
_LEAST_ROUND_TRIPS = 4  # that a stretch lasts, so that the pace has had time to act
_STRETCHES = 2  # that must all look like strays
_SLOW = 0.6  # times the best average rate of accepted attempts
_ODDS = 0.08, 8.0  # fewer refusals do no harm, and more are a service that is closed


class _Stretch(NamedTuple):
    """From one refusal to a later one."""

    rate: float  # of attempts
    odds: float  # refusals for each accepted attempt


class Strays:
    """Counts from the ``first`` refusal, so that the opening burst is left out."""

    def __init__(self, first: Ticket) -> None:
        self._first = self._last = first
        self._total = self._refused = 0
        self._best = 0.0
        self._stretches: deque[_Stretch] = deque(maxlen=_STRETCHES)

    def refused(self, ticket: Ticket, now: float) -> float | None:
        """The refusals for each accepted attempt, if they have just been found to be strays."""
        self._refused += ticket.number > self._last.number
        accepted = ticket.number - self._last.number - self._refused
        lasted = ticket.time - self._last.time
        if accepted < _LEAST_ACCEPTED or lasted <= _LEAST_ROUND_TRIPS * (now - ticket.time):
            return None
        self._total += accepted
        self._best = max(self._best, self._total / (ticket.time - self._first.time))
        self._stretches.append(_Stretch((accepted + self._refused) / lasted, self._refused / accepted))
        self._last, self._refused = ticket, 0
        fruitless = [
            odds
            for rate, odds in self._stretches
            if rate < _SLOW * self._best and _ODDS[0] <= odds <= _ODDS[1]
        ]
        return sum(fruitless) / _STRETCHES if len(fruitless) == _STRETCHES else None
