"""What holds on every executor."""

import contextlib
import multiprocessing
import os
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import anyio
import pytest
from support.history import history
from support.training import continuing, epochs, folders, from_scratch, sweep

import halve
from halve import Limits, Plan
from halve.executors import Dask, Processes

SMALL = Plan.of([(4, 1), (2, 2), (1, 4)])


@pytest.fixture(scope="module", params=["processes", "threads", "pool", "loky", "dask", "dask's pool"])
def executor(request):
    with contextlib.ExitStack() as stack:
        match request.param:
            case "processes":
                yield Processes()
            case "threads":
                yield stack.enter_context(ThreadPoolExecutor(2))
            case "pool":
                yield stack.enter_context(ProcessPoolExecutor(2, multiprocessing.get_context("spawn")))
            case "loky":
                yield stack.enter_context(pytest.importorskip("loky").ProcessPoolExecutor(2))
            case "dask":
                yield Dask(request.getfixturevalue("client"))
            case _:
                yield stack.enter_context(request.getfixturevalue("client").get_executor())


async def test_state_continues_and_the_history_is_the_same(executor, checkpoint):
    plan = SMALL + Plan.flat(3, budget=4)
    result = await sweep(continuing, plan, executor=executor, concurrency=2, checkpoint=checkpoint).run()
    assert history(result) == history(await sweep(from_scratch, plan).run())
    assert epochs(result) == plan.total_budget(incremental=True)
    assert (result.best_dir / "deep/weights").read_text() == "10"
    assert len(folders(result)) == 3


def test_failures_read_the_same(executor):
    def fragile(config, budget, trial):
        if trial.id == 0:
            raise ValueError("too steep")
        if trial.id == 1:
            sys.exit(3)
        return config["x"]

    there, here = sweep(fragile, SMALL, executor=executor).run_sync(), sweep(fragile, SMALL).run_sync()
    assert there.evaluations == here.evaluations
    assert 'raise ValueError("too steep")' in there.evaluations[0].error


async def test_coroutines_share_one_loop_in_each_worker(executor, anyio_backend):
    loops = {}

    async def objective(config, budget):
        await anyio.sleep(0)
        token = anyio.lowlevel.current_token()
        loops[token] = None
        return {"score": len(loops), "backend": token.backend_class.__name__.lower()}

    result = await sweep(objective, Plan.flat(6), executor=executor, concurrency=2).run()
    assert {(e.score, e.metrics["backend"]) for e in result.evaluations} == {(1, f"{anyio_backend}backend")}


def test_retries_and_examples(executor, tmp_path):
    def score_one(config, example):
        if example == 2 and not (tmp_path / "refused").exists():
            (tmp_path / "refused").touch()
            import httpx  # its errors don't survive pickling

            httpx.Response(503, request=httpx.Request("GET", "http://127.0.0.1/")).raise_for_status()
        return config["x"] * example

    objective = halve.over_examples(score_one, range(4))
    plan, limits = Plan.flat(2, budget=4), Limits(retry_for=0.05)
    result = sweep(objective, plan, executor=executor, concurrency=2, limits=limits).run_sync()
    assert (tmp_path / "refused").exists()
    assert [e.score for e in result.evaluations] == pytest.approx(
        [e.config["x"] * 1.5 for e in result.evaluations]
    )


def test_a_timed_out_attempt_fails_alone_and_leaves_no_state(executor, checkpoint):
    def objective(config, trial):
        (trial.save_dir / "early").touch()
        if trial.id == 0:
            time.sleep(0.6)
            (trial.save_dir / "late").touch()
        return config["x"]

    limits = Limits(timeout=0.4)
    result = sweep(
        objective, Plan.flat(2), executor=executor, limits=limits, checkpoint=checkpoint
    ).run_sync()
    assert [e.error for e in result.evaluations] == [
        "TimeoutError: the objective timed out after 0.4 s",
        None,
    ]
    assert folders(result) == [result.best_dir]
    assert os.listdir(result.best_dir) == ["early"]


def test_large_data_is_opened_once_in_each_worker(executor, tmp_path):
    def arrive(data):
        with open(tmp_path / "arrivals", "a") as file:
            print(os.getpid(), file=file)
        return data

    class Data(bytes):
        def __reduce__(self):
            return arrive, (bytes(self),)

    data = Data(2_000_000)
    (tmp_path / "arrivals").touch()
    result = sweep(lambda config: len(data), Plan.flat(20), executor=executor, concurrency=2).run_sync()
    arrivals = (tmp_path / "arrivals").read_text().split()
    assert {e.score for e in result.evaluations} == {2_000_000}
    assert len(arrivals) == len(set(arrivals))


def test_an_objective_that_a_worker_cannot_load_fails_no_config(executor, checkpoint):
    if isinstance(executor, ThreadPoolExecutor):
        pytest.skip("threads need no copy")

    class Unloadable:
        def __reduce__(self):
            return __import__, ("a_package_that_workers_lack",)

        def __call__(self, config):
            return 1.0

    with pytest.raises(halve.SweepAborted, match=r"(?s)could not load.*a_package_that_workers_lack"):
        sweep(Unloadable(), Plan.flat(3), executor=executor, checkpoint=checkpoint).run_sync()
    assert halve.load(checkpoint).evaluations == ()


def stepping(config):
    for step in range(1, 3 if config["x"] > 0.7 else 99):
        yield {"score": config["x"] + step, "cost": 1}


async def stepping_on_a_loop(config):
    for scores in stepping(config):
        yield scores


@pytest.mark.parametrize("train", [stepping, stepping_on_a_loop])
def test_generators_give_the_same_history(executor, train):
    plan = SMALL * 2
    there = sweep(train, plan, executor=executor, concurrency=2).run_sync()
    assert there.evaluations == sweep(train, plan).run_sync().evaluations
    assert any(e.reached for e in there.evaluations)


def test_what_cannot_be_sent_is_named_before_anything_runs(executor):
    lock = threading.Lock()

    def objective(config):
        with lock:
            return 1.0

    if isinstance(executor, ThreadPoolExecutor):
        assert sweep(objective, Plan.flat(1), executor=executor).run_sync().best.score == 1
    else:
        with pytest.raises(halve.DefinitionError, match="'lock', which the objective uses, can't be sent"):
            sweep(objective, Plan.flat(1), executor=executor).run_sync()


def test_an_executor_of_the_wrong_kind_is_refused():
    with pytest.raises(halve.DefinitionError, match=r"must be Processes\(\), Dask\(client\) or"):
        sweep(from_scratch, executor=Processes)
