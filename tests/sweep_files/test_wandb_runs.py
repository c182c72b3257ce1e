"""W&B files, run. Most scripts are in sh, which starts quickly."""

import json
import os
import sys
from collections import Counter

import pytest
import yaml

import halve

SHELL = "command: [sh, train.sh, '${args_no_equals}']\n"


@pytest.fixture
def run(write, cli, checkpoint):
    def run(text, *options):
        code, _, err = cli("run", write("sweep.yaml", text), "-c", checkpoint, *options)
        assert code == 0, err
        return halve.load(checkpoint)

    return run


def test_macros_and_the_environment(write, run, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.devnull)
    monkeypatch.setenv("DATA_2", "my data")
    monkeypatch.delenv("WANDB_MODE", raising=False)
    script = """
        import json, os, sys
        files = [open(path).read() for path in (sys.argv.pop(), os.environ["WANDB_SWEEP_PARAM_PATH"])]
        json.dump([sys.executable, sys.argv[1:], os.environ["WANDB_MODE"], *files], open("seen", "w"))
        print("loss: 1")
    """
    write("train.py", script)
    run("""
        program: train.py
        method: grid
        metric: {name: loss}
        parameters:
          b: {value: false}
          a: {value: true}
          g: {parameters: {lr: {value: 1e-5}, s: {value: "a {b}"}}}
        command:
          - ${env}
          - ${interpreter}
          - ${program}
          - "{a} {budget}"
          - 1e-4
          - --data=${envvar:DATA_2}/${envvar:HALVE_UNSET}
          - ${unknown}
          - ${args}
          - ${args_no_hyphens}
          - ${args_no_equals}
          - ${args_no_boolean_flags}
          - ${args_append_hydra}
          - ${args_override_hydra}
          - ${args_json}
          - ${args_json_file}
    """)
    interpreter, (*argv, as_json), mode, json_file, agent_file = json.loads((tmp_path / "seen").read_text())
    group = "{'lr': 1e-05, 's': 'a {b}'}"
    assert argv == [
        *("{a} {budget}", "1e-4", "--data=my data/HALVE_UNSET"),
        *("--a=True", "--b=False", f"--g={group}"),
        *("a=True", "b=False", f"g={group}"),
        *("--a", "True", "--b", "False", "--g", group),
        *("--a", f"--g={group}"),
        *("+a=True", "+b=False", f"+g={group}"),
        *("++a=True", "++b=False", f"++g={group}"),
    ]
    config = {"a": True, "b": False, "g": {"lr": 1e-5, "s": "a {b}"}}
    assert json.loads(as_json) == json.loads(json_file) == config
    assert yaml.safe_load(agent_file) == {name: {"value": value} for name, value in config.items()}
    assert (interpreter, mode) == (sys.executable, "offline")


def test_the_users_wandb_mode_stands_and_is_no_edit(write, run, tmp_path, monkeypatch):
    write("train.sh", "echo $WANDB_MODE >> modes; echo loss=1")
    text = SHELL + "method: random\nmetric: {name: loss}\nparameters: {x: {min: 0.0, max: 1}}\nrun_cap: "
    monkeypatch.delenv("WANDB_MODE", raising=False)
    run(text + "1")
    monkeypatch.setenv("WANDB_MODE", "disabled")
    run(text + "2")
    assert (tmp_path / "modes").read_text().split() == ["offline", "disabled"]


def test_a_grid_goes_by_sorted_names_and_needs_no_metric(write, run, tmp_path):
    write("train.sh", "echo $2$4 >> started")
    result = run(SHELL + "method: grid\nparameters: {b: {values: [None, 5]}, a: {values: [y, x]}}")
    assert (tmp_path / "started").read_text().split() == ["yNone", "y5", "xNone", "x5"]
    assert [(e.config["b"], e.score) for e in result.evaluations] == [("None", 0), (5, 0)] * 2


@pytest.mark.parametrize(("epochs", "concurrency"), [(1, 1), (2, 3), (4, 1), (40, 3)])
def test_each_run_of_a_grid_starts_once_however_long_the_script_is(write, run, tmp_path, epochs, concurrency):
    write("train.sh", f"echo $2 >> started; for i in $(seq {epochs}); do echo acc=$(($2 * i)); done")
    text = "method: grid\nmetric: {name: acc, goal: maximize}\nparameters: {x: {min: 1, max: 30}}\n"
    result = run(
        SHELL + text + "early_terminate: {type: hyperband, min_iter: 1}", "--concurrency", concurrency
    )
    assert sorted(map(int, (tmp_path / "started").read_text().split())) == list(range(1, 31))
    assert (result.best.config, result.best.score, len(result.best.curve)) == ({"x": 30}, 30 * epochs, epochs)
    assert Counter(e.budget for e in result.evaluations) == {1: 30, 3: 10, 9: 4, 27: 2}


@pytest.mark.parametrize("method", ["grid", "random", "bayes"])
def test_failures_start_no_run_past_the_cap(write, run, tmp_path, method):
    write("train.sh", "echo $2 >> started; mkdir first && echo loss=1 || echo loss=nan")
    text = f"method: {method}\nrun_cap: 9\nmetric: {{name: loss}}\nparameters: {{x: {{min: 1, max: 99}}}}\n"
    for _ in range(2):
        result = run(SHELL + text + "early_terminate: {type: hyperband, min_iter: 1}")
        assert len((tmp_path / "started").read_text().split()) == 9
        assert result.finished and result.best.trial_id == 0


@pytest.mark.parametrize("ladder", ["", "early_terminate: {type: hyperband, min_iter: 1}"])
def test_bayes_goes_by_the_best_value_until_the_target(write, run, ladder):
    write("train.sh", "echo loss=$2; echo loss=5")
    text = "method: bayes\nmetric: {name: loss, target: 0.1}\nparameters: {x: {min: 0.0, max: 1}}\n"
    result = run(SHELL + text + ladder)
    assert result.stop_reason == "target"
    assert result.best.score == result.best.config["x"] <= 0.1


def test_a_script_that_reports_is_not_searched(write, run):
    write("train.py", "import halve\nprint('loss=9')\nhalve.current_trial().report(2)")
    text = "method: grid\nmetric: {name: loss}\nparameters: {x: {value: 1}}\ncommand: [PYTHON, train.py]"
    assert run(text).best.curve == ((1, 2),)


def test_a_metric_that_is_never_printed_stops_the_sweep(write, cli):
    write("train.sh", "echo train_loss=1")
    text = SHELL + "method: random\nmetric: {name: loss}\nparameters: {x: {min: 0.0, max: 1}}"
    code, _, err = cli("run", write("sweep.yaml", text))
    assert code == 1 and "'loss=1.2'" in err and "train_loss=1" in err and "wandb.log is not read" in err
    assert "Recording to" in err
