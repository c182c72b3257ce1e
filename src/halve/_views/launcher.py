"""How the program that starts a sweep, such as ``halve run``, adds to what is said about it."""

from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Protocol

from ..events import Event


class Launcher(Protocol):
    """It is asked about every sweep in its context, also one that an objective runs."""

    def listen(self, event: Event) -> None: ...

    def resume_command(self, checkpoint: Path) -> str | None:
        """None if running the same thing again resumes from that checkpoint."""


LAUNCHER: ContextVar[Launcher | None] = ContextVar("launcher", default=None)


def with_launcher(progress: Callable[[Event], None] | None) -> Callable[[Event], None] | None:
    """One listener for both. The launcher speaks after the progress."""
    launcher = LAUNCHER.get()
    if launcher is None:
        return progress
    if progress is None:
        return launcher.listen

    def listen(event: Event) -> None:
        progress(event)
        launcher.listen(event)

    return listen
