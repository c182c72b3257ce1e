"""Takes each result to the journal first, and only then to the scheduler and the listeners."""

import time

import anyio.lowlevel

from .._calls.reply import Reply
from .._journal.records import ResultLine, store_metrics
from .._journal.writer import Writer
from .._scheduling.confirmations import Confirmations
from .._scheduling.core import Core
from .._values.evaluation import Evaluation, Job, SavedState
from ..events import EvaluationFinished, EvaluationStarted
from .listeners import Emit
from .streak import Streak


class Recorder:
    """``emit`` is set once the parts that listen have been made."""

    def __init__(
        self, core: Core, journal: Writer | None, confirmations: Confirmations, streak: Streak
    ) -> None:
        self._core, self._journal, self._confirmations, self.streak = core, journal, confirmations, streak
        self._starts: dict[int, tuple[float, int]] = {}
        self._clock = anyio.lowlevel.current_token().backend_class.current_time
        self._epoch = time.time() - self._clock()
        self.emit: Emit | None = None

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
            money = paid or 0, held or 0  # the encoder leaves out only the default object itself
            self._journal.write(
                ResultLine(
                    *place, score, started, finished, after, stored, error, stderr, state, cached, *money
                )
            )
        self._confirmations.add(job.slot, after, score is None, cached)
        self.streak.add(job, reply, cached)
        evaluation = Evaluation(*place, job.space, score, metrics, error, started, finished, stderr, state)
        self._core.finish(evaluation)
        if self.emit is not None:
            self.emit(EvaluationFinished(evaluation))
            for event in self._core.events:
                self.emit(event)
            self._core.events.clear()
