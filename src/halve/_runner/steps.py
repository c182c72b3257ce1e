"""Turns the steps that calls report into events, each once, however often a trial is replayed or retried."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterable

import anyio
import anyio.lowlevel

from .._model.evaluation import Job, Report
from ..events import Event, StepReported


class StepFeed:
    def __init__(self, emit: Callable[[Event], None]) -> None:
        self._emit = emit
        self._token = anyio.lowlevel.current_token()
        self._arrived: deque[tuple[int, Report]] = deque()
        self._is_awake = False
        self._running: dict[int, tuple[Job, int]] = {}  # with the last step that was told, by trial id

    def begin(self, job: Job) -> None:
        earlier = () if job.previous is None else job.previous.reports
        self._running[job.trial_id] = job, earlier[-1].step if earlier else -1

    def put(self, trial_id: int, report: Report) -> None:
        """From any thread."""
        self._arrived.append((trial_id, report))
        if not self._is_awake:
            self._is_awake = True
            with contextlib.suppress(anyio.RunFinishedError):
                self._token.try_run_sync_soon(self._tell_arrived)

    def finish(self, job: Job, reports: Iterable[Report]) -> None:
        self._tell_arrived()
        for report in reports:
            self._tell(job.trial_id, report)
        self._running.pop(job.trial_id, None)

    def close(self) -> None:
        self._tell_arrived()
        self._running.clear()

    def _tell_arrived(self) -> None:
        self._is_awake = False
        for _ in range(len(self._arrived)):  # a quick trial would keep the loop here
            self._tell(*self._arrived.popleft())

    def _tell(self, trial_id: int, report: Report) -> None:
        if (running := self._running.get(trial_id)) is not None and report.step > running[1]:
            self._running[trial_id] = running[0], report.step
            self._emit(StepReported(running[0], report.step, report.score, dict(report.metrics)))
