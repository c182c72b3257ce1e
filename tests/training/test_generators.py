import contextlib
import contextvars
import gc
import random
import threading
import time
import weakref
from collections import Counter

import anyio
import pytest
from support.history import history
from support.scripts import eventually
from support.training import folders, from_scratch, sweep
from support.views import command
from support.virtual_time import BACKENDS, run_virtual

import halve
from halve import Limits, Plan

BRACKET = Plan.of([(9, 1), (3, 3), (1, 9)])


@pytest.fixture(params=BACKENDS)
def virtual(request):
    return lambda function: run_virtual(request.param, function)


class Gym:
    """Counts what its generators do."""

    def __init__(self, kind, duration=lambda: 0):
        self.epochs = self.started = self.open = self.most_open = 0
        self._duration, self._lock = duration, threading.Lock()
        self.train = self._async if kind == "async" else self._plain

    def scores(self, config):
        with self._lock:
            self.started += 1
            self.open += 1
            self.most_open = max(self.most_open, self.open)
        try:
            for epoch in range(1, 1000):
                with self._lock:
                    self.epochs += 1
                yield from_scratch(config, epoch)
        finally:
            with self._lock:
                self.open -= 1

    def _plain(self, config):
        yield from self.scores(config)

    async def _async(self, config):
        with contextlib.closing(self.scores(config)) as scores:
            try:
                for score in scores:
                    await anyio.sleep(self._duration())
                    yield score
            finally:
                await anyio.sleep(0)


def as_kind(kind, plain):
    async def train(config, trial):
        with contextlib.closing(plain(config, trial)) as scores:
            for score in scores:
                await anyio.sleep(0)
                yield score

    return train if kind == "async" else plain


kinds = pytest.mark.parametrize("kind", ["async", "plain"])


@kinds
async def test_each_epoch_is_trained_once_and_every_generator_is_closed(kind):
    gym, plan = Gym(kind), Plan.hyperband(27)
    result = await sweep(gym.train, plan, concurrency=4).run()
    assert history(result) == history(await sweep(from_scratch, plan).run())
    assert (gym.epochs, gym.started, gym.open) == (plan.total_budget(incremental=True), plan.n_trials, 0)


@pytest.mark.parametrize("sampler", [None, halve.samplers.Random()], ids=["default", "random"])
@pytest.mark.parametrize(
    "plan",
    [Plan.hyperband(27), Plan.auto(27, 500, incremental=True), Plan.auto(81, 2000)],
    ids=["hyperband", "auto", "larger auto"],
)
def test_the_default_cap_needs_no_replay(plan, sampler):
    chance = random.Random(0)
    gym = Gym("async", lambda: chance.lognormvariate(0, 3))
    result = run_virtual("asyncio", sweep(gym.train, plan, concurrency=4, sampler=sampler).run)
    assert gym.epochs == result.plan.total_budget(incremental=True)


@kinds
@pytest.mark.parametrize("cap", [0, 2])
async def test_past_the_cap_trials_are_replayed(kind, cap):
    gym, plan = Gym(kind), Plan.hyperband(9)
    result = await sweep(gym.train, plan, limits=Limits(max_paused=cap)).run()
    assert history(result) == history(await sweep(from_scratch, plan).run())
    assert (gym.most_open, gym.open) == (cap + 1, 0)
    assert gym.epochs > plan.total_budget(incremental=True)


def test_a_replay_has_time_for_the_rounds_that_it_repeats(virtual):
    limits = Limits(max_paused=0, timeout=6.5)  # the last round adds 6 epochs, and its replay has 9
    assert virtual(sweep(Gym("async", lambda: 1).train, BRACKET, limits=limits).run).best.budget == 9


@kinds
async def test_an_interrupted_run_closes_them_and_the_next_replays(kind, checkpoint):
    gym = Gym(kind)
    async with sweep(gym.train, BRACKET, checkpoint=checkpoint).events() as events:
        async for event in events:
            if isinstance(event, halve.events.TrialPromoted):
                break
    assert gym.open == 0
    result = await sweep(gym.train, BRACKET, checkpoint=checkpoint).run()
    assert history(result) == history(await sweep(from_scratch, BRACKET).run())


