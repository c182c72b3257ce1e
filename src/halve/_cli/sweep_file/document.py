"""From a file to plain values: dicts, lists, text, numbers, bools and None."""

import datetime
import json
import tomllib
from pathlib import Path
from typing import Any

from ..._util.errors import DefinitionError
from .yaml_tree import MAX_DEPTH, MAX_SIZE, TOO_DEEP, Dialect, YamlTree


class Document:
    """The keys at its top tell its form, which decides what its YAML means."""

    def __init__(self, path: Path) -> None:
        self.is_toml = path.suffix.lower() == ".toml"
        text = _text(path)
        self._content = _toml(text) if self.is_toml else YamlTree(text)
        self.keys = set(self._content.keys())
        if not self.keys:
            raise DefinitionError("it has no keys; a sweep needs a command, a direction and a space")

    def values(self, dialect: Dialect, notes: list[str]) -> dict[Any, Any]:
        return self._content if isinstance(self._content, dict) else self._content.values(dialect, notes)


def _text(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_SIZE + 1)
    if len(data) > MAX_SIZE:
        raise DefinitionError(f"it is over the limit of {MAX_SIZE:,} bytes")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DefinitionError(f"line {line} is not UTF-8; save the file in that encoding") from None


def _toml(text: str) -> dict[str, Any]:
    try:
        content = tomllib.loads(text + "\n")  # so that an error in the last line has its number
    except ValueError as error:
        hint = "; put a pattern in single quotes" * ("Unescaped" in str(error))
        raise DefinitionError(f"not valid TOML: {error}{hint}") from None
    except RecursionError:
        raise DefinitionError(TOO_DEEP) from None
    _check_plain(content, ())
    return content


def _check_plain(value: Any, keys: tuple[str, ...], depth: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise DefinitionError(TOO_DEEP)
    if isinstance(value, datetime.date | datetime.time):
        raise DefinitionError(f"{'.'.join(keys)}: TOML reads {value} as a date or a time; put it in quotes")
    if isinstance(value, dict):
        for key, member in value.items():
            _check_plain(member, (*keys, key), depth + 1)
    elif isinstance(value, list):
        for member in value:
            _check_plain(member, keys, depth + 1)
