"""Checkpoints, and ensembles that are continued rather than refitted."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from sklearn import clone, ensemble
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.estimators import SHUFFLED, SPACE, Spy, numbered

import halve
from halve.sklearn import HyperbandSearchCV, SuccessiveHalvingSearchCV

X, y = numbered(1000)


class Crash(BaseException):
    pass


def search(checkpoint, **options):
    arguments = {"estimator": Spy(), "param_distributions": SPACE, "min_resource": 100, "refit": False}
    return HyperbandSearchCV(**{"cv": SHUFFLED} | arguments | options, checkpoint=checkpoint)


def test_a_crash_at_any_stage_loses_one_evaluation_at_most(tmp_path, fits, monkeypatch):
    whole, n_fits, score = search(None).fit(X, y), len(fits), Spy.score
    for last in (5, n_fits - 5, n_fits):

        def crashing(self, X, y, last=last):
            if len(fits) == last:
                raise Crash
            return score(self, X, y)

        fits.clear()
        monkeypatch.setattr("sklearn.metrics._scorer._PassthroughScorer.__call__", lambda _, *a: crashing(*a))
        with pytest.raises(Crash):
            search(tmp_path / f"{last}.jsonl").fit(X, y)
        resumed = search(tmp_path / f"{last}.jsonl").fit(X, y)
        assert n_fits < len(fits) <= n_fits + 3  # the last step of the race runs three folds
        for name in ("params", "mean_test_score", "rank_test_score", "n_splits"):
            np.testing.assert_array_equal(resumed.cv_results_[name], whole.cv_results_[name])


def test_a_finished_search_with_objects_in_its_space_fits_nothing(tmp_path, fits):
    def make():
        space = {"x": stats.beta(2, 2), "other": [StandardScaler(), PCA(2), lambda: 1, None]}
        return search(tmp_path / "search.jsonl", param_distributions=space)

    best = make().fit(X, y).best_score_
    fits.clear()
    assert make().fit(np.asfortranarray(X), y.copy()).best_score_ == best
    assert not fits
    assert halve.load(tmp_path / "search.jsonl").finished


@pytest.mark.parametrize(
    ("change", "data"),
    [
        ({}, (X + (X == 999), y)),
        ({}, (X, 1 - y)),
        ({"cv": 4}, (X, y)),
        ({"estimator": Spy(size=3)}, (X, y)),
        ({"scoring": lambda model, X, y: -model.x}, (X, y)),
        ({"param_distributions": {"x": stats.beta(2, 3), "other": [PCA(2)]}}, (X, y)),
        ({"param_distributions": {"x": stats.beta(2, 2), "other": [PCA(3)]}}, (X, y)),
    ],
)
def test_a_checkpoint_of_another_search_is_refused(tmp_path, fits, change, data):
    space = {"x": stats.beta(2, 2), "other": [PCA(2)]}
    options = {"param_distributions": space, "min_resource": 500, "scoring": lambda model, X, y: model.x}
    search(tmp_path / "search.jsonl", **options).fit(X, y)
    fits.clear()
    with pytest.raises(halve.CheckpointError, match="another sweep"):
        search(tmp_path / "search.jsonl", **options | change).fit(*data)
    assert not fits


def test_a_scorers_constants_count_but_not_its_counters(tmp_path):
    weight, calls = 1, 0

    def scoring(model, X, y):
        nonlocal calls
        calls += 1
        return weight * model.x

    repeated = search(tmp_path / "search.jsonl", min_resource=500, scoring=scoring)
    assert repeated.fit(X, y).best_score_ == repeated.fit(X, y).best_score_
    weight = -1
    with pytest.raises(halve.CheckpointError, match="your own code: scoring"):
        repeated.fit(X, y)


COSTS, FACTOR = {"miss": 1}, 1


def test_a_scorers_tables_count_and_so_does_what_its_comprehensions_read(tmp_path, monkeypatch):
    def scoring(model, X, y):
        return COSTS["miss"] * sum(FACTOR * x for x in [model.x])

    repeated = search(tmp_path / "search.jsonl", min_resource=500, scoring=scoring).fit(X, y)
    for table, name in ((COSTS, "miss"), (globals(), "FACTOR")):
        with (
            monkeypatch.context() as patch,
            pytest.raises(halve.CheckpointError, match="your own code: scoring"),
        ):
            patch.setitem(table, name, -1)
            repeated.fit(X, y)


def columns(X):
    return X[:, :2]


class Columns(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return columns(X)


def test_the_helper_of_your_own_transformer_counts(tmp_path, monkeypatch):
    X, y = make_classification(60, 5, random_state=0)
    model = make_pipeline(Columns(), SGDClassifier(random_state=0))

    def fit(checkpoint):
        space = {"sgdclassifier__alpha": [0.1, 1.0]}
        return HyperbandSearchCV(model, space, cv=2, checkpoint=checkpoint).fit(X, y).best_score_

    before = fit(tmp_path / "file")
    assert fit(tmp_path / "file") == fit(f"{tmp_path}/folder/") == before
    monkeypatch.setitem(globals(), "columns", lambda X: X[:, 4:])
    with pytest.raises(halve.CheckpointError, match="your own code: estimator"):
        fit(tmp_path / "file")
    assert fit(tmp_path / "folder") == fit(None) != before


def test_an_array_that_a_scorer_reads_counts(tmp_path):
    def fit(weights):
        search(tmp_path / "s", min_resource=500, scoring=lambda model, *_: weights[0] * model.x).fit(X, y)

    for weights in np.ones((2, 3)):
        fit(weights)
    with pytest.raises(halve.CheckpointError, match="your own code: scoring"):
        fit(np.zeros(3))


def test_the_order_of_metrics_counts_only_if_it_decides_the_ranking(tmp_path):
    X, y = make_classification(60, 5, random_state=0)

    def fit(names, refit):
        options = {"scoring": {name: name for name in names}, "refit": refit, "cv": 2}
        model, space = SGDClassifier(random_state=0), {"alpha": [0.1, 1.0]}
        return HyperbandSearchCV(model, space, checkpoint=tmp_path / str(refit), **options).fit(X, y)

    assert fit(["f1", "recall"], "f1").best_score_ == fit(["recall", "f1"], "f1").best_score_
    fit(["f1", "recall"], False)
    with pytest.raises(halve.CheckpointError, match="now ranks by 'recall'") as raised:
        fit(["recall", "f1"], False)
    assert "version" not in str(raised.value)


def test_a_scorers_log_does_not_count(tmp_path):
    log = []
    repeated = search(tmp_path / "s", min_resource=500, scoring=lambda model, *_: log.append(1) or model.x)
    n_calls = repeated.fit(X, y) and len(log)
    assert repeated.fit(X, y) and len(log) == n_calls > 0


def test_a_folder_keeps_nested_searches_apart(tmp_path, fits):
    nested = search(tmp_path, min_resource=200, refit=True)
    first = cross_val_score(nested, X, y, cv=2, error_score="raise")
    fits.clear()
    assert list(cross_val_score(nested, X, y, cv=2, error_score="raise")) == list(first)
    assert len(fits) == len(list(tmp_path.glob("*.jsonl"))) == 2


def test_another_process_resumes(tmp_path):
    code = """if True:
        import pandas as pd, scipy.stats
        from sklearn import linear_model, metrics
        from halve.sklearn import HyperbandSearchCV
        class Mine(linear_model.Ridge):
            def predict(self, X):
                return super().predict(X[[c for c in X if c in {"a", "b"}]])
        X = pd.DataFrame({"a": range(40), "b": pd.Categorical([1, 2] * 20)})
        scoring = metrics.make_scorer(lambda y, guess: -abs(y - guess).mean())
        search = HyperbandSearchCV(Mine(), {"alpha": scipy.stats.expon()}, scoring=scoring, checkpoint="s")
        print(search.fit(X, X["a"]).cv_results_["mean_fit_time"])
    """
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": n}
        )
        for n in "12"
    )
    assert first == second


FOREST = ensemble.RandomForestClassifier(random_state=0)


@pytest.mark.parametrize(
    ("model", "resource", "continues"),
    [
        (FOREST, "n_estimators", True),
        (ensemble.RandomForestRegressor(random_state=0), "n_estimators", True),
        (ensemble.ExtraTreesClassifier(random_state=0), "n_estimators", True),
        (ensemble.ExtraTreesRegressor(random_state=0), "n_estimators", True),
        (ensemble.GradientBoostingClassifier(subsample=0.5, random_state=0), "n_estimators", True),
        (ensemble.GradientBoostingRegressor(subsample=0.5, random_state=0), "n_estimators", True),
        (ensemble.HistGradientBoostingClassifier(early_stopping=False, random_state=0), "max_iter", True),
        (
            ensemble.HistGradientBoostingRegressor(early_stopping=False, max_features=0.5, random_state=0),
            "max_iter",
            True,
        ),
        (make_pipeline(StandardScaler(), FOREST), "randomforestclassifier__n_estimators", True),
        (make_pipeline(PCA(), FOREST), "randomforestclassifier__n_estimators", False),
        (ensemble.RandomForestClassifier(random_state=np.random.RandomState(0)), "n_estimators", False),
        (ensemble.GradientBoostingClassifier(n_iter_no_change=1, random_state=0), "n_estimators", False),
        (ensemble.RandomForestClassifier(5, random_state=0), "max_depth", False),
        (SGDClassifier(loss="log_loss", tol=None, random_state=0), "max_iter", False),
    ],
)
def test_a_model_is_continued_only_where_it_equals_a_fresh_fit(model, resource, continues):
    X, y = make_classification(80, 6, random_state=0)
    warm = []

    def scoring(fitted, X, y):
        warm.append(any(on for name, on in fitted.get_params().items() if name.endswith("warm_start")))
        return np.sum(getattr(fitted, "predict_proba", fitted.predict)(X) ** 2)

    name = "alpha" if isinstance(model, SGDClassifier) else resource.replace("n_estimators", "max_depth")
    name = name if name not in ("max_iter", resource) else "min_samples_leaf"
    found = SuccessiveHalvingSearchCV(
        model, {name: [3]}, 9, resource=resource, max_resource=9, cv=2, scoring=scoring
    ).fit(X, y)
    assert warm == [False] * 2 + [continues] * 4
    fresh = clone(model).set_params(**found.best_params_)
    assert found.best_score_ == cross_val_score(fresh, X, y, cv=2, scoring=scoring).mean()
    assert scoring(found.best_estimator_, X, y) == scoring(fresh.fit(X, y), X, y)
    assert not warm[-2]
