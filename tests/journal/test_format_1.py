"""Checkpoints written by release 0.1.0. Every later release must open and resume them: never rewrite them."""

import shutil
from pathlib import Path

import pytest

import halve
from halve import Branch, Choice, Float, Int, Limits, Plan, Sweep
from halve.samplers import Random, Tree

SAMPLES = Path(__file__).with_name("format_1")
SPACE = {
    "x": Float(0.01, 1, log=True, prior={"mean": 0.3, "std": 0.2}),
    "shape": [(64, 64), None, True, 1.0],
    "scaler": Choice({"z": object(), "none": None}),
    "opt": Branch({"adam": {}, "sgd": {"steps": Int(1, 9)}}),
    "reduce": max,
}


def objective(config, budget, trial):
    (trial.save_dir / "epochs").write_text(str(budget))
    return {"score": config["x"] * budget, "curve": (budget, float("inf")), "from": trial.previous_budget}


def picky(config, budget):
    return config["x"] / (config["opt"] == "adam")


def score_one(config, example):
    return {"score": config["x"] * example["y"], "cost": 0.25}


def sweeps(checkpoint):
    plan, options = Plan.of([(4, 1), (2, 3), (1, 9)]), {"direction": "maximize", "checkpoint": checkpoint}
    examples = halve.over_examples(score_one, [{"y": y} for y in range(9)])
    first = [{"x": 0.5, "shape": None, "scaler": "z", "opt": "adam"}]
    return {
        "finished": Sweep(objective, SPACE, Plan.auto(9, 60), version="v1", initial_configs=first, **options),
        "interrupted": Sweep(objective, SPACE, plan * 2, sampler=Tree(), lookahead=2, seed=7, **options),
        "failures": Sweep(picky, SPACE, plan * 2, sampler=Random(), **options),
        "examples": Sweep(examples, SPACE, plan, sampler=Random(), limits=Limits(max_cost=9), **options),
    }


@pytest.mark.parametrize(
    ("name", "n_recorded", "n_failed", "best", "stop_reason", "cost"),
    [
        ("finished", 26, 0, (16, 9.0), None, 0.0),
        ("interrupted", 12, 0, (2, 8.912401662873815), "interrupted", 0.0),
        ("failures", 14, 5, (2, 0.3420984319552507), None, 0.0),
        ("examples", 6, 0, (1, 2.0693242266050067), "max_cost", 2.5),
    ],
)
def test_a_sample_opens_and_resumes(tmp_path, name, n_recorded, n_failed, best, stop_reason, cost):
    checkpoint = shutil.copytree(SAMPLES, tmp_path / "samples") / f"{name}.jsonl"
    old = halve.load(checkpoint)
    successes = {e.slot: (e.labels["x"], e.score, e.metrics) for e in old.evaluations if e.error is None}
    assert (len(old.evaluations), len(old.evaluations) - len(successes)) == (n_recorded, n_failed)
    assert ((old.best.trial_id, old.best.score), old.stop_reason, old.cost) == (best, stop_reason, cost)
    assert {e.config["reduce"] for e in old.evaluations} == {"max"}

    new = sweeps(checkpoint)[name].run_sync()
    assert new.finished
    assert {
        e.slot: (e.labels["x"], e.score, e.metrics) for e in new.evaluations if e.slot in successes
    } == successes
    if name in ("finished", "interrupted"):
        assert (new.best_dir / "epochs").read_text() == "9"
        assert all(e.metrics["from"] for e in new.evaluations if e.round), "saved state was not picked up"
    if name == "examples":
        assert new.cost == 0.25 * new.plan.total_budget(incremental=True)
