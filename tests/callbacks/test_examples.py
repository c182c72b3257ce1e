import runpy
import sys
from pathlib import Path

import pytest

import halve

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def output_of(monkeypatch, capsys):
    """In this process, where the framework has been imported already."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        output = capsys.readouterr().out
        assert "failed" not in output
        return output

    return run


def test_lightgbm(output_of):
    pytest.importorskip("lightgbm")
    assert "the winner has" in output_of("lightgbm_callback.py")
    best = halve.load("boosting.jsonl").best
    assert len(best.curve) == 90
    assert best.score < 0.15


@pytest.mark.filterwarnings("ignore")
def test_lightning(output_of):
    pytest.importorskip("lightning")
    output = output_of("lightning_callback.py", "--epochs", "3")
    best = halve.load("classifier-3.jsonl").best
    assert f"the winner is {best.config['width']} wide" in output
    assert best.metrics["val_accuracy"] > 0.7
