"""The engine's cost per evaluation through each interface, on sweeps of awkward shapes.

    python benchmarks/speed/shapes.py [--quick]     # about 2 minutes; --quick, under one

Figures are CPU microseconds per evaluation, with an instant objective and a random sampler.
"""

import argparse
import tempfile
import time
from pathlib import Path

import anyio
import attrs

import halve
from halve import Branch, Float, Int, Plan


def floats(n):
    return {f"x{i}": Float(0, 1) for i in range(n)}


def deep(depth):
    space = floats(1)
    for level in range(depth):
        space = {f"b{level}": Branch({"left": space, "right": space} if level < 6 else {"only": space})}
    return space


def shapes(n):
    """name: (space, plan, concurrency)"""
    yield "a small sweep (69 evaluations)", floats(8), Plan.hyperband(27), 4
    yield "8 parameters", floats(8), Plan.hyperband(81) * (n // 206), 4
    yield "200 parameters", floats(200), Plan.hyperband(81) * (n // 2060), 4
    yield "branches 30 deep", deep(30), Plan.hyperband(81) * (n // 2060), 4
    prompts = [f"{i} " + "prompt " * 1430 for i in range(100)]
    yield "100 prompts of 10 KB", floats(1) | {"prompt": prompts}, Plan.hyperband(81) * (n // 206), 4
    yield "a discrete space, used up", {"a": Int(1, 100), "b": Int(1, n // 200)}, Plan.flat(n), 4
    yield "one huge round", floats(8), Plan.of([(n, 1), (n // 3, 3)]), 4
    yield "thousands of brackets", floats(8), Plan.of([(3, 1), (1, 3)]) * (n // 4), 4
    yield "concurrency 1,000", floats(8), Plan.hyperband(81) * (n // 206), 1000


def score(config, budget):
    return config.get("x0", 0.5)


async def objective(config, budget):
    return score(config, budget)


def ask_and_tell(sweep):
    scheduler = halve.Scheduler(sweep.space, sweep.plan, direction="maximize", sampler=sweep.sampler)
    while job := scheduler.ask():
        scheduler.tell(job, score(job.config, job.budget))


async def watch(sweep):
    async with sweep.events() as events:
        async for _ in events:
            pass


INTERFACES = {
    "`Scheduler`": lambda sweep, path: ask_and_tell(sweep),
    "`run_sync`": lambda sweep, path: sweep.run_sync(),
    "on trio": lambda sweep, path: anyio.run(sweep.run, backend="trio"),
    "in threads": lambda sweep, path: attrs.evolve(sweep, objective=score).run_sync(),
    "`events()`": lambda sweep, path: anyio.run(watch, sweep),
    "journaled": lambda sweep, path: attrs.evolve(sweep, checkpoint=path).run_sync(),
    "`load`": lambda sweep, path: halve.load(path),
    "resume": lambda sweep, path: attrs.evolve(sweep, checkpoint=path).run_sync(),
}


def timed(space, plan, concurrency):
    sampler = halve.samplers.Random()
    sweep = halve.Sweep(
        objective, space, plan, direction="maximize", sampler=sampler, concurrency=concurrency, progress=False
    )
    with tempfile.TemporaryDirectory() as scratch:
        for interface in INTERFACES.values():
            start = time.process_time()
            interface(sweep, Path(scratch, "sweep.jsonl"))
            yield f"{(time.process_time() - start) / plan.n_evaluations * 1e6:.0f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true")
    size = 6_000 if parser.parse_args().quick else 50_000
    list(timed(floats(2), Plan.hyperband(9), 2))  # imports
    print("| | " + " | ".join(INTERFACES) + " |\n|---|" + "--:|" * len(INTERFACES))
    for name, *shape in shapes(size):
        print(f"| {name} | " + " | ".join(timed(*shape)) + " |", flush=True)
