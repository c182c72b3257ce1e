"""What ``Sweep.events()`` yields. The order of events follows the clock; the history does not."""

from pathlib import Path
from typing import Any

from attrs import frozen

from ._model.evaluation import Evaluation, Job
from ._model.limits import Limits
from ._model.result import Result

__all__ = [
    "BracketFinished",
    "EvaluationFinished",
    "EvaluationStarted",
    "Event",
    "Retrying",
    "Spent",
    "StepReported",
    "SweepFinished",
    "SweepStarted",
    "TrialEliminated",
    "TrialPromoted",
]


@frozen
class SweepStarted:
    """The first event. ``result`` holds the plan, and the evaluations taken over from the checkpoint.

    ``voided`` counts the failures that will run again. ``incremental`` says that the
    objective is of a kind in which a promoted trial pays only for the added budget.
    ``waits_for_history`` says that a new trial follows from a fixed part of it.
    """

    result: Result
    voided: int
    checkpoint: Path | None
    concurrency: int
    incremental: bool
    limits: Limits
    waits_for_history: bool

    @property
    def resumed(self) -> int:
        """The number of evaluations that were taken over from the checkpoint."""
        return len(self.result.evaluations)


@frozen
class EvaluationStarted:
    """A worker has taken the job. It comes again if the job's result is struck out and made anew."""

    job: Job


@frozen
class StepReported:
    """A stepwise trial has reported or yielded. A replay or a retry does not repeat a step's event.

    From a pool or a Dask cluster, a round's steps come together at its end. A score that was not finite is
    NaN.
    """

    job: Job
    step: int
    score: float
    metrics: dict[str, Any]


@frozen
class EvaluationFinished:
    """A success or a failure. It is already in the checkpoint, and it comes once for each slot."""

    evaluation: Evaluation


@frozen
class Retrying:
    """Attempt number ``attempt`` of a call failed, and is repeated in ``delay`` seconds at the earliest.

    ``error`` is the traceback, unless it was a service's fault.
    """

    job: Job
    attempt: int
    delay: float
    reason: str
    status: int | None
    error: str | None = None


@frozen
class Spent:
    """A call reported ``cost``, which takes the checkpoint's ``total`` to this."""

    cost: float
    total: float


@frozen
class TrialPromoted:
    """The trial of ``evaluation`` goes on to ``budget``."""

    evaluation: Evaluation
    budget: int


@frozen
class TrialEliminated:
    """The trial of ``evaluation`` can no longer be promoted. This may be known before its round ends."""

    evaluation: Evaluation


@frozen
class BracketFinished:
    """All the rounds of the bracket with this number are over."""

    bracket: int


@frozen
class SweepFinished:
    """The last event, however the run ended. ``result.stop_reason`` says why, if it ended early."""

    result: Result


# A union, and not an alias of one, so that `isinstance` takes it.
Event = (
    SweepStarted
    | EvaluationStarted
    | StepReported
    | EvaluationFinished
    | Retrying
    | Spent
    | TrialPromoted
    | TrialEliminated
    | BracketFinished
    | SweepFinished
)
