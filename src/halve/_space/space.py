"""A parsed space: its parameters, and the compact points that stand for its configs."""

import copy
import math
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, TypeAlias

from attrs import frozen

from .._util.errors import DefinitionError, SpaceError, brief, finite_number
from .._util.literals import MAX_NESTING, identity

Config: TypeAlias = dict[str, Any]

# One coordinate for each of `Space.nodes`: a number, an option's index, or None if inactive.
Point: TypeAlias = tuple[Any, ...]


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


# With slots, a cached property needs `__getattr__`, which slows down the reading of every attribute.
@frozen(kw_only=True, slots=False)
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
        low = self.low - pad
        high = self.high + pad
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


@frozen(kw_only=True, slots=False)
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


@frozen(slots=False)
class Space:
    """The parameters, depth first, so that each comes after the choice that it hangs from."""

    nodes: tuple[Node, ...]

    def config(self, point: Point) -> Config:
        """The config as the objective gets it: a new dict, with copies of mutable values."""
        return self._decode(point, copy_objects=True)

    def originals(self, point: Point) -> Config:
        """The config with the very objects that the space was given; only containers are copied."""
        return self._decode(point, copy_objects=False)

    def labels(self, point: Point) -> Config:
        """The config with labels in place of labelled objects."""
        return {
            node.name: value if isinstance(node, Numeric) else node.shown[value]
            for node, value in zip(self.nodes, point, strict=True)
            if value is not None
        }

    def encode(self, config: Mapping[str, Any]) -> Point:
        """Check a config, and give its point. Constants may be left out; labels may stand for objects."""
        if not isinstance(config, Mapping):
            raise SpaceError(f"a config must be a dict, not {brief(config)}")
        point: list[Any] = []
        unused = dict(config)
        for node in self.nodes:
            if node.parent >= 0 and point[node.parent] != node.option:
                point.append(None)
            elif isinstance(node, Categorical) and len(node.values) == 1 and node.name not in unused:
                point.append(0)
            elif node.name in unused:
                point.append(node.coordinate(unused.pop(node.name)))
            else:
                raise SpaceError(f"{node.path}: missing from the config")
        if unused:
            raise SpaceError(f"{next(iter(unused))}: not an active parameter of the space")
        return tuple(point)

    def from_units(self, units: Sequence[float]) -> Point:
        """The point at a position in the unit cube, which has one axis for each node."""
        point: list[Any] = []
        for position, parent, option, from_unit in self._scalers:
            point.append(from_unit(units[position]) if parent < 0 or point[parent] == option else None)
        return tuple(point)

    @cached_property
    def _scalers(self) -> list[tuple[int, int, int, Callable[[float], Any]]]:
        return [(i, node.parent, node.option, node.from_unit) for i, node in enumerate(self.nodes)]

    @cached_property
    def children(self) -> Mapping[tuple[int, int], list[int]]:
        """The positions of the nodes under each ``(parent, option)``; the roots are under ``(-1, 0)``."""
        children: dict[tuple[int, int], list[int]] = {}
        for position, node in enumerate(self.nodes):
            children.setdefault((node.parent, node.option), []).append(position)
        return children

    @cached_property
    def size(self) -> float:
        """The number of configs: an int, or infinity if there is a ``Float``."""
        if any(isinstance(node, Numeric) and not node.integer for node in self.nodes):
            return math.inf
        return self._under(-1, 0, self._starts)

    def point_at(self, index: int) -> Point:
        """Config number ``index`` of a finite space. The last parameter changes fastest."""
        point: list[Any] = [None] * len(self.nodes)
        work = [(-1, 0, index)]
        while work:
            parent, option, index = work.pop()
            for position in reversed(self.children.get((parent, option), ())):
                index, rest = divmod(index, self._starts[position][-1])
                node = self.nodes[position]
                if isinstance(node, Numeric):
                    point[position] = node.low + rest
                else:
                    starts = self._starts[position]
                    point[position] = chosen = bisect_right(starts, rest) - 1
                    work.append((position, chosen, rest - starts[chosen]))
        return tuple(point)

    @cached_property
    def _starts(self) -> list[Sequence[int]]:
        """For each node, the number of configs before each of its options, and then in all."""
        starts: list[Sequence[int]] = [()] * len(self.nodes)
        for position, node in reversed(list(enumerate(self.nodes))):
            if isinstance(node, Numeric):
                starts[position] = range(int(node.high - node.low) + 2)
            else:
                sizes = (self._under(position, option, starts) for option in range(len(node.values)))
                starts[position] = list(accumulate(sizes, initial=0))
        return starts

    def _under(self, parent: int, option: int, starts: list[Sequence[int]]) -> int:
        return math.prod(starts[child][-1] for child in self.children.get((parent, option), ()))

    @cached_property
    def _decoders(self) -> list[tuple[int, str, Categorical | None]]:
        return [
            (i, node.name, node if isinstance(node, Categorical) else None)
            for i, node in enumerate(self.nodes)
        ]

    def _decode(self, point: Point, copy_objects: bool) -> Config:
        config = {}
        for position, name, choice in self._decoders:
            if (coordinate := point[position]) is None:
                continue
            if choice is None:
                config[name] = coordinate
            elif coordinate in choice.mutable:
                config[name] = (copy.deepcopy if copy_objects else _copy_containers)(
                    choice.values[coordinate]
                )
            else:
                config[name] = choice.values[coordinate]
        return config


def _copy_containers(value: Any, depth: int = MAX_NESTING) -> Any:
    if depth and type(value) is dict:
        return {key: _copy_containers(member, depth - 1) for key, member in value.items()}
    if depth and type(value) in (list, tuple, set):
        return type(value)(_copy_containers(member, depth - 1) for member in value)
    return value
