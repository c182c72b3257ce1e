"""What the models are shown when there are other objectives, or requirements.

A limit is kept to in two ways. Usually its *slack* has a model of its own, which gives the chance that a
config is feasible. That alone can stay among quick, poor configs. So while few trials miss, cheap ones are
*lenient*: a miss only counts mildly against each objective, and the search comes in from outside.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..._model.evaluation import Evaluation
from ..._model.goal import Bound, Goal
from ..._model.scales import TYPICAL, log_shift
from .._merits import Merits
from .evidence import Evidence
from .linalg import Array

_WARP = 1.0  # milder than for a plain score, as the best score is often not a feasible one
_FENCE = 4.0  # in typical gaps from the best; a loss further behind is no worse, which tames heavy tails

_PENALTY = 0.5  # in typical gaps too, for missing by a factor of e
_STRICT_EVERY = 4  # one trial in so many is never lenient
_LATEST = 8
_MOST_MISSES = 6  # among the latest
_NEAR_ZERO = 0.1  # of a limit; it keeps the logarithms of far smaller values together


class Metrics:
    def __init__(self, goal: Goal, top: int) -> None:
        self.n_objectives = max(1, len(goal.objectives))
        self._goal = goal
        self._top = top
        self._merits = Merits(goal, top)
        self._powers: list[tuple[float, ...] | None] = [None]  # by the size of the history

    def added(self, evidence: Evidence, evaluations: Sequence[Evaluation], earlier: bool) -> Evidence:
        """The warm start comes first, and then the history in order. The merits only choose what is shown."""
        goal = self._goal
        table = np.full((len(evaluations), 1 + self.n_objectives + len(goal.bounds)), np.nan)
        for row, e in zip(table, evaluations, strict=True):
            if e.score is not None:
                row[:] = self._merits.of(e), *goal.losses(e), *(goal.value(e, b.name) for b in goal.bounds)
            self._powers[len(self._powers) - earlier :] = [self._merits.growth.powers]
        return evidence._replace(merits=table[:, 0], metrics=np.clip(table[:, 1:], -1e100, 1e100))

    def may_be_lenient(self, seen: Evidence, size: int) -> bool:
        if not self._goal.bounds or size % _STRICT_EVERY == _STRICT_EVERY - 1:
            return False
        latest = seen.take(slice(-_LATEST, None)).succeeded()
        return int(np.count_nonzero(self._misses(latest, size))) <= _MOST_MISSES

    def values(self, evidence: Evidence, size: int, objective: int, is_lenient: bool) -> Array:
        """Higher is better. It goes by what was known when the history had that ``size``."""
        if not len(losses := evidence.metrics[:, objective]):
            return losses
        kinds = evidence.levels[:, 0] + 1000 * evidence.levels[:, 1]
        groups = [kinds == kind for kind in sorted(set(kinds.tolist()))]
        main = max(groups, key=np.count_nonzero)
        if objective and (shift := log_shift(losses[main][:TYPICAL].tolist())):
            losses = np.log(losses.clip(0) + shift)
        best = losses[main].min()
        gaps = (losses - best) / (np.median(losses[main][:TYPICAL]) - best or np.ptp(losses[main]) or 1)
        if is_lenient:
            gaps += _PENALTY * self._misses(evidence, size)
        if not self._goal.has_front:
            return evidence._replace(merits=-gaps).values(_WARP)
        for members in groups:
            behind = gaps[members] - gaps[members].min()
            gaps[members] += _FENCE * np.tanh(behind / _FENCE) - behind
        return -gaps

    def slack(self, evidence: Evidence, size: int, bound: int) -> Array:
        """How far inside the bound each is likely to be at the top budget."""
        shortfalls = (math.log(self._top, 3) - evidence.levels[:, 0]).clip(0)
        power = powers[bound] if (powers := self._powers[size]) else 0.0
        values = evidence.metrics[:, self.n_objectives + bound] * 3 ** (power * shortfalls)
        return _slack(self._goal.bounds[bound], values) if len(values) else values

    def _misses(self, evidence: Evidence, size: int) -> Array:
        slacks = [self.slack(evidence, size, bound) for bound in range(len(self._goal.bounds))]
        return np.maximum(-np.array(slacks), 0).sum(axis=0)


def _slack(bound: Bound, values: Array) -> Array:
    """By the logarithm of each one's ratio to the nearer limit, or else in typical distances."""
    ends = [(side, end) for side, end in ((1, bound.low), (-1, bound.high)) if end is not None]
    if values.min() >= 0 and all(end > 0 for _, end in ends):
        slacks = [
            side * (np.log(values + _NEAR_ZERO * end) - math.log(end * (1 + _NEAR_ZERO)))
            for side, end in ends
        ]
    else:
        typical = np.abs(values - np.median(values)).mean() or 1
        slacks = [side * np.arcsinh((values - end) / typical) for side, end in ends]
    return np.min(slacks, axis=0)
