"""The parameters of a parsed space: where each is, which values it has, and its unit scale.

``from_unit`` is the scale on which samplers search, and ``draw`` turns a uniform number into a random
coordinate. They differ only for a parameter that has a distribution of its own.
"""

import copy
import math
from bisect import bisect_right
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from itertools import accumulate
from typing import Any

from attrs import frozen

from .._util.errors import DefinitionError, SpaceError, brief, finite_number
from .._util.literals import identity
from .clauses import Clause, holds
from .distributions import Distribution

STEP_SLACK = 1e-9  # in steps; a number that is this near to one is on it

_TAIL = 1e-4  # of a distribution, on each side. Samplers often try the ends of a scale, so these are left off


@frozen
class Normal:
    """A bell-shaped prior, in the user's units."""

    mean: float
    std: float


@frozen(kw_only=True)
class _Node:
    name: str  # such as "opt.lr", with its groups
    path: str  # such as "model['svm'].C"; unlike the name, it is unique
    parent: int = -1  # the position of the choice that this parameter hangs from, or -1
    option: int = 0  # the parent's option under which it is active
    prior_strength: float = 10.0
    group: tuple[str, ...] = ()  # the keys of the dicts that hold it in a config, outermost first
    condition: Clause | None = None  # on earlier parameters, which must hold too for it to be active
    forbidden: Clause = ()  # on it and earlier parameters

    @property
    def key(self) -> str:
        """Its name within its group."""
        return self.name[sum(map(len, self.group)) + len(self.group) :] if self.group else self.name

    @property
    def keys(self) -> tuple[str, ...]:
        return *self.group, self.key

    @property
    def is_optional(self) -> bool:
        return self.parent >= 0 or self.condition is not None

    @property
    def branch(self) -> tuple[int, int]:
        """A ``(parent, option)`` without which it is never active, be that by its condition."""
        for test in self.condition[0] if self.condition and len(self.condition) == 1 else ():
            if test.operator == "in" and len(test.operand) == 1 and type(test.operand[0]) is int:
                return test.subject, test.operand[0]  # a range's operands are floats
        return self.parent, self.option

    def is_active(self, point: Sequence[Any]) -> bool:
        """``point`` needs only the coordinates of the parameters before this one."""
        if self.parent >= 0 and point[self.parent] != self.option:
            return False
        return self.condition is None or holds(self.condition, point)


# With slots, a cached property needs `__getattr__`, which slows down the reading of every attribute.
@frozen(kw_only=True, slots=False)
class Numeric(_Node):
    """A range. Its coordinate in a point is the value itself. With a ``step``, ``high`` is on one."""

    low: float
    high: float
    log: bool = False
    integer: bool = False
    prior: tuple[float, ...] | Normal | None = None
    step: float | None = None

    @property
    def gap(self) -> float:
        """The distance between its values, which is 0 if it has them all."""
        return self.step or int(self.integer)

    @property
    def ends(self) -> tuple[float, float]:
        """The values at the ends of its unit scale."""
        return self.low, self.high

    @cached_property
    def count(self) -> int:
        """The number of its values, if it has a gap."""
        return round((decimal(self.high) - decimal(self.low)) / decimal(self.gap)) + 1

    @cached_property
    def scale(self) -> tuple[float, float]:
        """The start and width of its unit scale, as logarithms with ``log``."""
        # Half a step on each side gives the end values their fair share.
        pad = self.gap / 2
        high = self.high + pad
        if not self.log:
            return self.low - pad, high - (self.low - pad)
        start = math.log(self.low - min(pad, self.low / 2))
        return start, math.log(high) - start

    def from_unit(self, unit: float) -> float:
        """The value at ``unit`` in [0, 1] along the range, on its own scale."""
        start, width = self.scale
        value = start + unit * width
        if self.log:
            value = math.exp(value)
        if self.step:
            return self.nearest(value)
        if self.integer:
            value = round(value)
        return self.low if value < self.low else self.high if value > self.high else value

    draw = from_unit

    def to_unit(self, value: float) -> float:
        start, width = self.scale
        return ((math.log(value) if self.log else value) - start) / width

    def at(self, index: int) -> float:
        """Value number ``index``, if it has a gap."""
        start, stride, divisor = self._steps
        return start + index * stride if self.integer else (start + index * stride) / divisor

    def nearest(self, value: float) -> float:
        """The one of its values that is nearest to any number."""
        value = min(max(value, self.low), self.high)
        if self.step:
            return self.at(min(round((value - self.low) / self.step), self.count - 1))
        return round(value) if self.integer else float(value)

    @cached_property
    def _steps(self) -> tuple[int, int, int]:
        """The first value and the step, over one divisor. Whole numbers add up without rounding."""
        low = decimal(self.low)
        step = decimal(self.gap)
        if float(low + (self.count - 1) * step) != self.high:  # a step such as 1/3
            step = (decimal(self.high) - low) / (self.count - 1)
        divisor = math.lcm(low.denominator, step.denominator)
        return int(low * divisor), int(step * divisor), divisor

    def coordinate(self, value: Any) -> float:
        is_plain = type(value) is (int if self.integer else float) and not self.step
        if is_plain and self.low <= value <= self.high:
            return value  # type: ignore[no-any-return]
        try:
            number = finite_number(f"{self.path}: the value", value)
        except DefinitionError as error:
            raise SpaceError(str(error)) from None
        if self.integer:
            if not number.is_integer():
                raise SpaceError(f"{self.path}: {value} is not a whole number")
            number = int(value)
        if self.step and abs(self.nearest(number) - number) <= STEP_SLACK * self.step:
            return self.nearest(number)
        if not self.low <= number <= self.high:
            raise SpaceError(f"{self.path}: {value} is outside {self.low} to {self.high}")
        if self.step:
            raise SpaceError(f"{self.path}: {value} is not on a step of {self.step} from {self.low}")
        return number


