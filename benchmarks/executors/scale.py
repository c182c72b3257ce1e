"""The real engine with 1,000 simulated workers, on a virtual clock. About a minute.

An evaluation lasts a minute for each unit of budget, times log-normal noise (sigma 0.5). The engine's
own work takes no virtual time, so it is reported apart, as CPU time.
"""

import random
import statistics
import tempfile
import time
from pathlib import Path

import anyio
import trio.testing
from common import is_quick, sweep, table

from halve import Plan
from halve.samplers import Random


def simulate(name, options, plan, workers):
    chance = random.Random(0)

    async def train(config, budget):
        await anyio.sleep(60 * budget * chance.lognormvariate(0, 0.5))
        return -((config["x"] - 0.3) ** 2) - (config["y"] - 0.6) ** 2 + chance.gauss(0, 0.1 / budget)

    with tempfile.TemporaryDirectory() as folder:
        tuned = sweep(train, plan, **options, concurrency=workers, checkpoint=Path(folder, "sweep.jsonl"))
        clock, before = trio.testing.MockClock(autojump_threshold=0), time.process_time()
        done = anyio.run(tuned.run, backend="trio", backend_options={"clock": clock}).evaluations
        cpu = (time.process_time() - before) / len(done)
    first, last = min(e.started for e in done), max(e.finished for e in done)
    drain = max(e.started for e in done if e.round == 0)  # from here on there is no new trial to start

    def busy(until):
        return sum(max(0, min(e.finished, until) - e.started) for e in done) / workers / (until - first)

    load = cpu * workers / statistics.fmean(e.duration for e in done)
    return (
        name,
        f"{len(done):,}",
        f"{busy(drain):.0%}",
        f"{busy(last):.0%}",
        f"{1000 * cpu:.2f} ms",
        f"{load:.2%}",
    )


if __name__ == "__main__":
    workers, brackets = (50, 100) if is_quick(__doc__) else (1000, 3000)
    plan = Plan.of([(9, 1), (3, 3), (1, 9)]) * brackets
    ways = {
        "`Random()`": {"sampler": Random()},
        "default": {"sampler": None},
        f"default, `lookahead={8 * workers}`": {"sampler": None, "lookahead": 8 * workers},
    }
    table(
        [
            "Sampler",
            "Evaluations",
            "Workers busy until the last trial starts",
            "Busy over the whole run",
            "Orchestrator's CPU per evaluation",
            "Share of one core",
        ],
        (simulate(name, options, plan, workers) for name, options in ways.items()),
    )
