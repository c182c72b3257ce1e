import json
import math
import random
from statistics import median

import pytest
from support.ask_tell import column, run

import halve
from halve.interop import read_hpbandster
from halve.samplers import Tree

CONFIGS = [
    [[0, 0, 0], {"opt": "adam", "lr": 0.1, "layers": 1}, {"model_based_pick": False}],
    [[0, 0, 1], {"opt": "sgd", "lr": 0.01, "layers": 3, "momentum": 0.9}, {}],
    [[0, 0, 2], {"opt": "adam", "lr": 0.5, "layers": 2}],
    [[1, 0, 0], {"opt": "sgd [é]", "lr": 0.2, "layers": 2, "momentum": 0.5}, {}],
]


def record(key, budget, loss, at=100.0, info=None):
    times = {"submitted": at - 1, "started": at, "finished": at + 2}
    if loss == "crash":
        return [key, budget, times, None, "Traceback...\nValueError: x[0] of [[1]]"]
    return [key, budget, times, {"loss": loss, "info": info}, None]


RESULTS = [
    record([1, 0, 0], 3.0, math.nan),
    record([0, 0, 1], 0.9999999999999999, 0.1, info={"epochs": 1.0}),
    record([0, 0, 0], 1.0, 0.7, info="note"),
    record([0, 0, 1], 3.0, 0.4, at=105.0),
    record([0, 0, 2], 1.0, "crash"),
]


def lines(records):
    return "".join(json.dumps(entry) + "\n" for entry in records)


@pytest.fixture
def read(tmp_path):
    def write_and_read(configs=CONFIGS, results=RESULTS, encoding="utf-8"):
        for name, content in (("configs.json", configs), ("results.json", results)):
            text = content if isinstance(content, str) else lines(content)
            (tmp_path / name).write_bytes(text.encode(encoding))
        return read_hpbandster(str(tmp_path))

    return write_and_read


def test_zeros_left_by_a_power_cut_are_no_damage(read):
    assert read(results=lines(RESULTS) + "\0" * 512).evaluations == read().evaluations


def test_runs_become_evaluations_in_bracket_order(read):
    result = read()
    assert [(e.trial_id, e.bracket, e.round, e.budget, e.score) for e in result.evaluations] == [
        (0, 0, 0, 1, 0.7),
        (1, 0, 0, 1, 0.1),
        (2, 0, 0, 1, None),
        (1, 0, 1, 3, 0.4),
        (3, 1, 0, 3, None),
    ]
    assert {type(e.budget) for e in result.evaluations} == {int}
    assert [e.metrics for e in result.evaluations[:2]] == [{"info": "note"}, {"epochs": 1.0}]
    assert "ValueError" in result.evaluations[2].error and "nan" in result.evaluations[4].error
    assert (result.direction, result.plan, result.finished) == ("minimize", None, True)
    assert result.to_columns()["momentum"] == [None, 0.9, None, 0.9, 0.5]


def test_the_winner_is_at_the_top_budget_with_its_logged_config(read):
    best = read().best
    assert (best.config, best.score, best.started, best.finished) == (CONFIGS[1][1], 0.4, 105, 107)


@pytest.mark.parametrize("loss", [-math.inf, math.inf, None])
def test_a_loss_that_is_not_finite_never_wins(read, loss):
    assert read(results=[record([0, 0, 0], 1, loss), record([0, 0, 1], 1, 5)]).best.score == 5


def test_fractional_budgets_stay_and_a_repeated_run_replaces_the_first(read):
    result = read(results=[record([0, 0, 0], 1 / 9, 0.5), record([0, 0, 0], 1 / 9, 0.8)])
    assert [(e.budget, e.score) for e in result.evaluations] == [(1 / 9, 0.8)]


def test_a_last_line_cut_at_any_byte_is_skipped(read):
    for last in (RESULTS[0], RESULTS[-1]):
        whole = json.dumps(last)
        for cut in range(1, len(whole)):
            result = read(results=lines(RESULTS[1:4]) + whole[:cut])
            assert (len(result.evaluations), result.finished) == (3, False)


def test_a_log_without_results_is_empty(read):
    for configs in (CONFIGS, ""):
        result = read(configs, "")
        assert (result.best, result.evaluations, result.finished) == (None, (), False)


def test_a_bom_crlf_and_blank_lines_change_nothing(read):
    configs, results = ("\n" + lines(records).replace("\n", "\r\n\r\n") for records in (CONFIGS, RESULTS))
    assert (
        read(configs.lstrip(), results.lstrip(), "utf-8-sig") == read(configs, results, "utf-8-sig") == read()
    )


@pytest.mark.parametrize(
    "results, message",
    [
        ("[[0, 0\n" + lines(RESULTS), "line 1"),
        (lines(RESULTS)[:-2] + ",]\n", "line 5"),
        (lines(RESULTS) + "notes", "line 6"),
        ("[" * 100_000 + "\n", "line 1"),
        (CONFIGS, "expected .id, budget"),
        ([record([0, 0, 0], 0, 1)], "the budget"),
        ([record([0, 0, 0], 1, "0.5")], "the loss"),
        ([record([7, 0, 0], 1, 1)], r"lacks \[7, 0, 0\]"),
    ],
    ids=range(8),
)
def test_damage_is_named(read, results, message):
    with pytest.raises(halve.CheckpointError, match=message):
        read(results=results)


def test_a_wrong_folder_a_wrong_encoding_and_mixed_logs_are_named(read, tmp_path):
    with pytest.raises(halve.CheckpointError, match="Give the folder"):
        read_hpbandster(tmp_path / "nowhere")
    with pytest.raises(halve.CheckpointError, match="UTF-8"):
        read(encoding="utf-16")
    with pytest.raises(halve.CheckpointError, match="two configs"):
        read([*CONFIGS, [[0, 0, 0], {"lr": 9}, {}]])


@pytest.fixture
def long_log(read):
    rng = random.Random(0)
    drawn = [
        {
            "lr": 10 ** rng.uniform(-5, 0),
            "dropout": rng.uniform(0.001, 1),
            "layers": rng.randint(1, 4),
            "batch": rng.choice([64, 16, 256]),
            "flag": rng.choice([True, False, None]),
        }
        for _ in range(60)
    ]
    losses = [abs(math.log10(config["lr"]) + 4) + 3 * (config["batch"] == 256) for config in drawn]
    configs = [[[0, 0, i], config, {}] for i, config in enumerate(drawn)]
    return read(configs, [record([0, 0, i], 0.5, loss) for i, loss in enumerate(losses)])


def test_the_space_is_inferred(long_log):
    lr, dropout, layers, batch, flag = long_log.space.nodes
    assert (lr.log, dropout.log) == (True, False)
    assert (layers.low, layers.high, layers.integer) == (1, 4, True)
    assert batch.values == (16, 64, 256) and set(flag.values) == {True, False, None}


def test_an_imported_log_warm_starts_and_prunes(long_log):
    space = {"lr": halve.Float(1e-6, 10, log=True), "batch": [16, 64, 256]}
    warm = run(space, lambda config, budget: 0.0, 20, Tree(), warm_start=long_log)
    assert 1e-5 < median(column(warm, "lr")) < 1e-3
    assert halve.prune(space, long_log)["batch"].options == [16, 64]


def test_an_imported_log_is_reported_on(read, long_log, tmp_path):
    for result, name in ((read(), "momentum"), (long_log, "dropout")):
        halve.report.write(result, tmp_path / f"{name}.html")
        assert name in (tmp_path / f"{name}.html").read_text(encoding="utf-8")
