"""A digest of examples by their content: the same in every process, whatever their type."""

import copyreg
import dataclasses
import enum
import functools
import hashlib
import types
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

import attrs

from .._util.errors import DefinitionError

_PLAIN = {float, bool, type(None)}
_LONG_TEXT = 4096
_TOLD_BY_TEXT = {"datetime", "decimal", "fractions", "pathlib", "uuid", "zoneinfo"}
_TOLD_BY_NAME = type, types.FunctionType, types.BuiltinFunctionType, types.MethodType, types.ModuleType


def fingerprint(examples: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for content in contents(examples):
        digest.update(content + b"\n")
    return digest.hexdigest()


def contents(examples: Iterable[Any]) -> Iterator[bytes]:
    reader = Reader()
    try:
        for example in examples:
            yield reader.read(example).encode()
    except RecursionError:
        raise DefinitionError("an example is nested too deeply for its content to be read") from None


class Reader:
    def __init__(self) -> None:
        # By id. It ends cycles, and what many examples share is read once. Holding an object keeps its id.
        self._seen: dict[int, tuple[Any, str]] = {}

    def read(self, value: Any) -> str:
        kind = type(value)
        if kind in _PLAIN or (kind is str and len(value) < _LONG_TEXT):
            return ascii(value)  # unlike repr, the same for every version of Unicode
        if kind is int:
            return hex(value)
        if id(value) in self._seen:
            return self._seen[id(value)][1]
        self._seen[id(value)] = value, "<cycle>"
        text = self._spell(value)
        if len(text) > 256:
            text = hashlib.sha256(text.encode()).hexdigest()
            self._seen[id(value)] = value, text
        else:
            del self._seen[id(value)]
        return text

    def _spell(self, value: Any) -> str:
        read = self.read
        if type(value) is str:
            return ascii(value)
        if isinstance(value, list | tuple):
            return f"[{','.join(map(read, value))}]"
        if isinstance(value, dict | Mapping):
            return f"{{{','.join(sorted([f'{read(key)}:{read(entry)}' for key, entry in value.items()]))}}}"
        if isinstance(value, Set):
            return f"<{','.join(sorted(map(read, value)))}>"
        if isinstance(value, bytes | bytearray | memoryview):
            return hashlib.sha256(bytes(value)).hexdigest()
        return read(_content(value))


def _content(value: Any) -> Any:
    """Something plainer that holds the same data. Caches, which fill with use, are left out."""
    kind = type(value)
    if isinstance(value, _TOLD_BY_NAME):
        return getattr(value, "__qualname__", value.__name__)
    if isinstance(value, enum.Enum):
        return value.name
    if any(base.__module__.partition(".")[0] in _TOLD_BY_TEXT for base in kind.__mro__):
        return str(value)
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
    if attrs.has(kind):
        return {f.name: getattr(value, f.name, None) for f in attrs.fields(kind)}
    if hasattr(kind, "__pydantic_fields__"):
        return {name: getattr(value, name) for name in kind.__pydantic_fields__} | (value.model_extra or {})
    if hasattr(kind, "iloc"):
        return list(value.items())
    if hasattr(kind, "__array_interface__"):  # arrays and images
        import numpy

        array = numpy.asarray(value)
        is_raw = array.dtype.kind in "biufcmM" and array.dtype.char not in "gG"  # long doubles hold padding
        return (array.dtype.str, array.shape, array.tobytes()) if is_raw else array.tolist()
    if hasattr(kind, "tolist"):
        return value.tolist()
    return _pickled_parts(value)


def _pickled_parts(value: Any) -> Any:
    """What pickle would keep of it, though nothing is pickled. A lock or a socket counts only by its type."""
    kind = type(value)
    try:
        parts = (
            copyreg.dispatch_table[kind](value) if kind in copyreg.dispatch_table else value.__reduce_ex__(4)
        )
    except Exception:
        return kind.__name__
    if isinstance(parts, str):
        return parts
    return [
        list(part) if isinstance(part, Iterator) else _uncached(kind, part) or None for part in parts[1:5]
    ]


def _uncached(kind: type, state: Any) -> Any:
    if type(state) is not dict:
        return state if state is None else [state]
    return {
        name: entry
        for name, entry in state.items()
        if not isinstance(getattr(kind, str(name), None), functools.cached_property)
    }
