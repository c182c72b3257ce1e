"""The evaluations that a model is shown, and the scale on which it sees their scores."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._model.evaluation import Evaluation
from ..._model.goal import Goal
from .encoding import Encoding
from .linalg import Array

_HUGE = 1e300  # differences of scores must not overflow
_FENCE = 7.4  # a score further behind than this many median gaps is no worse, which tames heavy tails


class Evidence(NamedTuple):
    rows: Array
    levels: Array  # as in `Sites`
    merits: Array  # scores, signed so that higher is better; NaN for a failure
    metrics: Array  # if the score alone does not decide: each objective's loss, then each bound's metric

    @classmethod
    def of(
        cls, evaluations: Sequence[Evaluation], encoding: Encoding, goal: Goal, earlier: bool = False
    ) -> Evidence:
        return cls(
            encoding.rows([e.point for e in evaluations]),
            levels([e.budget for e in evaluations], earlier),
            np.array([merit(e, goal) for e in evaluations]),
            np.empty((len(evaluations), 0)),
        )

    def take(self, which: Array | slice) -> Evidence:
        return Evidence(self.rows[which], self.levels[which], self.merits[which], self.metrics[which])

    def join(self, *others: Evidence) -> Evidence:
        return Evidence(*map(np.concatenate, zip(self, *others, strict=True)))

    def succeeded(self) -> Evidence:
        return self.take(~np.isnan(self.merits))

    def thinned(self, most: int) -> Evidence:
        return (
            self if len(self.merits) <= most else self.take(selection(self.levels[:, 0], self.merits, most))
        )

    def values(self, warp: float) -> Array:
        """The merits on a scale that spreads out the best and bunches up the worst."""
        values = np.zeros(len(self.merits))
        typical = 0.0
        for source in (self.levels[:, 1] == 1, self.levels[:, 1] == 0):
            gaps = _gaps(self.levels[source, 0], self.merits[source])
            if len(behind := np.sort(gaps[gaps > 0])):
                # After a warm start all scores are good ones, so the earlier scale is used if plausible.
                median = float(behind[(len(behind) - 1) // 2])
                typical = min(max(typical, median), 10 * median)
                values[source] = -np.log1p(np.minimum(gaps, typical * _FENCE) / typical / warp)
        return values


def _gaps(budgets: Array, merits: Array) -> Array:
    """How far each is behind the best at its own budget."""
    gaps = -merits
    for budget in set(budgets.tolist()):
        gaps[budgets == budget] -= gaps[budgets == budget].min()
    return gaps


def levels(budgets: Sequence[float], earlier: bool = False) -> Array:
    return np.array([(math.log(max(budget, 1e-9), 3), earlier) for budget in budgets]).reshape(-1, 2)


def merit(evaluation: Evaluation, goal: Goal) -> float:
    if (score := evaluation.score) is None:
        return math.nan
    return min(max(-goal.loss(score), -_HUGE), _HUGE)


def selection(budgets: Array, merits: Array, most: int) -> Array:
    """The positions of the best at each budget, of the latest, and of an even sample of the rest."""
    count = len(merits)
    if count <= most:
        return np.arange(count)
    standing = np.empty(count)
    for budget in set(budgets.tolist()):
        members = np.flatnonzero(budgets == budget)
        best_first = members[np.argsort(-merits[members], kind="stable")]
        standing[best_first] = np.arange(len(members)) / math.sqrt(len(members))
    kept = np.zeros(count, bool)
    kept[np.argsort(standing, kind="stable")[: most * 2 // 5]] = True
    kept[count - most // 4 :] = True
    rest = np.flatnonzero(~kept)
    kept[rest[np.linspace(0, len(rest) - 1, most - kept.sum()).astype(int)]] = True
    return np.flatnonzero(kept)
