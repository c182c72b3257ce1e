"""What a W&B file is read as."""

import math
import re

import pytest

from halve import Float, HalveError, Int, Plan
from halve._cli.sweep_file.wandb.metric import Metric
from halve._space.distributions import Distribution, Weighted
from halve._space.parser import parse_space


@pytest.fixture
def wandb(read):
    def wandb(x="{min: 0.0, max: 1}", method="random", more=""):
        return read(f"program: a.py\nmethod: {method}\nmetric: {{name: loss}}\nparameters:\n  x: {x}\n{more}")

    return wandb


@pytest.mark.parametrize(
    ("x", "meant"),
    [
        ("{value: [1, 2]}", [[1, 2]]),
        ("{distribution: constant, value: null}", [None]),
        ("{values: [1, 1.0, true, a]}", [1, 1.0, True, "a"]),
        ("{values: [a, b, a]}", Weighted(["a", "b"], [2, 1])),
        ("{values: [a, b, c], probabilities: [0, 0.25, 0.75]}", Weighted(["b", "c"], [1, 3])),
        ("{min: 0, max: 1}", Int(0, 1)),
        ("{min: 1e-5, max: 1}", Float(1e-5, 1)),
        ("{distribution: uniform, min: 0, max: 1}", Float(0, 1)),
        ("{distribution: log_uniform_values, min: 1e-5, max: 1}", Float(1e-5, 1, log=True)),
        ("{distribution: inv_log_uniform_values, min: 1e-5, max: 1}", Float(1e-5, 1, log=True)),
        ("{distribution: log_uniform, min: -3, max: 1}", Float(math.exp(-3), math.exp(1), log=True)),
        ("{distribution: inv_log_uniform, min: -3, max: 1}", Float(math.exp(-1), math.exp(3), log=True)),
        ("{distribution: normal}", Distribution("normal", (0, 1))),
        ("{distribution: log_normal, mu: 2, sigma: 3}", Distribution("normal", (2, 3), log=True)),
        ("{distribution: q_normal, sigma: 5}", Distribution("normal", (0, 5), q=1.0)),
        ("{distribution: q_log_normal, q: 2}", Distribution("normal", (0, 1), log=True, q=2)),
        ("{distribution: beta, b: 2}", Distribution("beta", (1, 2))),
        ("{distribution: q_beta, a: 2, q: 0.1}", Distribution("beta", (2, 1), q=0.1)),
        ("{distribution: q_uniform, min: 1, max: 10, q: 4}", Distribution("uniform", low=1, high=10, q=4)),
        (
            "{distribution: q_log_uniform, min: 0, max: 4}",
            Distribution("uniform", low=1, high=math.exp(4), log=True, q=1.0),
        ),
        (
            "{distribution: q_log_uniform_values, min: 8, max: 64, q: 8}",
            Distribution("uniform", low=8, high=64, log=True, q=8),
        ),
        (
            "{parameters: {b: {value: 1}, a: {parameters: {c: {min: 1, max: 3}}}}}",
            {"a": {"c": Int(1, 3)}, "b": 1},
        ),
    ],
)
def test_distributions(wandb, x, meant):
    assert repr(wandb(x).sweep.space) == repr(parse_space({"x": meant}))


@pytest.mark.parametrize(
    ("x", "values"),
    [
        ("{values: [3, 3.0, 1, true, 1]}", [3, 1, True]),
        (
            "{values: [None, 5, '7', {min: 1, max: 2, log: true}]}",
            ["None", 5, "7", {"min": 1, "max": 2, "log": True}],
        ),
        ("{min: 1, max: 3}", [1, 2, 3]),
        ("{distribution: q_uniform, min: 2, max: 10, q: 4}", [2, 6]),
        ("{distribution: q_uniform, min: 0.1, max: 0.4, q: 0.1}", [0.1, 0.2, 0.3]),
        ("{distribution: q_uniform, min: 1, max: 3}", [1.0, 2.0]),
        ("{distribution: q_uniform, min: 1, max: 3, q: 5}", [1]),
        ("{parameters: {min: {values: [1, 2]}}}", [{"min": 1}, {"min": 2}]),
    ],
)
def test_grids(wandb, x, values):
    sweep = wandb(x, "grid").sweep
    configs = [sweep.space.config(sweep.space.point_at(i)) for i in range(sweep.plan.n_trials)]
    assert repr([config["x"] for config in configs]) == repr(values)


