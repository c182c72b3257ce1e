from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import KFold, LeaveOneOut, StratifiedKFold, TimeSeriesSplit, cross_val_score
from support.estimators import SHUFFLED, SPACE, Spy, numbered

from halve.sklearn import HyperbandSearchCV, SuccessiveHalvingSearchCV


def schedule(search):
    results, brackets = search.cv_results_, defaultdict(list)
    for (bracket, resource), n in Counter(zip(results["bracket"], results["resource"], strict=True)).items():
        brackets[bracket].append((n, resource))
    return list(brackets.values())


def test_iris():
    space = {"max_depth": (2, 12, "int"), "n_estimators": (5, 30, "int")}
    search = HyperbandSearchCV(RandomForestClassifier(), space, factor=3, n_brackets=2, cv=3, random_seed=0)
    assert repr(search.fit(*load_iris(return_X_y=True))) == "HyperbandSearchCV(factor=3, n_brackets=2)"
    assert schedule(search) == [[(3, 50), (1, 150)], [(2, 150)]]
    assert [(b["n_candidates"], b["min_resource"]) for b in search.brackets_] == [(3, 50), (2, 150)]
    assert search.best_score_ == max(b["best_score"] for b in search.brackets_) > 0.8


def test_hyperband_ends_every_bracket_at_the_full_resource_once():
    assert schedule(HyperbandSearchCV(Spy(), SPACE).fit(*numbered(569))) == [
        [(27, 21), (9, 63), (3, 189), (1, 569)],
        [(12, 63), (4, 189), (1, 569)],
        [(6, 189), (2, 569)],
        [(4, 569)],
    ]


@pytest.mark.parametrize(
    ("n_rows", "options", "brackets"),
    [
        (40, {}, [[(10, 40)]]),
        (40, {"n_brackets": 2}, [[(10, 40)]]),
        (150, {}, [[(3, 50), (1, 150)], [(7, 150)]]),
        (60, {"cv": LeaveOneOut()}, [[(3, 20), (1, 60)], [(7, 60)]]),
    ],
)
def test_few_rows_or_many_folds_still_try_ten_candidates(n_rows, options, brackets):
    assert schedule(HyperbandSearchCV(Spy(), SPACE, **options).fit(*numbered(n_rows))) == brackets


@pytest.mark.parametrize(("top", "factor"), [(243, 3), (1000, 10)])
def test_no_bracket_is_lost_to_float_logarithms(top, factor):
    search = HyperbandSearchCV(
        Spy(), {"x": [0.1, 0.3]}, factor, "size", min_resource=1, max_resource=top, n_brackets=1, cv=2
    ).fit(*numbered(20))
    assert (search.brackets_[0]["n_candidates"], search.brackets_[0]["min_resource"]) == (top, 1)


@pytest.mark.parametrize(
    ("options", "rounds"),
    [
        ({}, [(27, 20), (9, 60), (3, 180), (1, 300)]),
        ({"aggressive_elimination": True}, [(27, 20), (9, 60), (3, 300)]),
        ({"n_candidates": 10}, [(10, 33), (3, 99), (1, 300)]),
        ({"n_candidates": 2}, [(2, 300)]),
        ({"min_resource": 100}, [(27, 100), (9, 300)]),
        ({"n_candidates": 3, "max_resource": 999}, [(3, 100), (1, 300)]),
    ],
)
def test_halving_schedules(options, rounds):
    search = SuccessiveHalvingSearchCV(Spy(), SPACE, **options).fit(*numbered(300))
    assert schedule(search) == [rounds]
    assert list(zip(search.n_candidates_per_round_, search.resources_per_round_, strict=True)) == rounds
    assert search.n_rounds_ == len(rounds)


def test_a_second_fit_starts_afresh():
    search = SuccessiveHalvingSearchCV(Spy(), SPACE, 9)
    first = search.fit(*numbered(200)).cv_results_["params"]
    assert search.set_params(refit=False).fit(*numbered(200)).cv_results_["params"] == first
    assert not hasattr(search, "best_estimator_")
    assert not hasattr(search, "predict")
    assert search.set_params(random_seed=1).fit(*numbered(200)).cv_results_["params"] != first


def test_the_refit_has_the_full_resource(fits):
    search = HyperbandSearchCV(Spy(size=81), SPACE, resource="size", max_resource=9).fit(*numbered(50))
    assert search.best_estimator_.size == search.best_params_["size"] == 9
    assert {(fit["size"], len(fit["train"])) for fit in fits} == {(1, 40), (3, 40), (9, 40), (9, 50)}


