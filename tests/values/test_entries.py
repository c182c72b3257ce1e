"""An entry that is meant as a parameter is searched or refused, and a constant stays one."""

import argparse
import array
import dataclasses
import re
from collections import UserList, deque, namedtuple
from functools import partial
from types import SimpleNamespace

import attrs
import ConfigSpace
import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats
from sklearn.model_selection import RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from halve import Branch, Choice, Float, Int, Plan, Scheduler, SpaceError
from halve._space.distributions import Distribution
from halve._space.parser import parse_space
from halve.sklearn import HyperbandSearchCV
from halve.sklearn._space import SearchSpace

K = Int(1, 3)
Pair = namedtuple("Pair", "first second")


@dataclasses.dataclass(slots=True)
class Record:
    field: object


@attrs.frozen
class Frozen:
    field: object


def library(name):
    return pytest.importorskip(name)


def node(entry):
    return parse_space({"x": entry}).nodes[0]


def searched(entry):
    """The values that a scikit-learn search would try."""
    space = SearchSpace({"x": entry})
    return [space.params(space.plain.point_at(index))["x"] for index in range(space.plain.size)]


def spellings(options):
    return [options, Choice(options), {"values": options}]


def assert_refused(entry, message):
    space = {"model": Branch({"svm": {"x": entry}})}
    with pytest.raises(SpaceError, match=re.escape("model['svm'].x: ") + f".*{re.escape(message)}"):
        Scheduler(space, Plan.flat(1), direction="minimize")


@pytest.mark.parametrize(
    ("make", "values"),
    [
        (lambda: pd.Series(["a", "b", "a"]).unique(), ["a", "b"]),
        (lambda: pd.Series([3, 4], index=["min", "max"]), [3, 4]),
        (lambda: pd.Index([0.5, 2.0]), [0.5, 2.0]),
        (lambda: pd.array([1, None]), [1, None]),
        (lambda: pd.Categorical(["b", "a"]), ["b", "a"]),
        (lambda: pd.Series([np.int8(1), "a"]), [1, "a"]),
        (lambda: np.ma.array([1, 2]), [1, 2]),
        (lambda: array.array("i", [1, 2]), [1, 2]),
        (lambda: deque([1, 2]), [1, 2]),
        (lambda: range(2), [0, 1]),
        (lambda: {"a": 1}.keys(), ["a"]),
        (lambda: UserList([1, 2]), [1, 2]),
        (lambda: {"a": 1}.items(), [("a", 1)]),
        (lambda: library("polars").Series([True, False]), [True, False]),
        (lambda: library("pyarrow").array(["a", None]), ["a", None]),
        (lambda: library("pyarrow").chunked_array([[1], [2]]), [1, 2]),
        (lambda: library("torch").tensor([0.5, 2.0], requires_grad=True), [0.5, 2.0]),
    ],
)
def test_a_vector_is_a_choice_of_plain_values(make, values):
    for entry in spellings(make()):
        assert repr(list(node(entry).values)) == repr(values)
        assert repr(searched(entry)) == repr(values)


def test_a_column_of_data_is_refused_with_the_way_to_keep_it():
    assert_refused(pd.Series([0, 1, 0]), "put it in a list")
    assert_refused(pd.RangeIndex(10**12), "put it in a list")
    assert searched(pd.Series([0, 1, 0])) == [0, 1]


class Lazy:
    def __len__(self):
        return 3

    def __getitem__(self, index):
        raise AssertionError("the data was read")

    @property
    def rows(self):
        raise AssertionError("the data was read")


@pytest.mark.parametrize(
    "make",
    [
        lambda: pd.DataFrame({"a": [1, 2]}),
        lambda: pd.DataFrame({"low": [1], "high": [2]}),
        lambda: SimpleNamespace(low=1, high=2),
        lambda: np.eye(2),
        lambda: library("torch").eye(2),
        lambda: library("torch").nn.Linear(1, 1),
        lambda: library("pyarrow").table({"a": [1, 2]}),
        lambda: library("polars").DataFrame({"a": [1, 2]}),
        lambda: bytearray(b"ab"),
        lambda: "1e-4",
        lambda: pd.Series,
        lambda: Record(stats.norm),
        lambda: RandomizedSearchCV(SVC(), [{"C": stats.uniform()}]),
        lambda: HyperbandSearchCV(SVC(), {"degree": K}),
        Lazy,
    ],
)
def test_a_constant_is_the_very_object(make):
    constant = make()
    (value,) = node(constant).values
    assert value is constant


