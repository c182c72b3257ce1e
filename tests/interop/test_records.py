import csv
import io
import json
import math
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import halve
from halve._cli.export import writer_for
from halve.interop import from_records

ROWS = [
    {"lr": 0.1, "seed": 1, "depth": 3, "score": 0.5, "metrics.size": 9},
    {"lr": 0.2, "seed": 2, "score": 0.75, "metrics.size": 8},
    {"lr": 0.3, "seed": 3, "depth": 5, "score": math.nan, "metrics.size": 7},
]
SPACE = {
    "lr": halve.Float(1e-4, 1, log=True),
    "seed": [1, 2],
    "prompt": ["- Be brief.", "Explain."],
    "model": halve.Branch({"tree": {"depth": halve.Int(1, 9)}, "linear": {}}),
    "opt": {"decay": halve.Float(0, 1)},
}


def as_csv(rows):
    return csv.DictReader(io.StringIO("\ufeff" + pl.DataFrame(rows).write_csv(line_terminator="\r\n")))


def as_numpy(rows):
    return {name: column.to_numpy() for name, column in pd.DataFrame(rows).items()}


def as_nullable(rows):
    return pd.DataFrame(rows).convert_dtypes()


@pytest.mark.parametrize("form", [list, iter, pd.DataFrame, pl.DataFrame, as_csv, as_numpy, as_nullable])
def test_each_form_of_table(form, tmp_path):
    result = from_records(form(ROWS), direction="maximize")
    assert [repr(sorted(e.config.items())) for e in result.evaluations] == [
        "[('depth', 3), ('lr', 0.1), ('seed', 1)]",
        "[('lr', 0.2), ('seed', 2)]",
        "[('depth', 5), ('lr', 0.3), ('seed', 3)]",
    ]
    assert [e.score for e in result.evaluations] == [0.5, 0.75, None]
    assert result.best.metrics == {"size": 8}
    halve.report.write(result, tmp_path / "report.html")


def objective(config, budget):
    if config["lr"] > 0.3:
        raise ValueError("diverged")
    return {"loss": config["lr"] + 1 / budget, "seconds": budget / config["lr"]}


@pytest.fixture(scope="module")
def original():
    return halve.Sweep(
        objective,
        SPACE,
        halve.Plan.hyperband(9),
        direction={"loss": "minimize", "seconds": "minimize"},
        require={"seconds": (None, 5000)},
        sampler=halve.samplers.Random(),
    ).run_sync()


def exported(result, path):
    file = io.StringIO(newline="")
    writer_for(by_example=False, output=path)(result, file)
    file.seek(0)
    return file


READERS = {
    "columns": lambda result, folder: result.to_columns(),
    "frame": lambda result, folder: result.to_dataframe(),
    "json": lambda result, folder: json.load(exported(result, folder / "a.json")),
    "csv": lambda result, folder: csv.DictReader(exported(result, folder / "a.csv")),
    "pandas": lambda result, folder: pd.read_csv(exported(result, folder / "a.csv")),
    "polars": lambda result, folder: pl.read_csv(exported(result, folder / "a.csv")),
}


@pytest.mark.parametrize("reader", READERS)
def test_what_halve_writes_is_read_back(original, reader, tmp_path):
    def facts(e):
        place = e.trial_id, e.bracket, e.round, e.budget, e.started, e.finished
        return *place, e.space.flat(e.point), e.score, e.metrics, e.error, e.feasible, e.curve

    assert any(e.error for e in original.evaluations) and any(e.violation for e in original.evaluations)
    result = from_records(READERS[reader](original, tmp_path), direction=original.direction)
    assert list(map(facts, result.evaluations)) == list(map(facts, original.evaluations))
    assert [e.trial_id for e in result.front] == [e.trial_id for e in original.front]
    plan = halve.Plan.flat(1, budget=9)
    again = halve.Sweep(objective, SPACE, plan, direction=original.direction, warm_start=result).run_sync()
    assert again.best.config == original.best.config


