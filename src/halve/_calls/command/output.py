"""Reads a program's output as a terminal would show it, and finds its scores.

A line that is redrawn after a carriage return, as a progress bar's is, gives a score only when that changes.
"""

import codecs
import re
from collections import deque
from typing import Any

from ..._util.errors import DefinitionError, brief

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x08+")
_PIECES = re.compile(r"([^\r\n]*)(\r*\n|\r)")
_LONGEST_LINE = 1 << 20  # characters; a longer one is broken
_LAST_LINES = 20
_PUNCTUATION = ",;)]}\"'"  # that a pattern such as (\S+) takes in with the number


class Scores:
    """The score is the group of its name, or else the first. The others' latest values go with each score."""

    def __init__(self, pattern: re.Pattern[str], score_name: str) -> None:
        self.latest: dict[str, float] = {}
        self._names = {number: name for name, number in pattern.groupindex.items()}
        self._score_name = score_name
        self._score_group = pattern.groupindex.get(score_name, 1)

    def take(self, found: re.Match[str]) -> Any:
        """The step's result, or None if it is only of metrics."""
        for number, text in enumerate(found.groups(), 1):
            if text is not None:
                self.latest[self._names.get(number, self._score_name)] = value = _number(text)
                if number == self._score_group:
                    self.latest[self._score_name] = value
        return None if found[self._score_group] is None else dict(self.latest)


def _number(text: str) -> float:
    try:
        return float(text.rstrip(_PUNCTUATION).removesuffix("."))
    except ValueError:
        raise DefinitionError(f"the score's pattern found {brief(text)}, which is not a number") from None


class Stream:
    """Standard output or standard error."""

    def __init__(self, pattern: re.Pattern[str] | None) -> None:
        self.last_lines: deque[str] = deque(maxlen=_LAST_LINES)
        self._pattern = pattern
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._unended = ""
        self._untold: str | None = ""  # the line as last drawn, unless that has been given
        self._drawn_score: tuple[str | None, ...] | None = None

    def read(self, data: bytes) -> tuple[str, list[re.Match[str]]]:
        """The lines that are complete now, and the matches. No data means the end."""
        text = self._unended + self._decode(data, not data)
        end = max(text.rfind("\n"), text.rfind("\r")) + 1
        if (not data and (text or self._untold)) or len(text) - end > _LONGEST_LINE:
            text += "\n"
            end = len(text)
        self._unended = text[end:]
        lines: list[str] = []
        matches: list[re.Match[str]] = []
        for piece, ending in _PIECES.findall(_ESCAPES.sub("", text[:end])):
            found = self._pattern.search(piece) if self._pattern else None
            if piece.strip():
                self._untold = piece
            if found is not None and found.groups() != self._drawn_score:
                self._drawn_score = found.groups()
                matches.append(found)
            else:
                found = None
            if self._untold is not None and (found or ending != "\r"):
                lines.append(self._untold)
                self._untold = None
            if ending != "\r":
                self._untold = ""
                self._drawn_score = None
        self.last_lines.extend(filter(None, lines))
        return "".join(line + "\n" for line in lines), matches
