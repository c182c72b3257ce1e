"""Works out from 429s alone what a service allows. It has no clock of its own.

Refusals that come close together are a *collision* with the limit. The attempts accepted between two
collisions, over the time between them, give the allowed rate, whatever kind of limiter it is. The pace
starts from there, stays nearly flat for a while and then climbs ever faster, until the next collision or
until nothing waits any more. It stays flat for longer each time that the estimate is confirmed.

If collisions keep coming at one number of attempts in flight, that number is limited instead of the rate.

The simple controllers of TCP use much less of a limit: see `benchmarks/apis/controllers.py`.
"""

import math
from collections import Counter, deque
from typing import NamedTuple

_HASTY = 8.0
_PATIENT = 150.0  # how many attempts the pace stays flat for
_ENOUGH = 20  # accepted attempts, to measure a rate by
_TOLERANCE = 0.04  # the share of refusals that is put down to chance, until an overload shows more
_LONGEST_PAUSE = 30.0  # between attempts, so that our own waiting never uses up `retry_for`
_OUTAGE = 10.0  # seconds with nothing accepted, after which an unconfirmed estimate is left quickly
_UNBOUNDED = 20.0  # the logarithm of a growth beyond which there is no limit to speak of

_LEAST_ACCEPTED = 2  # in a stretch
_LEAST_ROUND_TRIPS = 4  # that a stretch lasts, so that the pace has had time to act
_STRETCHES = 2  # that must all look like an overload
_SLOW = 0.6  # times the best average rate of accepted attempts
_ODDS = 0.08, 8.0  # fewer refusals do no harm, and more are a service that is closed


class Ticket(NamedTuple):
    number: int  # of attempts sent before it
    time: float
    level: int  # attempts that were in flight


class _Mark(NamedTuple):
    time: float
    accepted: int


