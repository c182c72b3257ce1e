"""Small moves from the best config so far.

Drawing every parameter afresh finds a good region quickly, but then stalls: the kernels shrink before the
optimum is reached, and a gain in one parameter is lost among the changes in the rest.
"""

from collections.abc import Sequence
from typing import Any

from ..._space.space import Point
from .learners import Archive, OptionRanks
from .model import BudgetModel

_ONWARD = 0.15
_TO_CENTRE = 0.2
_JUMP = 0.15  # the shares of the moves; the rest are steps
_LONGEST_STEP = 0.3


def refined(model: BudgetModel, draws: Sequence[float]) -> Point | None:
    """A neighbour of the best config, from three uniform numbers. None if there is nothing to move."""
    point = list(model.leaders[-1])
    (move, which, size) = draws
    movable = [
        (position, learner)
        for position, learner in enumerate(model.learners)
        if point[position] is not None and learner is not None and not learner.has_branches
    ]
    if not movable:
        return None
    position, learner = movable[int(which * len(movable))]
    if isinstance(learner, OptionRanks):
        point[position] = (point[position] + 1 + int(size * (learner.count - 1))) % learner.count
    elif move < _ONWARD and len(model.leaders) > 3:
        _go_on(point, model.leaders[int(move / _ONWARD * (len(model.leaders) - 1))], 2 * size, movable)
    elif _ONWARD <= move < _ONWARD + _TO_CENTRE:
        _centre(point, movable)
        point[position] = learner.value_at(learner.mean + (size - 0.5) * learner.spread)
    elif move > 1 - _JUMP:
        point[position] = learner.value_at(size)
    else:
        point[position] = _step(learner, point[position], 2 * size - 1)
    return tuple(point)


def _go_on(point: list[Any], earlier: Point, reach: float, movable: list[tuple[int, Any]]) -> None:
    """Continue the line from an earlier best config, which follows a valley that no axis does."""
    for position, learner in movable:
        if isinstance(learner, Archive) and earlier[position] is not None:
            here = learner.node.to_unit(point[position])
            there = learner.node.to_unit(earlier[position])
            point[position] = learner.value_at(here + reach * (here - there))


def _centre(point: list[Any], movable: list[tuple[int, Any]]) -> None:
    """The mean of good values averages their noise away."""
    for position, learner in movable:
        if isinstance(learner, Archive):
            point[position] = learner.value_at(learner.mean)


def _step(archive: Archive, value: float, size: float) -> float:
    """Each order of magnitude is as likely, from well inside the archive's spread to a long stride."""
    node = archive.node
    unit = node.to_unit(value)
    shortest = min(max(archive.spread / 10, 1e-7), 0.01)
    if node.gap:
        shortest = max(shortest, node.to_unit(value + node.gap) - unit)
    length = shortest * (_LONGEST_STEP / shortest) ** abs(size)
    return archive.value_at(unit + length if size > 0 else unit - length)
