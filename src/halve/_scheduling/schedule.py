"""Which brackets there are, how their slots are numbered, and the order in which those are launched.

- Brackets come in *blocks*: the plan as first given, whatever each resume appended, and each bracket that the
  planner chooses when it is needed. So there may be no end to them.
- Slots are numbered through the brackets, round by round. A round's size is the most slots that it may use.
- The orders here follow from brackets and scores, never from timing. A later block moves no earlier trial.
"""

import heapq
from bisect import bisect_right
from collections.abc import Callable, Container, Iterable, Iterator
from itertools import pairwise

from .._model.course import Block
from .._model.schedules import Bracket

# (slot, bracket, round): that slot is launched. With FINISHED as its bracket, it is over.
type Step = tuple[int, int, int]
FINISHED = -1


class Schedule:
    def __init__(self, blocks: Iterable[Block]) -> None:
        self.blocks: list[Block] = []
        self.brackets: list[Bracket] = []
        self.chosen: dict[int, Block] = {}  # by the number of their one bracket
        self._first_slots = [0]  # of each bracket, and then the number of slots
        self._first_trials = [0]  # the same for first-round trials
        self._block_starts = [0]
        self._budgets: list[tuple[int, ...]] = [()]  # up to each block's start
        for block in blocks:
            self.append(block)

    def append(self, block: Block) -> None:
        for bracket in block.brackets:
            self._first_slots.append(self._first_slots[-1] + bracket.n_evaluations)
            self._first_trials.append(self._first_trials[-1] + bracket.n_configs)
        if block.bars is not None:
            self.chosen[len(self.brackets)] = block
        budgets = {budget for bracket in set(block.brackets) for _, budget in bracket.rounds}
        self._budgets.append(tuple(sorted(budgets.union(self._budgets[-1]))))
        self.brackets += block.brackets
        self.blocks.append(block)
        self._block_starts.append(len(self.brackets))

    @property
    def n_slots(self) -> int:
        return self._first_slots[-1]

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
        for start, stop in pairwise(self._block_starts):
            for bracket in range(start, stop):
                for slot in self.slots(bracket, 0):
                    yield slot, bracket, 0
            for bracket in range(start, stop):
                for round_ in range(1, len(self.brackets[bracket].rounds)):
                    for slot in self.slots(bracket, round_):
                        yield slot, bracket, round_

    def imaginary_run(
        self, workers: int, may_open: Callable[[int, bool], bool], unused: Container[int]
    ) -> Iterator[Step]:
        """The brackets, played on imaginary workers with each evaluation lasting its budget.

        A free worker takes the earliest slot that is ready. ``may_open`` is asked about each new bracket, and
        told whether all workers are idle. Slots that turn out ``unused`` are yielded too, but take no time.
        """
        ready: list[tuple[int, int, int, int]] = []  # a round's next slot, its end, bracket and round
        running: list[tuple[int, int, int, int, int]] = []  # the finishing time, and the same four
        n_opened = 0
        now = 0

        def open_round(bracket: int, round_: int) -> None:
            if round_ < len(self.brackets[bracket].rounds):
                slots = self.slots(bracket, round_)
                heapq.heappush(ready, (slots.start, slots.stop, bracket, round_))

        while True:
            while len(running) < workers and (ready or may_open(n_opened, not running)):
                if not ready:
                    open_round(n_opened, 0)
                    n_opened += 1
                slot, end, bracket, round_ = heapq.heappop(ready)
                if slot + 1 < end:
                    heapq.heappush(ready, (slot + 1, end, bracket, round_))
                yield slot, bracket, round_
                if slot not in unused:
                    budget = self.brackets[bracket].rounds[round_].budget
                    heapq.heappush(running, (now + budget, slot, end, bracket, round_))
                elif slot == self.slots(bracket, round_).start:
                    open_round(bracket, round_ + 1)
            if not running:
                return
            now = running[0][0]
            while running and running[0][0] == now:
                _, slot, end, bracket, round_ = heapq.heappop(running)
                yield slot, FINISHED, round_
                # A round's slots last equally long, so the last that it uses finishes last.
                if slot + 1 == end or slot + 1 in unused:
                    open_round(bracket, round_ + 1)
