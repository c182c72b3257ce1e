"""Whether one fold can speak for the others. Groups, periods and stretches of sorted rows can't."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.sparse import issparse
from sklearn import model_selection
from sklearn.utils import _safe_indexing

Table = NDArray[np.float64]

_CUT_IN_ORDER = model_selection.KFold, model_selection.StratifiedKFold
_CUT_AT_RANDOM = (
    model_selection.ShuffleSplit,
    model_selection.StratifiedShuffleSplit,
    model_selection.RepeatedKFold,
    model_selection.RepeatedStratifiedKFold,
)
_MOST_ROWS, _MOST_FEATURES, _MOST_TARGETS = 5000, 100, 10
_FALSE_ALARMS = 0.01  # each only costs time


def folds_are_alike(splitter: Any, splits: list[Any], X: Any, y: Any, labels: NDArray[np.intp]) -> bool:
    """Whether the folds are as good as random draws of the rows. In doubt, they are not."""
    if type(splitter) not in _CUT_IN_ORDER:
        return type(splitter) in _CUT_AT_RANDOM
    if splitter.shuffle:
        return True
    fold_of = np.empty(len(labels), np.intp)
    for fold, (_, test) in enumerate(splits):
        fold_of[test] = fold
    rows = _spread(len(labels), _MOST_ROWS)
    try:
        features = _table(X, rows, _MOST_FEATURES)
        if labels.size:
            targets = _indicators(labels[rows])
        else:
            targets = np.empty((len(rows), 0)) if y is None else _table(y, rows, _MOST_TARGETS)
    except (TypeError, ValueError):  # texts, or other objects that only the estimator can read
        return False
    return not _differ(features, targets, fold_of[rows])


def _differ(features: Table, targets: Table, fold_of: NDArray[np.intp]) -> bool:
    """A chi-squared test of each feature's level and spread, each target's level, and their products."""
    ones, features = np.ones(len(fold_of)), _standard(features)
    left = np.column_stack([ones, features, _standard(features**2)])
    right = np.column_stack([ones, _standard(targets)])
    mean = left.T @ right / len(ones)
    variance = (left**2).T @ right**2 / len(ones) - mean**2
    folds, scatter = np.unique(fold_of), np.zeros_like(mean)
    for fold in folds:
        inside = fold_of == fold
        scatter += (left[inside].T @ right[inside] - inside.sum() * mean) ** 2 / inside.sum()
    limit = stats.chi2.isf(_FALSE_ALARMS / mean.size, len(folds) - 1)
    return bool((scatter > limit * variance + 1e-6).any())


def _table(data: Any, rows: NDArray[np.intp], most_columns: int) -> Table:
    data = _safe_indexing(data, rows)
    if issparse(data):
        filled = np.bincount(data.nonzero()[1], minlength=data.shape[1])
        data = data.tocsc()[:, np.argsort(-filled, kind="stable")[:most_columns]].toarray()
    cells = np.asarray(data)
    if cells.ndim < 2:
        cells = cells.astype(float)
    columns = cells.reshape(len(rows), -1).T
    return np.column_stack([_numbers(columns[number]) for number in _spread(len(columns), most_columns)])


def _numbers(column: NDArray[Any]) -> Table:
    try:
        return column.real.astype(float)
    except (TypeError, ValueError):  # categories
        return np.unique(column.astype(str), return_inverse=True)[1].astype(float)


def _indicators(labels: NDArray[np.intp]) -> Table:
    """A column for each of the commonest classes, or for each output's commonest."""
    outputs = labels.T[:_MOST_TARGETS]
    each = _MOST_TARGETS // len(outputs)
    columns = [out[:, None] == np.argsort(-np.bincount(out), kind="stable")[:each] for out in outputs]
    return np.hstack(columns).astype(float)


def _standard(table: Table) -> Table:
    """Mean 0 and variance 1. A missing value counts as 0, and so does a whole column that overflows."""
    with np.errstate(all="ignore"):
        table = np.where(np.isfinite(table), table, 0.0)
        table = (table - table.mean(axis=0)) / table.std(axis=0)
        return np.where(np.isfinite(table), table, 0.0)


def _spread(count: int, most: int) -> NDArray[np.intp]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)