def test_run_cap(wandb):
    assert wandb().sweep.plan == wandb(method="bayes").sweep.plan == Plan.flat()
    assert wandb(more="run_cap: 7").sweep.plan == Plan.flat(7)
    assert [wandb("{min: 1, max: 5}", "grid", f"run_cap: {n}").sweep.plan.n_trials for n in (3, 9)] == [3, 5]


@pytest.mark.parametrize(
    ("ladder", "cap", "brackets"),
    [
        ("max_iter: 27, s: 2", 9, [[(9, 3), (3, 9), (1, 27)]]),
        ("max_iter: 27, s: 2, min_iter: 1", 54, [[(27, 3), (9, 9), (3, 27)]] * 2),
        ("max_iter: 10, s: 5", 27, [[(27, 1), (9, 3), (3, 10)]]),
        ("min_iter: 2", 1, [[(1, 2), (1, 6)]]),
        ("min_iter: 2", 10, [[(10, 2), (4, 6), (2, 18), (1, 54)]]),
        ("min_iter: 1, eta: 1.5", 3, [[(3, 1), (2, 2), (2, 3), (1, 4)]]),
        ("min_iter: 1, eta: 9", 83, [[(42, 1), (5, 9), (1, 81)], [(41, 1), (5, 9), (1, 81)]]),
    ],
)
def test_the_checks_are_the_lower_budgets(wandb, ladder, cap, brackets):
    reading = wandb(more=f"run_cap: {cap}\nearly_terminate: {{type: hyperband, {ladder}}}")
    assert reading.sweep.plan == Plan.of(*brackets)


@pytest.mark.parametrize("eta", [1.001, 1.5, 2, 3, 10, 1000])
def test_the_brackets_hold_the_cap_and_share_one_top(wandb, eta):
    for cap in (1, 2, 17, 19, 28, 33, 1000):
        plan = wandb(more=f"run_cap: {cap}\nearly_terminate: {{min_iter: 2, eta: {eta}}}").sweep.plan
        assert plan.n_trials == cap and plan == Plan.of(*plan.brackets)
        assert {bracket.rounds[-1].budget for bracket in plan.brackets} == {plan.max_budget}


