"""The sweeps that test_kills.py kills: ``python killed_sweeps.py KIND ENTRY``, in a folder of their own.

Each call notes what it is for in the file ``calls``, as it begins.
"""

import random
import sys
import time

import anyio

import halve
from halve import Float, Int, Plan
from halve.samplers import Tree

SPACE = {"x": Float(0, 1), "n": Int(1, 9)}
PLAN = Plan.hyperband(9) * 2


def note(*words):
    with open("calls", "a") as file:
        file.write(" ".join(map(str, words)) + "\n")


def delay():
    return random.uniform(0, 0.008)


async def function(config, budget):
    note(*config.values(), budget)
    await anyio.sleep(delay())
    return {"score": config["x"] + config["n"] / budget, "size": config["n"] + config["x"]}


async def generator(config):
    note(*config.values())
    for step in range(1, 99):
        await anyio.sleep(delay() / 2)
        yield config["x"] + config["n"] / step


def reporting(config, trial):
    note(*config.values())
    total = float((trial.load_dir / "total").read_text()) if trial.load_dir else 0.0
    for step in range(trial.previous_budget, trial.max_budget):
        time.sleep(delay() / 2)
        total += config["x"] + config["n"] % (step + 1)
        (trial.save_dir / "total").write_text(str(total))
        trial.report(total)


async def seeded(config, budget, trial):
    note(trial.id)
    await anyio.sleep(delay())
    return config["x"] + trial.seed % 7


async def score_one(config, example):
    note(config["x"], example)
    await anyio.sleep(delay())
    return random.Random(f"{config['x']} {example}").random() < 0.5 + config["x"] / 20


async def unnoted(config, budget):
    return config["x"]


def sweep(objective, space=SPACE, plan=PLAN, **options):
    options = {"direction": "maximize", "sampler": Tree(), "checkpoint": "sweep.jsonl", **options}
    return halve.Sweep(objective, space, plan, concurrency=4, **options)


def race():
    return sweep(halve.over_examples(score_one, range(30)), {"x": Int(0, 4)}, Plan.race(30))


def front():
    return sweep(function, direction={"score": "maximize", "size": "minimize"}, require={"size": (None, 8)})


SWEEPS = {
    "function": lambda: sweep(function, plan=Plan.auto(9, 120), sampler=None),
    "front": front,
    "open-ended": lambda: sweep(function, {"x": Int(0, 9), "n": Int(1, 5)}, Plan.flat()),
    "generator": lambda: sweep(generator),
    "reporting": lambda: sweep(reporting),
    "race": race,
    "confirmation": lambda: sweep(seeded),
    "command": lambda: sweep(
        halve.Command(["sh", "round.sh", "{x}", "{n}", "{budget}"], score=r"score=(\S+)")
    ),
}


def main(kind, entry):
    chosen = SWEEPS[kind]()
    run, run_sync, arguments = chosen.run, chosen.run_sync, ()
    if kind == "confirmation":
        result = sweep(unnoted, plan=Plan.flat(9), checkpoint=None).run_sync()
        run, run_sync, arguments = chosen.confirm, chosen.confirm_sync, (result, 5, 9)
    run_sync(*arguments) if entry == "sync" else anyio.run(run, *arguments, backend=entry)


if __name__ == "__main__":
    main(*sys.argv[1:])
