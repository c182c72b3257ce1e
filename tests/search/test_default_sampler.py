import math
import random
import statistics
import subprocess
import sys

import pytest
from attrs import evolve
from threadpoolctl import threadpool_limits

import halve
from halve import Branch, Choice, Float, Int, Plan
from halve.samplers import Random
from halve.samplers._default import Default

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

BOX = {name: Float(0, 1) for name in "wxyz"}
MIXED = {
    "x": Float(0, 1, prior={"mean": 0.4, "std": 0.2}),
    "n": Int(1, 500, log=True),
    "size": [64, 8, None, 16, 32],
    "constant": "same",
    "model": Branch({"a": {"y": Float(0, 1)}, "b": {"y": Float(0, 1), "kind": ["p", "q"]}, "c": {}}),
}


def bowl(config, budget=1):
    return sum((value - 0.27) ** 2 for value in config.values())


def mixed(config, budget):
    if config["x"] > 0.8:
        return math.nan
    return (config["x"] - 0.3) ** 2 + abs(math.log(config["n"] / 20)) + config.get("y", 0.5) + 1 / budget


def run(space, plan, objective, direction="minimize", **options):
    scheduler = halve.Scheduler(space, plan, direction=direction, **options)
    while job := scheduler.ask():
        scheduler.tell(job, objective(job.config, job.budget))
    return scheduler.result()


def points(result):
    return [evaluation.point for evaluation in result.evaluations]


def median_best(*arguments, **options):
    return statistics.median(run(*arguments, seed=seed, **options).best.score for seed in range(3))


class Forgetful:
    """Checks some proposals against those from an empty cache, and from one that has missed trials."""

    learns = True

    def __init__(self):
        self.checked, self._patchy = 0, {}

    def propose(self, request):
        point = Default().propose(request)
        if request.trial_id % 7 == 0:
            assert Default().propose(evolve(request, cache={})) == point
            assert Default().propose(evolve(request, cache=self._patchy)) == point
            self.checked += 1
        return point


@pytest.mark.parametrize(
    ("plan", "lookahead", "warm"),
    [(Plan.flat(300), 1, False), (Plan.flat(300), 40, False), (Plan.auto(9, 9 * 25), 6, True)],
)
def test_a_proposal_does_not_depend_on_the_cache(plan, lookahead, warm):
    earlier = run(MIXED, Plan.flat(150), mixed, sampler=Random()) if warm else None
    run(MIXED, plan, mixed, sampler=(sampler := Forgetful()), lookahead=lookahead, warm_start=earlier)
    assert sampler.checked > 10


def test_proposals_do_not_depend_on_the_blas_thread_count():
    space = {f"x{i}": Float(0, 1) for i in range(60)}
    earlier = run(space, Plan.flat(100), bowl, sampler=Random())
    histories = []
    for threads in (1, 3):
        with threadpool_limits(threads):
            histories.append(points(run(space, Plan.flat(45), bowl, warm_start=earlier, lookahead=30)))
    assert histories[0] == histories[1]


