"""Points as rows of numbers that a model can measure distances between."""

import math
from collections.abc import Sequence
from typing import Any, TypeGuard

import numpy as np

from ..._space.clauses import Clause
from ..._space.nodes import Categorical, Distributed, Node, Numeric, is_constant
from ..._space.space import Point, Space
from .linalg import Array

_WIDEST_CODE = 24  # a choice with more options than this gets random codes instead of one column each
_OVERHANG = 1.0  # how far outside the range, in widths, an earlier sweep's value may be placed


class Encoding:
    """A *row* has a position in [0, 1] on each axis, or NaN where the parameter is inactive.

    Constants have no axis. Equal parameters under different branches share one, and so share what is learned.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        self.axes: list[Node] = []
        self.axis_of: list[int] = []  # for each node; -1 for a constant
        known: dict[tuple[Any, ...], int] = {}
        for node in space.nodes:
            if is_constant(node):
                self.axis_of.append(-1)
                continue
            self.axis_of.append(known.setdefault(_likeness(node), len(self.axes)))
            if len(known) > len(self.axes):
                self.axes.append(node)
        parents = {self.axis_of[node.parent] for node in space.nodes if node.parent >= 0} - {-1}
        self.branching = sorted(parents)
        orders = [None if axis in parents else _order(node) for axis, node in enumerate(self.axes)]
        self.ordered = np.array(
            [isinstance(n, Numeric) or bool(o) for n, o in zip(self.axes, orders, strict=True)]
        )
        self.cells = np.array([_cells(node) for node in self.axes])
        self._options = [
            () if isinstance(node, Numeric) else order or range(len(node.values))
            for node, order in zip(self.axes, orders, strict=True)
        ]
        self._cell_of = [{option: cell for cell, option in enumerate(options)} for options in self._options]
        self._codes = {int(axis): _codes(int(self.cells[axis])) for axis in np.flatnonzero(~self.ordered)}
        widths = [np.full(codes.shape[1], axis) for axis, codes in self._codes.items()]
        self.axis_of_feature = np.concatenate([np.flatnonzero(self.ordered), *widths])
        self._uneven = [(axis, node) for axis, node in enumerate(self.axes) if _has_uneven_cells(node)]
        self._even = np.isfinite(self.cells)
        self._even[[axis for axis, _ in self._uneven]] = False

    def row(self, point: Point) -> list[float]:
        row = [math.nan] * len(self.axes)
        for axis, coordinate in zip(self.axis_of, point, strict=True):
            if axis >= 0 and coordinate is not None:
                row[axis] = self.unit(axis, coordinate)
        return row

    def rows(self, points: Sequence[Point]) -> Array:
        return np.array([self.row(point) for point in points]).reshape(len(points), len(self.axes))

    def unit(self, axis: int, coordinate: Any) -> float:
        node = self.axes[axis]
        if isinstance(node, Categorical):
            return (self._cell_of[axis][coordinate] + 0.5) / len(node.values)
        if node.log and coordinate <= 0:
            return -_OVERHANG
        return min(max(node.to_unit(coordinate), -_OVERHANG), 1 + _OVERHANG)

    def point(self, row: Sequence[float]) -> Point:
        """The point of a row. An active axis that is NaN counts as its middle."""
        point: list[Any] = []
        for node, axis in zip(self.space.nodes, self.axis_of, strict=True):
            if not node.is_active(point):
                point.append(None)
            elif axis < 0:
                point.append(0)
            else:
                unit = row[axis]
                point.append(self._coordinate(axis, unit if unit == unit else 0.5))
        return tuple(point)

    def _coordinate(self, axis: int, unit: float) -> Any:
        node = self.axes[axis]
        if isinstance(node, Categorical):
            return self._options[axis][node.from_unit(unit)]
        return node.from_unit(unit) if 0 < unit < 1 else node.ends[unit > 0]

    def settle(self, units: Array) -> Array:
        """The rows of the configs nearest to arbitrary positions."""
        rows = np.clip(units, 0.0, 1.0)
        if self._even.any():
            cells = self.cells[self._even]
            rows[:, self._even] = (np.minimum(np.floor(rows[:, self._even] * cells), cells - 1) + 0.5) / cells
        for axis, node in self._uneven:
            rows[:, axis] = _centred(node, rows[:, axis])
        if self.branching or self.space.is_conditional:
            rows[~self._active(rows)] = np.nan
        return rows

    def features(self, rows: Array) -> Array:
        """Coordinates in which any two options of an unordered choice are equally far apart."""
        numbers = rows[:, self.ordered] - 0.5
        numbers[np.isnan(numbers)] = 0.0
        columns = [numbers]
        for axis, codes in self._codes.items():
            columns.append(codes[(np.fmin(rows[:, axis], 1.0) * (len(codes) - 1)).astype(int)])
        return np.concatenate(columns, axis=1) if self._codes else numbers

    def _active(self, rows: Array) -> Array:
        active = np.zeros(rows.shape, bool)
        reached: dict[int, Array] = {}
        seen: dict[int, tuple[list[Any], Array]] = {}
        for (parent, option), children in self.space.children.items():  # parents come first
            here = reached[parent] if parent >= 0 else np.ones(len(rows), bool)
            if parent >= 0 and (axis := self.axis_of[parent]) >= 0:
                here = here & ((rows[:, axis] * self.cells[axis]).astype(int) == option)
            for child in children:
                condition = self.space.nodes[child].condition
                reached[child] = (
                    here if condition is None else here & self._holds(condition, rows, reached, seen)
                )
                if self.axis_of[child] >= 0:
                    active[:, self.axis_of[child]] |= reached[child]
        return active

    def _holds(
        self, clause: Clause, rows: Array, reached: dict[int, Array], seen: dict[int, tuple[list[Any], Array]]
    ) -> Array:
        """``seen`` keeps each tested parameter's distinct coordinates, and which of them each row has."""
        holds = np.zeros(len(rows), bool)
        for term in clause:
            passes = np.ones(len(rows), bool)
            for test in term:
                if test.subject not in seen:
                    seen[test.subject] = self._distinct(test.subject, rows, reached[test.subject])
                coordinates, which = seen[test.subject]
                passes &= np.array([test.passes(coordinate) for coordinate in coordinates])[which]
            holds |= passes
        return holds

    def _distinct(self, position: int, rows: Array, active: Array) -> tuple[list[Any], Array]:
        if (axis := self.axis_of[position]) < 0:
            return [None, 0], active.astype(int)
        units, which = np.unique(rows[:, axis], return_inverse=True)
        return [None, *(self._coordinate(axis, unit) for unit in units.tolist())], (which + 1) * active


