import itertools
import math
from collections import Counter

import pytest
from support.ask_tell import column, configs, constant, run

import halve
from halve import Branch, Float, Int, Plan
from halve.samplers import Grid, LatinHypercube, Random, Tree


def test_random_is_uniform_on_each_scale():
    space = {"x": Float(0, 4), "lr": Float(1e-4, 1, log=True), "n": Int(1, 4), "c": list("abcd")}
    result = run(space, constant, 2000, Random())
    for name, quarter in {"x": int, "lr": lambda lr: math.floor(math.log10(lr)), "n": int, "c": str}.items():
        counts = Counter(map(quarter, column(result, name)))
        assert len(counts) == 4 and all(430 < count < 570 for count in counts.values())


@pytest.mark.parametrize("sampler", [Random(), LatinHypercube(), Tree()])
def test_the_seed_fixes_the_configs(sampler):
    first, again, other = (configs(run({"x": Float(0, 1)}, constant, 9, sampler, seed=s)) for s in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize("sampler", [Random(), LatinHypercube(), Grid(), Tree()])
@pytest.mark.parametrize("n_trials", [6, 15])
def test_no_config_repeats_while_others_are_untried(sampler, n_trials):
    result = run({"kind": Branch({"a": {"n": Int(1, 5)}, "b": {}})}, constant, n_trials, sampler)
    assert len(result.evaluations) == n_trials
    assert len({evaluation.point for evaluation in result.evaluations[:6]}) == 6


def test_a_latin_hypercube_has_one_trial_in_each_stratum_across_brackets():
    plan = Plan.of([(9, 1), (3, 3)], [(11, 3)])
    result = run({"x": Float(0, 20), "y": Float(0, 20)}, constant, plan, LatinHypercube())
    xs, ys = ([int(value) for value in column(result, name)] for name in "xy")
    assert sorted(xs) == sorted(ys) == list(range(20)) and xs != ys


def test_a_grid_goes_in_order_with_tidy_values():
    result = run({"lr": Float(1e-3, 1, log=True), "c": ["a", "b"]}, constant, 8, Grid(points=4))
    expected = itertools.product([0.001, 0.01, 0.1, 1], "ab")
    assert configs(result) == [{"lr": lr, "c": c} for lr, c in expected]


def test_a_grid_covers_branches_and_skips_initial_configs():
    space = {"kind": Branch({"a": {"n": Int(1, 2)}, "b": {}, "c": {"x": Float(0, 1)}})}
    result = run(space, constant, 5, Grid(points=2), initial_configs=[{"kind": "b"}])
    found = sorted(tuple(config.values()) for config in configs(result))
    assert found == [("a", 1), ("a", 2), ("b",), ("c", 0), ("c", 1)]


def test_trials_beyond_the_grid_are_random():
    xs = column(run({"x": Float(0, 1)}, constant, 8, Grid(points=3)), "x")
    assert xs[:3] == [0, 0.5, 1] and len(set(xs)) == 8


def test_a_grid_needs_two_points():
    with pytest.raises(halve.DefinitionError, match="points"):
        Grid(points=1)
