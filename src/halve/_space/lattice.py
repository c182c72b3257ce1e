"""The configs of a finite space, counted and in order. The last parameter changes fastest."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, Protocol

from .nodes import Categorical, Node


class Axis(Protocol):
    """The coordinates that one parameter takes."""

    @property
    def count(self) -> int: ...

    def at(self, index: int) -> Any: ...


class Lattice:
    """``size`` and ``point_at`` go by the branches alone, while iteration keeps to conditions too."""

    def __init__(
        self, nodes: Sequence[Node], children: Mapping[tuple[int, int], list[int]], axes: Iterable[Axis]
    ) -> None:
        self._nodes = nodes
        self._children = children
        self._axes = list(axes)

    @cached_property
    def size(self) -> int:
        return self._under(-1, 0, self._starts)

    def point_at(self, index: int) -> tuple[Any, ...]:
        point: list[Any] = [None] * len(self._nodes)
        work = [(-1, 0, index)]
        while work:
            parent, option, index = work.pop()
            for position in reversed(self._children.get((parent, option), ())):
                starts = self._starts[position]
                index, rest = divmod(index, starts[-1])
                if isinstance(starts, range):
                    point[position] = self._axes[position].at(rest)
                else:
                    point[position] = chosen = bisect_right(starts, rest) - 1
                    work.append((position, chosen, rest - starts[chosen]))
        return tuple(point)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        nodes = self._nodes
        axes = self._axes
        lasts = [axis.count - 1 for axis in axes]
        point: list[Any] = [None] * len(nodes)
        indices = [0] * len(nodes)
        moved = -1
        while True:
            for position in range(moved + 1, len(nodes)):
                indices[position] = 0
                point[position] = axes[position].at(0) if nodes[position].is_active(point) else None
            yield tuple(point)
            moved = len(nodes) - 1
            while point[moved] is None or indices[moved] == lasts[moved]:
                moved -= 1
                if moved < 0:
                    return
            indices[moved] += 1
            point[moved] = axes[moved].at(indices[moved])

    @cached_property
    def _starts(self) -> list[Sequence[int]]:
        """For each node, the number of configs before each of its coordinates, and then in all."""
        starts: list[Sequence[int]] = [()] * len(self._nodes)
        for position, node in reversed(list(enumerate(self._nodes))):
            if isinstance(node, Categorical):
                sizes = (self._under(position, option, starts) for option in range(node.count))
                starts[position] = list(accumulate(sizes, initial=0))
            else:
                starts[position] = range(self._axes[position].count + 1)
        return starts

    def _under(self, parent: int, option: int, starts: list[Sequence[int]]) -> int:
        return math.prod(starts[child][-1] for child in self._children.get((parent, option), ()))
