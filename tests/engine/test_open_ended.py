"""Sweeps with no total, and sweeps that go by the clock."""

import math
import os
import random
from collections import Counter

import anyio
import pytest
from support.history import history
from support.virtual_time import BACKENDS, run_virtual

import halve
from halve import CheckpointError, DefinitionError, Float, Limits, Plan, Scheduler, Sweep
from halve.iteration import SuccessiveResampling
from halve.samplers import Grid, LatinHypercube, Random, Tree

SPACE = {"x": Float(0, 1), "size": Float(0, 1)}
SAMPLERS = [None, Random(), LatinHypercube(), Grid(), Tree()]


@pytest.fixture(params=BACKENDS)
def virtual(request):
    return lambda sweep: run_virtual(request.param, sweep.run)


async def train(config, budget):
    await anyio.sleep(budget * (0.5 + config["size"]))
    return -abs(config["x"] - 0.3) - 1 / budget


def sweep(plan, objective=train, space=SPACE, **options):
    return Sweep(objective, space, plan, direction="maximize", **options)


@pytest.mark.parametrize("sampler", SAMPLERS, ids=repr)
@pytest.mark.parametrize("plan", [Plan.auto(27), Plan.flat(budget=9)], ids=["auto", "flat"])
def test_a_limit_ends_it_and_a_resume_goes_on(virtual, checkpoint, plan, sampler):
    timed = sweep(plan, sampler=sampler, concurrency=4, checkpoint=checkpoint, limits=Limits(max_time=150))
    first = virtual(timed)
    assert (first.finished, first.stop_reason, first.best.budget) == (False, "max_time", plan.max_budget)
    assert halve.load(checkpoint) == first
    second = virtual(timed)
    assert set(first.evaluations) < set(second.evaluations) and halve.load(checkpoint) == second


def test_no_worker_waits_for_a_slow_trial(virtual):
    async def uneven(config, budget):
        await anyio.sleep(budget * chance.lognormvariate(0, 1.5))
        return config["x"]

    chance = random.Random(0)
    result = virtual(
        sweep(Plan.auto(27), uneven, concurrency=8, limits=Limits(max_time=2000), sampler=Tree())
    )
    start = min(e.started for e in result.evaluations)
    busy = sum(max(0, min(e.finished, start + 1500) - e.started) for e in result.evaluations)
    assert busy == pytest.approx(8 * 1500)


@pytest.mark.parametrize("reproducible", [True, False])
@pytest.mark.parametrize("sampler", SAMPLERS, ids=repr)
@pytest.mark.parametrize("plan", [Plan.auto(27), Plan.flat()], ids=["auto", "flat"])
def test_it_ends_when_the_space_is_used_up(checkpoint, plan, sampler, reproducible):
    def objective(config, budget):
        return config["n"] * config["m"]

    options = {"sampler": sampler, "concurrency": 3, "initial_configs": [{"n": 1, "m": 1}] * 2}
    space = {"n": range(6), "m": range(5)}
    result = sweep(
        plan, objective, space, reproducible=reproducible, checkpoint=checkpoint, **options
    ).run_sync()
    assert result.finished and halve.load(checkpoint) == result
    assert (len({e.point for e in result.evaluations}), len({e.trial_id for e in result.evaluations})) == (
        30,
        31,
    )
    assert (result.best.score, result.best.budget) == (20, plan.max_budget)


@pytest.mark.parametrize("sampler", [None, Random()], ids=repr)
def test_configs_seen_only_at_a_misleading_budget_are_not_used_up(checkpoint, sampler):
    def overfitting(config, budget):
        return -abs(math.log(config["rate"] * budget / 40))

    finite = sweep(Plan.auto(27), overfitting, {"rate": range(1, 21)}, sampler=sampler, checkpoint=checkpoint)
    result = finite.run_sync()
    assert result.finished and len({e.point for e in result.evaluations if e.budget == 27}) == 20
    assert finite.run_sync() == result


def test_an_iteration_class_decides_an_open_ended_plan_too(virtual):
    options = {"iteration": SuccessiveResampling, "sampler": Random(), "limits": Limits(max_time=600)}
    result = virtual(sweep(Plan.auto(27), **options))
    assert result.plan.brackets[1].rounds == ((12, 3), (1, 27))


def test_a_target_stops_it_only_at_the_top_budget_and_stays_reached(virtual, checkpoint):
    async def falling(config, budget):
        await anyio.sleep(budget)
        return config["x"] + 1 / budget

    aimed = sweep(Plan.auto(9), falling, sampler=Random(), checkpoint=checkpoint, limits=Limits(target=1.05))
    result = virtual(aimed)
    assert (result.stop_reason, result.evaluations[-1]) == ("target", result.best)
    assert result.best.score >= 1.05 and result.evaluations[0].score >= 1.05
    assert virtual(aimed).evaluations == result.evaluations


@pytest.mark.parametrize("plan", [Plan.auto(27), Plan.hyperband(27) * 9], ids=["auto", "hyperband"])
@pytest.mark.parametrize(("max_time", "concurrency"), [(45, 1), (60, 4), (400, 4)])
def test_the_last_stretch_goes_to_the_leaders(virtual, checkpoint, plan, max_time, concurrency):
    async def steady(config, budget):
        await anyio.sleep(budget)
        return config["x"]

    options = {
        "sampler": Random(),
        "reproducible": False,
        "concurrency": concurrency,
        "checkpoint": checkpoint,
    }
    result = virtual(sweep(plan, steady, limits=Limits(max_time=max_time), **options))
    assert (result.best.budget, result.stop_reason) == (27, "max_time")
    assert result.best.score == max(e.score for e in result.evaluations)
    start = min(e.started for e in result.evaluations)
    assert all(
        e.started - start <= max_time - 27 for e in result.evaluations if not e.round and e.budget < 27
    )
    later = virtual(sweep(plan, steady, limits=Limits(max_time=200), **options))
    assert set(result.evaluations) < set(later.evaluations)


