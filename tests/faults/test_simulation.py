"""Seeded scenarios that mix every kind of disturbance. HALVE_SCENARIOS sets how many."""

import contextlib
import os
import random
from collections import Counter

import anyio
import pytest
from support.history import history
from support.virtual_time import BACKENDS, run_virtual

import halve
from halve import Branch, Float, Int, Limits, Plan, Retry, Sweep, SweepAborted
from halve.iteration import SuccessiveHalving, SuccessiveResampling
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
]


class World:
    """An objective that is a function of its arguments, in surroundings that are not."""

    def __init__(self, rng, invalid_below):
        self.rng, self.invalid_below = rng, invalid_below
        self.retry_rate, self.calls_until_outage = 0.0, None

    async def score(self, config, step):
        if self.calls_until_outage is not None:
            self.calls_until_outage -= 1
        is_down = self.calls_until_outage is not None and self.calls_until_outage < 0
        await anyio.sleep(self.rng.lognormvariate(0, 1))
        if is_down:
            raise OSError("the disk is gone")
        if self.rng.random() < self.retry_rate:
            raise Retry
        if config["n"] < self.invalid_below:
            raise ValueError("invalid")
        return round(config.get("x", 0.5) * 3) + (config["n"] * step) % 3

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


def play(seed, checkpoint):
    rng, met = random.Random(seed), Counter()
    world = World(rng, invalid_below=rng.choice([0, 2, 7]))
    objective = rng.choice(
        [world.plain, world.generator, world.stateful, halve.over_examples(world.score, range(9))]
    )
    definition = {
        "space": rng.choice(SPACES),
        "plan": rng.choice(PLANS),
        "direction": rng.choice(["maximize", "minimize"]),
        "sampler": rng.choices([Random(), LatinHypercube(), Grid(), Tree(), None], [3, 1, 1, 3, 1])[0],
        "iteration": rng.choice([SuccessiveHalving, SuccessiveHalving, SuccessiveResampling]),
        "lookahead": rng.choice([1, 3, 8]),
        "seed": seed,
    }

    def run(path, cancel_after=None, **limits):
        limits = Limits(**{"max_consecutive_failures": 999, "retry_for": 10**6, **limits})
        sweep = Sweep(
            objective, **definition, checkpoint=path, concurrency=rng.choice([1, 2, 5, 16]), limits=limits
        )

        async def main():
            with anyio.move_on_after(cancel_after), contextlib.suppress(SweepAborted):
                await sweep.run()

        run_virtual(rng.choice(BACKENDS), main)
        return halve.load(path)

    unbroken = run(checkpoint.with_suffix(".unbroken"))
    assert len(unbroken.evaluations) == definition["plan"].n_evaluations
    world.retry_rate = rng.choice([0, 0.2])
    for disturbance in rng.choices(["cancel", "max_time", "outage", "cut"], k=rng.randint(1, 4)):
        if disturbance == "outage":
            world.calls_until_outage = rng.randrange(12)
            result = run(checkpoint, max_consecutive_failures=rng.choice([3, 20]))
            world.calls_until_outage = None
        elif disturbance == "max_time":
            result = run(checkpoint, max_time=rng.uniform(0, 8), max_paused=rng.choice([0, 2, None]))
        else:
            result = run(checkpoint, cancel_after=rng.uniform(0.01, 10))
        if disturbance == "cut":  # what a kill or a power cut leaves
            os.truncate(checkpoint, rng.randrange(checkpoint.stat().st_size))
        met[disturbance] += not result.finished
    assert history(run(checkpoint)) == history(unbroken), f"scenario {seed}"
    return met


@pytest.mark.parametrize("part", range(4))
def test_no_disturbance_changes_the_history(part, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # for speed alone
    met = sum((play(seed, tmp_path / f"{seed}.jsonl") for seed in range(part, SCENARIOS, 4)), Counter())
    assert len(met) == 4, "a kind of disturbance never stopped a sweep"
