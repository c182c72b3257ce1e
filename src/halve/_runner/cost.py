"""Holds the spend under ``max_cost``, to within one call.

- A call starts only if it fits under the cap beside those in flight, each at the most that it may cost.
- A call's price may follow from its options and its size. Of the calls whose price can't be told from those
  seen so far, only one is in flight at a time, so only that one can pass the cap.
- An attempt is journaled at its expected price before it is made, and settled when it returns. So one that
  a kill cuts off, or that ends in an exception, still counts.
"""

import math
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from attrs import define

from .._calls.reply import Ending, Reply
from .._scheduling.failures import PendingCall
from .._space.space import Categorical, Point
from ..events import Spent
from .recorder import Payment, Recorder

_MARGIN = 2  # on a price that has been worked out but not seen, as it may not be a product
_ROUNDING = 1 + 1e-9  # so that ten calls at 0.1 fit under a cap of 1

# A call's size, and then the position and index of each option that it has.
type _Kind = tuple[int, tuple[tuple[int, int], ...]]


class _Estimate(NamedTuple):
    least: float
    expected: float
    most: float
    is_known: bool


@define
class _Seen:
    least: float = math.inf
    most: float = 0.0
    total: float = 0.0
    count: int = 0

    def add(self, price: float) -> None:
        self.least = min(self.least, price)
        self.most = max(self.most, price)
        self.total += price
        self.count += 1


class _Factors:
    """Takes a price for a product with a factor for the size and for each option, and solves for its log.

    By Gaussian elimination, so that about one call for each option prices every combination.
    """

    def __init__(self) -> None:
        self._rows: list[tuple[Hashable, dict[Hashable, float], float]] = []  # pivot, weights, log price

    def solve(self, kind: _Kind) -> float | None:
        rest, log_price = self._reduce(kind)
        return None if rest else log_price

    def add(self, kind: _Kind, log_price: float) -> None:
        rest, explained = self._reduce(kind)
        if rest:
            pivot = next(reversed(rest))
            weights = {factor: weight / rest[pivot] for factor, weight in rest.items()}
            self._rows.append((pivot, weights, (log_price - explained) / rest[pivot]))

    def _reduce(self, kind: _Kind) -> tuple[dict[Hashable, float], float]:
        rest: dict[Hashable, float] = dict.fromkeys((kind[0], *kind[1]), 1.0)
        log_price = 0.0
        for pivot, weights, value in self._rows:
            if share := rest.get(pivot):
                log_price += share * value
                for factor, weight in weights.items():
                    rest[factor] = rest.get(factor, 0.0) - share * weight
        return {factor: weight for factor, weight in rest.items() if abs(weight) > 1e-9}, log_price


class _Prices:
    def __init__(self) -> None:
        self._by_kind: dict[_Kind, _Seen] = {}
        self.by_size: dict[int, _Seen] = {}
        self._paid = _Factors()
        self._free = _Factors()  # a price of 0 has no log
        self._is_regular = True  # equal kinds have had equal prices

    def add(self, kind: _Kind, price: float) -> bool:
        """Tells whether the kind is new."""
        if is_new := kind not in self._by_kind:
            self._by_kind[kind] = _Seen()
            (self._paid if price else self._free).add(kind, math.log(price or 1))
        seen = self._by_kind[kind]
        seen.add(price)
        self._is_regular &= seen.most <= seen.least * _ROUNDING
        self.by_size.setdefault(kind[0], _Seen()).add(price)
        return is_new

    def estimate(self, kind: _Kind) -> _Estimate:
        if not self.by_size:
            return _Estimate(0.0, 0.0, 0.0, False)
        size = kind[0]
        nearest = min(self.by_size, key=lambda other: abs(math.log(other / size)))
        similar = self.by_size[nearest]
        if (seen := self._by_kind.get(kind)) is not None:
            mean = seen.total / seen.count
            return _Estimate(mean, mean, seen.most if self._is_regular else similar.most, True)
        least = similar.least * min(1, size / nearest)
        mean = similar.total / similar.count * max(1, size / nearest)
        if (log_price := self._paid.solve(kind)) is not None:
            price = math.exp(min(log_price, 600))
            return _Estimate(
                least, price if self._is_regular else mean, _MARGIN * max(price, similar.most), True
            )
        if self._free.solve(kind) is not None:
            return _Estimate(0.0, 0.0, similar.most, True)
        return _Estimate(least, mean, mean, False)


