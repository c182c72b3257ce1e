"""Tune a training loop that yields a score after each epoch. Nothing is saved: halve pauses it.

python examples/async_generator.py
"""

import anyio
import numpy as np

import halve

rng = np.random.default_rng(0)
FEATURES = rng.normal(size=(600, 20)) * np.geomspace(1, 0.05, 20)
TARGETS = FEATURES @ rng.normal(size=20) + rng.normal(scale=0.1, size=600)
TRAINING, VALIDATION = np.arange(400), np.arange(400, 600)

epochs_trained = 0


async def fetch_epochs(send, seed):
    """Stands in for a loader that downloads the next epoch's batches while this one trains."""
    order = np.random.default_rng(seed)
    while True:
        await anyio.sleep(0.002)
        await send.send(order.permutation(TRAINING).reshape(-1, 40))


async def train(config, trial):
    global epochs_trained
    weights, velocity = np.zeros(20), np.zeros(20)
    send, receive = anyio.create_memory_object_stream(1)
    # These stay open while the trial is paused, and are closed once it can no longer be promoted.
    async with send, receive, anyio.create_task_group() as tasks:
        tasks.start_soon(fetch_epochs, send, trial.seed)
        async for batches in receive:
            for rows in batches:
                gradient = FEATURES[rows].T @ (FEATURES[rows] @ weights - TARGETS[rows]) / len(rows)
                velocity = config["momentum"] * velocity - config["lr"] * gradient
                weights += velocity
            epochs_trained += 1
            yield np.mean((FEATURES[VALIDATION] @ weights - TARGETS[VALIDATION]) ** 2)


async def main():
    space = {"lr": halve.Float(1e-3, 1, log=True), "momentum": halve.Float(0, 0.95)}
    plan = halve.Plan.hyperband(27)
    print(await halve.Sweep(train, space, plan, direction="minimize", concurrency=4).run())
    print(f"{epochs_trained} epochs trained; restarting in each round would have taken {plan.total_budget()}")


if __name__ == "__main__":
    anyio.run(main)
