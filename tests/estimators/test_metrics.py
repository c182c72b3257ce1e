"""Several metrics, train scores and a function as ``refit``, against ``GridSearchCV``."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.datasets import load_iris
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from support.estimators import SHUFFLED, SPACE, Spy, numbered

from halve import DefinitionError
from halve.sklearn import HyperbandSearchCV, SuccessiveHalvingSearchCV

IRIS = load_iris(return_X_y=True)
TREE = DecisionTreeClassifier(random_state=0)
DEPTHS = {"max_depth": [1, 2, 3]}
NAMES = ["accuracy", "f1_macro"]


def leader(results):
    return next(ranks for name, ranks in results.items() if name.startswith("rank_")).argmin()


def both(model, X, y):
    return {"accuracy": model.score(X, y), "f1_macro": -model.get_depth()}


def high(model, X, y):
    return model.x


def low(model, X, y):
    return -model.x


def n_rows(model, X, y):
    return len(X) + model.x


def flat(model, space, **options):
    """A search that is a grid search."""
    return SuccessiveHalvingSearchCV(model, space, 3, min_resource=150, cv=3, racing=False, **options)


def assert_same_scores(search, grid, columns=("split", "mean_t", "std_t", "rank")):
    ours = search.cv_results_
    order = [ours["params"].index(params) for params in grid.cv_results_["params"]]
    names = {name for name in grid.cv_results_ if name.startswith(columns)}
    assert names == {name for name in ours if name.startswith(columns)}
    for name in names:
        np.testing.assert_allclose(ours[name][order], grid.cv_results_[name], atol=1e-12, err_msg=name)


@pytest.mark.parametrize("refit", ["accuracy", False, leader])
@pytest.mark.parametrize(
    "scoring",
    [None, lambda m, X, y: m.score(X, y), NAMES, ("accuracy",), {"accuracy": None, "f": "f1_macro"}, both],
)
def test_attributes_and_columns_are_those_of_a_grid_search(scoring, refit):
    options = {"scoring": scoring, "refit": refit, "return_train_score": True}
    search = flat(TREE, DEPTHS, **options).fit(*IRIS)
    grid = GridSearchCV(TREE, DEPTHS, cv=3, **options).fit(*IRIS)
    assert_same_scores(search, grid)
    assert search.multimetric_ is grid.multimetric_
    assert repr(search.scorer_) == repr(grid.scorer_)
    for name in ("best_params_", "best_score_"):
        assert getattr(search, name, None) == getattr(grid, name, None)
    for name in ("best_index_", "best_estimator_", "refit_time_"):
        assert hasattr(search, name) == hasattr(grid, name)
    if refit:
        assert search.score(*IRIS) == grid.best_estimator_.score(*IRIS)


def test_a_set_of_metrics_needs_a_name(fits):
    assert list(flat(TREE, DEPTHS, scoring=set(NAMES), refit="f1_macro").fit(*IRIS).scorer_) == NAMES
    with pytest.raises(DefinitionError, match="has no first"):
        HyperbandSearchCV(Spy(), SPACE, scoring=set(NAMES), refit=leader).fit(*numbered(99))
    assert not fits


@pytest.mark.parametrize("scoring", [NAMES, both])
@pytest.mark.parametrize("refit", [True, "recall"])
def test_several_metrics_need_a_winner(scoring, refit):
    with pytest.raises(DefinitionError, match="refit must name"):
        flat(TREE, DEPTHS, scoring=scoring, refit=refit).fit(*IRIS)


@pytest.mark.parametrize(
    "scoring", [{"low": low, "high": high}, lambda model, X, y: {"low": -model.x, "high": model.x}]
)
def test_the_first_metric_ranks_unless_one_is_named(scoring, tmp_path):
    data = numbered(300)
    search = SuccessiveHalvingSearchCV(Spy(), SPACE, 9, scoring=scoring, refit="high").fit(*data)
    tried = search.cv_results_["param_x"]
    assert search.score(*data) == tried.max()
    search.set_params(refit=leader, checkpoint=tmp_path / "search.jsonl")
    for _ in ("run", "resume"):
        assert search.fit(*data).score(*data) == -search.cv_results_["param_x"].min()
        assert not hasattr(search, "best_score_")


def test_a_pick_by_another_metric_is_not_silent():
    scoring = {"low": low, "high": high}
    search = HyperbandSearchCV(Spy(), SPACE, scoring=scoring, refit=lambda r: r["rank_test_high"].argmin())
    with pytest.warns(UserWarning, match="by 'high', but the finalists were chosen by 'low'"):
        search.fit(*numbered(300))


def test_a_pick_from_an_early_round_gets_the_full_resource():
    search = SuccessiveHalvingSearchCV(Spy(), SPACE, 9, resource="size", refit=lambda results: np.int64(1))
    with pytest.warns(UserWarning, match="only 9 out of 81"):
        search.fit(*numbered(100))
    assert search.best_index_ == 1
    assert search.cv_results_["params"][1] == {"x": search.best_estimator_.x, "size": 9}
    assert search.best_params_["size"] == search.best_estimator_.size == 81
    assert len(search.best_estimator_.record_["train"]) == 100


@pytest.mark.parametrize(
    ("index", "error"), [(1.0, TypeError), (None, TypeError), (-1, IndexError), (99, IndexError)]
)
def test_a_bad_index_is_refused_and_the_results_are_kept(index, error):
    search = flat(TREE, DEPTHS, refit=lambda results: index)
    with pytest.raises(error, match="best_index_"):
        search.fit(*IRIS)
    assert len(search.cv_results_["params"]) == 3


def test_a_metric_that_fails_leaves_the_others():
    space = {"C": [0.01, 0.1, 1]}
    scoring = ["accuracy", "f1"]
    options = {"scoring": scoring, "refit": "accuracy", "error_score": -7, "return_train_score": True}
    with pytest.warns(UserWarning, match="Scoring failed"):
        grid = GridSearchCV(SVC(), space, cv=3, **options).fit(*IRIS)
    with pytest.warns(UserWarning, match="(?s)Scoring failed for 9 of 9.*multiclass"):
        search = flat(SVC(), space, **options).fit(*IRIS)
    assert_same_scores(search, grid)
    assert search.score(*IRIS) == grid.score(*IRIS)
    with pytest.raises(ValueError, match="multiclass"):
        search.set_params(error_score="raise").fit(*IRIS)


def test_each_metric_gets_the_metadata_that_it_requests():
    weights = np.arange(150.0)
    with config_context(enable_metadata_routing=True):
        scoring = {
            "plain": make_scorer(accuracy_score).set_score_request(sample_weight=False),
            "weighted": make_scorer(accuracy_score).set_score_request(sample_weight=True),
        }
        space = {"n_neighbors": [5, 9, 15]}
        options = {"scoring": scoring, "refit": "plain", "return_train_score": True}
        search = flat(KNeighborsClassifier(), space, **options).fit(*IRIS, sample_weight=weights)
        grid = GridSearchCV(KNeighborsClassifier(), space, cv=3, **options).fit(*IRIS, sample_weight=weights)
        assert_same_scores(search, grid)
        assert search.score(*IRIS, sample_weight=weights) == search.score(*IRIS)
        assert search.score(*IRIS) == search.best_estimator_.score(*IRIS)


def test_train_scores_are_on_the_rows_that_were_fitted():
    model = Spy(fails_above=0.9)
    options = {"scoring": n_rows, "cv": SHUFFLED, "error_score": -1, "return_train_score": True}
    with pytest.warns(FitFailedWarning):
        results = SuccessiveHalvingSearchCV(model, SPACE, **options).fit(*numbered(1000)).cv_results_
    x = results["param_x"].data
    expected = np.where(x > 0.9, -1, results["resource"] * 4 // 5 + x)
    np.testing.assert_allclose(results["mean_train_score"], expected)
    np.testing.assert_allclose(results["std_train_score"], 0, atol=1e-9)
    assert np.isnan(results["split4_train_score"]).any()
    assert (np.isnan(results["split4_train_score"]) == np.isnan(results["split4_test_score"])).all()


def test_train_scores_that_fail_do_not_affect_the_search():
    def held_out(model, X, y):
        assert X[0, 0] not in model.record_["train"]
        return model.score(X, y)

    search = HyperbandSearchCV(Spy(), SPACE, scoring=held_out)
    plain = search.fit(*numbered(300)).cv_results_
    with pytest.warns(UserWarning, match="Scoring failed"):
        results = search.set_params(return_train_score=True).fit(*numbered(300)).cv_results_
    assert "mean_train_score" not in plain
    assert np.isnan(results["mean_train_score"]).all()
    assert results["params"] == plain["params"]
    assert list(results["mean_test_score"]) == list(plain["mean_test_score"])


@pytest.mark.parametrize("resource", ["n_samples", "size"])
@pytest.mark.parametrize("recorded", [True, False])
def test_train_scores_on_a_resume(resource, recorded, fits, tmp_path):
    data = numbered(1000)
    search = HyperbandSearchCV(Spy(), SPACE, resource=resource, cv=SHUFFLED, return_train_score=True)
    expected = search.fit(*data).cv_results_
    search.set_params(checkpoint=tmp_path / "search.jsonl", return_train_score=recorded).fit(*data)
    fits.clear()
    results = search.set_params(return_train_score=True).fit(*data).cv_results_
    assert (len(fits) == 1) == recorded
    for name in expected:
        if name.endswith("_score"):
            np.testing.assert_array_equal(results[name], expected[name])
    fits.clear()
    assert "mean_train_score" not in search.set_params(return_train_score=False).fit(*data).cv_results_
    assert len(fits) == 1
