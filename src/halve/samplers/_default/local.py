"""Refinement for long runs: a small model of one neighbourhood, which yields a batch of trials."""

import math
from bisect import insort
from collections.abc import Iterator

import numpy as np

from ..._values.space import Point
from .._protocol import Request
from .acquisition import log_improvement, neighbours
from .encoding import Encoding
from .evidence import Evidence, levels, merit
from .linalg import Array
from .process import Posterior, Sites, fit

_LEADERS = 64  # for each budget
_ENDS = 128  # the first evaluations cover the space; the last are the neighbourhoods now being refined


class LocalSearch:
    """Batches come from the history up to a fixed size, the mark, so a resumed run makes the same ones."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        self._mark = 0
        self._leaders: dict[int, list[tuple[float, int]]] = {}
        self._encoded: dict[int, list[float]] = {}
        self._batches: dict[int, list[Point]] = {}

    def propose(self, request: Request) -> Point | None:
        size = len(request.history)
        self._advance(request, size - size % (16 if size < 4096 else 2 * 16))
        # Many trials may be proposed from one history; they are dealt out among several batches.
        lanes = 1 + len(request.pending) // (4 * 16)
        first = request.trial_id % lanes
        for number in range(first, first + 8 * lanes, lanes):
            if number not in self._batches:
                self._batches[number] = self._batch(
                    request, np.random.default_rng([request.seed % 2**64, self._mark, number])
                )
            untried = next((point for point in self._batches[number] if point not in request.tried), None)
            if untried or number // lanes > len(request.pending) // 16:
                return untried
        return None

    def _advance(self, request: Request, mark: int) -> None:
        if mark == self._mark:
            return
        for position, evaluation in enumerate(request.history[self._mark : mark], self._mark):
            if evaluation.score is not None:
                leaders = self._leaders.setdefault(evaluation.budget, [])
                entry = (-evaluation.score if request.maximize else evaluation.score, -position)
                if len(leaders) < _LEADERS or entry < leaders[-1]:
                    insort(leaders, entry)
                    del leaders[_LEADERS:]
        self._mark, self._batches = mark, {}

    def _pool(self, request: Request) -> Evidence:
        mark, known = self._mark, self._encoded
        positions = {-position for leaders in self._leaders.values() for _, position in leaders}
        positions.update(range(min(mark, _ENDS)), range(max(0, mark - _ENDS), mark))
        self._encoded = {p: known.get(p) or self._encode(request, p) for p in sorted(positions)}
        table = np.array(list(self._encoded.values()))
        return Evidence(table[:, 3:], table[:, :2], table[:, 2])

    def _encode(self, request: Request, position: int) -> list[float]:
        e = request.history[position]
        return [math.log(e.budget, 3), 0.0, merit(e, request.maximize), *self._encoding.row(e.point)]

    def _batch(self, request: Request, rng: np.random.Generator) -> list[Point]:
        if not self._leaders:
            return []
        encoding, pool = self._encoding, self._pool(request)
        features = encoding.features(pool.rows)
        offsets = features - features[_centre(pool, features, rng)]
        n_axes = len(encoding.axes)
        distance = (offsets * offsets).sum(axis=1)
        nearest = np.argsort(distance, kind="stable")[: min(16 + 6 * n_axes, 96)]
        near, centre = pool.take(nearest), features[nearest[0]]
        if (failed := np.isnan(near.merits)).all():
            return []
        near.merits[failed] = near.merits[~failed].min()
        spread = np.sqrt(np.bincount(encoding.axis_of_feature, (offsets[nearest] ** 2).mean(axis=0)))
        spread = np.maximum(spread, max(1e-9, 0.1 * np.median(spread)))
        spread = np.maximum(spread, 0.3 / encoding.cells)
        spread[~encoding.ordered] = 0.3
        zoom = 0.3 / spread[encoding.axis_of_feature]
        sites, values = Sites(offsets[nearest] * zoom, near.levels), near.values(0.3)
        kernel = fit(sites, values, encoding.axis_of_feature, 6)
        top = levels(request.budgets[-1:])[0]
        model = Posterior(kernel, sites, values, top, top)
        best = model.at_sites.max()
        parents, found = near.rows[np.argsort(-model.at_sites, kind="stable")[:4]], []
        for reach in (1.0, 0.4, 0.15):
            rows = neighbours(encoding, rng, parents, 100, spread * reach)
            mean, deviation = model.predict((encoding.features(rows) - centre) * zoom)
            order = np.argsort(-log_improvement(mean - best, deviation * 1.0), kind="stable")
            found.append(rows[order[:20]])
            parents = np.concatenate([rows[order[:2]], rows[np.argsort(-mean, kind="stable")[:2]]])
        rows = np.concatenate(found)
        mean, covariance = model.joint((encoding.features(rows) - centre) * zoom)
        return [encoding.point(rows[i].tolist()) for i in _apart(mean - best, covariance, 16)]


def _centre(pool: Evidence, features: Array, rng: np.random.Generator) -> int:
    """The best at the highest budget; now and then, the best of those that are far from it."""
    order = np.lexsort((-pool.merits, -pool.levels[:, 0], np.isnan(pool.merits)))
    if rng.random() < 0.2:
        far = ((features[order] - features[order[0]]) ** 2).sum(axis=1) > rng.uniform(0.1, 0.9) ** 2
        return int(order[far.argmax()])
    return int(order[0])


def _apart(lead: Array, covariance: Array, size: int) -> Iterator[int]:
    """Candidates by expected improvement, each as if the ones before it had scored as expected."""
    taken, floor = np.zeros(len(lead)), 1e-6 * np.abs(covariance.diagonal()).max() + 1e-30
    for _ in range(size):
        variance = np.maximum(covariance.diagonal(), floor)
        chosen = int((log_improvement(lead, np.sqrt(variance) * 1.0) + taken).argmax())
        yield chosen
        taken[chosen] = -np.inf
        if variance[chosen] > 2 * floor:
            covariance = covariance - covariance[chosen][:, None] * (covariance[chosen] / variance[chosen])
        lead = lead - max(lead[chosen], 0.0)
