"""Which brackets there are, how their slots are numbered, and the order in which those are launched.

- Brackets come in *blocks*: the plan as first given, and then whatever each resume appended. A block is read
  only when it is needed, so there may be no end to them.
- Slots are numbered through the brackets, round by round. A round's size is the most slots that it may use.
- The order follows from the brackets alone, never from timing, and a later block moves no earlier trial.
"""

import heapq
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import TypeAlias

from .._model.schedules import Bracket

# (slot, bracket, round): that slot is launched. With FINISHED as its bracket, it is over.
Step: TypeAlias = tuple[int, int, int]
FINISHED = -1


class Schedule:
    def __init__(self, blocks: Iterable[Sequence[Bracket]]) -> None:
        self.brackets: list[Bracket] = []  # those read so far
        self._unread = iter(blocks)
        self._first_slots = [0]  # of each bracket, and then the number of slots
        self._first_trials = [0]  # the same for first-round trials
        self._block_starts = [0]
        self._budgets: list[tuple[int, ...]] = [()]  # up to each block's start

    def has(self, bracket: int) -> bool:
        while bracket >= len(self.brackets):
            if (block := next(self._unread, None)) is None:
                return False
            self._append(block)
        return True

    def is_over(self, n_settled: int) -> bool:
        """Whether nothing is left once so many slots have a result or are unused."""
        while n_settled >= self._first_slots[-1]:
            if not self.has(len(self.brackets)):
                return True
        return False

    def slots(self, bracket: int, round_: int) -> range:
        rounds = self.brackets[bracket].rounds
        first = self._first_slots[bracket] + sum(n for n, _ in rounds[:round_])
        return range(first, first + rounds[round_].n_configs)

    def first_trial(self, bracket: int) -> int:
        """How many first-round trials come before the bracket's."""
        return self._first_trials[bracket]

    def horizon(self, bracket: int) -> tuple[range, tuple[int, ...]]:
        """The first-round trials of the bracket's block, and the budgets up to that block's end."""
        end = bisect_right(self._block_starts, bracket)
        start, stop = self._block_starts[end - 1 : end + 1]
        return range(self._first_trials[start], self._first_trials[stop]), self._budgets[end]

    def plan_order(self) -> Iterator[Step]:
        """For samplers that don't learn: a block's first rounds come first, and so wait for no refill."""
        for block in count():
            if not self.has(start := self._block_starts[block]):
                return
            brackets = range(start, self._block_starts[block + 1])
            for bracket in brackets:
                for slot in self.slots(bracket, 0):
                    yield slot, bracket, 0
            for bracket in brackets:
                for round_ in range(1, len(self.brackets[bracket].rounds)):
                    for slot in self.slots(bracket, round_):
                        yield slot, bracket, round_

    def imaginary_run(self, workers: int) -> Iterator[Step]:
        """The brackets, played on imaginary workers with each evaluation lasting its budget.

        A free worker takes the earliest slot that is ready.
        """
        ready: list[tuple[int, int, int, int]] = []  # a round's next slot, its end, bracket and round
        running: list[tuple[int, int, int, int, int]] = []  # the finishing time, and the same four
        n_opened = 0
        now = 0
        while True:
            while len(running) < workers and (ready or self.has(n_opened)):
                if not ready:
                    ready.append(self._entry(n_opened, 0))
                    n_opened += 1
                slot, end, bracket, round_ = heapq.heappop(ready)
                if slot + 1 < end:
                    heapq.heappush(ready, (slot + 1, end, bracket, round_))
                budget = self.brackets[bracket].rounds[round_].budget
                heapq.heappush(running, (now + budget, slot, end, bracket, round_))
                yield slot, bracket, round_
            if not running:
                return
            now = running[0][0]
            while running and running[0][0] == now:
                _, slot, end, bracket, round_ = heapq.heappop(running)
                yield slot, FINISHED, round_
                # A round's slots last equally long, so its last slot finishes last.
                if slot + 1 == end and round_ < self.brackets[bracket].s:
                    heapq.heappush(ready, self._entry(bracket, round_ + 1))

    def _entry(self, bracket: int, round_: int) -> tuple[int, int, int, int]:
        slots = self.slots(bracket, round_)
        return slots.start, slots.stop, bracket, round_

    def _append(self, block: Sequence[Bracket]) -> None:
        if not block:
            return
        for bracket in block:
            self._first_slots.append(self._first_slots[-1] + bracket.n_evaluations)
            self._first_trials.append(self._first_trials[-1] + bracket.n_configs)
        budgets = {budget for bracket in set(block) for _, budget in bracket.rounds}
        self._budgets.append(tuple(sorted(budgets.union(self._budgets[-1]))))
        self._block_starts.append(len(self.brackets) + len(block))
        self.brackets += block
