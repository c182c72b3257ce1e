"""Fitting and scoring one model on one fold, and which models can be continued exactly."""

import numbers
import time
import traceback
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from attrs import frozen
from sklearn import ensemble
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags

from .._util.errors import DefinitionError, brief
from ._folds import Rows
from ._metrics import SINGLE

_Condition = Callable[[Mapping[str, Any]], bool]


class Fit(NamedTuple):
    """A metric that failed has no score, and a fit that failed has none at all. ``error`` says why.

    ``train_scores`` is None if the model was not scored on its training rows. Checkpoints hold the fields in
    this order, and older ones end at ``error``.
    """

    scores: dict[str, float]
    fit_time: float
    score_time: float
    error: str | None = None
    train_scores: dict[str, float] | None = None
    train_error: str | None = None


@frozen(eq=False, kw_only=True)
class Problem:
    """Where ``scorer`` raises as soon as one of several metrics does, ``lenient_scorer`` gives the others."""

    X: Any
    y: Any
    n_rows: int
    scorer: Any
    lenient_scorer: Any
    fit_params: Mapping[str, Any]
    score_params: Mapping[str, Any]
    raises: bool
    scores_train: bool

    def attempt(self, model: Any, train: Rows, test: Rows, keep: bool, is_last: bool) -> Attempt:
        """``is_last`` is false if a failure will be tried again."""
        columns = train if get_tags(model).input_tags.pairwise else None
        if columns is not None and getattr(self.X, "shape", ()) != (self.n_rows, self.n_rows):
            raise DefinitionError("a precomputed kernel or distance must be a square array or sparse matrix")
        raises = self.raises and is_last
        scorer = self.scorer if raises else self.lenient_scorer

        def scoring(data: tuple[Any, ...], rows: Rows) -> Callable[[], Any]:
            return partial(scorer, model, *data, **self._metadata(self.score_params, rows))

        train_data = self._data(train, columns)
        return Attempt(
            fit=partial(model.fit, *train_data, **self._metadata(self.fit_params, train)),
            score=scoring(self._data(test, columns), test),
            score_train=scoring(train_data, train) if self.scores_train else None,
            kept=model if keep else None,
            raises=raises,
            is_lenient=scorer is not self.scorer,
        )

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
    score_train: Callable[[], Any] | None
    kept: Any  # the model, if it is wanted back
    raises: bool
    is_lenient: bool  # whether a metric that fails gives its traceback as its score

    def run(self) -> tuple[Fit, Any]:
        start = time.perf_counter()
        try:
            self.fit()
        except Exception:
            if self.raises:
                raise
            return Fit({}, time.perf_counter() - start, 0.0, traceback.format_exc()), None
        fitted = time.perf_counter()
        scores, error = self._scores(self.score)
        score_time = time.perf_counter() - fitted
        on_train = (None, None) if self.score_train is None else self._scores(self.score_train)
        return Fit(scores, fitted - start, score_time, error, *on_train), self.kept if scores else None

    def _scores(self, score: Callable[[], Any]) -> tuple[dict[str, float], str | None]:
        """The metrics that gave a score, and the first error among the others."""
        try:
            scores = score()
        except Exception:
            if self.raises:
                raise
            return {}, traceback.format_exc()
        if not self.is_lenient:
            return _named(scores), None
        errors = {name: text for name, text in scores.items() if isinstance(text, str)}
        numbers = {name: number for name, number in scores.items() if name not in errors}
        return _named(numbers), next(iter(errors.values()), None)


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
    named = scores if isinstance(scores, Mapping) else {SINGLE: scores}
    try:
        return {
            str(name): float(score.item() if hasattr(score, "item") else score + 0)
            for name, score in named.items()
        }
    except TypeError, ValueError:
        raise DefinitionError(f"scoring must give a number, or a dict of them, not {brief(scores)}") from None


def _forest(params: Mapping[str, Any]) -> bool:
    # scikit-learn warns of the "balanced" presets under warm_start.
    return not isinstance(params.get("class_weight"), str)


def _boosting(params: Mapping[str, Any]) -> bool:
    return params["n_iter_no_change"] is None and params["init"] is None


def _histogram_boosting(params: Mapping[str, Any]) -> bool:
    return params["early_stopping"] is False


# Exact classes only: a subclass may do anything with its size. So may other estimators with `warm_start`,
# for which it mostly means "start from the last solution", and changes the result.
_ENSEMBLES: dict[type, tuple[str, _Condition]] = {
    ensemble.RandomForestClassifier: ("n_estimators", _forest),
    ensemble.RandomForestRegressor: ("n_estimators", _forest),
    ensemble.ExtraTreesClassifier: ("n_estimators", _forest),
    ensemble.ExtraTreesRegressor: ("n_estimators", _forest),
    ensemble.GradientBoostingClassifier: ("n_estimators", _boosting),
    ensemble.GradientBoostingRegressor: ("n_estimators", _boosting),
    ensemble.HistGradientBoostingClassifier: ("max_iter", _histogram_boosting),
    ensemble.HistGradientBoostingRegressor: ("max_iter", _histogram_boosting),
}


def warm_start_switch(model: Any, resource: str) -> str | None:
    """The name of the ``warm_start`` parameter that is safe to set while ``resource`` grows, if any."""
    if type(model) is Pipeline:
        (*earlier, (last, final)) = model.steps
        (step, _, rest) = resource.partition("__")
        if step != last or not all(_repeats(transformer) for _, transformer in earlier):
            return None
        switch = warm_start_switch(final, rest)
        return switch and f"{step}__{switch}"
    size, condition = _ENSEMBLES.get(type(model), (None, _forest))
    if resource != size:
        return None
    params = model.get_params(deep=False)
    # A generator object would be further along at the second call than in a fresh fit.
    is_seed = isinstance(params["random_state"], numbers.Integral | None)
    return "warm_start" if is_seed and condition(params) else None


def _repeats(value: Any) -> bool:
    """Whether a step, which is fitted again on each call, is sure to give the same features."""
    if isinstance(value, list | tuple):
        return all(map(_repeats, value))
    if isinstance(value, type) or not hasattr(value, "get_params"):
        return isinstance(value, type | str | numbers.Number | None)
    params = value.get_params(deep=False)
    return (
        type(value).__module__.startswith("sklearn.")
        and isinstance(params.get("random_state", 0), numbers.Integral)
        and not params.get("warm_start")
        and all(map(_repeats, params.values()))
    )
