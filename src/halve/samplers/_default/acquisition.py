"""Finding the config that promises the most."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from .encoding import Encoding
from .linalg import Array

_Z = np.linspace(-8, 8, 801)
_LOG_GAIN = np.log([z * math.erfc(-z / 2**0.5) / 2 + math.exp(-z * z / 2) / math.tau**0.5 for z in _Z])


def log_improvement(lead: Array, deviation: Array) -> Array:
    """The logarithm of the expected improvement of a normal variable whose mean is ``lead`` ahead."""
    z = lead / deviation
    beyond = np.log(np.maximum(z / 8, 1)) - np.maximum(z * np.minimum(z, 0) - 64, 0) / 2
    return np.log(deviation) + np.interp(z, _Z, _LOG_GAIN) + beyond


def neighbours(
    encoding: Encoding, rng: np.random.Generator, parents: Array, count: int, reach: Array | float
) -> Array:
    """Rows that differ from one of ``parents`` on some of their axes, by about ``reach``."""
    rows = parents[np.arange(count) % len(parents)]
    n_axes = rows.shape[1]
    fresh, draws, sizes = rng.random(rows.shape), rng.random(rows.shape), rng.random((2, count, 1))
    inactive = np.isnan(rows)
    draws[inactive] = 1.0
    changed = draws <= np.maximum(draws.min(axis=1, keepdims=True), sizes[0] * min(1.0, 12 / n_axes))
    steps = rng.standard_normal(rows.shape) * np.maximum(reach * 4 ** (sizes[1] - 0.5), 0.7 / encoding.cells)
    redrawn = inactive | (changed & ~encoding.ordered)
    return encoding.settle(np.where(redrawn, fresh, rows + steps * changed))


def ranked(
    encoding: Encoding,
    rng: np.random.Generator,
    promise: Callable[[Array], Array],
    starts: Array,
    reaches: Iterable[Array | float],
    count: int,
) -> Array:
    """``starts`` and the rows met by climbing from the best of them, the most promising first."""
    rows, values = starts, promise(starts)
    for reach in reaches:
        moved = neighbours(encoding, rng, rows[np.argsort(-values, kind="stable")[:5]], count, reach)
        rows, values = np.concatenate([rows, moved]), np.concatenate([values, promise(moved)])
    return rows[np.argsort(-values, kind="stable")]
