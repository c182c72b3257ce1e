"""The search of the whole space: one model of all that is known, asked anew for each trial."""

from collections.abc import Callable

import numpy as np

from ..._values.space import Point
from .._protocol import Request
from .acquisition import climbed, first, log_improvement, neighbours
from .beliefs import Beliefs
from .encoding import Encoding
from .evidence import Evidence, levels, merit, selection
from .linalg import Array
from .process import Kernel, Posterior, Sites, fit

_BOLDNESS = 2.5  # a fitted model is too sure of itself, so its deviation is multiplied by this
_WARP = 0.2
_CAUTION = 4  # the power of the chance of success
_LEAPS = 0.3
_FIT_STEPS = 14
_REFIT_GROWTH = 1.12

# How many evaluations the model sees.
_MOST_SCORES = 128
_MOST_EARLIER = 80
_MOST_PENDING = 48
_MOST_FAILURES = 24


class WideSearch:
    def __init__(self, encoding: Encoding, request: Request) -> None:
        self._encoding, self._beliefs = encoding, Beliefs(encoding)
        self._earlier = _earlier(encoding, request)
        self._seen = Evidence.of([], encoding, request.maximize)
        self._kernels: dict[str, tuple[int, Kernel]] = {}

    def propose(self, request: Request, rng: np.random.Generator) -> Point | None:
        """The untried config with the most expected improvement at the top budget."""
        encoding, size = self._encoding, len(request.history)
        if fresh := request.history[len(self._seen.merits) :]:
            self._seen = self._seen.join(Evidence.of(fresh, encoding, request.maximize))
        model, known = self._score_model(request)
        survival = self._survival_model(size)
        leaders = first(model.at_sites[: len(known)], 5)
        best = model.at_sites[leaders[0]]

        def promise(rows: Array) -> Array:
            features = encoding.features(rows)
            mean, deviation, novelty = model.forecast(features)
            value = log_improvement(mean - best, deviation * _BOLDNESS)
            value += np.log(novelty) + self._beliefs.bonus(rows, size)
            if survival:
                value += _CAUTION * np.log(np.clip(survival.baseline + survival.mean(features), 0.01, 1))
            return value

        groups = self._scattered(rng, 200), neighbours(encoding, rng, known[leaders], 200, 0.5, _LEAPS)
        starts = np.concatenate([rows[first(promise(rows), 12)] for rows in groups])
        rows = np.concatenate([starts, climbed(encoding, model, starts, best, _BOLDNESS)])
        values = promise(rows)
        near = neighbours(encoding, rng, rows[first(values, 5)], 80, 0.2, _LEAPS)
        ranked = np.concatenate([rows, near])[first(np.concatenate([values, promise(near)]))]
        points = (encoding.point(row.tolist()) for row in ranked)
        return next((point for point in points if point not in request.tried), None)

    def _scattered(self, rng: np.random.Generator, count: int) -> Array:
        """Random rows. Half follow the priors, and many lie on the faces, which uniform draws never reach."""
        units = rng.random((count, len(self._encoding.axes)))
        units += (units - 0.5) * (3 * rng.random((count, 1))) * self._encoding.ordered
        self._beliefs.lean(units[::2], rng)
        return self._encoding.settle(units)

    def _score_model(self, request: Request) -> tuple[Posterior, Array]:
        """The model, and the rows of its first sites: those that have a score or are pending."""
        encoding, size = self._encoding, len(request.history)
        evidence, pending = self._scored(size), request.pending[-_MOST_PENDING:]
        known = np.concatenate([evidence.rows, encoding.rows([p.point for p in pending])])
        # A failure, like a pending trial, leaves the expected score alone, but nothing to be curious about.
        failures = self._seen.take(np.flatnonzero(np.isnan(self._seen.merits))[-_MOST_FAILURES:])
        sites = Sites(
            encoding.features(np.concatenate([known, failures.rows])),
            np.concatenate([evidence.levels, levels([p.budget for p in pending]), failures.levels]),
        )
        target, probe = levels([request.budgets[-1], request.budget])
        return Posterior(
            self._kernel(self._scores, size), sites, evidence.values(_WARP), target, probe
        ), known

    def _survival_model(self, size: int) -> Posterior | None:
        if not (np.isnan(self._seen.merits).any() or np.isnan(self._earlier.merits).any()):
            return None
        return Posterior(self._kernel(self._outcomes, size), *self._outcomes(size), np.zeros(2), np.zeros(2))

    def _scored(self, size: int) -> Evidence:
        earlier = self._earlier.succeeded()
        own = self._seen.take(slice(size)).succeeded().thinned(_MOST_SCORES - min(32, len(earlier.merits)))
        return earlier.thinned(_MOST_SCORES - len(own.merits)).join(own) if len(earlier.merits) else own

    def _scores(self, size: int) -> tuple[Sites, Array]:
        evidence = self._scored(size)
        return Sites(self._encoding.features(evidence.rows), evidence.levels), evidence.values(_WARP)

    def _outcomes(self, size: int) -> tuple[Sites, Array]:
        """Successes and failures, as 1 and 0, whatever their budgets."""
        evidence = self._earlier.join(self._seen.take(slice(size))).thinned(_MOST_SCORES)
        sites = Sites(self._encoding.features(evidence.rows), np.zeros_like(evidence.levels))
        return sites, np.isfinite(evidence.merits).astype(float)

    def _kernel(self, data: Callable[[int], tuple[Sites, Array]], size: int) -> Kernel:
        """Kernels are fitted at fixed sizes of the history, so that a resumed run fits the same ones."""
        mark, name = 0, data.__name__
        while (following := max(mark + 2, int(mark * _REFIT_GROWTH))) <= size:
            mark = following
        if name not in self._kernels or self._kernels[name][0] != mark:
            self._kernels[name] = mark, fit(*data(mark), self._encoding.axis_of_feature, _FIT_STEPS)
        return self._kernels[name][1]


def _earlier(encoding: Encoding, request: Request) -> Evidence:
    """A selection from the warm start, in which configs that are still in range come first."""
    given = request.warm_start
    merits = np.array([merit(e, request.maximize) for e in given])
    chosen = selection(np.array([e.budget for e in given]), merits, 10 * _MOST_EARLIER)
    evidence = Evidence.of([given[i] for i in chosen], encoding, request.maximize, earlier=True)
    outside = np.count_nonzero(np.abs(evidence.rows - 0.5) > 0.5, axis=1) > 0
    within = evidence.take(~outside).thinned(_MOST_EARLIER - min(int(outside.sum()), _MOST_EARLIER // 3))
    return evidence.take(outside).thinned(_MOST_EARLIER - len(within.merits)).join(within)
