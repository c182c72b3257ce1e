"""Keeps a store in step with one run of a sweep.

A trial's record is compared with what the store holds, and only the rest is written. So a new run, a resume
and the recovery from an error are all the same work. Stores can't change what they hold, so a trial that
contradicts them is written anew: after a kill it may score differently, or have another config.
"""

import math
import threading
import time
from collections.abc import Hashable
from weakref import WeakValueDictionary

from attrs import evolve

from .._model.evaluation import Evaluation, Job, Report
from .._model.result import Result
from .._space.secret_options import concealed
from .._views.listeners import has_backlog
from ..events import EvaluationFinished, EvaluationStarted, Event, StepReported, SweepFinished
from ._record import Record, Values, record_of
from ._store import Store, Tracked

_LONGEST_DELAY = 5.0  # seconds for which writes are saved up, while events keep coming
_PAUSE = 60.0  # seconds after an error, since each call to a server that is down may take minutes

_sessions: WeakValueDictionary[Hashable, Session] = WeakValueDictionary()


class Session:
    def __init__(self, store: Store, result: Result) -> None:
        self._store = store
        self._result = result
        self._shown = concealed(result.space)
        self._latest: dict[int, Job | Evaluation] = {e.trial_id: e for e in result.evaluations}
        self._steps: dict[int, list[Report]] = {}
        self._changed: set[int] = set()
        self._new_steps: dict[int, list[Report]] = {}
        self._tracked: dict[int, Tracked] | None = None  # None until the store has been read
        self._written_at = self._paused_until = -math.inf
        # The thread of an interrupted run may still be writing. It finishes that, and then gives way.
        earlier = _sessions.get(store.address)
        self._writing: threading.Lock = threading.Lock() if earlier is None else earlier._writing
        _sessions[store.address] = self
        self._is_replaced = False
        if earlier is not None:
            earlier._is_replaced = True

    def hear(self, event: Event) -> None:
        match event:
            case EvaluationStarted(job):
                self._update(job)
                self._steps.pop(job.trial_id, None)
            case StepReported(job, step, score, metrics):
                for steps in (self._steps, self._new_steps):
                    steps.setdefault(job.trial_id, []).append(Report(step, score, metrics))
            case EvaluationFinished(evaluation):
                # It may be told late, when the trial's next round has begun.
                if self._latest.get(evaluation.trial_id, evaluation).round <= evaluation.round:
                    self._update(evaluation)
            case SweepFinished(result):
                self._result = result
                if result.finished:
                    self._latest.clear()
                    for evaluation in result.runs or result.evaluations:
                        self._update(evaluation)
                self._write(is_last=True)
                return
        now = time.monotonic()
        if now >= self._paused_until and (not has_backlog() or now > self._written_at + _LONGEST_DELAY):
            self._write(is_last=False)

    def _update(self, latest: Job | Evaluation) -> None:
        self._latest[latest.trial_id] = latest
        self._changed.add(latest.trial_id)

    def _write(self, is_last: bool) -> None:
        with self._writing:
            if self._is_replaced:
                return
            try:
                self._write_changes(is_last)
            except Exception:
                self._tracked = None
                self._paused_until = time.monotonic() + _PAUSE
                raise
        self._written_at = time.monotonic()

    def _write_changes(self, is_last: bool) -> None:
        if self._tracked is None:
            self._tracked = self._store.open(self._result)
            self._changed.update(self._latest)
        is_whole = is_last and self._result.finished
        if is_whole:
            for trial_id in self._tracked.keys() - self._latest.keys():  # it was voided, and never came again
                self._store.remove(trial_id)
        for trial_id in self._new_steps.keys() - self._changed:
            # Without the earlier steps, whose number would otherwise slow down each later one.
            job = self._latest.get(trial_id)
            if not (isinstance(job, Job) and self._add(evolve(job, previous=None), self._new_steps, False)):
                self._changed.add(trial_id)
        for trial_id in sorted(self._changed & self._latest.keys()):
            if not self._add(self._latest[trial_id], self._steps, is_whole):
                self._store.remove(trial_id)
                del self._tracked[trial_id]
                self._add(self._latest[trial_id], self._steps, is_whole)
        self._changed.clear()
        self._new_steps.clear()
        if is_last:
            self._store.close(self._result)

    def _add(self, latest: Job | Evaluation, steps: dict[int, list[Report]], is_whole: bool) -> bool:
        """Write what the store lacks, unless that contradicts it. Tells which."""
        assert self._tracked is not None
        trial_id = latest.trial_id
        record = record_of(latest, steps.get(trial_id, ()), self._shown, self._result.goal)
        values = self._store.as_stored(record.values)
        if trial_id in self._tracked and _contradicts(record, values, self._tracked[trial_id], is_whole):
            return False
        tracked = self._tracked.setdefault(trial_id, Tracked())
        new = {key: value for key, value in values.items() if key not in tracked.values}
        self._store.write(trial_id, record, tracked, new)
        tracked.config = record.digest
        tracked.values |= new
        tracked.has_failed = record.error is not None
        return True


def _contradicts(record: Record, values: Values, tracked: Tracked, is_whole: bool) -> bool:
    """``is_whole`` says that the record will grow no more. Only a failure may then lack some of its steps."""
    if tracked.config != record.digest or (tracked.has_failed and record.error is None):
        return True
    if is_whole and record.error is None and tracked.values.keys() - values.keys():
        return True
    pairs = ((tracked.values.get(key, new), new) for key, new in values.items())
    return any(old != new and (old == old or new == new) for old, new in pairs)
