"""Checks the keys of a file's tables, and the words that it chooses among."""

import difflib
from collections.abc import Collection
from typing import Any

from ..._util.errors import DefinitionError, brief

SLIP = 0.75  # how alike two words are if one is a slip for the other


def nearest(word: Any, known: Collection[str], likeness: float = 0.5) -> str | None:
    return next(iter(difflib.get_close_matches(str(word)[:80].lower(), known, 1, likeness)), None)


def table(path: str, given: Any) -> dict[Any, Any]:
    """One that is left empty in YAML has no keys."""
    if not isinstance(given, dict | None):
        raise DefinitionError(f"{path} must be a table of keys and values, not {brief(given)}")
    return given or {}


def settings(path: str, given: Any, known: Collection[str]) -> dict[str, Any]:
    """A table that has only known keys, without those that are left empty."""
    for key in table(path, given):
        if key not in known:
            raise unknown_key(path, key, known)
    return {key: value for key, value in table(path, given).items() if value is not None}


def unknown_key(path: str, key: Any, known: Collection[str]) -> DefinitionError:
    near = nearest(key, known)
    advice = f"did you mean {near}?" if near else f"the keys here are {', '.join(known)}"
    return DefinitionError(f"unknown key {brief(key)}{path and ' in '}{path}; {advice}")


def required(path: str, given: dict[str, Any], key: str, example: str) -> Any:
    if given.get(key) is None:
        raise DefinitionError(f"{path}{path and '.'}{key} is missing; give {example}")
    return given[key]


def one_of(path: str, given: Any, known: Collection[str]) -> str:
    if isinstance(given, str) and given in known:
        return given
    near = nearest(given, known)
    advice = f"did you mean {near}?" if near else f"it must be one of {', '.join(known)}"
    raise DefinitionError(f"{path} can't be {brief(given)}; {advice}")
