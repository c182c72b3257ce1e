"""What is known of each challenger's gap to the leader, in the mean over all the examples.

The true gaps have a normal prior, whose mean and variance are learned from the race. The examples fall into
blocks, cut wherever a challenger's scores end. Given the leader's luck in each block and the prior's mean,
which are the *shared* unknowns, the gaps are independent. So the matrix to invert has a row per block.

A learned prior can hide one good candidate in a crowd of equals. Widening it is no cure, since it then takes
the leader's lucky start for merit. So each challenger has a small chance of being an outlier instead.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, softmax

from ...samplers._default.linalg import Array, apply, product, whitener
from .noise import Differences, Noise

_PRIOR_UPDATES = 2
_CENTRAL_CANDIDATES = 4  # imagined at the prior's mean, since a few real ones can seem far apart by chance
_DISASTER_PRONE = 0.5  # the chance, before any example, that a leader has rare disasters
_LEAST_MARGIN = 0.001
_OUTLIERS = 4  # expected in a race
_LARGEST_OUTLIER_SHARE = 0.1

# As shares of the pooled variance of a difference.
_LEAST_PRIOR_VARIANCE = 0.001
_OUTLIER_VARIANCE = 0.04  # added to the prior's

_NODES = np.linspace(-5, 5, 15)  # for an integral over a standard normal
_WEIGHTS = softmax(-(_NODES**2) / 2)


class Threats(NamedTuple):
    """To beat the leader is to end with a mean that is higher by more than the tolerance."""

    risk: float  # the probability that any challenger does
    chances: Array  # that each does
    worth: Array  # of its next call: its chance, times the share of its gap's variance that the call removes
    evidence: Array  # what is known of it, prior included, as a number of examples


class _Shared(NamedTuple):
    mean: Array  # the prior's mean comes last
    root: Array  # of the covariance


class _Forecast(NamedTuple):
    """Of each challenger's gap over all the examples, under one prior."""

    margins: Array  # from its mean up to the tolerance
    variances: Array
    loadings: Array  # on the independent parts of the shared unknowns
    removed: Array  # from the variance, by one more call
    log_likelihoods: Array


def threats(differences: Differences, n_examples: int) -> Threats:
    model = _Model(differences, n_examples)
    prior = model.prior_variance()
    shared = model.shared(prior)
    wider = prior + _OUTLIER_VARIANCE * model.noise.pooled
    forecasts = [model.forecast(shared, prior), model.forecast(shared, wider)]
    margins, variances, loadings, removed, log_likelihoods = map(np.array, zip(*forecasts, strict=True))
    outliers = min(_OUTLIERS / len(differences.counts), _LARGEST_OUTLIER_SHARE)
    weights = softmax(log_likelihoods + np.log([[1 - outliers], [outliers]]), axis=0)
    chances = weights * ndtr(-margins / np.sqrt(variances))

    # Integrate over the shared error that moves the likely threats most, and take the rest as independent.
    direction = np.einsum("pc,pcb->b", chances / np.sqrt(variances), loadings)
    common = np.einsum("pcb,b->pc", loadings, direction / (np.sqrt((direction**2).sum()) or 1))
    above = ndtr((_NODES[:, None, None] * common - margins) / np.sqrt(variances - common**2))
    risk = (_WEIGHTS * (1 - (1 - (weights * above).sum(axis=1)).prod(axis=1))).sum()

    worth = (chances * removed / variances).sum(axis=0)
    evidence = differences.counts + model.noise.variance / prior
    chances = chances.sum(axis=0)
    nearest = margins[0].argmin()
    if disaster := _chance_of_disasters(differences, float(margins[0, nearest]), n_examples):
        risk += (1 - risk) * disaster
        chances[nearest] += disaster
        worth[nearest] += disaster / evidence[nearest]
    return Threats(min(1.0, float(risk)), chances, worth, evidence)


def _chance_of_disasters(differences: Differences, margin: float, n_examples: int) -> float:
    """That the leader does very badly on enough examples to lose its ``margin``, and has not met them yet."""
    unseen = 1 - differences.n_leader / n_examples
    if not (unseen and differences.fall):
        return 0.0
    rate = max(margin, differences.tolerance, _LEAST_MARGIN) / differences.fall / unseen
    return _DISASTER_PRONE * math.exp(-differences.n_leader * rate)


