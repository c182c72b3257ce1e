"""Folds are left out only where one can speak for the others."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, TimeSeriesSplit

from halve.sklearn import SuccessiveHalvingSearchCV

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1000, 8))
Y = X.sum(axis=1) + RNG.normal(size=1000)
BLOCK = np.arange(1000) // 200
KINDS = RNG.choice(["a", "b", "c"], 1000)


@pytest.mark.parametrize(
    ("cv", "params", "odd"),
    [(5, {}, 0), (LeaveOneGroupOut(), {"groups": BLOCK}, 0), (TimeSeriesSplit(4), {}, 4)],
)
def test_one_odd_fold_does_not_choose_the_winner(cv, params, odd):
    y, space = np.where(odd == BLOCK, -Y / 2, Y), {"alpha": [1, 3, 1e5, 1e6]}
    search = SuccessiveHalvingSearchCV(Ridge(), space, 4, cv=cv, scoring="neg_mean_squared_error")
    assert search.fit(X, y, **params).best_params_["alpha"] < 10


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("X", "y", "races"),
    [
        (X, Y, True),
        (X.tolist(), Y > 0, True),
        (np.where(X > 2, np.nan, X), np.column_stack([Y > 0, Y > 1]), True),
        (sparse.coo_matrix(X * (X > 1)), Y, True),
        (pd.DataFrame({"kind": KINDS, "constant": 0.1, "size": X[:, 0]}), Y, True),
        (X[np.argsort(Y > 0, kind="stable")], np.sort(Y > 0), True),  # stratifying undoes this order
        (X, np.sort(Y), False),
        (np.sort(X, axis=0), Y > 0, False),
        (X * (1 + BLOCK[:, None]), Y, False),
        (X, (Y > 0) ^ (BLOCK == 2), False),
        (sparse.csr_matrix(np.eye(5)[BLOCK]), Y, False),
        (pd.DataFrame({"kind": np.sort(KINDS), "size": X[:, 0]}), Y, False),
        (list(KINDS), Y > 0, False),
    ],
)
def test_unshuffled_folds_are_raced_only_if_the_rows_show_no_order(X, y, races):
    model = DummyClassifier() if y.dtype == bool else DummyRegressor()
    search = SuccessiveHalvingSearchCV(model, {"constant": [0, 1]}, 2).fit(X, y)
    assert (search.cv_results_["n_splits"].min() < 5) == races
