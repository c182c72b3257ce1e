"""Fitting and scoring one model on one fold."""

import time
import traceback
from collections.abc import Callable, Mapping
from functools import partial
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

    def attempt(self, model: Any, train: Rows, test: Rows, keep: bool, is_last: bool) -> "Attempt":
        """``is_last`` is false if a failure will be tried again."""
        columns = train if get_tags(model).input_tags.pairwise else None
        if columns is not None and getattr(self.X, "shape", ()) != (self.n_rows, self.n_rows):
            raise DefinitionError("a precomputed kernel or distance must be a square array or sparse matrix")
        fit = partial(model.fit, *self._data(train, columns), **self._metadata(self.fit_params, train))
        score = partial(
            self.scorer, model, *self._data(test, columns), **self._metadata(self.score_params, test)
        )
        return Attempt(fit, score, model if keep else None, self.raises and is_last)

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


class Attempt(NamedTuple):
    """A fit with only the rows that it needs, ready to be sent to a worker."""

    fit: Callable[[], Any]
    score: Callable[[], Any]
    kept: Any  # the model, if it is wanted back
    raises: bool

    def run(self) -> tuple[Fit, Any]:
        start, fitted = time.perf_counter(), None
        try:
            self.fit()
            fitted = time.perf_counter()
            scores = self.score()
        except Exception:
            if self.raises:
                raise
            now = time.perf_counter()
            return Fit({}, (fitted or now) - start, now - (fitted or now), traceback.format_exc()), None
        return Fit(_named(scores), fitted - start, time.perf_counter() - fitted), self.kept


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
