"""A parsed space: its parameters, and the compact points that stand for its configs."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from attrs import field, frozen

from .._util.errors import SpaceError, brief
from .._util.literals import MAX_NESTING
from .clauses import Clause, holds
from .lattice import Lattice
from .nodes import Categorical as Categorical
from .nodes import Node as Node
from .nodes import Numeric as Numeric
from .nodes import is_constant, is_continuous

type Config = dict[str, Any]

# One coordinate for each of `Space.nodes`: a number, an option's index, or None if inactive.
type Point = tuple[Any, ...]


@frozen(slots=False)
class Space:
    """The parameters, depth first, so that each comes after those that it depends on.

    ``counted`` is the number of configs that conditions, forbidden clauses and a sweep's ``valid`` leave.
    """

    nodes: tuple[Node, ...]
    counted: float | None = field(default=None, kw_only=True, eq=False)

    def config(self, point: Point) -> Config:
        """The config as the objective gets it: a new dict, with copies of mutable values."""
        config = self._decode(point, copy.deepcopy)
        return self._nested(config, point) if self._has_groups else config

    def originals(self, point: Point) -> Config:
        """The config with the very objects that the space was given; only containers are copied."""
        config = self._decode(point, _copy_containers)
        return self._nested(config, point) if self._has_groups else config

    def labels(self, point: Point) -> Config:
        """The config with labels in place of labelled objects."""
        labels = self.flat_labels(point)
        return self._nested(labels, point) if self._has_groups else labels

    def flat(self, point: Point) -> Config:
        """The values of ``originals`` by dotted name."""
        config = self._decode(point, _copy_containers)
        for position, option in self.group_options:
            if point[position] == option:
                del config[self.nodes[position].name]
        return config

    def flat_labels(self, point: Point) -> Config:
        """The labels by dotted name. An option that is a group has its label too, beside its members."""
        return {
            node.name: value if isinstance(node, Numeric) else node.shown[value]
            for node, value in zip(self.nodes, point, strict=True)
            if value is not None
        }

    def encode(self, config: Mapping[str, Any]) -> Point:
        """Check a config, and give its point. Constants may be left out; labels may stand for objects."""
        if not isinstance(config, Mapping):
            raise SpaceError(f"a config must be a dict, not {brief(config)}")
        point: list[Any] = [None] * len(self.nodes)
        self._encode(_Unused(config), -1, 0, point)
        return tuple(point)

    def from_units(self, units: Sequence[float]) -> Point:
        """The point at a position in the unit cube, which has one axis for each node."""
        if self.is_conditional:
            return self.settled(node.draw(unit) for node, unit in zip(self.nodes, units, strict=False))
        point: list[Any] = []
        for position, parent, option, draw in self._scalers:
            point.append(draw(units[position]) if parent < 0 or point[parent] == option else None)
        return tuple(point)

    def settled(self, coordinates: Iterable[Any]) -> Point:
        """The point that has these coordinates, one for each node, wherever they are active."""
        point: list[Any] = []
        for node, coordinate in zip(self.nodes, coordinates, strict=True):
            point.append(coordinate if node.is_active(point) else None)
        return tuple(point)

    def is_settled(self, point: Point) -> bool:
        """Whether it has coordinates for the active parameters, and for no other."""
        return all((point[position] is None) != node.is_active(point) for position, node in self._optional)

    def is_forbidden(self, point: Point) -> bool:
        return holds(self.forbidden, point, self._value)

    @cached_property
    def forbidden(self) -> Clause:
        return tuple(term for node in self.nodes for term in node.forbidden)

    @cached_property
    def is_conditional(self) -> bool:
        """Whether more than its branches decide what is active."""
        return any(node.condition is not None for node in self.nodes)

    @cached_property
    def children(self) -> Mapping[tuple[int, int], list[int]]:
        """The positions of the nodes under each ``(parent, option)``; the roots are under ``(-1, 0)``."""
        children: dict[tuple[int, int], list[int]] = {}
        for position, node in enumerate(self.nodes):
            children.setdefault((node.parent, node.option), []).append(position)
        return children

    @cached_property
    def group_options(self) -> frozenset[tuple[int, int]]:
        """Each ``(position, option)`` that is a group, whose members are then the choice's value."""
        return frozenset(
            (node.parent, node.option)
            for node in self.nodes
            if node.group and node.parent >= 0 and _starts_with(node.group, self.nodes[node.parent].keys)
        )

    @cached_property
    def size(self) -> float:
        """The number of configs: an int, or infinity if there is a ``Float`` without a step.

        Unless they were ``counted``, that includes those that conditions and forbidden clauses rule out.
        """
        if self.counted is not None:
            return self.counted
        return math.inf if any(map(is_continuous, self.nodes)) else self.lattice.size

    @cached_property
    def lattice(self) -> Lattice:
        """The configs of a finite space."""
        return Lattice(self.nodes, self.children, self.nodes)

    def point_at(self, index: int) -> Point:
        """Config number ``index`` of a finite space that has no conditions."""
        return self.lattice.point_at(index)

    @cached_property
    def _scalers(self) -> list[tuple[int, int, int, Callable[[float], Any]]]:
        return [(i, node.parent, node.option, node.draw) for i, node in enumerate(self.nodes)]

    @cached_property
    def _optional(self) -> list[tuple[int, Node]]:
        return [(i, node) for i, node in enumerate(self.nodes) if node.is_optional]

    @cached_property
    def _has_groups(self) -> bool:
        return any(node.group for node in self.nodes)

    @cached_property
    def _decoders(self) -> list[tuple[int, str, Categorical | None]]:
        return [
            (i, node.name, node if isinstance(node, Categorical) else None)
            for i, node in enumerate(self.nodes)
        ]

    @cached_property
    def _places(self) -> list[tuple[int, str, tuple[str, ...], str]]:
        return [(i, node.name, node.group, node.key) for i, node in enumerate(self.nodes)]

    def _value(self, position: int, coordinate: Any) -> Any:
        node = self.nodes[position]
        return node.values[coordinate] if isinstance(node, Categorical) else coordinate

    def _decode(self, point: Point, copied: Callable[[Any], Any]) -> Config:
        config = {}
        for position, name, choice in self._decoders:
            if (coordinate := point[position]) is None:
                continue
            if choice is None:
                config[name] = coordinate
            elif coordinate in choice.mutable:
                config[name] = copied(choice.values[coordinate])
            else:
                config[name] = choice.values[coordinate]
        return config

    def _nested(self, flat: Config, point: Point) -> Config:
        config: Config = {}
        for position, name, group, key in self._places:
            if point[position] is not None and (position, point[position]) not in self.group_options:
                holder = config
                for outer in group:
                    holder = holder.setdefault(outer, {})
                holder[key] = flat[name]
        return config

    def _encode(self, unused: _Unused, parent: int, option: int, point: list[Any]) -> None:
        """Fill in the coordinates below one option, which must use up the config."""
        children = self.children
        work = children[parent, option][::-1]
        while work:
            position = work.pop()
            node = self.nodes[position]
            if node.condition is not None and not node.is_active(point):
                continue
            holder, key = (unused.opened(node.group), node.key) if node.group else (unused, node.name)
            if key in holder:
                value = holder.pop(key)
                try:
                    point[position] = node.coordinate(value)
                except SpaceError as refusal:
                    self._encode_group_option(position, value, point, refusal)
                    continue
            elif is_constant(node):
                point[position] = 0
            else:
                raise SpaceError(f"{node.path}: missing from the config")
            if below := children.get((position, point[position])):
                work += below[::-1]
        if unused and (name := unused.first_left()) is not None:
            raise SpaceError(f"{name}: not an active parameter of the space")

    def _encode_group_option(self, position: int, value: Any, point: list[Any], refusal: SpaceError) -> None:
        """A value that is no plain option may fit one that is a group. The first that it fits is taken."""
        node = self.nodes[position]
        groups = sorted(option for choice, option in self.group_options if choice == position)
        reasons = []
        for option in groups if isinstance(value, Mapping) else ():
            unused = _Unused()
            unused.opened(node.group)[node.key] = value
            attempt = [*point[:position], option, *point[position + 1 :]]
            try:
                self._encode(unused, position, option, attempt)
            except SpaceError as error:
                reasons.append(str(error))
            else:
                point[:] = attempt
                return
        if reasons:
            why = "; ".join(reasons[:3])
            raise SpaceError(f"{node.path}: the dict fits none of its options ({why})") from None
        raise refusal


class _Unused(dict[Any, Any]):
    """What is left of a config, or of one of its groups, as it is encoded."""

    def opened(self, group: tuple[str, ...]) -> _Unused:
        holder = self
        for depth, key in enumerate(group, 1):
            members = holder.get(key, {})
            if not isinstance(members, Mapping):
                raise SpaceError(f"{'.'.join(group[:depth])}: a group must be a dict, not {brief(members)}")
            if not isinstance(members, _Unused):
                holder[key] = _Unused(members)
            holder = holder[key]
        return holder

    def first_left(self) -> str | None:
        for key, value in self.items():
            if not isinstance(value, _Unused):
                return str(key)
            if (inner := value.first_left()) is not None:
                return f"{key}.{inner}"
        return None


def _starts_with(keys: tuple[str, ...], start: tuple[str, ...]) -> bool:
    return keys[: len(start)] == start


def _copy_containers(value: Any, depth: int = MAX_NESTING) -> Any:
    if depth and type(value) is dict:
        return {key: _copy_containers(member, depth - 1) for key, member in value.items()}
    if depth and type(value) in (list, tuple, set):
        return type(value)(_copy_containers(member, depth - 1) for member in value)
    return value