@pytest.mark.parametrize(
    "options",
    [
        [np.arange(3)],
        [pd.Series([1, 1])],
        [stats.norm(), stats.laplace()],
        [{"min": 1, "max": 2, "log": True}],
        [{"clip": {"min": 0, "max": 1}}, {"tags": {"values": [1]}}],
        [{"min": 0, "max": 1, "step": 0.5}, {"layers": [8, 8]}],
        [["--lr", "1e-4"], ["--lr", "1e-3"]],
        ["auto", 0.5],
        ["1", "2"],
        ["3.9", "3.10", None],
        ["1.2.3", 1],
        [1, 2, "inf"],
        [True, "1"],
        ["1234e56", "ab12cd3"],
    ],
)
def test_options_that_stay(options):
    assert repr(list(node(options).values)) == repr(options)


@pytest.mark.parametrize(
    ("entry", "path"),
    [
        ([{}, {"k": [K]}], "x[1]['k'][0]"),
        (Choice({"a": {"k": [0, (K,)]}, "b": 1}), "x['a']['k'][1][0]"),
        ({"values": [[K]]}, "x[0]"),
        ((1, K), "x[1]"),
        (Pair(1, Choice([1])), "x[1]"),
        (Record({"k": Branch({})}), "x.field['k']"),
        (Frozen({"k": K}), "x.field['k']"),
        (SimpleNamespace(k={"min": 1, "max": 9, "int": True}), "x.k"),
        (argparse.Namespace(k=stats.uniform()), "x.k"),
        (partial(max, key=K), "x.keywords['key']"),
        ([make_pipeline(SVC(degree=K)), None], "x[0].steps[0][1].degree"),
        ([{"k": ConfigSpace.Integer("k", (1, 3))}], "x['k']"),
        ([{"k": {"values": [1], "next_level": {}}}], "x['k']"),
        (pd.Series([{}, {"k": (K,)}]), "x[1]['k'][0]"),
    ],
)
def test_a_parameter_inside_a_value_is_refused(entry, path):
    assert_refused(entry, f"at {path} is inside a value")
    with pytest.raises(SpaceError, match=r"Branch|repeatably"):
        searched(entry)


@pytest.mark.parametrize("option", [stats.uniform(), {"min": 1, "max": 2, "log": True}])
def test_a_parameter_among_values_is_refused(option):
    assert_refused([0, option], "use Branch")


def test_large_or_looped_data_hides_no_parameter():
    looped = [[row] for row in range(300_000)]
    looped[0].append(looped)
    assert_refused([{"data": looped, "a": {"b": {"k": [K]}}}], "x['a']['b']['k'][0]")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[1e-4, 0.01]", "'1e-4' is text; write the number 0.0001"),
        ("[1e-5, 1e-3]", "write the number 1.0e-05"),
        ("[1e3, 1.5e4, null]", "'1e3' is text; write the number 1000"),
        ("[auto, 1e-4]", "'1e-4' is text"),
        ("[16, '32']", "'32' is text; write the number 32."),
        ("[{lr: 1e-4}, {lr: 0.01}]", "a number at ['lr'], but '1e-4' is text"),
    ],
)
def test_a_number_as_text_is_refused(text, message):
    for entry in spellings(yaml.safe_load(text)):
        assert_refused(entry, message)
        with pytest.raises(SpaceError, match=re.escape(message)):
            searched(entry)


def test_bounds_and_labelled_numbers_as_text_are_refused():
    for entry in ({"min": "1e-4", "max": 1}, Float(0, "1e-4"), Choice({"low": "1e-4", "high": 0.1})):
        assert_refused(entry, "'1e-4' is text; write the number 0.0001")
    assert_refused(("1e-4", 0.1, "log"), "could be a range")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ((n for n in range(3)), "a list of the values"),
        ({1, 2}, "write a list"),
        ({"low": 1, "high": 2}, "'min' and 'max'"),
        (([1, 2],), "drop the comma"),
        (yaml.safe_load("[3, None]"), "null in YAML"),
    ],
)
def test_a_near_miss_is_refused(entry, message):
    assert_refused(entry, message)


def test_labels_keep_text():
    assert node(Choice({"low": "1e-4", "high": "1e-3"})).values == ("1e-4", "1e-3")
    assert node(Choice({"1e-4": "1e-4", "high": 0.1})).values == ("1e-4", 0.1)


