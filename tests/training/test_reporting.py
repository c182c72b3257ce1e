"""``trial.report``, curves and ``score_from``, in this process."""

import asyncio
import math
import pickle
import threading

import anyio
import pytest
from support.training import folders, from_scratch, sweep

import halve
from halve import Eliminated, Limits, Plan
from halve.events import EvaluationFinished, StepReported

BRACKET = Plan.of([(9, 1), (3, 3), (1, 9)])


def reporting(config, trial):
    for epoch in range(1, trial.max_budget + 1):
        trial.report(from_scratch(config, epoch), epochs=epoch)


def yielding(config):
    for epoch in range(1, 1000):
        yield {"score": from_scratch(config, epoch), "epochs": epoch}


def story(result):
    return [(e, e.reports, e.seed) for e in result.evaluations]


@pytest.mark.parametrize("concurrency", [1, 4])
async def test_reports_and_yields_give_one_history_and_no_epoch_is_trained_twice(concurrency):
    trained = []

    def train(config, trial):
        for epoch in range(1, trial.max_budget + 1):
            trained.append(epoch)
            trial.report(from_scratch(config, epoch), epochs=epoch)

    result = await sweep(train, concurrency=concurrency).run()
    assert story(result) == story(await sweep(yielding).run())
    assert len(trained) == Plan.hyperband(9).total_budget(incremental=True)
    for e in result.evaluations:
        assert e.curve == tuple((step, from_scratch(e.config, step)) for step in range(1, e.budget + 1))


def test_elimination_passes_except_exception_and_runs_finally():
    endings = []

    def train(config, trial):
        try:
            reporting(config, trial)
        except Exception:
            endings.append("swallowed")
        except Eliminated:
            endings.append("eliminated")
            raise
        else:
            endings.append("own end")

    sweep(train, BRACKET).run_sync()
    assert sorted(endings) == ["eliminated"] * 8 + ["own end"]


def test_a_trial_that_swallows_its_elimination_changes_nothing():
    def train(config, trial):
        try:
            reporting(config, trial)
        except Eliminated:
            return 1e9

    for max_paused in (0, None):
        limits = Limits(max_paused=max_paused)
        assert story(sweep(train, limits=limits).run_sync()) == story(sweep(reporting).run_sync())


@pytest.mark.parametrize("plan", [BRACKET, Plan.flat(2, budget=9)])
def test_the_last_round_runs_to_its_own_end_and_what_it_returns_is_its_score(plan):
    def train(config, trial):
        for epoch in range(1, 13):
            trial.report(config["x"] + epoch)
        (trial.save_dir / "model").write_text("done")
        return 100 + config["x"]

    result = sweep(train, plan).run_sync()
    assert result.best.score == 100 + result.best.config["x"]
    assert [step for step, _ in result.best.curve] == list(range(1, 13))
    assert (result.best_dir / "model").read_text() == "done"


def test_a_trial_that_ends_early_keeps_its_score_and_its_model(checkpoint):
    starts = []

    def train(config, trial):
        starts.append(trial.id)
        trial.report(config["x"])
        trial.report(config["x"] + 1)
        (trial.save_dir / "model").write_text(str(config["x"]))

    result = sweep(train, BRACKET, checkpoint=checkpoint).run_sync()
    assert (result.best.budget, result.best.reached, len(starts)) == (9, 2, 9)
    assert float((result.best_dir / "model").read_text()) + 1 == result.best.score
    assert folders(result) == [result.best_dir]


@pytest.mark.parametrize("max_paused", [0, None])
def test_steps_may_skip_past_the_end_of_a_round(max_paused):
    def train(config, trial):
        for step in (4, 8, 12):
            trial.report(config["x"] + step, step)

    result = sweep(train, BRACKET, limits=Limits(max_paused=max_paused)).run_sync()
    assert {(e.budget, e.curve[-1][0]) for e in result.evaluations} == {(1, 4), (3, 4), (9, 12)}


