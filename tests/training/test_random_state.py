"""Each generator has its own state of the global random streams."""

import asyncio
import random
import threading
import types

import anyio
import anyio.to_thread
import numpy as np
import pytest
from support.scripts import output_of
from support.training import sweep

import halve
from halve import Limits, Plan
from halve.executors import _random_state as random_state

BRACKET = Plan.of([(9, 1), (3, 3), (1, 9)])


@pytest.fixture(params=["random", "numpy", "torch"])
def stream(request):
    """Normal draws, since each library keeps a spare one beside its stream."""
    if request.param == "torch":
        torch = pytest.importorskip("torch")
        return types.SimpleNamespace(seed=torch.manual_seed, draw=lambda: float(torch.randn(())))
    if request.param == "numpy":
        return types.SimpleNamespace(seed=np.random.seed, draw=np.random.normal)
    return types.SimpleNamespace(seed=random.seed, draw=random.gauss)


def seeded(stream):
    def train(config, trial):
        stream.seed(trial.seed)
        try:
            while True:
                yield stream.draw()
        finally:
            stream.seed(0)

    return train


def undisturbed(stream):
    def objective(config, budget, trial):
        stream.seed(trial.seed)
        return [stream.draw() for _ in range(budget)][-1]

    return scores(sweep(objective, BRACKET).run_sync())


def scores(result):
    return [(e.trial_id, e.budget, e.score) for e in result.evaluations]


@pytest.mark.parametrize("max_paused", [None, 0, 2])
def test_a_plain_one_scores_the_same_paused_or_replayed(stream, max_paused):
    result = sweep(seeded(stream), BRACKET, limits=Limits(max_paused=max_paused)).run_sync()
    assert scores(result) == undisturbed(stream)


async def test_or_resumed(stream, checkpoint):
    tuned = sweep(seeded(stream), BRACKET, checkpoint=checkpoint)
    async with tuned.events() as events:
        async for event in events:
            if isinstance(event, halve.events.EvaluationFinished) and event.evaluation.budget == 3:
                break
    assert scores(await tuned.run()) == undisturbed(stream)


@pytest.mark.parametrize("concurrency", [1, 4])
async def test_async_ones_and_their_tasks_may_interleave(stream, concurrency):
    async def draw_into(drawn):
        await anyio.sleep(0)
        drawn.append(stream.draw())

    async def train(config, trial):
        stream.seed(trial.seed)
        drawn = []
        try:
            while True:
                await draw_into(drawn)
                yield drawn[-1]
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(draw_into, drawn)
                yield drawn[-1]
        finally:
            await anyio.sleep(0)
            stream.seed(0)

    assert scores(await sweep(train, BRACKET, concurrency=concurrency).run()) == undisturbed(stream)


async def test_an_async_one_may_draw_in_a_thread_at_concurrency_1(stream):
    async def train(config, trial):
        stream.seed(trial.seed)
        while True:
            yield await anyio.to_thread.run_sync(stream.draw)

    assert scores(await sweep(train, BRACKET).run()) == undisturbed(stream)


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize("kind", ["plain", "async"])
def test_unseeded_ones_never_repeat_a_draw(stream, kind, concurrency):
    drawn = []

    def plain(config):
        while True:
            drawn.append((stream.draw(), stream.draw()))
            yield config["x"]

    async def awaiting(config):
        for score in plain(config):
            await asyncio.sleep(0)
            yield score

    sweep(plain if kind == "plain" else awaiting, BRACKET * 3, concurrency=concurrency).run_sync()
    drawn.append((stream.draw(), stream.draw()))
    assert len(set(drawn)) == len(drawn)


def test_the_programs_seed_fixes_unseeded_ones_and_outlives_seeded_ones(stream):
    def train(config):
        while True:
            yield stream.draw()

    def after_seeding(seed, objective):
        stream.seed(seed)
        return scores(sweep(objective, BRACKET).run_sync()), stream.draw()

    assert after_seeding(1, train) == after_seeding(1, train)
    assert after_seeding(1, train)[0] != after_seeding(2, train)[0]
    assert after_seeding(1, seeded(stream))[1] != after_seeding(2, seeded(stream))[1]


def test_no_stream_is_swapped_under_a_running_thread():
    first_is_waiting = threading.Event()
    others_are_done = threading.Event()

    def train(config, trial):
        if trial.id == 0:
            random.seed(7)
            first_is_waiting.set()
            others_are_done.wait()
            yield random.random()
        first_is_waiting.wait()
        if trial.id == 3:
            others_are_done.set()
        yield 0.0

    result = sweep(train, Plan.flat(4), concurrency=2).run_sync()
    assert result.evaluations[0].score == random.Random(7).random()


def test_a_library_may_be_imported_inside_the_generator(tmp_path):
    source = """
        def train(config, trial):
            import numpy as np
            np.random.seed(trial.seed)
            own = np.random.RandomState(trial.seed)
            while True:
                yield float(np.random.normal() == own.normal())

        def other(config):
            yield 1.0

        sweep(other).run_sync()
        print("numpy" in sys.modules, "torch" in sys.modules)
        print({e.score for e in sweep(train, halve.Plan.hyperband(9)).run_sync().evaluations})
    """
    assert output_of(tmp_path, source) == "False False\n{1.0}\n"


def test_numpys_bit_generator_may_be_replaced():
    def choose(seed):
        np.random.set_bit_generator(np.random.PCG64(seed))

    stream = types.SimpleNamespace(seed=choose, draw=np.random.normal)
    before = np.random.get_bit_generator()
    try:
        result = sweep(seeded(stream), BRACKET).run_sync()
        assert np.random.get_bit_generator() is before
        assert scores(result) == undisturbed(stream)
    finally:
        np.random.set_bit_generator(before)


def test_cuda_is_kept_once_it_is_initialised_and_left_alone_before(monkeypatch):
    torch = pytest.importorskip("torch")
    device = random.Random()
    asked = []
    stand_ins = {
        "get_rng_state_all": lambda: asked.append(True) or device.getstate(),
        "set_rng_state_all": device.setstate,
        "manual_seed_all": device.seed,
        "initial_seed": lambda: 0,
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(random_state, "_globals", random_state._Globals())
    stream = types.SimpleNamespace(seed=device.seed, draw=device.random)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    sweep(seeded(stream), BRACKET).run_sync()
    assert not asked
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    assert scores(sweep(seeded(stream), BRACKET).run_sync()) == undisturbed(stream)
