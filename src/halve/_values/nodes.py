"""The parameters of a parsed space."""

import copy
import math
from functools import cached_property
from typing import Any

from attrs import frozen

from .checks import brief, finite_number
from .errors import DefinitionError, SpaceError
from .literals import identity


@frozen
class Normal:
    """A bell-shaped prior, in the user's units."""

    mean: float
    std: float


@frozen(kw_only=True)
class _Node:
    name: str
    path: str  # such as "model['svm'].C"; unlike the name, it is unique
    parent: int = -1  # the position of the choice that this parameter hangs from, or -1
    option: int = 0  # the parent's option under which it is active
    prior_strength: float = 10.0


@frozen(kw_only=True)
class Numeric(_Node):
    """A range. Its coordinate in a point is the value itself."""

    low: float
    high: float
    log: bool = False
    integer: bool = False
    prior: tuple[float, ...] | Normal | None = None

    @cached_property
    def _scale(self) -> tuple[float, float]:
        # Half a step on each side gives the end values of an integer range their fair share.
        pad = 0.5 if self.integer else 0.0
        low, high = self.low - pad, self.high + pad
        return (math.log(low), math.log(high) - math.log(low)) if self.log else (low, high - low)

    def from_unit(self, unit: float) -> float:
        """The value at ``unit`` in [0, 1] along the range, on its own scale."""
        start, width = self._scale
        value = start + unit * width
        if self.log:
            value = math.exp(value)
        if self.integer:
            value = round(value)
        return self.low if value < self.low else self.high if value > self.high else value

    def to_unit(self, value: float) -> float:
        start, width = self._scale
        return ((math.log(value) if self.log else value) - start) / width

    def coordinate(self, value: Any) -> float:
        try:
            number = finite_number(f"{self.path}: the value", value)
        except DefinitionError as error:
            raise SpaceError(str(error)) from None
        if self.integer:
            if not number.is_integer():
                raise SpaceError(f"{self.path}: {value} is not a whole number")
            number = int(value)
        if not self.low <= number <= self.high:
            raise SpaceError(f"{self.path}: {value} is outside {self.low} to {self.high}")
        return number


@frozen(kw_only=True)
class Categorical(_Node):
    """A choice, a branch or (with one value) a constant. Its coordinate is the option's index."""

    values: tuple[Any, ...]
    labels: tuple[Any, ...] | None = None
    prior: tuple[float, ...] | None = None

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
