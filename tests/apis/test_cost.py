"""The cap holds to within one call, and every figure adds up to the total."""

import json
import math
import random
from collections import Counter

import anyio
import pytest
from support.limiters import Refusal
from support.views import command
from support.virtual_time import run_virtual

import halve
from halve import Float, Limits, Plan, Sweep
from halve.samplers import Grid, Random

MODELS = {"local": 0, "small": 0.01, "mid": 0.03, "big": 0.5}
SPACE = {"model": list(MODELS), "samples": [1, 2, 10], "style": list("abcd"), "x": Float(0, 1)}
PRICES = {
    "product": lambda c, budget: MODELS[c["model"]] * c["samples"] * budget,
    "sum": lambda c, budget: 10 * MODELS[c["model"]] + c["samples"] + budget / 9,
    "square": lambda c, budget: MODELS[c["model"]] * budget**2,
}


def run(objective, cap, plan=Plan.hyperband(27) * 4, space=SPACE, **options):  # noqa: B008
    options = {"sampler": Random(), "concurrency": 32, "limits": Limits(max_cost=cap), **options}
    return run_virtual("asyncio", Sweep(objective, space, plan, direction="maximize", **options).run)


@pytest.mark.parametrize("price", PRICES)
@pytest.mark.parametrize("cap", [3, 40, 300])
def test_the_cap_holds_whatever_the_options_cost(price, cap):
    for seed in range(8):
        bill = []

        async def objective(config, budget, bill=bill):
            bill.append(cost := PRICES[price](config, budget))
            await anyio.sleep(1 + cost)  # so that the cheap ones set the price
            return {"score": config["x"], "cost": cost}

        result = run(objective, cap, seed=seed)
        assert result.cost == pytest.approx(math.fsum(bill))
        assert result.cost <= cap + max(bill)
        assert result.stop_reason == "max_cost"


def test_a_cap_leaves_a_sweep_parallel():
    async def objective(config):
        await anyio.sleep(1)
        return {"score": 1, "cost": PRICES["product"](config, 1)}

    result = run(objective, 10_000, Plan.flat(640))
    seconds = max(e.finished for e in result.evaluations) - result.evaluations[0].started
    assert seconds <= 640 / 32 + 12  # and about one call alone for each option


@pytest.mark.parametrize("concurrency", [1, 16])
@pytest.mark.parametrize("error", [ValueError(), halve.Retry()])
@pytest.mark.parametrize("seed", range(3))
def test_a_call_that_was_billed_and_then_raised_counts(concurrency, error, seed):
    bill = []
    rng = random.Random(seed)

    async def objective(config):
        bill.append(cost := MODELS[config["model"]])
        await anyio.sleep(1)
        if len(bill) < 3 or rng.random() < 0.4:
            raise error
        return {"score": 1, "cost": cost}

    space = {"model": ["small", "big"], "x": Float(0, 1)}
    run(objective, 10, Plan.flat(500), space, concurrency=concurrency, seed=seed)
    assert 9 < math.fsum(bill) <= 10.5


def test_a_refusal_is_free():
    attempts = Counter()

    async def objective(config):
        attempts[config["x"]] += 1
        if attempts[config["x"]] == 1:
            raise Refusal(503)
        return {"score": 1, "cost": 1}

    assert len(run(objective, 10, Plan.flat(50), {"x": Float(0, 1)}).evaluations) == 10


@pytest.mark.parametrize("cap", [None, 130])
def test_every_export_adds_up(cap, checkpoint):
    objective = halve.over_examples(lambda c, n: {"score": c["p"], "cost": 1}, range(100))
    plan = Plan.successive_halving(4, min_budget=25, eta=2, max_budget=100)
    result = run(objective, cap, plan, {"p": range(4)}, sampler=Grid(), checkpoint=checkpoint)
    assert sum(result.to_columns()["cost"]) == result.cost == (cap or 200)
    if cap is None:
        assert halve.load(checkpoint).to_columns()["cost"] == [25] * 6 + [50]
    command("export", checkpoint, "-o", exported := checkpoint.with_suffix(".json"))
    assert sum(row["metrics"]["cost"] for row in json.loads(exported.read_text())) == result.cost
    chart = halve.report.figures(result)["best_by_spend"]
    assert max(max(trace.x) for trace in chart.data) == result.cost


def test_the_spend_axis_counts_only_the_added_budget(checkpoint):
    def train(config):
        while True:
            yield config["x"]

    plan = Plan.hyperband(9)
    run(train, None, plan, checkpoint=checkpoint, concurrency=1)
    chart = halve.report.figures(halve.load(checkpoint))["best_by_spend"]
    assert max(max(trace.x) for trace in chart.data) == plan.total_budget(incremental=True)


@pytest.mark.parametrize("concurrency", [1, 16])
def test_no_config_is_run_twice_at_one_budget(concurrency, checkpoint):
    calls = Counter()

    async def objective(config, budget):
        calls[config["n"], budget] += 1
        await anyio.sleep(budget)
        return {"score": config["n"] / budget, "cost": budget}

    for plan in (Plan.hyperband(9), Plan.hyperband(9) * 5):
        result = run(objective, None, plan, {"n": range(4)}, concurrency=concurrency, checkpoint=checkpoint)
    assert (result.finished, set(calls.values())) == (True, {1})
    assert sum(result.to_columns()["cost"]) == result.cost == sum(budget for _, budget in calls)


def test_an_objective_that_takes_a_trial_is_run_for_each_seed():
    result = run(lambda config, trial: trial.seed, None, Plan.flat(6), {"n": [0]}, concurrency=1)
    assert len({e.score for e in result.evaluations}) == 6
