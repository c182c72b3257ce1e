import math
from statistics import median

import numpy as np
import pytest
from attrs import evolve
from support.ask_tell import column, configs, constant, run

import halve
from halve import Branch, Choice, Float, Int, Plan
from halve.samplers import Random, Tree

NESTED = {
    "lr": Float(1e-5, 5, log=True, prior={"mean": 0.01, "std": 0.01}),
    "width": Int(1, 512, log=True),
    "fixed": "yes",
    "model": Branch({"a": {"x": Float(-1, 1), "k": [1, 2, 3]}, "b": {"x": Int(0, 3)}, "c": {}}),
}
PLANE = {"x": Float(-5, 5), "y": Float(-5, 5)}
BRACKETS = Plan.of([(9, 1), (3, 3), (1, 9)])


def bumpy(config, budget):
    """It has ties and failures."""
    if config["width"] % 5 == 0:
        return math.nan
    return round(abs(math.log(config["lr"])) + config.get("x", 1) + 1 / budget, 1)


def bowl(config, budget):
    return (config["x"] - 2) ** 2 + (config["y"] + 1) ** 2


class Forgetful:
    """The tree, as if it were resumed before every proposal."""

    learns = True

    def propose(self, request):
        return Tree().propose(evolve(request, cache={}))


@pytest.mark.parametrize("lookahead", [1, 5])
def test_an_empty_cache_changes_no_proposal(lookahead):
    earlier = run(NESTED, bumpy, 30, Random())
    options = {"lookahead": lookahead, "warm_start": earlier}
    unbroken, resumed = (run(NESTED, bumpy, BRACKETS * 12, s, **options) for s in (Tree(), Forgetful()))
    assert unbroken.evaluations == resumed.evaluations


def test_the_horizon_leaves_no_mark_on_the_cache():
    class Extended:
        learns = True

        def propose(self, request):
            Tree().propose(evolve(request, horizon=range(7)))
            return Tree().propose(request)

    assert run(NESTED, bumpy, 150, Extended()).evaluations == run(NESTED, bumpy, 150, Tree()).evaluations


def test_only_the_order_of_scores_within_a_budget_matters():
    def warped(config, budget):
        return -math.exp(bumpy(config, budget)) + {1: 1e3, 3: -1e3, 9: 0}[budget]

    plain = run(NESTED, bumpy, BRACKETS * 20, Tree())
    assert configs(run(NESTED, warped, BRACKETS * 20, Tree(), "maximize")) == configs(plain)


def test_the_highest_budget_with_enough_results_leads():
    def misleading(config, budget):
        return abs(config["x"] - (-3 if budget == 1 else 3))

    result = run({"x": Float(-5, 5)}, misleading, Plan.flat(100) + Plan.flat(100, budget=9), Tree())
    assert median(column(result, "x")[70:100]) == pytest.approx(-3, abs=0.2)
    assert median(column(result, "x")[170:]) == pytest.approx(3, abs=0.2)


@pytest.mark.parametrize("refine", [0, 0.7])
def test_it_closes_in_on_an_optimum(refine):
    assert median(run(PLANE, bowl, 200, Tree(refine=refine), seed=s).best.score for s in range(5)) < 1e-4


def test_refining_escapes_local_optima():
    def rastrigin(config, budget):
        return sum((x - 1) ** 2 + 10 - 10 * math.cos(math.tau * x) for x in config.values())

    space = {f"x{i}": Float(-5, 5) for i in range(8)}
    without, refining = (
        median(run(space, rastrigin, 600, Tree(refine=refine), seed=s).best.score for s in range(3))
        for refine in (0, 0.7)
    )
    assert refining < without * 0.7


def test_it_solves_a_space_of_choices():
    space = {f"c{i}": list("abcde") for i in range(8)}
    result = run(space, lambda config, _: sum(value != "d" for value in config.values()), 300, Tree())
    assert result.best.score == 0
    assert len({evaluation.point for evaluation in result.evaluations}) == 300


def test_a_branch_that_always_fails_is_left():
    space = {"kind": ["broken", "a", "b"], "x": Float(0, 1)}
    result = run(space, lambda c, _: math.nan if c["kind"] == "broken" else c["x"], 300, Tree(refine=0))
    assert column(result, "kind").count("broken") < 60


def test_a_branch_that_trails_is_still_tuned():
    space = {"kind": Branch({"ahead": {"z": Float(0, 1)}, "behind": {"x": Float(0, 1)}})}
    result = run(space, lambda c, _: c["z"] if "z" in c else 5 + abs(c["x"] - 0.8), 200, Random())
    assert Tree().learned(result)["kind['behind'].x"].mean == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_values_keep_their_type_and_range_at_the_bounds(direction):
    space = {"x": Float(0.3, 5, log=True), "n": Int(1, 3), "big": Int(1, 10**9, log=True)}
    result = run(space, lambda c, _: math.log(math.prod(c.values())), 400, Tree(), direction)
    for name, parameter in space.items():
        assert all(parameter.low <= value <= parameter.high for value in column(result, name))
        assert {type(value) for value in column(result, name)} == {float if name == "x" else int}


