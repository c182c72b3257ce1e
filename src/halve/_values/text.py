"""Users' values as text that is safe to show: no control character reaches a terminal or a page."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from .checks import brief
from .literals import name_of

# Controls, line separators, overrides of the writing direction, and lone surrogates, which can't be encoded.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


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
    hours, days = minutes // 60, minutes // 1440
    if days:
        return f"{days}d {hours % 24}h"
    if hours:
        return f"{hours}h {minutes % 60:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


def wrap(text: str, width: int, most: int) -> list[str]:
    """At most ``most`` printable lines of ``width`` columns, broken after commas or at spaces if possible."""
    rest, lines = printable(text[: 4 * width * most + 1]), list[str]()
    while len(lines) < most - 1 and cells(rest) > width:
        fits = _fitting(rest, width) or 1
        end = rest.rfind(", ", fits // 2, fits) + 1 or max(rest.rfind(" ", fits // 2, fits + 1), 0) or fits
        lines.append(rest[:end])
        rest = rest[end:].lstrip(" ")
    return [*lines, clip(rest, width)]
