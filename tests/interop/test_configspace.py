import subprocess
import sys

import ConfigSpace as CS
import pytest
from support.ask_tell import configs, constant, run

from halve import Branch, Choice, Float, Int, Plan, SpaceError
from halve.interop import UnsupportedSpace, from_configspace, to_configspace
from halve.samplers import Random, Tree


def pipeline():
    cs = CS.ConfigurationSpace({"model": ["svm", "mlp", "knn"], "kernel": ["rbf", "linear"]}, seed=0)
    cs.add(
        CS.Float("gamma", (1e-3, 10), log=True),
        CS.Float("tol", (0.0, 1.0)),
        CS.Integer("width", (8, 512), log=True),
        CS.OrdinalHyperparameter("batch", [16, 32, 64]),
        CS.Constant("task", "digits"),
        CS.Constant("solver", "adam"),
    )
    cs.add(
        CS.EqualsCondition(cs["kernel"], cs["model"], "svm"),
        CS.EqualsCondition(cs["gamma"], cs["kernel"], "rbf"),
        CS.InCondition(cs["tol"], cs["model"], ["svm", "mlp"]),
        CS.EqualsCondition(cs["width"], cs["model"], "mlp"),
        CS.EqualsCondition(cs["solver"], cs["model"], "mlp"),
    )
    return cs


def conditioned(condition):
    """A small space in which `b` needs a = x or y, and `child` has the given condition."""
    cs = CS.ConfigurationSpace(
        {"a": ["x", "y", "z"], "b": [True, False], "free": [0, 1], "n": (1, 3)}, seed=0
    )
    cs.add(CS.OrdinalHyperparameter("size", ["s", "m", "l"]), CS.Categorical("child", ["p", "q"]))
    cs.add(CS.InCondition(cs["b"], cs["a"], ["x", "y"]), condition(cs))
    return cs


def equals(cs, parent, value):
    return CS.EqualsCondition(cs["child"], cs[parent], value)


def test_every_kind_of_parameter_converts():
    kernel = Branch({"rbf": {"gamma": Float(1e-3, 10, log=True)}, "linear": {}})
    mlp = {"solver": Choice(["adam"]), "tol": Float(0, 1), "width": Int(8, 512, log=True)}
    assert from_configspace(pipeline()) == {
        "batch": Choice([16, 32, 64]),
        "model": Branch({"svm": {"kernel": kernel, "tol": Float(0, 1)}, "mlp": mlp, "knn": {}}),
        "task": Choice(["digits"]),
    }


def test_it_is_a_space_as_it_stands_and_configs_are_complete():
    cs = pipeline()
    result = run(cs, lambda config, _: -config.get("width", 0), 100, Tree())
    for config in configs(result):
        CS.Configuration(cs, values=config).check_valid_configuration()
    best = result.best.config
    assert (best["task"], best["solver"], type(best["width"])) == ("digits", "adam", int)


@pytest.mark.parametrize(
    "condition",
    [
        lambda cs: CS.NotEqualsCondition(cs["child"], cs["a"], "x"),
        lambda cs: CS.LessThanCondition(cs["child"], cs["size"], "l"),
        lambda cs: CS.GreaterThanCondition(cs["child"], cs["size"], "s"),
        lambda cs: CS.OrConjunction(equals(cs, "a", "x"), equals(cs, "a", "z")),
        lambda cs: CS.AndConjunction(equals(cs, "a", "y"), equals(cs, "b", False)),
        lambda cs: CS.AndConjunction(equals(cs, "a", "x"), equals(cs, "free", 1)),
        lambda cs: CS.OrConjunction(equals(cs, "a", "z"), equals(cs, "b", True)),
        lambda cs: CS.GreaterThanCondition(cs["child"], cs["n"], 1),
        lambda cs: CS.NotEqualsCondition(cs["child"], cs["b"], True),
    ],
)
def test_a_converted_space_has_exactly_the_same_configs(condition):
    cs = conditioned(condition)
    theirs = {frozenset(dict(config).items()) for config in cs.sample_configuration(4000)}
    result = run(cs, constant, len(theirs), Random())
    assert result.space.size == len(theirs)
    assert {frozenset(config.items()) for config in configs(result)} == theirs


