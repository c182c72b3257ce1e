"""How a call ended, in a form that can leave its process.

An error's text is its traceback, and what a failed subprocess wrote. It is the same on every executor, holds
no secrets, and is bounded. Secrets go before anything is cut, as the half of a key can't be recognised.
"""

import contextlib
import enum
import inspect
import math
import sys
import traceback
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .._model.evaluation import Outcome, Report, read_returned
from .._util.errors import DefinitionError
from .._util.redaction import REDACTED, Scrubber
from .faults import Fault, Remedy, classify
from .secrets import chain, is_ours, redact, redact_metrics, scrubbed_copy, scrubber_for

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

_LONGEST_ERROR = 16_000
_MOST_SUBPROCESSES = 3
_OUTPUT_READ = 100_000  # characters
_OUTPUT_LINES = 20
_OUTPUT_KEPT = 2000


class Ending(enum.Enum):
    FINAL = enum.auto()  # a score, or a failure that another attempt would only repeat, such as NaN
    FAILED = enum.auto()  # an exception or a crash, which may not recur
    TIMED_OUT = enum.auto()
    DECLINED = enum.auto()  # the call was not made, as no worker is known to be healthy


class Progress(NamedTuple):
    """What a call has done through its trial since its last reply."""

    start: int  # the step from which the reports go on
    reports: Sequence[Report]
    has_ended: bool  # by itself, so that it has no more steps
    is_saved: bool  # it was stopped, and can go on from what it saved
    is_seeded: bool


class Reply(NamedTuple):
    """With a ``fault``, the outcome is no result. ``exception`` never leaves the process that raised it."""

    outcome: Outcome
    ending: Ending = Ending.FINAL
    fault: Fault | None = None
    exception: BaseException | None = None
    progress: Progress | None = None
    steps_cost: float | None = None  # of the steps in this reply
    is_mistake: bool = False  # probably the definition's failure, and not the config's

    @property
    def paid(self) -> float | None:
        """What the attempt said that it cost."""
        return self.outcome.cost if self.steps_cost is None else self.steps_cost

    def __reduce__(self) -> tuple[Any, ...]:
        return Reply, (*self[:3], None, *self[4:])


def returned(value: Any, score_name: str = "score") -> Reply:
    if type(value) is float and math.isfinite(value) and score_name == "score":
        return Reply(Outcome(value))
    try:
        outcome = read_returned(value, score_name)
    except DefinitionError as error:
        return misused(str(error))
    if outcome.metrics is not None and not _is_numeric(outcome.metrics):
        outcome = outcome._replace(metrics=_encodable(redact_metrics(outcome.metrics)))
    return Reply(outcome)


def raised(error: BaseException) -> Reply:
    """The reply holds a copy of the error, which may become the cause of an abort."""
    scrubber = scrubber_for(error)
    text = error_text(error, scrubber)
    reply = Reply(Outcome(None, None, text), Ending.FAILED, classify(error), scrubbed_copy(error, scrubber))
    if REDACTED not in text:  # else another call that meets the same error needs them to find the secret
        _release_locals(error)
    return reply


def failed(reason: str, ending: Ending = Ending.FAILED) -> Reply:
    """A failure with no exception, such as a crashed worker."""
    return Reply(Outcome(None, None, reason), ending)


def misused(problem: str) -> Reply:
    """The objective has broken a rule, as every other call would. That aborts the sweep."""
    reason = encodable(redact(problem))
    return Reply(
        Outcome(None, None, reason), Ending.FINAL, Fault(reason, Remedy.ABORT), DefinitionError(reason)
    )


def no_score(reason: str) -> Reply:
    """It came to no score, as with a wrong flag. A few of these, and no success, abort the sweep."""
    return Reply(Outcome(None, None, encodable(reason)), is_mistake=True)


def unworkable(reason: str) -> Reply:
    """The call can't be made at all. That aborts the sweep, and counts against no config."""
    return failed(reason)._replace(fault=Fault(reason, Remedy.ABORT))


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


def error_text(error: BaseException, scrubber: Scrubber) -> str:
    frames = error.__traceback__
    while frames is not None and is_ours(frames.tb_frame):
        frames = frames.tb_next
    report = traceback.TracebackException(type(error), error, frames, compact=True)
    if outputs := list(_outputs(error, scrubber))[:_MOST_SUBPROCESSES]:
        # As notes they follow the exception's line, inside the margins of a group too.
        notes = report.__notes__
        report.__notes__ = [*(notes if isinstance(notes, list) else ()), *outputs]
    text = encodable(scrubber.without_secrets("".join(report.format())))
    if len(text) > _LONGEST_ERROR:
        text = f"{text[: _LONGEST_ERROR // 2]}\n[...]\n{text[-_LONGEST_ERROR // 2 :]}"
    return text


def encodable(text: str) -> str:
    """Without lone surrogates, which JSON can't hold."""
    return text.encode(errors="backslashreplace").decode()


def _outputs(error: BaseException, scrubber: Scrubber) -> Iterator[str]:
    subprocess = sys.modules.get("subprocess")
    for link in chain(error) if subprocess else ():
        if subprocess and isinstance(link, subprocess.CalledProcessError | subprocess.TimeoutExpired):
            stream = "stdout" if getattr(link, "stderr", None) is None else "stderr"
            output = getattr(link, "output" if stream == "stdout" else "stderr", None)
            if isinstance(output, bytes | str) and (lines := quoted_output(stream, output, scrubber)):
                yield "\n".join(lines)


def quoted_output(stream: str, output: bytes | str, scrubber: Scrubber) -> list[str]:
    """Its last lines. The prefix keeps a child's traceback from passing for the objective's."""
    end = output[-_OUTPUT_READ:]
    text = scrubber.without_secrets(end.decode(errors="replace") if isinstance(end, bytes) else end)
    # A progress bar redraws its line after a carriage return.
    lines = [line.rstrip().rpartition("\r")[2] for line in text.split("\n") if line.strip()]
    return [f"{stream}> {line}" for line in "\n".join(lines[-_OUTPUT_LINES:])[-_OUTPUT_KEPT:].splitlines()]
