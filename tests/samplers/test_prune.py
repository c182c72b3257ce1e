import copy
import math

import pytest
from support.ask_tell import constant, run

import halve
from halve import Branch, Choice, Float, Int, Plan, prune
from halve.samplers import LatinHypercube, Random, Tree

COSTS = {"awful": 9, "good": 0, "bad": 6, "fine": 0.2, "poor": 5}
SPACE = {"kind": list(COSTS), "lr": Float(1e-6, 1, log=True), "n": Int(1, 100)}


def cost(config, budget):
    return COSTS[config["kind"]] + abs(math.log10(config["lr"]) + 4) / 3 + abs(config["n"] - 70) / 50


@pytest.fixture(scope="module")
def result():
    return run(SPACE, cost, 200, Random())


@pytest.mark.parametrize("sampler", [Random(), LatinHypercube(), Tree()])
@pytest.mark.parametrize("plan", [300, Plan.hyperband(27) * 3])
@pytest.mark.parametrize("sign, direction", [(1, "minimize"), (-1, "maximize")])
def test_bad_options_go_whatever_the_sampler(sampler, plan, sign, direction):
    found = run(
        SPACE, lambda config, budget: sign * (cost(config, budget) + budget), plan, sampler, direction
    )
    assert prune(SPACE, found) == SPACE | {"kind": Choice(["good", "fine"])}


def test_threshold_and_keep_min(result):
    assert prune(SPACE, result, threshold=0)["kind"].options == list(COSTS)
    assert prune(SPACE, result, threshold=5, keep_min=1)["kind"].options == ["good"]
    assert prune(SPACE, result, keep_min=3)["kind"].options == ["good", "fine", "poor"]


def test_the_best_config_is_protected():
    space = {"kind": ["lucky", "a", "b"], "x": Float(0, 1)}

    def objective(config, budget):
        return (-1 if config["x"] == 0.999 else 9) if config["kind"] == "lucky" else config["x"]

    found = run(space, objective, 150, Random(), initial_configs=[{"kind": "lucky", "x": 0.999}])
    protected, bare = (prune(space, found, narrow=0.1, protect_best=flag) for flag in (True, False))
    assert "lucky" in protected["kind"].options and protected["x"].high == 0.999
    assert "lucky" not in bare["kind"].options and bare["x"].high < 0.5


def test_untried_options_and_parameters_stay(result):
    wider = SPACE | {"kind": [*COSTS, "new"], "extra": Float(0, 1)}
    pruned = prune(wider, result, narrow=1)
    assert pruned["kind"].options == ["good", "fine", "new"] and pruned["extra"] == Float(0, 1)


def test_failures_count_against_an_option_but_alone_rule_nothing_out():
    space = {"kind": ["a", "broken", "b"], "x": Float(0, 1)}
    some = run(space, lambda c, _: math.nan if c["kind"] == "broken" else c["x"], 60, Random())
    assert prune(space, some)["kind"].options == ["a", "b"]
    every = run(space, lambda c, _: math.nan, 60, Random())
    assert prune(space, every, narrow=1) == space | {"kind": Choice(space["kind"])}


def test_narrowing_is_on_each_parameters_scale_and_the_sweep_goes_on():
    found = run(SPACE, cost, 120, Tree())
    pruned = prune(SPACE, found, narrow=3)
    assert pruned["lr"].log and 1e-5 < pruned["lr"].low < 1e-4 < pruned["lr"].high < 1e-3
    assert isinstance(pruned["n"], Int) and 50 < pruned["n"].low <= 70 <= pruned["n"].high < 90
    assert run(pruned, cost, 100, Tree(), warm_start=found).best.score < found.best.score


def test_a_settled_int_keeps_its_neighbours():
    space = {"n": Int(1, 9), "x": Float(0, 1)}
    found = run(space, lambda config, _: abs(config["n"] - 4) + config["x"], 300, Tree())
    assert prune(space, found, narrow=2)["n"] == Int(3, 5)


def test_the_only_option_with_a_branch_may_go_and_the_input_is_unchanged():
    space = {"kind": {"values": ["a", "b", "deep"], "next_level": {"deep": {"y": {"min": 0, "max": 1}}}}}
    space["x"] = {"min": 0, "max": 1}
    before = copy.deepcopy(space)
    found = run(space, lambda config, _: config["x"] + 5 * ("y" in config), 90, Random())
    assert prune(space, found) == {"kind": Choice(["a", "b"]), "x": Float(0, 1)}
    assert space == before


def test_branches_are_pruned_in_turn_each_by_its_own_trials():
    space = {"side": Branch({"left": {"n": [1, 2, 3]}, "right": {"n": [1, 2, 3]}}), "x": Float(0, 1)}
    found = run(space, lambda c, _: c["n"] if c["side"] == "left" else 4 - c["n"], 200, Random())
    expected = Branch({"left": {"n": Choice([1])}, "right": {"n": Choice([3])}})
    assert prune(space, found, keep_min=1)["side"] == expected


def test_priors_outside_the_narrowed_range_go():
    space = {
        "x": Float(0, 1, prior=[0.95], prior_strength=3),
        "y": Float(0, 1, prior={"mean": 0.95, "std": 0.1}),
        "z": Float(0, 1, prior=[0.0, 0.95], prior_strength=3),
    }
    found = run(
        space, lambda config, _: sum(config.values()), 150, Tree(), initial_configs=[dict.fromkeys(space, 0)]
    )
    pruned = prune(space, found, narrow=2)
    assert [(p.prior, p.prior_strength) for p in pruned.values()] == [(None, None), (None, None), ([0.0], 3)]


def test_labels_constants_and_unhashable_options_survive():
    thing = object()
    space = {
        "labelled": {"values": {"it": thing, "none": None}, "next_level": {"it": {"x": Float(0, 1)}}},
        "lists": {"values": [[64, 64], "deep"], "next_level": {"deep": {"n": Int(1, 3)}}},
        "pair": [(1, 2)],
    }
    found = run(space, constant, 30, Random())
    assert run(prune(space, found), constant, 30, Random()).space == found.space


@pytest.mark.parametrize(
    "name, value",
    [("threshold", -1), ("threshold", math.nan), ("keep_min", 0), ("narrow", 0), ("narrow", "2")],
)
def test_bad_options_are_named(result, name, value):
    with pytest.raises(halve.DefinitionError, match=name):
        prune(SPACE, result, **{name: value})


def test_it_needs_a_result_about_this_space(result):
    with pytest.raises(halve.DefinitionError, match="a Result"):
        prune(SPACE, {"best_params": {}})
    with pytest.raises(halve.DefinitionError, match="the result shares no parameter"):
        prune({"other": [1, 2]}, result)


def test_a_loaded_result_prunes_a_space_of_functions(tmp_path):
    space = {"f": [math.exp, math.sin, math.cosh, math.cos], "x": Float(2, 3)}
    options = {"direction": "minimize", "sampler": Random(), "checkpoint": tmp_path / "sweep.jsonl"}
    halve.Sweep(lambda config: config["f"](config["x"]), space, Plan.flat(60), **options).run_sync()
    assert prune(space, halve.load(tmp_path / "sweep.jsonl"))["f"].options == [math.sin, math.cos]