@frozen(kw_only=True, slots=False)
class Distributed(Numeric):
    """A number with its own distribution. Its unit scale is the quantile, and ``log`` is for charts."""

    distribution: Distribution

    @cached_property
    def ends(self) -> tuple[float, float]:
        return self.from_unit(0.0), self.from_unit(1.0)

    @cached_property
    def _tail(self) -> float:
        return 0.0 if self.distribution.family == "uniform" else _TAIL

    def from_unit(self, unit: float) -> float:
        return self.draw(self._tail + unit * (1 - 2 * self._tail))

    def draw(self, unit: float) -> float:
        return self.nearest(self.distribution.quantile(unit))

    def to_unit(self, value: float) -> float:
        """For a rounded value, the middle of the stretch that gives it."""
        below = self.distribution.share_below
        share = (
            (below(value - self.step / 2) + below(value + self.step / 2)) / 2 if self.step else below(value)
        )
        return (share - self._tail) / (1 - 2 * self._tail)


def decimal(number: float) -> Fraction:
    """The number as it is written: a tenth for 0.1."""
    return Fraction(repr(number))


def is_continuous(node: Node) -> bool:
    return isinstance(node, Numeric) and not node.gap


def is_constant(node: Node) -> bool:
    return isinstance(node, Categorical) and len(node.values) == 1


@frozen(kw_only=True, slots=False)
class Categorical(_Node):
    """A choice, a branch or (with one value) a constant. Its coordinate is the option's index."""

    values: tuple[Any, ...]
    labels: tuple[Any, ...] | None = None
    prior: tuple[float, ...] | None = None
    weighted: bool = False  # whether random draws follow the prior too

    @property
    def count(self) -> int:
        return len(self.values)

    @property
    def shown(self) -> tuple[Any, ...]:
        """The labels, or the values where there are none."""
        return self.labels or self.values

    @cached_property
    def mutable(self) -> frozenset[int]:
        """The options that are handed out as copies, so that no trial can change another's."""
        return frozenset(index for index, value in enumerate(self.values) if _needs_copy(value))

    @cached_property
    def _indices(self) -> tuple[dict[tuple[Any, ...], int], ...]:
        """By value, and by label."""
        return tuple(
            {identity(key): i for i, key in enumerate(keys)} for keys in (self.values, self.labels or ())
        )

    def from_unit(self, unit: float) -> int:
        count = len(self.values)
        return int(unit * count) if unit < 1 else count - 1

    def draw(self, unit: float) -> int:
        if self.weighted:
            return bisect_right(self._cuts, unit)
        count = len(self.values)
        return int(unit * count) if unit < 1 else count - 1

    @cached_property
    def _cuts(self) -> list[float]:
        return list(accumulate(self.prior or ()))[:-1]

    def at(self, index: int) -> int:
        return index

    def coordinate(self, value: Any, label_first: bool = False) -> int:
        """The index of an option, given as its value or its label."""
        key = identity(value)
        for indices in self._indices[:: -1 if label_first else 1]:
            if key in indices:
                return indices[key]
        if type(value) in (int, float):
            for index, option in enumerate(self.values):
                if type(option) in (int, float) and option == value:
                    return index
        raise SpaceError(f"{self.path}: {brief(value)} is not one of {brief(list(self.shown))}")

    def __reduce__(self) -> tuple[Any, ...]:
        # The cached indices hold object addresses, which mean nothing in a copy.
        return _rebuild, ({field.name: getattr(self, field.name) for field in self.__attrs_attrs__},)


Node = Numeric | Categorical


def _rebuild(fields: dict[str, Any]) -> Categorical:
    return Categorical(**fields)


def _needs_copy(value: Any) -> bool:
    if type(value) is object:  # a sentinel is nothing but its identity
        return False
    try:
        return copy.deepcopy(value) is not value
    except Exception:  # it holds a lock or a connection, so it is meant to be shared
        return False
