"""The samplers that don't learn."""

from collections.abc import Callable

from attrs import field, frozen

from .._model.schedules import random_search_configs
from .._space.lattice import Lattice
from .._space.nodes import Numeric
from .._space.region import Listing
from .._space.space import Point
from .._util.errors import whole_number
from ._protocol import BuiltIn, Request

_LARGEST_CUBE = 2**16  # in cells; a longer plan gets several, so that none takes long to make


@frozen
class Random(BuiltIn):
    """Draws each parameter uniformly on its scale, or from its own distribution. Priors are ignored."""

    never_repeats = True

    def propose(self, request: Request) -> Point:
        return request.space.from_units(request.uniforms(len(request.space.nodes)))


@frozen
class LatinHypercube(BuiltIn):
    """Spreads the plan's first-round trials evenly along every parameter."""

    quick = False
    never_repeats = True

    def propose(self, request: Request) -> Point:
        if request.index is None or request.attempt:
            return Random().propose(request)
        dims = len(request.space.nodes)
        horizon = request.horizon
        most = max(1024, _LARGEST_CUBE // dims)
        row = (request.index - horizon.start) % most
        first = request.index - row
        if first not in request.cache:
            request.cache.clear()
            rows = min(most, horizon.stop - first)
            request.cache[first] = random_search_configs(rows, dims, request.seed + (first << 32))
        return request.space.from_units(request.cache[first][row])


def _points(given: int) -> int:
    return whole_number("points", given, 2, 10**6)


@frozen
class Grid(BuiltIn):
    """Goes through every combination in order, the last parameter fastest.

    A ``Float`` without a step gets ``points`` values, evenly spaced on its scale, both ends included.
    Trials beyond the grid's end are drawn at random.
    """

    points: int = field(default=5, converter=_points)

    def propose(self, request: Request) -> Point:
        if not request.cache:
            request.cache["grid"] = self._numbering(request)
        point_at = request.cache["grid"]
        if request.index is None or request.attempt:
            # The next point that is free, once initial configs or refills have taken some out of turn.
            free = request.cache.get("free", 0)
            while (point := point_at(free)) is not None and point in request.tried:
                free += 1
            request.cache["free"] = free
        else:
            point = point_at(request.index)
        return point or Random().propose(request)

    def _numbering(self, request: Request) -> Callable[[int], Point | None]:
        space = request.space
        axes = (_Levels(n, self.points) if isinstance(n, Numeric) and not n.gap else n for n in space.nodes)
        grid = Lattice(space.nodes, space.children, axes)
        if request.region is not None:
            return Listing(request.region.listed(grid)).get
        return lambda index: grid.point_at(index) if index < grid.size else None


@frozen
class _Levels:
    """The values that a grid gives a continuous range."""

    node: Numeric
    count: int

    def at(self, index: int) -> float:
        node = self.node
        if index in (0, self.count - 1):
            return node.ends[bool(index)]
        value = node.from_unit(index / (self.count - 1))
        tidy = float(f"{value:.12g}")  # 0.001, not 0.0010000000000000002
        return tidy if abs(node.to_unit(tidy) - node.to_unit(value)) < 1e-9 else value
