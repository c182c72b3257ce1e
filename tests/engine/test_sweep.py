import asyncio
import decimal
import functools
import gc
import logging
import math
import pickle
import random
import threading
import time
import weakref

import anyio
import numpy as np
import pytest
import structlog
from support.history import history
from support.virtual_time import BACKENDS, run_virtual

import halve
from halve import Choice, DefinitionError, Float, Int, Limits, Plan, Sweep, SweepAborted, events
from halve.samplers import Grid, LatinHypercube, Random, Tree

SPACE = {"x": Float(0, 1)}


async def identity(config, budget):
    return config["x"]


def sweep(objective=identity, plan=Plan.hyperband(9), space=SPACE, **options):  # noqa: B008
    return Sweep(objective, space, plan, **{"direction": "maximize", "sampler": Random(), **options})


@pytest.mark.parametrize("sampler", [Random(), LatinHypercube(), Grid(), Tree(), None], ids=repr)
def test_one_history_on_any_backend_at_any_concurrency(sampler):
    def run(backend, concurrency):
        rng, active = random.Random(concurrency), []

        async def objective(config, budget):
            active.append(budget)
            assert len(active) <= concurrency
            await anyio.sleep(rng.expovariate(1))
            active.pop()
            return round(config["x"] * 3) / (config["n"] > 6 or budget == 9)

        space = {"x": Float(0, 1), "n": Int(0, 9)}
        limits = Limits(max_consecutive_failures=99)
        options = {"sampler": sampler, "concurrency": concurrency, "lookahead": 4, "limits": limits}
        return history(run_virtual(backend, sweep(objective, space=space, **options).run))

    first, *others = (run(backend, concurrency) for backend in BACKENDS for concurrency in (1, 3, 40))
    assert all(other == first for other in others)


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_slot_is_used(backend):
    async def objective(config):
        await anyio.sleep(10)
        return 0

    async def main():
        start = anyio.current_time()
        await sweep(objective, Plan.flat(400), concurrency=100).run()
        return anyio.current_time() - start

    assert run_virtual(backend, main) == pytest.approx(40)


async def test_coroutines_run_on_the_loop_and_functions_in_threads():
    threads = set()

    def plain(config, budget):
        threads.add(threading.get_ident())
        return 0

    async def coroutine(config, budget):
        return plain(config, budget)

    await sweep(coroutine).run()
    assert threads == {threading.get_ident()}
    threads.clear()
    await sweep(plain, concurrency=2).run()
    assert threading.get_ident() not in threads


async def test_run_sync_works_inside_a_running_loop():
    assert sweep().run_sync() == await sweep().run()


class Callable:
    async def __call__(self, config, budget):
        return budget


@pytest.mark.parametrize(
    "objective",
    [
        lambda config, epochs: epochs,
        lambda config, *, budget: budget,
        lambda config, scale=1, budget=0: scale * budget,
        lambda config, trial, budget: budget + trial.seed * 0,
        lambda config, budget, trial=None, other=1: budget * other + trial.id * 0,
        lambda *args: args[1],
        lambda config, budget: Callable()(config, budget),
        functools.partial(lambda data, config, budget, scale: budget * scale, "data", scale=1),
        Callable(),
    ],
)
def test_signatures(objective):
    assert all(e.score == e.budget for e in sweep(objective).run_sync().evaluations)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": 3}, "must be a function"),
        ({"objective": lambda config: 0}, "takes none"),
        ({"objective": lambda config, epochs=3: 0}, "takes none"),
        ({"objective": lambda trial: 0}, "first parameter"),
        ({"objective": lambda config, budget, data: 0}, "'data' has no default"),
        ({"plan": 100}, "plan must be"),
        ({"direction": "max"}, "direction"),
        ({"sampler": Random}, r"Random\(\)"),
        ({"sampler": "random"}, "propose"),
        ({"seed": None}, "seed"),
        ({"concurrency": 0}, "concurrency"),
        ({"lookahead": 1.5}, "lookahead"),
        ({"limits": {"timeout": 1}}, "limits"),
        ({"executor": "processes"}, "executor"),
        ({"checkpoint": 3}, "checkpoint"),
        ({"initial_configs": {"x": 1}}, "list of configs"),
        ({"initial_configs": [{"x": 2}]}, r"initial_configs\[0\]: x: 2 is outside"),
        ({"initial_configs": [{"x": 1, "y": 1}]}, "y: not an active"),
        ({"initial_configs": [{}]}, "x: missing"),
        ({"initial_configs": [{"x": 1}] * 99}, "more initial_configs"),
        ({"warm_start": "old.jsonl"}, "warm_start"),
    ],
)
def test_a_bad_definition_is_refused_when_it_is_made(options, message):
    with pytest.raises(DefinitionError, match=message):
        sweep(**options)


