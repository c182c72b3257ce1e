"""Whether scores at a low budget predict those at a higher one."""

import math
from typing import NamedTuple

import numpy as np

from .._model.result import Result
from .._util.text import number
from ._frame import Array, Frame

_FEWEST = 4
_WEAK = 0.3
_GOOD = 0.6


class RankCorrelation(NamedTuple):
    """Spearman's ``rho`` over the ``n`` trials scored at both budgets, with its 95% confidence interval.

    Only promoted trials have both scores, and they are alike, so it understates what a round tells.
    """

    low_budget: float
    high_budget: float
    n: int
    rho: float
    interval: tuple[float, float]


def rank_correlations(result: Result) -> list[RankCorrelation]:
    """One for each step of promotion, lowest first. Steps with under 4 trials, or only ties, are left out."""
    return correlations_of(Frame(result))


def first_round_verdict(result: Result) -> str:
    """A plain sentence on whether the lowest budget is enough to choose by."""
    frame = Frame(result)
    return verdict_of(frame, correlations_of(frame))


def correlations_of(frame: Frame) -> list[RankCorrelation]:
    before = np.flatnonzero(frame.ok & (frame.following >= 0) & frame.ok[frame.following])
    after = frame.following[before]
    lows = frame.budget[before]
    highs = frame.budget[after]
    found = []
    for low, high in sorted(set(zip(lows.tolist(), highs.tolist(), strict=True))):
        chosen = (lows == low) & (highs == high)
        x = _ranks(frame.score[before[chosen]])
        y = _ranks(frame.score[after[chosen]])
        if len(x) >= _FEWEST and np.ptp(x) and np.ptp(y):
            rho = float(np.corrcoef(x, y)[0, 1])
            found.append(RankCorrelation(as_int(low), as_int(high), len(x), rho, _interval(rho, len(x))))
    return found


def _ranks(values: Array) -> Array:
    """Ties share their mean rank."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[inverse])


def as_int(budget: float) -> float:
    return int(budget) if budget == int(budget) else budget


def _interval(rho: float, n: int) -> tuple[float, float]:
    """Fisher's transform, with Bonett and Wright's variance for ranks."""
    nearest = 1 - 12 / (n**3 - n)  # one swap of neighbours from a perfect order, whose transform is infinite
    centre = math.atanh(max(-nearest, min(rho, nearest)))
    margin = 1.96 * math.sqrt((1 + rho**2 / 2) / (n - 3))
    return min(math.tanh(centre - margin), rho), max(math.tanh(centre + margin), rho)


def verdict_of(frame: Frame, correlations: list[RankCorrelation]) -> str:
    if not (frame.following >= 0).any():
        return "No trial has been evaluated at two budgets, so there are no rounds to compare."
    lowest = frame.budget[frame.following >= 0].min()
    subject = f"The first round (budget {number(as_int(lowest))})"
    advice = "Try a higher min_budget."
    scores = frame.score[frame.ok & (frame.budget == lowest)]
    if len(scores) >= _FEWEST and not np.ptp(scores):
        return f"{subject} is too cheap to predict anything: every trial got the same score. {advice}"
    first = max((c for c in correlations if c.low_budget == lowest), key=lambda c: c.n, default=None)
    if first is None:
        return f"{subject} has too few promoted trials with different scores to tell what it predicts."
    evidence = f"rank correlation {first.rho:.2f} with budget {number(first.high_budget)}"
    evidence += f", over {first.n:,} promoted trials"
    if first.rho < _WEAK and first.interval[1] < _GOOD:
        return (
            f"{subject} looks too cheap to predict which of the better trials will win: {evidence}. {advice}"
        )
    if first.interval[0] <= 0:
        return f"{subject} has too few promoted trials to tell what it predicts: {evidence}."
    return f"{subject} predicts the next {'well' if round(first.rho, 2) >= _GOOD else 'in part'}: {evidence}."
