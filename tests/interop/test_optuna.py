import math
import statistics

import optuna
import pytest
from optuna.distributions import FloatDistribution
from optuna.trial import TrialState, create_trial

import halve
from halve.interop import from_optuna

optuna.logging.set_verbosity(optuna.logging.ERROR)

NAMES = "abcd"


def loss(config, epoch):
    return sum((config[name] - 0.2) ** 2 for name in NAMES) + 1 / epoch


def new_study(**options):
    return optuna.create_study(sampler=optuna.samplers.RandomSampler(0), **options)


def study_of(*trials, **options):
    """Each trial is a state, its intermediate values and its value."""
    study = new_study(**options)
    for number, (state, steps, value) in enumerate(trials):
        place = {"params": {"x": number / 100}, "distributions": {"x": FloatDistribution(0, 1)}}
        study.add_trial(
            create_trial(state=TrialState[state], intermediate_values=steps, value=value, **place)
        )
    return study


def table(result):
    return [(e.trial_id, e.budget, e.score) for e in result.evaluations]


@pytest.fixture(scope="module")
def pruned_study():
    def objective(trial):
        config = {name: trial.suggest_float(name, 0, 1) for name in NAMES}
        for epoch in range(20):
            trial.report(-loss(config, epoch + 1), epoch)
            if trial.should_prune():
                raise optuna.TrialPruned
        return -loss(config, 20)

    study = new_study(direction="maximize", pruner=optuna.pruners.SuccessiveHalvingPruner(1, 3))
    study.optimize(objective, 60)
    return study


def test_a_pruned_study_keeps_its_winner_and_curves(pruned_study, tmp_path):
    result = from_optuna(pruned_study)
    assert result.finished
    assert (result.best.config, result.best.score) == (pruned_study.best_params, pruned_study.best_value)
    last = {e.trial_id: e for e in result.evaluations}
    for trial in pruned_study.trials:
        assert last[trial.number].curve == tuple((s + 1, v) for s, v in trial.intermediate_values.items())
        assert (last[trial.number].budget, last[trial.number].score) == (trial.last_step + 1, trial.value)
    assert halve.report.rank_correlations(result)[0].rho == pytest.approx(1)
    halve.report.write(result, tmp_path / "report.html")


@pytest.mark.parametrize("budget", [1, 20, 500])
def test_the_default_sampler_learns_from_it_at_any_budget(pruned_study, budget):
    def losses(warm_start):
        space = dict.fromkeys(NAMES, halve.Float(0, 1))
        plan = halve.Plan.flat(6, budget=budget)
        sweep = halve.Sweep(
            lambda c, b: -loss(c, b), space, plan, direction="maximize", warm_start=warm_start
        )
        # The first two only repeat the study's best.
        return [loss(e.config, math.inf) for e in sweep.run_sync().evaluations[2:]]

    warm = losses(from_optuna(pruned_study))
    assert statistics.median(warm) < statistics.median(losses(None)) / 3
    assert min(warm) < loss(pruned_study.best_params, math.inf)


def test_every_state(tmp_path):
    study = study_of(
        ("COMPLETE", {1: 5, 2: 4, 3: 3}, 2.5),
        ("PRUNED", {1: 0.1}, None),
        ("FAIL", {1: 6, 2: 5}, None),
        ("PRUNED", {}, None),
        ("PRUNED", {1: math.nan}, None),
        ("COMPLETE", {1: math.inf, 2: 3}, 3),
        ("COMPLETE", {}, math.inf),
    )
    study.ask()
    result = from_optuna(study)
    first_round = [(0, 1, 5), (1, 1, 0.1), (2, 1, 6), (3, 1, None), (4, 1, None)]
    assert table(result) == [*first_round, (0, 3, 2.5), (2, 3, None), (5, 3, 3), (6, 3, None)]
    assert result.evaluations[-2].reached == 2
    assert not result.finished
    halve.report.write(result, tmp_path / "report.html")


