"""The default sampler's CPU time per trial, beside Optuna's TPE, and what a resume costs it.

    python benchmarks/search/proposal_time.py [--quick]

Needs `pip install optuna`. Takes about a minute and a half; `--quick` stops at 10,000 trials.
"""

import argparse
import itertools
import time

import numpy as np  # imported before any clock starts, as Optuna's is
from attrs import evolve
from long_runs import run_halve, run_tpe
from problems import sphere

import halve
from halve.samplers._default import Default

SPACE = {f"x{i}": {"min": -5.0, "max": 4.0} for i in range(8)}


def clocked(tuner, n_trials):
    """The CPU time at the start and at each trial, for the tuner's whole loop."""
    times = [time.process_time()]

    def objective(config):
        times.append(time.process_time())
        return sphere(config.values())

    tuner(SPACE, objective, n_trials, 0)
    return np.array(times)


class Resumed:
    """Draws at random, and times the default sampler, with nothing cached, on the last few trials."""

    learns = True

    def __init__(self, size):
        self._size, self.seconds = size, []

    def propose(self, request):
        if len(request.history) >= self._size:
            fresh, start = evolve(request, cache={}, history=list(request.history)), time.process_time()
            Default().propose(fresh)
            self.seconds.append(time.process_time() - start)
        return halve.samplers.Random().propose(request)


def report(quick):
    ends = [0, 200, 2000, 10_000] + ([] if quick else [90_000, 100_000])
    ours, theirs = clocked(lambda *run: run_halve(None, *run), ends[-1]), clocked(run_tpe, 2000)
    print(
        "\nCPU time per trial in ms, 8 parameters\n\n| Trials | halve | Optuna TPE | Ratio |\n"
        + "| --- " * 4
        + "|"
    )
    for start, stop in [(0, 2000), *itertools.pairwise(ends)]:
        our, their = (
            1e3 * (t[stop] - t[start]) / (stop - start) if stop < len(t) else 0 for t in (ours, theirs)
        )
        beside = f"{their:.1f} | {their / our:.1f}x" if their else " | "
        print(f"| {start + 1:,} to {stop:,} | {our:.2f} | {beside} |")
    run_halve(resumed := Resumed(10_000), SPACE, lambda config: sphere(config.values()), 10_010, 0)
    print(
        f"\nThe first proposal after resuming 10,000 evaluations: at most {1e3 * max(resumed.seconds):.0f} ms"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true")
    report(parser.parse_args().quick)
