"""Keeps the keys that a failed call used out of its error."""

import functools
import re
import traceback
from collections.abc import Iterator, Mapping
from typing import Any

from .._values.errors import HalveError
from .._values.secrets import is_named_secret, may_be_secret, without_secrets

_LARGEST_SETTINGS = 64  # entries; a larger dict is data


def redact(text: str, error: BaseException | None = None) -> str:
    """``text`` without secrets. The requests and frames attached to ``error`` show what else is secret."""
    return without_secrets(text, () if error is None else _known_to(error))


def printable(error: BaseException) -> BaseException:
    """The error with the secrets taken out of its messages. If Python would still print one, a stand-in."""
    clean = functools.partial(without_secrets, used=_known_to(error))
    for link in chain(error):
        link.args = tuple(clean(part) if type(part) is str else part for part in link.args)
    text = "".join(traceback.format_exception(error))
    return error if clean(text) == text else HalveError(f"with secrets removed:\n{clean(text)}")


def chain(error: BaseException) -> Iterator[BaseException]:
    """The error, and every other that is linked to it."""
    pending, seen = [error], set()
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


def _known_to(error: BaseException) -> set[str]:
    secrets, modules = list[str](), {}
    for link in chain(error):
        for path in (("request",), ("response", "request"), ("request_info",)):
            secrets += _of_request(attribute(link, *path))
        # The openai SDK strips the key from its errors' requests, but a server may echo it.
        for frame, _ in traceback.walk_tb(link.__traceback__):
            modules[id(frame.f_globals)] = frame.f_globals
            secrets += _of_variables(frame.f_locals)
    for variables in modules.values():
        secrets += _of_variables(variables)
    return set(secrets)


def _of_request(request: object) -> Iterator[str]:
    if request is None:
        return
    items = attribute(request, "headers", "items")
    fields = list(items()) if callable(items) else []
    fields += re.findall(r"[?&]([^=&?]++)=([^&#]*)", str(attribute(request, "url")))
    for name, value in fields:
        if isinstance(value, str) and may_be_secret(str(name), value):
            yield value


def _of_variables(variables: Mapping[str, Any]) -> Iterator[str]:
    for name, value in list(variables.items()):
        if type(value) is str:
            if is_named_secret(name, value):
                yield value
        elif name in ("self", "client"):
            keys = attribute(value, "api_key"), attribute(value, "auth_token")
            yield from (key for key in keys if type(key) is str)
        elif type(value) is dict and len(value) <= _LARGEST_SETTINGS:  # headers, settings, the config
            yield from (entry for key, entry in list(value.items()) if is_named_secret(key, entry))
