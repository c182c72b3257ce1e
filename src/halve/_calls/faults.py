"""Tells a fault of the service from a failure of the config, without importing any HTTP client.

An error is traced to the one that it wraps: its explicit cause, or the one in whose ``except`` block it was
raised on purpose. One that merely arose there is a bug in the handler, which no retry would mend.
"""

import enum
import errno
import math
import opcode
import time
import traceback
from datetime import UTC, timedelta
from typing import Any, NamedTuple

from .._values.errors import Retry
from .secrets import attribute, chain, redact

_FORBIDDEN = {401, 402, 403, 407}
# Some services report a dead account or key as a 400 or a 429.
_DEAD_ACCOUNT = ("insufficient_quota", "billing_hard_limit", "credit balance is too low", "API_KEY_INVALID")
# An error in the middle of a stream has a type, but no status of its own.
_STREAM_ERRORS = {
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "api_error": 500,
    "server_error": 500,
    "overloaded_error": 529,
}
_HTTPX = {"TimeoutException", "NetworkError", "RemoteProtocolError", "ProxyError"}
_LOST_CONNECTIONS = {
    "aiohttp": {"ClientConnectionError", "ClientPayloadError"},
    "botocore": {"ConnectionError", "HTTPClientError"},
    "http": {"IncompleteRead", "BadStatusLine"},
    "httpcore": _HTTPX,
    "httpx": _HTTPX,
    "requests": {"ConnectionError", "Timeout", "ChunkedEncodingError", "RetryError"},
    "socket": {"gaierror"},
    "ssl": {"SSLEOFError"},
    "urllib": set(),
    "urllib3": {"TimeoutError", "ProtocolError", "MaxRetryError"},
}
_NO_ROUTE = {errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH}
_BAD_SETUP = {"UnsupportedProtocol", "LocalProtocolError", "SSLCertVerificationError"}
_NEVER_SENT = {"ConnectTimeout", "PoolTimeout", "ConnectionTimeoutError", "ConnectTimeoutError"}
_LONGEST_REASON = 300
_MOST_LINKS = 32


class Remedy(enum.IntEnum):
    """What is done about a fault. Of several in one call, the highest counts."""

    COMPARE = 1  # a refusal that waiting won't mend: it is the config's failure only if others get through
    RETRY = 2  # with backoff, for `retry_for`; after that, as COMPARE
    ABORT = 3  # no config is to blame, and no call can succeed until the user acts


class Fault(NamedTuple):
    """An error that comes from the surroundings, as far as one call can tell."""

    reason: str  # one line, with no secrets
    remedy: Remedy
    status: int | None = None
    retry_after: float | None = None
    is_billed: bool = False  # the service may have billed the attempt


def classify(error: BaseException) -> Fault | None:
    """None if the error is the config's own failure."""
    fault = _find(error, _MOST_LINKS)
    return fault and fault._replace(reason=" ".join(redact(fault.reason, error).split())[:_LONGEST_REASON])


def _find(error: Any, links: int) -> Fault | None:
    if not isinstance(error, BaseException) or not links:
        return None
    if isinstance(error, Retry):
        cause = _find(_wrapped(error), links - 1) or Fault("", Remedy.RETRY)
        after = _seconds(attribute(error, "after"))
        return cause._replace(
            reason=_text(error),
            remedy=Remedy.RETRY,
            retry_after=cause.retry_after if after is None else after,
        )
    if isinstance(error, BaseExceptionGroup):
        return _of_group([_find(member, links - 1) for member in error.exceptions])
    if (status := _status(error)) is not None:
        return _of_status(error, status)
    if _is_lost_connection(error):
        return _of_connection(error)
    is_from_urllib = type(error).__module__ == "urllib.error"
    return _find(attribute(error, "reason") if is_from_urllib else _wrapped(error), links - 1)


def _wrapped(error: BaseException) -> BaseException | None:
    handled, last = error.__context__, error.__traceback__
    if error.__suppress_context__ or handled is None or handled.__traceback__ is None or last is None:
        return error.__cause__
    while last.tb_next is not None:
        last = last.tb_next
    is_on_purpose = last.tb_frame.f_code.co_code[last.tb_lasti] == opcode.opmap["RAISE_VARARGS"]
    return handled if is_on_purpose and handled.__traceback__.tb_frame is last.tb_frame else None


