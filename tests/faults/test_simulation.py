"""Seeded scenarios that mix every kind of disturbance. HALVE_SCENARIOS sets how many."""

import contextlib
import os
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter

import anyio
import pytest
from support.history import whole_history
from support.virtual_time import BACKENDS, run_virtual

import halve
from halve import Branch, Float, Int, Limits, Plan, Retry, Sweep, SweepAborted
from halve.iteration import BaseIteration, SuccessiveHalving, SuccessiveResampling
from halve.samplers import Grid, LatinHypercube, Random, Tree

SCENARIOS = int(os.environ.get("HALVE_SCENARIOS", 120))
SPACES = [
    {"n": Int(0, 9), "x": Float(0, 1)},
    {"n": Int(0, 9), "kind": Branch({"plain": {}, "tuned": {"x": Float(0, 1)}})},
    {"n": Int(0, 9), "x": [0.1, 0.5, 0.9]},
    {"n": Int(0, 9)},
]
PLANS = [
    Plan.hyperband(9),
    Plan.successive_halving(6) * 2,
    Plan.flat(12, budget=2),
    Plan.of([(4, 1), (4, 2)]) * 2,
    Plan.auto(9, 80),
]


class AboveTheMean(BaseIteration):
    def quota(self, stage):
        losses = [datum.loss for datum in self.data.values() if datum.status == "REVIEW"]
        return min(self.num_configs[stage], sum(loss <= sum(losses) / len(losses) for loss in losses))


