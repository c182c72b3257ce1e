import json
import random
from collections import Counter

import anyio
import attrs
import pytest
from support.history import whole_history
from support.virtual_time import BACKENDS, run_virtual

import halve
from halve import Limits, Plan
from halve._cli import main
from halve._cli.summary import status_json

N = 300
SKILLS = [0.3, 0.5, 0.6, 0.72, 0.8, 0.7, 0.4, 0.65]
RACE = Plan.race(N)


def is_right(prompt, example):
    return random.Random(f"{prompt} {example}").random() < SKILLS[prompt]


async def score_one(config, example):
    return {"score": is_right(config["prompt"], example), "cost": 1, "words": 10 * config["prompt"]}


def sweep(function=score_one, plan=RACE, on_error=None, **options):
    objective = halve.over_examples(function, range(N), on_error=on_error)
    return halve.Sweep(objective, {"prompt": range(len(SKILLS))}, plan, **{"direction": "maximize"} | options)


def reached(result):
    return {e.config["prompt"]: e.budget for e in result.evaluations}


def test_it_finds_the_best_and_says_how_sure_it_is(checkpoint, capsys):
    calls = Counter()

    async def counting(config, example):
        calls[config["prompt"], example] += 1
        return await score_one(config, example)

    result = sweep(counting, checkpoint=checkpoint, progress=True).run_sync()
    assert (result.finished, result.best.config) == (True, {"prompt": 4})
    assert 0.95 <= result.confidence < 1
    assert set(calls.values()) == {1}
    assert len(calls) == result.cost == result.plan.total_budget(incremental=True) < N * len(SKILLS) / 2
    assert reached(result)[0] < reached(result)[4] / 3
    loaded = halve.load(checkpoint)
    assert (loaded, loaded.confidence, loaded.best.curve) == (result, result.confidence, result.best.curve)
    assert status_json(loaded, 3)["confidence"] == result.confidence
    with pytest.raises(SystemExit):
        main(["status", str(checkpoint)])
    for text in (*capsys.readouterr(), repr(result)):
        assert "% that trial 4 is within 0.01 of the best over 300 examples" in text


def test_it_can_minimize():
    assert sweep(direction="minimize").run_sync().best.config == {"prompt": 0}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("plan", [RACE, Plan.auto(N, 1200)], ids=["race", "auto"])
def test_order_faults_and_stops_change_nothing(plan, backend, checkpoint):
    def run(seed, **options):
        rng = random.Random(seed)

        async def flaky(config, example):
            await anyio.sleep(rng.random())
            if rng.random() < 0.05:
                raise halve.Retry("busy")
            if rng.random() < 0.01:
                raise OSError(f"glitch {rng.choice('abcdefgh')}")
            return await score_one(config, example)

        return run_virtual(backend, sweep(flaky, plan, concurrency=4 + seed % 20, **options).run)

    expected = run(0)
    for seed in range(1, 99):
        result = run(seed, checkpoint=checkpoint, limits=Limits(max_time=5))
        assert halve.load(checkpoint) == result
        if result.finished:
            break
    assert seed > 3
    assert (whole_history(result), result.confidence) == (whole_history(expected), expected.confidence)


def test_a_cut_at_any_line_resumes_to_the_same_race(checkpoint):
    expected = sweep(checkpoint=checkpoint).run_sync()
    lines = checkpoint.read_text().splitlines(keepends=True)
    marks = [n for n, line in enumerate(lines) if json.loads(line).get("type") not in ("call", "result")]
    for end in sorted({*marks, *(n + 1 for n in marks), *range(1, len(lines), 97)})[::2]:
        checkpoint.write_text("".join(lines[:end]))
        assert sweep(checkpoint=checkpoint).run_sync() == expected == halve.load(checkpoint)


def test_at_max_cost_it_names_the_leader_and_its_real_confidence(checkpoint):
    expected = sweep().run_sync()
    confidences = []
    for cap in range(150, int(expected.cost), 70):
        result = sweep(checkpoint=checkpoint, limits=Limits(max_cost=cap), concurrency=8).run_sync()
        assert (result.stop_reason, result.cost) == ("max_cost", cap)
        assert result.best == halve.load(checkpoint).best == result.leaderboard()[0]
        confidences.append(result.confidence)
    assert confidences[0] < 0.7 and max(confidences) < 0.95
    assert whole_history(sweep(checkpoint=checkpoint).run_sync()) == whole_history(expected)


