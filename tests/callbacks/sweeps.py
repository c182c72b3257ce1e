"""A small sweep, and data for it."""

import numpy as np
import pytest

import halve

PLAN = halve.Plan.of([(3, 1), (2, 3), (1, 6)])
ONCE = PLAN.total_budget(incremental=True)
REPLAYED = PLAN.total_budget()

X = np.random.default_rng(0).normal(size=(240, 4)).astype("float32")
Y = (X[:, 0] + np.random.default_rng(1).normal(size=240) > 0).astype("int64")


def run(objective, plan=PLAN, max_paused=None, **options):
    result = halve.Sweep(
        objective,
        {"lr": halve.Float(0.02, 0.3)},
        plan,
        direction="minimize",
        sampler=halve.samplers.Random(),
        limits=halve.Limits(max_paused=max_paused),
        **options,
    ).run_sync()
    assert [e.error for e in result.evaluations if e.error] == []
    return result


def story(result):
    return [(e, e.reports) for e in result.evaluations]


def steps(evaluation):
    return [step for step, _ in evaluation.curve]


def paused_and_stopped(objective, trained, plan=PLAN):
    """Checks that both give one history. Gives the stopped sweep, and what each added to ``trained``."""
    paused = run(objective, plan)
    while_paused = len(trained)
    stopped = run(objective, plan, max_paused=0)
    assert story(stopped) == story(paused)
    return stopped, (while_paused, len(trained) - while_paused)


def check_aborts_at_once(objective, told):
    calls = []

    def counted(config, trial):
        calls.append(trial.id)
        return objective(config, trial)

    with pytest.raises(halve.SweepAborted, match=told):
        run(counted)
    assert len(calls) == 1
