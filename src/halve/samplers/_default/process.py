"""A Gaussian process over configs and budgets."""

import math
from typing import NamedTuple

import numpy as np

from .linalg import Array, apply, product, whitener

_LEAST_NOISE = 1e-6  # keeps the covariance positive definite when a config appears twice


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
        gaps = np.abs(left[:, :1] - right[:, 0]) * self.rates[0]
        gaps += np.abs(left[:, 1:] - right[:, 1]) * self.rates[1]
        return np.exp(-gaps)  # type: ignore[no-any-return]


def fit(sites: Sites, values: Array, axis_of_feature: Array, steps: int) -> Kernel:
    """The most probable kernel, by sign-based gradient ascent (Rprop).

    It always starts from the usual settings, so that it depends on no earlier fit.
    """
    n_axes = int(axis_of_feature.max()) + 1
    length = 0.6 * math.sqrt(n_axes)
    usual = np.log([length] * n_axes + [math.exp(-5.0), 0.03, 0.1])
    spread = np.array([1.0] * n_axes + [2.0, 1.0, 1.5])
    members = _members(sites.levels)
    gaps = [np.abs(column[:, None] - column) for column in sites.levels.T]
    settings, strides, last = usual, 0.4 * spread, np.zeros(len(usual))
    for _ in range(steps if len(values) - len(members) >= 3 and np.ptp(values) else 0):
        by_feature, others = _gradient(
            Kernel(settings, axis_of_feature), sites.features, gaps, members, values
        )
        gradient = np.concatenate([np.bincount(axis_of_feature, by_feature), others])
        off = settings - usual
        direction = np.sign(gradient - off / spread**2)
        strides *= np.where(direction * last < 0, 0.5, 1.2)
        settings = np.clip(settings + direction * strides, usual - 4 * spread, usual + 4 * spread)
        last = direction
    return Kernel(settings, axis_of_feature)


class Posterior:
    """Predictions at the ``target`` level. Sites past the last value are taken to score as expected."""

    def __init__(self, kernel: Kernel, sites: Sites, values: Array, target: Array, probe: Array) -> None:
        known = len(values)
        self._kernel, self._scaled = kernel, sites.features * kernel.stretch
        covariance = _matern(_distances(self._scaled, self._scaled))
        white = whitener(
            covariance * kernel.across(sites.levels, sites.levels) + kernel.noise * np.eye(len(covariance))
        )
        members = _members(sites.levels[:known])
        means, residuals = _centred(white[:known, :known], members, values)
        self._variance = (residuals * residuals).sum() / max(1, known - len(members)) or 1.0
        shift = 0.5 * values.std()
        residuals = residuals + shift * white[:known, :known].sum(axis=0)
        self.baseline = means[-1] - shift
        wanted = np.array([target, probe])
        self._to_target, self._to_probe = (
            white * row[:, None] for row in kernel.across(wanted, sites.levels)
        )
        self._kinship = kernel.across(wanted, wanted)[0, 1]
        self._weights = apply(self._to_target[:, :known], residuals)
        self.at_sites = apply(covariance, self._weights)

    def mean(self, features: Array) -> Array:
        return apply(self._covariance(features), self._weights)

    def predict(self, features: Array) -> tuple[Array, Array]:
        """The mean, and how far an evaluation at the ``probe`` level is likely to move it."""
        covariance = self._covariance(features)
        probe = product(covariance, self._to_probe)
        target = probe if self._kinship == 1 else product(covariance, self._to_target)
        shared = np.abs(self._kinship - np.einsum("ij,ij->i", target, probe)) + 1e-12
        surprise = np.abs(1 - np.einsum("ij,ij->i", probe, probe)) + self._kernel.noise
        return apply(covariance, self._weights), shared * np.sqrt(self._variance / surprise)

    def joint(self, features: Array) -> tuple[Array, Array]:
        """The mean and the covariance."""
        covariance, scaled = self._covariance(features), features * self._kernel.stretch
        explained = product(covariance, self._to_target)
        left = _matern(_distances(scaled, scaled)) - product(explained, explained.T.copy())
        return apply(covariance, self._weights), left * self._variance

    def _covariance(self, features: Array) -> Array:
        return _matern(_distances(features * self._kernel.stretch, self._scaled))


def _gradient(
    kernel: Kernel, features: Array, gaps: list[Array], members: Array, values: Array
) -> tuple[Array, list[float]]:
    """Of the log likelihood, with the means and the variance at their best: by length, then the rest."""
    scaled = features * kernel.stretch
    distance = _distances(scaled, scaled)
    fading = np.exp(-distance - kernel.rates[0] * gaps[0] - kernel.rates[1] * gaps[1])
    slope = (1 + distance) * fading
    covariance = slope + distance * distance / 3 * fading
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
    return np.sqrt(np.abs(squares, out=squares), out=squares)  # type: ignore[no-any-return]


def _matern(distance: Array) -> Array:
    result = distance * (1 / 3)
    result += 1
    result *= distance
    result += 1
    result *= np.exp(-distance)
    return result


def _members(levels: Array) -> Array:
    """A row for each distinct level, with 1 for the sites at it."""
    keys = levels[:, 0] + 1000 * levels[:, 1]
    return (np.array(sorted(set(keys.tolist())))[:, None] == keys).astype(float)


def _centred(white: Array, members: Array, values: Array) -> tuple[Array, Array]:
    """Each level's mean by generalised least squares, and the whitened residuals."""
    basis, target = product(members, white), apply(white.T, values)
    inverse = whitener(product(basis, basis.T.copy()))
    means = apply(inverse, apply(inverse.T, apply(basis, target)))
    return means, target - apply(basis.T, means)
