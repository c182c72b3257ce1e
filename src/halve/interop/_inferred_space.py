"""A space for configs that came without one."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from .._values.literals import identity
from .._values.nodes import Categorical, Node, Numeric
from .._values.space import Point, Space

_EVIDENT = 3.0  # in log likelihood: odds of 20 to 1


def inferred_space(configs: Sequence[Mapping[str, Any]]) -> Space:
    """A flat space that spans the values seen."""
    seen: dict[str, list[Any]] = {}
    for config in configs:
        for name, value in config.items():
            seen.setdefault(name, []).append(value)
    return Space(tuple(_node(name, values) for name, values in seen.items()))


def point_of(config: Mapping[str, Any], space: Space) -> Point:
    """None stands for a parameter that the config lacks."""

    def coordinate(node: Node) -> Any:
        return config[node.name] if isinstance(node, Numeric) else node.coordinate(config[node.name])

    return tuple(coordinate(node) if node.name in config else None for node in space.nodes)


def _node(name: str, values: list[Any]) -> Node:
    distinct = list({identity(value): value for value in values}.values())
    if all(type(value) in (int, float) and abs(value) < 2**53 for value in distinct):
        distinct.sort()
        low, high, integer = distinct[0], distinct[-1], all(type(value) is int for value in distinct)
        # Numbers that keep coming back, with gaps between them, were picked from a list.
        gapless = integer and all(b - a == 1 for a, b in pairwise(distinct))
        if low < high and (gapless or len(values) < 3 * len(distinct)):
            log = _looks_logarithmic(values, low, high)
            return Numeric(name=name, path=name, low=low, high=high, integer=integer, log=log)
    return Categorical(name=name, path=name, values=tuple(distinct))


def _looks_logarithmic(values: list[float], low: float, high: float) -> bool:
    """Whether the values span a decade, and are far likelier as log-uniform draws than as uniform ones."""
    if low <= 0 or high < 10 * low:
        return False
    stretch = math.log(high - low) - math.log(math.log(high) - math.log(low))
    return sum(stretch - math.log(value) for value in values) > _EVIDENT