@kinds
@pytest.mark.parametrize("length", [1, 2, 3])
async def test_one_that_ends_early_keeps_its_last_score(kind, length):
    starts = Counter()

    def train(config, trial):
        starts[trial.id] += 1
        for epoch in range(1, length + 1):
            yield {"score": config["x"] + epoch, "cost": 1}

    result = await sweep(as_kind(kind, train), BRACKET).run()
    assert all(e.score == e.config["x"] + min(e.budget, length) for e in result.evaluations)
    assert set(starts.values()) == {1}
    assert result.cost == sum(e.metrics["cost"] for e in result.evaluations) == 9 + 3 * (length - 1)


@kinds
def test_repeating_a_last_score_is_no_sign_that_an_outage_is_over(kind):
    def train(config, trial):
        if outage["calls"] and started:
            outage["calls"] -= 1
            raise OSError("down")
        yield -trial.id if trial.id else -0.5
        if trial.id == 0 and not started:
            started.append(True)
            raise OSError("down")
        while trial.id == 0:
            yield 100

    outage, started = {"calls": 5}, []
    result = sweep(as_kind(kind, train), Plan.of([(2, 1), (2, 2), (1, 3)])).run_sync()
    assert (result.best.trial_id, outage["calls"]) == (0, 0)


def test_one_that_ends_early_is_marked_wherever_it_is_shown(checkpoint):
    def train(config):
        yield from (config["x"] for _ in range(5))

    result = sweep(train, BRACKET, checkpoint=checkpoint).run_sync()
    assert [e.reached for e in halve.load(checkpoint).evaluations] == [None] * 12 + [5]
    assert "reached=5" in repr(result.best)
    assert result.to_columns()["reached"][-1] == 5
    command("report", checkpoint, cwd=checkpoint.parent)
    page = checkpoint.with_suffix(".html").read_text()
    assert all(
        "9 (ended at 5)" in text for text in (repr(result), command("status", checkpoint).stdout, page)
    )


@kinds
async def test_failures_and_retries(kind):
    starts = Counter()

    def train(config, trial):
        starts[trial.id] += 1
        if trial.id == 0:
            return
        yield trial.id
        if trial.id == 1:
            raise ValueError("diverged")
        if starts[trial.id] == 1:
            raise halve.Retry(after=0)
        yield 10

    plan = Plan.of([(3, 1), (2, 2)])
    result = await sweep(as_kind(kind, train), plan, limits=Limits(retry_for=0.05)).run()
    assert [e.score for e in result.evaluations] == [None, 1, 2, None, 10]
    assert "without yielding" in result.evaluations[0].error
    assert "ValueError: diverged" in result.evaluations[3].error


def test_a_timeout_covers_a_round_but_not_the_pause(virtual):
    closed = []

    async def train(config, trial):
        try:
            while True:
                await anyio.sleep(1000 if trial.id == 5 else 1)
                yield config["x"]
        finally:
            closed.append(trial.id)

    result = virtual(sweep(train, BRACKET, limits=Limits(timeout=7)).run)
    assert [(e.trial_id, e.error) for e in result.evaluations if e.error] == [
        (5, "TimeoutError: the objective timed out after 7 s")
    ]
    assert sorted(closed) == list(range(9))


@pytest.mark.filterwarnings("error")
def test_it_may_hold_a_task_group(virtual):
    owners, helpers = [], Counter()

    async def prefetch():
        helpers["running"] += 1
        try:
            await anyio.sleep_forever()
        finally:
            helpers["running"] -= 1

    async def train(config):
        owner = anyio.get_current_task().id
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(prefetch)
            for epoch in range(1, 100):
                await anyio.sleep(1)
                owners.append(anyio.get_current_task().id == owner)
                yield from_scratch(config, epoch)

    assert history(virtual(sweep(train, BRACKET, concurrency=3).run)) == history(
        sweep(from_scratch, BRACKET).run_sync()
    )
    assert (owners, helpers["running"]) == ([True] * BRACKET.total_budget(incremental=True), 0)


