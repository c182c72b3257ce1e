"""To and from ConfigSpace."""

import math
from collections.abc import Iterable
from itertools import count, pairwise
from typing import Any

from attrs import evolve

from .._space.configspace import entries_of, is_configspace
from .._space.nodes import Categorical, Distributed, Node, Numeric
from .._space.parser import MAX_PARAMETERS, parse_space
from .._space.space import Space
from .._util.errors import SpaceError, UnsupportedSpace, brief
from .._util.literals import identity

_MAX_DEPTH = 12  # the time that ConfigSpace takes to build a space multiplies with each level
_MOST_STEPS = 10_000


def from_configspace(space: Any, drop: Iterable[str] = ()) -> dict[str, Any]:
    """A ``ConfigurationSpace`` as a dict of ``Float``, ``Int``, ``Choice`` and ``Branch``.

    ``drop`` names parameters to leave out, with the conditions and forbidden clauses that name them.
    What those can't express, such as a forbidden clause, is kept in entries of other kinds.
    """
    if not is_configspace(space):
        raise SpaceError(f"from_configspace takes a ConfigurationSpace, not {brief(space)}")
    if not isinstance(drop, Iterable):
        raise SpaceError(f"drop must be a name or a list of names, not {brief(drop)}")
    dropped = dict.fromkeys([drop] if isinstance(drop, str) else drop)
    for name in dropped:
        if name not in space:
            raise SpaceError(f"{name}: it is in drop, but the space has only {brief(list(space))}")
    return entries_of(space, dropped, MAX_PARAMETERS)


def to_configspace(space: Any, name: str = "halve", seed: int | None = None) -> tuple[Any, dict[str, str]]:
    """A ``ConfigurationSpace``, and a dict from its parameters' names to those of ``space``.

    ConfigSpace needs unique names, so a name that is defined anew in another branch becomes
    ``parent:option:name``. Labels stand for labelled objects, and dotted names for groups.
    """
    try:
        import ConfigSpace
    except ImportError as error:
        raise ImportError("to_configspace needs ConfigSpace: pip install 'halve[configspace]'") from error

    exporter = _Exporter(parse_space(space), ConfigSpace)
    for position in exporter.space.children[-1, 0]:
        exporter.add(position, "", depth=0)
    exported = ConfigSpace.ConfigurationSpace(name=name, seed=seed)
    exported.add(exporter.parts)
    return exported, exporter.names


class _Exporter:
    def __init__(self, space: Space, library: Any) -> None:
        self.space = space
        self._library = library
        self.parts: list[Any] = []
        self.names: dict[str, str] = {}
        self._reserved = {node.name for node in space.nodes}
        self._shapes = _shapes(space)

    def add(self, position: int, prefix: str, depth: int) -> Any:
        """Add a parameter with all below it. One that is the same in several branches is added once."""
        node = self.space.nodes[position]
        if depth > _MAX_DEPTH:
            raise UnsupportedSpace(
                f"{node.path}: the limit for ConfigSpace is {_MAX_DEPTH} levels of branches"
            )
        parameter = self._parameter(node, self._unique(node.name, prefix))
        self.parts.append(parameter)
        same: dict[int, list[tuple[int, Any]]] = {}
        for option, value in enumerate(node.shown if isinstance(node, Categorical) else ()):
            for child in self.space.children.get((position, option), ()):
                same.setdefault(self._shapes[child], []).append((child, value))
        for (first, value), *others in same.values():
            child = self.add(first, f"{parameter.name}:{value}:", depth + 1)
            if others:
                self.parts.append(
                    self._library.InCondition(child, parameter, [value, *(v for _, v in others)])
                )
            else:
                self.parts.append(self._library.EqualsCondition(child, parameter, value))
        return parameter

    def _unique(self, name: str, prefix: str) -> str:
        unique = name
        if name in self.names:
            candidates = (prefix + name + (f"_{number}" if number > 1 else "") for number in count(1))
            unique = next(
                free for free in candidates if free not in self.names and free not in self._reserved
            )
        self.names[unique] = name
        return unique

    def _parameter(self, node: Node, name: str) -> Any:
        if node.condition is not None or node.forbidden or isinstance(node, Distributed):
            raise UnsupportedSpace(
                f"{node.path}: a distribution, a forbidden clause or a condition that is no branch "
                "is not converted back; keep the space that it came from"
            )
        try:
            return self._range(node, name) if isinstance(node, Numeric) else self._choice(node, name)
        except (ValueError, TypeError) as error:
            raise UnsupportedSpace(f"{node.path}: ConfigSpace can't hold it: {error}") from error

    def _range(self, node: Numeric, name: str) -> Any:
        if node.step:
            if node.count > _MOST_STEPS:
                raise ValueError(f"it has no steps, and {node.count:,} values are too many to list")
            return self._library.OrdinalHyperparameter(name, [node.at(i) for i in range(node.count)])
        kind = self._library.Integer if node.integer else self._library.Float
        made = kind(name, (node.low, node.high), log=node.log)
        slack = 0 if node.log else 1e-6 * (node.high - node.low)
        for theirs, ours in ((made.lower, node.low), (made.upper, node.high)):
            if not math.isclose(theirs, ours, rel_tol=1e-3, abs_tol=slack):
                raise ValueError(f"it rounds the bound {ours} to {theirs}")
        return made

    def _choice(self, node: Categorical, name: str) -> Any:
        options = node.shown
        if len(options) == 1:
            return self._library.Constant(name, options[0])
        numbers = len(options) > 2 and all(type(option) in (int, float) for option in options)
        if numbers and node.prior is None and all(a < b for a, b in pairwise(options)):
            return self._library.OrdinalHyperparameter(name, options)
        # A weight of 0 would take away an option that a prior only discourages.
        weights = node.prior and [max(share, 1e-12) for share in node.prior]
        return self._library.CategoricalHyperparameter(name, options, weights=weights)


def _shapes(space: Space) -> list[int]:
    """A number for each node, shared by those that have the same name, definition and branches."""
    shapes = [0] * len(space.nodes)
    known = dict[Any, int]()
    for position, node in reversed(list(enumerate(space.nodes))):
        shape: Any
        if isinstance(node, Numeric):
            shape = evolve(node, path="", parent=-1, option=0)
        else:
            below = (space.children.get((position, option), ()) for option in range(len(node.values)))
            branches = tuple(tuple(shapes[child] for child in children) for children in below)
            shape = node.name, tuple(map(identity, node.shown)), node.prior, branches
        shapes[position] = known.setdefault(shape, len(known))
    return shapes
