"""Keeps candidates in the allowed region. An optimum often lies on its edge, so others are moved there."""

import random
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from ..._space.region import Region
from ..._space.space import Point
from .encoding import Encoding
from .linalg import Array

_MOST_MIXED = 8


class Boundary:
    """``anchors`` are points to set out from, which are allowed unless ``valid`` has been edited since."""

    def __init__(
        self, encoding: Encoding, region: Region, anchors: Sequence[Point], rng: np.random.Generator
    ) -> None:
        self._encoding = encoding
        self._region = region
        self._rng = rng
        self._random = random.Random(rng.random())
        self._anchors = list(anchors) or [region.draw(self._random)]
        self.inner = self._allowed(self._mixtures(encoding.rows(self._anchors), 24))
        self._starts = self.inner or self._anchors

    def inside(self, rows: Array) -> list[Point]:
        """Each row's point if it is allowed, or else one on the way to it. A few may be left out."""
        region = self._region
        points = (
            point if region.allows(point) else region.approach(self._start(), point, self._random)
            for point in map(self._encoding.point, rows.tolist())
        )
        return [point for point in points if point is not None]

    def best(self, rows: Array, promise: Callable[[Array], Array], count: int) -> list[Point]:
        """The ``count`` most promising rows, moved inside, and as many more that are inside already."""
        ranked = rows[np.argsort(-promise(rows), kind="stable")]
        points = map(self._encoding.point, ranked[count:].tolist())
        return [*self.inside(ranked[:count]), *islice(filter(self._region.allows, points), count)]

    def _start(self) -> Point:
        return self._random.choice(self._starts if self._random.random() < 0.8 else self._anchors)

    def _allowed(self, rows: Array) -> list[Point]:
        return list(filter(self._region.allows, map(self._encoding.point, rows.tolist())))

    def _mixtures(self, rows: Array, count: int) -> Array:
        """Means of a few rows each. From one on the edge there is no way on, and these are further in."""
        picked = rows[self._rng.integers(len(rows), size=(count, _MOST_MIXED))]
        weights = self._rng.random((count, _MOST_MIXED, 1)) ** 3 * ~np.isnan(picked) + 1e-12
        means = (np.nan_to_num(picked, nan=0.5) * weights).sum(axis=1) / weights.sum(axis=1)
        return self._encoding.settle(np.where(self._encoding.ordered, means, np.nan_to_num(picked[:, 0])))
