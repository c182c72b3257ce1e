"""Shows how a run is going. The listener only counts; a thread does the drawing."""

import contextlib
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

from .._model.evaluation import Evaluation, Job
from .._model.result import Result, StopReason
from .._util.errors import SweepAborted
from ..events import (
    EvaluationFinished,
    EvaluationStarted,
    Event,
    Retrying,
    Spent,
    SweepFinished,
    SweepStarted,
)
from . import remarks, wording
from .launcher import with_launcher
from .tally import Tally

if TYPE_CHECKING:
    from pathlib import Path

_TICK = 0.2
_inside_sweep = ContextVar("inside_sweep", default=False)

_FIRST_GAP = 2.0
_LONGEST_GAP = 300.0


class Display(Protocol):
    def say(self, text: str) -> None:
        """Add lines that stay."""

    def show(self, tally: Tally, elapsed: float, left: float | None) -> None:
        """Called several times a second."""

    def close(self) -> None: ...


@contextlib.contextmanager
def showing_progress(setting: bool | None) -> Iterator[Callable[[Event], None] | None]:
    """A listener, or None if nothing is to be shown. None shows progress in a terminal or a notebook."""
    display = _display(setting)
    outer = _inside_sweep.get()
    progress = None if display is None else Progress(display)
    _inside_sweep.set(True)
    try:
        yield with_launcher(None if progress is None else progress.listen)
    except SweepAborted as error:
        if progress is not None:
            error.add_note(wording.how_to_resume(StopReason.ABORTED, progress.checkpoint))
        raise
    finally:
        _inside_sweep.set(outer)
        if progress is not None:
            progress.close()


def _display(setting: bool | None) -> Display | None:
    if setting is False or (setting is None and (_inside_sweep.get() or _is_worker())):
        return None
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    if hasattr(shell, "kernel"):
        from .displays import Notebook

        return Notebook()
    if _is_terminal() and not _is_worker():
        from .displays import Terminal

        return Terminal()

    return Plain() if setting or _is_tty() else None


def _is_tty() -> bool:
    try:
        return sys.stderr.isatty() and sys.stderr.fileno() == 2
    except AttributeError, ValueError, OSError:  # stderr is missing, closed or not a file
        return False


def _is_terminal() -> bool:
    """Whether stderr is a screen that can be redrawn. Some CI systems give their logs a tty."""
    is_capable = os.environ.get("TERM", "dumb") != "dumb" or "WT_SESSION" in os.environ
    return _is_tty() and is_capable and os.environ.get("CI", "false").lower() in ("", "0", "false")


def _is_worker() -> bool:
    return "multiprocessing" in sys.modules and sys.modules["multiprocessing"].parent_process() is not None


class Progress:
    def __init__(self, display: Display) -> None:
        self.checkpoint: Path | None = None
        self._display = display
        self._notes = deque[str]()
        self._told_failure = self._told_retry = self._closing = False
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._draw_until_closed, name="halve-progress", daemon=True)

    def listen(self, event: Event) -> None:
        if type(event) is EvaluationStarted:
            self._tally.start(event.job)
        elif type(event) is EvaluationFinished:
            self._tally.add(event.evaluation)
            self._tell_failure(event.evaluation, event.evaluation.error)
        elif type(event) is Spent:
            self._tally.cost = event.total
        elif type(event) is Retrying:
            self._tally.retry(event.job.slot, event.delay)
            self._tell_failure(event.job, event.error)
            if event.error is None and not self._told_retry:
                self._told_retry = True
                self._note(wording.first_retry(event))
        elif type(event) is SweepStarted:
            self._begin(event)
        elif type(event) is SweepFinished:
            self._end(event.result)

    def close(self) -> None:
        self._closing = True
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join()

    def _begin(self, event: SweepStarted) -> None:
        assert event.result.plan is not None  # only imported results have none
        self._tally = tally = Tally(event.result, event.result.plan, event.incremental, event.limits)
        self.checkpoint = event.checkpoint
        self._start = event
        self._started = self._last_result = time.monotonic()
        self._busy_before = tally.busy
        self._done_seen = tally.done
        self._left = tally.work_left()
        if self._left is not None:
            self._left /= event.concurrency
        with _ignoring_lost_output():
            # Here and not in the thread, so that it comes before the objective's prints.
            self._display.say(wording.opening_line(event, tally))
        self._thread.start()

    def _end(self, result: Result) -> None:
        elapsed = time.monotonic() - self._started
        self._notes += remarks.about_scores(result)
        self._notes += remarks.about_workers(result, self._start)
        self._notes.append(wording.closing(result, elapsed, self.checkpoint))
        self.close()

    def _tell_failure(self, place: Evaluation | Job, error: str | None) -> None:
        if error is not None and not self._told_failure:
            self._told_failure = True
            self._note(wording.first_failure(place, error))

    def _note(self, text: str) -> None:
        self._notes.append(text)
        self._wake.set()

    def _draw_until_closed(self) -> None:
        with _ignoring_lost_output():
            try:
                while not self._closing:
                    self._say_notes()
                    if (elapsed := time.monotonic() - self._started) >= _TICK:
                        self._display.show(self._tally, elapsed, self._time_left())
                    self._wake.wait(_TICK)
                    self._wake.clear()
            finally:
                self._display.close()
            self._say_notes()

    def _say_notes(self) -> None:
        while self._notes:
            self._display.say(self._notes.popleft())

    def _time_left(self) -> float | None:
        """From the work left and this run's pace after each result, and counted down in between."""
        tally = self._tally
        now = time.monotonic()
        if tally.done != self._done_seen:
            self._done_seen = tally.done
            self._last_result = now
            # Work in flight is not in `busy` yet. On average it is half done.
            busy = tally.busy - self._busy_before
            work = tally.work_left()
            in_flight = min(tally.running * tally.busy / tally.done / 2, work or 0.0)
            pace = min((busy + in_flight) / (now - self._started), self._start.concurrency)
            self._left = (work - in_flight) / pace if work is not None and pace > 0 else None
        ends = [] if self._left is None else [self._last_result + self._left]
        if tally.limits.max_time is not None:
            ends.append(self._started + tally.limits.max_time)
        return max(min(ends) - now, 0.0) if ends else None


def _ignoring_lost_output() -> contextlib.suppress:
    """A closed pipe or a lost terminal is no reason to stop a sweep."""
    return contextlib.suppress(OSError, ValueError)


class Plain:
    def __init__(self) -> None:
        self._due = _FIRST_GAP

    def say(self, text: str) -> None:
        if sys.stderr is not None:
            sys.stderr.write(text + "\n")
            sys.stderr.flush()

    def show(self, tally: Tally, elapsed: float, left: float | None) -> None:
        if elapsed < self._due:
            return
        self._due = elapsed + min(elapsed + _FIRST_GAP, _LONGEST_GAP)
        parts = wording.counts(tally) + wording.spend(tally)
        if tally.best is not None:
            parts.append(f"{wording.leader(tally.best)} {wording.best(tally.best, tally.goal)}")
        if tally.front:
            parts.append(f"{len(tally.front):,} on the front")
        share = "" if (done := tally.share(elapsed)) is None else f"[{done:4.0%}] "
        self.say(f"{share}{wording.times(elapsed, left)}: {', '.join(parts)}")

    def close(self) -> None:
        pass