def _likeness(node: Node) -> tuple[Any, ...]:
    if isinstance(node, Numeric):
        shape = node.distribution if isinstance(node, Distributed) else node.prior
        return node.name, node.low, node.high, node.log, node.integer, node.step, shape
    if all(type(value) in (bool, int, float, str, type(None)) for value in node.shown):
        return node.name, tuple(map(repr, node.shown)), node.prior
    return (node.path,)


def _order(node: Node) -> list[int] | None:
    """The options by size, if they are numbers. One other value, such as None for "no limit", goes last."""
    if isinstance(node, Numeric):
        return None
    numbers = [i for i, value in enumerate(node.values) if type(value) in (int, float) and value == value]
    others = sorted(set(range(len(node.values))) - set(numbers))
    if len(numbers) < 3 or len(others) > 1:
        return None
    return sorted(numbers, key=node.values.__getitem__) + others


def _cells(node: Node) -> float:
    if isinstance(node, Categorical):
        return float(len(node.values))
    low, high = node.ends
    steps = (high - low) / node.gap if node.gap else math.inf
    return float(round(steps) + 1) if steps < 2**39 else math.inf


def _has_uneven_cells(node: Node) -> TypeGuard[Numeric]:
    if isinstance(node, Distributed):
        return bool(node.step)
    return isinstance(node, Numeric) and node.log and node.high < 2**40 * node.gap


def _centred(node: Numeric, units: Array) -> Array:
    """The positions of the values that ``units`` stand for."""
    if node.step:
        return np.array([node.to_unit(node.from_unit(unit)) for unit in units.tolist()])
    start = math.log(node.low - 0.5)
    width = math.log((node.high + 0.5) / (node.low - 0.5))
    values = np.rint(np.exp(start + units * width))
    return (np.log(np.minimum(np.maximum(values, node.low), node.high)) - start) / width


def _codes(options: int) -> Array:
    """A row for each option, about 1 apart, and a last row for "inactive"."""
    if options <= _WIDEST_CODE:
        codes = np.eye(options) * math.sqrt(0.5)
    else:
        codes = np.random.default_rng(0).normal(0, math.sqrt(0.5 / _WIDEST_CODE), (options, _WIDEST_CODE))
    return np.vstack([codes, codes.mean(axis=0)])
