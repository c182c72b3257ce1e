"""Takes each result to the journal first, and only then to the scheduler and the listeners."""

import time
from collections.abc import Container

import anyio.lowlevel

from .._calls.reply import Reply
from .._journal.records import ResultLine, store_metrics
from .._journal.writer import Writer
from .._scheduling.confirmations import Confirmations
from .._scheduling.core import Core
from .._values.evaluation import Evaluation, Job, SavedState
from ..events import EvaluationFinished, EvaluationStarted
from .listeners import Emit


class Recorder:
    """``emit`` is set once the parts that listen have been made."""

    def __init__(
        self, core: Core, journal: Writer | None, confirmations: Confirmations, failed_before: Container[int]
    ) -> None:
        self._core, self._journal, self._confirmations = core, journal, confirmations
        self._failed_before = failed_before
        self._starts: dict[int, tuple[float, int]] = {}
        self._clock = anyio.lowlevel.current_token().backend_class.current_time
        self._epoch = time.time() - self._clock()
        self.emit: Emit | None = None
        self.failures_in_a_row = 0
        self.last_error: str | None = None
        self.last_exception: BaseException | None = None

    def begin(self, job: Job) -> None:
        self._starts[job.slot] = self._epoch + self._clock(), self._confirmations.count
        if self.emit is not None:
            self.emit(EvaluationStarted(job))

    def record(
        self,
        job: Job,
        reply: Reply,
        paid: float = 0.0,
        held: float = 0.0,
        state: SavedState | None = None,
        stderr: float | None = None,
        cached: bool = False,
    ) -> None:
        """``cached`` says that the evaluation made no call of its own."""
        score, metrics, error = reply.outcome
        started, after = self._starts.pop(job.slot)
        finished = self._epoch + self._clock()
        place = job.slot, job.trial_id, job.bracket, job.round, job.budget, job.point
        if self._journal is not None:
            stored = metrics and store_metrics(metrics)
            self._journal.write(
                ResultLine(
                    *place, score, started, finished, after, stored, error, stderr, state, cached, paid, held
                )
            )
        self._confirmations.add(job.slot, after, score is None, cached)
        if score is None:
            self.failures_in_a_row += not cached and job.slot not in self._failed_before
            self.last_error, self.last_exception = error, reply.exception or self.last_exception
        elif not cached:
            self.failures_in_a_row, self.last_exception = 0, None
        evaluation = Evaluation(*place, job.space, score, metrics, error, started, finished, stderr, state)
        self._core.finish(evaluation)
        if self.emit is not None:
            self.emit(EvaluationFinished(evaluation))
            for event in self._core.events:
                self.emit(event)
            self._core.events.clear()
