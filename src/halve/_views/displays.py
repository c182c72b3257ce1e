"""Where progress is drawn: whole lines in a pipe, or a live panel in a terminal or a notebook."""

import contextlib
import os
import subprocess
import sys
import threading
import time
from html import escape
from importlib import import_module
from itertools import islice
from typing import Any

from rich.console import Console
from rich.text import Text

from .._model.result import config_text
from .._util.text import NO_MATHS
from . import wording
from .progress import Plain
from .tally import Tally

_MOST_BRACKETS = 3

_SAVE = "\x1b7"
_RESTORE = "\x1b8"
_WHOLE_SCREEN = "\x1b[r"
_ERASE_BELOW = "\x1b[J"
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

_GAP = 0.5  # seconds; front ends limit the rate of messages
# Colours that can be read on both light and dark themes.
_CSS = {
    "bold": "font-weight:bold",
    "dim": "opacity:.6",
    "cyan": "color:#1a8fb5",
    "green": "color:#1f9d55",
    "red": "color:#e0484d",
    "yellow": "color:#c98500",
}


def panel(tally: Tally, elapsed: float, left: float | None, width: int) -> list[Text]:
    """Users' text only ever enters through ``Text``, which reads no markup."""
    lines = [Text.assemble(_bar(tally.share(elapsed), width), wording.times(elapsed, left))]
    counts = Text(" · ".join(wording.counts(tally)))
    counts.highlight_regex(r"\S+ failed", "red")
    counts.highlight_regex(r"\S+ retrying", "yellow")
    spend = " · ".join(wording.spend(tally))
    if len(counts) + len(spend) + 3 <= width:
        lines.append(Text.assemble(counts, " · ", spend))
    else:
        lines += [counts, Text(spend)]
    if (best := tally.best) is not None:
        config = config_text(best, 24)
        scores = wording.best(best, tally.goal), "green" if best.feasible else "yellow"
        lines.append(Text.assemble((f"{wording.leader(best)} ", "dim"), scores, "  ", config))
    if tally.front:
        lines.append(Text(wording.front(tally.front, tally.goal)))
    under_way = tally.brackets.copy()
    lines += [_bracket(tally, *entry) for entry in islice(under_way.items(), _MOST_BRACKETS)]
    if len(under_way) > _MOST_BRACKETS:
        lines[-1].append(f"  (+{len(under_way) - _MOST_BRACKETS:,} more)", "dim")
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return lines


def _bar(share: float | None, width: int) -> Text:
    if share is None:
        return Text("until it is stopped  ", "dim")
    length = max(min(width - 36, 44), 5)
    filled = int(share * length)
    percent = f" {int(share * 100):3}%  "
    return Text.assemble(("━" * filled, "cyan"), ("─" * (length - filled), "dim"), (percent, "bold"))


def _bracket(tally: Tally, number: int, counts: list[int]) -> Text:
    rounds = []
    is_reached = True
    for done, (n, budget) in zip(counts, tally.plan.brackets[number].rounds, strict=True):
        style = "" if done == n else "bold cyan" if is_reached else "dim"
        rounds.append(Text(f"{done:,}/{n:,} @{budget:,}", style))
        is_reached = done == n
    return Text.assemble((f"bracket {number}  ", "dim"), Text(" > ").join(rounds))


class _Footer:
    """The bottom of the screen, shared by every sweep of this process, and kept out of the scrolling.

    ``rich.Live`` redraws by moving the cursor up, which erases what worker processes have printed since.
    """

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
        self._shape = (columns, rows, height)
        self._drawn = time.monotonic()
        frame += _SAVE
        for row, line in zip(range(rows - height + 1, rows + 1), lines + [""] * height, strict=False):
            frame += f"\x1b[{row};1H\x1b[0m{line}\x1b[K"
        _write(frame + _RESTORE)

    def _release(self) -> None:
        shape = self._shape
        guard = self._guard
        self._shape = None
        self._guard = None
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


def _start_guard() -> subprocess.Popen[bytes] | None:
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
    except OSError, AttributeError:  # the terminal has no job control
        return True


def _write(text: str) -> None:
    """In one piece, so that no other writer comes between a move of the cursor and its return."""
    data = text.encode(getattr(sys.__stderr__, "encoding", "utf-8"), "replace")
    while data:
        data = data[os.write(_STDERR, data) :]


class Notebook:
    def __init__(self) -> None:
        self._notes: list[str] = []
        self._panel: list[Text] = []
        self._handle: Any = None
        self._due = 0.0

    def say(self, text: str) -> None:
        self._notes.append(text)
        self._update()

    def show(self, tally: Tally, elapsed: float, left: float | None) -> None:
        if elapsed >= self._due:
            self._due = elapsed + _GAP
            self._panel = panel(tally, elapsed, left, width=110)
            self._update()

    def close(self) -> None:
        self._panel = []
        if self._handle is not None:
            self._update()

    def _update(self) -> None:
        markup = "\n".join([*map(escape, self._notes), *map(_html, self._panel)])
        bundle = {
            "text/plain": "\n".join([*self._notes, *map(str, self._panel)]),
            "text/html": f'<pre class="{NO_MATHS}" style="white-space:pre-wrap">{markup}</pre>',
        }
        if self._handle is None:
            self._handle = import_module("IPython.display").display(bundle, raw=True, display_id=True)
        else:
            self._handle.update(bundle, raw=True)


def _html(line: Text) -> str:
    parts = []
    for part in line.divide(sorted({edge for span in line.spans for edge in span[:2]})):
        css = ";".join(_CSS[word] for span in part.spans for word in str(span.style).split())
        parts.append(f'<span style="{css}">{escape(part.plain)}</span>')
    return "".join(parts)
