import math
from collections import Counter

import numpy as np
import pytest
from scipy import stats
from support.ask_tell import column, configs, constant, run

import halve
from halve import Float, Plan, SpaceError
from halve._space.distributions import Distribution, Weighted
from halve._space.parser import parse_space
from halve.samplers import Grid, Random, Tree


def draws(entry, n=3000):
    return column(run({"x": entry, "free": Float(0, 1)}, constant, n, Random()), "x")


@pytest.mark.parametrize(
    ("entry", "reference"),
    [
        (Distribution("normal", (3, 2)), stats.norm(3, 2)),
        (Distribution("normal", (-1, 0.5), log=True), stats.lognorm(0.5, scale=math.exp(-1))),
        (Distribution("normal", (0, 1), low=10, high=12), stats.truncnorm(10, 12)),
        (Distribution("normal", (0, 1), low=-1, high=3), stats.truncnorm(-1, 3)),
        (Distribution("beta", (0.5, 3)), stats.beta(0.5, 3)),
        (Distribution("uniform", low=1, high=100, log=True), stats.loguniform(1, 100)),
    ],
)
def test_draws_are_the_quantiles(entry, reference):
    (node,) = parse_space({"x": entry}).nodes
    shares = [1e-6, 0.001, 0.3, 0.5, 0.9, 1 - 1e-9]
    assert list(map(node.draw, shares)) == pytest.approx(reference.ppf(shares), rel=1e-6)
    assert [node.to_unit(node.from_unit(unit)) for unit in (0, 0.2, 1)] == pytest.approx(
        [0, 0.2, 1], abs=1e-9
    )
    assert stats.kstest(draws(entry, 500), reference.cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("entry", "shares"),
    [
        (Distribution("uniform", low=1, high=10, q=4), {0: 1 / 9, 4: 4 / 9, 8: 4 / 9}),
        (Distribution("uniform", low=2, high=6, q=4), {4: 1}),
        (Distribution("uniform", low=0.1, high=0.3, q=0.1), {0.1: 0.25, 0.2: 0.5, 0.3: 0.25}),
        (Distribution("uniform", low=1e-5, high=3e-3, q=1.0), {0.0: 1}),
        (Distribution("uniform", low=0.25, high=1, log=True, q=1.0), {0.0: 0.5, 1.0: 0.5}),
        (Distribution("normal", (0, 1), q=3), {-3: 0.067, 0: 0.866, 3: 0.067}),
        (Distribution("beta", (2, 1), q=0.7), {0.0: 0.35**2, 0.7: 1 - 0.35**2}),
        (Weighted(["a", "never", [1]], [0.9, 0, 0.1]), {"a": 0.9, (1,): 0.1}),
    ],
)
def test_rounded_and_weighted_draws_have_their_shares_and_types(entry, shares):
    drawn = [tuple(value) if isinstance(value, list) else value for value in draws(entry)]
    found = {value: count / len(drawn) for value, count in Counter(drawn).items()}
    assert found == pytest.approx(shares, abs=0.03)
    assert set(map(repr, drawn)) == set(map(repr, shares))


def test_a_rounded_distribution_is_finite():
    space = {"x": Distribution("uniform", low=1, high=10, q=4)}
    assert column(run(space, constant, Plan.flat(), Grid()), "x") == [0, 4, 8]


SPACE = {
    "a": Distribution("normal", (0, 10)),
    "b": Distribution("normal", (3, 4), log=True, q=2),
    "c": Distribution("beta", (2, 5), q=0.01),
    "d": Weighted(["x", "y"], [1, 3]),
}


def loss(config, budget=1):
    return (config["a"] / 10 - 1) ** 2 + (math.log1p(config["b"]) / 4 - 1) ** 2 + (5 * config["c"] - 2) ** 2


@pytest.mark.parametrize(("sampler", "n"), [(None, 40), (Tree(), 300)], ids=repr)
def test_learning_samplers_find_the_optimum_and_keep_out_of_the_far_tails(sampler, n):
    result = run(SPACE, loss, n, sampler)
    assert result.best.score < 0.02
    assert max(map(abs, column(result, "a"))) < 40
    assert halve.prune(SPACE, result, narrow=1)["b"] == SPACE["b"]


def test_a_checkpoint_holds_them(tmp_path):
    def sweep(space):
        path = tmp_path / "sweep.jsonl"
        return halve.Sweep(loss, space, Plan.flat(4), direction="minimize", checkpoint=path).run_sync()

    result = sweep(SPACE)
    loaded = halve.load(tmp_path / "sweep.jsonl")
    assert loaded.space == result.space
    assert repr(configs(loaded)) == repr(configs(sweep(SPACE)))
    with pytest.raises(halve.CheckpointError, match="a: its distribution changed"):
        sweep(SPACE | {"a": Distribution("normal", (0, 11))})


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (Distribution("normal", (0, 0)), "sigma must be above 0"),
        (Distribution("normal", (np.nan, 1)), "mu must be a finite number"),
        (Distribution("normal", (0, 200), log=True), "too wide"),
        (Distribution("normal", (0, 1), low=50, high=60), "too far from mu"),
        (Distribution("beta", (1,)), "not a distribution"),
        (Distribution("uniform", low=0, high=1, log=True), "low must be above 0"),
        (Distribution("uniform", low=0, high=1, q=0), "q must be above 0"),
        (Distribution("uniform", low=0, high=1, q=1e-20), "too small"),
        (Weighted([1, 2], [1]), "as many weights"),
        (Weighted([1, 2], [0, 0]), "not all 0"),
    ],
)
def test_bad_arguments_are_refused(entry, message):
    with pytest.raises(SpaceError, match=f"^x: .*{message}"):
        parse_space({"x": entry})
