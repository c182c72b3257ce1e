"""A run's counters. They are updated on the event loop for every event, and read from another thread."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable

from .._model.evaluation import Evaluation, Job
from .._model.limits import Limits
from .._model.plan import Plan
from .._model.result import Result

# A call that has been told to wait counts as retrying for a moment longer, so that the count doesn't flicker.
_RETRY_LINGERS = 1.0

LONG_PAUSE = 60.0  # seconds with nothing running, as between a stop and a resume


class Tally:
    """``incremental`` says that a promoted trial pays only for the added budget."""

    def __init__(self, result: Result, plan: Plan, incremental: bool, limits: Limits) -> None:
        self.plan = plan
        self.limits = limits
        # So its brackets can be counted on.
        self.is_fixed = plan.allowance is None and not (plan.is_open_ended or plan.race_args)
        self.total_budget = plan.allowance and plan.allowance.total_budget
        self.done = self.failed = self.spent = 0
        self.cost = result.cost
        self.best: Evaluation | None = None  # or the nearest miss
        self.brackets: dict[int, list[int]] = {}  # those under way, with the evaluations done in each round
        self._incremental = plan.allowance.incremental if plan.allowance else incremental
        self.goal = result.goal
        self.front: list[Evaluation] = []
        self._n_configs = result.space.size
        self._n_trials = 0
        self._reached: dict[int, int] = {}  # the budget, by trial id
        self._top = plan.max_budget
        self._running: set[int] = set()  # slots; a job that was voided starts again
        self._retrying: dict[int, float] = {}
        self._planned = Counter[int]()  # evaluations by price, which is the budget that each one spends
        self._counts = defaultdict[int, int](int)
        self._seconds = defaultdict[int, float](float)
        for bracket, repeats in Counter(plan.brackets if self.is_fixed else ()).items():
            self.total_budget = (self.total_budget or 0) + repeats * bracket.total_budget(incremental)
            for round_, (n, _) in enumerate(bracket.rounds):
                self._planned[bracket.price(round_, incremental)] += repeats * n
        self._keeps_front = False
        for evaluation in result.evaluations:
            self.add(evaluation)
        if self.goal.has_front:
            self._keeps_front = True
            self.front = self.goal.front(e for e in result.evaluations if e.budget == self._top)

    def share(self, elapsed: float) -> float | None:
        """How far the run is toward whatever will end it first. None if only Ctrl-C or a target will."""
        ends = [
            (self.spent, self.total_budget),
            (self._n_trials, self._n_configs if self.plan.is_open_ended else None),
            (elapsed, self.limits.max_time),
            (self.cost, self.limits.max_cost),
        ]
        return max((min(done / end, 1.0) for done, end in ends if end and end < math.inf), default=None)

    @property
    def running(self) -> int:
        return len(self._running)

    @property
    def busy(self) -> float:
        """The evaluations' durations, summed."""
        return sum(self._seconds.copy().values())

    @property
    def retrying(self) -> int:
        now = time.monotonic()
        return sum(until > now for until in self._retrying.copy().values())

    def start(self, job: Job) -> None:
        self._running.add(job.slot)
        if self._is_planned(job.bracket) and job.bracket not in self.brackets:
            self._open(job.bracket)

    def retry(self, slot: int, delay: float) -> None:
        self._retrying[slot] = max(self._retrying.get(slot, 0), time.monotonic() + delay + _RETRY_LINGERS)

    def add(self, e: Evaluation) -> None:
        price = e.budget - self._reached.pop(e.trial_id, 0)
        if self._incremental and e.budget < self._top:
            self._reached[e.trial_id] = e.budget
        self.done += 1
        self._n_trials += e.trial_id == e.slot
        self._running.discard(e.slot)
        self.spent += price
        self._counts[price] += 1
        self._seconds[price] += e.finished - e.started
        if self._is_planned(e.bracket):
            counts = self.brackets.get(e.bracket) or self._open(e.bracket)
            counts[e.round] += 1
            if sum(counts) == self.plan.brackets[e.bracket].n_evaluations:
                del self.brackets[e.bracket]
        if self._retrying:
            self._retrying.pop(e.slot, None)
        if e.score is None:
            self.failed += 1
        elif (best := self.best) is None or (
            e.budget >= best.budget and self.goal.rank(e) < self.goal.rank(best)
        ):
            self.best = e
        if self._keeps_front and e.feasible and e.budget == self._top:
            self.front = self.goal.front([*self.front, e])

    def work_left(self) -> float | None:
        """Seconds of evaluation to go. A price that has not been timed yet is scaled from the nearest one."""
        counts = self._counts.copy()
        means = {
            price: seconds / counts[price]
            for price, seconds in self._seconds.copy().items()
            if price in counts and price > 0  # a damaged checkpoint may repeat a trial's budget
        }
        if not means:
            return None
        if not self.is_fixed:
            share = self.share(elapsed=0.0)
            return self.busy * (1 - share) / share if share else None
        left = 0.0
        for price, planned in self._planned.items():
            nearest = min(means, key=lambda timed: max(timed / price, price / timed))
            left += max(planned - counts.get(price, 0), 0) * means[nearest] * price / nearest
        return left

    def _is_planned(self, bracket: int) -> bool:
        return self.is_fixed and bracket < len(self.plan.brackets)

    def _open(self, bracket: int) -> list[int]:
        counts = self.brackets[bracket] = [0] * len(self.plan.brackets[bracket].rounds)
        return counts


def active_seconds(evaluations: Iterable[Evaluation]) -> float:
    """From the first start to the last end, with long pauses left out."""
    total = 0.0
    reached = float("-inf")
    for started, finished in sorted((e.started, e.finished) for e in evaluations):
        if finished > reached:
            total += finished - (started if started - reached > LONG_PAUSE else reached)
            reached = finished
    return total
