"""The sweeps whose checkpoints are in tests/journal/format_2. Run them in virtual time.

Each has a ``version``, so that it resumes whatever becomes of this file's text, its name or the interpreter.
"""

import math
import shutil
from pathlib import Path

import anyio
import attrs
from support.virtual_time import run_virtual

import halve
from halve import Branch, Choice, Float, Int, Plan
from halve._cli.sweep_file import SweepFile
from halve.iteration import SuccessiveResampling
from halve.samplers import Grid, Random, Tree

SAMPLES = Path(__file__).parents[1] / "journal" / "format_2"
SPACE = {"x": Float(0, 1), "n": Int(1, 4)}
PROMPTS = {
    "plain": "Answer the question.",
    "kind": "Please answer this.",
    "slow": "Think it over, then answer.",
}
LITERALS = [(1, 2), {3}, frozenset([4]), {5: 6}, math.inf, 2**70, b"\0", 1j, max, None]


async def train(config, budget, trial):
    done = int((trial.load_dir / "epochs").read_text()) if trial.load_dir else 0
    await anyio.sleep(1)
    (trial.save_dir / "epochs").write_text(str(budget))
    return {"score": config["x"] * budget, "from": done}


async def steps(config):
    for step in range(1, 3 if config["n"] == 4 else 99):
        await anyio.sleep(1)
        yield {"score": math.nan if step == 3 else config["x"] + step % config["n"], "cost": 0.5}


async def trade_off(config, budget):
    await anyio.sleep(1)
    return {"accuracy": config["n"] % 5 + budget, "size": config["n"], "seconds": config["n"] * budget}


async def picky(config, budget):
    await anyio.sleep(1)
    return config["x"] * budget / (config["n"] != 2)


async def noisy(config):
    await anyio.sleep(1)
    return {"score": config["n"] + halve.current_trial().seed % 3, "literals": LITERALS}


async def position(config):
    await anyio.sleep(1)
    return config["x"]


async def answer(config, example):
    await anyio.sleep(1)
    return {"score": len(config["prompt"]) * example % 7 / (example != 5), "cost": 0.25}


def highest(rows):
    return max(row.score for row in rows)


def clauses():
    import ConfigSpace as CS

    space = CS.ConfigurationSpace({"x": CS.Float("x", (0, 1), distribution=CS.Beta(2, 3)), "n": (1, 4)})
    space.add(extra := CS.Categorical("extra", ["a", "b"]))
    space.add(CS.GreaterThanCondition(extra, space["x"], 0.3))
    space.add(CS.ForbiddenEqualsClause(space["n"], 4))
    return space


def definition(name, folder):
    """The objective, the space and the plan, with any options."""
    prompts = {"prompt": Choice(PROMPTS)}
    match name:
        case "auto":
            space = {
                "x": Float(0.01, 1, log=True, prior={"mean": 0.3, "std": 0.2}, prior_strength=5),
                "opt": {"kind": Branch({"adam": {}, "sgd": {"steps": Int(2, 8, step=2)}})},
                "scaler": Choice({"z": object(), "none": None}),
            }
            first = [{"x": 0.5, "opt": {"kind": "adam"}, "scaler": "z"}]
            plan = Plan.auto(4, 40, incremental=True) + Plan.flat(2, budget=4)
            return train, space, plan, {"initial_configs": first, "sampler": None}
        case "steps":
            options = {"score_from": "best", "iteration": SuccessiveResampling, "lookahead": 2, "seed": 7}
            return steps, SPACE, Plan.of([(4, 1), (3, 4)]) * 2, options
        case "front":
            goal = {
                "direction": {"accuracy": "maximize", "size": "minimize"},
                "require": {"seconds": (None, 36)},
            }
            return trade_off, {"n": Int(1, 14)}, Plan.auto(4), {**goal, "sampler": Tree()}
        case "failures":
            return picky, SPACE, Plan.of([(4, 1), (2, 3)]) * 2, {"direction": "minimize"}
        case "race":
            return halve.over_examples(answer, range(8), on_error=0), prompts, Plan.race(8, tolerance=0.1), {}
        case "reused":
            options = {"warm_start": halve.load(folder / "race.jsonl"), "sampler": Tree()}
            return halve.over_examples(answer, range(1, 10), on_error=0), prompts, Plan.auto(9, 60), options
        case "aggregate":
            examples = halve.over_examples(answer, range(4), aggregate=highest)
            options = {"warm_start": halve.load(folder / "race.jsonl"), "sampler": Grid()}
            return examples, prompts, Plan.of([(4, 2), (1, 4)]), options
        case "confirmed" | "confirmation":
            return noisy, {"n": Int(1, 4), "v": LITERALS}, Plan.flat(4), {}
        case "command":
            command = halve.Command(
                ["sh", "-c", "echo loss=$0$1", "{n}", "{budget}", "{x}"], score=r"loss=(\S+)"
            )
            return command, SPACE, Plan.of([(3, 1), (1, 3)]), {}
        case "secrets":
            space = {
                "x": Float(0, 1),
                "password": ["first", "second"],
                "api_key": Choice({"main": "a1B2" * 9}),
            }
            return position, space, Plan.flat(3), {}
        case "clauses":
            return position, clauses(), Plan.flat(4), {}


def sweep(name, folder):
    options = {"checkpoint": folder / f"{name.replace('confirmation', 'confirmed')}.jsonl", "version": 1}
    if name == "sweep_file":
        return attrs.evolve(SweepFile(str(folder / "sweep_file.yaml")).sweep(), **options)
    *parts, own = definition(name, folder)
    return halve.Sweep(*parts, **{"direction": "maximize", "sampler": Random(), **options, **own})


def journal(name, folder):
    return (
        next(folder.glob("confirmed.confirm-*.jsonl")) if name == "confirmation" else folder / f"{name}.jsonl"
    )


def resumer(name, folder):
    """A function that runs the sample's sweep to its end."""
    chosen = sweep(name, folder)
    if name == "confirmation":
        result = halve.load(SAMPLES / "confirmed.jsonl")
        return lambda: run_virtual("asyncio", chosen.confirm, result, 2, 3)
    return lambda: run_virtual("asyncio", chosen.run)


def copied(folder):
    return shutil.copytree(SAMPLES, folder / "samples")
