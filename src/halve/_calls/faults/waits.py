"""Reads whether a service wants a request made again, and how long it asks the client to wait.

Headers and trailers go first, then ``google.rpc.RetryInfo``, then the message, which is all that an error in
the middle of a stream has. A hint that can't be read is no hint.
"""

import math
import re
import time
from collections.abc import Iterator
from datetime import UTC, timedelta
from typing import Any

from .refusals import Refusal

_PUSHBACK = "grpc-retry-pushback-ms"
_IN_MILLISECONDS = ("retry-after-ms", "x-ms-retry-after-ms", "x-amz-retry-after", _PUSHBACK)
_UNITS = {"ms": 0.001, "millisecond": 0.001, "s": 1, "sec": 1, "second": 1}
_UNITS |= {"m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_AMOUNT = rf"(\d{{1,12}}(?:\.\d+)?) ?({'|'.join(_UNITS)})s?(?![a-z])"
# As protobuf encodes an Any that holds one: each tag, then a length or a varint.
_VARINT = rb"([\x80-\xff]{0,9}[\x00-\x7f])"
_RETRY_INFO = rb"(?s)google\.rpc\.RetryInfo\x12.\x0a[^\x00](?:\x08%b)?(?:\x10%b)?" % (_VARINT, _VARINT)


def should_retry(refusal: Refusal) -> bool | None:
    """None if the service doesn't say. In gRPC, a pushback that is no wait means no."""
    if _PUSHBACK in refusal.headers and not str(refusal.headers[_PUSHBACK]).isdigit():
        return False
    return {"true": True, "false": False}.get(str(refusal.headers.get("x-should-retry")))


def asked_for(refusal: Refusal) -> float | None:
    return next((wait for wait in _hints(refusal) if wait is not None), None)


def seconds(delay: Any, now: float | None = None) -> float | None:
    """A date is counted from ``now``, the server's own time, as the two clocks may differ."""
    try:
        wait = delay.total_seconds() if isinstance(delay, timedelta) else float(delay)
    except TypeError, ValueError, OverflowError:
        if (date := _date(delay)) is None:
            return None
        wait = date - (now or time.time())
    return max(0.0, wait) if math.isfinite(wait) else None


def _hints(refusal: Refusal) -> Iterator[float | None]:
    headers = refusal.headers
    for name in _IN_MILLISECONDS:
        milliseconds = seconds(headers.get(name))
        yield milliseconds and milliseconds / 1000
    yield seconds(headers.get("retry-after"), _date(headers.get("date")))
    if found := re.search(r";\s*r=0\s*;\s*t=(\d+)", str(headers.get("ratelimit"))):  # none remain
        yield seconds(found[1])
    details = headers.get("grpc-status-details-bin")
    if isinstance(details, bytes) and (encoded := re.search(_RETRY_INFO, details)):
        yield _varint(encoded[1]) + _varint(encoded[2]) / 1e9
    said = refusal.whole_text.lower()
    if found := re.search(r"retry_delay \{\s*(?:seconds: (\d{1,12}))?\s*(?:nanos: (\d{1,9}))?", said):
        yield int(found[1] or 0) + int(found[2] or 0) / 1e9
    for opening in (r"retry_?delay\W+", r"(?:retry|try again|resets?) (?:in|after) "):
        if found := re.search(rf"{opening}((?:{_AMOUNT} ?)+)", said):
            yield sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_AMOUNT, found[1]))


def _varint(encoded: bytes | None) -> int:
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(encoded or b""))


def _date(text: Any) -> float | None:
    if not isinstance(text, str):
        return None
    from email.utils import parsedate_to_datetime

    try:
        date = parsedate_to_datetime(text)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    except ValueError, OverflowError:
        return None
