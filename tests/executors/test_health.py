"""A failure counts only in a worker that is known to be healthy."""

import contextlib
import ctypes
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import anyio
import psutil
import pytest
from support.training import SPACE

import halve
from halve._calls.objective import BoundObjective, Call
from halve._calls.reply import Ending, failed, returned
from halve._space.parser import parse_space
from halve.executors import Dask, Processes, _external_worker
from halve.executors._choose import choose_executor
from halve.executors._health import HealthRecords, OwnHealth

GOOD, INVALID, POISON, NAN, REFUSED = range(5)


def make_objective():
    def objective(config, budget):
        if budget == POISON:
            os.environ["POISONED"] = "1"
        if budget == INVALID or "POISONED" in os.environ:
            raise RuntimeError(os.getpid())
        if budget == REFUSED:
            raise halve.Retry
        return float("nan") if budget == NAN else os.getpid()

    return objective


@contextlib.asynccontextmanager
async def calling(executor, objective=None, concurrency=1):
    task = BoundObjective.of(objective or make_objective(), parse_space(SPACE), halve.Plan.flat(1), 0)
    async with choose_executor(executor, task, concurrency).open(task, concurrency) as workers:
        yield lambda kind, x=0.5, is_decisive=False: workers.run(Call((x,), kind, None, is_decisive), None)


def pid_of(reply):
    return int(reply.outcome.score or reply.outcome.error.split()[-1])


async def test_a_process_is_replaced_after_an_exception_and_only_then():
    async with calling(Processes()) as call:
        first = pid_of(await call(GOOD))
        await call(NAN)
        await call(REFUSED)
        assert pid_of(await call(POISON)) == first
        assert not psutil.pid_exists(first)
        assert (await call(GOOD)).outcome.score not in (None, first)


async def test_a_replaced_process_flushes_its_output(tmp_path, capfd):
    kept = []

    def objective(config, budget):
        kept.append(open(tmp_path / "log", "w"))  # noqa: SIM115
        kept[0].write("to a file")
        ctypes.CDLL(None).printf(b"from C")
        raise RuntimeError

    async with calling(Processes(), objective) as call:
        await call(GOOD)
        assert (tmp_path / "log").read_text() == "to a file"
        assert capfd.readouterr().out == "from C"


@pytest.fixture(params=["pool", "dask"])
def pair(request):
    """Two healthy worker processes."""
    if request.param == "dask":
        client = request.getfixturevalue("client")
        client.wait_for_workers(2)
        client.run(heal())
        yield Dask(client)
        client.run(heal())
        return
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(2, context, context.Barrier(2).wait) as pool:
        list(pool.map(time.sleep, [0, 0]))
        yield pool


def heal():
    def in_worker():
        os.environ.pop("POISONED", None)
        _external_worker._health = OwnHealth()

    return in_worker


async def test_a_decisive_call_goes_to_a_healthy_worker_or_is_not_made(pair):
    async with calling(pair) as call:
        poisoned = pid_of(await call(POISON))
        for _ in range(4):
            assert (await call(GOOD, is_decisive=True)).outcome.score not in (None, poisoned)
        assert pid_of(await call(INVALID, is_decisive=True)) != poisoned
        assert (await call(GOOD, is_decisive=True)).ending is Ending.DECLINED
    async with calling(pair) as call:  # the doubt outlasts the run, until a call succeeds
        assert (await call(GOOD, is_decisive=True)).ending is Ending.DECLINED
        while (healthy := (await call(GOOD)).outcome.score) is None:
            pass
        assert (await call(GOOD, is_decisive=True)).outcome.score == healthy


async def test_a_worker_that_keeps_failing_stops_getting_the_work(pair):
    fragile = make_objective()
    failures = []
    left = list(range(60))

    def objective(config, budget):
        score = fragile(config, budget)
        time.sleep(0.01)  # so that the worker that fails is always the sooner free
        return score

    async def keep_calling(until):
        while len(left) > until:
            number = left.pop()
            while (await call(GOOD, number / 60)).outcome.score is None:
                failures.append(number)

    async with calling(pair, objective, concurrency=2) as call, anyio.create_task_group() as tasks:
        await call(POISON)
        await keep_calling(50)  # one at a time, so that the workers take turns
        failures.clear()
        tasks.start_soon(keep_calling, 0)
        tasks.start_soon(keep_calling, 0)
    assert len(failures) <= 25  # of 50 calls, each of which would go to that worker first


async def test_threads_are_never_in_doubt():
    with ThreadPoolExecutor(1) as pool:
        async with calling(pool) as call:
            await call(INVALID)
            assert (await call(INVALID, is_decisive=True)).ending is Ending.FAILED


def test_a_call_that_began_before_a_failure_proves_nothing():
    health = OwnHealth()
    health.note(failed("sticky"), failures_at_start=0)
    health.note(returned(1), failures_at_start=0)
    assert health.is_in_doubt
    health.note(returned(1), failures_at_start=1)
    assert not health.is_in_doubt


def test_a_worker_is_shunned_only_on_evidence_and_not_for_good():
    standings = HealthRecords(concurrency=1)
    for budget in range(5):
        standings.note("a", Call((0.5,), budget, None), failed("error"))
    standings.note("b", Call((0.5,), 9, None), returned(1))
    assert not standings.shunned()
    seen = []
    for _ in range(3):
        standings.note("b", Call((0.5,), 0, None), returned(1))
        seen.append(standings.shunned())
    assert seen == [{"a"}, {"a"}, set()]
