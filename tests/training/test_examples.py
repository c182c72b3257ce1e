import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

import halve
from halve import Plan

EXAMPLES = Path(__file__).parents[2] / "examples"


def output_of(name, folder, *arguments):
    done = subprocess.run(
        [sys.executable, EXAMPLES / name, *arguments], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "failed" not in done.stdout
    assert "Warning" not in done.stderr
    return done.stdout


def test_async_generator(tmp_path):
    epochs = Plan.hyperband(27).total_budget(incremental=True)
    assert f"\n{epochs} epochs trained" in output_of("async_generator.py", tmp_path)


@pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="needs torch")
def test_pytorch(tmp_path):
    epochs = Plan.hyperband(3).total_budget(incremental=True)
    assert f"\n{epochs} epochs trained" in output_of("pytorch_training.py", tmp_path, "--epochs", "3")
    assert (halve.load(tmp_path / "spirals-3.jsonl").best_dir / "state.pt").exists()


def test_dask(tmp_path):
    assert "the winner's 50 weights" in output_of("dask_cluster.py", tmp_path)
    assert halve.load(tmp_path / "logistic.jsonl").best.score < 0.25
