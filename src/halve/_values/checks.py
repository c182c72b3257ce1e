"""Argument checks with uniform messages."""

import contextlib
import math
import numbers
import reprlib

from .errors import DefinitionError

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 70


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
