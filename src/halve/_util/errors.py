"""The errors that halve raises, split by what the caller has to mend, and the checks of arguments."""

import contextlib
import math
import numbers
import reprlib
from datetime import timedelta

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 70


class HalveError(Exception):
    """The root of halve's errors."""


class DefinitionError(HalveError, ValueError, TypeError):
    """An argument is of the wrong kind or out of range. Nothing has been evaluated with it."""


class SpaceError(DefinitionError):
    """A space or a config is malformed. The message starts with the path to the bad entry."""


class UnsupportedSpace(SpaceError):
    """A space from another library uses something that halve cannot express."""


class CheckpointError(HalveError):
    """A checkpoint is damaged, in use, unwritable or from another sweep."""


class SweepAborted(HalveError):
    """The sweep stopped, as going on would have wasted work. Mend the cause, and run it again to resume."""


class Retry(HalveError):
    """Raise it in an objective to have the call made again, with backoff, for up to ``Limits.retry_for``.

    ``after`` is the least wait: seconds, a ``timedelta`` or the text of a ``Retry-After`` header.
    """

    def __init__(
        self, reason: str = "the objective asked for a retry", *, after: float | timedelta | str | None = None
    ) -> None:
        super().__init__(reason)
        self.after = after


def brief(value: object) -> str:
    """A repr that is short and quick, whatever the value's size."""
    try:
        return _BRIEF.repr(value)
    except ValueError:  # an int with more digits than Python will print
        return f"a huge {type(value).__name__}"


def whole_number(name: str, value: object, minimum: int = 1, maximum: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise DefinitionError(f"{name} must be an int, not {brief(value)}")
    number = int(value)
    if number < minimum:
        raise DefinitionError(f"{name} must be at least {minimum:,}, not {brief(number)}")
    if number > maximum:
        raise DefinitionError(f"{name} is over the limit of {maximum:,}")
    return number


def finite_number(name: str, value: object) -> float:
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        with contextlib.suppress(OverflowError):
            if abs(number := float(value)) < 1e308:
                return number
    raise DefinitionError(f"{name} must be a finite number, not {brief(value)}")


def positive_number(name: str, value: object) -> float:
    if isinstance(value, float) and value == math.inf:
        return value
    number = finite_number(name, value)
    if number <= 0:
        raise DefinitionError(f"{name} must be above 0, not {value}")
    return number


class Eliminated(BaseException):
    """Raised by ``trial.report`` to stop a trial at the end of its round.

    It is no ``Exception``, so that it passes ``except Exception``. Save or clean up in a ``finally``.
    """


class Unblock(BaseException):
    """Raised in a coroutine objective that holds the event loop, so that it can't hear a cancellation."""
