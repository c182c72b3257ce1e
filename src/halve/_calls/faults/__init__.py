"""Tells a fault of the service from an ordinary failure, without importing any client library.

An error is traced through those that it wraps, as a traceback shows them: its cause, or else its context
unless that is suppressed. The first that is a refusal or a lost connection decides. A context that the
sweep's caller is still handling is no part of the call.

This is only a shortcut: what it doesn't know is an ordinary failure, which must recur before it counts.
"""

import enum
import inspect
import traceback
from typing import NamedTuple

from ..._util.errors import Retry
from ..secrets import attribute, redact
from . import connections, messages, waits
from .inspection import summary, text
from .refusals import Refusal, read_refusal

_ACCOUNT_STATUSES = {401, 402, 407}
_PASSING_STATUSES = {408, 409, 425, 429, *range(500, 600)}
_LASTING_STATUSES = {403, 501, 505}
_LONGEST_REASON = 300


class Remedy(enum.IntEnum):
    """What is done about a fault. Of several in one call, the highest counts."""

    COMPARE = 1  # a refusal that waiting won't mend: it is the config's failure only if others get through
    RETRY = 2  # with backoff, for `retry_for`; after that, as COMPARE
    ABORT = 3  # no config is to blame, and no call can succeed until the user acts


class Fault(NamedTuple):
    """An error that comes from the surroundings, as far as one call can tell."""

    reason: str  # one line, with no secrets
    remedy: Remedy
    status: int | None = None  # as in HTTP, whatever the protocol. Throttling of any kind is 429
    retry_after: float | None = None
    is_billed: bool = False  # the service may have billed the attempt


def classify(error: BaseException) -> Fault | None:
    """None for an ordinary failure."""
    fault = _find(error, set())
    return fault and fault._replace(reason=" ".join(redact(fault.reason, error).split())[:_LONGEST_REASON])


def _find(error: BaseException | None, seen: set[int]) -> Fault | None:
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        if isinstance(error, Retry):
            return _of_retry(error, _find(_wrapped(error), seen))
        if isinstance(error, BaseExceptionGroup):
            return _of_group([_find(member, seen) for member in error.exceptions])
        refusal = read_refusal(error)
        if refusal is not None and ((fault := _of_refusal(error, refusal)) or refusal.status):
            return fault
        if connections.is_lost(error):
            remedy = Remedy.ABORT if connections.is_misconfigured(error) else Remedy.RETRY
            return Fault(summary(error), remedy, is_billed=connections.was_cut_off(error))
        if messages.lacks_key(summary(error)):
            return Fault(summary(error), Remedy.ABORT)
        error = _wrapped(error)
    return None


def _wrapped(error: BaseException) -> BaseException | None:
    if error.__cause__ is not None or error.__suppress_context__:
        return error.__cause__
    handler = attribute(error.__context__, "__traceback__", "tb_frame")
    if handler and any(frame is handler for frame, _ in traceback.walk_stack(inspect.currentframe())):
        return None  # the objective has ended, so a handler that is still running is its caller's
    return error.__context__


def _of_retry(error: Retry, cause: Fault | None) -> Fault:
    """With no fault behind it, the objective most likely had an answer that it could not use."""
    cause = cause or Fault("", Remedy.RETRY, is_billed=True)
    if cause.remedy is Remedy.ABORT and cause.status != 401:  # after a 401, it may have renewed its token
        return cause
    after = waits.seconds(attribute(error, "after"))
    return cause._replace(
        reason=text(error),
        remedy=Remedy.RETRY,
        retry_after=cause.retry_after if after is None else after,
    )


def _of_group(found: list[Fault | None]) -> Fault | None:
    """One fault spoils the call. If a real failure came with it, the next attempt will show that."""
    faults = [fault for fault in found if fault is not None]
    worst = max(faults, key=lambda f: (f.remedy, f.status == 429, f.retry_after or 0), default=None)
    return worst and worst._replace(is_billed=any(fault.is_billed for fault in faults))


def _of_refusal(error: BaseException, refusal: Refusal) -> Fault | None:
    wait = waits.asked_for(refusal)
    status = refusal.status
    if status in _ACCOUNT_STATUSES or messages.blames_account(refusal.message, status, wait is not None):
        remedy: Remedy | None = Remedy.ABORT
    else:
        status = 429 if messages.is_throttling(refusal.message) else status
        remedy = _remedy(status, refusal)
    if remedy is None:
        return None
    if remedy is Remedy.COMPARE and status == 429:
        status = 413  # no pace would help, so the sweep must not slow down
    reason = f"HTTP {refusal.sent_status}: {refusal.message}" if refusal.sent_status else refusal.message
    is_billed = refusal.is_midway or connections.was_cut_off(error)
    return Fault(reason, remedy, status, wait if remedy is Remedy.RETRY else None, is_billed)


def _remedy(status: int | None, refusal: Refusal) -> Remedy | None:
    should_retry = waits.should_retry(refusal)
    if should_retry:
        return Remedy.RETRY
    if status in _LASTING_STATUSES:
        return Remedy.COMPARE
    if status not in _PASSING_STATUSES:
        return None
    return Remedy.COMPARE if should_retry is False or messages.is_lasting(refusal.message) else Remedy.RETRY
