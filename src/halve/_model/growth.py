"""What a required metric, such as time or size, is likely to be at the top budget."""

import math
from collections import deque
from collections.abc import Sequence
from statistics import fmean

from .evaluation import Evaluation
from .goal import Bound, Goal

_LATEST = 8  # trials; they are the most like those to come
_RECENCY = 1.5  # how much more each counts than the one before
_STEEPEST = 3.0
_HOPE = 0.7  # in deviations of the power


class Growth:
    """Each bound's metric is taken to be a power of the budget, which is learnt from trials that went on."""

    def __init__(self, goal: Goal) -> None:
        self._goal = goal
        self._seen = [deque[tuple[float, float]](maxlen=_LATEST) for _ in goal.bounds]

    @property
    def powers(self) -> tuple[float, ...] | None:
        """None until a trial has been seen at two budgets. A mean over examples does not grow."""
        if self._goal.per_example:
            return (0.0,) * len(self._seen)
        return (
            tuple(map(_hopeful_power, self._seen, self._goal.bounds, strict=True))
            if all(self._seen)
            else None
        )

    def learn(self, success: Evaluation) -> None:
        for bound, seen in zip(self._goal.bounds, self._seen, strict=True):
            if (earlier := self._earlier(success, bound.name)) is not None:
                budget, before = earlier
                after = self._goal.value(success, bound.name)
                ratio = (math.log(after) - math.log(before)) if min(before, after) > 0 else 0.0
                power = min(max(ratio / math.log(success.budget / budget), -_STEEPEST), _STEEPEST)
                seen.append((power, _nearness(after, bound)))

    def _earlier(self, success: Evaluation, name: str) -> tuple[int, float] | None:
        if (previous := success.previous) is not None and previous.score is not None:
            return previous.budget, self._goal.value(previous, name)
        if name != "cost" and success.reports and 0 < (first := success.reports[0]).step < success.budget:
            value = first.score if name == self._goal.score_name else first.metrics.get(name)
            return (first.step, value) if isinstance(value, int | float) and abs(value) < 1e308 else None
        return None


def _nearness(value: float, bound: Bound) -> float:
    """Slow configs may grow otherwise than quick ones, and it matters only for those near a limit."""
    gaps = (
        abs(math.log(value / end)) for end in (bound.low, bound.high) if end and 1e-100 < value / end < 1e100
    )
    return (0.2 + min(gaps, default=1e3)) ** -2


def _hopeful_power(seen: Sequence[tuple[float, float]], bound: Bound) -> float:
    """Where trials disagree, one that may just fit is worth its chance."""
    weights = [nearness * _RECENCY**number for number, (_, nearness) in enumerate(seen)]
    powers = [power for power, _ in seen]
    mean = fmean(powers, weights)
    doubt = (
        math.sqrt(fmean([(power - mean) ** 2 for power in powers], weights))
        if len(seen) > 1
        else abs(mean) / 8
    )
    return mean + _HOPE * doubt * ((bound.low is not None) - (bound.high is not None))


def projected(goal: Goal, success: Evaluation, powers: Sequence[float], top: int) -> list[float]:
    """Each bound's metric at the top budget. A trial that has ended grows no more."""
    factor = 1.0 if success.reached is not None else top / success.budget
    pairs = zip(goal.bounds, powers, strict=True)
    return [goal.value(success, bound.name) * factor**power for bound, power in pairs]


def likely_violation(goal: Goal, success: Evaluation, powers: Sequence[float] | None, top: int) -> float:
    if powers is None:
        return success.violation
    pairs = zip(goal.bounds, projected(goal, success, powers, top), strict=True)
    return sum(bound.excess(value) for bound, value in pairs)
