"""Users' values as text, tables and plain JSON that are safe to show.

No control character reaches a terminal or a page.
"""

import json
import math
import re
import signal
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from .errors import brief
from .literals import name_of

# Controls, line separators, overrides of the writing direction, and lone surrogates, which can't be encoded.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


_MOST_ROWS = 40
_SHORTEST_PREAMBLE = 12
_NARROWEST = 20

# HTML classes that keep a notebook from reading "$...$" in users' text as mathematics.
NO_MATHS = "tex2jax_ignore mathjax_ignore"


def printable(text: str) -> str:
    """``text`` on one line, with escapes in place of control characters."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def printable_lines(text: str) -> str:
    """``printable``, for text whose line breaks matter."""
    return "\n".join(printable(line.removesuffix("\r").expandtabs(4)) for line in text.rstrip().split("\n"))


def cells(text: str) -> int:
    """The columns that printable text takes in a terminal."""
    return len(text) if text.isascii() else sum(map(_cells, text))


def _cells(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def clip(text: str, width: int) -> str:
    """``printable(text)``, cut to ``width`` columns."""
    text = printable(text[: 4 * width + 1])
    return text if cells(text) <= width else text[: _fitting(text, width - 3)] + "..."


def _fitting(text: str, width: int) -> int:
    """How many characters fit in ``width`` columns."""
    return bisect_right(list(accumulate(map(_cells, text))), width)


def number(value: float, digits: int = 6) -> str:
    """Whole numbers in full, and others to so many significant digits."""
    if isinstance(value, int) and abs(value) < 10**18:
        return f"{value:,}"
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:,.{digits}g}"


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def value_text(value: Any, digits: int = 4) -> str:
    """A parameter's value or a metric. Strings are left as they are."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    return name_of(value) or brief(value)


def n_shared(one: str, other: str) -> int:
    """The length of the start that they have in common."""
    return bisect_left(range(1, len(one) + 1), True, key=lambda length: not other.startswith(one[:length]))


def without_preamble(text: str, shared: int, width: int) -> str:
    """Without most of the start that it has ``shared`` with others, if it is too long to show whole."""
    if len(text) <= width or shared < _SHORTEST_PREAMBLE:
        return text
    last_words = max(shared - _SHORTEST_PREAMBLE, 0)
    start = max(text.rfind(space, last_words, shared) + 1 for space in " \n\t") or last_words
    return "…" + text[start:]


def settings(config: Mapping[str, Any], width: int = 40) -> str:
    """``name=value, ...`` on one line, with no value wider than ``width``."""
    return ", ".join(f"{clip(name, 40)}={_setting(value, width)}" for name, value in config.items())


def _setting(value: Any, width: int) -> str:
    text = clip(value_text(value), width)
    is_word = text.isidentifier() and text not in ("None", "True", "False")
    return f"'{text}'" if isinstance(value, str) and not is_word else text


def span(seconds: float) -> str:
    """A duration, to about two figures."""
    if seconds < 9.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    hours = minutes // 60
    days = minutes // 1440
    if days:
        return f"{days}d {hours % 24}h"
    if hours:
        return f"{hours}h {minutes % 60:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


def exit_text(status: int) -> str:
    """How a process ended, from its return code."""
    if status >= 0:
        return f"exited with status {status}"
    name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
    return f"was killed by {name}" + ", as happens when memory runs out" * (name == "SIGKILL")


def wrap(text: str, width: int, most: int) -> list[str]:
    """At most ``most`` printable lines of ``width`` columns, broken after commas or at spaces if possible."""
    rest = printable(text[: 4 * width * most + 1])
    lines = list[str]()
    while len(lines) < most - 1 and cells(rest) > width:
        fits = _fitting(rest, width) or 1
        end = rest.rfind(", ", fits // 2, fits) + 1 or max(rest.rfind(" ", fits // 2, fits + 1), 0) or fits
        lines.append(rest[:end])
        rest = rest[end:].lstrip(" ")
    return [*lines, clip(rest, width)]


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str  # "<" or ">" for each column

    def text(self, width: int = 120) -> str:
        return "\n".join([self.title, *self.lines(width)])

    def lines(self, width: int, most: int = 3) -> Iterator[str]:
        """The header and the rows. A last column of text wraps, to ``most`` lines, to fit ``width``."""
        rows = [[*map(printable, row[:-1]), row[-1]] for row in self._shown()]
        widths = [max(map(cells, column)) for column in zip(*rows, strict=True)]
        for *cells_before, last in rows:
            start = "".join(map("{}  ".format, map(_pad, cells_before, widths, self.align, strict=False)))
            if self.align[-1] == ">":
                yield start + _pad(printable(last), widths[-1], ">")
                continue
            for part in wrap(last, max(width - cells(start), _NARROWEST), most):
                yield (start + part).rstrip()
                start = " " * cells(start)

    def html(self) -> str:
        body = ""
        for number, row in enumerate(self._shown()):
            tag = "td" if number else "th"
            body += "<tr>"
            for side, cell in zip(self.align, row, strict=True):
                body += (
                    f'<{tag} style="text-align:{"left" if side == "<" else "right"}">{markup(cell)}</{tag}>'
                )
            body += "</tr>"
        title = "<br>".join(map(markup, self.title.split("\n")))
        return f'<div class="{NO_MATHS}"><p>{title}</p><table>{body}</table></div>'

    def _shown(self) -> list[Sequence[str]]:
        rows = list(self.rows)
        if len(rows) > _MOST_ROWS:
            rows[_MOST_ROWS // 2 : -_MOST_ROWS // 2] = [["..."] * len(self.align)]
        return [self.header, *rows] if rows and self.header else rows


def markup(text: str) -> str:
    """``text`` as HTML that shows it as it is."""
    from html import escape

    return escape(printable(text))


def _pad(text: str, width: int, side: str) -> str:
    padding = " " * (width - cells(text))
    return text + padding if side == "<" else padding + text


_strict = json.JSONEncoder(allow_nan=False, default=value_text).encode


def dumps(value: Any) -> str:
    """Strict JSON, in ASCII. NaN and infinity become null, tuples lists, and other objects text."""
    try:
        return _strict(value)
    except ValueError, TypeError:
        return _strict(_plain(value))


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {value_text(key, 17): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return hex(value) if isinstance(value, int) and value.bit_length() > 2000 else value
