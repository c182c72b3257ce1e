"""A failure counts only if it recurs while other calls succeed."""

import json
from collections import Counter

import anyio
import pytest
from support.history import whole_history
from support.limiters import Refusal
from support.virtual_time import BACKENDS, run_virtual

import halve
from halve import Float, Limits, Plan, Sweep, SweepAborted
from halve.samplers import Grid, Random, Tree

HALVING = Plan.of([(9, 1), (3, 3), (1, 9)])


@pytest.fixture(params=BACKENDS)
def virtual(request):
    return lambda sweep: run_virtual(request.param, sweep.run)


def grid(objective, plan=HALVING, size=9, **options):
    return Sweep(objective, {"n": range(size)}, plan, direction="maximize", sampler=Grid(), **options)


def troubled(trouble, calls=None):
    """An objective that first calls ``trouble(n, budget, attempt)``."""
    calls = Counter() if calls is None else calls

    async def objective(config, budget):
        calls[config["n"], budget] += 1
        attempt = calls[config["n"], budget]
        await anyio.sleep(1)
        return trouble(config["n"], budget, attempt) or config["n"] + budget

    return objective


def failing(error, when):
    def trouble(*call):
        if when(*call):
            raise error

    return trouble


def clean(*_):
    return None


def failed(result):
    return sorted({e.config["n"] for e in result.evaluations if e.error})


@pytest.mark.parametrize("sampler", [Random(), Tree(), None], ids=repr)
@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize("length", [1, 3, 15])
def test_an_outage_at_any_moment_leaves_no_mark(sampler, concurrency, length):
    def run(outage):
        calls = []

        async def objective(config, budget):
            calls.append(budget)
            is_down = len(calls) in outage
            await anyio.sleep(0.1 if is_down else budget)
            if is_down:
                raise OSError("down")
            return config["x"] + 1 / budget

        options = {"sampler": sampler, "concurrency": concurrency}
        sweep = Sweep(objective, {"x": Float(0, 1)}, HALVING * 2, direction="maximize", **options)
        return run_virtual("asyncio", sweep.run)

    expected = run(())
    for onset in range(1, 27, 1 if sampler else 5):
        assert run(range(onset, onset + length)) == expected, onset


@pytest.mark.parametrize("concurrency", [1, 64])
@pytest.mark.parametrize("times", [1, 2])
def test_every_evaluation_may_fail_at_first(virtual, concurrency, times):
    options = {"plan": Plan.successive_halving(27), "size": 27, "concurrency": concurrency}
    flaky = troubled(failing(KeyError(), lambda n, budget, attempt: attempt <= times))
    assert virtual(grid(flaky, **options)) == virtual(grid(troubled(clean), **options))


def test_a_burst_of_instant_failures_is_waited_out(virtual):
    async def objective(config):
        if 100 <= anyio.current_time() - start.setdefault("at", anyio.current_time()) < 160:
            raise OSError("the share is not mounted")
        await anyio.sleep(10)
        return config["n"]

    start = {}
    result = virtual(grid(objective, Plan.flat(50), 50))
    assert (result.finished, failed(result)) == (True, [])


@pytest.mark.parametrize("concurrency", [1, 3])
@pytest.mark.parametrize("bad", [{0}, {4}, {8}, {1, 2, 7}])
def test_a_bad_config_costs_three_attempts_and_the_others_one(virtual, concurrency, bad):
    calls = Counter()
    objective = troubled(failing(ValueError(), lambda n, *_: n in bad), calls)
    assert failed(virtual(grid(objective, concurrency=concurrency))) == sorted(bad)
    assert {(n in bad, count) for (n, _), count in calls.items()} == {(True, 3), (False, 1)}


def test_nan_and_a_timeout_cost_one_attempt(virtual):
    calls = Counter()

    async def objective(config):
        calls[config["n"]] += 1
        await anyio.sleep(100 * (config["n"] == 1))
        return float("nan") if config["n"] == 2 else 1

    assert failed(virtual(grid(objective, Plan.flat(9), limits=Limits(timeout=5)))) == [1, 2]
    assert set(calls.values()) == {1}


