import random
import statistics

import anyio
import attrs
import pytest
from support.virtual_time import BACKENDS, run_virtual

import halve
from halve import Limits, Plan
from halve.executors import Processes

SPACE = {"x": halve.Float(0, 1)}


def noisy(config, budget, trial):
    shared = random.Random(trial.seed).gauss(0, 0.1)
    own = random.Random(f"{trial.seed} {config}").gauss(0, 0.001)
    return {"score": config["x"] / 10 + shared + own, "seed": trial.seed, "cost": 1}


def sweep(objective=noisy, **options):
    plan = Plan.of([(30, 1), (10, 3)])
    return halve.Sweep(
        objective, SPACE, plan, direction="maximize", sampler=halve.samplers.Random(), **options
    )


def test_it_takes_the_luck_out_of_the_scores():
    before, after = [], []
    for seed in range(20):
        tuned = sweep(seed=seed)
        result = tuned.run_sync()
        confirmed = tuned.confirm_sync(result)
        assert {e.trial_id for e in confirmed.evaluations} == {e.trial_id for e in result.leaderboard(5)}
        assert {(e.budget, e.seed) for e in confirmed.evaluations} == {(3, None)} and confirmed.cost == 25
        before.append(result.best.score - result.best.config["x"] / 10)
        after.append(confirmed.best.score - confirmed.best.config["x"] / 10)
    assert statistics.fmean(before) > 0.1 and abs(statistics.fmean(after)) < 0.03


def test_the_leaders_share_fresh_seeds_and_so_are_told_apart():
    seeds = []
    tuned = sweep(lambda config, budget, trial: seeds.append(trial.seed) or noisy(config, budget, trial))
    result = tuned.run_sync()
    earlier = set(seeds)
    seeds.clear()
    confirmed = tuned.confirm_sync(result, top=2, repeats=6)
    assert seeds[::2] == seeds[1::2] and len(set(seeds) - earlier) == 6
    comparison = confirmed.compare()
    assert (comparison.n, comparison.leader) == (6, confirmed.best) and comparison.p_value < 0.01
    assert comparison.stderr < confirmed.best.stderr / 10
    assert "on 6 shared seeds" in str(comparison)


def test_it_always_calls_again():
    calls = []

    def steps(config):
        calls.append(config["x"])
        yield from (1, 2, random.random())

    for objective in (lambda config, budget: calls.append(config["x"]) or random.random(), steps):
        tuned = sweep(objective)
        result = tuned.run_sync()
        calls.clear()
        assert tuned.confirm_sync(result, top=3, repeats=4).best.stderr > 0
        assert calls == [e.config["x"] for e in result.leaderboard(3)] * 4


@pytest.mark.parametrize("backend", BACKENDS)
def test_it_is_journaled_and_resumes(backend, checkpoint):
    async def slow(config, budget, trial):
        await anyio.sleep(1)
        return noisy(config, budget, trial)

    tuned = sweep(slow, checkpoint=checkpoint)
    result = run_virtual(backend, tuned.run)
    own = checkpoint.read_bytes()
    part = run_virtual(backend, attrs.evolve(tuned, limits=Limits(max_time=11.5)).confirm, result)
    assert (part.finished, part.cost) == (False, 12)
    whole = run_virtual(backend, tuned.confirm, halve.load(checkpoint))
    assert whole.cost == 25 and whole == sweep().confirm_sync(result)
    (file,) = checkpoint.parent.glob("sweep.confirm-*.jsonl")
    assert (halve.load(file), halve.load(file).compare()) == (whole, whole.compare())
    assert checkpoint.read_bytes() == own


def test_it_runs_in_processes():
    result = sweep().run_sync()
    assert sweep(executor=Processes()).confirm_sync(result, 2, 2) == sweep().confirm_sync(result, 2, 2)


def test_it_keeps_to_what_is_left_of_max_cost(checkpoint):
    result = sweep().run_sync()
    capped = sweep(limits=Limits(max_cost=47), checkpoint=checkpoint)
    assert capped.confirm_sync(result, top=2, repeats=2).cost == 4
    assert capped.confirm_sync(result).cost == 3
    with pytest.raises(halve.DefinitionError, match="used up its max_cost"):
        sweep(limits=Limits(max_cost=40)).confirm_sync(result)


def test_a_leader_that_fails_once_is_not_confirmed():
    result = sweep().run_sync()

    def fragile(config, budget, trial):
        return float("nan") if trial.id == 2 else noisy(config, budget, trial)

    failed, passed = sweep(fragile).confirm_sync(result, top=2, repeats=3).evaluations
    assert failed.error.startswith("It failed in 1 of 3 runs") and passed.score is not None


def test_over_examples_it_begins_with_those_not_seen():
    calls = []

    def score_one(config, example):
        calls.append(example)
        return example + config["x"]

    tuned = halve.Sweep(
        halve.over_examples(score_one, range(30)), SPACE, Plan.flat(4, budget=20), direction="maximize"
    )
    result = tuned.run_sync()
    unseen = set(range(30)) - set(calls)
    calls.clear()
    confirmed = tuned.confirm_sync(result, top=2, repeats=3)
    assert len(calls) == 120 and set(calls[:10]) == unseen
    assert confirmed.best.score == pytest.approx(14.5 + result.best.config["x"])
    assert confirmed.best.stderr == pytest.approx(statistics.stdev(range(30)) / 30**0.5)
    assert confirmed.compare().n == 30


def test_a_result_of_another_sweep_is_refused():
    other = attrs.evolve(sweep(), space={"x": halve.Float(2, 3)}).run_sync()
    for given, message in ((other, "not this sweep's"), (other.best, "takes the sweep's Result")):
        with pytest.raises(halve.DefinitionError, match=message):
            sweep().confirm_sync(given)
