"""What a config is likely to cost: a ridge fit on the logarithm of its price, or else of its time."""

from collections.abc import Sequence

import numpy as np

from ..._model.evaluation import Evaluation
from .encoding import Encoding
from .linalg import Array, apply, product, whitener

_RIDGE = 0.3
_MOST = 400  # the latest evaluations
_FEWEST = 5


class CostModel:
    """Each budget has a level of its own, so it need not know whether trials continue."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        self._read = 0
        self._priced: list[tuple[float, ...]] = []  # kind of evaluation, logarithm, and features
        self._timed: list[tuple[float, ...]] = []
        self._weights = np.zeros(len(encoding.axis_of_feature))
        self._bounds = 0.0, 0.0

    def catch_up(self, history: Sequence[Evaluation]) -> None:
        fresh = [e for e in history[max(self._read, len(history) - _MOST) :] if e.score is not None]
        self._read = len(history)
        if not fresh:
            return
        features = self._encoding.features(self._encoding.rows([e.point for e in fresh]))
        for e, row in zip(fresh, features.tolist(), strict=True):
            kind = e.budget + (e.round > 0) / 2
            for table, amount in ((self._priced, e.metrics.get("cost", 0)), (self._timed, e.duration)):
                if amount > 0:
                    table.append((kind, np.log(amount), *row))
                    del table[:-_MOST]
        if len(table := self._priced or self._timed) >= _FEWEST:
            self._fit(np.array(table))

    def logarithm(self, features: Array) -> Array:
        """Up to a constant, and within the range that has been seen."""
        return np.clip(apply(features, self._weights), *self._bounds)

    def _fit(self, table: Array) -> None:
        centred = table[:, 1:].copy()
        for kind in set(table[:, 0].tolist()):
            centred[table[:, 0] == kind] -= centred[table[:, 0] == kind].mean(axis=0)
        inputs = centred[:, 1:].T.copy()
        white = whitener(product(inputs, centred[:, 1:]) + _RIDGE * np.eye(len(inputs)))
        self._weights = apply(white, apply(white.T, apply(inputs, centred[:, 0])))
        seen = apply(table[:, 2:], self._weights)
        self._bounds = seen.min(), seen.max()
