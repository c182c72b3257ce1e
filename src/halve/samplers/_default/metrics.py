"""What the models are shown when there are other objectives, or requirements.

A metric that is likely to break its limit at the top budget counts against every objective, by how far it
misses. A search that was kept inside the limits stays among cheap, poor configs.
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

# Penalties are in typical gaps too, for missing by a factor of e.
_LEAST_PENALTY = 0.5
_MOST_PENALTY = 8.0
_NEAR_MISS = 0.1
_LATEST = 24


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

    def values(self, evidence: Evidence, size: int, objective: int) -> Array:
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
        misses = self._misses(evidence, size)
        gaps += _penalty(gaps[main], misses[main]) * misses
        if not self._goal.has_front:
            return evidence._replace(merits=-gaps).values(_WARP)
        for members in groups:
            behind = gaps[members] - gaps[members].min()
            gaps[members] += _FENCE * np.tanh(behind / _FENCE) - behind
        return -gaps  # type: ignore[no-any-return]

    def _misses(self, evidence: Evidence, size: int) -> Array:
        bounds = self._goal.bounds
        shortfalls = (math.log(self._top, 3) - evidence.levels[:, 0]).clip(0)
        powers = self._powers[size] or (0.0,) * len(bounds)
        misses = np.zeros(len(shortfalls))
        for bound, power, values in zip(bounds, powers, evidence.metrics.T[self.n_objectives :], strict=True):
            misses += _outside(bound, values * 3 ** (power * shortfalls))
        return misses


def _outside(bound: Bound, values: Array) -> Array:
    """By the logarithm of each one's ratio to the limit, or else in typical distances."""
    nearest = np.clip(values, bound.low, bound.high)
    if values.min() > 0 and nearest.min() > 0:
        return np.abs(np.log(values) - np.log(nearest))  # type: ignore[no-any-return]
    typical = np.abs(values - np.median(values)).mean() or 1
    return np.log1p(np.abs(values - nearest) / typical)  # type: ignore[no-any-return]


def _penalty(gaps: Array, misses: Array) -> float:
    """A mild one lets the search find its way in from outside. It rises if the latest trials stay there."""
    needed = _MOST_PENALTY
    if not misses.all():  # twice what puts the misses behind the best feasible result
        needed = 2 * ((gaps[misses == 0].min() - gaps) / (misses + _NEAR_MISS)).max()
    urgency = max(0, 2 * np.count_nonzero(misses[-_LATEST:]) / _LATEST - 1) ** 2
    return float(np.clip(needed * urgency, _LEAST_PENALTY, _MOST_PENALTY))
