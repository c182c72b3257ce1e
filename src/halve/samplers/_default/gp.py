"""A Gaussian process over configs and budgets."""

import math
from typing import NamedTuple

import numpy as np

from .linalg import Array, apply, product, whitener

_LEAST_NOISE = 1e-6  # keeps the covariance positive definite when a config appears twice

# Log-normal priors, as (median, deviation of the logarithm).
_LENGTH = 0.6, 1.0  # times the root of the number of axes
_NOISE = 0.007, 2.0  # as a share of the variance
_BUDGET_RATE = 0.03, 1.0  # how much correlation a threefold budget loses
_SWEEP_RATE = 0.1, 1.5  # how much is lost between an earlier sweep and this one


class Sites(NamedTuple):
    """Where evaluations were made."""

    features: Array
    levels: Array  # two columns: the budget's logarithm to base 3, and 1 for an earlier sweep's evaluation


class Kernel:
    """Matern 5/2 with a length for each axis, times a correlation between levels.

    ``settings`` holds logarithms: of the lengths, the noise, and a rate for each column of the levels.
    """

    def __init__(self, settings: Array, axis_of_feature: Array) -> None:
        values = np.exp(settings)
        self.stretch = math.sqrt(5) / values[axis_of_feature]
        self.noise = values[-3] + _LEAST_NOISE
        self.rates = values[-2:]

    def across(self, left: Array, right: Array) -> Array:
        """The correlation between two lists of levels."""
        gaps: Array = np.abs(left[:, :1] - right[:, 0]) * self.rates[0]
        gaps += np.abs(left[:, 1:] - right[:, 1]) * self.rates[1]
        return np.exp(-gaps)


def fit(sites: Sites, values: Array, axis_of_feature: Array, steps: int) -> Kernel:
    """The most probable kernel, by sign-based gradient ascent (Rprop).

    It always starts from the priors' medians, so that it depends on no earlier fit.
    """
    n_axes = int(axis_of_feature.max()) + 1
    length = _LENGTH[0] * math.sqrt(n_axes), _LENGTH[1]
    medians, spread = np.array([*[length] * n_axes, _NOISE, _BUDGET_RATE, _SWEEP_RATE]).T
    usual = np.log(medians)
    members = _members(sites.levels)
    gaps = [np.abs(column[:, None] - column) for column in sites.levels.T]
    settings = usual
    strides = 0.4 * spread
    last = np.zeros(len(usual))
    for _ in range(steps if len(values) - len(members) >= 3 and np.ptp(values) else 0):
        by_feature, others = _gradient(
            Kernel(settings, axis_of_feature), sites.features, gaps, members, values
        )
        gradient = np.concatenate([np.bincount(axis_of_feature, by_feature), others])
        direction = np.sign(gradient - (settings - usual) / spread**2)
        strides *= np.where(direction * last < 0, 0.5, 1.2)
        settings = np.clip(settings + direction * strides, usual - 4 * spread, usual + 4 * spread)
        last = direction
    return Kernel(settings, axis_of_feature)


class Forecast(NamedTuple):
    mean: Array
    deviation: Array
    novelty: Array  # from 0, where an evaluation would show only noise, to 1


