"""One set of folds for a whole search, nested subsamples of their rows, and whether the folds are alike.

One fold can speak for the others only if they are. Groups, periods and stretches of sorted rows are not.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.sparse import issparse
from sklearn import model_selection
from sklearn.utils import _safe_indexing
from sklearn.utils.multiclass import type_of_target

from .._util.errors import DefinitionError

Rows = NDArray[np.intp]

_LEAST_OF_A_CLASS = 2  # estimators that hold out a stratified part of their own need two
_ENOUGH_TEST_ROWS = 150
_ENOUGH_OF_A_CLASS = 20
_PLENTY_OF_TEST_ROWS = 2000
_TRAIN = 0
_TEST = 1

Table = NDArray[np.float64]

_CUT_IN_ORDER = model_selection.KFold, model_selection.StratifiedKFold
_CUT_AT_RANDOM = (
    model_selection.ShuffleSplit,
    model_selection.StratifiedShuffleSplit,
    model_selection.RepeatedKFold,
    model_selection.RepeatedStratifiedKFold,
)
_MOST_ROWS = 5000
_MOST_FEATURES = 100
_MOST_TARGETS = 10
_FALSE_ALARMS = 0.01  # each only costs time


class Folds:
    """``labels`` has a column of class numbers for each output, and none unless the task is to classify.

    Folds are left out only if they are ``alike``, since otherwise each may favour other candidates.
    """

    def __init__(self, splits: Any, labels: Rows, seed: int, *, racing: bool, alike: bool) -> None:
        everything = np.arange(len(labels))
        self.splits = [(everything[train], everything[test]) for train, test in splits]
        if not self.splits:
            raise DefinitionError("cv gave no splits; an iterator of splits can be used only once")
        self.n_rows = len(labels)
        self._labels = labels
        self.n_classes = int(labels.max(initial=-1)) + 1
        self.n_splits = len(self.splits)
        self._seed = seed
        self.racing = racing
        self._skips = racing and alike
        self._queues: dict[tuple[int, int], tuple[Rows, int]] = {}

    def rows(self, fold: int, size: int) -> tuple[Rows, Rows]:
        """A fold's training and test rows, when ``size`` of the data's rows are to be used."""
        train, test = self.splits[fold]
        if size >= self.n_rows:
            return train, test
        train = self._subsample(fold, _TRAIN, len(train) * size // self.n_rows, _LEAST_OF_A_CLASS)
        # Scoring a large fold can cost more than fitting a small sample.
        if self.racing and len(test) > (enough := max(_PLENTY_OF_TEST_ROWS, len(train))):
            test = self._subsample(fold, _TEST, enough, _ENOUGH_OF_A_CLASS)
        return train, test

    def n_screening(self, at_top: bool) -> int:
        """On how many folds a round compares its candidates. Early rounds need only find the poor ones."""
        if not self._skips or self._n_folds_to_compare == self.n_splits:
            return self.n_splits
        return self._n_folds_to_compare if at_top else self._n_folds_to_weed

    @cached_property
    def _n_folds_to_compare(self) -> int:
        return self._n_folds_holding(_ENOUGH_TEST_ROWS, _ENOUGH_OF_A_CLASS)

    @cached_property
    def _n_folds_to_weed(self) -> int:
        return self._n_folds_holding(_ENOUGH_TEST_ROWS // 2, _ENOUGH_OF_A_CLASS // 2)

    def _n_folds_holding(self, n_rows: int, of_a_class: int) -> int:
        wanted = [np.minimum(np.bincount(column), of_a_class) for column in self._labels.T]
        tested = np.zeros(self.n_rows, bool)
        for count, (_, test) in enumerate(self.splits, 1):
            tested[test] = True
            if tested.sum() >= n_rows and all(
                (np.bincount(column[tested], minlength=len(least)) >= least).all()
                for column, least in zip(self._labels.T, wanted, strict=True)
            ):
                return count
        return self.n_splits

    def _subsample(self, fold: int, side: int, count: int, of_a_class: int) -> Rows:
        rows = self.splits[fold][side]
        if (fold, side) not in self._queues:
            rng = np.random.default_rng([self._seed, fold, side])
            self._queues[fold, side] = _queue(self._labels[rows], of_a_class, rng)
        queue, least = self._queues[fold, side]
        chosen: Rows = rows[np.sort(queue[: max(least, count)])]
        return chosen


def class_labels(y: Any, n_rows: int, classifies: bool) -> Rows:
    """Integer targets of a regressor are not classes, so it is the estimator that decides."""
    if not classifies or y is None or type_of_target(y).startswith(("continuous", "unknown")):
        return np.empty((n_rows, 0), np.intp)
    columns = (y.toarray() if issparse(y) else np.asarray(y)).reshape(n_rows, -1).T
    return np.column_stack([np.unique(column, return_inverse=True)[1] for column in columns])


def _queue(labels: Rows, of_a_class: int, rng: np.random.Generator) -> tuple[Rows, int]:
    """An order of the rows in which every prefix is stratified, and the prefix that holds every class."""
    shuffled = rng.permutation(len(labels))
    if not labels.size:
        return shuffled, of_a_class
    labels = labels[shuffled]
    strata = labels[:, 0] if labels.shape[1] == 1 else np.unique(labels, axis=0, return_inverse=True)[1]
    strata = strata.ravel()
    sizes = np.bincount(strata)
    place = (_number_in_class(strata) + rng.random(len(sizes))[strata]) / sizes[strata]
    needed = np.any([_number_in_class(column) < of_a_class for column in labels.T], axis=0)
    return shuffled[np.lexsort((place, ~needed))], int(np.sum(needed))


def _number_in_class(classes: Rows) -> Rows:
    """For each row, how many earlier rows have its class."""
    by_class = np.argsort(classes, kind="stable")
    sizes = np.bincount(classes)
    numbers = np.empty(len(classes), np.intp)
    numbers[by_class] = np.arange(len(classes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return numbers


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
    except TypeError, ValueError:  # texts, or other objects that only the estimator can read
        return False
    return not _differ(features, targets, fold_of[rows])


def _differ(features: Table, targets: Table, fold_of: NDArray[np.intp]) -> bool:
    """A chi-squared test of each feature's level and spread, each target's level, and their products."""
    ones = np.ones(len(fold_of))
    features = _standard(features)
    left = np.column_stack([ones, features, _standard(features**2)])
    right = np.column_stack([ones, _standard(targets)])
    mean = left.T @ right / len(ones)
    variance = (left**2).T @ right**2 / len(ones) - mean**2
    folds = np.unique(fold_of)
    scatter = np.zeros_like(mean)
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
    except TypeError, ValueError:  # categories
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
