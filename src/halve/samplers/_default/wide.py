"""The search of the whole space: one model of all that is known, asked anew for each trial."""

import numpy as np

from ..._values.space import Point
from .._protocol import Request
from .acquisition import log_improvement, neighbours, ranked
from .beliefs import Beliefs
from .encoding import Encoding
from .evidence import Evidence, levels, merit, selection
from .linalg import Array
from .process import Kernel, Posterior, Sites, fit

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
        model, rows = self._score_model(request)
        survival = self._survival_model(size)
        best = model.at_sites.max()

        def promise(rows: Array) -> Array:
            features = encoding.features(rows)
            mean, deviation = model.predict(features)
            value = log_improvement(mean - best, deviation * 3.0) + self._beliefs.bonus(rows, size)
            if survival:
                value += 4 * np.log(np.clip(survival.baseline + survival.mean(features), 0.01, 1))
            return value

        units = rng.random((150, len(encoding.axes)))
        self._beliefs.lean(units[::2], rng)
        leaders = rows[np.argsort(-model.at_sites, kind="stable")[:10]]
        starts = np.concatenate([encoding.settle(units), neighbours(encoding, rng, leaders, 150, 0.2)])
        points = (
            encoding.point(row.tolist()) for row in ranked(encoding, rng, promise, starts, (0.15, 0.06), 100)
        )
        return next((point for point in points if point not in request.tried), None)

    def _scored(self, size: int) -> Evidence:
        own = self._seen.take(slice(size)).succeeded().thinned(128 - min(32, len(self._earlier.merits)))
        if not len(self._earlier.merits):
            return own
        return self._earlier.succeeded().thinned(128 - len(own.merits)).join(own)

    def _outcomes(self, size: int) -> tuple[Sites, Array]:
        """Successes and failures, as 1 and 0, whatever their budgets."""
        evidence = self._earlier.join(self._seen.take(slice(size))).thinned(128)
        sites = Sites(self._encoding.features(evidence.rows), np.zeros_like(evidence.levels))
        return sites, np.isfinite(evidence.merits).astype(float)

    def _score_model(self, request: Request) -> tuple[Posterior, Array]:
        encoding, size = self._encoding, len(request.history)
        if self._is_stale("score", mark := _mark(size)):
            past = self._scored(mark)
            self._refit("score", mark, Sites(encoding.features(past.rows), past.levels), past.values(0.3))
        evidence, pending = self._scored(size), request.pending[-_MOST_PENDING:]
        # A failure, like a pending trial, leaves the expected score alone, but nothing to be curious about.
        failures = self._seen.take(np.flatnonzero(np.isnan(self._seen.merits))[-_MOST_FAILURES:])
        rows = np.concatenate([evidence.rows, encoding.rows([p.point for p in pending]), failures.rows])
        at = np.concatenate([evidence.levels, levels([p.budget for p in pending]), failures.levels])
        target, probe = levels([request.budgets[-1], request.budget])
        sites = Sites(encoding.features(rows), at)
        model = Posterior(self._kernels["score"][1], sites, evidence.values(0.3), target, probe)
        rivals = len(rows) - len(failures.rows)
        model.at_sites = model.at_sites[:rivals]
        return model, rows[:rivals]

    def _survival_model(self, size: int) -> Posterior | None:
        if not (np.isnan(self._seen.merits).any() or np.isnan(self._earlier.merits).any()):
            return None
        if self._is_stale("survival", mark := _mark(size)):
            self._refit("survival", mark, *self._outcomes(mark))
        return Posterior(self._kernels["survival"][1], *self._outcomes(size), np.zeros(2), np.zeros(2))

    def _is_stale(self, name: str, mark: int) -> bool:
        return name not in self._kernels or self._kernels[name][0] != mark

    def _refit(self, name: str, mark: int, sites: Sites, values: Array) -> None:
        self._kernels[name] = mark, fit(sites, values, self._encoding.axis_of_feature, 14)


def _mark(size: int) -> int:
    """How much history the kernel is fitted to. Fixed sizes let a resumed run fit the same one."""
    mark = 0
    while (following := max(mark + 2, int(mark * 1.2))) <= size:
        mark = following
    return mark


def _earlier(encoding: Encoding, request: Request) -> Evidence:
    """A selection from the warm start, in which configs that are still in range come first."""
    given = request.warm_start
    merits = np.array([merit(e, request.maximize) for e in given])
    chosen = selection(np.array([e.budget for e in given]), merits, 10 * _MOST_EARLIER)
    evidence = Evidence.of([given[i] for i in chosen], encoding, request.maximize, earlier=True)
    outside = np.count_nonzero(np.abs(evidence.rows - 0.5) > 0.5, axis=1) > 0
    within = evidence.take(~outside).thinned(_MOST_EARLIER - min(int(outside.sum()), _MOST_EARLIER // 3))
    return evidence.take(outside).thinned(_MOST_EARLIER - len(within.merits)).join(within)
