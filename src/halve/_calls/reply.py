"""How a call ended, in a form that can leave its process."""

import enum
import traceback
from pathlib import Path
from typing import Any, NamedTuple

from .._values.errors import DefinitionError
from .._values.outcome import Outcome, read_returned
from .._values.secrets import REDACTED, is_named_secret
from .faults import Fault, Remedy, classify
from .secrets import chain, printable, redact

_LONGEST_ERROR = 16_000
_PACKAGE = str(Path(__file__).parent.parent / "_")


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
        reason = _safe(str(error))
        return Reply(
            Outcome(None, None, reason), Ending.FINAL, Fault(reason, Remedy.ABORT), DefinitionError(reason)
        )
    return Reply(outcome if outcome.metrics is None else outcome._replace(metrics=_safe(outcome.metrics)))


def raised(error: BaseException) -> Reply:
    frames = error.__traceback__
    while frames is not None and frames.tb_frame.f_code.co_filename.startswith(_PACKAGE):
        frames = frames.tb_next  # without our frames, the text is the same on every executor
    text = _safe("".join(traceback.format_exception(error.with_traceback(frames))), error)
    cause = printable(error) if REDACTED in text else error
    if len(text) > _LONGEST_ERROR:
        text = f"{text[: _LONGEST_ERROR // 2]}\n[...]\n{text[-_LONGEST_ERROR // 2 :]}"
    fault = classify(error)
    _release_locals(error)
    return Reply(Outcome(None, None, text), Ending.FAILED, fault, cause)


def failed(reason: str, ending: Ending = Ending.FAILED) -> Reply:
    """A failure with no exception, such as a crashed worker."""
    return Reply(Outcome(None, None, reason), ending)


def timed_out(timeout: float | None) -> Reply:
    return failed(f"TimeoutError: the objective timed out after {timeout:g} s", Ending.TIMED_OUT)


def _safe(value: Any, error: BaseException | None = None) -> Any:
    """The value with no secrets in its strings, and no lone surrogates, which JSON can't hold."""
    if type(value) is str:
        return redact(value, error).encode(errors="backslashreplace").decode()
    if type(value) is dict:
        return {
            _safe_name(name): REDACTED
            if type(entry) is str and is_named_secret(name, entry)
            else _safe(entry)
            for name, entry in value.items()
        }
    return type(value)(map(_safe, value)) if type(value) in (list, tuple, set, frozenset) else value


def _safe_name(name: Any) -> Any:
    return name if type(name) is str and name.isidentifier() else _safe(name)


def _release_locals(error: BaseException) -> None:
    """The exception may become the cause of an abort. It must not keep a trial's model alive until then."""
    for link in chain(error):
        link.__traceback__ = None  # clearing its frames instead would close the user's suspended coroutines
        if isinstance(link, AttributeError):
            link.obj = None
