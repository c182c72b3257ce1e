"""Training time as a second objective, or as a hard limit, on the YAHPO surrogates.

    python benchmarks/search/fronts.py YAHPO_FOLDER [--recorded FOLDER] [--suite main] [--seeds 5]

front: the hypervolume of the score and the logarithm of the time, each scaled so that 0 is poor and 1 about
the best. limit: the best scaled score within a time that a quarter of random configs keep to.
Only results at the top budget count. A spend of 1 is one evaluation at the top budget.
"""

import argparse
import functools
import json
import math
import warnings
from pathlib import Path

import numpy as np
from tasks import SUITES, Task, active, at_units, walk

import halve

SPENDS = np.arange(1, 201) / 4
TOTAL = 50


@functools.cache
def times(task):
    """The fastest, the limit, and a slow training time."""
    names = sorted({name for name, _ in walk(task.space)})
    units = np.random.default_rng(0).random((5000, len(names))).tolist()
    configs = [at_units(task.space, dict(zip(names, row, strict=True))) for row in units]
    return np.quantile(task.seconds(configs, task.max_budget), [0.001, 0.25, 0.95]).tolist()


def ours(task, kind, seed, until):
    """The spend, score and time of each result at the top budget."""
    top = task.max_budget
    if kind == "front":
        goal = {"direction": {"score": "maximize", "seconds": "minimize"}}
    else:
        goal = {"direction": "maximize", "require": {"seconds": (None, times(task)[1])}}
    plan = halve.Plan.auto(top, TOTAL * top, incremental=task.continues)
    scheduler = halve.Scheduler(task.space, plan, seed=seed, **goal)
    results = []
    spent = 0
    while (job := scheduler.ask()) is not None and spent < until * top:
        score = task.score(job.config, job.budget)
        seconds = float(task.seconds([job.config], job.budget)[0])
        scheduler.tell(job, {"score": score, "seconds": seconds})
        spent += job.budget - job.previous_budget * task.continues
        if job.budget == top:
            results.append((spent / top, score, seconds))
    return results


def with_optuna(task, kind, seed, until):
    """It can't prune with several objectives, so each trial has the top budget. It is given log seconds."""
    import optuna
    from peers import suggest

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    limit = times(task)[1]
    warnings.simplefilter("ignore", FutureWarning)
    options = {"constraints_func": lambda trial: [trial.user_attrs["excess"]]} if kind == "limit" else {}
    directions = ["maximize"] if kind == "limit" else ["maximize", "minimize"]
    study = optuna.create_study(
        directions=directions, sampler=optuna.samplers.GPSampler(seed=seed, **options)
    )
    results = []
    for spent in range(1, int(until) + 1):
        trial = study.ask()
        config = active(task.space, functools.partial(suggest, trial))
        score = task.truth(config)
        seconds = float(task.seconds([config], task.max_budget)[0])
        trial.set_user_attr("excess", math.log(seconds / limit))
        study.tell(trial, [score, math.log(seconds)][: len(directions)])
        results.append((spent, score, seconds))
    return results


def quality(task, kind, results, known):
    fast, limit, slow = times(task)
    scaled = [((score - known["median"]) / (known["best"] - known["median"]), t) for _, score, t in results]
    if kind == "limit":
        return max([0.0, *(score for score, t in scaled if t <= limit)])
    volume = height = 0.0
    for score, t in sorted(scaled, key=lambda pair: pair[1]):
        if score > height:
            volume += (score - height) * min(max(math.log(slow / t) / math.log(slow / fast), 0), 1)
            height = score
    return volume


def curve(task, kind, runs, known):
    """The mean quality at each of the spends."""
    curves = []
    for run in runs:
        steps = [quality(task, kind, run[:n], known) for n in range(len(run) + 1)]
        curves.append([steps[n] for n in np.searchsorted([row[0] for row in run], SPENDS, side="right")])
    return np.mean(curves, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--suite", choices=SUITES, default="main")
    parser.add_argument("--kinds", nargs="+", choices=["front", "limit"], default=["front", "limit"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--peer-seeds", type=int, default=1)
    parser.add_argument("--until", type=float, default=TOTAL, help="stop our runs at this spend")
    parser.add_argument("--ranges", type=Path, help="a file that keeps each task's median and best score")
    parser.add_argument("--recorded", type=Path, help="a folder of Optuna's runs, which is added to")
    args = parser.parse_args()
    tasks = [Task(args.data, name) for name in SUITES[args.suite]]
    ranges = cached(args.ranges, tasks, Task.score_range)
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    for kind in args.kinds:
        theirs = cached(
            args.recorded and args.recorded / f"optuna-gp-{kind}.json",
            tasks,
            lambda task, kind=kind: [with_optuna(task, kind, seed, TOTAL) for seed in range(args.peer_seeds)],
        )
        mine = {task.name: [ours(task, kind, seed, args.until) for seed in seeds] for task in tasks}
        curves = {
            name: np.mean([curve(task, kind, runs[task.name], ranges[task.name]) for task in tasks], axis=0)
            for name, runs in (("halve", mine), ("Optuna GP", theirs))
        }
        for name, values in curves.items():
            marks = [
                f"{values[int(4 * spend) - 1]:.3f} at {spend}"
                for spend in (5, 10, 12.5, 17, 25, 50)
                if spend <= args.until or name != "halve"
            ]
            print(f"{kind}, {name}: {', '.join(marks)}")
        reached = SPENDS[curves["halve"] >= curves["Optuna GP"][-1]]
        print(
            f"{kind}: the same for {TOTAL / reached[0]:.1f}x less"
            if len(reached)
            else f"{kind}: never the same"
        )


def cached(path, tasks, compute):
    known = json.loads(path.read_text()) if path and path.exists() else {}
    for task in tasks:
        if task.name not in known:
            known[task.name] = compute(task)
            if path:
                path.write_text(json.dumps(known))
    return known


if __name__ == "__main__":
    main()
