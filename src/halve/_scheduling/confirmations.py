"""A failure is provisional until an evaluation that started after it succeeds.

Whatever followed from a provisional failure started after it, so it has either failed as well or made
no call of its own. Dropping those results is therefore all it takes to undo the decisions.
"""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from .._values.evaluation import Evaluation


class _Doubt(NamedTuple):
    position: int
    slot: int
    after: int
    failed: bool


class Confirmations:
    """Hears of each result in the order recorded. ``count`` of them came before the next."""

    def __init__(self, count: int = 0) -> None:
        self.count = count
        self._doubts: deque[_Doubt] = deque()

    @property
    def settled(self) -> int:
        """The number of results before the first provisional failure."""
        return self._doubts[0].position if self._doubts else self.count

    def add(self, slot: int, after: int, failed: bool, cached: bool) -> None:
        """``after`` is what ``count`` was at its start. A ``cached`` success proves nothing."""
        doubts = self._doubts
        if failed or (cached and doubts):
            doubts.append(_Doubt(self.count, slot, after, failed))
        elif not cached:
            while doubts and (doubts[0].position < after or not doubts[0].failed):
                doubts.popleft()
        self.count += 1

    def provisional(self) -> list[int]:
        """The slots that a resume runs again."""
        return [doubt.slot for doubt in self._doubts if doubt.failed or doubt.after > self.settled]


def highest_success(evaluations: Iterable[Evaluation]) -> int:
    """The highest budget at which anything has succeeded, or 0."""
    return max((evaluation.budget for evaluation in evaluations if evaluation.score is not None), default=0)
