"""What the tree knows of each parameter.

Of a numeric one, that is 25 good positions on its scale, from 0 to 1. Of a choice, it is the recent ranks of
each option.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate, groupby
from operator import mul
from typing import NamedTuple

from ..._space.nodes import Categorical, Normal, Numeric

SIZE = 25
_MOST_FROM_PRIOR = 15
_START_STEEPNESS = 3.0
_NARROWEST = 0.0003
_GOLDEN = (5**0.5 - 1) / 2

# Entries are ordered by (tier, score), so scores are compared within one tier only.
Key = tuple[int, float]
_GRID, _PRIOR, _INHERITED, _RESULT = range(4)

_DECAY = 0.98
_FINAL_EXPONENT = 8.0
_LEAST = 1e-12
_FORGOTTEN = 1e-3


class Weights(NamedTuple):
    each: tuple[float, ...]
    cuts: tuple[float, ...]  # where each entry's share of [0, 1) ends, but for the last
    effective_size: float


class Archive:
    """A weighted kernel density. ``units`` and ``keys`` are parallel, worst first."""

    __slots__ = ("keys", "mean", "node", "spread", "steepness", "units", "weights", "width")

    has_branches = False

    def __init__(self, node: Numeric, position: int, steepness: float) -> None:
        self.node = node
        self.steepness = steepness
        prior = _prior_units(node)
        grid = [step / (SIZE - len(prior) - 1) for step in range(SIZE - len(prior))]
        self.units = _in_eviction_order(grid, position) + _in_eviction_order(prior, position)
        self.keys: list[Key] = [(_GRID, 0.0)] * len(grid) + [(_PRIOR, 0.0)] * len(prior)
        self._reweigh(_START_STEEPNESS if prior else steepness)

    def add(self, value: float, score: float) -> None:
        """Take in a good result in place of the worst entry, or the oldest of the worst."""
        key = (_RESULT, score)
        place = bisect_right(self.keys, key)
        if not place or not self.node.low <= value <= self.node.high:
            return
        unit = self.node.to_unit(value)
        # A float that comes again was copied from the best config. Repeats would collapse the kernel.
        if self.node.gap or not self._holds_result_at(unit):
            # New lists, as copies of this archive share the old ones.
            self.keys = [*self.keys[1:place], key, *self.keys[place:]]
            self.units = [*self.units[1:place], unit, *self.units[place:]]
            self._reweigh(self.steepness)

    def inherit(self) -> None:
        """Rank the results so far below any to come, whose scores may be on another scale."""
        self.keys = [(min(tier, _INHERITED), score) for tier, score in self.keys]

    @property
    def n_results(self) -> int:
        return sum(tier >= _INHERITED for tier, _ in self.keys)

    def draw(self, pick: float, noise: float) -> float:
        """A value near the entry at ``pick`` in [0, 1), ``noise`` kernel widths away."""
        return self.value_at(self.units[bisect_right(self.weights.cuts, pick)] + noise * self.width)

    def value_at(self, unit: float) -> float:
        """A position out of range is mirrored back in, so that the ends get no extra share."""
        unit %= 2.0
        return self.node.from_unit(2.0 - unit if unit > 1.0 else unit)

    def span(self, deviations: float) -> tuple[float, float]:
        """The values so many standard deviations below and above the mean, within the range."""
        reach = deviations * max(self.spread, _NARROWEST)
        return self.node.from_unit(max(self.mean - reach, 0.0)), self.node.from_unit(
            min(self.mean + reach, 1.0)
        )

    def _holds_result_at(self, unit: float) -> bool:
        return unit in self.units and self.keys[SIZE - 1 - self.units[::-1].index(unit)][0] == _RESULT

    def _reweigh(self, steepness: float) -> None:
        distinct = len(set(self.keys)) == SIZE
        ties = (1,) * SIZE if distinct else tuple(len(list(tied)) for _, tied in groupby(self.keys))
        self.weights = weights = _weights(ties, steepness)
        shares = list(map(mul, weights.each, self.units, strict=False))
        self.mean = sum(shares)
        self.spread = math.sqrt(max(sum(map(mul, shares, self.units, strict=False)) - self.mean**2, 0.0))
        self.width = max(1.06 * self.spread * weights.effective_size**-0.2, _NARROWEST)


@lru_cache(maxsize=1024)
def _weights(ties: tuple[int, ...], steepness: float) -> Weights:
    """Weights that grow exponentially with rank. ``ties`` are the sizes of the groups that share one."""
    raw: list[float] = []
    for count in ties:
        raw += [math.exp(steepness * (len(raw) + (count - 1) / 2) / (SIZE - 1))] * count
    total = sum(raw)
    each = tuple(weight / total for weight in raw)
    return Weights(each, tuple(accumulate(each[:-1])), 1 / sum(map(mul, each, each, strict=False)))


def _in_eviction_order(units: list[float], position: int) -> list[float]:
    """An order that leaves the rest evenly spread as the first ones go. It differs between parameters."""
    order = sorted(range(len(units)), key=lambda step: (step * _GOLDEN + position * 2**0.5) % 1)
    return [units[step] for step in order]


def _prior_units(node: Numeric) -> list[float]:
    prior = node.prior
    count = int(min(node.prior_strength, _MOST_FROM_PRIOR))
    if prior is None:
        return []
    if isinstance(prior, Normal):
        units = [_quantile(node, prior, (i + 0.5) / count) for i in range(count)]
    else:
        units = [node.to_unit(prior[i % len(prior)]) for i in range(count)]
    return [node.to_unit(node.from_unit(min(max(unit, 0.0), 1.0))) for unit in units]


def _quantile(node: Numeric, prior: Normal, share: float) -> float:
    from statistics import NormalDist

    centre = node.to_unit(prior.mean)
    spread = min(node.to_unit(prior.mean + prior.std) - centre, 1e6)
    return centre + spread * NormalDist().inv_cdf(share)


class OptionRanks:
    """Only options with a prior or a recent visit are stored, so long lists stay cheap."""

    __slots__ = ("alpha", "count", "depth", "has_branches", "prior", "strength", "sums", "unit", "visits")

    def __init__(self, node: Categorical, depth: int | None, alpha: float) -> None:
        """``depth`` is the most parameters that one option brings with it; None if it has no branches."""
        self.count = len(node.values)
        self.depth = depth or 0
        self.alpha = alpha
        self.has_branches = depth is not None
        self.prior = {option: share for option, share in enumerate(node.prior or ()) if share}
        self.strength = node.prior_strength
        # Option -> (ranks, visits), in multiples of `unit`. Growing the unit decays them all at once.
        self.sums = dict.fromkeys(self.prior, (0.0, 0.0))
        self.unit = 1.0
        self.visits = 0  # never decayed, so that a prior fades away fully

    def __copy__(self) -> OptionRanks:
        twin = OptionRanks.__new__(OptionRanks)
        for name in self.__slots__:
            setattr(twin, name, getattr(self, name))
        twin.sums = dict(self.sums)
        return twin

    def add(self, chosen: int, rank: float) -> None:
        self.unit = unit = self.unit / _DECAY
        ranks, visits = self.sums.get(chosen, (0.0, 0.0))
        self.sums[chosen] = ranks + rank * unit, visits + unit
        self.visits += 1
        if unit > 100:
            self._forget()

    def _forget(self) -> None:
        unit = self.unit
        self.unit = 1.0
        self.sums = {
            option: (ranks / unit, visits / unit)
            for option, (ranks, visits) in self.sums.items()
            if visits > _FORGOTTEN * unit or option in self.prior
        }

    def probabilities(self, progress: float) -> list[float]:
        """Each option's chance, once ``progress`` (0 to 1) of the trials have been proposed."""
        weights, other = self._weights(progress, 1.0)
        total = sum(weights) + other * (self.count - len(weights))
        stored = dict(zip(self.sums, weights, strict=True))
        return [stored.get(option, other) / total for option in range(self.count)]

    def draw(self, pick: float, progress: float, temp: float) -> int:
        """The option at ``pick`` in [0, 1)."""
        weights, other = self._weights(progress, temp)
        cuts = [0.0, *accumulate(weights)]
        others = self.count - len(weights)
        target = pick * (cuts[-1] + other * others)
        if target < cuts[-1] or not other * others:
            return list(self.sums)[bisect_right(cuts, target, hi=len(weights)) - 1]
        option = min(int((target - cuts[-1]) / other), others - 1)
        for stored in sorted(self.sums):
            option += stored <= option
        return option

    def weigh(self, sums: Iterable[tuple[float, float]], progress: float, unit: float = 1.0) -> list[float]:
        """A weight for each (ranks, visits): the mean rank, pulled towards a half, to a growing power."""
        # Options that bring parameters settle later, so that none is dropped before those are tuned.
        exponent = max(1.0, _FINAL_EXPONENT * progress) / (1 + self.depth)
        alpha = self.alpha * unit
        return [((ranks + 0.5 * alpha) / (visits + alpha)) ** exponent for ranks, visits in sums]

    def _weights(self, progress: float, temp: float) -> tuple[list[float], float]:
        """The weights of the stored options, and that of any other."""
        weights = self.weigh(self.sums.values(), progress, self.unit)
        other = self.weigh([(0.0, 0.0)], progress)[0] if len(weights) < self.count else 0.0
        if self.prior:
            fade = self.strength / (self.strength + self.visits)
            weights = [w * self.prior.get(o, _LEAST) ** fade for o, w in zip(self.sums, weights, strict=True)]
            other *= _LEAST**fade
        if temp != 1:
            top = max([*weights, other]) or 1.0  # a low temperature must not underflow every weight
            weights = [(weight / top) ** (1 / temp) for weight in weights]
            other = (other / top) ** (1 / temp)
        return weights, other
