import functools

import numpy as np
import pytest
from support.ask_tell import configs, constant, run

import halve
from halve import Branch, DefinitionError, Float, Int, Plan, SpaceError
from halve._space import region
from halve.samplers import Grid, LatinHypercube, Random, Tree

WEIGHTS = {name: Float(0, 1) for name in "abcd"}
PAIRS = {"a": Int(1, 5), "b": Int(1, 5)}


class Own:
    learns = False

    def propose(self, request):
        return request.space.config(request.space.from_units(request.uniforms(len(request.space.nodes))))


every_sampler = pytest.mark.parametrize(
    "sampler", [None, Tree(), Random(), LatinHypercube(), Grid(), Own()], ids=lambda s: type(s).__name__
)


def fits(config, most=1):
    return sum(config.values()) <= most


def ascends(config):
    return config["a"] < config["b"]


def distance(config, budget=1):
    """0 where the weights are 0.4, 0.3, 0.2 and 0.1, which is the best that fits."""
    return (
        sum((config[name] - aim) ** 2 for name, aim in zip("abcd", (0.5, 0.4, 0.3, 0.2), strict=True)) - 0.04
    )


@every_sampler
def test_a_rejected_config_costs_no_slot(sampler):
    plan = Plan.hyperband(9)
    result = run(WEIGHTS, distance, plan, sampler, valid=fits, concurrency=3)
    assert len(result.evaluations) == plan.n_evaluations
    assert all(map(fits, configs(result)))
    assert len({e.point for e in result.evaluations}) == plan.n_trials


@every_sampler
@pytest.mark.parametrize("plan", [Plan.flat(), Plan.auto(3)], ids=["flat", "auto"])
def test_an_open_ended_sweep_ends_with_the_valid_configs(sampler, plan):
    result = run(PAIRS, lambda config, _: config["a"], plan, sampler, valid=ascends)
    assert result.finished and result.space.size == 10
    assert sorted((c["a"], c["b"]) for c in configs(result)) == [
        (a, b) for a in range(1, 6) for b in range(a + 1, 6)
    ]


@every_sampler
def test_a_longer_plan_repeats_them_only_once_all_are_tried(sampler):
    tried = configs(run(PAIRS, constant, 14, sampler, valid=ascends))
    assert len(tried) == 14 and all(map(ascends, tried))
    assert len(set(map(str, tried[:10]))) == 10


def test_a_grid_keeps_its_order():
    tried = configs(run({"a": Float(0, 1), "b": Float(0, 1)}, constant, 3, Grid(3), valid=ascends))
    assert [tuple(config.values()) for config in tried] == [(0, 0.5), (0, 1), (0.5, 1)]


@pytest.mark.parametrize("sampler", [None, Tree(), Random()], ids=repr)
def test_a_share_of_one_in_ten_thousand(sampler):
    rare = functools.partial(fits, most=(24 / 10_000) ** 0.25)
    tried = configs(run(WEIGHTS, distance, 7, sampler, valid=rare))
    assert all(map(rare, tried)) and len(set(map(str, tried))) == 7


@pytest.mark.parametrize("sampler", [None, Tree(), Random(), Grid()], ids=repr)
def test_accepting_everything_changes_nothing(sampler):
    assert run(WEIGHTS, distance, 12, sampler, valid=lambda config: True) == run(
        WEIGHTS, distance, 12, sampler
    )


@pytest.mark.parametrize(("sampler", "n", "regret"), [(None, 40, 1e-3), (Tree(), 400, 2e-3)], ids=repr)
def test_an_optimum_on_the_edge_is_found(sampler, n, regret):
    """Random search is at about 0.03 after 40 trials, and at 0.01 after 400."""
    for seed in range(2):
        assert run(WEIGHTS, distance, n, sampler, valid=fits, seed=seed).best.score < regret