TUNE = [
    (lambda tune: tune.uniform(0, 2), Float(0, 2)),
    (lambda tune: tune.loguniform(1, 9), Float(1, 9, log=True)),
    (lambda tune: tune.randint(1, 4), Int(1, 3)),
    (lambda tune: tune.lograndint(1, 9), Int(1, 8, log=True)),
    (lambda tune: tune.choice(["a", "b"]), ["a", "b"]),
    (lambda tune: tune.quniform(0, 1, 0.1), Float(0, 1, step=0.1)),
    (lambda tune: tune.qloguniform(1e-4, 0.1, 5e-5), Float(1e-4, 0.1, log=True, step=5e-5)),
    (lambda tune: tune.qrandint(-20, 13, 3), Int(-18, 12, step=3)),
    (lambda tune: tune.qrandint(1, 4, 1), None),
    (lambda tune: tune.qrandn(0, 1, 0.5), None),
    (lambda tune: tune.randn(), None),
]
FOREIGN = {
    "optuna.distributions": [
        (lambda optuna: optuna.FloatDistribution(1, 9, log=True), Float(1, 9, log=True)),
        (lambda optuna: optuna.IntDistribution(1, 3), Int(1, 3)),
        (lambda optuna: optuna.IntDistribution(2, 2), 2),
        (lambda optuna: optuna.CategoricalDistribution(["a", None]), ["a", None]),
        (lambda optuna: optuna.FloatDistribution(0, 1, step=0.3), Float(0, 0.9, step=0.3)),
        (lambda optuna: optuna.IntDistribution(0, 8, step=2), Int(0, 8, step=2)),
    ],
    "flaml.tune": TUNE,
    "skopt.space": [
        (lambda skopt: skopt.Real(1, 9, "log-uniform"), Float(1, 9, log=True)),
        (lambda skopt: skopt.Integer(1, 3), Int(1, 3)),
        (lambda skopt: skopt.Categorical(["a", "b"]), ["a", "b"]),
        (lambda skopt: skopt.Categorical(["a", "b"], prior=[0.9, 0.1]), None),
    ],
    "ConfigSpace": [
        (lambda space: space.Float("other", (1, 9), log=True), Float(1, 9, log=True)),
        (lambda space: space.Integer("x", (1, 3)), Int(1, 3)),
        (lambda space: space.Categorical("x", ["a", "b"]), ["a", "b"]),
        (
            lambda space: space.Float("x", (0, 1), distribution=space.Normal(0.5, 1)),
            Distribution("normal", (0.5, 1), low=0, high=1),
        ),
    ],
    "hyperopt.hp": [(lambda hp: hp.uniform("x", 0, 1), None), (lambda hp: hp.choice("x", [1, 2]), None)],
    "nevergrad": [(lambda ng: ng.p.Log(lower=1, upper=9), None), (lambda ng: ng.p.Choice([1, 2]), None)],
}


@pytest.mark.parametrize(
    ("module", "make", "same"), [(module, *case) for module, cases in FOREIGN.items() for case in cases]
)
def test_another_tuners_parameter_is_converted_or_refused(module, make, same):
    entry = make(library(module))
    if same is None:
        assert_refused(entry, "write Float(low, high)")
    else:
        assert node(entry) == node(same)
        if module != "ConfigSpace":  # scikit-learn draws from these with `rvs`
            assert SearchSpace({"x": entry}).plain.nodes == (node(same),)
    assert_refused([{"k": entry}, {}], "x[0]['k']")
    assert_refused([entry], "use Branch")


@pytest.mark.parametrize(
    "make",
    [
        stats.uniform,
        lambda: SimpleNamespace(lower=0, upper=1, sample=print),
        lambda: SimpleNamespace(categories=[1, 2], sample=print),
        lambda: SimpleNamespace(low=0, high=1, rvs=print),
        lambda: SimpleNamespace(name="uniform", pos_args=[0, 1], named_args=[]),
        lambda: stats.Uniform(a=0, b=1),
        lambda: library("torch").distributions.Uniform(0, 1),
    ],
)
def test_a_distribution_is_refused_unless_it_is_in_a_list(make):
    distribution = make()
    assert_refused(distribution, "write Float(low, high)")
    assert node([distribution]).values == (distribution,)
