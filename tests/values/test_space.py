import math
import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from halve import Branch, Choice, Float, Int, Plan, Scheduler, SpaceError
from halve._space.parser import parse_space
from halve.samplers import Random


def draw(space, n):
    scheduler = Scheduler(space, Plan.flat(n), direction="maximize", sampler=Random())
    return [job.config for job in iter(scheduler.ask, None)]


def test_the_dict_form_is_the_same_space():
    written = {
        "model": Branch(
            {"svm": {"C": Float(0.01, 100, log=True)}, "tree": {"depth": Int(2, 30)}, "none": {}}
        ),
        "scaler": ["a", "b"],
    }
    dicts = {
        "model": {
            "values": ["svm", "tree", "none"],
            "next_level": {
                "tree": {"depth": {"min": 2, "max": 30, "int": True}},
                "svm": {"C": {"min": 0.01, "max": 100, "log": True}},
            },
        },
        "scaler": {"values": ("a", "b")},
    }
    assert draw(written, 30) == draw(dicts, 30)
    assert {tuple(config) for config in draw(written, 30)} == {
        ("model", "C", "scaler"),
        ("model", "depth", "scaler"),
        ("model", "scaler"),
    }


def test_ranges_are_uniform_on_their_scales():
    configs = draw({"lr": Float(1e-4, 1, log=True), "n": Int(1, 4), "k": Int(1, 1000, log=True)}, 4000)
    decades = Counter(math.floor(math.log10(config["lr"])) for config in configs)
    for counts in (decades, Counter(config["n"] for config in configs)):
        assert len(counts) == 4
        assert min(counts.values()) > 900
    assert {type(config["k"]) for config in configs} == {int}
    assert 15 < np.median([config["k"] for config in configs]) < 30


def test_the_ends_of_a_log_range_stay_inside_it():
    node = parse_space({"x": Float(3e-5, 5, log=True)}).nodes[0]
    assert 3e-5 <= node.from_unit(0) < node.from_unit(1) <= 5


def test_options_keep_their_types():
    options = [1, 1.0, True, "1", None, (1,), [1]]
    assert sorted(repr(config["x"]) for config in draw({"x": options}, 7)) == sorted(map(repr, options))
    assert {type(config["x"]) for config in draw({"x": np.arange(3)}, 3)} == {int}


def test_constants_and_labels():
    sentinel = object()
    assert draw({"shape": (64, 64), "x": Choice({"only": sentinel})}, 1) == [
        {"shape": (64, 64), "x": sentinel}
    ]


def test_every_config_of_a_finite_space_has_one_number():
    space = parse_space({"a": Int(1, 2), "b": Branch({"x": {"c": [1, 2, 3], "d": [0, 1]}, "y": {}})})
    points = {space.point_at(index) for index in range(space.size)}
    assert len(points) == space.size == 14
    assert all(space.encode(space.config(point)) == point for point in points)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (Float(1, 0), "must be below"),
        (Float(0, 1, log=True), "log scale"),
        (Float(0, math.inf), "finite"),
        (Float(False, True), "finite number"),
        (Int(0.5, 3), "must be an int"),
        (Float(0, 1, prior=[2]), "outside"),
        (Float(0, 1, prior={"mean": 0.5}), "prior must be"),
        (Float(0, 1, prior_strength=3), "needs a prior"),
        ([], "at least one"),
        (["a", "a"], "twice"),
        ([Float(0, 1), None], "Branch"),
        (Choice(["a", "b"], prior={"a": 0.5}), "add up to 1"),
        (Choice(["a"], prior={"z": 1}), "not one of"),
        ({"values": [1], "min": 0}, "unknown key 'min'"),
        ({"values": [1], "next_level": {2: {}}}, "not one of"),
        ({"min": 0}, "both 'min' and 'max'"),
        ((0.001, 0.1), "range or a constant"),
        ({"a", "b"}, "no fixed order"),
        (range(10**30), "limit"),
    ],
)
def test_an_error_names_the_path(entry, message):
    with pytest.raises(SpaceError, match=re.escape("model['svm'].C: ") + f".*{message}"):
        parse_space({"model": Branch({"svm": {"C": entry}})})


def test_a_name_may_repeat_only_across_the_branches_of_one_choice():
    parse_space({"opt": Branch({"a": {"lr": [1]}, "b": {"lr": [2]}})})
    for space in (
        {"lr": [1], "opt": Branch({"a": {"lr": [1]}})},
        {"opt": Branch({"a": {"opt": [1]}})},
        {"p": Branch({"a": {"lr": [1]}}), "q": Branch({"b": {"lr": [1]}})},
    ):
        with pytest.raises(SpaceError, match="active together"):
            parse_space(space)


def nested(depth, width=1):
    space = {"leaf": Float(0, 1)}
    for level in range(depth):
        space = {f"n{level}": Branch(dict.fromkeys(range(width), space))}
    return space


def test_limits():
    assert len(draw(nested(200), 1)[0]) == 201
    looped = {}
    looped["x"] = {"values": [1], "next_level": {1: looped}}
    for space, message in (
        (looped, "contains itself"),
        (nested(5000), "depth limit"),
        (nested(60, 2), "limit"),
    ):
        with pytest.raises(SpaceError, match=message):
            parse_space(space)


KEYS = st.sampled_from(
    [
        "values",
        "min",
        "max",
        "log",
        "int",
        "step",
        "k",
        "prior",
        "prior_strength",
        "next_level",
        "mean",
        "std",
    ]
)
ATOMS = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["a", "b", 0, 1, 2, 10**400])
)
JUNK = st.recursive(
    ATOMS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(KEYS | ATOMS, inner, max_size=4)
        | st.builds(Float, inner, inner, log=st.booleans(), prior=inner)
        | st.builds(Int, ATOMS, ATOMS, log=st.booleans(), step=ATOMS)
        | st.builds(Float, st.just(0.5), ATOMS, log=st.booleans(), step=ATOMS)
        | st.builds(Choice, inner, prior=inner)
        | st.builds(Branch, inner)
    ),
    max_leaves=12,
)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(JUNK)
def test_junk_is_a_working_space_or_a_space_error(entry):
    try:
        space = parse_space({"x": entry})
    except SpaceError as error:
        assert str(error).startswith("x")
    else:
        for unit in (0.0, 0.5, 1.0):
            assert "x" in space.config(space.from_units([unit] * len(space.nodes)))
