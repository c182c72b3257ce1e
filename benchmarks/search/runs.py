"""Runs of any tuner on any task, kept in a folder, and the regret curves made from them."""

import json
from pathlib import Path

import numpy as np
from ours import Halve
from peers import PEERS
from synthetic import FAMILIES, Synthetic
from tasks import Task
from workers import simulate

TUNERS = {"halve": Halve, **PEERS}
HORIZONS = {1: 50, 8: 14}  # by the number of workers, in units of one full evaluation
TIMES = np.arange(1, 1001) / 20


class Runs:
    def __init__(self, data: Path, cache: Path) -> None:
        self._data, self._cache = data, cache

    def task(self, name):
        return Synthetic(name) if name.split("/")[0] in FAMILIES else Task(self._data, name)

    def curves(self, tuner, names, n_seeds, workers=1):
        """Regret by task, seed and time."""

        def run(name, seed):
            task = self.task(name)
            instance = TUNERS[tuner](task, seed, workers)
            return simulate(task, instance, workers=workers, horizon=HORIZONS[workers], seed=seed)

        def curve(name, seed):
            return self.regret(
                name, self.kept(f"{tuner}-{workers}", f"{name}-{seed}", lambda: run(name, seed))
            )

        return np.array([[curve(name, seed) for name in names] for seed in range(n_seeds)]).swapaxes(0, 1)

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