def _of_group(found: list[Fault | None]) -> Fault | None:
    """One fault spoils the call. If a real failure came with it, the next attempt will show that."""
    faults = [fault for fault in found if fault is not None]
    return max(faults, key=lambda f: (f.remedy, f.status == 429, f.retry_after or 0), default=None)


def _of_status(error: BaseException, status: int) -> Fault | None:
    reason = f"HTTP {status}: {_summary(error)}"
    said = f"{reason} {attribute(error, 'response', 'text')}" if status in (400, 429) else ""
    if status in _FORBIDDEN or any(words in said for words in _DEAD_ACCOUNT):
        return Fault(reason, Remedy.ABORT, status)
    if status in (408, 429) or status >= 500:
        return Fault(reason, Remedy.RETRY, status, _retry_after(error))
    return None


def _of_connection(error: BaseException) -> Fault:
    names = {type(link).__name__ for link in chain(error)}
    timed_out = any("Timeout" in name for name in names) and not names & _NEVER_SENT
    return Fault(_summary(error), Remedy.ABORT if names & _BAD_SETUP else Remedy.RETRY, is_billed=timed_out)


def _status(error: BaseException) -> int | None:
    candidates = [attribute(error, "status_code")]
    candidates += (attribute(error, "response", name) for name in ("status_code", "status"))
    if hasattr(type(error), "headers") or "headers" in vars(error):  # alone, these names could mean anything
        candidates.append(attribute(error, "status") or attribute(error, "code"))
    candidates.append(_entry(attribute(error, "response"), "ResponseMetadata", "HTTPStatusCode"))
    if attribute(error, "request") is not None:
        body = attribute(error, "body")
        kinds = _entry(body, "error", "type"), _entry(body, "type"), _entry(body, "code")
        candidates += (_STREAM_ERRORS.get(str(kind)) for kind in kinds)
    return next((int(code) for code in candidates if isinstance(code, int) and 400 <= code < 600), None)


def _is_lost_connection(error: BaseException) -> bool:
    for kind in type(error).__mro__:
        if kind.__name__ in _LOST_CONNECTIONS.get(_package(kind.__module__), ()):
            return True
        if kind.__name__ in ("APIConnectionError", "APITimeoutError"):  # many SDKs share these names
            return True
    if not isinstance(error, OSError):
        return False
    packages = {_package(f.f_globals.get("__name__")) for f, _ in traceback.walk_tb(error.__traceback__)}
    if isinstance(error, TimeoutError | BrokenPipeError):  # objectives have deadlines and pipes of their own
        return error.errno == errno.ETIMEDOUT or not packages.isdisjoint(_LOST_CONNECTIONS)
    is_to_a_child = "multiprocessing" in packages
    return (isinstance(error, ConnectionError) and not is_to_a_child) or error.errno in _NO_ROUTE


def _retry_after(error: BaseException) -> float | None:
    items = attribute(error, "response", "headers", "items") or attribute(error, "headers", "items") or dict
    headers = {str(name).lower(): value for name, value in items()}
    if (milliseconds := _seconds(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    return _seconds(headers.get("retry-after"), _date(headers.get("date")))


def _seconds(delay: Any, now: float | None = None) -> float | None:
    """A date is counted from ``now``, the server's own time, as the two clocks may differ."""
    try:
        seconds = delay.total_seconds() if isinstance(delay, timedelta) else float(delay)
    except (TypeError, ValueError, OverflowError):
        if (date := _date(delay)) is None:
            return None
        seconds = date - (now or time.time())
    return max(0.0, seconds) if math.isfinite(seconds) else None


def _date(text: Any) -> float | None:
    if not isinstance(text, str):
        return None
    from email.utils import parsedate_to_datetime

    try:
        date = parsedate_to_datetime(text)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def _package(module: object) -> str:
    name = str(module).partition(".")[0]
    return name.removesuffix("2")  # the SDKs use httpx2 and httpcore2


def _entry(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {_text(error)}".removesuffix(": ")


def _text(error: BaseException) -> str:
    try:
        return str(error).encode(errors="backslashreplace").decode()
    except Exception:
        return ""
