"""A call is timed by its own time, not by how long others hold the loop."""

import asyncio
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
import trio.testing
from support.training import SPACE, sweep
from support.virtual_time import BACKENDS, _VirtualLoop

import halve
from halve import Limits, Plan
from halve._calls.objective import BoundObjective, Call
from halve._calls.reply import Ending
from halve._space.parser import parse_space
from halve.executors import _abandoned
from halve.executors._choose import choose_executor


@pytest.fixture(params=BACKENDS)
def run(request):
    """Runs a function on a virtual clock. ``run.block`` holds the loop for a time on that clock."""

    def run(function):
        return anyio.run(function, backend=request.param, backend_options=options)

    def leap(seconds):
        asyncio.get_running_loop()._leaping.now += seconds

    if request.param == "trio":
        clock = trio.testing.MockClock(autojump_threshold=0)
        options = {"clock": clock}
        run.block = clock.jump
    else:
        options = {"loop_factory": _VirtualLoop}
        run.block = leap
    return run


def as_kind(kind, work):
    """An objective that awaits ``work(number)``, with a different number in each call."""

    async def coroutine(config, trial):
        await work(trial.id)
        return 1.0

    async def in_a_task(config, trial):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(work, trial.id)
        return 1.0

    async def generator(config, trial):
        yield await coroutine(config, trial)

    return {"coroutine": coroutine, "in a task": in_a_task, "generator": generator}[kind]


kinds = pytest.mark.parametrize("kind", ["coroutine", "in a task", "generator"])


@kinds
@pytest.mark.parametrize("concurrency", [8, 64])
def test_only_a_call_that_is_late_by_itself_times_out(run, kind, concurrency):
    async def work(number):
        await anyio.sleep(0.001)
        run.block(0.3 if number in (1, 2) else 0.05)
        if number != 2:
            await anyio.sleep(1000 if number == 3 else 0.001)

    limits = Limits(timeout=0.2)
    result = run(sweep(as_kind(kind, work), Plan.flat(70), concurrency=concurrency, limits=limits).run)
    assert [e.trial_id for e in result.evaluations if e.error] == [1, 2, 3]
    assert all("timed out" in e.error for e in result.evaluations if e.error)


@kinds
def test_blocking_and_waiting_add_up(run, kind):
    async def work(number):
        for _ in range(3 if number == 0 else 1):
            run.block(0.04)
            await anyio.sleep(0.04)

    result = run(sweep(as_kind(kind, work), Plan.flat(2), limits=Limits(timeout=0.2)).run)
    assert [e.score for e in result.evaluations] == [None, 1]


def test_examples_that_block(run):
    async def score_one(config, example):
        await anyio.sleep(0)
        run.block(0.05)
        await anyio.sleep(0)
        return example

    objective = halve.over_examples(score_one, range(33))
    result = run(sweep(objective, Plan.flat(2, budget=33), concurrency=64, limits=Limits(timeout=0.2)).run)
    assert [e.score for e in result.evaluations] == pytest.approx([16, 16])


@pytest.mark.filterwarnings("error")
def test_a_generator_has_its_own_time_to_save(run, checkpoint):
    async def train(config, trial):
        try:
            yield 1.0
        finally:
            await anyio.sleep(0.001)
            run.block(0.1)
            await anyio.sleep(0.001)
            (trial.save_dir / "model").touch()

    options = {"concurrency": 8, "limits": Limits(timeout=0.2), "checkpoint": checkpoint}
    assert (run(sweep(train, Plan.flat(8), **options).run).best_dir / "model").exists()


def test_tasks_fail_and_are_cancelled_as_they_would_be_untimed():
    async def broken():
        await asyncio.sleep(0)
        raise ValueError("in a task")

    async def objective(config, trial):
        unstarted = asyncio.create_task(asyncio.sleep(1000))
        unstarted.cancel()
        assert "sleep" in repr(unstarted)
        return trial.id or await asyncio.gather(broken())

    async def main(limits):
        result = await sweep(objective, Plan.flat(2), limits=limits).run()
        assert asyncio.get_running_loop().get_task_factory() is None
        return result.evaluations

    assert asyncio.run(main(Limits(timeout=60))) == asyncio.run(main(Limits()))


async def outcomes(executor, objective, budgets, timeout):
    """How calls end that are all made at once."""
    task = BoundObjective.of(objective, parse_space(SPACE), halve.Plan.flat(1), 0)
    endings = {}

    async def call(budget):
        endings[budget] = (await workers.run(Call((0.5,), budget, None), timeout)).ending

    async with (
        choose_executor(executor, task, len(budgets)).open(task, len(budgets)) as workers,
        anyio.create_task_group() as tasks,
    ):
        for budget in budgets:
            tasks.start_soon(call, budget)
    return [endings[budget] for budget in budgets]


async def test_a_function_that_ended_in_time_is_not_failed_by_a_busy_loop():
    is_busy = threading.Event()

    async def block():
        await anyio.wait_all_tasks_blocked()
        is_busy.set()
        time.sleep(0.6)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(block)
        assert await outcomes(None, lambda config: float(is_busy.wait()), [0], 0.5) == [Ending.FINAL]


async def test_the_loop_that_a_workers_threads_share():
    async def objective(config, budget):
        await anyio.sleep(0.01)
        time.sleep(0.6 if budget == 0 else 0.05)
        await anyio.sleep(1000 if budget == 1 else 0.01)
        return 1.0

    with ThreadPoolExecutor(8) as pool:
        assert await outcomes(pool, objective, range(8), 0.5) == [Ending.TIMED_OUT] * 2 + [Ending.FINAL] * 6


async def test_a_workers_loop_that_stays_blocked_is_replaced(monkeypatch):
    monkeypatch.setattr(_abandoned, "_LEAST_GRACE", 0)
    release = threading.Event()
    begun = set()

    async def objective(config, budget):
        begun.add(budget)
        while len(begun) < 2 or (budget == 1 and not release.is_set()):
            await anyio.sleep(0.001)
        return float(budget or release.wait())

    with ThreadPoolExecutor(2) as pool, warnings.catch_warnings(action="ignore"):
        try:
            assert await outcomes(pool, objective, [0, 1], 0.3) == [Ending.TIMED_OUT, Ending.FAILED]
            assert await outcomes(pool, objective, [2], 0.3) == [Ending.FINAL]
        finally:
            release.set()
