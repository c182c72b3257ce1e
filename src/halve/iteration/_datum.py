"""What an iteration knows of one trial."""

import enum
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias

from .._values.evaluation import Evaluation

# (iteration, stage at which the trial entered, slot in that stage)
ConfigId: TypeAlias = tuple[int, int, int]


class Status(enum.StrEnum):
    QUEUED = "QUEUED"  # added, or promoted
    RUNNING = "RUNNING"
    REVIEW = "REVIEW"  # it has a finite loss, and waits for the rest of its stage
    CRASHED = "CRASHED"
    TERMINATED = "TERMINATED"  # not promoted
    COMPLETED = "COMPLETED"  # it succeeded in the last stage


class Run(Protocol):
    """A finished job, as ``register_result`` reads it."""

    @property
    def id(self) -> ConfigId: ...

    @property
    def kwargs(self) -> Mapping[str, Any]:
        """``config`` and ``budget``."""

    @property
    def result(self) -> Mapping[str, Any] | None:
        """``loss`` and ``info``, or None after a crash."""

    @property
    def timestamps(self) -> Mapping[str, float]: ...

    @property
    def exception(self) -> str | None: ...


class EvaluationRun(NamedTuple):
    """An ``Evaluation``, seen as a ``Run``."""

    id: ConfigId
    evaluation: Evaluation
    maximize: bool

    @property
    def kwargs(self) -> Mapping[str, Any]:
        return {"config": self.evaluation.config, "budget": self.evaluation.budget}

    @property
    def loss(self) -> float | None:
        score = self.evaluation.score
        return -score if self.maximize and score is not None else score

    @property
    def result(self) -> Mapping[str, Any] | None:
        return None if self.loss is None else {"loss": self.loss, "info": self.evaluation.metrics}

    @property
    def timestamps(self) -> Mapping[str, float]:
        started, finished = self.evaluation.started, self.evaluation.finished
        return {"submitted": started, "started": started, "finished": finished}

    @property
    def exception(self) -> str | None:
        return self.evaluation.error


class Datum:
    """A trial's config, status and current budget, with its results, times and errors by budget."""

    __slots__ = ("_tables", "_unfiled", "budget", "config", "config_info", "loss", "status")

    def __init__(
        self,
        config: Mapping[str, Any],
        config_info: Mapping[str, Any],
        results: dict[float, Any] | None = None,
        time_stamps: dict[float, Any] | None = None,
        exceptions: dict[float, Any] | None = None,
        status: str = Status.QUEUED,
        budget: float = 0,
    ) -> None:
        self.config, self.config_info, self.status, self.budget = config, config_info, status, budget
        self.loss = math.nan  # the latest
        # The tables would double a trial's memory, and are seldom read, so they are filled on demand.
        given = results or time_stamps or exceptions
        self._tables = (results or {}, time_stamps or {}, exceptions or {}) if given else None
        self._unfiled: tuple[EvaluationRun, ...] = ()

    @property
    def results(self) -> dict[float, Any]:
        return self._filed()[0]

    @property
    def time_stamps(self) -> dict[float, Any]:
        return self._filed()[1]

    @property
    def exceptions(self) -> dict[float, Any]:
        return self._filed()[2]

    def record(self, run: Run) -> None:
        """Take in a run at the current budget."""
        if isinstance(run, EvaluationRun):
            loss = run.loss
            self._unfiled += (run,)
        else:
            loss = None if run.result is None else run.result["loss"]
            _file(self._filed(), self.budget, run)
        self.loss = math.nan if loss is None else float(loss)
        self.status = Status.REVIEW if math.isfinite(self.loss) else Status.CRASHED

    def _filed(self) -> tuple[dict[float, Any], ...]:
        self._tables = self._tables or ({}, {}, {})
        for run in self._unfiled:
            _file(self._tables, run.evaluation.budget, run)
        self._unfiled = ()
        return self._tables

    def __repr__(self) -> str:
        return (
            f"Datum(config={dict(self.config)}, status={self.status}, budget={self.budget}, loss={self.loss})"
        )


def _file(tables: tuple[dict[float, Any], ...], budget: float, run: Run) -> None:
    for table, entry in zip(tables, (run.result, run.timestamps, run.exception), strict=True):
        table[budget] = entry