def crashing_once(crash):
    starts = Counter()

    async def background():
        await crash()
        raise OSError("the loader died")

    async def train(config, trial):
        starts[trial.id] += 1
        async with anyio.create_task_group() as tasks:
            if trial.id == 0 and starts[0] == 1:
                tasks.start_soon(background)
            for epoch in range(1, 100):
                await anyio.sleep(1)
                yield epoch - trial.id

    return sweep(train, Plan.of([(3, 1), (1, 3)]))


def test_a_background_crash_while_paused_costs_a_replay(virtual):
    with pytest.warns(RuntimeWarning, match="the loader died"):
        result = virtual(crashing_once(lambda: anyio.sleep(1.5)).run)
    assert (result.best.trial_id, result.best.budget, result.best.score) == (0, 3, 3)


@pytest.mark.filterwarnings("ignore:a generator objective failed")
@pytest.mark.parametrize("turns", range(8))
def test_a_crash_as_its_round_begins_never_passes_off_an_old_score(virtual, turns):
    async def crash():
        await anyio.sleep_until(int(anyio.current_time()) + 3)
        for _ in range(turns):
            await anyio.sleep(0)

    async def main():
        try:
            return (await crashing_once(crash).run()).best.score
        except halve.SweepAborted as error:
            return "the loader died" in str(error) and "failed"

    assert virtual(main) in (3, "failed")


def test_a_plain_one_keeps_its_thread_and_its_context():
    precision = contextvars.ContextVar("precision")

    def train(config):
        thread, token = threading.current_thread(), precision.set(config["x"])
        try:
            while thread is threading.current_thread():
                yield precision.get()
        finally:
            precision.reset(token)
            resets.append(token)

    resets = []
    result = sweep(train, BRACKET, concurrency=2).run_sync()
    assert all(e.score == e.config["x"] for e in result.evaluations)
    assert len(resets) == 9


@kinds
def test_the_winner_can_save_itself_as_it_is_closed(kind, checkpoint):
    def train(config, trial):
        try:
            for epoch in range(1, 100):  # noqa: B007
                yield config["x"]
        finally:
            (trial.save_dir / "model").write_text(f"{trial.id} {epoch}")

    result = sweep(as_kind(kind, train), BRACKET, checkpoint=checkpoint).run_sync()
    assert (result.best_dir / "model").read_text() == f"{result.best.trial_id} 9"
    assert folders(result) == [result.best_dir]


@kinds
async def test_no_model_waits_for_the_garbage_collector(kind):
    class Model:
        pass

    models, counts = weakref.WeakSet(), []

    def train(config, trial):
        models.add(model := Model())
        counts.append(len(models))
        for _ in range(2 if trial.id % 5 == 0 else 100):
            yield config["x"] / (trial.id % 4 != 1) + (model is None)

    gc.disable()
    try:
        await sweep(as_kind(kind, train), BRACKET * 4).run()
    finally:
        gc.enable()
    assert max(counts) <= 5  # a round's leaders, the running trial, and one that began beside a suspect
    assert not models


def test_an_async_one_that_never_awaits_is_stopped_at_a_yield():
    async def train(config, trial):
        while True:
            time.sleep(0.01 * (trial.id == 0))
            steps[trial.id] += 1
            yield 1.0

    steps = Counter()
    result = sweep(train, Plan.flat(2, budget=200), limits=Limits(timeout=0.5)).run_sync()
    assert "timed out" in result.evaluations[0].error
    assert steps[0] <= 51 and steps[1] == 200


@kinds
def test_a_save_that_is_cut_short_is_not_kept(kind, checkpoint):
    release = threading.Event()

    def plain(config, trial):
        try:
            yield 1.0
        finally:
            (trial.save_dir / "first half").touch()
            release.wait(60)
            (trial.save_dir / "second half").touch()

    async def waiting(config, trial):
        try:
            yield 1.0
        finally:
            (trial.save_dir / "first half").touch()
            await anyio.sleep_forever()

    train, before = waiting if kind == "async" else plain, set(threading.enumerate())
    with pytest.warns(RuntimeWarning, match="nothing that it saved is kept"):
        result = sweep(train, Plan.flat(1), limits=Limits(timeout=0.2), checkpoint=checkpoint).run_sync()
    release.set()
    eventually(lambda: not any(t.name == "halve generator" for t in set(threading.enumerate()) - before))
    assert (result.best.score, result.best_dir, folders(result)) == (1, None, [])
