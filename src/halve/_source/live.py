"""Looks at the values in a running program without running any of its code, not even a property."""

import contextlib
import enum
import inspect
import numbers
import pathlib
import sys
import types
from collections.abc import Mapping
from typing import Any

from .syntax import Keys, digest, is_api_key, spelled

MISSING: Any = object()
MAX_ITEMS = 1000  # a larger container is data, and counts by the source that makes it

_SCALARS = (bool, int, float, complex, str, bytes, type(None))


def is_a(value: object, kind: type | types.UnionType) -> bool:
    """``isinstance`` would ask a proxy for its class."""
    return issubclass(type(value), kind)


def members(value: Any) -> Mapping[Any, Any]:
    """A container's items, or an object's own attributes."""
    if is_a(value, dict):
        return dict(dict.items(value)) if dict.__len__(value) <= MAX_ITEMS else {}
    if is_a(value, list | tuple):
        kind: Any = list if is_a(value, list) else tuple
        keys = inspect.getattr_static(value, "_fields", range(MAX_ITEMS))
        return dict(zip(keys, kind.__iter__(value), strict=False)) if kind.__len__(value) <= MAX_ITEMS else {}
    if is_a(value, types.ModuleType):
        return {}
    found = {}
    for base in reversed(type(value).__mro__):
        for name, member in vars(base).items():
            if type(member) is types.MemberDescriptorType and "__slots__" in vars(base):
                with contextlib.suppress(AttributeError):
                    found[name] = member.__get__(value)
    with contextlib.suppress(AttributeError):
        found |= object.__getattribute__(value, "__dict__")
    return found


def member(value: Any, key: str | int) -> Any:
    if is_a(value, dict):
        return dict.get(value, key, MISSING)
    found = members(value).get(key, MISSING)
    if found is MISSING and isinstance(key, str) and not is_a(value, types.ModuleType):
        found = inspect.getattr_static(value, key, MISSING)
    is_method = hasattr(type(found), "__get__") and not is_a(value, list | tuple)
    return MISSING if is_method and not (is_a(found, types.FunctionType) and key in members(value)) else found


def look_up(value: Any, keys: Keys) -> tuple[Any, Keys]:
    """The value as far along the keys as it can be had, and the keys that lead there."""
    for depth, key in enumerate(keys):
        inner = MISSING if value is MISSING or is_scalar(value) else member(value, key)
        if inner is MISSING:
            return value, keys[:depth]
        value = inner
    return value, keys


def is_scalar(value: object) -> bool:
    is_numpy = type(value).__module__ == "numpy" and is_a(value, numbers.Number | str)
    return type(value) in _SCALARS or is_numpy or is_a(value, enum.Enum | pathlib.PurePath)


def plain_digest(value: Any) -> str | None:
    """Of a number or a string, or of a small list of them. None for anything else."""
    words = []
    pending = [value]
    while pending:
        item = pending.pop()
        if is_scalar(item):
            words.append(_text(item) if type(item) not in _SCALARS else spelled(item))
        elif type(item) in (list, tuple) and len(words) + len(pending) + len(item) <= MAX_ITEMS:
            words.append(f"[{len(item)}]")
            pending += item
        else:
            return None
    return digest(words)


def option(name: object) -> list[str] | None:
    """The words that follow ``--name``, or ``name=``, on the command line. None if it is not there."""
    found = None
    is_open = False
    for word in sys.argv[1:]:
        head, equals, tail = word.partition("=")
        if word.startswith("--") or equals:
            title = head.lstrip("-+").rpartition(".")[2].replace("-", "_").lower()
            is_match = str(name).lower() in (title, title.removeprefix("no_"))
            is_open = is_match and not equals
            if is_match:
                found = [tail] if equals else []
        elif word.startswith("-") and word[1:2].isalpha():
            is_open = False
        elif is_open and found is not None:
            found.append(word)
    return found


def is_on_command_line(name: object, value: Any) -> bool:
    """A number could be there by chance, so it must follow an option of its own name."""
    words = option(name)
    if type(value) is bool:
        return words is not None
    if type(value) in (list, tuple):
        return words is not None and all(_text(item) in " ".join(words) for item in value)
    if is_a(value, str | pathlib.PurePath | enum.Enum) and not _text(value).isdigit():
        return any(_text(value) in (word, word.partition("=")[2] or word) for word in sys.argv[1:])
    for word in (words or [])[:1]:
        with contextlib.suppress(ValueError):
            return bool(word == value or float(word) == value)
    return False


def holds_api_key(name: object, value: Any) -> bool:
    return type(value) is str and is_api_key(name, value)


def _text(value: Any) -> str:
    if is_a(value, enum.Enum):
        return str(value.name)
    return hex(value) if type(value) is int and value.bit_length() > 64 else str(value)
