"""What the tree knows of a numeric parameter: 25 good positions on its scale, from 0 to 1."""

import math
from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate, groupby
from operator import mul
from typing import NamedTuple

from ..._values.nodes import Normal, Numeric

SIZE = 25
_MOST_FROM_PRIOR = 15
_START_STEEPNESS = 3.0
_NARROWEST = 0.0003
_GOLDEN = (5**0.5 - 1) / 2

# Entries are ordered by (tier, score), so scores are compared within one tier only.
Key = tuple[int, float]
_GRID, _PRIOR, _INHERITED, _RESULT = range(4)


class Weights(NamedTuple):
    each: tuple[float, ...]
    cuts: tuple[float, ...]  # where each entry's share of [0, 1) ends, but for the last
    effective_size: float


class Archive:
    """A weighted kernel density. ``units`` and ``keys`` are parallel, worst first."""

    __slots__ = ("keys", "mean", "narrowest", "node", "spread", "steepness", "units", "weights", "width")

    def __init__(self, node: Numeric, position: int, steepness: float) -> None:
        self.node, self.steepness, self.narrowest = node, steepness, _NARROWEST
        prior = _prior_units(node)
        grid = _grid_units(SIZE - len(prior), position)
        self.units = grid + prior
        self.keys: list[Key] = [(_GRID, 0.0)] * len(grid) + [(_PRIOR, 0.0)] * len(prior)
        self._reweigh(_START_STEEPNESS if prior else steepness)

    def add(self, value: float, score: float) -> None:
        """Take in a good result in place of the worst entry, or the oldest of the worst."""
        key = (_RESULT, score)
        place = bisect_right(self.keys, key)
        if place and self.node.low <= value <= self.node.high:
            # New lists, as copies of this archive share the old ones.
            self.keys = [*self.keys[1:place], key, *self.keys[place:]]
            self.units = [*self.units[1:place], self.node.to_unit(value), *self.units[place:]]
            self._reweigh(self.steepness)

    def inherit(self) -> None:
        """Rank the results so far below any to come, whose scores may be on another scale."""
        self.keys = [(min(tier, _INHERITED), score) for tier, score in self.keys]

    @property
    def n_results(self) -> int:
        return sum(tier >= _INHERITED for tier, _ in self.keys)

    def draw(self, pick: float, noise: float) -> float:
        """A value near the entry at ``pick`` in [0, 1), ``noise`` kernel widths away."""
        unit = (self.units[bisect_right(self.weights.cuts, pick)] + noise * self.width) % 2.0
        return self.node.from_unit(2.0 - unit if unit > 1.0 else unit)  # mirrored, so ends get no extra share

    def _reweigh(self, steepness: float) -> None:
        distinct = len(set(self.keys)) == SIZE
        ties = (1,) * SIZE if distinct else tuple(len(list(tied)) for _, tied in groupby(self.keys))
        self.weights = weights = _weights(ties, steepness)
        shares = list(map(mul, weights.each, self.units))
        self.mean = sum(shares)
        self.spread = math.sqrt(max(sum(map(mul, shares, self.units)) - self.mean**2, 0.0))
        self.width = max(1.06 * self.spread * weights.effective_size**-0.2, self.narrowest)


@lru_cache(maxsize=1024)
def _weights(ties: tuple[int, ...], steepness: float) -> Weights:
    """Weights that grow exponentially with rank. ``ties`` are the sizes of the groups that share one."""
    raw: list[float] = []
    for count in ties:
        raw += [math.exp(steepness * (len(raw) + (count - 1) / 2) / (SIZE - 1))] * count
    total = sum(raw)
    each = tuple(weight / total for weight in raw)
    return Weights(each, tuple(accumulate(each[:-1])), 1 / sum(map(mul, each, each)))


def _grid_units(count: int, position: int) -> list[float]:
    """Evenly spaced positions, in an order that keeps the rest even as the first ones are evicted."""
    order = sorted(range(count), key=lambda step: (step * _GOLDEN + position * 2**0.5) % 1)
    return [step / (count - 1) for step in order]


def _prior_units(node: Numeric) -> list[float]:
    prior, count = node.prior, int(min(node.prior_strength, _MOST_FROM_PRIOR))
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