class EveryOther(BaseIteration):
    def promote(self, config_ids, losses):
        return [i % 2 == 0 and i // 2 < self.num_configs[self.stage] for i in range(len(losses))]


RULES = [SuccessiveHalving, SuccessiveHalving, SuccessiveResampling, AboveTheMean, EveryOther]


class World:
    """An objective that is a function of its arguments, in surroundings that are not."""

    def __init__(self, rng, invalid_below):
        self.rng = rng
        self.invalid_below = invalid_below
        self.weather = {"retry_rate": 0.0, "calls": 0, "outage": range(0)}

    async def score(self, config, step):
        self.weather["calls"] += 1
        is_down = self.weather["calls"] in self.weather["outage"]
        if threading.current_thread() is threading.main_thread():  # a pool's clock is not virtual
            await anyio.sleep(self.rng.lognormvariate(0, 1))
            if not is_down and self.rng.random() < self.weather["retry_rate"]:
                raise Retry
        if is_down:
            raise OSError("the disk is gone")
        if config["n"] < self.invalid_below:
            raise ValueError("invalid")
        return {"score": round(config.get("x", 0.5) * 3) + (config["n"] * step) % 3, "cost": step}

    async def plain(self, config, budget):
        return await self.score(config, budget)

    async def generator(self, config):
        for step in range(1, 3 if config["n"] == 9 else 99):
            yield await self.score(config, step)

    async def stateful(self, config, budget, trial):
        steps = int((trial.load_dir / "steps").read_text()) if trial.load_dir else 0
        steps += budget - trial.previous_budget
        (trial.save_dir / "steps").write_text(str(steps))
        return await self.score(config, steps)


def play(seed, checkpoint, pool):
    rng, met = random.Random(seed), Counter()
    world = World(rng, invalid_below=rng.choice([0, 2, 7]))
    examples = halve.over_examples(world.score, range(9), on_error=rng.choice([None, 0]))
    objective = rng.choice([world.plain, world.generator, world.stateful, examples])
    definition = {
        "space": rng.choice(SPACES),
        "plan": rng.choice(PLANS),
        "direction": rng.choice(["maximize", "minimize"]),
        "sampler": rng.choices([Random(), LatinHypercube(), Grid(), Tree(), None], [3, 1, 1, 3, 1])[0],
        "iteration": rng.choice(RULES),
        "lookahead": rng.choice([1, 3, 8]),
        "seed": seed,
    }

    def run(path, cancel_after=None, **limits):
        limits = Limits(**{"max_consecutive_failures": 999, "retry_for": 10**6, **limits})
        options = {"checkpoint": path, "concurrency": rng.choice([1, 2, 5, 16]), "limits": limits}
        if objective != world.generator and rng.random() < 0.15:
            options["executor"] = pool
        sweep = Sweep(objective, **definition, **options)

        async def main():
            with anyio.move_on_after(cancel_after), contextlib.suppress(SweepAborted):
                await (watch(sweep) if rng.random() < 0.5 else sweep.run())

        run_virtual(rng.choice(BACKENDS), main)
        loaded = halve.load(path)
        if sweep.last_result is not None:
            assert (loaded.evaluations, loaded.cost) == (
                sweep.last_result.evaluations,
                sweep.last_result.cost,
            )
        if loaded.evaluations and loaded.cost:
            assert sum(loaded.to_columns()["cost"]) == pytest.approx(loaded.cost)
        return loaded

    unbroken = run(checkpoint.with_suffix(".unbroken"))
    assert len(unbroken.evaluations) == unbroken.plan.n_evaluations
    weather = world.weather
    weather["retry_rate"] = rng.choice([0, 0.2])
    for disturbance in rng.choices(["cancel", "max_time", "max_cost", "outage", "cut"], k=rng.randint(1, 4)):
        if disturbance == "outage":
            weather["outage"] = range(weather["calls"] + rng.randrange(1, 12), 10**9)
            result = run(checkpoint, max_consecutive_failures=rng.choice([3, 20]))
            weather["outage"] = range(0)
        elif disturbance == "max_time":
            result = run(checkpoint, max_time=rng.uniform(0, 8), max_paused=rng.choice([0, 2, None]))
        elif disturbance == "max_cost":
            result = run(checkpoint, max_cost=rng.uniform(0, unbroken.cost))
        else:
            result = run(checkpoint, cancel_after=rng.uniform(0.01, 10))
        if disturbance == "cut":  # what a kill or a power cut leaves
            os.truncate(checkpoint, rng.randrange(checkpoint.stat().st_size))
        met[disturbance] += not result.finished
    assert whole_history(run(checkpoint)) == whole_history(unbroken), f"scenario {seed}"

    onset = weather["calls"] + rng.randrange(1, 30)
    weather["outage"] = range(onset, onset + rng.randint(1, 15))
    passing = run(checkpoint.with_suffix(".passing"))
    met["passing outage"] += weather["calls"] >= weather["outage"].stop
    weather["outage"] = range(0)
    marked = {e.point for e in passing.evaluations if "the disk is gone" in (e.error or "")}
    if len(marked) == 1 or not passing.finished:
        # One new config that fails by itself at the very end is believed until the next run.
        met["second run"] += passing.finished
        passing = run(checkpoint.with_suffix(".passing"))
    assert whole_history(passing) == whole_history(unbroken), f"scenario {seed}"
    return met


async def watch(sweep):
    """Whoever listens hears of each result once, and of none that does not stand."""
    heard = []
    async with sweep.events() as events:
        async for event in events:
            if isinstance(event, halve.events.SweepStarted):
                heard += event.result.evaluations
            elif isinstance(event, halve.events.EvaluationFinished):
                heard.append(event.evaluation)
            elif isinstance(event, halve.events.SweepFinished):
                assert sorted(heard, key=attrgetter("bracket", "round", "trial_id")) == list(
                    event.result.evaluations
                )


@pytest.mark.parametrize("part", range(4))
def test_no_disturbance_changes_the_history(part, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # for speed alone
    with ThreadPoolExecutor(4) as pool:
        plays = (play(seed, tmp_path / f"{seed}.jsonl", pool) for seed in range(part, SCENARIOS, 4))
        met = sum(plays, Counter())
    assert met.pop("second run", 0) <= 1 + met["passing outage"] / 10
    assert len(met) == 6, "a kind of disturbance never came to pass"


@pytest.mark.parametrize("seed", range(SCENARIOS // 4))
def test_a_sweep_by_the_clock_loads_as_it_ran_whatever_happens(seed, checkpoint):
    rng = random.Random(seed)
    world = World(rng, invalid_below=rng.choice([0, 2, 5]))
    examples = halve.over_examples(world.score, range(9))
    objective = rng.choice([world.plain, world.generator, world.stateful, examples])
    definition = {
        "space": rng.choice(SPACES),
        "plan": rng.choice([Plan.auto(9), Plan.auto(9, 120), Plan.flat(budget=2), Plan.hyperband(9)]),
        "direction": "maximize",
        "sampler": rng.choice([Random(), LatinHypercube(), Grid(), Tree(), None]),
        "iteration": rng.choice(RULES),
        "checkpoint": checkpoint,
    }

    async def run(sweep):
        with anyio.move_on_after(rng.choice([None, rng.uniform(0.1, 15)])), contextlib.suppress(SweepAborted):
            await (watch(sweep) if rng.random() < 0.5 else sweep.run())

    for _ in range(4):
        onset = world.weather["calls"] + rng.randrange(30)
        world.weather["outage"] = range(onset, onset + rng.choice([0, 3, 15, 60]))
        limits = Limits(max_time=rng.uniform(1, 25), max_cost=rng.choice([None, None, 300]))
        options = {
            "reproducible": rng.random() < 0.25,
            "concurrency": rng.choice([1, 3, 8]),
            "limits": limits,
        }
        sweep = Sweep(objective, **definition, **options)
        run_virtual(rng.choice(BACKENDS), run, sweep)
        loaded = halve.load(checkpoint)
        assert (loaded.evaluations, loaded.plan) == (sweep.last_result.evaluations, sweep.last_result.plan)
        if rng.random() < 0.3:
            os.truncate(checkpoint, rng.randrange(checkpoint.stat().st_size))
