"""A sweep as MLflow runs. It uses a client of its own, which has no active run."""

import hashlib
import re
import sys
import time
from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

import mlflow
from mlflow.entities import Metric, Param, RunStatus, RunTag
from mlflow.tracking import fluent
from mlflow.utils import validation
from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID

from .._model.result import Result, StopReason
from .._space.secret_options import concealed
from .._util.text import dumps
from ._record import Record, Values
from ._store import SweepName, Tracked

_SWEEP = "halve.sweep_id"
_TRIAL = "halve.trial_id"
_CONFIG = "halve.config_digest"
_ERROR = "halve.error"

_LONGEST_NAME = 200  # in bytes, since a name may become a file's
_ENDINGS = {StopReason.ABORTED: "FAILED", StopReason.INTERRUPTED: "KILLED"}


class Runs:
    def __init__(self, name: SweepName) -> None:
        self._name = name
        self._uri = mlflow.get_tracking_uri()
        self._parent: Any = None
        self._run_ids: dict[int, str] = {}
        self._statuses: dict[str, str] = {}  # by run id
        self.address: Hashable = self._uri, name.id

    @cached_property
    def _client(self) -> Any:
        return mlflow.MlflowClient(self._uri)

    @cached_property
    def _experiment(self) -> str:
        """The one that ``start_run`` would use, which has no public name."""
        return str(fluent._get_experiment_id())

    def open(self, result: Result) -> dict[int, Tracked]:
        self._run_ids.clear()
        self._statuses.clear()
        self._parent = next(self._search(_SWEEP, self._name.id), None)
        if self._parent is None:
            started = min((e.started for e in result.evaluations), default=time.time())
            self._parent = self._create(str(self._name), started, {_SWEEP: self._name.id})
        parent_id = self._parent.info.run_id
        if not self._parent.data.params:
            self._log_parameters(parent_id, {"direction": str(result.goal), "require": dumps(result.require)})
        if not result.finished:
            self._set_status(parent_id, "RUNNING", time.time())
        found = {}
        for run in self._search(MLFLOW_PARENT_RUN_ID, parent_id):
            if _TRIAL in run.data.tags:
                trial_id = int(run.data.tags[_TRIAL])
                self._run_ids[trial_id] = run.info.run_id
                found[trial_id] = self._read(run)
        return found

    def as_stored(self, values: Values) -> Values:
        most = sys.float_info.max  # a database holds this for infinity
        return {(_name(name), step): min(max(value, -most), most) for (name, step), value in values.items()}

    def write(self, trial_id: int, record: Record, tracked: Tracked, values: Values) -> None:
        tags = {}
        if tracked.config is None:
            place = {MLFLOW_PARENT_RUN_ID: self._parent.info.run_id, _TRIAL: str(trial_id)}
            self._run_ids[trial_id] = self._create(f"trial-{trial_id}", record.started, place).info.run_id
            self._log_parameters(self._run_ids[trial_id], record.parameters)
            tags[_CONFIG] = record.digest  # after the parameters, so it shows that they are all there
        run_id = self._run_ids[trial_id]
        if record.error is not None and not tracked.has_failed:
            tags[_ERROR] = record.error[-validation.MAX_TAG_VAL_LENGTH :]
        self._log(run_id, values, record.updated, tags)
        status = "RUNNING" if record.is_running else "FINISHED" if record.error is None else "FAILED"
        self._set_status(run_id, status, record.updated)

    def remove(self, trial_id: int) -> None:
        self._client.delete_run(self._run_ids.pop(trial_id))

    def close(self, result: Result) -> None:
        now = time.time()
        for run_id in self._run_ids.values():
            if self._statuses[run_id] == "RUNNING":
                self._set_status(run_id, "KILLED", now)
        known = self._parent.data
        tags = {name: text for name, text in _findings(result).items() if known.tags.get(name) != text}
        values: Values = {}
        score = None if result.best is None else result.best.score
        if score is not None and score != known.metrics.get("best_score"):
            values["best_score", len(result.evaluations)] = score
        self._log(self._parent.info.run_id, values, now, tags)
        status = "FINISHED" if result.stop_reason is None else _ENDINGS.get(result.stop_reason, "FINISHED")
        self._set_status(self._parent.info.run_id, status, now)

    def _search(self, tag: str, value: str) -> Iterator[Any]:
        query = f"tags.`{tag}` = '{value}'"
        token = None
        while True:
            page = self._client.search_runs([self._experiment], query, page_token=token)
            for run in page:
                self._statuses[run.info.run_id] = run.info.status
                yield run
            if not (token := page.token):
                return

    def _read(self, run: Any) -> Tracked:
        values = {
            (name, metric.step): metric.value
            for name in run.data.metrics
            for metric in self._client.get_metric_history(run.info.run_id, name)
        }
        return Tracked(run.data.tags.get(_CONFIG), values, _ERROR in run.data.tags)

    def _create(self, name: str, started: float, tags: dict[str, str]) -> Any:
        run = self._client.create_run(self._experiment, _milliseconds(started), tags, name)
        self._statuses[run.info.run_id] = run.info.status
        return run

    def _log(self, run_id: str, values: Values, at: float, tags: Mapping[str, str]) -> None:
        metrics = [Metric(name, value, _milliseconds(at), step) for (name, step), value in values.items()]
        self._client.log_batch(run_id, metrics, tags=[RunTag(*tag) for tag in tags.items()], synchronous=True)

    def _log_parameters(self, run_id: str, parameters: Mapping[str, Any]) -> None:
        """One that is too long for MLflow is cut, and is whole in an artifact."""
        most = validation.MAX_PARAM_VAL_LENGTH
        texts = {_name(name): str(value) for name, value in parameters.items()}
        cut = [Param(name, _cut(text, most)) for name, text in texts.items()]
        self._client.log_batch(run_id, params=cut, synchronous=True)
        if any(len(text) > most for text in texts.values()):
            self._client.log_text(run_id, dumps(parameters), "config.json")

    def _set_status(self, run_id: str, status: str, at: float) -> None:
        if self._statuses[run_id] != status:
            # `set_terminated` would print links for each trial, and shut down the user's own async logging.
            store = self._client._tracking_client.store
            store.update_run_info(run_id, RunStatus.from_string(status), _milliseconds(at), None)
            self._statuses[run_id] = status


def _findings(result: Result) -> dict[str, str]:
    tags = {}
    if (best := result.best) is not None:
        tags["halve.best_trial_id"] = str(best.trial_id)
        tags["halve.best_config"] = dumps(concealed(result.space).labels(best.point))
    if result.goal.has_front:
        tags["halve.front"] = dumps([evaluation.trial_id for evaluation in result.front])
    return {name: _cut(text, validation.MAX_TAG_VAL_LENGTH) for name, text in tags.items()}


@lru_cache(1024)
def _name(name: str) -> str:
    """A name that MLflow would refuse is mended, and gets a digest that keeps it apart from others."""
    is_valid = validation.validate_param_and_metric_name(name) and not validation.path_not_unique(name)
    if is_valid and len(name.encode()) <= _LONGEST_NAME:
        return name
    return re.sub(r"[^\w\- ]", "_", name)[: _LONGEST_NAME // 4] + f"-{_digest(name)}"


def _cut(text: str, most: int) -> str:
    """Texts that differ only in what is cut still differ."""
    if len(text) <= most:
        return text
    ending = f"... [cut, {_digest(text)}]"
    return text[: most - len(ending)] + ending


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)