@pytest.mark.parametrize("racing", [True, False])
def test_subsamples_are_nested_and_stratified_within_shared_folds(fits, racing):
    X, y = numbered(1000, share=0.04)
    cv = KFold(5, shuffle=True)  # it cuts other folds on every call
    HyperbandSearchCV(Spy(), SPACE, cv=cv, refit=False, racing=racing).fit(X, y)
    by_fold = defaultdict(set)
    for fit in fits:
        by_fold[fit["test"]].add(frozenset(fit["train"]))
        assert fit["y"].sum() >= 2
        assert abs(fit["y"].mean() - 0.04) < 0.035
    assert len(by_fold) == 5
    assert max(map(len, by_fold.values())) == 4
    for test, subsamples in by_fold.items():
        ordered = sorted(subsamples, key=len)
        assert all(small < large for small, large in pairwise(ordered))
        assert ordered[-1] == set(range(1000)) - set(test)


def test_every_class_of_every_output_is_in_each_subsample(fits):
    X, rare = numbered(600, share=0.02)
    y = np.column_stack([rare, np.roll(rare, 1), np.arange(600) % 2])
    SuccessiveHalvingSearchCV(Spy(), SPACE, 9, min_resource=10).fit(X, y)
    assert all(fit["y"].any(axis=0).all() for fit in fits)


@pytest.mark.parametrize("racing", [True, False])
def test_rank_one_is_the_winner_and_its_score_is_its_cross_validation(racing):
    X, y = numbered(1000)
    calls = []
    search = HyperbandSearchCV(Spy(), SPACE, cv=SHUFFLED, racing=racing, progress_callback=calls.append).fit(
        X, y
    )
    table = pd.DataFrame(search.cv_results_)
    top = table[table.resource == 1000]
    assert table.rank_test_score.idxmin() == top.mean_test_score.idxmax() == search.best_index_
    assert table.params[search.best_index_] == search.best_params_
    assert search.best_score_ == cross_val_score(Spy(**search.best_params_), X, y, cv=SHUFFLED).mean()
    assert search.best_params_["x"] == pytest.approx(0.3, abs=0.03)
    assert table.sort_values("rank_test_score").resource.is_monotonic_decreasing
    # Folds differ by a constant here, so the estimates for those that left the race are exact.
    exact = [cross_val_score(Spy(**params), X, y, cv=SHUFFLED).mean() for params in top.params]
    assert list(top.mean_test_score) == pytest.approx(exact)
    assert (table.n_splits == table.filter(regex=r"split\d").notna().sum(axis=1)).all()
    assert set(table.n_splits) == ({1, 2, 5} if racing else {5})
    reported = [(call["params"]["x"], call["resource"], call["score"]) for call in calls]
    assert sorted(reported) == sorted(zip(table.param_x, table.resource, table.mean_test_score, strict=True))


def test_ties_share_a_rank_and_the_first_wins():
    search = SuccessiveHalvingSearchCV(Spy(), {"other": (0.0, 1.0)}, 4, min_resource=40).fit(*numbered(40))
    assert list(search.cv_results_["rank_test_score"]) == [1, 1, 1, 1]
    assert search.best_index_ == 0


@pytest.mark.parametrize(
    ("n_rows", "share", "early", "last"), [(150, 0.5, 5, 5), (400, 0.5, 1, 2), (1000, 0.04, 2, 3)]
)
def test_small_folds_and_rare_classes_are_screened_on_more_folds(n_rows, share, early, last):
    cv = StratifiedKFold(5, shuffle=True, random_state=0)
    search = SuccessiveHalvingSearchCV(Spy(), SPACE, 6, cv=cv).fit(*numbered(n_rows, share))
    assert sorted(search.cv_results_["n_splits"]) == [early] * 6 + [last, 5]


@pytest.mark.parametrize(("racing", "sizes"), [(True, [2000, 3333, 10_000]), (False, [10_000])])
def test_small_samples_are_scored_on_part_of_a_large_fold(fits, racing, sizes):
    X, y = numbered(20_000, share=0.005)
    SuccessiveHalvingSearchCV(Spy(), SPACE, 9, min_resource=2222, cv=2, refit=False, racing=racing).fit(X, y)
    tests = sorted({frozenset(fit["test"]) for fit in fits if fit["test"][0] < 5000}, key=len)
    assert list(map(len, tests)) == sizes
    assert all(small < large for small, large in pairwise(tests))
    assert y[list(tests[0])].sum() >= 20


def test_a_time_series_is_sampled_in_order(fits):
    SuccessiveHalvingSearchCV(Spy(), SPACE, 3, cv=TimeSeriesSplit(3)).fit(*numbered(800))
    assert all((np.diff(fit["train"]) > 0).all() for fit in fits)


def test_nothing_is_fitted_twice_in_a_small_space(fits):
    search = HyperbandSearchCV(Spy(), {"x": [0.1, 0.3, 0.6]}, refit=False).fit(*numbered(1000))
    assert len({(fit["x"], len(fit["train"]), fit["test"]) for fit in fits}) == len(fits)
    assert search.best_params_ == {"x": 0.3}