class Posterior:
    """Predictions at the ``target`` level, less its mean, for trials that start at the ``probe`` level.

    Sites past the last value are taken to score as expected. Far from all sites, the prediction is ``gloom``
    standard deviations below the mean, because a search's scores are better than the space's.
    """

    def __init__(
        self, kernel: Kernel, sites: Sites, values: Array, target: Array, probe: Array, gloom: float = 1
    ) -> None:
        known = len(values)
        self._kernel = kernel
        self._scaled = sites.features * kernel.stretch
        covariance = self._covariance(sites.features)
        noise = kernel.noise * np.eye(len(covariance))
        white = whitener(covariance * kernel.across(sites.levels, sites.levels) + noise)
        members = _members(sites.levels[:known])
        means, residuals = _centred(white[:known, :known], members, values)
        self._variance = max((residuals * residuals).sum() / max(1, known - len(members)), 1e-12)
        residuals += gloom * values.std() * white[:known, :known].sum(axis=0)
        self.baseline = means[-1] - gloom * values.std()
        wanted = np.array([target, probe])
        self._to_target, self._to_probe = (
            white * row[:, None] for row in kernel.across(wanted, sites.levels)
        )
        self._kinship = kernel.across(wanted, wanted)[0, 1]
        self._weights = apply(self._to_target[:, :known], residuals)
        self.at_sites = apply(covariance, self._weights)

    def mean(self, features: Array) -> Array:
        return apply(self._covariance(features), self._weights)

    def forecast(self, features: Array) -> Forecast:
        """The deviation is midway between all that is unknown, and the part that the probe would reveal."""
        covariance = self._covariance(features)
        target = product(covariance, self._to_target)
        probe = target if self._kinship == 1 else product(covariance, self._to_probe)
        surprise = _left(1, probe, probe) + self._kernel.noise
        revealed = _left(self._kinship, target, probe) / np.sqrt(surprise)
        deviation = (np.sqrt(_left(1, target, target)) + revealed) * (math.sqrt(self._variance) / 2)
        novelty = np.maximum(1 - np.sqrt(self._kernel.noise / surprise), 1e-9)
        return Forecast(apply(covariance, self._weights), deviation, novelty)

    def slopes(self, features: Array) -> tuple[Array, Array, Array, Array]:
        """The mean, the standard deviation, and the gradient of each."""
        scaled = features * self._kernel.stretch
        covariance, slope = _matern(_distances(scaled, self._scaled))
        explained = product(covariance, self._to_target)
        deviation = np.sqrt(_left(1, explained, explained) * self._variance)
        doubt = product(explained, self._to_target.T) * (-self._variance / deviation)[:, None]
        of_mean, of_deviation = (
            (product(pull, self._scaled) - scaled * pull.sum(axis=1)[:, None]) * (self._kernel.stretch / 3)
            for pull in (slope * self._weights, slope * doubt)
        )
        return apply(covariance, self._weights), deviation, of_mean, of_deviation

    def joint(self, features: Array) -> tuple[Array, Array]:
        """The mean and the covariance."""
        covariance = self._covariance(features)
        scaled = features * self._kernel.stretch
        explained = product(covariance, self._to_target)
        left = _matern(_distances(scaled, scaled))[0] - product(explained, explained.T.copy())
        return apply(covariance, self._weights), left * self._variance

    def _covariance(self, features: Array) -> Array:
        return _matern(_distances(features * self._kernel.stretch, self._scaled))[0]


def _gradient(
    kernel: Kernel, features: Array, gaps: list[Array], members: Array, values: Array
) -> tuple[Array, list[float]]:
    """Of the log likelihood, with the means and the variance at their best: by length, then the rest."""
    scaled = features * kernel.stretch
    covariance, slope = _matern(
        _distances(scaled, scaled), kernel.rates[0] * gaps[0] + kernel.rates[1] * gaps[1]
    )
    white = whitener(covariance + kernel.noise * np.eye(len(values)))
    _, residuals = _centred(white, members, values)
    variance = (residuals * residuals).sum() / (len(values) - len(members)) + 1e-12
    weights = apply(white, residuals) / math.sqrt(variance)
    pull = weights[:, None] * weights - product(white, white.T.copy())
    slope *= pull
    covariance *= pull
    by_feature = (scaled * (scaled * slope.sum(axis=1)[:, None] - product(slope, scaled))).sum(axis=0) / 3
    by_rate = -kernel.rates * [np.einsum("ij,ij->", covariance, gap) / 2 for gap in gaps]
    return by_feature, [pull.trace() * kernel.noise / 2, *by_rate]


def _distances(left: Array, right: Array) -> Array:
    squares = product(left, right.T * -2.0)
    squares += np.einsum("ij,ij->i", left, left)[:, None]
    squares += np.einsum("ij,ij->i", right, right)
    np.sqrt(np.abs(squares, out=squares), out=squares)
    return squares


def _matern(distance: Array, decay: Array | float = 0.0) -> tuple[Array, Array]:
    """The covariance, and its derivative by the distance times ``-3 / distance``. Overwrites ``distance``."""
    fading = np.subtract(-decay, distance)
    np.exp(fading, out=fading)
    slope = distance + 1
    slope *= fading
    distance *= distance
    distance *= fading
    distance *= 1 / 3
    distance += slope
    return distance, slope


def _left(prior: float, one: Array, other: Array) -> Array:
    """What is left of a covariance, given the whitened covariances of its two sides with the sites."""
    return np.abs(prior - np.einsum("ij,ij->i", one, other)) + 1e-12


def _members(levels: Array) -> Array:
    """A row for each distinct level, with 1 for the sites at it."""
    keys = levels[:, 0] + 1000 * levels[:, 1]
    return np.array(np.array(sorted(set(keys.tolist())))[:, None] == keys, float)


def _centred(white: Array, members: Array, values: Array) -> tuple[Array, Array]:
    """Each level's mean by generalised least squares, and the whitened residuals."""
    basis = product(members, white)
    target = apply(white.T, values)
    inverse = whitener(product(basis, basis.T.copy()))
    means = apply(inverse, apply(inverse.T, apply(basis, target)))
    return means, target - apply(basis.T, means)
