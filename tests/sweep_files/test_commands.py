"""What `halve plan` shows, and whole runs as real processes."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.history import whole_history
from support.scripts import eventually
from support.views import HALVE, command

import halve

ROOT = Path(__file__).parents[2]
TOKEN = "q7Lm2Xv9Rk4Tz8Wb1Nc6"


@pytest.fixture(autouse=True)
def _python_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def test_plan_shows_how_the_file_is_read_and_runs_nothing(write, cli, tmp_path):
    text = r"""
        command: [touch, ran, missing.py, "--epochs={budget}", "{args}"]
        score: loss=(\S+)
        direction: maximize
        env: {RATE: "{lr}"}
        checkpoint: sweep.jsonl
        plan: {max_budget: 9, total_budget: 50}
        limits: {max_time: 8h}
        space:
          lr: {min: 1.0, max: 3.0, step: 0.5}
          opt: {values: [adam, "s\egd"], next_level: {adam: {n: {min: 1, max: 9, int: true, log: true}}}}
    """
    code, out, err = cli("plan", write("sweep.yaml", text))
    assert (code, err, os.listdir(tmp_path)) == (0, "", ["sweep.yaml"])
    for part in (
        "maximize the score",
        "max_time 8h",
        "floats from 1 to 3, in steps of 0.5",
        "whole numbers from 1 to 9, on a log scale, if opt is 'adam'",
        "total budget 50",
        r"RATE=2.0 touch ran missing.py --epochs=1 --lr=2.0 '--opt=s\x1bgd'",
        f"there is no missing.py in {tmp_path}",
    ):
        assert part in out


def test_a_name_after_the_file_does_not_make_it_python(write, cli, tmp_path):
    code, _, err = cli("plan", f"{write('sweep.toml', 'seed = 1')}:sweep")
    assert code == 1 and "can't read" in err


@pytest.mark.parametrize(
    "text",
    [
        f"command: [a, --token, {TOKEN}, '{{password}}']\nenv: {{API_KEY: x{TOKEN}}}\ndirection: minimize\n"
        "space: {password: [hunter2], x: 1}",
        "method: grid\ncommand: [a, '${envvar:MY_TOKEN}', '${args_no_equals}', '${args_json}']\n"
        "parameters: {db: {parameters: {password: {value: hunter2}}}}",
        f"command: a --token={TOKEN}",
        f"env: {{API_KEY: {TOKEN}\n",
    ],
)
def test_plan_shows_no_secret(write, cli, monkeypatch, text):
    monkeypatch.setenv("MY_TOKEN", f"y{TOKEN}")
    _, out, err = cli("plan", write("sweep.yaml", text))
    assert "[redacted" in out + err or "not valid YAML" in err
    assert TOKEN not in out + err and "hunter2" not in out + err


def test_a_wandb_file_with_no_program_is_shown_but_not_run(write, cli):
    path = write("sweep.yml", "method: random\nparameters: {x: {distribution: q_log_normal, q: 2}}")
    code, out, _ = cli("plan", path)
    assert code == 0 and "log-normal(0, 1), rounded to a multiple of 2" in out
    assert "/usr/bin/env python '${program}' --x=" in out and "program is missing" in out
    assert cli("run", path) == (1, "", f"halve: {path}: program is missing; give the script to run\n")


def test_notes_are_events_in_a_json_log(write):
    text = "command: [echo, loss=1]\nscore: loss=(.)\ndirection: minimize\nspace: {x: [1, 2]}"
    done = command("run", write("sweep.yaml", text), "--log-json")
    first, *rest = map(json.loads, done.stderr.splitlines())
    assert first["event"] == "note" and "never given x" in first["text"]
    assert "checkpoint_created" in [line["event"] for line in rest]


def test_the_guides_files(write, cli):
    guide = (ROOT / "docs" / "sweep-files.md").read_text()
    script, toml, own_yaml, wandb_yaml = re.findall(r"^```\w+\n(.*?)^```$", guide, re.DOTALL | re.MULTILINE)
    write("train.py", script)
    assert cli("plan", write("own.yaml", own_yaml))[0] == 0
    for path in (write("sweep.toml", toml), write("wandb.yaml", wandb_yaml)):
        code, out, err = cli("run", path)
        assert code == 0 and "Best score" in out and "failed" not in err


def check_a_kill_changes_nothing(path, n_evaluations):
    """The kill comes after so many evaluations, with trials paused."""
    whole = path.with_name("whole.jsonl")
    killed = path.with_name("killed.jsonl")
    assert command("run", path, "-c", whole).returncode == 0
    result = halve.load(whole)
    logs = "".join(log.read_text() for log in path.with_name("whole.jsonl.logs").iterdir())
    assert logs.count("$ python") == result.plan.n_trials
    assert logs.count("val_loss=") == pytest.approx(result.plan.total_budget(incremental=True), rel=0.1)

    with subprocess.Popen([*HALVE, "run", path, "-c", killed], stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: killed.exists() and killed.read_text().count('"trial":') >= n_evaluations)
        finally:
            process.kill()
    assert n_evaluations <= len(halve.load(killed).evaluations) < len(result.evaluations)
    assert command("run", path, "-c", killed).returncode == 0
    resumed = halve.load(killed)
    assert whole_history(resumed) == whole_history(result)
    assert [e.curve for e in resumed.evaluations] == [e.curve for e in result.evaluations]


def test_a_script_that_is_killed_and_resumed(write):
    script = """
        import argparse, time
        parser = argparse.ArgumentParser()
        parser.add_argument("--lr", type=float)
        lr = parser.parse_args().lr
        for epoch in range(1, 10):
            time.sleep(0.3)  # long enough for a busy machine to pause it in time
            print(f"val_loss={abs(lr - 0.1) + 1 / epoch}")
    """
    write("train.py", script)
    text = r"""
        command = ["python", "train.py", "{args}"]
        score = 'val_loss=(\S+)'
        direction = "minimize"
        concurrency = 2
        plan = { max_budget = 9, total_budget = 45 }
        space.lr = { min = 1e-3, max = 1, log = true }
    """
    check_a_kill_changes_nothing(write("sweep.toml", text), 6)


@pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="needs torch")
def test_the_pytorch_example_killed_and_resumed(tmp_path):
    path = shutil.copytree(ROOT / "examples" / "script", tmp_path / "script") / "sweep.toml"
    # Two trials, since each takes seconds to import torch.
    path.write_text(path.read_text().replace("total_budget = 120", "total_budget = 30"))
    check_a_kill_changes_nothing(path, 2)