def test_a_finished_race_goes_on_for_more_confidence(checkpoint):
    first = sweep(checkpoint=checkpoint, plan=Plan.race(N, confidence=0.7)).run_sync()
    second = sweep(checkpoint=checkpoint, plan=Plan.race(N, confidence=0.999)).run_sync()
    assert first.confidence < 0.999 <= second.confidence == halve.load(checkpoint).confidence
    assert set(first.evaluations) < set(second.evaluations)
    for plan in (Plan.race(N - 1), Plan.flat(3, budget=N)):
        with pytest.raises(halve.CheckpointError, match="only its tolerance and confidence may change"):
            sweep(checkpoint=checkpoint, plan=plan).run_sync()


@pytest.mark.parametrize("backend", BACKENDS)
def test_rounds_fill_the_concurrency(backend):
    async def slow(config, example):
        await anyio.sleep(1)
        return await score_one(config, example)

    result = run_virtual(backend, sweep(slow, Plan.race(N, confidence=0.999), concurrency=48).run)
    seconds = max(e.finished for e in result.evaluations) - min(e.started for e in result.evaluations)
    assert result.cost / seconds > 0.6 * 48


def test_a_leader_that_fails_is_out():
    bad = halve.over_examples(score_one, range(N)).examples[60]

    async def failing(config, example):
        if (config["prompt"], example) == (4, bad):
            raise ValueError("too long")
        return await score_one(config, example)

    result = sweep(failing).run_sync()
    (failure,) = (e for e in result.evaluations if e.score is None)
    assert result.finished and result.best.config["prompt"] in (3, 5)
    assert result.best.budget >= failure.budget


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_example_that_all_fail_on_decides_nothing(backend, checkpoint):
    bad = halve.over_examples(score_one, range(N)).examples[60]

    async def failing(config, example):
        if example == bad:
            raise ValueError("too long")
        return await score_one(config, example)

    with pytest.raises(halve.SweepAborted, match="on_error=0"):
        run_virtual(backend, sweep(failing, checkpoint=checkpoint).run)
    mended = run_virtual(backend, sweep(failing, checkpoint=checkpoint, on_error=0).run)
    assert whole_history(mended) == whole_history(run_virtual(backend, sweep(failing, on_error=0).run))
    assert mended.best.config == {"prompt": 4}


def test_the_winner_keeps_to_a_limit():
    result = sweep(require={"words": (None, 35)}).run_sync()
    assert (result.best.config, result.best.budget) == ({"prompt": 3}, N)
    assert reached(result)[7] < 20
    assert sweep(require={"words": (None, -1)}).run_sync().best is None


def test_valid_and_initial_configs_choose_the_candidates():
    result = sweep(valid=lambda config: config["prompt"] != 4, initial_configs=[{"prompt": 7}]).run_sync()
    assert list(reached(result)) == [7, 0, 1, 2, 3, 5, 6]


def test_one_candidate_wins_at_once():
    result = attrs.evolve(sweep(), space={"prompt": 2}).run_sync()
    assert (result.finished, result.confidence, len(result.evaluations)) == (True, 1, 1)


def test_auto_races_a_short_list_within_its_total(checkpoint):
    result = sweep(plan=Plan.auto(N, 700), checkpoint=checkpoint).run_sync()
    assert (result.best.config, result.best.budget, len(reached(result))) == ({"prompt": 4}, N, len(SKILLS))
    assert result.cost <= 700
    longer = sweep(plan=Plan.auto(N, 1000), checkpoint=checkpoint).run_sync()
    assert result.cost < longer.cost <= 1000
    assert sweep(plan=Plan.auto(N)).run_sync().best.config == {"prompt": 4}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Plan.race(9, confidence=95), "such as 0.95"),
        (lambda: Plan.race(9, tolerance=-1), "at least 0"),
        (lambda: RACE * 2, "raise its confidence"),
        (lambda: sweep(plan=Plan.race(N + 1)), "only 300 examples"),
        (lambda: attrs.evolve(sweep(), objective=lambda config, budget: 0), "needs an objective from"),
        (lambda: attrs.evolve(sweep(), space={"x": halve.Float(0, 1)}), "give a Float a step"),
        (lambda: sweep(direction={"score": "maximize", "cost": "minimize"}), "require="),
        (lambda: halve.Scheduler({"x": [1, 2]}, RACE, direction="maximize"), "needs an objective from"),
    ],
)
def test_what_can_not_be_raced_is_refused(make, message):
    with pytest.raises(halve.DefinitionError, match=message):
        make()