@pytest.mark.parametrize(
    "options", [{"timeout": 0}, {"max_time": "1h"}, {"max_cost": math.nan}, {"retry_for": -1}]
)
def test_bad_limits(options):
    with pytest.raises(DefinitionError, match=next(iter(options))):
        Limits(**options)


@pytest.mark.parametrize("direction", ["maximize", "minimize"])
def test_neither_nan_nor_a_lucky_low_budget_score_wins(direction):
    sign = 1 if direction == "maximize" else -1

    def objective(config, budget):
        if config["x"] > 0.8:
            return sign * (math.nan if config["x"] > 0.9 else math.inf)
        return sign * config["x"] / budget

    result = sweep(objective, Plan.hyperband(9) * 2, direction=direction).run_sync()
    finalists = [e for e in result.evaluations if e.budget == 9 and e.score is not None]
    assert result.best is max(finalists, key=lambda e: e.config["x"]) is result.trajectory()[-1].evaluation
    failed = [e for e in result.evaluations if e.config["x"] > 0.8]
    assert failed
    assert all(e.score is None and e.error and e.trial_id == e.slot for e in failed)


def test_ties_go_to_the_lower_trial_id():
    result = sweep(lambda config, budget: 1, concurrency=4).run_sync()
    assert result.best.trial_id == 0
    assert [e.trial_id for e in result.evaluations[9:13]] == [0, 1, 2, 0]


class Tensor:
    def item(self):
        return 0.5


@pytest.mark.parametrize("score", [np.float32(0.5), np.array(0.5), Tensor(), decimal.Decimal("0.5")])
def test_number_like_scores(score):
    best = sweep(lambda config: {"score": score, "n": np.int64(2)}, Plan.flat(1)).run_sync().best
    assert (type(best.score), best.score, best.metrics) == (float, 0.5, {"n": 2})


@pytest.mark.parametrize(
    "score", [None, "0.5", True, np.True_, [0.5], np.ones(2), {"loss": 1}, {"score": None}]
)
def test_what_is_no_score_stops_the_sweep_at_once(score):
    calls = []
    with pytest.raises(SweepAborted, match=r"must return a number|needs the key 'score'"):
        sweep(lambda config, budget: calls.append(1) or score).run_sync()
    assert len(calls) == 1


def test_mutation_changes_no_record_and_no_other_trial():
    class Scaler:
        fitted = False

    scaler = Scaler()

    def objective(config, budget):
        assert (config["layers"], config["scaler"].fitted) == ([8], False)
        config["layers"].append(1)
        config["scaler"].fitted = True
        return {"score": config.pop("x"), "curve": [1]}

    result = sweep(objective, space=SPACE | {"layers": [[8]], "scaler": Choice({"z": scaler})}).run_sync()
    result.best.config["layers"].clear()
    result.best.metrics["curve"].clear()
    assert result.best.config == {"x": result.best.score, "layers": [8], "scaler": scaler}
    assert result.best.metrics == {"curve": [1]}
    assert not any(e.error for e in result.evaluations)


@pytest.mark.parametrize("in_thread", [False, True])
async def test_no_trial_is_kept_alive(in_thread):
    class Model:
        pass

    models = []

    def plain(config, budget):
        gc.collect(0)
        assert not any(model() for model in models)
        model = Model()
        models.append(weakref.ref(model))
        return model.missing if config["x"] < 0.5 else {"score": 1, "model": model}

    async def coroutine(config, budget):
        return plain(config, budget)

    result = await sweep(plain if in_thread else coroutine).run()
    assert not any("AssertionError" in (e.error or "") for e in result.evaluations)
    assert not any(model() for model in models)


