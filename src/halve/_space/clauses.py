"""Tests on parameters, which say when another is active, and which configs are forbidden.

As written, a test names its parameters and has values for operands. Once parsed, it has their positions and
coordinates, and an option is always tested with ``in`` or ``not in``, so that no stored test holds a value.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from attrs import frozen

type Operator = Literal["in", "not in", "==", "<", "<=", ">", ">="]

OPERATORS: dict[Operator, Callable[[Any, Any], bool]] = {
    "in": lambda value, values: value in values,
    "not in": lambda value, values: value not in values,
    "==": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Test(NamedTuple):
    """``subject`` against ``operand``, or against the parameter ``other``."""

    subject: Any
    operator: Operator
    operand: Any = None
    other: Any = None

    def passes(self, coordinate: Any) -> bool:
        """An inactive parameter is in nothing, and passes no other test."""
        if coordinate is None:
            return self.operator == "not in"
        return OPERATORS[self.operator](coordinate, self.operand)


# It holds if all the tests of any one of its terms pass.
type Clause = tuple[tuple[Test, ...], ...]


def holds(clause: Clause, point: Sequence[Any], value_of: Callable[[int, Any], Any] | None = None) -> bool:
    """``value_of`` takes a position and a coordinate. Only tests between two parameters need it."""
    for term in clause:
        for test in term:
            if test.other is None:
                if not test.passes(point[test.subject]):
                    break
            elif value_of is None or not _relates(test, point, value_of):
                break
        else:
            return True
    return False


def _relates(test: Test, point: Sequence[Any], value_of: Callable[[int, Any], Any]) -> bool:
    values = [value_of(side, point[side]) for side in (test.subject, test.other) if point[side] is not None]
    return len(values) == 2 and OPERATORS[test.operator](*values)


def subjects(clause: Clause) -> Iterator[Any]:
    """The parameters that it tests, perhaps with repeats."""
    for term in clause:
        for test in term:
            yield from (test.subject,) if test.other is None else (test.subject, test.other)


@frozen
class Constrained:
    """A parameter that is active only if ``condition`` holds. A config that meets ``forbidden`` is never run.

    The clauses name earlier entries of the same dict. ``forbidden`` may also name this one.
    """

    parameter: Any
    condition: Clause | None = None
    forbidden: Clause = ()
