"""The calls that a race needs to pick a prompt within one point of the best, from the pools in pool.py.

The race's constants were chosen on other seeds (10,000 and up). Each table takes a few minutes.
"""

import argparse
import itertools
from typing import NamedTuple

import numpy as np
import picking
import pool

import halve
from halve._scheduling.race.decision import budgets_for, decide

POOLS = {"main": pool.MAIN, "hard": pool.HARD, "held-out": pool.HELD_OUT}
BANDS = (0, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95)


class Race(NamedTuple):
    calls: np.ndarray  # by prompt
    evaluations: int
    claims: list[tuple[float, bool]]  # after each round: the confidence, and whether the leader was good


def race(scores, prices=None, confidence=0.95, width=64):
    n_prompts, n_examples = scores.shape
    rungs = np.array(budgets_for(n_prompts, n_examples, width, np.inf))
    reached, evaluations, claims = np.full(n_prompts, rungs[0]), n_prompts, []
    is_good = pool.within_a_point(scores)
    while True:
        decision = decide(
            [row[:n] for row, n in zip(scores, reached.tolist(), strict=True)],
            prices,
            rungs=rungs,
            tolerance=0.01,
            confidence=confidence,
            width=width,
        )
        claims.append((decision.confidence, is_good[decision.leader]))
        if not decision.budgets:
            return Race(reached, evaluations, claims)
        reached[list(decision.budgets)] = list(decision.budgets.values())
        evaluations += len(decision.budgets)


def draws(kind, options):
    return (pool.draw(kind, seed, options.prompts) for seed in range(options.seeds))


def header(*names):
    print("|", " | ".join(names), "|\n|---|" + "--:|" * (len(names) - 1))


def races(kinds, options):
    header("Pool", "Calls", "Good picks", "Stated", "Rounds", "Evaluations")
    everything = {}
    for kind in [*kinds, "All"]:
        if kind == "All":
            runs = list(itertools.chain(*everything.values()))
        else:
            runs = [race(s, None, options.confidence, options.width) for s in draws(kind, options)]
            everything[kind] = runs
        calls, stated, good, rounds, evaluations = np.mean(
            [(run.calls.sum(), *run.claims[-1], len(run.claims), run.evaluations) for run in runs], axis=0
        )
        print(
            f"| {kind} | {calls:,.0f} | {good:.1%} | {stated:.1%} | {rounds:.0f} | {evaluations:,.0f} |",
            flush=True,
        )
    print("\nIf stopped after a round: good leaders, and the mean stated confidence, by band of that.\n")
    header("Pool", *(f"{low:.0%} to {high:.0%}" for low, high in itertools.pairwise(BANDS)))
    for kind, runs in [*everything.items(), ("All", itertools.chain(*everything.values()))]:
        print(f"| {kind} |", " | ".join(calibration(runs)), "|")


def plans(kinds, options):
    """Whole sweeps, as a user runs them."""
    n = options.prompts
    named = {
        "Plan.race(1000)": halve.Plan.race(1000),
        f"Plan.auto(1000, {100 * n})": halve.Plan.auto(1000, 100 * n),
        "Halving from 25 examples": halve.Plan.successive_halving(n, min_budget=25, eta=2, max_budget=1000),
    }
    header("Pool", *named)
    for kind in kinds:
        runs = [[swept(scores, plan) for plan in named.values()] for scores in draws(kind, options)]
        cells = (f"{calls:,.0f}, {good:.0%}" for calls, good in np.mean(runs, axis=0))
        print(f"| {kind} |", " | ".join(cells), "|", flush=True)


def swept(scores, plan):
    async def score_one(config, example):
        return float(scores[config["prompt"], example])

    objective = halve.over_examples(score_one, range(scores.shape[1]))
    options = {"direction": "maximize", "sampler": halve.samplers.Grid()}
    result = halve.Sweep(objective, {"prompt": range(len(scores))}, plan, **options).run_sync()
    return sum(map(len, result.example_scores.values())), pool.within_a_point(scores)[
        result.best.config["prompt"]
    ]


def calibration(runs):
    stated, good = np.array([claim for run in runs for claim in run.claims]).T
    for low, high in itertools.pairwise(BANDS):
        band = (low <= stated) & (stated < high)
        yield f"{good[band].mean():.0%} ({stated[band].mean():.0%})" if band.any() else ""


def priced(kinds, options):
    """A call costs 1, 5 or 25, whatever the prompt's quality."""
    header("Pool", "Cost, prices unknown", "Good picks", "Cost, prices known", "Good picks")
    prices = np.resize([1, 5, 25], options.prompts)
    for kind in kinds:
        cells = []
        for known in (None, prices):
            runs = [race(scores, known, options.confidence, options.width) for scores in draws(kind, options)]
            cost, good = np.mean([((run.calls * prices).sum(), run.claims[-1][1]) for run in runs], axis=0)
            cells.append(f"{cost:,.0f} | {good:.1%}")
        print(f"| {kind} |", " | ".join(cells), "|", flush=True)


def wilcoxon(kinds, options):
    """Optuna's pruner, at the cheapest setting that is good enough on each pool, and at one for all pools."""
    header("Pool", "Own setting", "Calls", "Good picks", "Common setting", "Calls", "Good picks")
    settings = list(
        itertools.product((0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4), (20, 30, 50, 70, 100, 150))
    )
    tops = (300, 500, 1000)
    names = [f"p={p}, startup {startup}, {top} examples" for top in tops for p, startup in settings]

    def measure(seed, scores):
        is_good = pool.within_a_point(scores)
        studies = [picking.Wilcoxon(scores, seed, top) for top in tops]
        picks = [study.run(*setting) for study in studies for setting in settings]
        return [(calls, is_good[pick]) for pick, calls in picks]

    def cheapest(calls, good):
        return np.lexsort((calls, -np.minimum(good, options.confidence)))[0]

    results = [
        np.mean([measure(*draw) for draw in enumerate(draws(kind, options))], axis=0) for kind in kinds
    ]
    calls, good = np.moveaxis(results, 2, 0)  # by pool and setting
    common = cheapest(calls.mean(axis=0), good.min(axis=0))
    for kind, own_calls, own_good in zip(kinds, calls, good, strict=True):
        chosen = cheapest(own_calls, own_good), common
        print(f"| {kind} |", *(f"{names[i]} | {own_calls[i]:,.0f} | {own_good[i]:.1%} |" for i in chosen))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", choices=TABLES, default="races")
    parser.add_argument("--pools", choices=POOLS, default="main")
    parser.add_argument("--quick", action="store_true", help="2 seeds")
    parser.add_argument("--seeds", type=int, default=400)
    parser.add_argument("--prompts", type=int, default=100)
    parser.add_argument("--confidence", type=float, default=0.95)
    parser.add_argument("--width", type=int, default=64, help="the fewest calls in a round")
    options = parser.parse_args()
    if options.quick:
        options.seeds = 2
    TABLES[options.table](POOLS[options.pools], options)


TABLES = {"races": races, "plans": plans, "prices": priced, "wilcoxon": wilcoxon}

if __name__ == "__main__":
    main()
