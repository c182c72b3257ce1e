"""Progress in a notebook: one output that is updated in place."""

from html import escape
from importlib import import_module
from typing import Any

from rich.text import Text

from .._values.tables import NO_MATHS
from .panel import panel
from .tally import Tally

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
            self._due, self._panel = elapsed + _GAP, panel(tally, elapsed, left, width=110)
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
