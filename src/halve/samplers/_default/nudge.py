"""Changes to the best config that need no model, and so can't be misled by one."""

import random

from ..._values.evaluation import Evaluation
from ..._values.space import Point
from .._protocol import Request
from .encoding import Encoding


class Nudger:
    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        self._read = 0
        self._best: tuple[tuple[int, float], Evaluation] | None = None

    def propose(self, request: Request) -> Point | None:
        """The best config with one parameter changed, or with more if that has been tried."""
        for evaluation in request.history[self._read :]:
            if (score := evaluation.score) is not None:
                rank = evaluation.budget, score if request.maximize else -score
                if self._best is None or rank >= self._best[0]:  # a tie moves on, to cross plateaus
                    self._best = rank, evaluation
        self._read = len(request.history)
        if self._best is None:
            return None
        encoding, rng = self._encoding, request.rng()
        row = encoding.row(self._best[1].point)
        active = [axis for axis, unit in enumerate(row) if unit == unit]
        row = [unit if unit == unit else rng.random() for unit in row]
        kept = self._best[1].point
        for _ in range(12):
            axis = rng.choice(active)
            row[axis] = self._moved(axis, row[axis], rng)
            kept = tuple(None if own == axis else c for own, c in zip(encoding.axis_of, kept, strict=True))
            # Untouched values are copied, because the way through the unit scale may round them.
            pairs = zip(encoding.point(row), kept, strict=True)
            point = tuple(new if new is None or old is None else old for new, old in pairs)
            if point not in request.tried:
                return point
        return None

    def _moved(self, axis: int, unit: float, rng: random.Random) -> float:
        if not self._encoding.ordered[axis] or rng.random() < 0.4:
            return rng.random()
        reach = max(0.4 * 30 ** -rng.random(), 1 / float(self._encoding.cells[axis]))
        return min(max(rng.gauss(unit, reach), 0.0), 1.0)