def test_results_pickle_and_tabulate():
    result = sweep(lambda config, budget: {"score": 1, "x": 2}, space=SPACE | {"budget": ["a"]}).run_sync()
    assert pickle.loads(pickle.dumps(result)).best.config == result.best.config
    frame = result.to_dataframe()
    assert len(frame) == len(result.evaluations)
    assert {"x", "metrics.x", "budget", "config.budget"} <= set(frame.columns)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_timeout_fails_that_evaluation_and_counts_no_queueing(backend):
    async def objective(config):
        await anyio.sleep(100 if config["x"] > 0.5 else 4)
        return 1

    result = run_virtual(
        backend, sweep(objective, Plan.flat(12), limits=Limits(timeout=5), concurrency=2).run
    )
    assert {("timed out" in (e.error or ""), e.config["x"] > 0.5) for e in result.evaluations} == {
        (True, True),
        (False, False),
    }


@pytest.mark.parametrize("backend", BACKENDS)
def test_max_time_keeps_the_calls_in_flight(backend, checkpoint):
    async def objective(config):
        await anyio.sleep(10)
        return config["x"]

    limited = sweep(objective, Plan.flat(7), limits=Limits(max_time=15), concurrency=2, checkpoint=checkpoint)
    first = run_virtual(backend, limited.run)
    assert (len(first.evaluations), first.finished, first.stop_reason) == (4, False, "max_time")
    assert halve.load(checkpoint) == first
    second = run_virtual(backend, limited.run)
    assert (len(second.evaluations), second.finished, second.stop_reason) == (7, True, None)


def test_awaiting_a_cancelled_task_is_a_failure_and_not_a_stop():
    async def objective(config):
        if config["x"] < 0.5:
            task = asyncio.ensure_future(asyncio.sleep(9))
            task.cancel()
            await task
        return 1

    result = sweep(objective, Plan.flat(8)).run_sync()
    assert result.finished
    assert any("CancelledError" in (e.error or "") for e in result.evaluations)


async def test_a_slow_sampler_does_not_stall_the_loop():
    loop_is_alive = threading.Event()

    class Slow:
        learns = True

        def propose(self, request):
            loop_is_alive.clear()
            assert loop_is_alive.wait(20)
            return {"x": request.rng().random()}

    async def heartbeat():
        while True:
            loop_is_alive.set()
            await anyio.sleep(0.001)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(heartbeat)
        assert (await sweep(plan=Plan.flat(3), sampler=Slow()).run()).finished
        tasks.cancel_scope.cancel()


async def test_events_tell_the_whole_story():
    async with sweep(plan=Plan.successive_halving(9), concurrency=2).events() as stream:
        seen = [event async for event in stream]

    def of(kind):
        return [event for event in seen if isinstance(event, kind)]

    assert (type(seen[0]), seen[0].resumed, seen[-1].result) == (events.SweepStarted, 0, stream.result)
    assert sorted((e.evaluation for e in of(events.EvaluationFinished)), key=lambda e: e.slot) == list(
        stream.result.evaluations
    )
    kinds = (events.EvaluationStarted, events.TrialPromoted, events.TrialEliminated, events.BracketFinished)
    assert [len(of(kind)) for kind in kinds] == [13, 4, 8, 1]


async def test_leaving_the_events_early_stops_the_run_resumably(checkpoint):
    async with sweep(checkpoint=checkpoint).events() as stream:
        async for event in stream:
            if isinstance(event, events.TrialPromoted):
                break
    assert 9 <= len(stream.result.evaluations) <= 12
    assert halve.load(checkpoint).stop_reason == stream.result.stop_reason == "interrupted"
    assert await sweep(checkpoint=checkpoint).run() == await sweep().run()


async def test_errors_leave_the_events_unwrapped():
    with pytest.raises(KeyError):
        async with sweep().events():
            raise KeyError
    with pytest.raises(SweepAborted):
        async with sweep(lambda config, budget: 1 / 0).events() as stream:
            async for _ in stream:
                pass
    assert stream.result.stop_reason == "aborted"


