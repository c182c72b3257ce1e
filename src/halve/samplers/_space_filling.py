"""The samplers that don't learn."""

from typing import TypeGuard

from attrs import evolve, field, frozen

from .._model.schedules import random_search_configs
from .._space.space import Node, Numeric, Point, Space
from .._util.errors import whole_number
from ._protocol import BuiltIn, Request

_LARGEST_CUBE = 2**16  # in cells; a longer plan gets several, so that none takes long to make


@frozen
class Random(BuiltIn):
    """Draws each parameter uniformly on its scale. Priors are ignored."""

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

    A ``Float`` gets ``points`` values, evenly spaced on its scale, both ends included.
    Trials beyond the grid's end are drawn at random.
    """

    points: int = field(default=5, converter=_points)

    def propose(self, request: Request) -> Point:
        if not request.cache:
            request.cache["grid"] = Space(tuple(map(self._stepped, request.space.nodes)))
        grid: Space = request.cache["grid"]
        if request.index is None or request.attempt:
            # The next point that is free, once initial configs or refills have taken some out of turn.
            free = request.cache.get("free", 0)
            while free < grid.size and self._at(grid, free, request) in request.tried:
                free += 1
            request.cache["free"] = index = free
        else:
            index = request.index
        return self._at(grid, index, request) if index < grid.size else Random().propose(request)

    def _stepped(self, node: Node) -> Node:
        return evolve(node, low=0, high=self.points - 1, integer=True) if _is_float(node) else node

    def _at(self, grid: Space, index: int, request: Request) -> Point:
        return tuple(
            self._step(node, coordinate) if coordinate is not None and _is_float(node) else coordinate
            for node, coordinate in zip(request.space.nodes, grid.point_at(index), strict=True)
        )

    def _step(self, node: Numeric, step: int) -> float:
        if step in (0, self.points - 1):
            return node.high if step else node.low
        value = node.from_unit(step / (self.points - 1))
        tidy = float(f"{value:.12g}")  # 0.001, not 0.0010000000000000002
        return tidy if abs(node.to_unit(tidy) - node.to_unit(value)) < 1e-9 else value


def _is_float(node: Node) -> TypeGuard[Numeric]:
    return isinstance(node, Numeric) and not node.integer
