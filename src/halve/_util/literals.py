"""Python literals to strict JSON and back, with their types. Nothing here imports or runs anything."""

import enum
import math
import types
from collections.abc import Callable
from typing import Any

MAX_NESTING = 32
MAX_ITEMS = 1_000_000

# A script has one module name under `python` and another under `halve run`; both must resume one checkpoint.
# This one is what multiprocessing calls the main script, so spawned processes find what the script defines.
SCRIPT_MODULE = "__mp_main__"

_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}


class NotLiteral(Exception):
    """The value has no JSON form."""


def unwrapped(value: Any) -> Any:
    """A numpy scalar as the Python value that it holds; anything else as it is."""
    is_numpy_scalar = type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0
    return value.item() if is_numpy_scalar else value


def name_of(value: Any) -> str | None:
    """The name that stands for a class, a named function or an enum member."""
    if isinstance(value, enum.Enum):
        return f"{name_of(type(value))}.{value.name}"
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    if not callable(value) or not isinstance(name, str) or "<lambda>" in name:
        return None
    if isinstance(value, types.MethodType) and not isinstance(value.__self__, type):
        return None
    module = getattr(value, "__module__", None)
    return name if module in (None, "__main__", SCRIPT_MODULE, "builtins") else f"{module}.{name}"


def to_json(value: Any, otherwise: Callable[[Any], Any] | None = None) -> Any:
    """The JSON form of a literal. ``otherwise`` makes a literal of any other object."""
    items = 0

    def convert(value: Any, depth: int) -> Any:
        nonlocal items
        items += 1
        if depth > MAX_NESTING or items > MAX_ITEMS:
            raise NotLiteral(f"it is nested over {MAX_NESTING} deep or has over {MAX_ITEMS:,} items")
        value = unwrapped(value)
        kind = type(value)
        if value is None or kind in (bool, str):
            return value
        if kind is int:
            return value if value.bit_length() < 64 else {"int": hex(value)}
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind is bytes:
            return {"bytes": value.hex()}
        if kind is complex:
            return {"complex": repr(value)}
        if kind is dict:
            return {"dict": [[convert(k, depth + 1), convert(v, depth + 1)] for k, v in value.items()]}
        if kind in (list, tuple, set, frozenset):
            parts = [convert(part, depth + 1) for part in value]
            if kind is list:
                return parts
            return {kind.__name__: parts if kind is tuple else sorted(parts, key=repr)}
        if (name := name_of(value)) is not None:
            return {"name": name}
        if otherwise is None:
            raise NotLiteral(f"a {kind.__name__} is not a literal, a class or a named function")
        return convert(otherwise(value), depth + 1)

    return convert(value, 0)


def from_json(stored: Any) -> Any:
    """The inverse of ``to_json``, but for classes and functions, which come back as their names."""
    if type(stored) is list:
        return [from_json(part) for part in stored]
    if type(stored) is not dict:
        return stored
    ((tag, content),) = stored.items()
    match tag:
        case "dict":
            return {from_json(key): from_json(value) for key, value in content}
        case "int":
            return int(content, 16)
        case "float":
            return float(content)
        case "complex":
            return complex(content)
        case "bytes":
            return bytes.fromhex(content)
        case "name":
            return str(content)
    return _COLLECTIONS[tag](map(from_json, content))


def identity(value: Any) -> tuple[Any, ...]:
    """A key that tells values apart by type too: ``1``, ``1.0`` and ``True`` all differ."""
    value = unwrapped(value)
    if value is None or type(value) in (bool, int, str):
        return type(value), value
    if type(value) in (float, complex, bytes, list, tuple, dict, set, frozenset):
        try:
            return None, repr(to_json(value, otherwise=lambda member: ("object at", id(member))))
        except NotLiteral:
            pass
    return object, id(value)


def python_text(value: Any) -> str:
    """Source that evaluates to a literal, with no imports."""
    kind = type(value)
    if kind is float and not math.isfinite(value):
        return f'float("{value}")'
    if kind is int and is_huge(value):
        return hex(value)
    if kind is complex:
        return f"complex({python_text(value.real)}, {python_text(value.imag)})"
    if kind is dict:
        return "{" + ", ".join(f"{python_text(k)}: {python_text(v)}" for k, v in value.items()) + "}"
    if kind in (list, tuple):
        parts = ", ".join(map(python_text, value))
        return f"[{parts}]" if kind is list else f"({parts}{',' * (len(value) == 1)})"
    if kind in (set, frozenset):
        return f"{kind.__name__}([{', '.join(sorted(map(python_text, value)))}])"
    return repr(value)


def is_huge(value: int) -> bool:
    """Python refuses to print or to read so many decimal digits."""
    return value.bit_length() > 14_000