def test_an_outage_that_ends_the_plan_aborts_it(virtual, checkpoint):
    down = [True]
    calls = Counter()
    objective = troubled(failing(OSError(), lambda *_: down and calls.total() > 7), calls)
    sweep = grid(objective, Plan.flat(9), checkpoint=checkpoint)
    with pytest.raises(SweepAborted, match="so does one that had succeeded"):
        virtual(sweep)
    down.clear()
    assert failed(virtual(sweep)) == []


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize("status", [403, 429, 500])
@pytest.mark.parametrize("bad", [{0}, {8}, {0, 1, 2, 5}])
@pytest.mark.parametrize("plan", [HALVING, Plan.flat(9)], ids=["halving", "flat"])
def test_a_refusal_that_sticks_to_a_config_is_its_failure(virtual, concurrency, status, bad, plan):
    objective = troubled(failing(Refusal(status), lambda n, *_: n in bad))
    result = virtual(grid(objective, plan, concurrency=concurrency))
    assert (result.finished, failed(result)) == (True, sorted(bad))


@pytest.mark.parametrize("status", [403, 429, 500])
@pytest.mark.parametrize("onset", [0, 5, 12])
def test_a_refusal_of_everything_is_no_result(virtual, status, onset, checkpoint):
    calls = Counter()
    objective = troubled(failing(Refusal(status), lambda *_: calls.total() > onset), calls)
    with pytest.raises(SweepAborted, match=f"refused with {status}"):
        virtual(grid(objective, checkpoint=checkpoint))
    assert [e.error for e in halve.load(checkpoint).evaluations] == [None] * onset


@pytest.mark.parametrize("error", [Refusal(401), Refusal(402), Refusal(429, retry_after=86_400)])
def test_a_dead_account_is_never_blamed_on_a_config(virtual, error):
    calls = Counter()
    sweep = grid(troubled(failing(error, lambda n, *_: n == 4), calls))
    with pytest.raises(SweepAborted):
        virtual(sweep)
    assert (calls[4, 1], failed(sweep.last_result)) == (1, [])


def test_retries_go_ahead_of_new_calls(virtual):
    seen = set()

    async def score_one(config, example):
        await anyio.sleep(0.02)
        if (config["n"], example) not in seen:
            seen.add((config["n"], example))
            raise Refusal(429)
        return 1

    objective = halve.over_examples(score_one, range(30))
    assert virtual(grid(objective, Plan.flat(4, budget=30), concurrency=64)).finished


@pytest.mark.parametrize("plan", [Plan.auto(27, 500), Plan.successive_halving(27), Plan.hyperband(9)])
@pytest.mark.parametrize("from_budget", [1, 3])
def test_a_bug_in_loading_state_aborts_and_does_not_survive_its_fix(plan, from_budget, tmp_path):
    def run(path):
        options = {"direction": "maximize", "checkpoint": tmp_path / path}
        return Sweep(train, {"x": Float(0, 1)}, plan, **options).run_sync()

    def train(config, budget, trial):
        if trial.load_dir and trial.previous_budget >= from_budget and bugs:
            raise KeyError("optimizer")
        (trial.save_dir / "weights").write_text("")
        return {"score": config["x"] - 1 / budget, "from": trial.previous_budget}

    bugs = ["in a library"]
    if (plan, from_budget) == (Plan.hyperband(9), 3):  # two failed promotions may well be two bad configs
        assert sum(e.score is None for e in run("buggy").evaluations) == 2
        return
    with pytest.raises(SweepAborted, match="KeyError"):
        run("buggy")
    bugs.clear()
    assert whole_history(run("buggy")) == whole_history(run("clean"))


def test_what_was_voided_is_not_paid_for_again():
    calls = Counter()

    def train(config, budget, trial):
        calls[trial.id, config["n"], budget] += 1
        if trial.id == 0 and calls[0, 0, 1] <= 2:
            raise OSError
        (trial.save_dir / "weights").write_text("")
        return {"score": config["n"], "from": trial.previous_budget}

    result = grid(train, Plan.of([(2, 1), (1, 3)]), 2).run_sync()
    assert calls == {(0, 0, 1): 3, (1, 1, 1): 1, (1, 1, 3): 1}
    assert (result.best.metrics["from"], result.best_dir.is_dir()) == (1, True)


