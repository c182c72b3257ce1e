"""How a call ended, in a form that can leave its process."""

import contextlib
import enum
import inspect
import traceback
from typing import Any, NamedTuple

from .._values.errors import DefinitionError
from .._values.outcome import Outcome, read_returned
from .._values.secrets import REDACTED
from .error_text import encodable, error_text
from .faults import Fault, Remedy, classify
from .secrets import chain, printable, redact, redact_metrics, scrubber_for

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Ending(enum.Enum):
    FINAL = enum.auto()  # a score, or a failure that another attempt would only repeat, such as NaN
    FAILED = enum.auto()  # an exception or a crash, which may not recur
    TIMED_OUT = enum.auto()
    DECLINED = enum.auto()  # the call was not made, as no worker is known to be healthy


class Reply(NamedTuple):
    """With a ``fault``, the outcome is no result. ``exception`` never leaves the process that raised it."""

    outcome: Outcome
    ending: Ending = Ending.FINAL
    fault: Fault | None = None
    exception: BaseException | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Reply, (self.outcome, self.ending, self.fault)


def returned(value: Any) -> Reply:
    try:
        outcome = read_returned(value)
    except DefinitionError as error:
        reason = encodable(redact(str(error)))
        return Reply(
            Outcome(None, None, reason), Ending.FINAL, Fault(reason, Remedy.ABORT), DefinitionError(reason)
        )
    if outcome.metrics is not None and not _is_numeric(outcome.metrics):
        outcome = outcome._replace(metrics=_encodable(redact_metrics(outcome.metrics)))
    return Reply(outcome)


def raised(error: BaseException) -> Reply:
    """The reply holds a copy of the error, which may become the cause of an abort."""
    scrubber = scrubber_for(error)
    text = error_text(error, scrubber)
    reply = Reply(Outcome(None, None, text), Ending.FAILED, classify(error), printable(error, scrubber))
    if REDACTED not in text:  # else another call that meets the same error needs them to find the secret
        _release_locals(error)
    return reply


def failed(reason: str, ending: Ending = Ending.FAILED) -> Reply:
    """A failure with no exception, such as a crashed worker."""
    return Reply(Outcome(None, None, reason), ending)


def timed_out(timeout: float | None) -> Reply:
    return failed(f"TimeoutError: the objective timed out after {timeout:g} s", Ending.TIMED_OUT)


def _is_numeric(metrics: dict[str, Any]) -> bool:
    return all(
        type(value) in (float, int) and len(name) < 16 and name.isascii() for name, value in metrics.items()
    )


def _encodable(value: Any) -> Any:
    if type(value) is str:
        return encodable(value)
    if type(value) is dict:
        return {_encodable(name): _encodable(entry) for name, entry in value.items()}
    return type(value)(map(_encodable, value)) if type(value) in (list, tuple, set, frozenset) else value


def _release_locals(error: BaseException) -> None:
    """A frame that holds its own error is in a cycle, which would keep a model alive into the next trial."""
    for link in chain(error):
        for frame, _ in traceback.walk_tb(link.__traceback__):
            if not frame.f_code.co_flags & _RESUMABLE:  # clearing would close a suspended coroutine
                with contextlib.suppress(RuntimeError):  # it is still running
                    frame.clear()
                    _ = frame.f_locals  # before Python 3.13, this drops the copy that reading them made
