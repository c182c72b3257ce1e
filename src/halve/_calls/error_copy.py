"""Copies an exception without its frames, so that it can be kept without keeping a trial's model alive.

The original is never altered. No ``__init__`` of the user's runs, as few accept their own ``args`` back.
"""

import types
from collections.abc import Callable
from typing import Any


def copy_of(error: BaseException, clean: Callable[[str], str]) -> BaseException:
    """The same type and attributes, with ``clean`` applied to its text. Failing that, the original."""
    try:
        return _copy(error, clean, {})
    except Exception:  # a type written in C or Rust, or a chain too long to follow
        return error


def _copy(error: BaseException, clean: Callable[[str], str], copies: dict[int, Any]) -> BaseException:
    def copied(value: Any) -> Any:
        if type(value) is str:
            return clean(value)
        if type(value) in (list, tuple) and len(value) <= 1000:
            return type(value)(map(copied, value))
        if not isinstance(value, BaseException):
            return value
        return copies[id(value)] if id(value) in copies else _copy(value, clean, copies)

    kind = type(error)
    builtin: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins" and base is not object)
    copies[id(error)] = None  # in case it is among its own arguments
    members: tuple[Any, ...] = ()
    if isinstance(error, BaseExceptionGroup):
        builtin = BaseExceptionGroup
        members = (clean(error.message), [copied(member) for member in error.exceptions])
    copy: BaseException = builtin.__new__(kind, *members)
    copies[id(error)] = copy
    vars(copy).update((name, copied(value)) for name, value in list(vars(error).items()))
    for name in ("args", "__cause__", "__context__"):
        vars(BaseException)[name].__set__(copy, copied(getattr(error, name)))
    for slot in _slots(kind):
        if (value := getattr(error, slot.__name__, None)) is not None:
            slot.__set__(copy, copied(value))
    return copy


def _slots(kind: type) -> list[types.MemberDescriptorType]:
    """Such as ``errno``. A group's can't be set, and an ``AttributeError`` holds the object that it met."""
    bases = (base for base in kind.__mro__ if base not in (AttributeError, BaseExceptionGroup))
    return [
        slot for base in bases for slot in vars(base).values() if type(slot) is types.MemberDescriptorType
    ]
