"""The order in which new trials are proposed. It follows from the plan alone, never from timing."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TypeAlias

from .._values.plan import Plan

# (slot, bracket, round): that slot is launched. With FINISHED as its bracket, it is over.
Step: TypeAlias = tuple[int, int, int]
FINISHED = -1


def plan_order(plan: Plan, first_slots: Sequence[int], extensions: Sequence[int]) -> Iterator[Step]:
    """For samplers that don't learn: all first rounds come first, so that they wait for no refill."""
    for start, stop in pairwise([0, *extensions]):
        for bracket in range(start, stop):
            first = first_slots[bracket]
            for slot in range(first, first + plan.brackets[bracket].n_configs):
                yield slot, bracket, 0
        for bracket in range(start, stop):
            first = first_slots[bracket]
            for round_, (before, after) in enumerate(pairwise(plan.brackets[bracket].rounds), 1):
                first += before.n_configs
                for slot in range(first, first + after.n_configs):
                    yield slot, bracket, round_


def imaginary_run(plan: Plan, first_slots: Sequence[int], workers: int) -> Iterator[Step]:
    """The plan, played on imaginary workers with each evaluation lasting its budget.

    A free worker takes the earliest slot that is ready, so appended brackets move no earlier first round.
    """
    ready: list[tuple[int, int, int, int]] = []  # a round's next slot, its end, bracket and round
    running: list[tuple[int, int, int, int, int]] = []  # finish time, slot, the round's end, bracket, round
    unopened = iter(range(len(plan.brackets)))
    now = 0
    while True:
        while len(running) < workers:
            if ready:
                slot, end, bracket, round_ = heapq.heappop(ready)
            elif (bracket := next(unopened, -1)) >= 0:
                slot, round_ = first_slots[bracket], 0
                end = slot + plan.brackets[bracket].n_configs
            else:
                break
            if slot + 1 < end:
                heapq.heappush(ready, (slot + 1, end, bracket, round_))
            budget = plan.brackets[bracket].rounds[round_].budget
            heapq.heappush(running, (now + budget, slot, end, bracket, round_))
            yield slot, bracket, round_
        if not running:
            return
        now = running[0][0]
        while running and running[0][0] == now:
            _, slot, end, bracket, round_ = heapq.heappop(running)
            yield slot, FINISHED, round_
            rounds = plan.brackets[bracket].rounds
            # A round's slots last equally long, so its last slot finishes last.
            if slot + 1 == end and round_ + 1 < len(rounds):
                heapq.heappush(ready, (end, end + rounds[round_ + 1].n_configs, bracket, round_ + 1))
