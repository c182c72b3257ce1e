"""How the challengers' scores differ from the leader's, example by example, and how noisy that is.

A difference is the challenger's true gap, plus a multiple of the leader's luck on that example, plus noise of
its own. All challengers share the luck, so together they reveal it. A near copy of the leader has
little of either.
"""

from collections.abc import Sequence

import numpy as np

from ...samplers._default.linalg import Array

_POOLED_EXAMPLES = 80  # the weight of the pooled variance in each challenger's own
_LEAST_OWN_SHARE = 0.25  # of the variance of a difference
_RARE_EVENTS = 0.75  # times a gap, the least variance that rare events would need in order to close it
_DOUBTFUL_EXAMPLES = 30  # a gap seen on this many counts half for that
_LUCKY_EXAMPLES = 30  # the leader's own variance counts half when it has seen this many
_DEEPEST_FALL = 10
_LARGEST_TOLERANCE = 1e6  # anything more decides the same, and could overflow


class Differences:
    """Each challenger's scores less the leader's, end to end, in units of a typical difference.

    The unit is 1 for scores of 0 and 1. ``tolerance`` is in the same unit.
    """

    def __init__(self, leader: Array, challengers: Sequence[Array], tolerance: float) -> None:
        self.counts = np.array([len(scores) for scores in challengers])
        self._starts = self.counts.cumsum() - self.counts
        self.examples = np.arange(self.counts.sum()) - self.each(self._starts)
        halves = np.concatenate(challengers) / 2 - leader[self.examples] / 2  # these can't overflow
        # If all have agreed so far, go by the range of the scores. If they are constant, take it to be 1.
        largest = float(np.abs(halves).max() or np.ptp(leader / 2) or 0.5)
        values = halves / largest
        unit = float((values * values).sum() / np.abs(values).sum()) if values.any() else 1.0
        self.values = values / unit
        self.sums = self.by_challenger(self.values)
        # How far one example could fall: to the worst score so far, or by the whole of the leader's mean.
        mean = float((leader / 2 / len(leader)).sum())
        worst = min(float(scores.min()) for scores in (leader, *challengers)) / 2
        self.fall = min(max(mean - worst, abs(mean)) / largest / unit, _DEEPEST_FALL)
        self.n_leader = len(leader)
        self.tolerance = min(tolerance / 2 / largest / unit, _LARGEST_TOLERANCE)

    def each(self, by_challenger: Array) -> Array:
        return np.repeat(by_challenger, self.counts)

    def by_challenger(self, values: Array) -> Array:
        return np.add.reduceat(values, self._starts)

    def by_example(self, values: Array) -> Array:
        return np.bincount(self.examples, values)


class Noise:
    """Each challenger's ``loading`` on the leader's luck, which has variance 1, and its own ``variance``.

    ``pooled`` is the whole variance of a difference, over all challengers.
    """

    def __init__(self, differences: Differences) -> None:
        counts = differences.counts
        centred = differences.values - differences.each(differences.sums / counts)
        squares = differences.by_challenger(centred * centred)
        self.pooled = _pooled_variance(differences, centred)
        freedom = counts - 1 + _POOLED_EXAMPLES
        whole = (squares + _POOLED_EXAMPLES * self.pooled) / freedom

        # One step of EM for a factor model, from an even split between luck and own noise.
        doubt = 1 / (1 + np.bincount(differences.examples))
        luck = doubt * differences.by_example(centred / differences.each(np.sqrt(whole / 2)))
        products = differences.by_challenger(centred * luck[differences.examples])
        products += _POOLED_EXAMPLES * np.sqrt(self.pooled / 2)
        self.loading = products / (np.cumsum(luck * luck + doubt)[counts - 1] + _POOLED_EXAMPLES)
        own = np.maximum(whole - self.loading * products / freedom, _LEAST_OWN_SHARE * whole)

        # A run of failures has no variance, but is weak evidence where successes are rare.
        gap = differences.tolerance + np.maximum(-differences.sums, 0) / (counts + _DOUBTFUL_EXAMPLES)
        self.variance = np.maximum(own, _RARE_EVENTS * gap) * (1 + 1 / counts)  # short means have long tails


def _pooled_variance(differences: Differences, centred: Array) -> float:
    squares = (centred * centred).sum()
    freedom = (differences.counts - 1).sum()
    pooled = (squares + 1) / (freedom + 1)  # as if one more difference had been seen

    # An early leader was picked for a run of high scores, which hides its noise. Take it to be like the rest.
    present = np.bincount(differences.examples)
    shared = (differences.by_example(centred) ** 2 / present).sum()
    own = (squares - shared) / (freedom - len(present) + 2)
    hidden = max(0, 2 * own - pooled) * _LUCKY_EXAMPLES / (_LUCKY_EXAMPLES + len(present))
    return float(max(pooled + hidden, 2 * _RARE_EVENTS * differences.tolerance))
