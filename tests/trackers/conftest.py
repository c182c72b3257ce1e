"""Each tracker, with its own library to read back what it wrote."""

import json
import os
from pathlib import Path
from typing import NamedTuple

import pytest

from halve.trackers import MLflow, TensorBoard

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # before MLflow is imported, here or in a child process


class Run(NamedTuple):
    parameters: dict  # as text
    series: dict  # from a name to its (step, value) pairs
    error: str | None


class Board:
    def __init__(self, folder):
        self.folder = folder
        self.source = f"halve.trackers.TensorBoard({str(folder)!r})"

    def tracker(self):
        return TensorBoard(self.folder)

    def sweeps(self):
        return [
            {int(trial.name.removeprefix("trial-")): self._run(trial) for trial in sweep.iterdir()}
            for sweep in self.folder.glob("*")
        ]

    def everything(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def _run(self, folder):
        from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
        from tensorboard.plugins.hparams import metadata

        events = EventAccumulator(str(folder), {"scalars": 0}).Reload()
        (content,) = events.PluginTagToContent("hparams").values()
        parameters = {}
        for name, value in metadata.parse_session_start_info_plugin_data(content).hparams.items():
            parameters[name] = str(getattr(value, value.WhichOneof("kind")))
        series = {tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
        error = None
        if "error/text_summary" in events.Tags()["tensors"]:
            (text,) = events.Tensors("error/text_summary")
            error = text.tensor_proto.string_val[0].decode()
        return Run(parameters, series, error)


class Flow:
    source = "halve.trackers.MLflow()"
    tracker = MLflow

    def __init__(self):
        import mlflow

        self.client = mlflow.MlflowClient()

    def runs(self, parent=None, experiment="0"):
        runs = self.client.search_runs([experiment])
        return [
            run for run in runs if run.data.tags.get("mlflow.parentRunId") == (parent and parent.info.run_id)
        ]

    def sweeps(self):
        sweeps = []
        for parent in self.runs():
            children = self.runs(parent)
            sweeps.append({int(run.data.tags["halve.trial_id"]): self._run(run) for run in children})
            assert len(sweeps[-1]) == len(children)
        return sweeps

    def everything(self):
        runs = self.client.search_runs(["0"], run_view_type=3)  # deleted ones too
        return {run.info.run_id: repr((run.to_dictionary(), self._run(run))).encode() for run in runs}

    def _run(self, run):
        run_id = run.info.run_id
        series = {
            name: sorted((m.step, m.value) for m in self.client.get_metric_history(run_id, name))
            for name in run.data.metrics
        }
        whole = Path(run.info.artifact_uri.removeprefix("file://"), "config.json")
        parameters = run.data.params | (json.loads(whole.read_text()) if whole.exists() else {})
        return Run(parameters, series, run.data.tags.get("halve.error"))


@pytest.fixture(autouse=True)
def _local_mlflow(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME", raising=False)
    monkeypatch.delenv("MLFLOW_EXPERIMENT_ID", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def board(tmp_path):
    return Board(tmp_path / "runs")


@pytest.fixture
def flow():
    return Flow()


@pytest.fixture
def database(tmp_path, monkeypatch):
    """MLflow's default kind of store, which takes seconds to make."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    return Flow()


@pytest.fixture(params=["board", "flow"])
def library(request):
    return request.getfixturevalue(request.param)
