"""Objectives that are functions of their arguments, in surroundings that are not."""

import functools
import threading
import weakref
from collections import Counter

import anyio

import halve


class World:
    """Scores, delays, retries and outages. It counts its answers, by trial or config, and step or example."""

    def __init__(self, rng, invalid_below, has_bad_examples):
        self.rng = rng
        self.invalid_below = invalid_below
        self.has_bad_examples = has_bad_examples
        self.retry_rate = 0.0
        self.outage = range(0)
        self.n_calls = self.n_failures = 0
        self.last_answer = 0  # the number of its call
        self.answers = Counter()
        self._lock = threading.Lock()

    def objective(self, function):
        # Like a service, the world is no part of the objective: halve's digests stop at a weak reference.
        return functools.partial(function, weakref.ref(self))

    async def measure_slowly(self, config, step, trial=None):
        if threading.current_thread() is threading.main_thread():  # a pool's clock is not virtual
            await anyio.sleep(self.rng.lognormvariate(0, 1))
            if self.n_calls + 1 not in self.outage and self.rng.random() < self.retry_rate:
                raise halve.Retry
        return self.measure(config, step, trial)

    def measure(self, config, step, trial=None):
        n = config["n"]
        with self._lock:
            self.n_calls += 1
            is_down = self.n_calls in self.outage
            if is_down or n < self.invalid_below or (self.has_bad_examples and (n + step) % 9 == 8):
                self.n_failures += 1
                error = OSError("the disk is gone") if is_down else ValueError("invalid")
                raise error
            self.last_answer = self.n_calls
            self.answers[trial.id if trial else frozenset(config.items()), step] += 1
        score = round(config.get("x", 0.5) * 3) + (n * step) % 3 + (trial.seed % 2 if trial else 0)
        return {"score": score, "size": n + step, "cost": 1 + step % 3}


async def plain(world, config, budget):
    return await world().measure_slowly(config, budget)


async def score_one(world, config, example):
    return await world().measure_slowly(config, example)


async def stateful(world, config, budget, trial):
    steps = int((trial.load_dir / "steps").read_text()) if trial.load_dir else 0
    steps += budget - trial.previous_budget
    (trial.save_dir / "steps").write_text(str(steps))
    return await world().measure_slowly(config, steps, trial)


async def async_generator(world, config):
    for step in range(1, 3 if config["n"] == 9 else 99):
        yield await world().measure_slowly(config, step)


def generator(world, config):
    for step in range(1, 3 if config["n"] == 9 else 99):
        yield world().measure(config, step)


def reporting(world, config, trial):
    saves = config["n"] % 2  # the others are replayed
    first = int((trial.load_dir / "steps").read_text()) if saves and trial.load_dir else 0
    for step in range(first + 1, trial.max_budget + 1):
        if saves:
            (trial.save_dir / "steps").write_text(str(step))
        trial.report(**world().measure(config, step, trial))
