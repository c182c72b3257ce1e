"""Finds a metric, by its name, in a line of output."""

import contextlib
import json
import re
from typing import Any

# One with a comma in it is found too, in order to be refused: it could mean 1.234 or 1234.
_NUMBER = r"[-+]?(?>\d*\.\d+|\d+(?:,\d[\d,.]*)?)(?>[eE][-+]?\d+)?|[-+]?(?i:nan|infinity|inf)"
_WRAPPER = r"""(?:\w+\.)?(?:tensor|float\d*|[aA]rray)\(|["']"""  # as in `tensor(0.5)`, or `'0.5'`
_WHOLE = re.compile("(.+)")


class Metric:
    """Stands in for a pattern with one group, since none can tell how deep in JSON a key is."""

    groups = 1

    def __init__(self, name: str) -> None:
        self.name = name
        self.groupindex: dict[str, int] = {}
        quoted = re.escape(name)
        bare = rf"(?<![\w/@-])(?<!\w\.){quoted}"  # not the end of a longer name, nor a flag
        value = rf"\s*[=:]\s*(?:{_WRAPPER})?({_NUMBER})(?!\w|\.\d)"
        self.pattern = rf"""(?:{bare}|"{quoted}"|'{quoted}'){value}"""
        self._in_text = re.compile(self.pattern)
        self._in_message = re.compile(bare + value)

    def search(self, line: str) -> re.Match[str] | None:
        if line.lstrip().startswith("{"):
            with contextlib.suppress(ValueError, RecursionError):
                value = _looked_up(json.loads(line, parse_int=float), self.name)
                if type(value) is float:
                    return _WHOLE.match(repr(value))
                return (
                    self._in_text.search(f"{self.name}={value}") if value else self._in_message.search(line)
                )
        return self._in_text.search(line)


def _looked_up(record: Any, name: str) -> Any:
    """W&B joins the keys of nested dicts with dots."""
    if not isinstance(record, dict):
        return None
    if name in record:
        return record[name]
    inner = (_looked_up(record[key], name[len(key) + 1 :]) for key in record if name.startswith(f"{key}."))
    return next((value for value in inner if value is not None), None)
