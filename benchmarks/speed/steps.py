"""What a step's report costs, beside Optuna's, and what starting a command adds to ``subprocess.run``.

    python benchmarks/speed/steps.py        # about 20 seconds

Every sweep has a checkpoint. A report's time is the whole sweep's, less that of one with a single step.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import anyio
import optuna

import halve
from halve.executors import Processes

SPACE = {"x": halve.Float(0, 1)}
STEPS = 20_000
SCRIPT = "import sys, halve\nfor _ in range(int(sys.argv[1])): halve.current_trial().report(0.5)"


def seconds(function):
    times = []
    for _ in range(3):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return median(times)


def run(objective, plan, watched=False, **options):
    with tempfile.TemporaryDirectory() as folder:
        options |= {"checkpoint": Path(folder, "sweep.jsonl"), "sampler": halve.samplers.Random()}
        sweep = halve.Sweep(objective, SPACE, plan, direction="maximize", progress=False, **options)
        anyio.run(watch, sweep) if watched else sweep.run_sync()


async def watch(sweep):
    async with sweep.events() as events:
        async for _ in events:
            pass


def reporting(config, trial):
    for _ in range(trial.max_budget):
        trial.report(config["x"])


def per_report(objective=lambda steps: reporting, **options):
    def sweep_of(steps):
        return seconds(lambda: run(objective(steps), halve.Plan.of([(1, 1), (1, steps)]), **options))

    return (sweep_of(STEPS + 2) - sweep_of(2)) / STEPS


def per_optuna_report(steps=100, trials=20):
    """In memory, and on short trials, since its cost grows with both."""
    inside = 0.0

    def objective(trial):
        nonlocal inside
        x = trial.suggest_float("x", 0, 1)
        started = time.perf_counter()
        for step in range(steps):
            trial.report(x, step)
            trial.should_prune()
        inside += time.perf_counter() - started
        return x

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    optuna.create_study(pruner=optuna.pruners.SuccessiveHalvingPruner()).optimize(objective, trials)
    return inside / steps / trials


def per_command(count=200):
    argv = ["echo", "score=1", "{x}"]
    bare = seconds(lambda: [subprocess.run(argv, capture_output=True) for _ in range(count)])
    ours = seconds(lambda: run(halve.Command(argv, score=r"score=(\S+)"), halve.Plan.flat(count)))
    return bare / count, ours / count


if __name__ == "__main__":
    for name, cost in {
        "in this process": per_report(),
        "in this process, with events": per_report(watched=True),
        "from a worker process": per_report(executor=Processes()),
        "from a worker process, with events": per_report(executor=Processes(), watched=True),
        "from a script": per_report(lambda n: halve.Command([sys.executable, "-c", SCRIPT, str(n), "{x}"])),
        "Optuna's report and should_prune": per_optuna_report(),
    }.items():
        print(f"A report {name}: {cost * 1e6:.1f} µs")
    bare, ours = per_command()
    print(f"A command: {ours * 1e3:.2f} ms, against {bare * 1e3:.2f} ms for subprocess.run")
