"""What a config is expected to gain: over the best score, or in the volume that the front dominates."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ..._model.front import non_dominated, open_boxes, thinned_front
from ..._model.scales import TYPICAL, poor_loss
from .gp import Posterior
from .linalg import Array

_Z = np.linspace(-8, 8, 801)
_DENSITY = np.exp(-_Z * _Z / 2) / math.sqrt(math.tau)
_BELOW = np.array([math.erfc(-z / math.sqrt(2)) / 2 for z in _Z])
_LOG_GAIN = np.log(_Z * _BELOW + _DENSITY)
_WORTH_OF_DOUBT = _DENSITY / _BELOW  # what a unit of deviation adds to the gain, in units of the mean


_MOST_RIVALS = 16
_REBOUND = 1.5
_NUDGE = 0.01  # in deviations, for a slope


class Improvement(Protocol):
    leaders: Array  # positions among the known sites

    def logarithm(self, features: Array) -> tuple[Array, Array]:
        """Also gives the novelty."""

    def ascent(self, features: Array) -> Array:
        """The way in which it rises, along each feature."""


class OverTheBest:
    """The best is that of the known sites that are feasible, or the worst if none is."""

    def __init__(self, model: Posterior, is_feasible: Array, boldness: float) -> None:
        known = model.at_sites[: len(is_feasible)]
        self.leaders = first(np.where(is_feasible, known, -np.inf), 5)
        self._model = model
        self._best = known[self.leaders[0]] if is_feasible.any() else known.min()
        self._boldness = boldness

    def logarithm(self, features: Array) -> tuple[Array, Array]:
        mean, deviation, novelty = self._model.forecast(features)
        return log_improvement(mean - self._best, deviation * self._boldness), novelty

    def ascent(self, features: Array) -> Array:
        mean, deviation, of_mean, of_deviation = self._model.slopes(features)
        z = (mean - self._best) / (deviation * self._boldness)
        worth = np.interp(z, _Z, _WORTH_OF_DOUBT) * self._boldness
        return of_mean + worth[:, None] * of_deviation


class OverTheFront:
    """The front is that of the sites at the top budget, since a trial that was passed over adds nothing."""

    def __init__(self, models: Sequence[Posterior], is_finalist: Array, boldness: float) -> None:
        losses = -np.array([model.at_sites[: len(is_finalist)] for model in models]).T
        self.leaders = np.array(non_dominated(list(map(tuple, losses.tolist()))))
        columns = enumerate(zip(losses[:TYPICAL].T.tolist(), losses[self.leaders].T.tolist(), strict=True))
        poor = tuple(poor_loss(*pair, not axis, int(is_finalist.sum())) for axis, pair in columns)
        rivals = thinned_front(list(map(tuple, losses[is_finalist].tolist())), _MOST_RIVALS)
        boxes = np.array(open_boxes(rivals, poor))
        self._edges = [
            np.unique(boxes[:, :, axis].ravel(), return_inverse=True) for axis in range(len(models))
        ]
        self._models = models
        self._boldness = boldness

    def logarithm(self, features: Array) -> tuple[Array, Array]:
        forecasts = [model.forecast(features) for model in self._models]
        widths = [self._widths(axis, *forecast[:2]) for axis, forecast in enumerate(forecasts)]
        return np.log(np.prod(widths, axis=0).sum(axis=1) + 1e-300), forecasts[0].novelty

    def ascent(self, features: Array) -> Array:
        slopes = [model.slopes(features) for model in self._models]
        widths = [self._widths(axis, *slope[:2]) for axis, slope in enumerate(slopes)]
        ascent = np.zeros(features.shape)
        for axis, (mean, deviation, of_mean, of_deviation) in enumerate(slopes):
            others = math.prod(widths[:axis] + widths[axis + 1 :])
            nudge = _NUDGE * deviation
            for nudged, slope in (
                ((mean + nudge, deviation), of_mean),
                ((mean, deviation + nudge), of_deviation),
            ):
                change = ((self._widths(axis, *nudged) - widths[axis]) * others).sum(axis=1)
                ascent += (change / nudge)[:, None] * slope
        return ascent

    def _widths(self, axis: int, mean: Array, deviation: Array) -> Array:
        """For each candidate and box, how much of the box's side it is expected to dominate."""
        edges, which = self._edges[axis]
        gains = np.zeros((len(mean), len(edges)))  # the first edge is infinitely good
        gains[:, 1:] = np.exp(log_improvement(mean[:, None] + edges[1:], deviation[:, None] * self._boldness))
        return np.maximum(gains[:, which[1::2]] - gains[:, which[::2]], 0)


class Feasibility:
    """``models`` are of each bound's slack."""

    def __init__(self, models: Sequence[Posterior], n_known: int) -> None:
        self.at_sites = np.ones(n_known, bool)
        for model in models:
            self.at_sites &= model.baseline + model.at_sites[:n_known] >= 0
        self._models = models

    def logarithm(self, features: Array) -> Array:
        """Of the chance that all are met."""
        total = np.zeros(len(features))
        for model in self._models:
            mean, deviation, _ = model.forecast(features)
            z = (model.baseline + mean) / deviation
            total += np.interp(z, _Z, np.log(_BELOW)) - np.maximum(z * np.minimum(z, 0) - 64, 0) / 2
        return total

    def deflected(self, features: Array, ascent: Array) -> Array:
        """``ascent``, turned back inside wherever a bound is broken."""
        for model in self._models:
            mean, _, inward, _ = model.slopes(features)
            lengths = [np.sqrt((way * way).sum(axis=1, keepdims=True)) + 1e-300 for way in (ascent, inward)]
            ascent = (
                ascent / lengths[0] + (model.baseline + mean < 0)[:, None] * _REBOUND * inward / lengths[1]
            )
        return ascent


def log_improvement(lead: Array, deviation: Array) -> Array:
    """The logarithm of the expected improvement of a normal variable whose mean is ``lead`` ahead."""
    z = lead / deviation
    beyond: Array = np.log(np.maximum(z / 8, 1)) - np.maximum(z * np.minimum(z, 0) - 64, 0) / 2
    beyond += np.log(deviation) + np.interp(z, _Z, _LOG_GAIN)
    return beyond


def first(values: Array, count: int | None = None) -> Array:
    """The positions of the largest values, largest first."""
    return np.argsort(-values, kind="stable")[:count]
