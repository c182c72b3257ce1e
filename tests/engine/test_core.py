"""The core by itself, with schedules and rules that no plan gives."""

import itertools
import random

import pytest
from attrs import evolve

from halve import Float, Plan
from halve._model.evaluation import Evaluation
from halve._scheduling.bracket import OpenBracket
from halve._scheduling.core import Core
from halve._scheduling.promotion import Decision, TopK
from halve._sweep import Sweep
from halve.samplers import Random, Tree

PLAN = Plan.of([(6, 1), (3, 2), (1, 4)])


def definition(sampler, plan=PLAN, **changes):
    options = {"direction": "maximize", "sampler": sampler, "lookahead": 4}
    sweep = Sweep(lambda config, budget: 0, {"x": Float(0, 1)}, plan, **options)
    return evolve(sweep._setup.definition, **changes)


def play(core, seed, most=None):
    """Results arrive in an order that follows from ``seed``."""
    order = random.Random(seed)
    running = []
    for _ in itertools.count() if most is None else range(most):
        while len(running) < 5 and (job := core.take()) is not None:
            if isinstance(job, OpenBracket):
                core.fill(job, core.propose(job))
            else:
                running.append(job)
        if not running:
            break
        job = running.pop(order.randrange(len(running)))
        place = job.slot, job.trial_id, job.bracket, job.round, job.budget, job.point, job.space
        core.finish(Evaluation(*place, job.config["x"]))
    return {(e.trial_id, e.round): e for e in core.evaluations()}


class OnlyHighScores(TopK):
    def certain(self, round_, n_outstanding):
        return []

    def decide(self, round_, slots):
        return Decision(
            [(point, e) for point, e in super().decide(round_, slots).entrants if e.score > 0.8], 0
        )


@pytest.mark.parametrize("sampler", [Random(), Tree()], ids=repr)
def test_runs_of_an_endless_schedule_agree_on_what_both_finished(sampler):
    cores = [Core(definition(sampler, Plan.auto(9), reproducible=True)) for _ in range(2)]
    first, second = (play(core, seed, most=200) for seed, core in enumerate(cores))
    shared = first.keys() & second.keys()
    assert len(shared) > 150 and all(first[place] == second[place] for place in shared)
    assert not cores[0].finished


@pytest.mark.parametrize("sampler", [Random(), Tree()], ids=repr)
def test_a_rule_may_leave_slots_unused(sampler, monkeypatch):
    sparing = definition(sampler, PLAN * 8)
    monkeypatch.setattr(type(sparing), "rule", lambda *_: OnlyHighScores(sparing.goal, [6, 3, 1]))
    core = Core(sparing)
    history = play(core, seed=0)
    assert core.finished and history == play(Core(sparing), seed=1)
    promoted = [e for e in history.values() if e.round]
    assert 0 < len(promoted) < 8 * 4 and all(e.score > 0.8 for e in promoted)
    resumed = Core(sparing, {e.slot: e for e in history.values()})
    resumed.replay()
    assert resumed.finished


def test_the_invariants_notice_a_lost_job():
    core = Core(definition(Random()))
    del core.unfinished[core.take().slot]
    with pytest.raises(AssertionError):
        core.check_invariants()
