"""How ``Plan.auto`` chooses its brackets."""

import math
import random

import pytest

import halve
from halve import Float, Plan, Scheduler, Sweep

SPACE = {"lr": Float(1e-3, 1, log=True), "x": Float(0, 1)}


def informative(config, budget):
    return (math.log10(config["lr"]) + 1) ** 2 + abs(config["x"] - 0.3) + 1 / budget


def overfitting(config, budget):
    """The best learning rate falls with the budget, and a higher one ends up far worse."""
    return abs(math.log10(config["lr"] * budget / 0.4)) + abs(config["x"] - 0.3)


def run(objective, plan, **options):
    return Sweep(objective, SPACE, plan, direction="minimize", **options).run_sync()


def first_budgets(result):
    return [e.budget for e in result.evaluations if not e.round]


def test_it_screens_where_cheap_scores_tell_the_truth():
    budgets = first_budgets(run(informative, Plan.auto(81, 81 * 20)))
    assert budgets[:30] == [9] * 30 and budgets.count(81) <= 2


@pytest.mark.parametrize("seed", range(3))
def test_it_stops_screening_where_they_mislead(seed, capsys):
    result = run(overfitting, Plan.auto(81, 81 * 30), seed=seed, progress=True)
    assert first_budgets(result).count(81) > 15 and result.best.score < 0.1
    assert "Scores got worse with more budget" in capsys.readouterr().err


@pytest.mark.parametrize("reproducible", [True, False])
@pytest.mark.parametrize("incremental", [True, False])
def test_it_never_overspends_and_leaves_less_than_one_evaluation(reproducible, incremental):
    chance = random.Random(0)
    for _ in range(60):
        top = chance.choice([2, 5, 9, 27, 100])
        total = int(top * chance.choice([1, 1.3, 2.5, 6, 7.7, 30, 60]))
        plan = Plan.auto(top, total, min_budget=chance.choice([1, 1, top // 3 or 1]), incremental=incremental)
        options = {"sampler": halve.samplers.Tree(), "concurrency": chance.choice([1, 4, 32])}
        scheduler = Scheduler(SPACE, plan, direction="minimize", reproducible=reproducible, **options)
        objective = chance.choice([informative, overfitting])
        spent = 0
        while not scheduler.finished:
            for job in list(iter(scheduler.ask, None)):
                spent += job.budget - job.previous_budget * incremental
                scheduler.tell(job, objective(job.config, job.budget))
        result = scheduler.result()
        assert 0 <= total - spent < top and result.best.budget == top
        assert (result.plan.total_budget(incremental), result.plan.n_evaluations) == (
            spent,
            len(result.evaluations),
        )


@pytest.mark.parametrize("stop", [None, 9])
def test_brackets_can_be_appended_to_a_chosen_course(checkpoint, stop):
    run(informative, Plan.auto(9, 100), checkpoint=checkpoint)
    checkpoint.write_bytes(b"".join(checkpoint.read_bytes().splitlines(keepends=True)[:stop]))
    before = halve.load(checkpoint).evaluations
    result = run(informative, Plan.auto(9, 100) + Plan.flat(3, budget=18), checkpoint=checkpoint)
    assert result.finished and set(before) < set(result.evaluations) and halve.load(checkpoint) == result
    assert [e.budget for e in result.evaluations[-3:]] == [18] * 3
    assert 100 - 9 < sum(e.budget for e in result.evaluations[:-3]) <= 100


def test_the_sampler_makes_progress_with_200_parameters():
    space = {f"p{i}": Float(0, 1) for i in range(200)}

    def bowl(config, budget):
        return sum((value - 0.3) ** 2 for value in config.values())

    assert Sweep(bowl, space, Plan.auto(27, 3000), direction="minimize").run_sync().best.score < 7.7  # from 8


def test_a_lucky_leader_that_falls_back_is_no_sign_of_a_misleading_budget():
    def noisy(config, budget):
        luck = random.Random(config["x"]).gauss(0, 0.15) * (budget < 81)
        return abs(config["x"] - 0.9) + luck

    for seed in range(5):
        budgets = first_budgets(run(noisy, Plan.auto(81, 81 * 10), seed=seed))
        assert budgets.count(81) <= 1