class Spending:
    """``earlier`` holds the point, size and price of the calls that earlier runs paid for."""

    def __init__(
        self,
        cap: float | None,
        earlier: Iterable[tuple[Point, int, float | None]],
        recorder: Recorder,
    ) -> None:
        self.cap = cap
        self._recorder = recorder
        self._spent = recorder.history.cost()
        space = recorder.history.space
        self._choices = [
            i for i, node in enumerate(space.nodes) if isinstance(node, Categorical) and len(node.values) > 1
        ]
        self._prices = _Prices()
        self._admitted: dict[PendingCall, tuple[_Kind, _Estimate]] = {}
        self._committed = 0.0  # the most that the admitted calls may cost
        self._unpriced: PendingCall | None = None  # the one in flight
        self._guessed: list[tuple[int, _Kind, float]] = []  # attempts billed at no known price, by slot
        self.is_full = False  # the last call that was refused did not fit
        for point, size, price in earlier if cap is not None else ():
            if price is not None:
                self._prices.add(self._kind(point, size), price)
        self.has_reports = bool(self._prices.by_size)

    def admit(self, call: PendingCall) -> bool:
        """Whether a call may start under the cap. If so, ``settle`` or ``release`` must follow."""
        assert self.cap is not None
        kind = self._kind(call.job.point, call.size)
        estimate = self._prices.estimate(kind)
        room = self.cap * _ROUNDING - self._spent
        if self._admitted:
            self.is_full = self._committed + estimate.most > room
        else:
            self.is_full = self._spent >= self.cap or estimate.least > room
        if self.is_full or (not estimate.is_known and self._unpriced is not None):
            return False
        if not estimate.is_known:
            self._unpriced = call
        self._admitted[call] = kind, estimate
        self._committed += estimate.most
        return True

    def release(self, call: PendingCall) -> None:
        if self.cap is None:
            return
        _, estimate = self._admitted.pop(call)
        self._committed = self._committed - estimate.most if self._admitted else 0.0
        if self._unpriced is call:
            self._unpriced = None

    def hold(self, call: PendingCall) -> float:
        """Count an admitted attempt that is about to be made. Gives the amount for ``settle``."""
        held = self._admitted[call][1].expected
        self._recorder.spend(call.job.slot, Payment(held, 0.0))
        return held

    def settle(self, call: PendingCall, reply: Reply, held: float) -> Payment:
        """What an attempt counts at, which the caller records. It gives up its place under the cap."""
        reported = reply.paid
        self.has_reports |= reported is not None
        paid = reported or 0.0
        if is_guess := _may_have_cost_more(reply, reported):
            paid = max(paid, held)
        self._spent += paid
        if paid or reported is not None:
            self._recorder.emit(Spent(paid, self._spent))
        if self.cap is not None:
            kind, estimate = self._admitted[call]
            self.release(call)
            is_whole = reply.ending is Ending.FINAL and call.reached is None and self.has_reports
            if is_guess and not estimate.is_known:
                self._guessed.append((call.job.slot, kind, paid))
            elif is_whole and not is_guess and self._prices.add(kind, paid):
                self._correct_guesses()
        return Payment(paid, held)

    def _correct_guesses(self) -> None:
        guessed = self._guessed
        self._guessed = []
        for slot, kind, counted in guessed:
            estimate = self._prices.estimate(kind)
            if estimate.expected != counted and (estimate.is_known or not counted):
                self._spent += estimate.expected - counted
                self._recorder.spend(slot, Payment(estimate.expected, counted))
                self._recorder.emit(Spent(estimate.expected - counted, self._spent))
                counted = estimate.expected
            if not estimate.is_known:
                self._guessed.append((slot, kind, counted))

    def _kind(self, point: Point, size: int) -> _Kind:
        return size, tuple((i, point[i]) for i in self._choices if point[i] is not None)


def _may_have_cost_more(reply: Reply, reported: float | None) -> bool:
    """An attempt that failed may have been billed before it could say so, unless the service refused it."""
    if reply.ending is Ending.FINAL:
        return reply.outcome.score is None and reported is None
    if reply.fault is not None:
        return reply.fault.is_billed
    return reply.ending is not Ending.DECLINED
