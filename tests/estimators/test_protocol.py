import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import anyio
import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import clone, config_context, get_config
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris, make_regression
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import FitFailedWarning, UnsetMetadataPassedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator
from support.estimators import SHUFFLED, SPACE, Spy, numbered

from halve.sklearn import HyperbandSearchCV, SuccessiveHalvingSearchCV

IRIS = load_iris(return_X_y=True)
REGRESSION = make_regression(200, 4, n_targets=2, noise=5, random_state=0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kind", "estimator", "space", "options"),
    [
        (HyperbandSearchCV, Ridge(), {"alpha": [0.1, 1.0]}, {"n_brackets": 1, "factor": 5}),
        (SuccessiveHalvingSearchCV, LogisticRegression(), {"tol": [0.01, 0.1]}, {"n_candidates": 3}),
    ],
)
def test_estimator_checks_pass_wherever_a_grid_search_does(kind, estimator, space, options):
    def passed(search):
        return {c["check_name"] for c in check_estimator(search, on_fail=None) if c["status"] == "passed"}

    theirs = passed(GridSearchCV(estimator, space, cv=2))
    assert len(theirs) > 30
    assert theirs - passed(kind(estimator, space, cv=2, **options)) == set()


@pytest.mark.parametrize(
    ("estimator", "name", "X", "y"),
    [
        (Ridge(), "alpha", *REGRESSION),
        (Ridge(), "alpha", REGRESSION[0].tolist(), (REGRESSION[1][:, 0] > 0).astype(int).tolist()),
        (SVC(), "C", sparse.coo_matrix(IRIS[0]), IRIS[1]),
        (SVC(kernel="precomputed"), "C", IRIS[0] @ IRIS[0].T, np.array(["a", "b", "c"])[IRIS[1]]),
        (KMeans(2, n_init=1, random_state=0), "tol", IRIS[0], None),
    ],
    ids=["multi-output", "lists", "sparse", "precomputed", "unsupervised"],
)
def test_kinds_of_data(estimator, name, X, y):
    search = HyperbandSearchCV(estimator, {name: (0.1, 10, "log")}).fit(X, y)
    winner = clone(estimator).set_params(**search.best_params_)
    assert search.best_score_ == pytest.approx(cross_val_score(winner, X, y).mean())
    assert search.score(X, y) == pytest.approx(winner.fit(X, y).score(X, y))


def test_data_frames_pipelines_and_estimators_as_choices():
    X = pd.DataFrame({"size": IRIS[0][:, 2], "kind": ["a", "b"] * 75}, index=range(300, 0, -2))
    y = pd.Series(IRIS[1], index=X.index)
    columns = make_column_transformer((StandardScaler(), ["size"]), (OneHotEncoder(), ["kind"]))
    linear, tree = LogisticRegression(), DecisionTreeClassifier()
    space = [
        {"model": [linear], "model__tol": (1e-3, 0.1, "log")},
        {"model": [tree], "model__max_depth": [2, 3]},
    ]
    search = HyperbandSearchCV(Pipeline([("columns", columns), ("model", SVC())]), space)
    assert not hasattr(search, "predict_proba")
    restored = pickle.loads(pickle.dumps(search.fit(X, y)))
    assert restored.predict_proba(X).shape == (150, 3)
    assert list(restored.feature_names_in_) == ["size", "kind"]
    assert list(restored.classes_) == [0, 1, 2]
    assert search.best_params_["model"] in (linear, tree)
    assert (linear.tol, tree.max_depth, hasattr(linear, "coef_")) == (1e-4, None, False)
    assert search.cv_results_["param_model__tol"].mask.any()


def test_nested_in_a_pipeline_and_cross_validation():
    search = HyperbandSearchCV(SVC(), {"C": (1, 9, "log")}, cv=2)
    assert cross_val_score(make_pipeline(StandardScaler(), search), *IRIS, cv=2).min() > 0.85


def test_several_metrics():
    space, scoring = {"C": (0.1, 9, "log")}, ["accuracy", "f1_macro"]
    search = HyperbandSearchCV(SVC(), space, scoring=scoring, refit="f1_macro").fit(*IRIS)
    expected = cross_validate(SVC(**search.best_params_), *IRIS, scoring=scoring)
    assert search.best_score_ == expected["test_f1_macro"].mean()
    assert search.cv_results_["mean_test_accuracy"][search.best_index_] == expected["test_accuracy"].mean()
    assert 0.9 < search.score(*IRIS) <= 1


