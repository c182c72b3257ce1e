"""The calls needed to pick a prompt within one point of the best, from the pool in pool.py.

Each tuned method has a grid of settings, and is shown at its cheapest one that succeeds in 95% of the seeds.
halve's recommended plan was chosen on other seeds (10,000 to 10,999). Takes about five minutes.
"""

import argparse
import functools
import warnings
from statistics import fmean

import numpy as np
import optuna
import pool

import halve
from halve import Plan

N_PROMPTS, N_EXAMPLES = 100, 1000


def with_halve(scores, seed, plan, sampler=None):
    """As ``over_examples`` does it: all prompts meet the same examples, and no call is paid for twice."""
    space, reached = {"prompt": list(range(N_PROMPTS))}, np.zeros(N_PROMPTS, int)
    plan = Plan.of(*plan.brackets)  # over examples, `Plan.auto` keeps to its expected course
    scheduler = halve.Scheduler(space, plan, direction="maximize", sampler=sampler, seed=seed)
    while job := scheduler.ask():
        prompt = job.config["prompt"]
        reached[prompt] = max(reached[prompt], job.budget)
        scheduler.tell(job, scores[prompt, : job.budget].mean())
    return scheduler.result().best.config["prompt"], reached.sum()


def with_hyperband(scores, seed, first, factor, top):
    pruner = optuna.pruners.HyperbandPruner(first, top, factor)
    sampler = optuna.samplers.RandomSampler(seed)
    study = optuna.create_study(direction="maximize", pruner=pruner, sampler=sampler, study_name=str(seed))
    rungs = [step for k in range(10) if (step := first * factor**k) < top]  # it prunes nowhere else
    calls = 0
    for row in scores:
        trial = study.ask()
        for step in rungs:
            trial.report(row[:step].mean(), step)
            if trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                calls += step
                break
        else:
            study.tell(trial, row[:top].mean())
            calls += top
    return study.best_trial.number, calls


def with_wilcoxon(scores, seed, threshold, startup, top):
    """Asks the pruner after every ten examples, in a new order for each trial, as Optuna advises."""
    rng, best, calls = np.random.default_rng(seed), 0, top
    steps = np.arange(startup, top, 10)
    for prompt in range(1, N_PROMPTS):
        order = rng.permutation(top)
        own, leader = scores[prompt, order], scores[best, order]
        wins, losses, totals = (np.cumsum(x)[steps - 1].tolist() for x in (own > leader, own < leader, own))
        average = leader.mean()
        for n, won, lost, total in zip(steps.tolist(), wins, losses, totals, strict=True):
            if lost > won and total / n < average and wilcoxon_prunes(threshold, n, won, lost):
                calls += n
                break
        else:
            calls += top
            best = prompt if own.mean() > average else best
    return best, calls


def wilcoxon_prunes(threshold, n, won, lost):
    """The pruner's test, for a trial whose mean is behind. On scores of 0 and 1 only the counts matter."""
    return lost >= losses_to_prune(threshold, n, won)


@functools.cache
def losses_to_prune(threshold, n, won):
    low, high = won + 1, n - won + 1
    while low < high:
        lost = (low + high) // 2
        low, high = (low, lost) if ask_optuna(threshold, n, won, lost) else (lost + 1, high)
    return low


def ask_optuna(threshold, n, won, lost):
    class Study:
        direction = optuna.study.StudyDirection.MAXIMIZE
        best_trial = as_trial([0] * won + [1] * lost + [0] * (n - won - lost))

    return optuna.pruners.WilcoxonPruner(p_threshold=threshold).prune(
        Study, as_trial([1] * won + [0] * (n - won))
    )


def as_trial(values):
    return optuna.trial.create_trial(value=0.0, intermediate_values=dict(enumerate(values)))


def halving(first):
    return Plan.successive_halving(N_PROMPTS, min_budget=first, eta=2, max_budget=N_EXAMPLES)


def methods():
    grid, tops = halve.samplers.Grid(), (500, N_EXAMPLES)
    bind = functools.partial
    return {
        "halve": {"min_budget=25": bind(with_halve, plan=halving(25), sampler=grid)},
        "halve, tuned": {
            f"min_budget={first}": bind(with_halve, plan=halving(first), sampler=grid)
            for first in (15, 20, 25, 30, 40, 50, 60, 80)
        },
        "Optuna Wilcoxon, tuned": {
            f"p={p}, startup {startup}, {top} examples": bind(
                with_wilcoxon, threshold=p, startup=startup, top=top
            )
            for p in (0.02, 0.05, 0.1, 0.2, 0.3)
            for startup in (20, 30, 50, 100)
            for top in tops
        },
        "Optuna Hyperband, tuned": {
            f"min {first}, factor {factor}, {top} examples": bind(
                with_hyperband, first=first, factor=factor, top=top
            )
            for first, factor in ((20, 2), (50, 2), (20, 4), (50, 4), (30, 6), (60, 8))
            for top in tops
        },
        "Exhaustive": {"": lambda scores, seed: (scores.sum(axis=1).argmax(), scores.size)},
    }


def general_plans():
    plans = {
        f"Plan.auto(1000, {total}, incremental=True)": Plan.auto(N_EXAMPLES, total, incremental=True)
        for total in (10_000, 25_000)
    }
    plans["Plan.hyperband(1000)"] = Plan.hyperband(N_EXAMPLES)
    plans["The recommended plan"] = halving(25)
    return {
        f"`{name}`": {"default sampler": functools.partial(with_halve, plan=plan)}
        for name, plan in plans.items()
    }


def measure(method, pools):
    picks = [(scores, *method(scores, seed)) for seed, scores in enumerate(pools)]
    return fmean(calls for *_, calls in picks), fmean(pool.is_within_a_point(s, pick) for s, pick, _ in picks)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="5 seeds")
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--close", action="store_true", help="the harder pool, whose prompts differ less")
    parser.add_argument("--general", action="store_true", help="Plan.auto and Plan.hyperband instead")
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    spread = pool.CLOSE_SPREAD if options.close else pool.SPREAD
    pools = [pool.draw(seed, spread) for seed in range(5 if options.quick else options.seeds)]
    print("| Method | Setting | Calls | Within a point |\n|---|---|--:|--:|")
    for name, settings in (general_plans() if options.general else methods()).items():
        rows = [(*measure(method, pools), setting) for setting, method in settings.items()]
        calls, share, setting = min(rows, key=lambda row: (-min(row[1], 0.95), row[0]))
        print(f"| {name} | {setting} | {calls:,.0f} | {share:.1%} |", flush=True)


if __name__ == "__main__":
    main()
