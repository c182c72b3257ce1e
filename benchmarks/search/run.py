"""Every search figure: regret by spend and by the clock, warm starts, long runs and time per proposal.

    python benchmarks/search/run.py YAHPO_FOLDER [--parts ...] [--seeds N] [--cache FOLDER] [--plot FILE]

Needs `pip install onnxruntime optuna torch greenlet flaml butchc lightgbm matplotlib`, and the folders
`lcbench` and `rbv2_xgboost` of https://github.com/slds-lmu/yahpo_data. Expect hours on one core, nearly all
of it Optuna's; `--quick` takes about three minutes. `--cache` keeps every run: after a change to halve,
delete its `halve-*` folders.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import proposal_time
import warm_starts
from boosting import DATA
from peers import PEERS
from runs import HORIZONS, TIMES, Runs, at, mean, print_table, time_to, with_interval
from synthetic import FAMILIES
from tasks import SUITES

MAIN, SPENDS = SUITES["main"], (5, 10, 25, 50)
FAMILY_TASKS = {
    "LCBench": [name for name in MAIN if name.startswith("lcbench")],
    "XGBoost": [name for name in MAIN if name.startswith("rbv2")],
}
OTHER_TASKS = {name: tasks for name, tasks in SUITES.items() if name != "main"} | {
    f"synthetic, {family}": [f"{family}/10", f"{family}/11"] for family in FAMILIES
}


def saving(ours, theirs):
    return 50 / time_to(ours, at(theirs, 50))


def spend(runs, args):
    curves = {tuner: runs.curves(tuner, args.tasks, args.seeds) for tuner in ("halve", *args.peers)}
    for path in sorted(args.recorded.glob("*.json")) if args.recorded else ():
        recorded = json.loads(path.read_text())
        curves.setdefault(
            path.stem, np.array([[runs.regret(n, run) for run in recorded[n]] for n in args.tasks])
        )
    curves = dict(sorted(curves.items(), key=lambda item: at(item[1], 50)))
    rows = [
        [tuner, c.shape[1], *(f"{at(c, t):.3f}" for t in SPENDS[:-1]), with_interval(lambda c: at(c, 50), c)]
        for tuner, c in curves.items()
    ]
    print_table("Regret by spend, main tasks", ["Tuner", "Seeds", *SPENDS], rows)
    strongest = next(tuner for tuner in curves if tuner != "halve")
    print(f"\nSaving over {strongest}: {with_interval(saving, curves['halve'], curves[strongest], digits=1)}")
    if args.plot:
        plot(dict(list(curves.items())[:5]), args.plot)


def families(runs, args):
    rows = []
    for group, n_seeds in ((FAMILY_TASKS, args.seeds), (OTHER_TASKS, args.other_seeds)):
        for family, names in group.items():
            ours, theirs = (runs.curves(tuner, names, n_seeds) for tuner in ("halve", "optuna-gp"))
            regrets = (f"{at(ours, t):.3f} / {at(theirs, t):.3f}" for t in SPENDS)
            rows.append(
                [family, f"{len(names)} x {n_seeds}", *regrets, with_interval(saving, ours, theirs, digits=1)]
            )
    print_table("Regret by spend, halve / optuna-gp", ["Family", "Tasks x seeds", *SPENDS, "Saving"], rows)


def clock(runs, args):
    rows = []
    for suite, workers in args.clocks:
        names = args.tasks if suite == "main" else SUITES[suite]
        horizon = HORIZONS[workers]
        seeds = dict.fromkeys(("flaml", "optuna-gp"), args.other_seeds) | {"halve-open-ended": args.seeds}
        seeds |= {"halve-reproducible": args.seeds} if workers == 8 else {}
        curves = {tuner: runs.curves(tuner, names, n, workers) for tuner, n in seeds.items()}
        goal = min(at(curves[peer], horizon) for peer in PEERS if peer in curves)
        for tuner, c in curves.items():
            regrets = (f"{at(c, horizon * share):.3f}" for share in (0.25, 0.5, 1))
            sooner = with_interval(lambda c, h=horizon, g=goal: h / time_to(c, g), c, digits=1)
            busy = f"{runs.busy(tuner, names, seeds[tuner], workers):.0%}"
            rows.append([suite, workers, tuner, seeds[tuner], *regrets, busy, sooner * (tuner not in PEERS)])
    header = ["Tasks", "Workers", "Tuner", "Seeds", "1/4", "1/2", "End", "Busy", "Sooner"]
    print_table("Regret by the clock", header, rows)


def boosting(runs, args):
    names = [f"boosting/{data}" for data in DATA]
    seeds = {"halve": args.seeds, "optuna-tpe": args.other_seeds, "optuna-gp": args.other_seeds}
    rows = [
        [
            tuner,
            n,
            *(with_interval(lambda c, t=t: at(c, t), runs.curves(tuner, names, n)) for t in SPENDS[1:]),
        ]
        for tuner, n in seeds.items()
    ]
    print_table("Regret by spend, boosting", ["Tuner", "Seeds", *SPENDS[1:]], rows)


def warm(runs, args):
    warm_starts.report(runs, [name for name in args.tasks if name.startswith("lcbench")], args.other_seeds)


def long(runs, args):
    options = ["--quick"] if args.quick else ["--seeds", str(args.seeds)]
    script = Path(__file__).with_name("long_runs.py")
    subprocess.run([sys.executable, script, "--cache", args.cache / "long", *options], check=True)


def speed(runs, args):
    proposal_time.report(args.quick)


def plot(curves, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for tuner, runs in curves.items():
        error = np.sqrt(runs.var(axis=1).mean(axis=0) / (len(runs) * max(1, runs.shape[1] - 1)))
        axes.plot(TIMES, mean(runs), label=tuner, linewidth=2.5 if tuner == "halve" else 1.2)
        axes.fill_between(TIMES, mean(runs) - 1.645 * error, mean(runs) + 1.645 * error, alpha=0.15)
    axes.set(
        xlim=(0, 50), ylim=(0, 0.5), xlabel="Spend, in evaluations at the full budget", ylabel="Mean regret"
    )
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def main():
    parts = {part.__name__: part for part in (spend, families, clock, boosting, warm, long, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of YAHPO data")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=[p for p in PEERS if p != "flaml"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument(
        "--other-seeds", type=int, default=3, help="for other families, warm starts, and peers' other runs"
    )
    parser.add_argument(
        "--recorded", type=Path, help="a folder of TUNER.json: for each task, each seed's improvements"
    )
    parser.add_argument("--cache", type=Path, help="a folder that keeps every run")
    parser.add_argument("--plot", type=Path, help="where to save the regret plot")
    parser.add_argument("--quick", action="store_true", help="two tasks, one seed, no other families")
    args = parser.parse_args()
    args.tasks = MAIN
    args.clocks = [("held-back", 8), ("main", 8), ("main", 1), ("main", 32)]
    if args.quick:
        args.tasks, args.seeds, args.other_seeds = [MAIN[1], MAIN[-2]], 1, 1
        args.parts = [part for part in args.parts if part not in ("families", "boosting")]
        args.clocks = [("main", 8)]
    with tempfile.TemporaryDirectory() as scratch:
        args.cache = args.cache or Path(scratch)
        for part in args.parts:
            parts[part](Runs(args.data, args.cache), args)


if __name__ == "__main__":
    main()
