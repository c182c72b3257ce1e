"""The secrets that a call is known to use, so that they are found even where no name gives them away.

Before any call, these are the suspect values of the space and the keys of the clients that the objective
names. They are found once, by the sweep's own process, so every executor hides the same. A failed call adds
those in its requests and its frames: a key that was read from a file and echoed by a server is nowhere else.
"""

import functools
import os
import re
import traceback
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

from .._space.secret_options import telling_name
from .._space.space import Categorical, Space
from .._util.errors import HalveError
from .._util.redaction import Scrubber, is_authorization, is_telling, secrets_in, settings_in

_PACKAGE = f"{Path(__file__).parent.parent}{os.sep}"


class Secrets(NamedTuple):
    """Errors lose all that is ``suspect``, and metrics only the part that is ``certain``."""

    suspect: frozenset[str] = frozenset()
    certain: frozenset[str] = frozenset()

    @classmethod
    def of(cls, function: Any, space: Space, env: Mapping[str, str]) -> Secrets:
        """``env`` holds the variables that a command is given."""
        scrubber = Scrubber()
        found = [
            secret
            for node in space.nodes
            if isinstance(node, Categorical)
            for value in node.values
            if type(value) not in (int, float) or is_telling(telling_name(node.name))
            for secret in scrubber.secrets_of(telling_name(node.name), value, attributes=True)
        ]
        for name, text in env.items():
            found += secrets_in(name, text)
        for name, text in _settings(_named_by(function)):
            if is_authorization(name):
                found += secrets_in(name, text)
        return cls(frozenset(s.text for s in found), frozenset(s.text for s in found if s.is_certain))

    def enter(self) -> None:
        """Make these the secrets of the calls in this thread or task."""
        if _current.get() is not self:
            _current.set(self)


_current = ContextVar("halve_secrets", default=Secrets())  # noqa: B039 (it is immutable)


def redact(text: str, error: BaseException | None = None) -> str:
    """``text`` without secrets. The requests and frames attached to ``error`` show what else is secret."""
    return scrubber_for(error).without_secrets(text)


def redact_metrics(metrics: dict[str, Any]) -> dict[str, Any]:
    cleaned: dict[str, Any] = Scrubber(_current.get().certain).without_known(metrics)
    return cleaned


def scrubber_for(error: BaseException | None) -> Scrubber:
    known = _current.get().suspect
    return Scrubber(known if error is None else known.union(_known_to(error)))


def scrubbed_copy(error: BaseException, scrubber: Scrubber | None = None) -> BaseException:
    """A copy of the error with no frames, and no secrets in its messages.

    If Python would still print a secret, it is a ``HalveError`` that quotes the rest.
    """
    clean = (scrubber or scrubber_for(error)).without_secrets
    copy = copy_of(error, clean)
    text = "".join(traceback.format_exception(copy))
    return copy if clean(text) == text else HalveError(f"with secrets removed:\n{clean(text)}")


def chain(error: BaseException) -> Iterator[BaseException]:
    """The error, and every other that is linked to it."""
    pending = [error]
    seen = set()
    while pending:
        if id(link := pending.pop()) not in seen:
            seen.add(id(link))
            yield link
            members = link.exceptions if isinstance(link, BaseExceptionGroup) else ()
            pending += (other for other in (link.__cause__, link.__context__, *members) if other is not None)


def attribute(value: object, *names: str) -> Any:
    """A chain of attributes, or None. Clients have properties that raise all sorts of errors."""
    try:
        for name in names:
            value = getattr(value, name, None)
    except Exception:
        return None
    return value


def is_ours(frame: types.FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_PACKAGE)


def _known_to(error: BaseException) -> Iterator[str]:
    variables: list[tuple[Any, Any]] = []
    modules = {}
    for link in chain(error):
        for path in (("request",), ("response", "request"), ("request_info",)):
            if (request := attribute(link, *path)) is not None:
                variables += _fields(request)
        for frame, _ in traceback.walk_tb(link.__traceback__):
            if not is_ours(frame):
                modules[id(frame.f_globals)] = frame.f_globals
                variables += list(frame.f_locals.items())
    for module in modules.values():
        variables += list(module.items())
    for name, text in _settings(variables):
        yield from (secret.text for secret in secrets_in(name, text))


def _fields(request: object) -> list[tuple[Any, Any]]:
    """Its headers and its query, renamed: any with a telling name is a secret, and any other may be a key."""
    fields = _headers(request) + re.findall(r"[?&]([^=&?]++)=([^&#]*)", str(attribute(request, "url")))
    return fields + [
        ("secret" if is_telling(str(name)) else "key", value)
        for name, value in fields
        if not re.search(r"(?i)[_-]id$|idempotency|agent", str(name))
    ]


def _headers(holder: object) -> list[tuple[Any, Any]]:
    try:
        return list(attribute(holder, "headers").items())
    except Exception:
        return []


def _settings(variables: Iterable[tuple[Any, Any]]) -> set[tuple[str, str]]:
    """The named strings in variables, leaving out what is code or data."""
    found: set[tuple[str, str]] = set()
    seen = set()
    for name, value in variables:
        if type(name) is not str or name.startswith("__") or (name, id(value)) in seen:
            continue
        seen.add((name, id(value)))
        found.update(settings_in(name, value))
        if name in ("self", "client") or hasattr(type(value), "headers"):  # a client's may be properties
            held = [(key, attribute(value, key)) for key in ("api_key", "auth_token")] + _headers(value)
            found.update(entry for entry in held if type(entry[0]) is type(entry[1]) is str)
    return found


def _named_by(function: Any) -> Iterator[tuple[str, Any]]:
    """The variables that a function names, and those that the functions beside it which it names do."""
    pending = [("self", function)]
    seen = set()
    home = None
    while pending:
        name, value = pending.pop()
        kind = type(value)
        if kind not in (types.FunctionType, types.MethodType, functools.partial):
            yield name, value
        elif id(value) not in seen:
            seen.add(id(value))
            if kind is types.MethodType:
                pending += ("self", value.__self__), ("", value.__func__)
            elif kind is functools.partial:
                pending += ("self", value.func), *(("", part) for part in value.args), *value.keywords.items()
            elif (home := home or value.__globals__) is value.__globals__:
                pending += _variables(value)
            elif wrapped := getattr(value, "__wrapped__", None):
                pending.append((name, wrapped))


def _variables(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    codes = [function.__code__]
    for code in codes:
        codes += (constant for constant in code.co_consts if isinstance(constant, types.CodeType))
        yield from ((name, function.__globals__.get(name)) for name in code.co_names)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        yield name, attribute(cell, "cell_contents")
    yield from (("", default) for default in function.__defaults__ or ())
    yield from (function.__kwdefaults__ or {}).items()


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
