from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.ask_tell import column, constant, run

import halve
from halve import Float, Int, Plan, SpaceError
from halve._space.parser import parse_space
from halve.samplers import Grid, LatinHypercube, Random, Tree


def values(entry):
    return column(run({"x": entry}, constant, Plan.flat(), Grid()), "x")


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (Float(0, 0.4, step=0.1), [0.0, 0.1, 0.2, 0.3, 0.4]),
        (Float(0.05, 1, step=0.3), [0.05, 0.35, 0.65, 0.95]),
        (Float(0, 1, step=1 / 3), [0.0, 1 / 3, 2 / 3, 1.0]),
        (Float(0, 0.9, step=0.1 + 0.2), [0.0, 0.3, 0.6, 0.9]),
        (Float(1e-4, 0.03, log=True, step=0.01), [0.0001, 0.0101, 0.0201]),
        (Float(-1, 1, step=1), [-1.0, 0.0, 1.0]),
        (Int(1, 10, step=4), [1, 5, 9]),
        ({"min": 16, "max": 64, "int": True, "log": True, "step": 16}, [16, 32, 48, 64]),
    ],
)
def test_steps_count_from_low(entry, expected):
    assert repr(values(entry)) == repr(expected)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 10**6), st.integers(1, 999), st.integers(1, 40), st.integers(-9, 3), st.booleans())
def test_values_are_exact_decimals_on_any_scale(start, stride, count, exponent, log):
    exact = [float(Decimal(start + i * stride).scaleb(exponent)) for i in range(count + 1)]
    step = float(Decimal(stride).scaleb(exponent))
    space = parse_space({"x": Float(exact[0], exact[-1], log=log, step=step)})
    (node,) = space.nodes
    assert [point for (point,) in space.lattice] == exact
    assert [node.from_unit(node.to_unit(value)) for value in exact] == exact


@pytest.mark.parametrize("sampler", [None, Tree(), Random(), LatinHypercube()], ids=repr)
def test_an_open_ended_sweep_tries_each_step_once(sampler):
    space = {"x": Float(0.1, 0.7, step=0.2), "n": Int(8, 32, step=8, log=True)}
    result = run(space, lambda config, _: config["x"] / config["n"], Plan.flat(), sampler)
    tried = sorted((e.config["x"], e.config["n"]) for e in result.evaluations)
    assert tried == [(x, n) for x in (0.1, 0.3, 0.5, 0.7) for n in (8, 16, 24, 32)]


def test_a_log_scale_favours_the_low_steps():
    space = {"n": Int(8, 1024, step=8, log=True), "free": Float(0, 1)}
    assert 48 <= sorted(column(run(space, constant, 500, Random()), "n"))[250] <= 88


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (Float(0, 1, step=0), "above 0"),
        (Float(0, 1, step=2), "longer than the range"),
        (Float(0, 1, step=1e-18), "too small"),
        (Float(0, 1, step="1e-2"), "is text"),
        (Int(0, 9, step=1.5), "step must be an int"),
    ],
)
def test_a_bad_step_is_refused(entry, message):
    with pytest.raises(SpaceError, match=f"^x: .*{message}"):
        parse_space({"x": entry})


def test_a_config_must_be_on_a_step():
    space = parse_space({"x": Float(0, 0.3, step=0.1)})
    assert space.encode({"x": 0.1 + 0.2}) == (0.3,)
    with pytest.raises(SpaceError, match="not on a step"):
        space.encode({"x": 0.25})


@pytest.mark.parametrize("sampler", [None, Tree()], ids=repr)
def test_priors_warm_starts_and_pruning_keep_to_the_steps(sampler):
    def loss(config, budget):
        return abs(config["x"] - 0.33)

    earlier = run({"x": Float(0, 1)}, loss, 40, Tree())
    space = {"x": Float(0, 1, step=0.05, prior=[0.42])}
    steps = values(space["x"])
    assert set(column(run(space, loss, 6, sampler), "x")) <= set(steps)
    assert set(column(run(space, loss, 6, sampler, warm_start=earlier), "x")) <= set(steps)
    assert {0.35} < set(values(halve.prune(space, earlier, narrow=0.1)["x"])) < set(steps)


def test_a_checkpoint_knows_the_step(tmp_path):
    def sweep(step):
        space = {"x": Float(0, 1, step=step)}
        path = tmp_path / "sweep.jsonl"
        return halve.Sweep(lambda config: 0, space, Plan.flat(3), direction="minimize", checkpoint=path)

    assert sweep(0.1).run_sync() == sweep(0.1).run_sync()
    assert halve.load(tmp_path / "sweep.jsonl").space.size == 11
    with pytest.raises(halve.CheckpointError, match=r"x: step was 0.1 and is now 0.2"):
        sweep(0.2).run_sync()
