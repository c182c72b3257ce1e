"""Refinement for long runs: a small model of one neighbourhood, which yields a batch of trials."""

import math
from bisect import insort
from collections.abc import Iterator

import numpy as np

from ..._space.space import Point
from .._protocol import Request
from .boundary import Boundary
from .encoding import Encoding
from .evidence import Evidence, levels, merit
from .global_search import neighbours
from .gp import Posterior, Sites, fit
from .improvement import first, log_improvement
from .linalg import Array

_BATCH = 16
_LEADERS = 64  # for each budget
_ENDS = 128  # the first evaluations cover the space; the last are the neighbourhoods now being refined
_RIVAL_SHARE = 0.2
_WARP = 0.3
_FIT_STEPS = 6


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
        self._advance(request, size - size % _BATCH)
        # With many in flight, many trials are proposed from one history. They are dealt among more batches.
        n_batches = 1 + len(request.pending) // _BATCH
        number = request.trial_id % n_batches
        if number not in self._batches:
            rng = np.random.default_rng([request.seed % 2**64, self._mark, number])
            self._batches[number] = self._batch(request, rng) if self._leaders else []
        return next((point for point in self._batches[number] if point not in request.tried), None)

    def _advance(self, request: Request, mark: int) -> None:
        if mark == self._mark:
            return
        for position, evaluation in enumerate(request.history[self._mark : mark], self._mark):
            if evaluation.score is not None:
                leaders = self._leaders.setdefault(evaluation.budget, [])
                entry = (request.goal.loss(evaluation.score), -position)
                if len(leaders) < _LEADERS or entry < leaders[-1]:
                    insort(leaders, entry)
                    del leaders[_LEADERS:]
        self._mark = mark
        self._batches = {}

    def _pool(self, request: Request) -> Evidence:
        mark = self._mark
        known = self._encoded
        positions = {-position for leaders in self._leaders.values() for _, position in leaders}
        positions.update(range(min(mark, _ENDS)), range(max(0, mark - _ENDS), mark))
        self._encoded = {p: known.get(p) or self._encode(request, p) for p in sorted(positions)}
        table = np.array(list(self._encoded.values()))
        return Evidence(table[:, 3:], table[:, :2], table[:, 2], table[:, :0])

    def _encode(self, request: Request, position: int) -> list[float]:
        e = request.history[position]
        return [math.log(e.budget, 3), 0.0, merit(e, request.goal), *self._encoding.row(e.point)]

    def _batch(self, request: Request, rng: np.random.Generator) -> list[Point]:
        encoding = self._encoding
        area = _Neighbourhood(encoding, self._pool(request), rng)
        sites = Sites(area.zoomed(area.near.rows), area.near.levels)
        values = area.near.values(_WARP)
        top = levels(request.budgets[-1:])[0]
        model = Posterior(fit(sites, values, encoding.axis_of_feature, _FIT_STEPS), sites, values, top, top)
        best = model.at_sites.max()
        parents = area.near.rows[first(model.at_sites, 4)]
        found = []
        anchors = [encoding.point(row) for row in area.near.rows.tolist()] if request.region else []
        boundary = request.region and Boundary(encoding, request.region, anchors, rng)
        for reach in (1.0, 0.4, 0.15):
            rows = neighbours(encoding, rng, parents, 66, area.spread * reach)
            rows = np.concatenate([rows, area.strides(rng, parents, 34, reach)])
            if boundary:
                rows = np.concatenate([parents, encoding.rows(boundary.inside(rows))])
            mean, deviation, _ = model.forecast(area.zoomed(rows))
            found.append(rows[first(log_improvement(mean - best, deviation), 20)])
            parents = np.concatenate([found[-1][:2], rows[first(mean, 2)]])
        rows = np.concatenate(found)
        mean, covariance = model.joint(area.zoomed(rows))
        points = (encoding.point(rows[i].tolist()) for i in _apart(mean - best, covariance))
        return list(filter(request.is_valid, points))


class _Neighbourhood:
    """The evaluations nearest to a good one, magnified so that a model can go on refining at any scale."""

    def __init__(self, encoding: Encoding, pool: Evidence, rng: np.random.Generator) -> None:
        features = encoding.features(pool.rows)
        centre = _centre(pool, features, rng)
        squares = (features - features[centre]) ** 2
        closeness = -squares.sum(axis=1)
        closeness[centre] = 1.0  # among equals too, since it is known to have a score
        nearest = first(closeness, min(16 + 6 * len(encoding.axes), 96))
        self.near = pool.take(nearest)
        self.near.merits[np.isnan(self.near.merits)] = np.nanmin(self.near.merits)
        spread = np.sqrt(np.bincount(encoding.axis_of_feature, squares[nearest].mean(axis=0)))
        least = np.maximum(max(1e-9, 0.1 * np.sort(spread)[len(spread) // 2]), 0.3 / encoding.cells)
        self.spread = np.where(encoding.ordered, np.maximum(spread, least), 0.3)
        self._encoding = encoding
        self._origin = features[centre]
        self._zoom = 0.3 / self.spread[encoding.axis_of_feature]  # 0.3 is the spread of a uniform draw

    def strides(self, rng: np.random.Generator, parents: Array, count: int, reach: float) -> Array:
        """Rows moved along the differences between good ones, which follow a valley that no axis does."""
        good = self.near.rows[first(self.near.merits, max(2, len(self.near.merits) // 2))]
        one, other = good[rng.integers(len(good), size=(2, count))]
        steps = np.nan_to_num(one - other) * self._encoding.ordered * (reach * 8 ** rng.random((count, 1)))
        return self._encoding.settle(np.nan_to_num(parents[np.arange(count) % len(parents)]) + steps)

    def zoomed(self, rows: Array) -> Array:
        return (self._encoding.features(rows) - self._origin) * self._zoom


def _centre(pool: Evidence, features: Array, rng: np.random.Generator) -> int:
    """The best at the highest budget; now and then, the best of those that are far from it."""
    scored = np.flatnonzero(~np.isnan(pool.merits))
    order = scored[np.lexsort((-pool.merits[scored], -pool.levels[scored, 0]))]
    if rng.random() < _RIVAL_SHARE:
        far = ((features[order] - features[order[0]]) ** 2).sum(axis=1) > rng.uniform(0.1, 0.9) ** 2
        return int(order[far.argmax()])
    return int(order[0])


def _apart(lead: Array, covariance: Array) -> Iterator[int]:
    """Candidates by expected improvement, each as if the ones before it had scored as expected."""
    taken = np.zeros(len(lead))
    floor = 1e-6 * np.abs(covariance.diagonal()).max() + 1e-30
    for _ in range(_BATCH):
        variance = np.maximum(covariance.diagonal(), floor)
        chosen = int((log_improvement(lead, np.sqrt(variance)) + taken).argmax())
        yield chosen
        taken[chosen] = -np.inf
        if variance[chosen] > 2 * floor:
            covariance = covariance - covariance[chosen][:, None] * (covariance[chosen] / variance[chosen])
        lead = lead - max(lead[chosen], 0.0)
