"""Users' values as text that is safe to show: no control character reaches a terminal or a page."""

import re
import unicodedata
from collections.abc import Mapping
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
    if cells(text) <= width:
        return text
    used = 3
    for end, character in enumerate(text):
        if (used := used + _cells(character)) > width:
            return text[:end] + "..."
    return text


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
    return ", ".join(f"{clip(name, 40)}={clip(value_text(value), width)}" for name, value in config.items())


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
