"""Progress in a terminal: lines pinned to the bottom, under a region that scrolls as usual.

Nothing is redirected, so whatever the objective, its libraries or other processes print stays as it is.
"""

import contextlib
import os
import subprocess
import sys
import threading
import time

from rich.console import Console
from rich.text import Text

from .panel import panel
from .plain import Plain
from .tally import Tally

_SAVE, _RESTORE, _WHOLE_SCREEN, _ERASE_BELOW = "\x1b7", "\x1b8", "\x1b[r", "\x1b[J"
_DOWN = "\x1bD"  # scrolls if need be and, unlike a newline, keeps the column
_RELEASE = _SAVE + _WHOLE_SCREEN + _RESTORE + _ERASE_BELOW
_STDERR = 2
_STALE_AFTER = 1.0  # seconds without a frame, as after Ctrl-Z

# A killed or suspended process can't give the screen back, so a shell that outlives it does.
_GUARD = """
trap '' INT TERM QUIT
trap 'printf %s "$1"; suspended=1' TSTP
while suspended=; ! read -r _; do [ "$suspended" ] || { printf %s "$1"; break; }; done
"""


class _Footer:
    """The bottom of the screen, shared by every sweep of this process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._panels: dict[object, list[str]] = {}
        self._shape: tuple[int, int, int] | None = None  # the screen's columns and rows, and our height
        self._drawn = 0.0
        self._guard: subprocess.Popen[bytes] | None = None

    def set(self, owner: object, lines: list[str] | None) -> None:
        with self._lock:
            if lines is None:
                self._panels.pop(owner, None)
            else:
                self._panels[owner] = lines
            if not self._panels:
                self._release()
            elif _is_foreground():
                self._draw([line for lines in self._panels.values() for line in ("", *lines)])

    def _draw(self, lines: list[str]) -> None:
        columns, rows = _size()
        # It never shrinks, as lines that jump up and down are hard to read.
        height = min(max(len(lines), self._shape[2] if self._shape else 0), rows // 2)
        if height < 2:
            return
        frame = ""
        if self._shape != (columns, rows, height) or time.monotonic() - self._drawn > _STALE_AFTER:
            self._guard = self._guard or _start_guard()
            frame = f"{_RELEASE}{_DOWN * height}\x1b[{height}A{_SAVE}\x1b[1;{rows - height}r{_RESTORE}"
        self._shape, self._drawn = (columns, rows, height), time.monotonic()
        frame += _SAVE
        for row, line in zip(range(rows - height + 1, rows + 1), lines + [""] * height, strict=False):
            frame += f"\x1b[{row};1H\x1b[0m{line}\x1b[K"
        _write(frame + _RESTORE)

    def _release(self) -> None:
        shape, guard, self._shape, self._guard = self._shape, self._guard, None, None
        if guard is not None:
            guard.communicate(b"\n")
        if shape is not None and _is_foreground():
            _write(_RELEASE)


_footer = _Footer()


class Terminal(Plain):
    def __init__(self) -> None:
        self._console = Console(stderr=True)

    def show(self, tally: Tally, elapsed: float, left: float | None) -> None:
        lines = panel(tally, elapsed, left, _size()[0] - 1)
        _footer.set(self, [self._styled(line) for line in lines])

    def close(self) -> None:
        _footer.set(self, None)

    def _styled(self, line: Text) -> str:
        with self._console.capture() as captured:
            self._console.print(line, end="", soft_wrap=True)
        return captured.get()


def _start_guard() -> "subprocess.Popen[bytes] | None":
    with contextlib.suppress(OSError):
        if os.name == "posix":
            command = ["/bin/sh", "-c", _GUARD, "halve-progress", _RELEASE]
            return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=_STDERR)
    return None


def _size() -> tuple[int, int]:
    columns, rows = os.get_terminal_size(_STDERR)
    return columns or 80, rows or 24


def _is_foreground() -> bool:
    try:
        return os.tcgetpgrp(_STDERR) == os.getpgrp()
    except (OSError, AttributeError):  # the terminal has no job control
        return True


def _write(text: str) -> None:
    """In one piece, so that no other writer comes between a move of the cursor and its return."""
    data = text.encode(getattr(sys.__stderr__, "encoding", "utf-8"), "replace")
    while data:
        data = data[os.write(_STDERR, data) :]
