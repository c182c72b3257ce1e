"""Counts cost, and holds it under ``max_cost``.

Under a cap, each attempt is journaled at its expected cost before it is made, and settled when it
returns. So calls that a kill cuts off, which were probably billed, still count after a resume.
"""

import math
from array import array
from collections.abc import Callable, Iterable

from .._journal.records import SpendLine
from .._journal.writer import Writer
from ..events import Spent
from .listeners import Emit

_ROUNDING = 1 + 1e-9  # so that ten calls at 0.1 fit under a cap of 1


class Spending:
    """A call's ``size`` is its budget, or 1 for an example. Prices are learnt for each size."""

    def __init__(
        self,
        cap: float | None,
        payments: Iterable[float],
        prices: Iterable[tuple[int, float | None]],
        journal: Writer | None,
        emit: Emit | None,
    ) -> None:
        self.cap, self._journal, self._emit = cap, journal, emit
        self._payments = array("d", payments)
        self._spent = self.total()
        self._prices: dict[int, tuple[float, int]] = {}  # size: (sum, count)
        self._dearest: dict[int, float] = {}  # size: the most that one call has cost
        self._admitted: dict[int, int] = {}  # size: calls
        for size, cost in prices if cap is not None else ():
            if cost is not None:
                self._learn(size, cost)

    def total(self) -> float:
        """The exact sum, which is the same in any order."""
        return math.fsum(self._payments)

    @property
    def has_prices(self) -> bool:
        return bool(self._prices)

    def admit(self, size: int) -> bool:
        """Whether one more call fits beside those under way. If so, ``release`` must follow."""
        if self.cap is None:
            return True
        room = self.cap * _ROUNDING - self._spent
        if not any(self._admitted.values()):
            # Alone, a call may go to find out its price, as long as it could fit.
            fits = self._spent < self.cap and self._least(size) <= room
        else:
            # Prices differ between configs, and those in flight may all be of the dearest.
            fits = self.has_prices and self._committed(self._most) + self._most(size) <= room
        self._admitted[size] = self._admitted.get(size, 0) + fits
        return fits

    def is_overcommitted(self) -> bool:
        """Whether the admitted calls no longer fit, now that an attempt was paid for in vain."""
        return self.cap is not None and self._spent + self._committed(self._price) > self.cap * _ROUNDING

    def release(self, size: int) -> None:
        if self.cap is not None:
            self._admitted[size] -= 1

    def hold(self, size: int) -> float:
        """Count an attempt that is about to be made. Gives the amount for ``settle``."""
        held = 0.0 if self.cap is None else self._price(size)
        if held:
            self.journal(held, 0.0)
            self._payments.append(held)
        return held

    def settle(self, size: int, paid: float | None, held: float, may_be_billed: bool) -> float | None:
        """Replace what was held by what was paid, and give that. The caller journals both.

        An attempt that could not report its cost, but may have been billed, counts at what was held.
        """
        if held:
            self._payments.append(-held)
        if paid is not None:
            self._learn(size, paid)
        elif may_be_billed:
            paid = held
        if paid is not None:
            self._payments.append(paid)
            self._spent += paid
            if self._emit is not None:
                self._emit(Spent(paid, self._spent))
        return paid

    def journal(self, paid: float, held: float) -> None:
        """Record money that goes with no result."""
        if self._journal is not None and (paid or held):
            self._journal.write(SpendLine(paid, held))

    def _committed(self, price: Callable[[int], float]) -> float:
        return sum(calls * price(size) for size, calls in self._admitted.items() if calls)

    def _learn(self, size: int, cost: float) -> None:
        total, count = self._prices.get(size, (0.0, 0))
        self._prices[size] = total + cost, count + 1
        self._dearest[size] = max(cost, self._dearest.get(size, 0.0))

    def _price(self, size: int) -> float:
        return self._mean(known := self._nearest(size)) * max(1, size / known)

    def _least(self, size: int) -> float:
        return self._mean(known := self._nearest(size)) * min(1, size / known)

    def _most(self, size: int) -> float:
        return self._dearest[known := self._nearest(size)] * max(1, size / known)

    def _mean(self, size: int) -> float:
        total, count = self._prices.get(size, (0.0, 1))
        return total / count

    def _nearest(self, size: int) -> int:
        """The size with a price that is most like this one."""
        if size in self._prices:
            return size
        return min(self._prices, key=lambda other: abs(math.log(other / size)), default=size)