class _Model:
    def __init__(self, differences: Differences, n_examples: int) -> None:
        self._differences = differences
        self._n_examples = n_examples
        self.noise = noise = Noise(differences)
        ends = np.unique(np.append(differences.counts, n_examples))
        sizes = np.append(np.diff(ends, prepend=0), 0)  # the last column is for the prior's mean
        seen = sizes * (np.append(ends, 0) <= differences.counts[:, None])
        self._seen_luck = noise.loading[:, None] * seen
        self._unseen_luck = noise.loading[:, None] * (sizes - seen)
        weights = noise.loading / noise.variance
        by_example = differences.by_example(differences.each(weights) * differences.values)
        blocks = np.searchsorted(ends, np.arange(len(by_example)), side="right")
        self._luck_sums = np.bincount(blocks, by_example, len(sizes))
        self._luck_precisions = (sizes + apply(self._seen_luck.T, weights))[:-1]

    def prior_variance(self) -> float:
        """Steps toward the likeliest variance, from that of the plain means, which is too large."""
        plain = np.append(self._differences.sums / self._differences.counts, 0)
        # A few candidates that agree so far are no proof that all are alike.
        least = max(_LEAST_PRIOR_VARIANCE, _OUTLIER_VARIANCE / len(plain)) * self.noise.pooled
        prior = max(float(plain.var(ddof=1)), least)
        for _ in range(_PRIOR_UPDATES):
            shared = self.shared(prior)
            offsets, slopes, variances = self._gaps(prior)
            slopes = np.vstack([slopes, np.zeros(len(shared.mean))])  # the leader's gap is zero
            slopes[:, -1] -= 1
            deviations = np.append(offsets, 0) + apply(slopes, shared.mean)
            freedom = len(plain) - (variances.sum() + (product(slopes, shared.root) ** 2).sum()) / prior
            prior = max(float((deviations**2).sum() / (freedom + _CENTRAL_CANDIDATES)), least)
        return prior

    def shared(self, prior: float) -> _Shared:
        _, slopes, variances = self._gaps(prior)
        own = np.append(self._luck_precisions, (len(slopes) + 1) / prior)  # the leader is one more draw
        root = whitener(np.diag(own) - product(slopes.T / variances, slopes))
        sums = self._luck_sums + apply(slopes.T, self._differences.sums / self.noise.variance)
        return _Shared(apply(root, apply(root.T, sums)), root)

    def forecast(self, shared: _Shared, prior: float) -> _Forecast:
        """What has been seen is certain. The rest is the true gap, the leader's luck there, and new noise."""
        counts, sums, noise = self._differences.counts, self._differences.sums, self.noise.variance
        unseen = self._n_examples - counts
        offsets, slopes, doubts = self._gaps(prior)
        slopes = (unseen[:, None] * slopes + self._unseen_luck) / self._n_examples
        means = (sums + unseen * offsets) / self._n_examples + apply(slopes, shared.mean)
        loadings = product(slopes, shared.root)
        covariances = (unseen * doubts + noise) / self._n_examples  # with the next score
        variances = covariances * unseen / self._n_examples + (loadings**2).sum(axis=1)

        deviations = (sums - apply(self._seen_luck, shared.mean)) / counts - shared.mean[-1]
        spreads = prior + noise / counts
        return _Forecast(
            np.where(unseen, self._differences.tolerance - means, np.inf),  # at the end, the leader is ahead
            np.where(unseen, variances, 1),
            loadings,
            covariances**2 / (noise + doubts),
            -(deviations**2 / spreads + np.log(spreads)) / 2,
        )

    def _gaps(self, prior: float) -> tuple[Array, Array, Array]:
        """Given the shared unknowns, each true gap has a variance, and a mean that is linear in them."""
        noise = self.noise.variance
        variances = 1 / (self._differences.counts / noise + 1 / prior)
        slopes = self._seen_luck * -(variances / noise)[:, None]
        slopes[:, -1] = variances / prior
        return self._differences.sums * variances / noise, slopes, variances
