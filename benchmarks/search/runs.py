"""Runs of any tuner on any task, kept in a folder, and the regret curves made from them."""

import json
from pathlib import Path

import numpy as np
from boosting import Boosting
from ours import OURS
from peers import PEERS
from synthetic import FAMILIES, Synthetic
from tasks import Task
from workers import clock, simulate

TUNERS = OURS | PEERS
SPEND = 50  # in evaluations at the full budget
HORIZONS = {1: 50, 8: 12, 32: 6}  # by the number of workers, in the mean time of one
TIMES = np.arange(1, 5001) / 100


class Runs:
    def __init__(self, data: Path, cache: Path) -> None:
        self._data, self._cache = data, cache

    def task(self, name):
        family = name.split("/")[0]
        if family == "boosting":
            return Boosting(name)
        return Synthetic(name) if family in FAMILIES else Task(self._data, name)

    def run(self, tuner, name, seed, workers=None):
        """By spend, or else by the clock on so many ``workers``."""

        def compute():
            task = self.task(name)
            if workers is None:
                return simulate(task, TUNERS[tuner](task, seed, 1, SPEND), horizon=SPEND)
            instance = TUNERS[tuner](task, seed, workers, HORIZONS[workers])
            return simulate(task, instance, horizon=HORIZONS[workers], workers=workers, duration=clock)

        folder = f"{tuner}-spend" if workers is None else f"{tuner}-{workers}-clock"
        return self.kept(folder, f"{name}-{seed}", compute)

    def curves(self, tuner, names, n_seeds, workers=None):
        """Regret by task, seed and time."""
        return np.array(
            [
                [
                    self.regret(name, self.run(tuner, name, seed, workers)["improvements"])
                    for seed in range(n_seeds)
                ]
                for name in names
            ]
        )

    def busy(self, tuner, names, n_seeds, workers):
        return np.mean(
            [self.run(tuner, name, seed, workers)["busy"] for name in names for seed in range(n_seeds)]
        )

    def regret(self, name, improvements):
        """1 at the median random config, or with no result at the full budget yet; 0 at the best known."""
        known = self.kept("ranges", name, lambda: self.task(name).score_range())
        curve = np.ones(len(TIMES))
        for time, score in improvements:
            curve[time <= TIMES] = np.clip((known["best"] - score) / (known["best"] - known["median"]), 0, 1)
        return curve

    def kept(self, folder, name, compute):
        path = self._cache / folder / f"{name.replace('/', '-')}.json"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(compute()))
        return json.loads(path.read_text())


def mean(curves):
    return curves.mean(axis=(0, 1))


def at(curves, time):
    return mean(curves)[np.searchsorted(TIMES, time)]


def time_to(curves, regret):
    reached = np.flatnonzero(mean(curves) <= regret)
    return TIMES[reached[0]] if len(reached) else np.inf


def resampled(curves, rng):
    """Seeds are drawn again for all tasks together, since runs that share a seed are not independent."""
    return curves[:, rng.integers(curves.shape[1], size=curves.shape[1])]


def with_interval(statistic, *samples, digits=3):
    """The statistic, and its 90% bootstrap interval over seeds."""
    rng = np.random.default_rng(0)
    draws = [statistic(*(resampled(curves, rng) for curves in samples)) for _ in range(300)]
    low, high = np.quantile(draws, [0.05, 0.95], method="nearest")
    return f"{statistic(*samples):.{digits}f} ({low:.{digits}f}-{high:.{digits}f})"


def print_table(title, header, rows):
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
