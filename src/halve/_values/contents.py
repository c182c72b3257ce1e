"""The values inside a value: the items of containers, and the public attributes of objects.

Only what is in memory is read, so no property runs and no lazy data set is loaded. The containers take turns,
up to a limit, so that large data neither takes long nor hides a small value beside it.
"""

import contextlib
import types
from collections import UserDict, UserList, deque
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

from .checks import brief

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})

_MOST_VALUES = 100_000
_MOST_DEPTH = 1000
_MAPPINGS = (dict, UserDict, types.MappingProxyType)
_COLLECTIONS = (list, tuple, set, frozenset, deque, UserList)
_RECORD_MARKS = ("__dataclass_fields__", "__attrs_attrs__", "__pydantic_fields__", "__struct_fields__")

Path = tuple[Any, ...]


class _Attribute(str):
    """A step of a path that is not a key or an index."""


class Part(NamedTuple):
    """``in_object`` says that it belongs to a working object, such as an estimator, and not to plain data."""

    value: Any
    path: Path = ()
    in_object: bool = False


def path_text(path: Path) -> str:
    return "".join(f".{step}" if isinstance(step, _Attribute) else f"[{brief(step)}]" for step in path)


def contents(value: Any, opened: dict[int, Any]) -> Iterator[Part]:
    """What a value holds, at any depth. ``opened`` has what was read already, by id, and is added to."""
    turns = deque([_members(Part(value), opened)])
    for _ in range(_MOST_VALUES):
        if not turns:
            return
        members = turns.popleft()
        if (part := next(members, None)) is not None:
            yield part
            turns.append(members)
            if type(part.value) not in ATOMS and len(part.path) < _MOST_DEPTH:
                turns.append(_members(part, opened))


def _members(whole: Part, opened: dict[int, Any]) -> Iterator[Part]:
    value, path, in_object = whole
    kind: Any = type(value)
    # An object's dict may be a space of its own, as that of a scikit-learn search is.
    is_skipped = issubclass(kind, type | types.ModuleType) or (in_object and issubclass(kind, _MAPPINGS))
    if is_skipped or id(value) in opened:
        return
    opened[id(value)] = value
    members: Any
    if issubclass(kind, _MAPPINGS):
        members = value.items()
    elif issubclass(kind, _COLLECTIONS):
        members = enumerate(value)
    else:
        members = _attributes(value, kind)
        in_object = in_object or not _is_record(kind)
    for step, member in members:
        yield Part(member, (*path, step), in_object)


def _attributes(value: Any, kind: type) -> list[tuple[_Attribute, Any]]:
    found: dict[str, Any] = {}
    with contextlib.suppress(AttributeError):
        found.update(object.__getattribute__(value, "__dict__"))
    for slot in _slots(kind):
        with contextlib.suppress(AttributeError):  # it is empty
            found[slot.__name__] = slot.__get__(value)
    return [(_Attribute(name), member) for name, member in found.items() if not str(name).startswith("_")]


@lru_cache(maxsize=256)
def _slots(kind: type) -> list[types.MemberDescriptorType]:
    members = (member for base in kind.__mro__ for member in vars(base).values())
    return [member for member in members if type(member) is types.MemberDescriptorType]


@lru_cache(maxsize=256)
def _is_record(kind: type) -> bool:
    """Whether the class only gives names to values."""
    is_namespace = any(base.__name__ in ("Namespace", "SimpleNamespace") for base in kind.__mro__)
    return is_namespace or issubclass(kind, partial) or any(hasattr(kind, mark) for mark in _RECORD_MARKS)
