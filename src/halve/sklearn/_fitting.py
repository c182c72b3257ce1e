"""Fitting and scoring one model on one fold. This is all that a worker process runs."""

import time
import traceback
from collections.abc import Mapping
from typing import Any, NamedTuple

from attrs import frozen
from sklearn.utils import _safe_indexing, get_tags

from .._values.checks import brief
from .._values.errors import DefinitionError
from ._folds import Rows


class Fit(NamedTuple):
    """A fit that failed has an ``error`` and no scores. A single metric is named "score"."""

    scores: dict[str, float]
    fit_time: float
    score_time: float
    error: str | None = None


@frozen(eq=False, kw_only=True)
class Problem:
    X: Any
    y: Any
    n_rows: int
    scorer: Any
    fit_params: Mapping[str, Any]
    score_params: Mapping[str, Any]
    raises: bool

    def attempt(self, model: Any, train: Rows, test: Rows, keep: bool) -> tuple[Fit, Any]:
        """The outcome and, with ``keep``, the fitted model."""
        columns = train if get_tags(model).input_tags.pairwise else None
        if columns is not None and getattr(self.X, "shape", ()) != (self.n_rows, self.n_rows):
            raise DefinitionError("a precomputed kernel or distance must be a square array or sparse matrix")
        start, fitted = time.perf_counter(), None
        try:
            model.fit(*self._data(train, columns), **self._metadata(self.fit_params, train))
            fitted = time.perf_counter()
            scores = self.scorer(model, *self._data(test, columns), **self._metadata(self.score_params, test))
        except Exception:
            if self.raises:
                raise
            now = time.perf_counter()
            return Fit({}, (fitted or now) - start, now - (fitted or now), traceback.format_exc()), None
        return Fit(_named(scores), fitted - start, time.perf_counter() - fitted), model if keep else None

    def _data(self, rows: Rows, columns: Rows | None) -> tuple[Any, ...]:
        X = _safe_indexing(self.X, rows)
        if columns is not None:
            X = _safe_indexing(X, columns, axis=1)
        return (X,) if self.y is None else (X, _safe_indexing(self.y, rows))

    def _metadata(self, params: Mapping[str, Any], rows: Rows) -> dict[str, Any]:
        return {
            name: _safe_indexing(value, rows) if has_rows(value, self.n_rows) else value
            for name, value in params.items()
        }


def count_rows(value: Any) -> int | None:
    if isinstance(value, str | bytes | Mapping):
        return None
    if hasattr(value, "shape"):
        return int(value.shape[0]) if len(value.shape) else None
    if hasattr(value, "__len__"):
        return len(value)
    return len(value.__array__()) if hasattr(value, "__array__") else None


def has_rows(value: Any, n_rows: int) -> bool:
    """Whether a fit parameter has an entry for each row, and so is split with the data."""
    return count_rows(value) == n_rows


def _named(scores: Any) -> dict[str, float]:
    named = scores if isinstance(scores, Mapping) else {"score": scores}
    try:
        return {
            str(name): float(score.item() if hasattr(score, "item") else score + 0)
            for name, score in named.items()
        }
    except (TypeError, ValueError):
        raise DefinitionError(f"scoring must give a number, or a dict of them, not {brief(scores)}") from None
