"""Cheap estimators that show what a search did with them."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import KFold

FITS = []
SPACE = {"x": (0.0, 1.0)}
# Numbered rows are sorted, so only shuffled folds are raced. Of 1,000 rows, the first fold holds row 0.
SHUFFLED = KFold(5, shuffle=True, random_state=6)


class Spy(ClassifierMixin, BaseEstimator):
    """Best at x = 0.3, and better with more rows. The data's first column must number the rows."""

    def __init__(self, x=0.0, size=81, other=None, fails_above=1.0, fails_without=None):
        self.x, self.size, self.other = x, size, other
        self.fails_above, self.fails_without = fails_above, fails_without

    def fit(self, X, y, **params):
        rows = np.asarray(X)[:, 0].astype(int)
        self.record_ = {"train": rows, "y": y, "params": params, **self.get_params(deep=False)}
        FITS.append(self.record_)
        if self.x > self.fails_above:
            raise ZeroDivisionError("x is too large")
        if self.x < 0.5 and self.fails_without is not None and not np.isin(rows, self.fails_without).any():
            raise KeyError("a category is missing")
        self.classes_ = np.unique(y)
        return self

    def score(self, X, y, sample_weight=None):
        test = np.asarray(X)[:, 0]
        self.record_.update(test=tuple(test.astype(int)), test_weights=sample_weight)
        ease = 1 / (10 + test.min() / 10)  # the first fold is the easiest
        return ease - abs(self.x - 0.3) - 1 / len(self.record_["train"])


def numbered(n_rows, share=0.5):
    """Data whose rows carry their number, with evenly spread positives."""
    rows = np.arange(n_rows)
    return np.column_stack([rows, rows % 7]).astype(float), (rows % round(1 / share) == 0).astype(int)
