"""Reads a program's output as a terminal would show it, and finds its scores.

Programs often show one score several times, and that is still one step:

- A progress bar gives a score only when that changes, and only until ordinary lines give them.
- A score that repeats the last one in other words, as in "new best", is no step.
"""

import codecs
import math
import re
from collections import deque
from typing import Any, NamedTuple

from ..._util.errors import DefinitionError, brief

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x08+")
_CURSOR_UP = re.compile(r"\x1b\[\d*[AF]")
_PIECES = re.compile(r"([^\r\n]*)(\r*\n|\r)")
_FIRST_WORD = re.compile(r"[^\W\d]{2,}")
_LONGEST_LINE = 1 << 20  # characters; a longer one is broken
_LAST_LINES = 20
_PUNCTUATION = ",;)]}\"'"  # that a pattern such as (\S+) takes in with the number


class Found(NamedTuple):
    match: re.Match[str]
    kind: str | None  # of its line: the first word, or None on a progress bar


class Scores:
    """The score is the group of its name, or else the first. The others' latest values go with each score."""

    def __init__(self, pattern: re.Pattern[str], score_name: str) -> None:
        self.latest: dict[str, float] = {}
        self._names = {number: name for name, number in pattern.groupindex.items()}
        self._score_name = score_name
        self._score_group = pattern.groupindex.get(score_name, 1)
        self._n_lines = 0  # ordinary ones with a score; a bar's first drawing may look like one
        self._shown_in: set[str | None] = set()  # the kinds of line that have shown the last step's score

    def take(self, found: Found) -> Any:
        """The step's result, or None if it is only of metrics, or is no new step."""
        match, kind = found
        is_score = match[self._score_group] is not None
        if is_score and kind is None and self._n_lines > 1:
            return None
        before = self.latest.get(self._score_name)
        for number, text in enumerate(match.groups(), 1):
            if text is not None:
                self.latest[self._names.get(number, self._score_name)] = value = _number(text)
                if number == self._score_group:
                    self.latest[self._score_name] = value
        if not is_score:
            return None
        self._n_lines += kind is not None
        if (
            before is not None
            and kind not in self._shown_in
            and _agree(before, self.latest[self._score_name])
        ):
            self._shown_in.add(kind)
            return None
        self._shown_in = {kind}
        return dict(self.latest)


def _number(text: str) -> float:
    try:
        return float(text.rstrip(_PUNCTUATION).removesuffix("."))
    except ValueError:
        raise DefinitionError(f"the score's pattern found {brief(text)}, which is not a number") from None


def _agree(one: float, other: float) -> bool:
    """As far as a progress bar's three digits can tell."""
    return math.isclose(one, other, rel_tol=5e-3) and any(
        round(a, digits) == b for a, b in ((one, other), (other, one)) for digits in range(2, 20)
    )


class Stream:
    """Standard output or standard error."""

    def __init__(self, pattern: re.Pattern[str] | None) -> None:
        self.last_lines: deque[str] = deque(maxlen=_LAST_LINES)
        self._pattern = pattern
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._unended = ""
        self._untold: str | None = ""  # the line as last drawn, unless that has been given
        self._is_redrawn = False  # the present line
        self._n_redrawn = 0  # the lines that the cursor has gone back up over
        self._drawn_score: tuple[str | None, ...] | None = None

    def read(self, data: bytes) -> tuple[str, list[Found]]:
        """The lines that are complete now, and the matches. No data means the end."""
        text = self._unended + self._decode(data, not data)
        end = max(text.rfind("\n"), text.rfind("\r")) + 1
        if (not data and (text or self._untold)) or len(text) - end > _LONGEST_LINE:
            text += "\n"
            end = len(text)
        self._unended = text[end:]
        lines: list[str] = []
        matches: list[Found] = []
        for raw, ending in _PIECES.findall(text[:end]):
            piece = _ESCAPES.sub("", raw)
            self._n_redrawn += len(_CURSOR_UP.findall(raw))
            self._is_redrawn |= ending == "\r" or self._n_redrawn > 0
            if (found := self._find(piece)) is not None:
                matches.append(found)
            if piece.strip():
                self._untold = piece
            if self._untold is not None and (found or ending != "\r"):
                lines.append(self._untold)
                self._untold = None
            if ending != "\r":
                self._untold = ""
                self._is_redrawn = False
                self._n_redrawn = max(0, self._n_redrawn - 1)
        self.last_lines.extend(filter(None, lines))
        return "".join(line + "\n" for line in lines), matches

    def _find(self, piece: str) -> Found | None:
        if self._pattern is None or (match := self._pattern.search(piece)) is None:
            return None
        if self._is_redrawn and match.groups() == self._drawn_score:
            return None
        self._drawn_score = match.groups()
        word = _FIRST_WORD.search(piece)
        return Found(match, None if self._is_redrawn else word[0] if word else "")