def test_a_forbidden_clause_goes_with_a_parameter_that_is_dropped():
    cs = CS.ConfigurationSpace({"a": [1, 2], "b": [1, 2]})
    cs.add(
        CS.ForbiddenAndConjunction(CS.ForbiddenEqualsClause(cs["a"], 2), CS.ForbiddenEqualsClause(cs["b"], 2))
    )
    assert run(from_configspace(cs), constant, Plan.flat(), Random()).space.size == 3
    assert from_configspace(cs, drop=["b"]) == {"a": Choice([1, 2])}
    with pytest.raises(SpaceError, match=r"^b: a clause names 'a'"):
        run({"b": from_configspace(cs)["b"]}, constant, 1, Random())
    with pytest.raises(SpaceError, match=r"initial_configs\[0\]: a forbidden clause"):
        run(cs, constant, 1, Random(), initial_configs=[{"a": 2, "b": 2}])
    with pytest.raises(UnsupportedSpace, match=r"^b: .*not converted back"):
        to_configspace(cs)


def test_dropping_a_parent_frees_its_children_and_a_typo_is_refused():
    assert set(from_configspace(pipeline(), drop="model")) == {
        "batch",
        "task",
        "kernel",
        "tol",
        "width",
        "solver",
    }
    with pytest.raises(SpaceError, match=r"^modle: "):
        from_configspace(pipeline(), drop=["modle"])
    with pytest.raises(SpaceError, match="drop must be"):
        from_configspace(pipeline(), drop=None)
    with pytest.raises(SpaceError, match="takes a ConfigurationSpace"):
        from_configspace({"x": [1, 2]})


def test_weights_become_a_prior():
    cs = CS.ConfigurationSpace({"c": CS.Categorical("c", ["a", "never", "b"], weights=[3, 0, 1])})
    assert from_configspace(cs) == {"c": Choice(["a", "b"], prior={"a": 0.75, "b": 0.25})}


def test_a_list_may_be_a_parents_option():
    cs = CS.ConfigurationSpace({"layers": CS.Categorical("layers", [[8], [8, 8]]), "skip": [True, False]})
    cs.add(CS.EqualsCondition(cs["skip"], cs["layers"], [8, 8]))
    found = sorted((c["layers"], "skip" in c) for c in configs(run(cs, constant, 3, Random())))
    assert found == [([8], False), ([8, 8], True), ([8, 8], True)]


def test_conditions_that_multiply_past_the_limit_of_a_tree_are_kept_as_conditions():
    cs = CS.ConfigurationSpace({f"p{i}": list(range(10)) for i in range(8)})
    cs.add([CS.InCondition(cs[f"p{i + 1}"], cs[f"p{i}"], list(range(9))) for i in range(7)])
    assert len(run(cs, constant, 3, Random()).space.nodes) == 8


def test_steps_and_groups_are_exported():
    cs, names = to_configspace({"opt": {"lr": Float(0.1, 0.4, step=0.1)}})
    assert (cs["opt.lr"].sequence, names) == ((0.1, 0.2, 0.3, 0.4), {"opt.lr": "opt.lr"})


def test_a_round_trip_gives_the_same_space():
    back, names = to_configspace(from_configspace(pipeline()))
    assert dict(back) == dict(pipeline())
    assert sorted(map(str, back.conditions)) == sorted(map(str, pipeline().conditions))
    assert names == {name: name for name in back}


def test_a_name_defined_anew_in_another_branch_is_qualified():
    space = {
        "opt": Branch({"adam": {"lr": Float(0.1, 1)}, "sgd": {"lr": Float(2, 3)}, None: {}}),
        "opt:sgd:lr": [True, False],
        "scaler": Choice({"z": object(), "none": None}, prior={"z": 1}),
    }
    cs, names = to_configspace(space, seed=0)
    assert names["opt:sgd:lr_2"] == "lr" and cs["scaler"].choices == ("z", "none")
    drawn = [{names[name]: value for name, value in dict(c).items()} for c in cs.sample_configuration(30)]
    assert len(run(space, constant, 30, Random(), initial_configs=drawn).evaluations) == 30


@pytest.mark.parametrize("entry", [[1, True], Float(1e-20, 1, log=True), Float(1.4e-13, 1, log=True)])
def test_what_configspace_cannot_hold_is_refused_by_name(entry):
    with pytest.raises(UnsupportedSpace, match=r"^odd: "):
        to_configspace({"odd": entry})


def test_nesting_that_configspace_would_take_hours_over_is_refused():
    space = {"x": Float(0, 1)}
    for level in range(30):
        space = {f"b{level}": Branch({"on": space, "off": {}})}
    with pytest.raises(UnsupportedSpace, match="12 levels"):
        to_configspace(space)


def test_configspace_is_imported_only_on_demand():
    code = (
        "import sys, halve, halve.interop;"
        "halve.Scheduler({'x': [1, 2]}, halve.Plan.flat(2), direction='minimize');"
        "sys.exit('ConfigSpace' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