def test_a_trial_that_was_pruned_at_the_last_step_never_wins():
    result = from_optuna(study_of(("COMPLETE", {1: 2}, 2), ("PRUNED", {1: 1}, None)))
    assert table(result) == [(0, 1, 2), (1, 1, 1), (0, 2, 2)]


def test_many_pruning_steps_make_few_rounds():
    pruned = [("PRUNED", dict.fromkeys(range(n), n), None) for n in range(1, 60)]
    result = from_optuna(study_of(("COMPLETE", dict.fromkeys(range(100), 0), 0), *pruned))
    assert 5 <= len({e.budget for e in result.evaluations}) <= 9
    assert {len(e.curve) for e in result.evaluations} == {*range(1, 60), 100}


def test_parameters_keep_their_kinds_and_conditions(tmp_path):
    def objective(trial):
        rate = trial.suggest_float("opt.lr", 1e-5, 1, log=True)
        trial.suggest_int("batch", 16, 128, step=16)
        trial.suggest_float("dropout", 0, 0.5, step=0.1)
        trial.suggest_int("fixed", 3, 3)
        trial.suggest_int("depth", 1, 2 + trial.number)
        if trial.suggest_categorical("kind", ["sgd", None, True]) == "sgd":
            trial.suggest_float("momentum", 0, 1)
        trial.set_user_attr("size", 7)
        return rate

    study = new_study()
    study.optimize(objective, 12)
    result = from_optuna(study)
    assert [e.config for e in result.evaluations] == [trial.params for trial in study.trials]
    assert result.best.metrics == {"size": 7}
    nodes = {node.name: node for node in result.space.nodes}
    assert (nodes["opt.lr"].log, nodes["batch"].step, nodes["dropout"].step) == (True, 16, 0.1)
    assert (nodes["depth"].high, nodes["kind"].values) == (13, ("sgd", None, True))
    halve.report.write(result, tmp_path / "report.html")
    space = {
        "opt": {"lr": halve.Float(1e-5, 1, log=True)},
        "kind": halve.Branch({"sgd": {"momentum": halve.Float(0, 1)}, None: {}, True: {}}),
    }
    sweep = halve.Sweep(lambda config: 0, space, halve.Plan.flat(4), direction="minimize", warm_start=result)
    first = sweep.run_sync().evaluations[0].config
    assert (first["opt"]["lr"], first["kind"]) == (study.best_params["opt.lr"], study.best_params["kind"])


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_several_objectives(tmp_path):
    def objective(trial):
        if trial.number == 3:
            raise optuna.TrialPruned
        return trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)

    study = new_study(directions=["maximize", "minimize"])
    study.optimize(objective, 20)
    assert from_optuna(study).direction == {"values_0": "maximize", "values_1": "minimize"}
    study.set_metric_names(["x", "y"])
    result = from_optuna(study)
    assert {e.trial_id for e in result.front} == {trial.number for trial in study.best_trials}
    halve.report.write(result, tmp_path / "report.html")
    space = dict.fromkeys("xy", halve.Float(0, 1))
    sweep = halve.Sweep(lambda c: c, space, halve.Plan.flat(4), direction=result.direction, warm_start=result)
    assert sweep.run_sync().evaluations[0].config == result.best.config


def test_a_trial_that_breaks_a_constraint_never_wins(tmp_path):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        trial.set_constraint("least", 0.6 - x)
        return x

    study = new_study()
    study.optimize(objective, 10)
    result = from_optuna(study)
    assert result.best.score == study.best_value > min(e.score for e in result.evaluations)
    halve.report.write(result, tmp_path / "report.html")


def test_an_empty_study_and_something_else():
    assert from_optuna(new_study()).best is None
    with pytest.raises(halve.DefinitionError, match="takes a Study"):
        from_optuna("sqlite:///study.db")