@pytest.mark.parametrize(
    ("method", "more", "score_from"),
    [
        ("random", "", "last"),
        ("bayes", "", "best"),
        ("random", "early_terminate: {min_iter: 1}", "last"),
        ("random", "early_terminate: {min_iter: 1, strict: false}", "best"),
    ],
)
def test_which_value_counts(wandb, method, more, score_from):
    assert wandb(method=method, more=more).sweep.score_from == score_from


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ({"more": "project: p\nentity: e\ntags: [a]"}, "project, entity, tags have no effect"),
        ({"more": "metric: {name: a, goal: maximise}"}, "'maximise', which W&B takes for minimize"),
        ({"more": "metric: {name: a, impute: best}"}, "metric.impute has no effect"),
        ({"more": "early_terminate: {min_iter: 1, max_iter: 9}"}, "early_terminate.max_iter has no effect"),
        ({"more": "early_terminate: {type: envelope}"}, "early_terminate has no effect"),
        ({"more": "early_terminate: {min_iter: 1}", "method": "bayes"}, "as with strict: false"),
        ({"more": "command: [a, '${arsg}']"}, "is left out, as in W&B; did you mean ${args}?"),
        ({"more": "command: [a, '--c=${args_json}']"}, "a macro must be a whole item"),
        ({"more": "command: [a, '${envvar:HALVE_UNSET}']"}, "HALVE_UNSET is not set"),
        ({"more": "command: [a]"}, "only in wandb.config"),
        ({"x": "{distribution: normal, min: 0}"}, "parameters.x.min has no effect"),
        ({"x": "{distribution: log_uniform, min: 0.0001, max: 0.1}"}, "so it is 1.0001 to 1.1052"),
        ({"x": "{distribution: q_uniform, min: 1e-5, max: 3e-3}"}, "parameters.x is always 0.0"),
        ({"x": "{values: [a, b], probabilities: [0.9, 0.1]}"}, "no config is repeated"),
    ],
)
def test_notes(wandb, options, note):
    reading = wandb(**options)
    assert note in "\n".join(reading.notes)
    assert reading.sweep.direction == "minimize"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"more": "runcap: 3"}, "did you mean run_cap?"),
        ({"more": "run_cap: 0"}, "run_cap must be at least 1"),
        ({"more": "metric: {name: a, gaol: maximize}"}, "did you mean goal?"),
        ({"more": "metric:", "method": "bayes"}, "bayes needs it"),
        ({"more": "early_terminate: {max_iter: 27}"}, "needs min_iter, or both max_iter and s"),
        ({"more": "early_terminate: {max_iter: 2, s: 1}"}, "has no check"),
        ({"more": "early_terminate: {min_iter: 2, eta: 1}"}, "eta must be above 1"),
        ({"more": "command: python a.py"}, "command must be a list"),
        ({"method": "bayesian"}, "did you mean bayes?"),
        ({"method": "custom"}, "method can't be 'custom'"),
        ({"method": "grid"}, "a grid takes only"),
        (
            {"method": "grid", "x": "{values: [1, 2], probabilities: [0.5, 0.5]}"},
            "a grid takes no probabilities",
        ),
        ({"method": "grid", "x": "{min: 1, max: 1000000000}"}, "give a run_cap"),
        ({"x": "[1, 2]"}, "under the key values"),
        ({"x": "{valeus: [1]}"}, "did you mean values?"),
        ({"x": "{min: 1, max: 9, q: 2}"}, "q needs a distribution"),
        ({"x": "{min: 2, max: 1}"}, "min (2) must be below max (1)"),
        ({"x": "{distribution: loguniform}"}, "did you mean log_uniform?"),
        ({"x": "{distribution: uniform, min: 1}"}, "parameters.x.max is missing"),
        ({"x": "{distribution: log_uniform, min: 1, max: 1000}"}, "exponents of e"),
        ({"x": "{distribution: normal, sigma: 0}"}, "parameters.x: sigma must be above 0"),
        ({"x": "{values: [1, 2], probabilities: [1]}"}, "as long as values"),
    ],
)
def test_mistakes(wandb, options, message):
    with pytest.raises(HalveError, match=re.escape(message)):
        wandb(**options)


@pytest.mark.parametrize(
    ("name", "line", "value"),
    [
        ("loss", "loss=1.5", 1.5),
        ("loss", "epoch 3 - train_loss: 9 - loss: -1.5e-3, lr: 2", -0.0015),
        ("loss", "[3/9] loss = .5.", 0.5),
        ("loss", "loss=7,acc=1", 7),
        ("loss", "loss: inf", math.inf),
        ("loss", "loss: tensor(0.25, grad_fn=<X>)", 0.25),
        ("loss", "{'train loss': 9, 'loss': np.float64(0.25)}", 0.25),
        ("loss", "{'loss': '0.25', 'epoch': '1'}", 0.25),
        ("loss", 'INFO {"loss": 2}', 2),
        ("loss", '{"train": {"loss": 9}, "loss": 1e-07}', 1e-7),
        ("loss", '{"loss": "0.5"}', 0.5),
        ("loss", '{"message": "loss=0.5"}', 0.5),
        ("val.loss", '{"val": {"loss": 2}}', 2),
        ("val/loss", r'{"val\/loss": 0}', 0),
        ("val/loss", "train/loss=9 val/loss=2", 2),
        ("val.loss", "val_loss=9 val.loss=2", 2),
        ("Top-1 (%)", "Top-1 (%): 93.5%", 93.5),
        ("loss", "train_loss=9 train/loss=9 train.loss=9 val-loss=9 --loss=9 loss_2=9 loss.x=9", None),
        ("loss", "loss=info loss=3d loss=1.2.3 loss=1.5k", None),
        ("loss", '{"train": {"loss": 9}}', None),
        ("loss", '{"loss": true}', None),
        ("loss", '{"loss": null}', None),
    ],
)
def test_finding_the_metric(name, line, value):
    found = Metric(name).search(line)
    assert (found and float(found[1])) == value


def test_a_number_with_a_comma_is_found_in_order_to_be_refused():
    assert Metric("loss").search("loss: 5,000.0 lr: 1")[1] == "5,000.0"
