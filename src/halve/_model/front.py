"""The geometry of several objectives. A vector holds a loss for each, so lower is better.

One vector *dominates* another if it is no worse on any objective, and better on one.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from operator import le
from typing import NamedTuple

type Vector = tuple[float, ...]

_MOST_BOXES = 96


def dominates(one: Vector, other: Vector) -> bool:
    return all(map(le, one, other, strict=True)) and one != other


def layers(vectors: Sequence[Vector], most: float = math.inf) -> list[list[int]]:
    """The positions of the front, then of the front of the rest, and so on. Each is in ascending order."""
    found: list[list[int]] = []
    for position in sorted(range(len(vectors)), key=vectors.__getitem__):
        vector = vectors[position]

        def has_room(layer: list[int], vector: Vector = vector) -> bool:
            # With two objectives, a layer's last has its best second loss.
            rivals = layer[-1:] if len(vector) <= 2 else reversed(layer)
            return not any(dominates(vectors[rival], vector) for rival in rivals)

        depth = bisect_left(found, True, key=has_room)
        if depth < len(found):
            found[depth].append(position)
        elif depth < most:
            found.append([position])
    return found


def non_dominated(vectors: Sequence[Vector]) -> list[int]:
    return layers(vectors, most=1)[0] if vectors else []


def spread(vectors: Sequence[Vector], count: int) -> list[int]:
    """The positions of ``count``: the best on each objective, and then each furthest from those chosen."""
    import numpy as np

    points = np.array(vectors) / 4  # so that their differences don't overflow
    points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-300)
    extremes = list(dict.fromkeys(points.argmin(axis=0).tolist()))
    distances = np.full(len(points), np.inf)
    chosen: list[int] = []
    while len(chosen) < min(count, len(points)):
        chosen.append(extremes.pop(0) if extremes else int(distances.argmax()))
        distances = np.minimum(distances, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
        distances[chosen[-1]] = -1
    return chosen


def thinned_front(vectors: Sequence[Vector], most: int) -> list[Vector]:
    front = [vectors[position] for position in non_dominated(vectors)]
    return front if len(front) <= most else [front[position] for position in sorted(spread(front, most))]


class Box(NamedTuple):
    best: Vector
    worst: Vector


def open_boxes(front: Iterable[Vector], poor: Vector) -> list[Box]:
    """What is better than ``poor`` and not dominated by the front, as boxes that don't overlap.

    With many objectives there would be too many, so the front's last vectors are then left out.
    """
    boxes = [Box((-math.inf,) * len(poor), poor)]
    for vector in front:
        if len(boxes) < _MOST_BOXES:
            boxes = [part for box in boxes for part in _undominated(box, vector)]
    return boxes


def _undominated(box: Box, vector: Vector) -> Iterable[Box]:
    best, worst = box
    if any(map(le, worst, vector, strict=True)):
        yield box
        return
    for axis, loss in enumerate(vector):
        if best[axis] < loss:
            yield Box(best, (*worst[:axis], loss, *worst[axis + 1 :]))
            best = (*best[:axis], loss, *best[axis + 1 :])


def gain(vector: Vector, boxes: Iterable[Box]) -> float:
    """The volume that it would dominate, and the front does not."""
    return sum(
        math.prod(max(worst - max(best, loss), 0.0) for loss, best, worst in zip(vector, *box, strict=True))
        for box in boxes
    )