def saving(when, trained):
    def train(config, trial):
        weights = int((trial.load_dir / "weights").read_text()) if trial.load_dir else 0

        def save(now):
            if now == when:
                (trial.save_dir / "weights").write_text(str(weights))

        try:
            for epoch in range(trial.previous_budget + 1, trial.max_budget + 1):
                trained.append(epoch)
                weights += epoch
                save("before")
                trial.report(config["x"] + weights, epochs=epoch)
                save("after")
        finally:
            save("finally")

    return train


@pytest.mark.parametrize("max_paused", [0, 1])
@pytest.mark.parametrize("when", ["before", "finally", "after", "never"])
def test_a_stopped_trial_goes_on_only_from_the_state_of_its_last_step(when, max_paused, checkpoint):
    trained = []
    result = sweep(
        saving(when, trained), limits=Limits(max_paused=max_paused), checkpoint=checkpoint
    ).run_sync()
    assert story(result) == story(halve.load(checkpoint)) == story(sweep(yielding).run_sync())
    is_replayed = len(trained) > Plan.hyperband(9).total_budget(incremental=True)
    assert is_replayed == (when in ("after", "never"))
    assert len(folders(result)) <= 3


def test_a_trial_that_saves_but_never_loads_is_replayed():
    def train(config, trial):
        (trial.save_dir / "notes").write_text("")
        reporting(config, trial)

    assert story(sweep(train, limits=Limits(max_paused=0)).run_sync()) == story(sweep(yielding).run_sync())


async def test_a_coroutine_reports_from_a_thread():
    async def train(config, trial):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(anyio.to_thread.run_sync, lambda: reporting(config, halve.current_trial()))

    assert story(await sweep(train, concurrency=3).run()) == story(await sweep(yielding).run())


async def test_a_report_on_the_loop_points_to_async_generators():
    async def train(config, trial):
        trial.report(1.0)

    with pytest.raises(halve.SweepAborted, match="async generator"):
        await sweep(train).run()


def test_a_plain_function_may_report_on_a_loop_of_its_own():
    async def inner(config, trial):
        reporting(config, trial)

    result = sweep(lambda config, trial: asyncio.run(inner(config, trial))).run_sync()
    assert story(result) == story(sweep(yielding).run_sync())


@pytest.mark.parametrize(
    ("reports", "told"),
    [
        ([("high", None)], "must return a number"),
        ([(1.0, 0), (1.0, 0)], "at least 1, not 0"),
        ([(1.0, 0.5)], "whole number"),
        ([], "must report its steps"),
    ],
)
def test_a_misuse_aborts_early(reports, told):
    calls = []

    def train(config, trial):
        calls.append(trial.id)
        for score, step in reports:
            trial.report(score, step)
        return 1.0

    with pytest.raises(halve.SweepAborted, match=told):
        sweep(train).run_sync()
    assert len(calls) <= 3


def test_a_timed_out_trial_is_stopped_at_its_next_report():
    late = threading.Event()
    stopped = threading.Event()

    def train(config, trial):
        if trial.id == 1:
            late.wait()
            with pytest.raises(Eliminated):
                trial.report(1.0)
            stopped.set()
        reporting(config, trial)

    result = sweep(train, BRACKET, concurrency=2, limits=Limits(timeout=0.3)).run_sync()
    late.set()
    assert [e.trial_id for e in result.evaluations if e.score is None] == [1]
    assert stopped.wait(30)


def peaking(config, trial):
    for step, score in enumerate([config["x"], 5 * config["x"] % 1 + 1, -1, math.nan, *[-2] * 5], 1):
        trial.report(score, at=step)


