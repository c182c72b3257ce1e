import csv
import json
import random
import statistics

import attrs
import pytest

import halve
from halve import Limits, Plan
from halve._cli import main

LABELS = [{"id": number, "is_spam": number % 10 == 0} for number in range(200)]


def classify(config, example):
    says = config["prompt"] == "careful" and (example["is_spam"] or example["id"] % 7 == 1)
    return {"score": says == example["is_spam"], "says": says, "answer": f"={says}", "cost": 1}


def f1(rows):
    hits = sum(row["says"] and row.example["is_spam"] for row in rows)
    return 2 * hits / sum(row.metrics["says"] + row.example["is_spam"] for row in rows)


def sweep(plan=Plan.flat(2, budget=200), function=classify, aggregate=None, **options):  # noqa: B008
    objective = halve.over_examples(function, LABELS, aggregate=aggregate)
    return halve.Sweep(objective, {"prompt": ["never", "careful"]}, plan, direction="maximize", **options)


def test_examples_come_in_the_users_order(checkpoint):
    result = sweep(Plan.flat(2, budget=50), checkpoint=checkpoint).run_sync()
    rows = result.examples(result.best)
    assert len(rows) == 50 and [row.index for row in rows] == sorted(row.example["id"] for row in rows)
    assert statistics.fmean(row.score for row in rows) == result.best.score
    assert all(row.metrics["answer"] == classify(result.best.config, row.example)["answer"] for row in rows)
    loaded = halve.load(checkpoint)
    found = [
        (row.index, row.example, row.score, row.metrics, row.error) for row in loaded.examples(loaded.best)
    ]
    assert found == [(row.index, None, row.score, row.metrics, None) for row in rows]


def test_only_a_sweep_over_examples_has_them():
    result = halve.Sweep(lambda config: 1, {"x": 1}, Plan.flat(1), direction="maximize").run_sync()
    with pytest.raises(halve.DefinitionError, match="over_examples"):
        result.examples(result.best)


def test_the_export_has_each_call_once(checkpoint, tmp_path):
    result = sweep(Plan.of([(2, 20), (1, 50)]), checkpoint=checkpoint).run_sync()
    for name in ("calls.csv", "calls.json"):
        with pytest.raises(SystemExit, match="0"):
            main(["export", str(checkpoint), "--examples", "-o", str(tmp_path / name)])
    with (tmp_path / "calls.csv").open() as file:
        table = list(csv.DictReader(file))
    records = json.loads((tmp_path / "calls.json").read_text())
    assert len(table) == len(records) == 70
    assert list(table[0]) == ["trial_id", "index", "score", "error", "prompt", "says", "answer", "cost"]
    assert (table[0]["answer"][:2], records[0]["metrics"]["answer"][0]) == ("'=", "=")
    assert [row["index"] for row in records[:50]] == [row.index for row in result.examples(result.best)]


def test_an_aggregate_beats_always_saying_no(checkpoint):
    by_mean = sweep().run_sync()
    assert by_mean.best.config == {"prompt": "never"}
    result = sweep(aggregate=f1, warm_start=by_mean, checkpoint=checkpoint).run_sync()
    assert (result.best.config, result.cost) == ({"prompt": "careful"}, 0)
    rows = result.examples(result.best)
    assert result.best.score == f1(rows)
    rng = random.Random(0)
    spread = statistics.stdev(f1(rng.choices(rows, k=200)) for _ in range(1000))
    assert result.best.stderr == pytest.approx(spread, rel=0.2)
    comparison = result.compare()
    assert (comparison.difference, comparison.n) == (result.best.score, 200) and comparison.p_value < 0.001
    assert halve.load(checkpoint) == result and halve.load(checkpoint).compare() is None
    with pytest.raises(halve.CheckpointError, match="an aggregate was removed"):
        sweep(warm_start=by_mean, checkpoint=checkpoint).run_sync()


def test_with_an_aggregate_a_call_needs_no_score():
    def unscored(config, example):
        return {"says": classify(config, example)["says"]}

    assert (
        sweep(function=unscored, aggregate=f1).run_sync().best.score
        == sweep(aggregate=f1).run_sync().best.score
    )


def test_an_aggregate_that_raises_fails_its_evaluation(checkpoint):
    def precision(rows):
        return sum(row["says"] and row.score for row in rows) / sum(row["says"] for row in rows)

    errors = {e.config["prompt"]: e.error for e in sweep(aggregate=precision).run_sync().evaluations}
    assert errors["careful"] is None and "ZeroDivisionError" in errors["never"]
    with pytest.raises(halve.SweepAborted, match="KeyError: 'said'"):
        sweep(aggregate=lambda rows: rows[0]["said"], checkpoint=checkpoint).run_sync()
    assert halve.load(checkpoint).cost == 200
    assert sweep(aggregate=f1, checkpoint=checkpoint).run_sync().cost == 400
    with pytest.raises(halve.DefinitionError, match="can't have an aggregate"):
        sweep(Plan.race(200), aggregate=f1)


def test_a_stop_in_mid_round_says_who_leads(capsys):
    def steady(config, example):
        return {"score": (config["prompt"] == "careful") + example["id"] / 1000, "cost": 1}

    options = {"limits": Limits(max_cost=280), "sampler": halve.samplers.Grid(), "progress": True}
    result = sweep(Plan.of([(2, 20), (2, 200)]), steady, **options).run_sync()
    comparison = result.compare()
    assert (result.best.config, comparison.leader.config) == ({"prompt": "never"}, {"prompt": "careful"})
    assert "Trial 1 leads trial 0 by 1 on 80 shared examples" in capsys.readouterr().err


def test_prompts_that_begin_alike_are_told_apart():
    prompts = [
        f"You are a careful support agent, and you always answer {how}." for how in ("briefly", "in French")
    ]
    text = repr(attrs.evolve(sweep(), space={"prompt": prompts}).run_sync())
    assert "briefly." in text and "in French." in text