def test_groups_and_fit_parameters_follow_their_rows(fits):
    X, y = numbered(120)
    rows = np.arange(120)
    search = SuccessiveHalvingSearchCV(Spy(), SPACE, 3, cv=GroupKFold(3))
    search.fit(X, y, groups=rows % 6, sample_weight=list(rows + 1), note="kept")
    for fit in fits:
        assert fit["params"] == {"sample_weight": list(fit["train"] + 1), "note": "kept"}
    for fit in fits[:-1]:
        assert not set(fit["train"] % 6) & {row % 6 for row in fit["test"]}
        assert fit["test_weights"] == [row + 1 for row in fit["test"]]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_metadata_routing(n_jobs):
    X, y = REGRESSION
    params = {"groups": np.arange(200) % 5, "w": np.linspace(0, 1, 200)}
    with config_context(enable_metadata_routing=True), joblib.parallel_config(backend="threading"):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        model = make_pipeline(scaler, Ridge().set_fit_request(sample_weight="w"))
        options = {"cv": GroupKFold(3), "scoring": "r2", "n_jobs": n_jobs}
        search = HyperbandSearchCV(model, {"ridge__alpha": (1, 9, "log")}, **options).fit(X, y, **params)
        expected = cross_val_score(model.set_params(**search.best_params_), X, y, params=params, **options)
        assert search.best_score_ == pytest.approx(expected.mean())
        unset = Ridge().set_fit_request(sample_weight=None)
        with pytest.raises(UnsetMetadataPassedError):
            HyperbandSearchCV(unset, {"alpha": [1]}).fit(X, y, sample_weight=params["w"])


def test_results_do_not_depend_on_n_jobs():
    X, y = make_regression(800, 5, noise=30, random_state=0)
    forest, space = RandomForestRegressor(9, max_depth=3, random_state=0), {"max_features": (0.1, 1.0)}
    one, two = (HyperbandSearchCV(forest, space, resource="n_estimators", n_jobs=n).fit(X, y) for n in (1, 2))
    assert one.cv_results_["params"] == two.cv_results_["params"]
    np.testing.assert_array_equal(one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"])


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_inside_a_running_loop_the_callers_settings_hold(backend):
    async def main():
        with config_context(working_memory=7):
            search = HyperbandSearchCV(Spy(), SPACE, scoring=lambda *_: get_config()["working_memory"])
            return search.fit(*numbered(40)).best_score_

    assert anyio.run(main, backend=backend) == 7


@pytest.mark.parametrize("error_score", [np.nan, 99])
def test_failures_warn_and_rank_last(error_score):
    with pytest.warns(FitFailedWarning, match="x is too large"):
        search = HyperbandSearchCV(Spy(fails_above=0.4), SPACE, error_score=error_score).fit(*numbered(200))
    results = search.cv_results_
    failed = results["param_x"].data > 0.4
    np.testing.assert_array_equal(results["mean_test_score"][failed], error_score)
    assert results["rank_test_score"][failed].min() > results["rank_test_score"][~failed].max()
    assert search.best_params_["x"] <= 0.4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("error_score", [np.nan, "raise"])
def test_a_candidate_is_not_failed_for_want_of_rows(error_score):
    X, noise = np.random.default_rng(0).normal(size=(2, 300, 1))
    space = {"n_neighbors": [1, 2, 60]}
    search = SuccessiveHalvingSearchCV(
        KNeighborsRegressor(), space, 3, min_resource=20, error_score=error_score
    )
    assert search.fit(X, noise).best_params_ == {"n_neighbors": 60}


def test_a_leader_that_fails_on_its_last_fold_gives_way():
    *_, (_, last) = SHUFFLED.split(range(1000))
    model, space = Spy(fails_without=list(last)), {"x": [0.2, 0.3, 0.6]}
    with pytest.warns(FitFailedWarning, match="category is missing"):
        search = SuccessiveHalvingSearchCV(model, space, 3, min_resource=1000, cv=SHUFFLED).fit(
            *numbered(1000)
        )
    assert search.best_params_ == {"x": 0.6}
    assert search.cv_results_["n_splits"][search.best_index_] == 5


@pytest.mark.parametrize(
    ("options", "message"), [({}, "x is too large"), ({"scoring": lambda *_: np.nan}, "a score of nan")]
)
def test_a_search_in_which_all_fails_says_why(options, message):
    with pytest.raises(ValueError, match=rf"(?s)All the \d+ fits failed.*{message}"):
        HyperbandSearchCV(Spy(fails_above=1 if options else -1), SPACE, **options).fit(*numbered(200))


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_error_score_raise_gives_the_original_error(n_jobs):
    search = HyperbandSearchCV(Spy(fails_above=0.6), SPACE, error_score="raise", n_jobs=n_jobs)
    with joblib.parallel_config(backend="threading"), pytest.raises(ZeroDivisionError, match="too large"):
        search.fit(*numbered(200))


@pytest.mark.parametrize("verbose", [0, 1])
def test_it_is_silent_unless_verbose(capfd, verbose):
    SuccessiveHalvingSearchCV(Spy(), SPACE, 3, cv=SHUFFLED, verbose=verbose).fit(*numbered(1000))
    assert any(capfd.readouterr()) == verbose


def test_a_missing_scikit_learn_names_the_extra():
    code = "import sys; sys.modules['sklearn'] = None; import halve.sklearn"
    assert (
        "halve[sklearn]"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


def test_the_example():
    search = runpy.run_path(str(Path(__file__).parents[2] / "examples/sklearn_search.py"))["main"]()
    assert search.best_score_ > 0.95
