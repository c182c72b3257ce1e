"""What more objectives cost the default sampler in time, and how good its fronts are with three.

    python benchmarks/search/objectives.py      # about a minute

The objectives are those of DTLZ2 (Deb et al.), whose front is part of a sphere, with noise that falls
with the budget. The hypervolume is the share of the cube up to 1.5 that a front dominates, at best 0.845.
"""

import math
import random
import time

import numpy as np

import halve

SPACE = {f"x{i}": halve.Float(0, 1) for i in range(6)}
GOALS = {
    "one objective": {"direction": {"a": "minimize"}},
    "one, with a limit": {"direction": {"a": "minimize"}, "require": {"b": (None, 0.5)}},
    "two": {"direction": dict.fromkeys("ab", "minimize")},
    "three": {"direction": dict.fromkeys("abc", "minimize")},
}
AUTO = halve.Plan.auto(9, 50 * 9)
CUBE = np.random.default_rng(0).uniform(0, 1.5, (20_000, 1, 3))


def losses(config, budget):
    first, second, *rest = config.values()
    noise = abs(random.Random(repr(config)).gauss(0, 0.1)) * (1 / budget - 1 / 9)
    radius = 1 + sum((x - 0.35) ** 2 for x in rest) + noise
    up, around = first * math.pi / 2, second * math.pi / 2
    flat = radius * math.cos(up)
    return {"a": flat * math.cos(around), "b": flat * math.sin(around), "c": radius * math.sin(up)}


def run(plan, seed, **options):
    """The result, and the CPU milliseconds for each trial."""
    started = time.process_time()
    scheduler = halve.Scheduler(SPACE, plan, seed=seed, **options)
    while job := scheduler.ask():
        scheduler.tell(job, losses(job.config, job.budget))
    result = scheduler.result()
    return result, 1000 * (time.process_time() - started) / len({e.trial_id for e in result.evaluations})


def hypervolume(result):
    front = np.array([[e.metrics[name] for name in "abc"] for e in result.front])
    return (front <= CUBE).all(axis=2).any(axis=1).mean()


def main():
    run(halve.Plan.flat(9), 0, **GOALS["two"])  # for the imports
    flat = halve.Plan.flat(50, budget=9)
    print("| Goal | `Plan.auto`, ms a trial | Flat plan, ms a trial |\n|---|--:|--:|")
    for name, goal in GOALS.items():
        times = (min(run(plan, seed, **goal)[1] for seed in range(3)) for plan in (AUTO, flat))
        print(f"| {name} |", " | ".join(f"{each:.1f}" for each in times), "|", flush=True)
    for name, plan, sampler in (
        ("auto", AUTO, None),
        ("flat", flat, None),
        ("random", flat, halve.samplers.Random()),
    ):
        volumes = [hypervolume(run(plan, seed, sampler=sampler, **GOALS["three"])[0]) for seed in range(5)]
        print(f"Hypervolume of three objectives, {name}: {np.mean(volumes):.3f}")


if __name__ == "__main__":
    main()