class Pace:
    """It counts from the attempt numbered ``first``. ``tolerance`` is in refusals per accepted attempt."""

    def __init__(self, start: float, first: int = 0, tolerance: float = _TOLERANCE) -> None:
        self._first = first
        self._longest_pause = _LONGEST_PAUSE
        self._longest_asked = 0.0
        self.paused_until = self.probe_until = -math.inf
        self.levels: Counter[int] = Counter()  # the attempts since the last collision, by level
        self._marks = deque([_Mark(start, 0)], maxlen=_ENOUGH)  # the start, and the end of each collision
        self._rate = self._window = self._estimate = math.inf
        self._patience = self._flat_for = _HASTY
        self._former = math.inf, _HASTY  # the estimate and patience before the last collision
        self._collided = -math.inf
        self._refused = self._last_refused = self._accepted = 0
        self._round_trip = self._pressure = 0.0
        self._tolerance = tolerance
        self._boost = 1.0
        self._run: list[int] = []  # the levels of the refusals that make up the pressure
        self._level = -1  # at which the last collision came, or the cap was found

    def limits(self, now: float) -> tuple[float, float]:
        """The attempts allowed per second, and in flight."""
        x = self._progress(now)
        growth = 0.04 * x**3 if x < 2 else 0.32 + 0.48 * (x - 2)
        factor = math.exp(growth) if growth < _UNBOUNDED else math.inf
        rate = max(self._rate * factor, 1 / self._longest_pause)
        return rate, self._window * (factor if x > 1 else 1)

    def refused(self, ticket: Ticket, now: float, retry_after: float | None) -> None:
        if ticket.number < self._first:
            return
        if retry_after is not None:  # a service that asks for short waits needs no long ones
            self._longest_asked = max(self._longest_asked, retry_after)
            self._longest_pause = min(_LONGEST_PAUSE, 0.25 + 3 * self._longest_asked)
        self._last_refused = max(self._last_refused, ticket.number - self._first)
        accepted = self._last_refused - self._refused
        self._refused = self._refused + 1
        passed = max(0, accepted - self._accepted)
        self._accepted = accepted
        weight = max(0.1, 1 / self._refused)
        self._round_trip += weight * (now - ticket.time - self._round_trip)
        mark = _Mark(ticket.time, accepted)
        if ticket.level + 1 < 0.95 * self._window < math.inf:  # a cap would have let it through
            self._window = math.inf
            self._level = -1
            self._measure()
        if ticket.time <= self._collided:  # it was already on its way
            self._marks[-1] = mark._replace(time=max(mark.time, self._marks[-1].time))
            self._measure()
        elif accepted <= self._marks[-1].accepted and self._collided > -math.inf:
            self._wait_out(mark, now, retry_after)
        elif self._is_collision(passed, ticket.level):
            self._collide(mark, now)

    def _progress(self, now: float) -> float:
        """1 at the end of the flat stretch."""
        return max(0.0, now - self.paused_until) / self._flat_for

    def _is_collision(self, passed: int, level: int) -> bool:
        self._tolerance = max(_TOLERANCE, self._tolerance * 0.9995**passed)
        self._pressure -= passed * self._tolerance
        if self._pressure <= 0:
            self._pressure = 0.0
            self._run = []
        self._pressure += 1
        self._run.append(level)
        return self._pressure > 1.5 + 8 * self._tolerance

    def _collide(self, mark: _Mark, now: float) -> None:
        level = min(self._run)
        estimate = self._estimate
        reached = self.limits(mark.time)[0]
        is_capped = self._is_cap(level)
        had_slack = self._progress(now) > 1.5 and self._patience > _PATIENT / 3
        is_sparse = mark.accepted - self._marks[-1].accepted > 2 * len(self._run)
        if is_sparse and not is_capped and self._boost == 1 and self._progress(now) < 0.8:
            # Slowing down did not help, so this may be an overload.
            self._tolerance = max(self._tolerance, min(0.6, 1.6 * self._tolerance))
        if not is_capped or self._window == math.inf:  # a cap stays where it was found, so a drift shows
            self._level = level
        self._window = level if is_capped else math.inf
        self._marks.append(mark)
        self._former = estimate, self._patience
        self._measure()
        # A limiter that allows no bursts forgets the turns that went unused, so the measure falls short.
        is_short = (had_slack or 1.02 * estimate < self._estimate) and self._estimate < reached < math.inf
        self._boost = min(1.2, (reached / self._estimate) ** 0.35) if is_short else 1.0
        self._measure()
        self._collided = now
        self._pressure = 0.0
        self._run = []
        self.paused_until = now if is_capped else mark.time + min(self._longest_pause, 1.5 / self._estimate)
        self.levels.clear()

    def _is_cap(self, level: int) -> bool:
        """A cap refuses at the same level each time, and lets little through from there up."""
        if not level or abs(level - self._level) > level / 16:
            return False
        if 32 <= self._window < math.inf:  # replies on their way back blur a high level
            return True
        return 4 * len(self._run) >= sum(n for other, n in self.levels.items() if other >= level)

    def _wait_out(self, mark: _Mark, now: float, retry_after: float | None) -> None:
        """Nothing has got through since the collision. Single attempts look for the end of that."""
        marks = self._marks
        if len(marks) > 2 and now - self._collided > max(0.2, 4 * self._round_trip):
            before = marks[-3].accepted
            burst = marks[-2].accepted
            if 10 * (mark.accepted - burst) < burst - before:
                marks.pop()  # the few that got through between the last two collisions ended one burst
        marks[-1] = mark
        if now - self._collided > 0.1 * (now - marks[-2].time):  # the pace was too fast, not too slow
            self._boost = 1.0
        self._measure()
        if self._window == math.inf:
            # Pausing too long wastes a share of the cycle, and too briefly a share of its attempts.
            began, before = self._marks[-2]
            share = min(0.4, max(0.08, 16 / (mark.accepted - before + 1)))
            is_exact = retry_after is not None and retry_after > 1  # a 1 is mostly less, rounded up
            pause = (retry_after or 0) - 1 if is_exact else share * (now - began)
            self.paused_until = now + min(self._longest_pause, max(min(1, 1 / self._estimate), pause))
            self.probe_until = self.paused_until + 1.5 * self._round_trip
            if self._patience == _HASTY and now - self._collided > _OUTAGE:
                self._flat_for = min(self._flat_for, _HASTY / 2)

    def _measure(self) -> None:
        first, *earlier, last = self._marks
        far_enough = (mark for mark in reversed(earlier) if last.accepted - mark.accepted >= _ENOUGH)
        since = next(far_enough, earlier[0] if earlier else first)
        # The opening burst shows no rate at all, so it is taken for half a second's worth.
        seconds = max(last.time - since.time, self._round_trip, 0.001 if earlier else 0.5)
        self._estimate = max(1, last.accepted - since.accepted) / seconds
        self._rate = self._estimate * (self._boost if self._window == math.inf else 3)
        estimate, patience = self._former
        is_confirmed = self._window < math.inf or 0.8 < self._estimate / estimate < 1.2
        self._patience = min(_PATIENT, 3 * patience) if is_confirmed else max(_HASTY, patience / 3)
        # A refusal takes time to arrive and keeps a worker in backoff, so high rates need more attempts.
        is_guess = not earlier and last.time - first.time < 0.5
        gap = min(1 / self._estimate, 0.05 if is_guess else 2)
        self._flat_for = self._patience * max(gap, self._round_trip / 2, 0.02)


class _Stretch(NamedTuple):
    """From one refusal to a later one."""

    rate: float  # of attempts
    odds: float  # refusals for each accepted attempt


class Overload:
    """Notices 429s that slowing down does nothing for, as from a service that others overload.

    Under a limit of our own, the accepted rate holds steady as the pace falls, until the refusals stop. Under
    overload, it falls with the pace. Counting starts at the ``first`` refusal, after the opening burst.
    """

    def __init__(self, first: Ticket) -> None:
        self._first = self._last = first
        self._total = self._refused = 0
        self._best = 0.0
        self._stretches: deque[_Stretch] = deque(maxlen=_STRETCHES)

    def refused(self, ticket: Ticket, now: float) -> float | None:
        """The refusals for each accepted attempt, if an overload has just been found."""
        self._refused += ticket.number > self._last.number
        accepted = ticket.number - self._last.number - self._refused
        lasted = ticket.time - self._last.time
        if accepted < _LEAST_ACCEPTED or lasted <= _LEAST_ROUND_TRIPS * (now - ticket.time):
            return None
        self._total += accepted
        self._best = max(self._best, self._total / (ticket.time - self._first.time))
        self._stretches.append(_Stretch((accepted + self._refused) / lasted, self._refused / accepted))
        self._last = ticket
        self._refused = 0
        fruitless = [
            odds
            for rate, odds in self._stretches
            if rate < _SLOW * self._best and _ODDS[0] <= odds <= _ODDS[1]
        ]
        return sum(fruitless) / _STRETCHES if len(fruitless) == _STRETCHES else None