def test_priors_steer_the_first_trials():
    space = {"x": Float(0, 100, prior=[90]), "c": Choice(["a", "b", "c"], prior={"c": 0.9, "a": 0.1})}
    result = run(space, constant, 40, Tree(refine=0))
    assert median(column(result, "x")) > 70
    assert column(result, "c")[:12].count("c") >= 9


def test_a_wrong_prior_is_overcome():
    space = {"x": Float(-5, 5, prior={"mean": -4, "std": 0.1}, prior_strength=50), "y": Float(-5, 5)}
    assert run(space, bowl, 300, Tree()).best.score < 1e-3


@pytest.mark.parametrize("sampler", [Tree(explore=1), Tree(n_warmup=300)])
def test_exploring_and_warming_up_are_uniform(sampler):
    assert 120 < sum(x > 0 for x in column(run(PLANE, bowl, 300, sampler), "x")) < 180


@pytest.mark.parametrize("temp, least, most", [(1e-6, 190, 200), (1e6, 75, 125)])
def test_temperature_sharpens_or_evens_out_a_choice(temp, least, most):
    space = {"c": [0, 1], "x": Float(0, 1)}
    result = run(space, lambda config, _: config["c"], 200, Tree(temp=temp, refine=0, explore=0))
    assert least <= column(result, "c").count(0) <= most


def test_a_warm_start_helps_even_from_scores_on_another_scale():
    earlier = run(PLANE, lambda config, budget: bowl(config, budget) - 100, 100, Tree(), seed=9)
    cold, warm = (
        median(run(PLANE, bowl, 15, Tree(), seed=s, warm_start=start).best.score for s in range(5))
        for start in (None, earlier)
    )
    assert warm < cold / 20


def test_a_warm_start_does_not_pin_the_search_to_an_old_optimum():
    earlier = run(PLANE, lambda config, _: abs(config["x"] + 4) + abs(config["y"] - 4) - 100, 300, Tree())
    assert run(PLANE, bowl, 300, Tree(), warm_start=earlier).best.score < 0.01


def test_a_warm_start_may_be_out_of_range_or_lack_parameters():
    earlier = run(PLANE, bowl, 100, Tree())
    space = {"x": Float(3, 4), "y": Float(-5, 5), "new": ["p", "q"]}
    result = run(space, bowl, 100, Tree(), warm_start=earlier)
    assert 1 <= result.best.score < 1.01


def test_learned_reads_in_the_users_units():
    space = {"lr": Float(1e-6, 1, log=True), "fixed": 1, "act": Choice({"good": abs, "bad": max})}
    result = run(space, lambda c, _: abs(math.log10(c["lr"]) + 4) + (c["act"] is max), 200, Tree())
    learned = Tree().learned(result)
    assert (list(learned), learned.budget) == (["lr", "act"], 1)
    assert 0.9e-4 < learned["lr"].low < learned["lr"].mean < learned["lr"].high < 1.1e-4
    assert learned["lr"].n_results == 25
    assert learned["act"].options == ("good", "bad") and learned["act"].probabilities[0] > 0.9
    assert "act        'good' 100%, 'bad' 0%" in repr(learned)


def test_learned_without_results():
    learned = Tree().learned(halve.Scheduler(PLANE, Plan.flat(5), direction="minimize").result())
    assert (learned.budget, learned["x"].n_results) == (None, 0)
    with pytest.raises(halve.DefinitionError, match="takes a Result"):
        Tree().learned({})


@pytest.mark.parametrize(
    "name, value",
    [
        ("explore", 1.1),
        ("explore", True),
        ("refine", -0.1),
        ("gamma", 1),
        ("lambda_", 0),
        ("alpha", math.nan),
        ("temp", math.inf),
        ("temp", "1"),
        ("n_warmup", 2.5),
        ("n_warmup", -1),
    ],
)
def test_bad_options_are_named(name, value):
    with pytest.raises(halve.DefinitionError, match=name):
        Tree(**{name: value})


def test_options_are_stored_as_plain_numbers():
    assert repr(Tree(alpha=3, temp=np.float32(1), n_warmup=np.int64(0))) == repr(Tree())


def test_a_cut_checkpoint_resumes_to_the_same_history_and_can_be_extended(tmp_path):
    def sweep(repeats):
        options = {"direction": "minimize", "sampler": Tree(), "lookahead": 3, "checkpoint": path}
        return halve.Sweep(bowl, PLANE, BRACKETS * repeats, **options).run_sync().evaluations

    path = tmp_path / "sweep.jsonl"
    first, extended = sweep(4), sweep(8)
    assert extended[: len(first)] == first
    journal = path.read_bytes()
    path.write_bytes(journal[: len(journal) * 3 // 4])
    assert sweep(8) == extended