def test_an_export_keeps_its_steps_and_metrics(tmp_path):
    def train(config):
        for epoch in range(1, 4):
            yield {"score": config["x"] / epoch, "epoch": epoch, "size": 7}

    plan = halve.Plan.of([(3, 1), (1, 3)])
    original = halve.Sweep(train, {"x": halve.Float(0, 1)}, plan, direction="minimize").run_sync()
    assert from_records(READERS["json"](original, tmp_path), direction="minimize").best.reports == (
        original.best.reports
    )
    best = from_records(original.to_columns(), direction="minimize").best
    assert (best.config, best.metrics) == (original.best.config, {"epoch": 3, "size": 7})


def test_rows_of_one_config_are_one_trial_unless_they_repeat():
    config = {"opt": {"lr": np.float32(0.5)}, "limit": None}
    rows = [{"config": config, "budget": budget, "loss": 1 / budget} for budget in (1, 4.0, 1)]
    result = from_records(rows, direction={"loss": "minimize"})
    assert [(e.trial_id, e.budget) for e in result.evaluations] == [(0, 1), (1, 1), (0, 4)]
    assert (result.best.config, result.best.curve) == (config, ((1, 1.0), (4, 0.25)))


def test_names_of_trials_dates_and_errors():
    noon = datetime(2024, 1, 1, 12, tzinfo=UTC)
    rows = [
        {"trial_id": "one", "x": 1, "score": 1, "started": noon, "finished": "2024-01-01T12:01:00Z"},
        {"trial_id": "two", "x": 2, "score": 2, "error": "refused password=correct-horse"},
    ]
    first, second = from_records(rows, direction="maximize").evaluations
    assert (first.started, first.duration) == (noon.timestamp(), 60)
    assert (second.trial_id, second.score, second.error) == (1, None, "refused password=[redacted]")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("results.csv", "csv.DictReader"),
        ([], "no rows"),
        ([(0.1, 0.5)], "row 0 must be a dict"),
        ({"x": [1, 2], "score": [1]}, "all of one length"),
        ({"x": 1, "score": 1}, "must hold lists"),
        ([{"x": 1, "loss": 1}], "no column is named 'score'"),
        ([{"score": 1}], "no column is a parameter"),
        ([{0: 1, "score": 1}], "name must be a string"),
        (pd.DataFrame([[1, 2, 3]], columns=["x", "x", "score"]), "same name"),
        ([{"x": 1, "score": 1}, {"x": 2, "score": "high"}], "row 1: 'score' must be a number"),
        ([{"x": 1, "score": 1, "budget": 0}], "row 0: the budget must be above 0"),
        ([{"x": 1, "score": 1, "budget": 3}, {"x": 1, "score": 1}], "row 1: it has no budget"),
        ([{"x": 1, "score": 1, "started": "noon"}], "started must be"),
        ([{"config": "a.yaml", "score": 1}], "'config' must be a dict"),
        ([{"trial_id": 0, "x": 1, "score": 1}] * 2, "row 1: trial 0 already has a row"),
        ([{"trial_id": 0, "x": n, "budget": n, "score": 1} for n in (1, 2)], "has other parameters"),
    ],
)
def test_a_bad_table_is_refused(rows, message):
    with pytest.raises(halve.DefinitionError, match=message):
        from_records(rows, direction="minimize")


def test_a_missing_objective_is_refused():
    with pytest.raises(halve.DefinitionError, match="'seconds' is an objective"):
        from_records(ROWS, direction={"score": "maximize", "seconds": "minimize"})


def test_a_named_index_and_an_empty_cell_reach_a_warm_start():
    import pandas

    table = pandas.DataFrame({"lr": [0.01, 0.5, 0.9], "depth": [None, 3, 5], "score": [3, 2, 1]})
    earlier = from_records(table.set_index("lr"), direction="maximize")
    space = {"lr": halve.Float(0, 1), "depth": [None, 3, 5, 8], "new": halve.Float(0, 1)}
    sweep = halve.Sweep(lambda config: 0, space, halve.Plan.flat(2), direction="maximize", warm_start=earlier)
    assert [(e.config["lr"], e.config["depth"]) for e in sweep.run_sync().evaluations] == [
        (0.01, None),
        (0.5, 3),
    ]