def test_the_library_is_silent_and_configures_nothing(capfd):
    sweep(lambda config, budget: 1 / (config["x"] > 0.3)).run_sync()
    assert capfd.readouterr() == ("", "")
    assert not structlog.is_configured()
    assert not logging.getLogger("halve").handlers


def test_logs_on_request_have_the_trial_bound(caplog):
    bound = []
    with caplog.at_level(logging.INFO, "halve"):
        sweep(
            lambda config: bound.append(structlog.contextvars.get_contextvars()) or 1, Plan.flat(2)
        ).run_sync()
    assert any("evaluation_finished" in line and "trial_id=1" in line for line in caplog.messages)
    assert [context["trial_id"] for context in bound] == [0, 1]
    assert structlog.contextvars.get_contextvars() == {}


def test_asyncios_own_cancellation_stops_the_run_resumably(checkpoint):
    async def main():
        reached = asyncio.Event()

        async def stuck_in_round_one(config, budget):
            if budget > 1:
                reached.set()
                await asyncio.Event().wait()
            return config["x"]

        task = asyncio.create_task(sweep(stuck_in_round_one, checkpoint=checkpoint).run())
        await reached.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert len(halve.load(checkpoint).evaluations) == 9
        assert await sweep(checkpoint=checkpoint, accept_changes=True).run() == await sweep().run()

    asyncio.run(main())


def test_a_masked_score_is_a_failure_and_an_awkward_metric_is_not():
    class Unprintable:
        def __repr__(self):
            raise RuntimeError("no")

    def objective(config, trial):
        score = 1 if trial.id else np.ma.masked_invalid([math.nan]).mean()
        return {"score": score, "odd": Unprintable(), "huge": bytes(10**6)}

    result = sweep(objective, Plan.flat(2), direction="minimize").run_sync()
    assert [e.score for e in result.evaluations] == [None, 1]
    assert all(value.startswith("<not kept") for value in result.best.metrics.values())


def test_labels_are_not_mistaken_for_values():
    seen = []

    class Spy:
        learns = True

        def propose(self, request):
            seen.extend((e.config["w"], e.score) for e in request.warm_start)
            return request.warm_start[0].point

    space = {
        "w": Choice({1: 2, 2: 4, 3: 8}),
        "steps": Choice({"one": [threading.Event()], "two": [Tensor()]}),
    }
    first = sweep(lambda config: config["w"], Plan.flat(6), space).run_sync()
    configs = [e.config for e in first.evaluations]
    options = {"sampler": Spy(), "warm_start": first, "initial_configs": configs}
    second = sweep(lambda config: config["w"], Plan.flat(7), space, **options).run_sync()
    assert second.evaluations[:6] == first.evaluations
    assert set(seen) == {(2, 2), (4, 4), (8, 8)}


async def test_no_thread_goes_on_to_another_call_after_a_cancellation(checkpoint):
    calls = []

    def objective(config):
        calls.append(config)
        return config["x"]

    options = {"direction": "maximize", "sampler": halve.samplers.Random(), "concurrency": 3}
    sweep = halve.Sweep(
        objective, {"x": halve.Float(0, 1)}, halve.Plan.flat(10**6), checkpoint=checkpoint, **options
    )
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(sweep.run)
        while len(calls) < 100:
            await anyio.sleep(0.001)
        tasks.cancel_scope.cancel()
    recorded = halve.load(checkpoint).evaluations
    await anyio.sleep(0.05)
    assert recorded == sweep.last_result.evaluations and len(recorded) <= len(calls) <= len(recorded) + 3


def test_a_virtual_clock_stands_still_for_a_slow_sampler(anyio_backend):
    class Slow:
        learns = False

        def propose(self, request):
            time.sleep(0.02)
            return {"x": request.rng().random()}

    async def objective(config):
        await anyio.sleep(1)
        return anyio.current_time()

    async def main():
        sweep = halve.Sweep(
            objective, {"x": halve.Float(0, 1)}, halve.Plan.flat(5), direction="maximize", sampler=Slow()
        )
        began = anyio.current_time()
        with anyio.fail_after(3600):
            return (await sweep.run()).best.score - began

    assert run_virtual(anyio_backend, main) == pytest.approx(5)
