"""Speed-up on two cores, and the cost of dispatch. About 3 minutes; it needs an idle machine."""

import statistics
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

from common import dask_client, is_quick, seconds, sweep, table

from halve import Plan
from halve.executors import Dask, Processes


def burn(config, budget):
    total = 0
    for number in range(budget * 800_000):
        total += number * number % 7
    return config["x"]


def nothing(config):
    return config["x"]


def speed_up(quick):
    plan = Plan.hyperband(9 if quick else 27)
    ways = {
        "the default executor, concurrency 1": {},
        "`Processes()`, concurrency 2": {"executor": Processes(), "concurrency": 2},
    }
    times = {name: [] for name in ways}
    for _ in range(1 if quick else 3):
        for name, options in ways.items():
            times[name].append(seconds(sweep(burn, plan, **options).run_sync))
    medians = {name: statistics.median(taken) for name, taken in times.items()}
    serial = next(iter(medians.values()))
    return [(name, f"{taken:.2f} s", f"{serial / taken:.2f}x") for name, taken in medians.items()]


def dispatch(name, executor, bare, calls, repeats):
    """Whole sweeps, with the start of any workers, in turns with the bare call."""
    tuned = sweep(nothing, Plan.flat(calls), executor=executor)

    def bare_calls():
        for number in range(calls):
            bare({"x": float(number)})

    bare({"x": 0.0})
    sweep(nothing, Plan.flat(4), executor=executor).run_sync()
    ours, theirs, cpu = [], [], []
    for _ in range(repeats):
        before = time.process_time()
        ours.append(seconds(tuned.run_sync))
        cpu.append(time.process_time() - before)
        theirs.append(seconds(bare_calls))
    ours, theirs, cpu = (1000 * statistics.median(taken) / calls for taken in (ours, theirs, cpu))
    return name, f"{ours:.2f} ms", f"{theirs:.2f} ms", f"{ours / theirs:.2f}x", f"{cpu:.2f} ms"


def dispatches(quick):
    calls, repeats = (1000, 1) if quick else (5000, 5)
    with ProcessPoolExecutor(1, get_context("spawn")) as processes, ThreadPoolExecutor(1) as threads:
        for name, executor, pool in (
            ("`Processes()`, beside a process pool", Processes(), processes),
            ("`ProcessPoolExecutor`", processes, processes),
            ("`ThreadPoolExecutor`", threads, threads),
        ):
            yield dispatch(
                name, executor, lambda c, pool=pool: pool.submit(nothing, c).result(), calls, repeats
            )
    with dask_client() as client:

        def bare(config):
            return client.submit(nothing, config, pure=False).result()

        yield dispatch("`Dask(client)`", Dask(client), bare, calls // 50, 3 * repeats)


if __name__ == "__main__":
    quick = is_quick(__doc__)
    table(["A CPU-bound sweep on", "Time", "Speed-up"], speed_up(quick))
    table(
        ["Executor", "Per evaluation", "Bare `submit().result()`", "Ratio", "Orchestrator's CPU"],
        dispatches(quick),
    )