@pytest.mark.parametrize(("sampler", "n"), [(None, 130), (Tree(), 40), (Grid(), 30)], ids=repr)
def test_a_resumed_sweep_is_the_unbroken_one(tmp_path, sampler, n):
    path = tmp_path / "sweep.jsonl"
    options = {"direction": "minimize", "sampler": sampler, "valid": fits, "concurrency": 2}
    sweep = halve.Sweep(distance, WEIGHTS, Plan.flat(n), checkpoint=path, **options)
    whole = sweep.run_sync()
    path.write_text("".join(path.read_text().splitlines(keepends=True)[: n - 15]))
    assert sweep.run_sync() == whole


def test_another_valid_is_an_edit(tmp_path):
    def resume(valid, n, **options):
        options |= {"direction": "minimize", "sampler": Random(), "checkpoint": tmp_path / "sweep.jsonl"}
        return halve.Sweep(constant, PAIRS, Plan.flat(n), valid=valid, **options).run_sync()

    resume(functools.partial(fits, most=9), 4)
    for valid, message in (
        (functools.partial(fits, most=4), "changed"),
        (ascends, "changed"),
        (None, "removed"),
    ):
        with pytest.raises(halve.CheckpointError, match=f"made by other code: .*{message}"):
            resume(valid, 4)
    tried = configs(resume(ascends, 14, accept_changes=True))
    assert all(map(ascends, tried[4:]))
    assert len({str(config) for config in tried if ascends(config)}) == 10


def test_a_sampler_can_ask():
    class Listed:
        learns = False

        def propose(self, request):
            return next(filter(request.is_valid, ({"a": 3, "b": b} for b in range(1, 6))))

    assert configs(run(PAIRS, constant, 1, Listed(), valid=ascends)) == [{"a": 3, "b": 4}]


def test_a_region_too_small_to_hit_is_reached_from_an_initial_config(monkeypatch):
    monkeypatch.setattr(region, "_MOST_DRAWS", 100)
    tiny = functools.partial(fits, most=0.01)
    tried = configs(
        run(WEIGHTS, distance, 4, Random(), valid=tiny, initial_configs=[dict.fromkeys("abcd", 0)])
    )
    assert all(map(tiny, tried)) and len(set(map(str, tried))) == 4


async def asynchronous(config):
    return True


@pytest.mark.parametrize(
    ("space", "valid", "message"),
    [
        (WEIGHTS, lambda config: False, "none of 150,000 random configs is allowed by valid"),
        (PAIRS, lambda config: np.False_, "no config of the space is allowed by valid"),
        (
            PAIRS,
            lambda config: None,
            r"must return True or False, but gave None for the config \(a=\d, b=\d\)",
        ),
        (PAIRS, lambda config: config["a"] - 1, "must return True or False"),
        ({"m": Branch({0: {}, 1: {"x": [1, 2]}})}, lambda config: config["x"] > 0, r"raised KeyError.*m=0"),
        (PAIRS, asynchronous, "plain function"),
        (PAIRS, "a < b", "plain function"),
    ],
)
def test_a_bad_valid_is_refused_before_anything_runs(space, valid, message):
    with pytest.raises(DefinitionError, match=message):
        halve.Sweep(constant, space, Plan.flat(1), direction="minimize", valid=valid)


def test_an_invalid_initial_config_is_refused():
    with pytest.raises(SpaceError, match=r"initial_configs\[1\]: valid rejects it"):
        run(PAIRS, constant, 3, None, valid=ascends, initial_configs=[{"a": 1, "b": 2}, {"a": 2, "b": 1}])


def test_a_valid_that_fails_later_aborts_the_sweep():
    def valid(config):
        return 1 / (config["x"] - 0.5) != 0  # the default sampler starts in the middle

    with pytest.raises(halve.SweepAborted, match=r"valid raised ZeroDivisionError.*x=0.5"):
        halve.Sweep(constant, {"x": Float(0, 1)}, Plan.flat(3), direction="minimize", valid=valid).run_sync()
