"""The tree sampler's CPU time per trial, beside BUTChC's, with an objective that costs next to nothing.

    python benchmarks/search/tree_speed.py [--quick]

Needs `pip install butchc`. Takes about a minute; `--quick` leaves out the 100,000-trial run.
"""

import argparse
import statistics
import time

from butchc import BUTChC_optimize
from problems import problem, sphere

import halve
from halve.samplers import Tree

FLOATS = {f"x{i}": {"min": -5.0, "max": 4.0} for i in range(8)}
MIXED = {
    **{f"x{i}": {"min": 1e-3, "max": 10.0, "log": i < 2} for i in range(4)},
    **{f"n{i}": {"min": 1, "max": 100, "int": True} for i in range(2)},
    **{f"c{i}": {"values": [1, 2, 3, 4]} for i in range(2)},
}
NESTED = problem("nested-pipeline", 0)


def distance(config):
    return sphere(config.values())


class Timed:
    """Adds up the time in `propose`, which includes learning from the latest results."""

    learns = True

    def __init__(self):
        self.tree, self.seconds = Tree(), 0.0

    def propose(self, request):
        start = time.process_time()
        point = self.tree.propose(request)
        self.seconds += time.process_time() - start
        return point


def ask_and_tell(space, objective, n_trials, seed, sampler=None):
    plan, sampler = halve.Plan.flat(n_trials), sampler or Tree()
    start = time.process_time()
    scheduler = halve.Scheduler(space, plan, direction="minimize", sampler=sampler, seed=seed)
    while job := scheduler.ask():
        scheduler.tell(job, objective(job.config))
    return time.process_time() - start


def proposing(*run):
    ask_and_tell(*run, sampler := Timed())
    return sampler.seconds


def butchc(space, objective, n_trials, seed):
    start = time.process_time()
    BUTChC_optimize(space, objective, n_trials, verbose=False, seed=seed, direction="minimize")
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true")
    cases = [
        ("8 floats", FLOATS, distance, 2000, 7),
        ("4 floats, 2 ints, 2 choices", MIXED, distance, 2000, 7),
        ("nested, 3 levels", NESTED.space, NESTED.cost, 2000, 7),
    ]
    if not parser.parse_args().quick:
        cases.append(("8 floats", FLOATS, distance, 100_000, 1))
    print(
        "| Space | Trials | `Tree.propose` | `Scheduler` loop with `Tree` | BUTChC loop |\n"
        + "|---" * 5
        + "|"
    )
    for name, space, objective, n_trials, n_seeds in cases:
        ways = proposing, ask_and_tell, butchc
        runs = [[way(space, objective, n_trials, seed) for way in ways] for seed in range(n_seeds)]
        cells = [f"{statistics.median(times) / n_trials * 1e6:.0f} µs" for times in zip(*runs, strict=True)]
        print(f"| {name} | {n_trials:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
