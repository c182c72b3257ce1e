import numpy as np
import pytest
from ConfigSpace import ConfigurationSpace
from scipy import stats
from sklearn.model_selection import ParameterGrid
from support.estimators import SPACE, Spy, numbered

import halve
from halve.sklearn import HyperbandSearchCV, SuccessiveHalvingSearchCV


def tried(space, n=8):
    search = SuccessiveHalvingSearchCV(Spy(), space, n, min_resource=20, cv=2).fit(*numbered(20))
    return search.cv_results_["params"]


class OnlyDraws:
    def rvs(self, random_state):
        return random_state.choice(["a", "b"])


@pytest.mark.parametrize(
    ("entry", "values"),
    [
        ([16, 32], [16, 32]),
        (["a", 1, 2.5, None, "a"], ["a", 1, 2.5, None]),
        ([(8,), (8, 8)], [(8,), (8, 8)]),
        (range(3), [0, 1, 2]),
        (np.array([0.5, 2.0]), [0.5, 2.0]),
        (("a", "b"), ["a", "b"]),
        ((True, False), [True, False]),
        ((1, 2, 4), [1, 2, 4]),
        ((1, 3, "int"), [1, 2, 3]),
        (stats.randint(1, 4), [1, 2, 3]),
        (stats.bernoulli(0.5), [0, 1]),
        (OnlyDraws(), ["a", "b"]),
        (halve.Choice({"long": "abc", "none": None}), ["abc", None]),
        (7, [7]),
    ],
)
def test_choices_keep_their_values_and_types(entry, values):
    assert {repr(params["other"]) for params in tried({"other": entry})} == set(map(repr, values))


@pytest.mark.parametrize(
    ("entry", "middle"),
    [
        ((0, 2.0), 1),
        ((1, 100, "log"), 10),
        (stats.uniform(1, 2), 2),
        (stats.loguniform(1, 100), 10),
        (stats.loguniform(1, 100, loc=5), 15),
        (stats.norm(5, 2), 5),
        (halve.Float(1, 3), 2),
    ],
)
def test_ranges_keep_their_shape(entry, middle):
    values = [params["other"] for params in tried({"other": entry}, 5)]
    assert {type(value) for value in values} == {float}
    assert values[0] == pytest.approx(middle)  # the sampler opens with the median


def test_a_scipy_distribution_is_learnt():
    search = HyperbandSearchCV(Spy(), {"x": stats.beta(2, 2)}).fit(*numbered(1000))
    latest = search.cv_results_["param_x"].data[-4:]
    assert np.median(abs(latest - 0.3)) < 0.05


@pytest.mark.parametrize("kind", [list, ParameterGrid])
def test_a_list_of_dicts_keeps_them_apart(kind):
    grids = [{"x": [0.1], "other": ["a", "b"]}, {"x": [0.2]}, {}]
    assert set(map(repr, map(sorted, map(dict.items, tried(kind(grids)))))) == {
        repr(sorted(params.items())) for params in ParameterGrid(grids)
    }


def test_branches_may_give_one_name_different_distributions():
    branch = halve.Branch({"low": {"x": stats.norm(-5)}, "high": {"x": stats.halfnorm(0, 0.1)}})
    assert {(params["other"], params["x"] > 0) for params in tried({"other": branch})} == {
        ("low", False),
        ("high", True),
    }


def test_a_configspace():
    assert {params["size"] for params in tried(ConfigurationSpace({"size": (1, 3)}))} == {1, 2, 3}


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        ({"x": (16, 32)}, {}, r"x: \(16, 32\) is ambiguous"),
        ({"x": (1, 2, "lg")}, {}, "unknown tag 'lg'"),
        ({"x": (2.0, 1.0)}, {}, "must be below"),
        ({"x": []}, {}, "at least one option"),
        ({"x": stats.loguniform}, {}, "give the distribution its arguments"),
        ({"x": stats.norm(0, -1)}, {}, "out of range"),
        ({"x": lambda: 1}, {}, "repeatably"),
        ({"y": [1]}, {}, "Invalid parameter 'y'"),
        ([1], {}, "list of dicts"),
        ({}, {}, "at least one parameter"),
        (SPACE, {"resource": "x"}, "can't be searched too"),
        (SPACE, {"resource": "epochs"}, "Invalid parameter 'epochs'"),
        (SPACE, {"resource": "other"}, "max_resource='auto'"),
        (SPACE, {"scoring": "acuracy"}, "acuracy"),
        (SPACE, {"scoring": ["accuracy", "f1"]}, "refit must name"),
        (SPACE, {"factor": 1}, "factor must be at least 2"),
        (SPACE, {"n_brackets": 0}, "n_brackets"),
        (SPACE, {"min_resource": 101}, "above the full resource"),
        (SPACE, {"error_score": "skip"}, "error_score"),
        (SPACE, {"n_jobs": 0}, "n_jobs"),
        (SPACE, {"random_seed": -1}, "random_seed"),
        (SPACE, {"progress_callback": 1}, "progress_callback"),
        (SPACE, {"cv": []}, "no splits"),
    ],
)
def test_bad_arguments_are_refused_before_any_fit(fits, space, options, message):
    with pytest.raises(halve.DefinitionError, match=message):
        HyperbandSearchCV(Spy(), space, **options).fit(*numbered(100))
    assert not fits


def test_a_group_gives_a_dict_and_may_hold_a_distribution():
    group = {"a": stats.poisson(3), "b": halve.Float(0, 0.3, step=0.1), "c": {"d": (1, 2, "int")}}
    for params in tried({"other": group}):
        assert list(params["other"]) == ["a", "b", "c"]
        assert type(params["other"]["a"]) is int
        assert params["other"]["b"] in (0, 0.1, 0.2, 0.3)
        assert params["other"]["c"] in ({"d": 1}, {"d": 2})


def test_options_that_are_groups_keep_their_objects():
    options = [{"scale": lambda x, k=k: k * x, "n": halve.Int(1, 2)} for k in (2, 3)]
    found = {(params["other"]["scale"](1), params["other"]["n"]) for params in tried({"other": options})}
    assert found == {(2, 1), (2, 2), (3, 1), (3, 2)}
