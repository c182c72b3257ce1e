"""One set of folds for a whole search, and nested subsamples of their rows."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils.multiclass import type_of_target

from .._values.errors import DefinitionError

Rows = NDArray[np.intp]

_LEAST_OF_A_CLASS = 2  # estimators that hold out a stratified part of their own need two
_ENOUGH_TEST_ROWS = 150
_ENOUGH_OF_A_CLASS = 20
_PLENTY_OF_TEST_ROWS = 2000
_TRAIN, _TEST = 0, 1


class Folds:
    """``labels`` has a column of class numbers for each output, and none unless the task is to classify.

    Folds are left out only if they are ``alike``, since otherwise each may favour other candidates.
    """

    def __init__(self, splits: Any, labels: Rows, seed: int, *, racing: bool, alike: bool) -> None:
        everything = np.arange(len(labels))
        self.splits = [(everything[train], everything[test]) for train, test in splits]
        if not self.splits:
            raise DefinitionError("cv gave no splits; an iterator of splits can be used only once")
        self.n_rows, self._labels = len(labels), labels
        self.n_classes = int(labels.max(initial=-1)) + 1
        self.n_splits = len(self.splits)
        self._seed, self.racing, self._skips = seed, racing, racing and alike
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
    by_class, sizes = np.argsort(classes, kind="stable"), np.bincount(classes)
    numbers = np.empty(len(classes), np.intp)
    numbers[by_class] = np.arange(len(classes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return numbers