def test_runs_that_are_shorter_than_one_trial_still_get_on(virtual, checkpoint):
    brief = sweep(Plan.auto(27), sampler=Random(), checkpoint=checkpoint, limits=Limits(max_time=10))
    sizes = [len(virtual(brief).evaluations) for _ in range(4)]
    assert sizes == sorted(set(sizes))


@pytest.mark.parametrize("measure", ["seconds", "cost"])
def test_the_sampler_prefers_what_is_cheap(measure):
    def mean_size(reproducible):
        scheduler = Scheduler(SPACE, Plan.auto(27), direction="maximize", reproducible=reproducible)
        sizes = []
        for _ in range(80):
            job = scheduler.ask()
            price = job.budget * 100 ** job.config["size"]
            score = {"score": math.sin(9 * job.config["x"])} | ({"cost": price} if measure == "cost" else {})
            scheduler.tell(job, score, seconds=1 / price if measure == "cost" else price)
            sizes.append(job.config["size"])
        return sum(sizes[20:]) / 60

    assert mean_size(reproducible=False) < mean_size(reproducible=True) - 0.15


def test_promotions_ignore_the_order_of_results():
    def promoted(seed):
        scheduler = Scheduler(SPACE, Plan.auto(27), direction="maximize", sampler=Random(), concurrency=8)
        for _ in range(30):
            scheduler.tell(job := scheduler.ask(), job.config["x"], seconds=1)
        jobs = [scheduler.ask() for _ in range(60)]
        random.Random(seed).shuffle(jobs)
        for job in jobs:
            scheduler.tell(job, job.config["x"], seconds=1)
        return [job.trial_id for job in (scheduler.ask() for _ in range(30)) if job.round]

    assert promoted(0) == promoted(1) == promoted(2) != []


def test_an_open_ended_sweep_can_be_reproducible(virtual):
    def run(concurrency):
        options = {"reproducible": True, "lookahead": 6, "limits": Limits(max_time=900 / concurrency)}
        return {
            (e.trial_id, e.round): e
            for e in virtual(sweep(Plan.auto(27), concurrency=concurrency, **options)).evaluations
        }

    one, five = run(1), run(5)
    shared = one.keys() & five.keys()
    assert len(shared) > 40 and all(one[place] == five[place] for place in shared)


@pytest.mark.parametrize(
    "plan", [Plan.auto(9), Plan.auto(9, 300), Plan.hyperband(9) * 4], ids=["open", "total", "fixed"]
)
def test_a_journal_cut_anywhere_keeps_every_success_by_the_clock(checkpoint, plan):
    async def fragile(config, budget):
        assert config["size"] < 0.8
        return await train(config, budget)

    options = {"sampler": Tree(), "reproducible": False, "concurrency": 5, "checkpoint": checkpoint}
    timed = sweep(plan, fragile, limits=Limits(max_time=60), **options)
    run_virtual("asyncio", timed.run)
    content = checkpoint.read_bytes()
    for length in random.Random(0).sample(range(content.index(b"\n") + 1, len(content)), 25):
        checkpoint.write_bytes(content)
        os.truncate(checkpoint, length)
        kept = {e.point for e in halve.load(checkpoint).evaluations if e.score is not None and not e.round}
        result = run_virtual("asyncio", timed.run)
        assert kept <= {e.point for e in result.evaluations} and halve.load(checkpoint) == result


def test_a_flat_plan_grows(checkpoint):
    def run(plan, path=checkpoint, **options):
        return sweep(plan, objective, sampler=Random(), checkpoint=path, **options).run_sync()

    def objective(config):
        calls["made"] += 1
        return config["x"]

    calls = Counter()
    run(Plan.flat(20))
    grown = run(Plan.flat(40))
    assert (calls["made"], grown.plan) == (40, Plan.flat(40))
    assert grown == halve.load(checkpoint) == run(Plan.flat(40), None)
    assert history(run(Plan.flat(), limits=Limits(target=0.999)))[:40] == history(grown)
    with pytest.raises(CheckpointError, match="no end to change"):
        run(Plan.flat(500))


@pytest.mark.parametrize(("pinned", "most"), [(None, 16), (2, 2)])
def test_a_resume_uses_more_workers_unless_the_lookahead_was_pinned(virtual, checkpoint, pinned, most):
    async def objective(config):
        flying["now"] += 1
        flying["most"] = max(flying["most"], flying["now"])
        await anyio.sleep(1)
        flying["now"] -= 1
        return config["x"]

    flying = Counter()
    options = {"sampler": Tree(), "checkpoint": checkpoint}
    virtual(sweep(Plan.flat(90), objective, lookahead=pinned, limits=Limits(max_time=5), **options))
    whole = virtual(sweep(Plan.flat(90), objective, concurrency=16, **options))
    assert flying["most"] == most
    checkpoint.write_bytes(b"".join(checkpoint.read_bytes().splitlines(keepends=True)[:40]))
    assert virtual(sweep(Plan.flat(90), objective, concurrency=2, **options)) == whole


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Plan.auto(9) + Plan.flat(2), "open-ended plan can't be joined"),
        (lambda: Plan.flat() * 2, "open-ended plan can't be joined"),
        (lambda: sweep(Plan.auto(9), reproducible="no"), "reproducible must be"),
        (lambda: Limits(target=math.nan), "target"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(DefinitionError, match=message):
        make()
