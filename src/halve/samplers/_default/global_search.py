"""The search of the whole space: one model of all that is known, asked anew for each trial."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..._model.evaluation import Evaluation
from ..._space.space import Point
from .._protocol import Request
from .boundary import Boundary
from .costs import CostModel
from .encoding import Encoding
from .evidence import Evidence, levels, merit, selection
from .gp import Kernel, Posterior, Sites, fit
from .improvement import Feasibility, Improvement, OverTheBest, OverTheFront, first
from .linalg import Array
from .metrics import Metrics
from .priors import Priors

# The model's deviation is multiplied by a boldness: cheap trials can afford long shots.
_BOLD_AT_TOP = 1.2
_BOLD_AT_A_NINTH = 4.0
_EXPLORABLE = 20  # axes; with more, long shots are hopeless, and the boldness falls
_THRIFT = 0.5  # the power of the expected cost, by which the expected improvement is divided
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
_FEWEST_TRUSTED = 3  # scores; until then, misleading ones are better than none

_CLIMBING_STEPS = 10
_DEARER_STEPS = 3  # with more than two objectives
_MOST_CHANGED = 6  # axes, on average

# Within a region: the candidates of each step, and how far each step goes.
_MOVED = 16
_REACHES = (0.2, 0.08, 0.03, 0.01)
_ANCHORS = 64

type _Values = Callable[[Evidence, int], Array]  # for a model, by the size of the history


class GlobalSearch:
    def __init__(self, encoding: Encoding, request: Request) -> None:
        self._encoding = encoding
        self._priors = Priors(encoding)
        self._costs = CostModel(encoding) if request.weighs_cost else None
        self._goal = request.goal
        self._metrics = None if request.goal.is_plain else Metrics(request.goal, request.budgets[-1])
        self._earlier = self._from_warm_start(request.warm_start)
        self._seen = self._evidence([])
        self._misleading: tuple[int, ...] = ()
        self._kernels: dict[str, tuple[int, Kernel]] = {}

    def propose(self, request: Request, rng: np.random.Generator) -> Point | None:
        """The untried config with the most expected improvement at the top budget."""
        encoding = self._encoding
        size = len(request.history)
        if fresh := request.history[len(self._seen.merits) :]:
            self._seen = self._seen.join(self._evidence(fresh))
        self._misleading = request.misleading
        if self._costs:
            self._costs.catch_up(request.history)
        survival = self._survival_model(size)
        cheapness = min(1.0, math.log(request.budgets[-1] / request.budget, 9))
        boldness = _BOLD_AT_TOP * (_BOLD_AT_A_NINTH / _BOLD_AT_TOP) ** cheapness
        boldness *= min(1.0, _EXPLORABLE / len(encoding.axes))
        improvement, feasibility, known = self._improvement(request, boldness)

        def promise(rows: Array) -> Array:
            features = encoding.features(rows)
            value, novelty = improvement.logarithm(features)
            value += self._priors.bonus(rows, size) + feasibility.logarithm(features)
            if cheapness:  # at the top budget, a lucky neighbour on a rugged surface is a real gain
                value += np.log(novelty)
            if self._costs:
                value -= _THRIFT * self._costs.logarithm(features)
            if survival:
                value += _CAUTION * np.log(np.clip(survival.baseline + survival.mean(features), 0.01, 1))
            return value

        leaders = known[improvement.leaders]
        groups = self._scattered(rng, 200), neighbours(encoding, rng, leaders, 200, 0.5, _LEAPS)
        starts = np.concatenate([rows[first(promise(rows), 12)] for rows in groups])
        n_steps = _CLIMBING_STEPS if len(self._goal.objectives) <= 2 else _DEARER_STEPS
        rows = np.concatenate([starts, climbed(encoding, improvement, starts, feasibility, n_steps)])
        values = promise(rows)
        near = neighbours(encoding, rng, rows[first(values, 5)], 80, 0.2, _LEAPS)
        ranked = np.concatenate([rows, near])[first(np.concatenate([values, promise(near)]))]
        points = (encoding.point(row.tolist()) for row in ranked)
        point = next((point for point in points if point not in request.tried), None)
        if request.region is None or (point is not None and request.region.allows(point)):
            return point
        boundary = Boundary(encoding, request.region, _anchors(request), rng)
        found = self._within(boundary, np.concatenate([ranked[:40], *groups]), promise, rng)
        return next((point for point in found if point not in request.tried), None)

    def _within(
        self, boundary: Boundary, rows: Array, promise: Callable[[Array], Array], rng: np.random.Generator
    ) -> list[Point]:
        """Allowed points, the most promising first. They start from ``rows``, and climb along the edge."""
        encoding = self._encoding
        points = boundary.inner + boundary.best(rows, promise, _MOVED)
        for reach in _REACHES if points else ():
            rows = encoding.rows(points)
            parents = rows[first(promise(rows), 3)]
            points += boundary.inside(neighbours(encoding, rng, parents, _MOVED, reach, reach))
        return [points[i] for i in first(promise(encoding.rows(points)))] if points else []

    def _scattered(self, rng: np.random.Generator, count: int) -> Array:
        """Random rows. Half follow the priors, and many lie on the faces, which uniform draws never reach."""
        units = rng.random((count, len(self._encoding.axes)))
        units += (units - 0.5) * (3 * rng.random((count, 1))) * self._encoding.ordered
        self._priors.lean(units[::2], rng)
        return self._encoding.settle(units)

    def _improvement(self, request: Request, boldness: float) -> tuple[Improvement, Feasibility, Array]:
        """Also gives the rows of the models' first sites: those that have a score or are pending."""
        encoding = self._encoding
        size = len(request.history)
        evidence = self._scored(size)
        pending = request.pending[-_MOST_PENDING:]
        known = np.concatenate([evidence.rows, encoding.rows([p.point for p in pending])])
        # A failure, like a pending trial, leaves the expected score alone, but nothing to be curious about.
        failures = self._seen.take(np.flatnonzero(np.isnan(self._seen.merits))[-_MOST_FAILURES:])
        sites = Sites(
            encoding.features(np.concatenate([known, failures.rows])),
            np.concatenate([evidence.levels, levels([p.budget for p in pending]), failures.levels]),
        )
        target, probe = levels([request.budgets[-1], request.budget])

        def model(name: str, values: _Values, gloom: float) -> Posterior:
            kernel = self._kernel(name, partial(self._data, values), size)
            return Posterior(kernel, sites, values(evidence, size), target, probe, gloom)

        goal = self._goal
        if (metrics := self._metrics) is None:
            everywhere = Feasibility([], len(known))
            scores = model("scores", lambda evidence, _: evidence.values(_WARP), gloom=1)
            return OverTheBest(scores, everywhere.at_sites, boldness), everywhere, known
        is_lenient = request.budget < request.budgets[-1] and metrics.may_be_lenient(self._seen, size)
        bounds = range(0 if is_lenient else len(goal.bounds))
        feasibility = Feasibility(
            [model(f"slack {i}", partial(metrics.slack, bound=i), gloom=0) for i in bounds], len(known)
        )
        models = [
            model(
                f"objective {i} {is_lenient}",
                partial(metrics.values, objective=i, is_lenient=is_lenient),
                gloom=0 if goal.has_front else 1,
            )
            for i in range(metrics.n_objectives)
        ]
        if not goal.has_front:
            return OverTheBest(models[0], feasibility.at_sites, boldness), feasibility, known
        is_finalist = feasibility.at_sites & (sites.levels[: len(known), 0] >= target[0] - 1e-9)
        return OverTheFront(models, is_finalist, boldness), feasibility, known

    def _survival_model(self, size: int) -> Posterior | None:
        if not (np.isnan(self._seen.merits).any() or np.isnan(self._earlier.merits).any()):
            return None
        return Posterior(
            self._kernel("outcomes", self._outcomes, size), *self._outcomes(size), np.zeros(2), np.zeros(2)
        )

    def _scored(self, size: int) -> Evidence:
        earlier = self._earlier.succeeded()
        own = self._seen.take(slice(size)).succeeded()
        if self._misleading:
            trusted = own.take(own.levels[:, 0] > levels(self._misleading)[-1, 0] + 1e-9)
            own = trusted if len(trusted.merits) >= _FEWEST_TRUSTED else own
        own = own.thinned(_MOST_SCORES - min(32, len(earlier.merits)))
        return earlier.thinned(_MOST_SCORES - len(own.merits)).join(own) if len(earlier.merits) else own

    def _data(self, values: _Values, size: int) -> tuple[Sites, Array]:
        evidence = self._scored(size)
        return Sites(self._encoding.features(evidence.rows), evidence.levels), values(evidence, size)

    def _evidence(self, evaluations: Sequence[Evaluation], earlier: bool = False) -> Evidence:
        evidence = Evidence.of(evaluations, self._encoding, self._goal, earlier)
        return evidence if self._metrics is None else self._metrics.added(evidence, evaluations, earlier)

    def _from_warm_start(self, given: Sequence[Evaluation]) -> Evidence:
        """A selection, in which configs that are still in range come first."""
        merits = np.array([merit(e, self._goal) for e in given])
        chosen = selection(np.array([e.budget for e in given]), merits, 10 * _MOST_EARLIER)
        evidence = self._evidence([given[i] for i in chosen], earlier=True)
        outside = np.count_nonzero(np.abs(evidence.rows - 0.5) > 0.5, axis=1) > 0
        within = evidence.take(~outside).thinned(_MOST_EARLIER - min(int(outside.sum()), _MOST_EARLIER // 3))
        return evidence.take(outside).thinned(_MOST_EARLIER - len(within.merits)).join(within)

    def _outcomes(self, size: int) -> tuple[Sites, Array]:
        """Successes and failures, as 1 and 0, whatever their budgets."""
        evidence = self._earlier.join(self._seen.take(slice(size))).thinned(_MOST_SCORES)
        sites = Sites(self._encoding.features(evidence.rows), np.zeros_like(evidence.levels))
        return sites, np.isfinite(evidence.merits).astype(float)

    def _kernel(self, name: str, data: Callable[[int], tuple[Sites, Array]], size: int) -> Kernel:
        """Kernels are fitted at fixed sizes of the history, so that a resumed run fits the same ones."""
        mark = 0
        name = f"{name} {self._misleading}"
        while (following := max(mark + 2, int(mark * _REFIT_GROWTH))) <= size:
            mark = following
        if name not in self._kernels or self._kernels[name][0] != mark:
            self._kernels[name] = mark, fit(*data(mark), self._encoding.axis_of_feature, _FIT_STEPS)
        return self._kernels[name][1]


def _anchors(request: Request) -> list[Point]:
    """The first trials are spread over the region, and the latest are where it is good."""
    history = request.history
    return [e.point for e in (*history[: _ANCHORS // 2], *history[-_ANCHORS // 2 :])]


def climbed(
    encoding: Encoding, improvement: Improvement, rows: Array, feasibility: Feasibility, n_steps: int
) -> Array:
    """``rows``, moved up the expected improvement along their ordered axes."""
    features = encoding.features(rows)
    free = ~np.isnan(rows[:, encoding.ordered])
    numbers = features[:, : free.shape[1]]  # a view
    strides = 0.06 * free
    last = np.zeros(free.shape)
    for _ in range(n_steps if free.any() else 0):
        direction = np.sign(feasibility.deflected(features, improvement.ascent(features)))[:, : free.shape[1]]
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
    fresh = rng.random(rows.shape)
    draws = rng.random(rows.shape)
    sizes = rng.random((2, count, 1))
    inactive = np.isnan(rows)
    draws[inactive] = 1.0
    share = sizes[0] * min(0.5, _MOST_CHANGED / rows.shape[1])
    changed = draws <= np.maximum(draws.min(axis=1, keepdims=True), share)
    steps = rng.standard_normal(rows.shape) * np.maximum(reach * 4 ** (sizes[1] - 0.5), 0.7 / encoding.cells)
    if leaps:
        steps = np.where(fresh < leaps, np.sign(steps), steps)
    redrawn = inactive | (changed & ~encoding.ordered)
    return encoding.settle(np.where(redrawn, fresh, rows + steps * changed))
