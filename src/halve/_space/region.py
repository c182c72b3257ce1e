"""The configs that may be run, where that takes more than branches to say.

A sweep's ``valid`` can only be asked about one config at a time. So valid configs are drawn by rejection, and
counted by going through them. Each has a limit, so that nothing takes long.
"""

import inspect
import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from .._util.errors import DefinitionError, SpaceError, brief
from .._util.redaction import masked
from .._util.text import settings
from .nodes import Numeric
from .secret_options import concealed
from .space import Config, Point, Space

Valid = Callable[[Config], bool]

_MOST_DRAWS = 150_000  # a share of one in 10,000 is missed once in three million times
_MOST_SCANNED = 1_000_000
_MOST_COUNTED = 100_000
_PROBES = 32  # so that a `valid` that fails in one branch does so before anything is spent
_HALVINGS = 12


def region_of(space: Space, valid: Valid | None) -> Region | None:
    """None if the space's branches say it all."""
    if valid is not None and (not callable(valid) or inspect.iscoroutinefunction(valid)):
        raise DefinitionError(f"valid must be a plain function from a config to a bool, not {brief(valid)}")
    return Region(space, valid) if valid is not None or space.forbidden or space.is_conditional else None


class Region:
    """``survey`` must come before any ``draw``. After that it never changes, so runs may share it."""

    def __init__(self, space: Space, valid: Valid | None) -> None:
        self.space = space
        self.valid = valid
        self.points: frozenset[Point] | None = None  # all that it allows, if they were counted
        self._example: Point = ()

    def allows(self, point: Point) -> bool:
        if self.points is not None:
            return point in self.points
        if self.space.forbidden and self.space.is_forbidden(point):
            return False
        if self.valid is None:
            return True
        try:
            verdict: Any = self.valid(self.space.originals(point))
        except Exception as error:
            raise DefinitionError(f"valid raised {brief(error)} for {self._shown(point)}") from error
        return verdict if type(verdict) is bool else self._truth(verdict, point)

    def check(self, point: Point) -> None:
        if self.space.is_forbidden(point):
            raise SpaceError("a forbidden clause rules it out")
        if not self.allows(point):
            raise SpaceError("valid rejects it")

    def survey(self, n_needed: int, known: Sequence[Point]) -> float:
        """The number of configs; infinity if it is plainly over ``n_needed``, or is too large to count.

        ``known`` are some that it allows. If there is none at all, it raises a ``SpaceError``.
        """
        space = self.space
        for point in islice(self._draws(random.Random(0)), _PROBES):
            self.allows(point)
        self._example = known[0] if known else self._find_one()
        if space.size < math.inf and not self._has_more_than(n_needed):
            self.points = self._counted()
        return math.inf if self.points is None else len(self.points)

    def draw(self, rng: random.Random) -> Point:
        """A random point among those that it allows."""
        draws = self._draws(rng)
        found = next(filter(self.allows, islice(draws, _MOST_DRAWS)), None)
        return found or self.approach(self._example, next(draws), rng) or self._example

    def listed(self, points: Iterable[Point]) -> Iterator[Point]:
        """Those that it allows, up to the first stretch of others that is too long to go through."""
        gap = 0
        for point in points:
            gap += 1
            if self.allows(point):
                gap = 0
                yield point
            elif gap > _MOST_SCANNED:
                return

    def approach(self, start: Point, target: Point, rng: random.Random) -> Point | None:
        """An allowed point as near to ``target`` as can be reached from ``start``, if any move is allowed.

        It first takes over each of the target's coordinates that it can, so parameters that no rule concerns
        end up just as they were proposed. The remaining numbers then go up to the boundary together.
        """
        nodes = self.space.nodes
        wanted = [
            next((c for c in pair if c is not None), node.from_unit(rng.random()))
            for node, *pair in zip(nodes, target, start, strict=True)
        ]
        here = [goal if own is None else own for own, goal in zip(start, wanted, strict=True)]
        reached = None

        def move(changes: dict[int, Any]) -> bool:
            nonlocal reached, here
            moved = [changes.get(position, coordinate) for position, coordinate in enumerate(here)]
            if is_allowed := self.allows(point := self.space.settled(moved)):
                reached = point
                here = moved
            return is_allowed

        differing = [position for position in range(len(nodes)) if here[position] != wanted[position]]
        rng.shuffle(differing)
        batches = _halves(differing)
        while batches:
            batch = batches.pop()
            if not move({position: wanted[position] for position in batch}):
                batches += _halves(batch)
        lines = [
            (position, node, node.to_unit(here[position]), node.to_unit(wanted[position]))
            for position in differing
            if isinstance(node := nodes[position], Numeric) and here[position] != wanted[position]
        ]
        share = 0.0
        for halving in range(1, _HALVINGS + 1) if lines else ():
            further = share + 0.5**halving
            units = ((i, node, min(max(a + further * (b - a), 0.0), 1.0)) for i, node, a, b in lines)
            if move({position: node.from_unit(unit) for position, node, unit in units}):
                share = further
        return reached

    def _draws(self, rng: random.Random) -> Iterator[Point]:
        from_units = self.space.from_units
        uniform = rng.random
        while True:
            yield from_units([uniform() for _ in self.space.nodes])

    def _find_one(self) -> Point:
        size = self.space.size
        is_large = size > _MOST_DRAWS
        drawn = islice(self._draws(random.Random(0)), _MOST_DRAWS if is_large else int(size) // 8)
        for point in filter(self.allows, drawn if is_large else chain(drawn, self.space.lattice)):
            return point
        rules = ["valid"] * (self.valid is not None) + ["the forbidden clauses"] * bool(self.space.forbidden)
        if not is_large:
            raise SpaceError(f"no config of the space is allowed by {' and '.join(rules)}")
        raise SpaceError(
            f"none of {_MOST_DRAWS:,} random configs is allowed by {' and '.join(rules)}; "
            "if some are, narrow the ranges until at least one in 10,000 is"
        )

    def _has_more_than(self, count: int) -> bool:
        """Whether a few draws show that."""
        if count >= min(self.space.size, _MOST_COUNTED):
            return False
        drawn = islice(self._draws(random.Random(0)), int(min(self.space.size // 4, _MOST_DRAWS)))
        return len(set(islice(filter(self.allows, drawn), 2 * count + 2))) > count

    def _counted(self) -> frozenset[Point] | None:
        if self.space.size > _MOST_SCANNED and not self.space.is_conditional:
            return None
        rest = iter(self.space.lattice)
        points = frozenset(islice(filter(self.allows, islice(rest, _MOST_SCANNED)), _MOST_COUNTED))
        return points if next(rest, None) is None else None

    def _truth(self, verdict: Any, point: Point) -> bool:
        """A numpy bool or a tensor of one will do. A number won't: 0 means "allowed" to some libraries."""
        if getattr(verdict, "ndim", None) == 0 and type(truth := verdict.item()) is bool:
            return truth
        raise DefinitionError(
            f"valid must return True or False, but gave {brief(verdict)} for {self._shown(point)}"
        )

    def _shown(self, point: Point) -> str:
        return f"the config ({settings(masked(concealed(self.space).flat_labels(point)))[:400]})"


def _halves(items: list[int]) -> list[list[int]]:
    middle = len(items) // 2
    return [items[:middle], items[middle:]] if middle else []


class Listing:
    """The items of an iterator by number, read as far as they are asked for."""

    def __init__(self, points: Iterator[Point]) -> None:
        self._rest = points
        self._read: list[Point] = []

    def get(self, index: int) -> Point | None:
        self._read += islice(self._rest, max(0, index + 1 - len(self._read)))
        return self._read[index] if index < len(self._read) else None
