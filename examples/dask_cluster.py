"""Tune on a Dask cluster. Saved state travels between workers, which need no shared disk.

python examples/dask_cluster.py              # on a cluster of two local processes
python examples/dask_cluster.py ADDRESS      # on the scheduler at ADDRESS
"""

import functools
import sys

import numpy as np
from distributed import Client

import halve
from halve.executors import Dask

SPACE = {"lr": halve.Float(1e-2, 10, log=True), "l2": halve.Float(1e-6, 1e-1, log=True)}


def make_data():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(10_000, 50))
    labels = features @ rng.normal(size=50) + rng.logistic(size=10_000) > 0
    return (features[:8000], labels[:8000]), (features[8000:], labels[8000:])


def train(config, budget, trial, data):
    """Logistic regression, with a step of gradient descent for each unit of budget."""
    (features, labels), (held_out, truth) = data
    weights = np.load(trial.load_dir / "weights.npy") if trial.load_dir else np.zeros(features.shape[1])
    for _ in range(trial.previous_budget, budget):
        predicted = (1 + np.tanh(features @ weights / 2)) / 2
        weights -= config["lr"] * (features.T @ (predicted - labels) / len(labels) + config["l2"] * weights)
    np.save(trial.save_dir / "weights.npy", weights)
    return np.logaddexp(0, np.where(truth, -1, 1) * (held_out @ weights)).mean()


def connect():
    if len(sys.argv) > 1:
        return Client(sys.argv[1])
    # By default, Dask's dashboard listens on every interface.
    loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=loopback
    )


if __name__ == "__main__":
    objective = functools.partial(train, data=make_data())  # the data is sent to each worker once
    with connect() as client:
        result = halve.Sweep(
            objective,
            SPACE,
            halve.Plan.hyperband(27),
            direction="minimize",
            executor=Dask(client),
            concurrency=2,
            checkpoint="logistic.jsonl",
        ).run_sync()
    print(result)
    print(f"the winner's {np.load(result.best_dir / 'weights.npy').size} weights are in {result.best_dir}")