@pytest.mark.parametrize("max_paused", [0, None])
def test_score_from_best_ranks_by_the_best_step(max_paused, checkpoint):
    plan = Plan.of([(4, 3), (2, 4), (1, 9)])
    limits = Limits(max_paused=max_paused)
    result = sweep(peaking, plan, score_from="best", checkpoint=checkpoint, limits=limits).run_sync()
    assert all((e.score, e.metrics) == (5 * e.config["x"] % 1 + 1, {"at": 2}) for e in result.evaluations)
    assert result.best.score == max(e.score for e in result.evaluations)
    assert math.isnan(result.best.curve[3][1])
    assert story(halve.load(checkpoint)) == story(result)
    with pytest.raises(halve.CheckpointError, match="score_from was 'best'"):
        sweep(peaking, plan, checkpoint=checkpoint).run_sync()


def test_a_function_with_a_budget_only_fills_its_curve(checkpoint):
    def train(config, budget):
        for epoch in range(budget):
            halve.current_trial().report(config["x"] + epoch / budget)

    result = sweep(train, checkpoint=checkpoint).run_sync()
    for e in halve.load(checkpoint).evaluations:
        assert e.curve == tuple((n + 1, e.config["x"] + n / e.budget) for n in range(e.budget))
        assert e.score == e.curve[-1][1]
    assert result.finished


def test_with_no_steps_the_curve_has_a_point_for_each_round(checkpoint):
    best = sweep(from_scratch, BRACKET, checkpoint=checkpoint).run_sync().best
    expected = tuple((budget, from_scratch(best.config, budget)) for budget in (1, 3, 9))
    assert best.curve == halve.load(checkpoint).best.curve == expected


def test_each_step_is_journaled_once(checkpoint):
    sweep(reporting, checkpoint=checkpoint, limits=Limits(max_paused=0)).run_sync()
    assert checkpoint.read_text().count('"type":"step"') == Plan.hyperband(9).total_budget(incremental=True)


@pytest.mark.parametrize("max_paused", [0, None])
@pytest.mark.parametrize("objective", [reporting, yielding])
async def test_each_step_is_an_event_once_and_before_its_result(objective, max_paused):
    curves = {}
    async with sweep(objective, concurrency=2, limits=Limits(max_paused=max_paused)).events() as events:
        async for event in events:
            if isinstance(event, StepReported):
                assert event.metrics == {"epochs": event.step}
                curves.setdefault(event.job.trial_id, []).append((event.step, event.score))
            elif isinstance(event, EvaluationFinished):
                assert tuple(curves[event.evaluation.trial_id]) == event.evaluation.curve
    assert len(curves) == Plan.hyperband(9).n_trials


async def test_a_step_is_an_event_while_its_round_goes_on():
    heard = threading.Event()

    def train(config, trial):
        trial.report(1.0)
        return float(heard.wait(30))

    async with sweep(train, Plan.flat(1)).events() as events:
        async for event in events:
            if isinstance(event, StepReported):
                heard.set()
    assert events.result.best.score == 1


@pytest.mark.parametrize("concurrency", [1, 4])
def test_the_seed_retrains_an_evaluation_even_among_equal_configs(concurrency, checkpoint):
    async def train(config):
        await anyio.sleep(0)
        return halve.current_trial().seed

    for n_trials in (4, 8):
        options = {"direction": "maximize", "concurrency": concurrency, "checkpoint": checkpoint, "seed": 3}
        halve.Sweep(train, {"x": [1]}, Plan.flat(n_trials), **options).run_sync()
    evaluations = halve.load(checkpoint).evaluations
    assert all(e.score == e.seed for e in evaluations)
    assert len({e.seed for e in evaluations}) == 8


def test_outside_a_sweep_reports_do_nothing():
    sweep(reporting).run_sync()
    trial = halve.current_trial()
    trial.report(1.0, accuracy=2)
    assert (trial.load_dir, trial.previous_budget, trial.max_budget) == (None, 0, None)


def test_a_trial_can_be_sent_to_another_process_but_cannot_report_there():
    def train(config, budget, trial):
        copy = pickle.loads(pickle.dumps(trial))
        with pytest.raises(halve.DefinitionError, match="copy"):
            copy.report(1.0)
        return float((copy.seed, copy.save_dir) == (trial.seed, trial.save_dir))

    assert sweep(train, Plan.flat(1)).run_sync().best.score == 1
