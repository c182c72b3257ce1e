"""Which kind of search proposes each trial, and the one kind that needs no model."""

import random

import numpy as np

from ..._model.evaluation import Evaluation
from ..._space.space import Point
from .._merits import Merits
from .._protocol import Request
from .encoding import Encoding
from .global_search import GlobalSearch
from .local_search import LocalSearch

_LAST_GLOBAL = 1500  # in evaluations
_LEAST_GLOBAL = 0.1  # its share where the local search, which knows only of scores, can't take over
_MUTATION_SHARE = 0.4


class Search:
    """Early trials get the costly search of the whole space. Its share then falls, for cheaper ones."""

    def __init__(self, request: Request) -> None:
        encoding = Encoding(request.space)
        self._is_plain = request.goal.is_plain
        self._global = GlobalSearch(encoding, request)
        self._local = LocalSearch(encoding)
        self._mutation = MutationSearch(
            encoding, None if self._is_plain else Merits(request.goal, request.budgets[-1])
        )
        self._early = min(max(15 * len(encoding.axes), 60), 200)

    def propose(self, request: Request) -> Point | None:
        size = len(request.history)
        kind, move, *entropy = request.uniforms(4)
        early = self._early * (1 if len(request.budgets) == 1 else 2)
        if (size < _LAST_GLOBAL and kind * size**2 < early**2) or (
            kind < _LEAST_GLOBAL and not self._is_plain
        ):
            return self._global.propose(request, np.random.default_rng([int(u * 2**53) for u in entropy]))
        point = self._local.propose(request) if self._is_plain and move >= _MUTATION_SHARE else None
        return point or self._mutation.propose(request)


class MutationSearch:
    def __init__(self, encoding: Encoding, merits: Merits | None) -> None:
        self._merits = merits
        self._encoding = encoding
        self._read = 0
        self._best: tuple[tuple[int, float], Evaluation] | None = None

    def propose(self, request: Request) -> Point | None:
        """The best config, or one of the front, with one parameter changed, or more if that was tried."""
        for evaluation in request.history[self._read :]:
            if self._merits is not None and evaluation.score is not None:
                self._merits.of(evaluation)
            if (score := evaluation.score) is not None:
                rank = evaluation.budget, -request.goal.loss(score)
                if self._best is None or rank >= self._best[0]:  # a tie moves on, to cross plateaus
                    self._best = rank, evaluation
        self._read = len(request.history)
        if self._best is None:
            return None
        encoding = self._encoding
        rng = request.rng()
        fronts = {} if self._merits is None else self._merits.fronts
        kept = rng.choice(fronts[max(fronts)])[1].point if fronts else self._best[1].point
        row = encoding.row(kept)
        active = [axis for axis, unit in enumerate(row) if unit == unit]
        row = [unit if unit == unit else rng.random() for unit in row]
        for _ in range(12):
            axis = rng.choice(active)
            row[axis] = self._moved(axis, row[axis], rng)
            kept = tuple(None if own == axis else c for own, c in zip(encoding.axis_of, kept, strict=True))
            # Untouched values are copied, because the way through the unit scale may round them.
            pairs = zip(encoding.point(row), kept, strict=True)
            point = tuple(new if new is None or old is None else old for new, old in pairs)
            if point not in request.tried and request.space.is_settled(point) and request.is_valid(point):
                return point
        return None

    def _moved(self, axis: int, unit: float, rng: random.Random) -> float:
        if not self._encoding.ordered[axis] or rng.random() < 0.4:
            return rng.random()
        reach = max(0.4 * 30 ** -rng.random(), 1 / float(self._encoding.cells[axis]))
        return min(max(rng.gauss(unit, reach), 0.0), 1.0)
