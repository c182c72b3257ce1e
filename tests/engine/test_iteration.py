import copy
import functools
import itertools
import math
import threading
from types import SimpleNamespace

import pytest

from halve import DefinitionError, Float, Plan, Sweep
from halve.iteration import BaseIteration, SuccessiveHalving, SuccessiveResampling, WarmStartIteration
from halve.samplers import Grid, Random


def drive(iteration, loss):
    runs = []
    for config_id, config, budget in iter(iteration.get_next_run, None):
        runs.append((config_id, budget))
        value = loss(config["n"])
        iteration.register_result(
            SimpleNamespace(
                id=config_id,
                kwargs={"config": config, "budget": budget},
                timestamps={"started": 0.0},
                result=None if value is None else {"loss": value, "info": {}},
                exception="boom" if value is None else None,
            )
        )
    return runs


def counting():
    numbers = itertools.count()
    return lambda budget: ({"n": next(numbers)}, {"for": budget})


def sweep(iteration, objective=lambda config, budget: config["x"], **options):
    plan = Plan.of([(8, 1), (4, 2), (2, 4)])
    space = {"x": Float(0, 1)}
    return Sweep(
        objective, space, plan, direction="maximize", sampler=Random(), iteration=iteration, **options
    )


def test_halving_promotes_the_lowest_losses_and_the_earlier_of_a_tie():
    iteration = SuccessiveHalving(7, [4, 2, 1], [1.0, 3.0, 9.0], counting())
    runs = drive(iteration, [5, 2, 1, 2].__getitem__)
    assert runs[4:] == [((7, 0, 1), 3.0), ((7, 0, 2), 3.0), ((7, 0, 2), 9.0)]
    assert [d.status for d in iteration.data.values()] == [
        "TERMINATED",
        "TERMINATED",
        "COMPLETED",
        "TERMINATED",
    ]
    assert iteration.data[7, 0, 2].results == {b: {"loss": 1, "info": {}} for b in (1.0, 3.0, 9.0)}
    assert iteration.data[7, 0, 2].config_info == {"for": 1.0}
    with pytest.raises(RuntimeError, match="finished"):
        iteration.add_configuration({"n": 0})


def test_crashes_leave_slots_for_new_configs():
    iteration = SuccessiveHalving(0, [4, 2, 1], [1, 3, 9], counting())
    runs = drive(iteration, [None, math.nan, 3, -math.inf, 1].__getitem__)
    assert runs[4:] == [((0, 0, 2), 3), ((0, 1, 1), 3), ((0, 1, 1), 9)]
    assert (iteration.data[0, 0, 0].status, iteration.data[0, 0, 0].exceptions) == ("CRASHED", {1: "boom"})


def test_a_stage_is_a_barrier():
    iteration = BaseIteration(0, [1, 1], [1, 2], lambda budget: {"n": 0})
    assert iteration.get_next_run() == ((0, 0, 0), {"n": 0}, 1)
    assert iteration.get_next_run() is None
    assert not iteration.is_finished
    with pytest.raises(RuntimeError, match="full"):
        iteration.add_configuration()


def test_resampling_mixes_new_trials_into_later_rounds():
    result = sweep(SuccessiveResampling).run_sync()
    assert [e.round for e in result.evaluations if e.trial_id == e.slot] == [0] * 8 + [1, 1, 2]
    assert SuccessiveResampling(0, [20, 10], [1, 2], None, resampling_rate=0.7).quota(1) == 3
    with pytest.raises(DefinitionError, match="resampling_rate"):
        sweep(functools.partial(SuccessiveResampling, resampling_rate=2))


def test_the_promotion_hook_sees_configs_and_earlier_results(checkpoint):
    class Underdogs(BaseIteration):
        def promote(self, config_ids, losses):
            for config_id, loss in zip(config_ids, losses, strict=True):
                datum = self.data[config_id]
                assert datum.results[1]["loss"] == -datum.config["x"] == loss
            return [loss in sorted(losses)[-self.quota(self.stage) :] for loss in losses]

    result = sweep(Underdogs, checkpoint=checkpoint).run_sync()
    scores = [sorted(e.score for e in result.evaluations if e.round == r) for r in range(3)]
    assert scores[2] == scores[0][:2]
    assert sweep(Underdogs, checkpoint=checkpoint).run_sync() == result


def test_process_results_may_add_configs_of_its_own():
    class Seeded(SuccessiveResampling):
        def process_results(self):
            super().process_results()
            if not self.is_finished:
                self.add_configuration({"x": 1.0})

    assert sweep(Seeded).run_sync().best.config == {"x": 1.0}


def test_a_rule_that_overfills_a_round_is_refused():
    class Everyone(BaseIteration):
        def promote(self, config_ids, losses):
            return [True] * len(losses)

    with pytest.raises(DefinitionError, match="at most 4"):
        sweep(Everyone).run_sync()


def test_a_warm_start_ends_at_time_zero():
    result = sweep(SuccessiveHalving, lambda config, budget: 1 / (config["x"] > 0.3)).run_sync()
    seen = []
    generator = SimpleNamespace(new_result=lambda job, update_model: seen.append((job.result, update_model)))
    iteration = WarmStartIteration(result, generator)
    assert iteration.get_next_run() is None
    assert (len(seen), sum(flag for _, flag in seen)) == (14, 3)
    assert any(outcome is None for outcome, _ in seen)
    for time_ref in (0, 50, 50):
        iteration.fix_timestamps(time_ref)
        assert max(t["finished"] for d in iteration.data.values() for t in d.time_stamps.values()) == time_ref


def test_an_iteration_of_your_own_runs_on_the_loop_and_may_rank_as_it_likes():
    class Reversed(SuccessiveHalving):
        def register_result(self, job, skip_sanity_checks=False):
            super().register_result(job, skip_sanity_checks)
            threads.add(threading.current_thread())
            self.data[job.id].loss *= -1
            copy.deepcopy(self.data[job.id].config)

    def objective(config, budget):
        return config["n"]

    threads = set()
    options = {"direction": "maximize", "sampler": Grid(), "iteration": Reversed}
    result = Sweep(objective, {"n": range(4)}, Plan.of([(4, 1), (1, 2)]), **options).run_sync()
    assert (result.best.trial_id, threads) == (0, {threading.current_thread()})