def test_numpy_waits_for_the_first_model():
    code = """if True:
        import sys, halve
        scheduler = halve.Scheduler({"x": halve.Float(0, 1)}, halve.Plan.flat(5), direction="minimize")
        while job := scheduler.ask():
            scheduler.tell(job, job.config["x"])
        sys.exit("numpy" in sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_two_directions_mirror_each_other():
    lowest = run(BOX, Plan.flat(130), bowl)
    highest = run(BOX, Plan.flat(130), lambda config, _: -bowl(config), "maximize")
    assert points(lowest) == points(highest)


def test_a_long_run_follows_a_curved_valley():
    def valley(config, _):
        return (1 - config["x"]) ** 2 + 100 * (config["y"] - config["x"] ** 2) ** 2

    assert median_best({"x": Float(-2, 2), "y": Float(-1, 3)}, Plan.flat(500), valley) < 0.005


def test_a_long_run_keeps_refining():
    assert run(BOX, Plan.flat(400), bowl).best.score < 1e-7


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_heavy_tails_and_extreme_scales_do_not_blind_it(scale):
    def exploding(config, _):
        return scale * bowl(config) * 10 ** (100 * max(0, config["w"] - 0.6))

    assert median_best(BOX, Plan.flat(45), exploding) < 0.02 * scale


def test_a_list_of_numbers_has_an_order_however_it_is_written():
    space = {name: random.Random(name).sample([i / 30 for i in range(30)], 30) for name in "wxyz"}
    assert median_best(space, Plan.flat(45), bowl) < 0.01


def test_it_learns_to_avoid_a_region_that_fails():
    def cliff(config, _):
        return math.nan if config["w"] < 0.5 else bowl(config)

    results = [run(BOX, Plan.flat(60), cliff, seed=seed) for seed in range(3)]
    assert statistics.mean(e.score is None for r in results for e in r.evaluations[20:]) < 0.35
    assert statistics.median(r.best.score for r in results) < 0.23**2 + 0.05


def test_two_hundred_parameters():
    space = {f"x{i}": Float(0, 1) for i in range(200)}
    result = run(space, Plan.flat(60), lambda config, _: sum(config.values()))
    assert result.best.score < 85  # random draws have a mean of 100 and a deviation of 4


@pytest.mark.parametrize(
    "space",
    [
        {"only": 1},
        {"flag": [True, False]},
        {"many": [f"option {i}" for i in range(3000)]},
        {"huge": Int(0, 2**52), "wide": Float(1e-300, 1e300, log=True), "narrow": Float(1, 1 + 1e-15)},
        {"a": Branch({"only": {"b": Branch({1: {}, 2: {"c": Int(1, 3, log=True)}, 3: {}})}})},
    ],
)
@pytest.mark.parametrize(
    "score", [lambda rng: 0.0, lambda rng: rng.choice([math.nan, 1.7e308, -1.7e308, 5e-324])]
)
def test_odd_spaces_and_scores_give_valid_configs(space, score):
    rng = random.Random(0)
    result = run(space, Plan.flat(100), lambda *_: score(rng), lookahead=3)
    assert all(result.space.encode(e.config) == e.point for e in result.evaluations)
    assert len(set(points(result))) == min(100, result.space.size)


def test_a_good_prior_speeds_it_up_and_a_wrong_one_is_outgrown():
    def believing(mean):
        return {name: Float(0, 1, prior={"mean": mean, "std": 0.08}) for name in BOX}

    assert median_best(believing(0.33), Plan.flat(12), bowl) < median_best(BOX, Plan.flat(12), bowl) / 3
    assert median_best(believing(0.9), Plan.flat(70), bowl) < 0.02


def test_the_first_trial_takes_what_the_priors_favour():
    space = {"n": Int(1, 99, prior=[7, 50]), "c": Choice(["a", "b", "c"], prior={"b": 0.8, "c": 0.2})}
    result = run(space, Plan.flat(12), lambda config, _: config["n"])
    assert result.evaluations[0].config == {"n": 7, "c": "b"}
    assert sum(e.config["c"] == "b" for e in result.evaluations) > 6


@pytest.mark.parametrize(
    "before",
    [
        BOX,
        {name: Float(-0.5, 1.5) for name in BOX},
        {name: Float(0.35, 0.9) for name in BOX},
        {name: Float(0, 1) for name in "wxy"},
    ],
    ids=["same", "was wider", "was narrower", "had fewer"],
)
def test_a_warm_start_helps_even_from_another_budget_and_scale(before):
    earlier = run(before, Plan.flat(40, budget=3), lambda config, _: 5 + 3 * bowl(config), seed=9)
    cold = median_best(BOX, Plan.flat(10), bowl)
    assert median_best(BOX, Plan.flat(10), bowl, warm_start=earlier) < cold / 2


def test_a_misleading_warm_start_is_outgrown():
    earlier = run(BOX, Plan.flat(40), lambda config, _: sum((v - 0.9) ** 2 for v in config.values()))
    assert median_best(BOX, Plan.flat(45), bowl, warm_start=earlier) < 0.03
