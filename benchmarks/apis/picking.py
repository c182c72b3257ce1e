"""The calls needed to pick a prompt within one point of the best, from a pool in pool.py.

Each tuned method has a grid of settings, and is shown at its cheapest one that succeeds in 95% of the seeds.
halve's fixed plan was chosen on other seeds (10,000 to 10,999). Takes about five minutes.
"""

import argparse
import functools
import warnings
from statistics import fmean

import numpy as np
import optuna
import pool
from scipy.special import ndtr

import halve
from halve import Plan

N_PROMPTS, N_EXAMPLES = 100, 1000

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)


def with_halve(scores, seed, plan, sampler=None):
    """As ``over_examples`` does it: all prompts meet the same examples, and no call is paid for twice."""
    space, reached = {"prompt": list(range(N_PROMPTS))}, np.zeros(N_PROMPTS, int)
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


class Wilcoxon:
    """Asks the pruner after every ten examples, in a new order for each trial, as Optuna advises.

    The pruner takes too long for a grid of settings, so its test is computed here, and checked against it.
    """

    def __init__(self, scores, seed, top):
        rng = np.random.default_rng(seed)
        self.scores = scores[:, :top]
        self.orders = [None, *(rng.permutation(top) for _ in scores[1:])]
        self.means = self.scores.mean(axis=1)
        self.p_values = functools.cache(self._p_values)
        self._check(prompt=1, best=0, n=10 * (2 + seed % 20))

    def run(self, threshold, startup):
        top = self.scores.shape[1]
        best, calls = 0, top
        for prompt in range(1, len(self.scores)):
            (stops,) = (self.p_values(prompt, best)[startup // 10 - 1 :] < threshold).nonzero()
            calls += startup + 10 * stops[0] if len(stops) else top
            if not len(stops) and self.means[prompt] > self.means[best]:
                best = prompt
        return best, calls

    def _p_values(self, prompt, best):
        """After 10, 20, ... examples. It is 1 unless the trial's mean is behind, as the pruner requires."""
        own, leader = self.scores[[prompt, best]][:, self.orders[prompt]]
        n = np.arange(10, len(own) + 1, 10)
        sizes, size = np.unique(abs(own - leader), return_inverse=True)
        cells = np.arange(len(own)) // 10 * len(sizes) + size
        ties, signs = (
            np.bincount(cells, weights, len(n) * len(sizes)).reshape(len(n), -1).cumsum(axis=0)
            for weights in (None, np.sign(own - leader))
        )
        ranks = ties.cumsum(axis=1) - (ties - 1) / 2
        z = (signs * ranks).sum(axis=1) / np.sqrt((ties * ranks**2).sum(axis=1))
        return np.where(own.cumsum()[n - 1] / n < self.means[best], ndtr(z), 1)[:-1]

    def _check(self, prompt, best, n):
        own, leader = self.scores[[prompt, best]][:, self.orders[prompt]].tolist()

        class Study:
            direction = optuna.study.StudyDirection.MAXIMIZE
            best_trial = as_trial(leader)

        p = self.p_values(prompt, best)[n // 10 - 1]
        if 1e-9 < p < 0.5:
            pruners = [optuna.pruners.WilcoxonPruner(p_threshold=p * factor) for factor in (0.999, 1.001)]
            assert [pruner.prune(Study, as_trial(own[:n])) for pruner in pruners] == [False, True]


def with_wilcoxon(scores, seed, threshold, startup, top):
    return Wilcoxon(scores, seed, top).run(threshold, startup)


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


def measure(method, pools):
    picks = [(scores, *method(scores, seed)) for seed, scores in enumerate(pools)]
    return fmean(calls for *_, calls in picks), fmean(pool.within_a_point(s)[pick] for s, pick, _ in picks)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="5 seeds")
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--close", action="store_true", help="the harder pool, whose prompts differ less")
    options = parser.parse_args()
    kind = "close" if options.close else "spread"
    pools = [pool.draw(kind, seed) for seed in range(5 if options.quick else options.seeds)]
    print("| Method | Setting | Calls | Within a point |\n|---|---|--:|--:|")
    for name, settings in methods().items():
        rows = [(*measure(method, pools), setting) for setting, method in settings.items()]
        calls, share, setting = min(rows, key=lambda row: (-min(row[1], 0.95), row[0]))
        print(f"| {name} | {setting} | {calls:,.0f} | {share:.1%} |", flush=True)


if __name__ == "__main__":
    main()