def prompts(calls, is_bad, **options):
    async def score_one(config, example):
        calls[config["n"], example] += 1
        attempt = calls[config["n"], example]
        await anyio.sleep(1)
        if is_bad(config["n"], example, attempt):
            json.loads('{"a')
        return config["n"] / 10

    return halve.over_examples(score_one, [f"question {i}" for i in range(40)], **options)


PROMPTS = Plan.of([(4, 10), (2, 20), (1, 40)])


@pytest.mark.parametrize("concurrency", [1, 8])
def test_any_example_may_fail_twice(concurrency):
    def run(is_bad):
        return run_virtual(
            "asyncio", grid(prompts(Counter(), is_bad), PROMPTS, 4, concurrency=concurrency).run
        )

    expected = run(clean)
    for i in range(40):
        assert run(lambda *call, i=i: call[:2] == (3, f"question {i}") and call[2] <= 2) == expected


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize("position", [0, 9, 25, 39])
def test_on_error_scores_an_example_whose_failure_recurs(virtual, concurrency, position, checkpoint):
    calls = Counter()
    bad = prompts(calls, clean).examples[position]

    def run(**options):
        objective = prompts(calls, lambda n, example, _: example == bad, **options)
        return virtual(grid(objective, PROMPTS, 4, concurrency=concurrency, checkpoint=checkpoint))

    with pytest.raises(SweepAborted, match=rf"(?s)examples\[{bad.split()[1]}\] = '{bad}'.*on_error"):
        run()
    result = run(on_error=0)
    assert (result.best.config, result.best.score) == ({"n": 3}, pytest.approx(0.3 * 39 / 40))
    assert (failed(result), result.best.metrics) == ([], {"failed_examples": 1})
    assert run(on_error=0) == halve.load(checkpoint) == result
    assert run(on_error=-1).best.score == pytest.approx((0.3 * 39 - 1) / 40)


@pytest.mark.parametrize("concurrency", [1, 8])
def test_on_error_covers_a_config_that_always_fails(virtual, concurrency):
    calls = Counter()
    result = virtual(
        grid(prompts(calls, lambda n, *_: n == 0, on_error=0), PROMPTS, 4, concurrency=concurrency)
    )
    assert (result.evaluations[0].score, result.best.config) == (0, {"n": 3})
    assert max(calls.values()) == 3


def test_on_error_hides_no_typo(virtual):
    calls = Counter()
    with pytest.raises(SweepAborted, match="JSONDecodeError"):
        virtual(grid(prompts(calls, lambda *_: True, on_error=0), PROMPTS, 4))
    assert calls.total() < 50


def test_an_interrupt_leaves_the_results_at_hand(capsys):
    def objective(config):
        if config["n"] == 5:
            raise KeyboardInterrupt
        return config["n"]

    sweep = grid(objective, Plan.flat(9), progress=True)
    with pytest.raises(KeyboardInterrupt) as caught:
        sweep.run_sync()
    assert caught.value.result is sweep.last_result
    assert (sweep.last_result.best.config, sweep.last_result.stop_reason) == ({"n": 4}, "interrupted")
    assert "n=4" in capsys.readouterr().err


def test_the_last_config_outlasts_a_brief_fault(virtual):
    began = []

    async def objective(config):
        if config["n"] < 8:
            await anyio.sleep(1)
            return config["n"]
        began.append(anyio.current_time())
        if began[-1] < began[0] + 3:
            raise OSError("the disk is busy")
        return 8

    assert virtual(grid(objective, Plan.flat(9))).best.score == 8
    assert len(began) == 3


def test_a_refused_model_does_not_wait_out_retry_for_on_every_example(virtual):
    ended = []

    async def score(config, example):
        await anyio.sleep(1)
        ended.append(anyio.current_time())
        if config["n"] == 1:
            raise Refusal(500)
        return 1

    examples = halve.over_examples(score, range(100), on_error=0)
    result = virtual(grid(examples, Plan.flat(3, budget=100), size=3, limits=Limits(retry_for=600)))
    assert [e.score for e in result.evaluations] == [1, 0, 1]
    assert ended[-1] - ended[0] < 50 * 600
