"""A parsed space, and the compact points that stand for its configs."""

import copy
import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, TypeAlias

from attrs import frozen

from .checks import brief
from .errors import SpaceError
from .literals import MAX_NESTING
from .nodes import Categorical, Node, Numeric

Config: TypeAlias = dict[str, Any]

# One coordinate for each of `Space.nodes`: a number, an option's index, or None if inactive.
Point: TypeAlias = tuple[Any, ...]


@frozen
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
        for node, unit in zip(self.nodes, units, strict=True):
            active = node.parent < 0 or point[node.parent] == node.option
            point.append(node.from_unit(unit) if active else None)
        return tuple(point)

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
    def _decoders(self) -> list[tuple[str, tuple[Any, ...] | None, frozenset[int]]]:
        return [
            (node.name, None, frozenset())
            if isinstance(node, Numeric)
            else (node.name, node.values, node.mutable)
            for node in self.nodes
        ]

    def _decode(self, point: Point, copy_objects: bool) -> Config:
        config = {}
        for (name, values, mutable), coordinate in zip(self._decoders, point, strict=True):
            if coordinate is None:
                continue
            value = coordinate if values is None else values[coordinate]
            if mutable and coordinate in mutable:
                value = copy.deepcopy(value) if copy_objects else _copy_containers(value)
            config[name] = value
        return config


def _copy_containers(value: Any, depth: int = MAX_NESTING) -> Any:
    if depth and type(value) is dict:
        return {key: _copy_containers(member, depth - 1) for key, member in value.items()}
    if depth and type(value) in (list, tuple, set):
        return type(value)(_copy_containers(member, depth - 1) for member in value)
    return value
