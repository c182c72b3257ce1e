"""Gives a new checkpoint to a sweep that names none, and tells the user.

Running the same command again would start afresh, so the command that resumes is given before the first
evaluation, and again if the run stops early. A sweep that can't have a checkpoint runs without, and says why.
"""

import contextlib
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from attrs import define, evolve

from .._journal.reader import locate
from .._journal.state import state_dir
from .._model.result import Result
from .._sweep import Sweep
from .._util.errors import HalveError
from .._util.text import printable
from .._views import wording
from .._views.launcher import LAUNCHER
from ..events import Event, SweepFinished, SweepStarted
from . import state_folder


def with_default_checkpoint(sweep: Sweep, name: str, command: list[str], logger: Any) -> Sweep:
    """``command`` starts this sweep. A ``logger`` takes the place of stderr."""
    notices = _Notices(logger, has_progress=bool(sweep.progress))
    LAUNCHER.set(notices)
    try:
        path = state_folder.new_path(name)
        recorded = evolve(sweep, checkpoint=path)
        state_folder.create(path)
    except OSError as error:
        notices.problem = f"can't write to {error.filename or 'the state folder'}: {error.strerror}"
        return sweep
    except (HalveError, RuntimeError) as error:  # RuntimeError: the user has no home folder
        notices.problem = str(error)
        return sweep
    notices.checkpoint = locate(path)
    notices.command = _quoted([*command, "--checkpoint", str(notices.checkpoint)])
    return recorded


@define
class _Notices:
    """Speaks of the outermost sweep, which is the first to start."""

    logger: Any
    has_progress: bool
    checkpoint: Path | None = None
    command: str = ""
    problem: str = ""
    started: bool = False

    def resume_command(self, checkpoint: Path) -> str | None:
        return self.command if checkpoint == self.checkpoint else None

    def listen(self, event: Event) -> None:
        if type(event) is SweepStarted and not self.started:
            self.started = True
            self._announce()
        elif type(event) is SweepFinished:
            self._remind(event.result)

    def _announce(self) -> None:
        if self.checkpoint is None:
            text = f"Running without a checkpoint, so it can't be resumed: {printable(self.problem)}"
            self._say(text, "no_checkpoint", reason=self.problem)
        else:
            text = f"Recording to {self.checkpoint}\nIf it stops, run this to resume: {self.command}"
            self._say(text, "checkpoint_created", checkpoint=str(self.checkpoint), resume=self.command)

    def _remind(self, result: Result) -> None:
        if self.has_progress or result.finished or self.checkpoint is None:
            return
        if result.state_dir == state_dir(self.checkpoint):  # not a sweep that the objective ran
            text = wording.how_to_resume(result.stop_reason, self.checkpoint)
            self._say(text, "resumable", checkpoint=str(self.checkpoint), resume=self.command)

    def _say(self, text: str, event: str, **fields: str) -> None:
        with contextlib.suppress(OSError, ValueError):  # a closed pipe is no reason to stop a sweep
            if self.logger is not None:
                self.logger.info(event, **fields)
            elif sys.stderr is not None:
                print(text, file=sys.stderr, flush=True)


def _quoted(command: list[str]) -> str:
    return subprocess.list2cmdline(command) if sys.platform == "win32" else shlex.join(command)
