"""Long single-budget runs: halve's samplers against BUTChC and Optuna's TPE, on paired seeds.

    python benchmarks/search/long_runs.py [--tuners ...] [--problems ...] [--seeds N] [--cache FOLDER]

Needs `pip install butchc optuna`. TPE takes about a minute a seed; `tree` and `butchc` about a second.
`--cache` keeps the peers' runs, so that they are made once. `--quick` takes under a minute.
"""

import argparse
import statistics
from importlib.metadata import version
from pathlib import Path

from problems import BUILDERS, problem
from scipy.stats import wilcoxon

import halve


def run_halve(sampler, space, objective, n_trials, seed):
    plan = halve.Plan.flat(n_trials)
    scheduler = halve.Scheduler(space, plan, direction="minimize", sampler=sampler, seed=seed)
    while job := scheduler.ask():
        scheduler.tell(job, objective(job.config))
    return scheduler.result().best.config


def run_butchc(space, objective, n_trials, seed):
    from butchc import BUTChC_optimize

    return BUTChC_optimize(space, objective, n_trials, verbose=False, seed=seed, direction="minimize")[
        "best_params"
    ]


def run_tpe(space, objective, n_trials, seed):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(lambda trial: objective(suggest(trial, space)), n_trials)
    return suggest(optuna.trial.FixedTrial(study.best_params), space)


def suggest(trial, space, prefix=""):
    config = {}
    for name, entry in space.items():
        if "values" in entry:
            config[name] = option = trial.suggest_categorical(prefix + name, entry["values"])
            config |= suggest(trial, entry.get("next_level", {}).get(option, {}), f"{prefix}{option}.")
        else:
            draw = trial.suggest_int if entry.get("int") else trial.suggest_float
            config[name] = draw(prefix + name, entry["min"], entry["max"], log=entry.get("log", False))
    return config


TUNERS = {
    "default": lambda *run: run_halve(None, *run),
    "tree": lambda *run: run_halve(halve.samplers.Tree(), *run),
    "butchc": run_butchc,
    "tpe": run_tpe,
}
PEERS = {"butchc": "butchc", "tpe": "optuna"}  # and their packages


def regret(tuner, name, seed, cache=None):
    """The noise-free cost of the config that the tuner ends up with."""
    kept = cache / f"{tuner}-{version(PEERS[tuner])}-{name}-{seed}.txt" if cache and tuner in PEERS else None
    if kept and kept.exists():
        return float(kept.read_text())
    task = problem(name, seed)
    cost = task.cost(TUNERS[tuner](task.space, task.objective(seed), task.n_trials, seed))
    if kept:
        cache.mkdir(parents=True, exist_ok=True)
        kept.write_text(repr(cost))
    return cost


def verdict(ours, theirs):
    """Wilcoxon's signed-rank test, two-sided, at 5%."""
    gains = [their - our for our, their in zip(ours, theirs, strict=True) if our != their]
    if not gains or wilcoxon(gains).pvalue >= 0.05:
        return "tie"
    return "win" if wilcoxon(gains, alternative="greater").pvalue < 0.5 else "loss"


def print_table(regrets, tuners, names):
    pairs = [(ours, peer) for ours in tuners if ours not in PEERS for peer in tuners if peer in PEERS]
    verdicts = {pair: {n: verdict(*(regrets[tuner, n] for tuner in pair)) for n in names} for pair in pairs}
    rows = [["Problem", "Trials", *tuners, *(f"{ours} vs {peer}" for ours, peer in pairs)]]
    rows.append(["---"] * len(rows[0]))
    for name in names:
        medians = [f"{statistics.median(regrets[tuner, name]):.2g}" for tuner in tuners]
        rows.append([name, f"{problem(name, 0).n_trials:,}", *medians, *(verdicts[p][name] for p in pairs)])
    totals = [
        " / ".join(str([*verdicts[p].values()].count(v)) for v in ("win", "tie", "loss")) for p in pairs
    ]
    rows.append(["Wins / ties / losses", "", *[""] * len(tuners), *totals])
    for row in rows:
        print("|", " | ".join(row), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tuners", nargs="+", choices=TUNERS, default=list(TUNERS))
    parser.add_argument("--problems", nargs="+", choices=BUILDERS, default=list(BUILDERS), metavar="NAME")
    parser.add_argument("--seeds", type=int, default=10, help="how many; a verdict needs 6 or more")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--cache", type=Path, help="a folder for the peers' results")
    parser.add_argument("--quick", action="store_true", help="two small problems, 6 seeds")
    args = parser.parse_args()
    if args.quick:
        args.problems, args.seeds = ["quadratic-2", "log-target"], 6
    regrets = {(tuner, name): [] for tuner in args.tuners for name in args.problems}
    for seed in range(args.first_seed, args.first_seed + args.seeds):
        for (tuner, name), runs in regrets.items():
            runs.append(regret(tuner, name, seed, args.cache))
    print(f"Median regret over {args.seeds} paired seeds; lower is better.\n")
    print_table(regrets, args.tuners, args.problems)


if __name__ == "__main__":
    main()
