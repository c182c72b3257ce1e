"""Finding the configs that promise the most."""

import math

import numpy as np

from .encoding import Encoding
from .linalg import Array
from .process import Posterior

_Z = np.linspace(-8, 8, 801)
_DENSITY = np.exp(-_Z * _Z / 2) / math.sqrt(math.tau)
_BELOW = np.array([math.erfc(-z / math.sqrt(2)) / 2 for z in _Z])
_LOG_GAIN = np.log(_Z * _BELOW + _DENSITY)
_WORTH_OF_DOUBT = _DENSITY / _BELOW  # what a unit of deviation adds to the gain, in units of the mean

_CLIMBING_STEPS = 10
_MOST_CHANGED = 6  # axes, on average


def log_improvement(lead: Array, deviation: Array) -> Array:
    """The logarithm of the expected improvement of a normal variable whose mean is ``lead`` ahead."""
    z = lead / deviation
    beyond: Array = np.log(np.maximum(z / 8, 1)) - np.maximum(z * np.minimum(z, 0) - 64, 0) / 2
    beyond += np.log(deviation) + np.interp(z, _Z, _LOG_GAIN)
    return beyond


def climbed(encoding: Encoding, model: Posterior, rows: Array, best: float, boldness: float) -> Array:
    """``rows``, moved up the expected improvement along their ordered axes."""
    features, free = encoding.features(rows), ~np.isnan(rows[:, encoding.ordered])
    numbers = features[:, : free.shape[1]]  # a view
    strides, last = 0.06 * free, np.zeros(free.shape)
    for _ in range(_CLIMBING_STEPS if free.any() else 0):
        mean, deviation, of_mean, of_deviation = model.slopes(features)
        worth = np.interp((mean - best) / (deviation * boldness), _Z, _WORTH_OF_DOUBT) * boldness
        direction = np.sign(of_mean + worth[:, None] * of_deviation)[:, : free.shape[1]]
        strides = np.minimum(strides * np.where(direction * last < 0, 0.4, 1.4), 0.3)
        np.clip(numbers + direction * strides, -0.5, 0.5, out=numbers)
        last = direction
    units = np.nan_to_num(rows)
    units[:, encoding.ordered] = numbers + 0.5
    return encoding.settle(units)


def neighbours(
    encoding: Encoding,
    rng: np.random.Generator,
    parents: Array,
    count: int,
    reach: Array | float,
    leaps: float = 0.0,
) -> Array:
    """Rows that differ from one of ``parents`` on a few axes, by about ``reach``.

    ``leaps`` is the share of changes that go to an end of the range instead.
    """
    rows = parents[np.arange(count) % len(parents)]
    fresh, draws, sizes = rng.random(rows.shape), rng.random(rows.shape), rng.random((2, count, 1))
    inactive = np.isnan(rows)
    draws[inactive] = 1.0
    share = sizes[0] * min(0.5, _MOST_CHANGED / rows.shape[1])
    changed = draws <= np.maximum(draws.min(axis=1, keepdims=True), share)
    steps = rng.standard_normal(rows.shape) * np.maximum(reach * 4 ** (sizes[1] - 0.5), 0.7 / encoding.cells)
    if leaps:
        steps = np.where(fresh < leaps, np.sign(steps), steps)
    redrawn = inactive | (changed & ~encoding.ordered)
    return encoding.settle(np.where(redrawn, fresh, rows + steps * changed))


def first(values: Array, count: int | None = None) -> Array:
    """The positions of the largest values, largest first."""
    return np.argsort(-values, kind="stable")[:count]
