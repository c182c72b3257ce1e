"""Whole histories, as release 0.1.0 gave them. The default sampler is left out, as it is free to improve."""

import hashlib
import itertools
import json
from pathlib import Path

import pytest

import halve
from halve import Branch, Float, Int, Plan, Sweep
from halve.iteration import SuccessiveHalving, SuccessiveResampling
from halve.samplers import Grid, LatinHypercube, Random, Tree

GOLDEN = Path(__file__).with_name("golden_histories.json")


def score(config, step):
    if config["n"] == 4 or (config["n"] == 7 and step > 2):
        raise ValueError("invalid")
    return round(config.get("x", 0.5) * 8) + (config["n"] * step) % 3


async def function(config, budget):
    return score(config, budget)


async def generator(config):
    for step in range(1, 3 if config["n"] == 9 else 99):
        yield score(config, step)


async def stateful(config, budget, trial):
    (trial.save_dir / "state").write_text("")
    return score(config, budget) + trial.previous_budget + trial.seed % 2


CHOICES = [
    {"function": function, "generator": generator, "stateful": stateful}
    | {"examples": halve.over_examples(score, range(9)).shuffled(by_content=False)},
    {
        "mixed": {"n": Int(0, 9), "kind": Branch({"plain": {}, "tuned": {"x": Float(0, 1)}})},
        "small": {"n": Int(0, 9)},
    },
    {"random": Random(), "latin": LatinHypercube(), "grid": Grid(), "tree": Tree()},
    {"halving": SuccessiveHalving, "resampling": SuccessiveResampling},
]
CASES = ["-".join(names) for names in itertools.product(*CHOICES)]


def digest(case):
    objective, space, sampler, iteration = map(dict.get, CHOICES, case.split("-"), strict=False)
    options = {"sampler": sampler, "iteration": iteration, "seed": 3, "concurrency": 3, "lookahead": 4}
    result = Sweep(objective, space, Plan.hyperband(9) * 2, direction="maximize", **options).run_sync()
    rows = [
        (e.slot, e.trial_id, e.budget, [None if x is None else round(x, 9) for x in e.point], e.score)
        for e in result.evaluations
    ]
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:16]


@pytest.mark.parametrize("case", CASES)
def test_the_history_is_the_released_one(case):
    assert digest(case) == json.loads(GOLDEN.read_text())[case]
