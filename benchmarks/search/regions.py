"""Regret and CPU time for each trial where `valid`, or forbidden clauses, rule out part of the space.

    python benchmarks/search/regions.py [--seeds 10]

Needs ConfigSpace. Takes about half a minute.
"""

import argparse
import random
import statistics
import time

import ConfigSpace as CS

import halve
from halve.samplers import Random, Tree

WEIGHTS = {name: halve.Float(0, 1) for name in "abcd"}
SAMPLERS = {"default": None, "Tree": Tree(), "Random": Random()}


def weights(most):
    """Four weights that add up to at most ``most``. The best, on that edge, have a loss of 0."""

    def loss(config):
        aims = zip("abcd", (0.5, 0.4, 0.3, 0.2), strict=True)
        return sum((config[name] / most - aim) ** 2 for name, aim in aims) - 0.04

    return WEIGHTS, lambda config: sum(config.values()) <= most, loss


def pipeline():
    """As large as auto-sklearn's space: 152 parameters under two choices, and 79 forbidden clauses."""
    cs = CS.ConfigurationSpace({step: [f"{step}{i}" for i in range(15)] for step in ("model", "features")})
    parts = []
    for parent in list(cs.values()):
        for option in parent.choices:
            for number in range(5):
                child = CS.Float(f"{option}:{number}", (0, 1))
                parts += child, CS.EqualsCondition(child, parent, option)
    pairs = [(m, f) for m in cs["model"].choices[1:] for f in cs["features"].choices]
    for model, features in random.Random(0).sample(pairs, 79):
        both = (
            CS.ForbiddenEqualsClause(cs["model"], model),
            CS.ForbiddenEqualsClause(cs["features"], features),
        )
        parts.append(CS.ForbiddenAndConjunction(*both))
    cs.add(parts)
    return cs, None, lambda config: sum((v - 0.3) ** 2 for v in config.values() if isinstance(v, float))


def measure(space, valid, loss, sampler, seed, n_trials=40):
    start = time.process_time()
    plan = halve.Plan.flat(n_trials)
    scheduler = halve.Scheduler(space, plan, direction="minimize", sampler=sampler, seed=seed, valid=valid)
    while job := scheduler.ask():
        scheduler.tell(job, loss(job.config))
    return scheduler.result().best.score, (time.process_time() - start) / n_trials


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=10)
    seeds = range(parser.parse_args().seeds)
    problems = {
        "1 in 24 valid": weights(1),
        "1 in 10,000 valid": weights((24 / 10_000) ** 0.25),
        "79 forbidden clauses": pipeline(),
    }
    print("| Problem |", " | ".join(SAMPLERS), "|")
    for name, problem in problems.items():
        cells = []
        for sampler in SAMPLERS.values():
            regrets, seconds = zip(*(measure(*problem, sampler, seed) for seed in seeds), strict=True)
            cells.append(f"{statistics.median(regrets):.2g} in {1000 * statistics.median(seconds):.2g} ms")
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
