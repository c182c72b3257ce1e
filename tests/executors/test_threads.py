"""Threads can't be killed, and pools belong to the user."""

import multiprocessing
import os
import threading
import time
import warnings
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor

import anyio
import pytest
from support.scripts import eventually, output_of
from support.training import sweep

import halve
from halve import Limits, Plan
from halve.executors import _abandoned


@pytest.fixture(params=["default", "pool"])
def executor(request):
    with ThreadPoolExecutor(4) as pool:
        yield pool if request.param == "pool" else None


@pytest.mark.filterwarnings("error:a timed-out objective")
async def test_a_timed_out_thread_keeps_its_slot(executor):
    running = set()

    def objective(config, trial):
        running.add(trial.id)
        time.sleep(0.35 if trial.id == 0 else 0)
        running.remove(trial.id)
        return len(running)

    result = await sweep(objective, Plan.flat(3), executor=executor, limits=Limits(timeout=0.2)).run()
    assert [e.score for e in result.evaluations] == [None, 0, 0]


def test_going_past_a_hung_thread_is_announced(executor, monkeypatch):
    monkeypatch.setattr(_abandoned, "_LEAST_GRACE", 0)
    release = threading.Event()

    def objective(config, trial):
        return int(trial.id or release.wait())

    with pytest.warns(RuntimeWarning, match="more than `concurrency` calls"):
        result = sweep(objective, Plan.flat(2), executor=executor, limits=Limits(timeout=0.2)).run_sync()
    release.set()
    assert [e.score for e in result.evaluations] == [None, 1]


@pytest.mark.parametrize("kind", ["function", "generator", "pool"])
def test_what_a_thread_saves_after_the_run_is_deleted(kind, checkpoint, monkeypatch):
    monkeypatch.setattr(_abandoned, "_LEAST_GRACE", 0)
    release, saved = threading.Event(), []

    def function(config, trial):
        release.wait()
        saved.append(trial.save_dir)
        return 1

    def generator(config, trial):
        yield function(config, trial)

    with ThreadPoolExecutor(1) as pool, warnings.catch_warnings(action="ignore"):
        options = {"executor": pool if kind == "pool" else None, "limits": Limits(timeout=0.05)}
        objective = generator if kind == "generator" else function
        with pytest.raises(halve.SweepAborted, match="timed out"):
            sweep(objective, Plan.flat(1), checkpoint=checkpoint, **options).run_sync()
    release.set()
    eventually(lambda: saved and not saved[0].exists())


def test_a_hung_thread_does_not_hold_up_exit(tmp_path):
    source = """
        from concurrent.futures import ThreadPoolExecutor
        from halve.executors import _abandoned
        _abandoned._LEAST_GRACE = 0

        def function(config, trial):
            return trial.id or time.sleep(600)

        def generator(config, trial):
            yield function(config, trial)

        for objective, executor in (function, None), (generator, None), (function, ThreadPoolExecutor(1)):
            print(sweep(objective, executor=executor, limits=halve.Limits(timeout=0.2)).run_sync().best.score)
    """
    assert output_of(tmp_path, source) == "3.0\n" * 3


def test_a_process_that_the_objective_forks_can_be_terminated(tmp_path):
    source = """
        import multiprocessing

        def objective(config):
            fork = multiprocessing.get_context("fork")
            started = fork.Event()
            child = fork.Process(target=lambda: (started.set(), time.sleep(600)))
            child.start()
            started.wait()
            child.terminate()
            child.join()
            return child.exitcode

        print(sweep(objective, halve.Plan.flat(1)).run_sync().best.score)
    """
    assert output_of(tmp_path, source) == "-15.0\n"


def test_time_in_a_pools_queue_is_not_timeout():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(time.sleep, 0.4)
        result = sweep(lambda _: 1, Plan.flat(2), executor=pool, limits=Limits(timeout=0.2)).run_sync()
        assert pool.submit(int, "5").result() == 5  # it is left open
    assert [e.score for e in result.evaluations] == [1, 1]


def test_a_broken_or_closed_pool_fails_no_config(checkpoint):
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with pool, pytest.raises(halve.SweepAborted, match=r"the pool broke.*Processes\(\)"):
        sweep(lambda _: os._exit(1), Plan.flat(2), executor=pool, checkpoint=checkpoint).run_sync()
    with ThreadPoolExecutor(1) as pool:
        pass
    with pytest.raises(halve.SweepAborted, match="after shutdown"):
        sweep(lambda _: 1, Plan.flat(2), executor=pool, checkpoint=checkpoint, accept_changes=True).run_sync()
    assert halve.load(checkpoint).evaluations == ()


def test_large_data_stops_travelling_once_the_workers_have_it():
    class TakingTurns(Executor):
        def submit(self, function, *arguments):
            sizes.append(sum(len(argument) for argument in arguments if isinstance(argument, bytes)))
            return pools[len(sizes) % 2].submit(function, *arguments)

    sizes, data, spawn = [], bytes(1_000_000), multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as first, ProcessPoolExecutor(1, spawn) as second:
        pools = first, second
        assert sweep(lambda _: len(data), Plan.flat(30), executor=TakingTurns()).run_sync().finished
    assert 2 <= sum(size > len(data) for size in sizes) <= 3


def nested_sweep(config):
    return sweep(lambda _: anyio.run(anyio.to_thread.run_sync, int, 7), Plan.flat(1)).run_sync().best.score


def yielding_nested_sweep(config):
    yield nested_sweep(config)


@pytest.mark.parametrize("objective", [nested_sweep, yielding_nested_sweep])
async def test_a_plain_objective_may_start_a_loop_or_a_sweep_of_its_own(objective):
    assert (await sweep(objective, Plan.flat(1)).run()).best.score == 7


def test_so_may_one_in_a_forked_pool(tmp_path):
    source = """
        import anyio, multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            objective = lambda config: anyio.run(anyio.sleep, 0) or 7
            print(sweep(objective, executor=pool).run_sync().best.score)
    """
    assert output_of(tmp_path, source) == "7.0\n"
