import heapq
import math
import random
import statistics

import pytest
from support.history import history

from halve import Branch, DefinitionError, Float, Int, Plan, Scheduler, Sweep
from halve.iteration import SuccessiveHalving, SuccessiveResampling
from halve.samplers import Grid, LatinHypercube, Random, Tree

SAMPLERS = [Random(), LatinHypercube(), Grid(), Tree(), None]
MIXED = {"n": Int(0, 9), "kind": Branch({"plain": {}, "tuned": {"x": Float(0, 1)}})}
DISCRETE = {"n": Int(0, 9), "kind": ["a", "b", "c"]}


def rough(config, budget):
    """Many ties, and enough failures to leave slots empty."""
    return math.nan if (config["n"] + budget) % 3 and config["n"] < 8 else round(config.get("x", 0.5) * 2)


def play(scheduler, objective, rng, workers):
    running = []
    while not scheduler.finished:
        while len(running) < workers and (job := scheduler.ask()):
            running.append(job)
        job = running.pop(rng.randrange(len(running)))
        scheduler.tell(job, objective(job.config, job.budget))
    return scheduler.result()


@pytest.mark.parametrize("iteration", [SuccessiveHalving, SuccessiveResampling])
@pytest.mark.parametrize("space", [MIXED, DISCRETE], ids=["mixed", "discrete"])
@pytest.mark.parametrize("sampler", SAMPLERS, ids=repr)
def test_one_history_for_any_completion_order(sampler, space, iteration):
    plan = Plan.of([(6, 1), (4, 3), (2, 9)], [(3, 3), (3, 9)]) * 2
    options = {"direction": "maximize", "sampler": sampler, "lookahead": 5, "iteration": iteration}
    first, *others = (
        play(Scheduler(space, plan, **options), rough, random.Random(workers), workers)
        for workers in (1, 2, 3, 7, 50)
    )
    assert any(e.round and e.trial_id == e.slot for e in first.evaluations), "no refill was tested"
    assert all(history(other) == history(first) for other in others)
    new_trials = [e.point for e in first.evaluations if e.trial_id == e.slot]
    assert len(set(new_trials)) == min(len(new_trials), first.space.size)


@pytest.mark.parametrize("sampler", SAMPLERS, ids=repr)
@pytest.mark.parametrize("lookahead", [1, 4])
def test_a_small_space_is_covered_before_anything_repeats(sampler, lookahead):
    space = {"a": [1, 2, 3], "b": ["x", "y"]}
    initial = [{"a": 2, "b": "y"}]
    options = {
        "direction": "minimize",
        "sampler": sampler,
        "lookahead": lookahead,
        "initial_configs": initial,
    }
    result = play(Scheduler(space, Plan.flat(9), **options), lambda c, _: c["a"], random.Random(0), 3)
    assert result.evaluations[0].config == initial[0]
    assert len({e.point for e in result.evaluations[:6]}) == 6


def test_a_sampler_that_does_not_learn_waits_for_nothing():
    scheduler = Scheduler(DISCRETE, Plan.hyperband(9), direction="maximize", sampler=Random())
    assert len(list(iter(scheduler.ask, None))) == Plan.hyperband(9).n_trials


def test_a_learning_sampler_sees_what_has_finished_at_its_imaginary_start():
    seen = {}

    class Spy:
        learns = True

        def propose(self, request):
            seen[request.trial_id] = [e.slot for e in request.history], [p.budget for p in request.pending]
            return {"x": request.rng().random()}

    plan = Plan.of([(2, 1), (1, 3)]) * 2
    scheduler = Scheduler({"x": Float(0, 1)}, plan, direction="maximize", sampler=Spy(), lookahead=2)
    play(scheduler, lambda config, _: config["x"], random.Random(0), 9)
    assert seen == {0: ([], []), 1: ([], [1]), 3: ([0, 1], [3]), 4: ([0, 1, 3], [3])}


def test_tell_refuses_what_it_cannot_use_and_loses_nothing():
    scheduler = Scheduler(DISCRETE, Plan.flat(2), direction="maximize")
    job = scheduler.ask()
    with pytest.raises(DefinitionError, match="None"):
        scheduler.tell(job, None)
    assert "boom" in scheduler.tell(job, ValueError("boom")).error
    with pytest.raises(DefinitionError, match="waits for a result"):
        scheduler.tell(job, 1.0)
    scheduler.tell(scheduler.ask(), {"score": 1, "cost": 2})
    assert (scheduler.ask(), scheduler.finished, scheduler.result().cost) == (None, True, 2)


def test_the_scheduler_and_the_sweep_agree():
    options = {"direction": "maximize", "seed": 3, "concurrency": 2}
    told = play(Scheduler(MIXED, Plan.hyperband(9), **options), rough, random.Random(0), 2)
    assert history(told) == history(Sweep(rough, MIXED, Plan.hyperband(9), **options).run_sync())


def slowdown(plan, sampler, workers, seed):
    """The time taken with log-normal durations, over the work per worker."""
    rng = random.Random(seed)
    scheduler = Scheduler(
        {"x": Float(0, 1)}, plan, direction="maximize", sampler=sampler, concurrency=workers
    )
    now, work, running = 0.0, 0.0, []
    while not scheduler.finished:
        while len(running) < workers and (job := scheduler.ask()):
            duration = job.budget * rng.lognormvariate(0, 0.5)
            work += duration
            heapq.heappush(running, (now + duration, job))
        now, job = heapq.heappop(running)
        scheduler.tell(job, job.config["x"])
    return now / (work / workers)


@pytest.mark.parametrize("sampler", [Random(), Tree()], ids=repr)
def test_brackets_overlap_to_keep_eight_workers_busy(sampler):
    assert statistics.median(slowdown(Plan.hyperband(81) * 4, sampler, 8, seed) for seed in range(9)) < 1.15


def test_a_learning_sampler_keeps_many_workers_busy():
    assert slowdown(Plan.successive_halving(9) * 1000, Tree(), 128, seed=0) < 1.4


def test_a_trial_is_promoted_as_soon_as_its_place_is_certain():
    def play(last):
        scheduler = Scheduler(
            {"n": range(9)}, Plan.of([(9, 1), (3, 3), (1, 9)]), direction="maximize", sampler=Grid()
        )
        jobs = list(iter(scheduler.ask, None))
        slow = jobs.pop(last)
        for job in jobs:
            scheduler.tell(job, job.config["n"])
        early = list(iter(scheduler.ask, None))
        for job in (*early, slow):
            scheduler.tell(job, job.config["n"])
        while job := scheduler.ask():
            scheduler.tell(job, job.config["n"])
        return [job.trial_id for job in early], [(e.slot, e) for e in scheduler.result().evaluations]

    (without_first, one), (without_best, other) = play(0), play(8)
    assert (without_first, without_best, one) == ([8, 7], [7, 6], other)
