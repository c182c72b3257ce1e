"""An earlier result, carried into a space that may have changed."""

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import evolve

from .._space.secret_options import Digests, LoadedSpace
from .._space.space import Categorical, Node, Numeric, Point, Space
from .._util.errors import DefinitionError, SpaceError, brief
from .._util.literals import name_of
from .evaluation import Evaluation, Outcome
from .goal import Goal
from .result import Result


def translate(result: Result, space: Space, goal: Goal) -> tuple[Evaluation, ...]:
    """The evaluations that say something about ``space``, with their times ending at 0.

    Numbers out of range are kept. One is dropped if it took an option that ``space`` no longer has.
    """
    if not isinstance(result, Result):
        raise DefinitionError(f"warm_start must be a Result, such as halve.load(path), not {brief(result)}")
    names = {result.goal.score_name, goal.score_name} - {"score"}
    if result.goal.direction != goal.direction or len(names) > 1:
        raise DefinitionError(f"warm_start is from a sweep that would {result.goal}, not {goal}")
    if not {node.name for node in result.space.nodes} & {node.name for node in space.nodes}:
        raise DefinitionError("warm_start shares no parameter with the space")
    end = max((evaluation.finished for evaluation in result.evaluations), default=0.0)
    earlier = _revealed(result.space, space)
    # An imported table's empty cell is None, if that is one of the options now.
    known = {node.name for node in result.space.nodes} if result.plan is None else set()
    choices = (node for node in space.nodes if isinstance(node, Categorical) and node.name in known)
    blanks = {node.name: None for node in choices if any(value is None for value in node.values)}
    return tuple(
        goal.judged(
            evolve(
                e, point=point, space=space, state=None, started=e.started - end, finished=e.finished - end
            )
        )
        for e in _with_metrics(result.evaluations, goal)
        if (point := _point(blanks | (earlier or e.space).flat_labels(e.point), space)) is not None
    )


def _with_metrics(evaluations: Sequence[Evaluation], goal: Goal) -> Sequence[Evaluation]:
    """Without the successes that the goal can't judge."""
    if goal.is_plain:
        return evaluations
    kept: dict[int, Evaluation] = {}
    problem = None
    for e in evaluations:
        try:
            if e.score is None or goal.checked(Outcome(e.score, e.metrics)).score is not None:
                is_linked = id(e.previous) in kept
                kept[id(e)] = e if is_linked or e.previous is None else evolve(e, previous=None)
        except DefinitionError as error:
            problem = error
    if problem is not None and all(e.score is None for e in kept.values()):
        raise DefinitionError(f"warm_start is of no use to this sweep: {problem}")
    return list(kept.values())


def _revealed(loaded: Space, space: Space) -> Space | None:
    """A loaded space, with the options of ``space`` for the stand-ins whose digests they have."""
    if not isinstance(loaded, LoadedSpace):
        return None
    nodes = list(loaded.nodes)
    for position, digests in loaded.digests.items():
        if isinstance(node := nodes[position], Categorical):
            nodes[position] = evolve(node, labels=_revealed_options(node, digests, space))
    return Space(tuple(nodes))


def _revealed_options(node: Categorical, digests: Digests, space: Space) -> tuple[Any, ...]:
    shown = list(node.shown)
    missing = dict(digests.options)
    for other in space.nodes:
        if other.name == node.name and isinstance(other, Categorical):
            for option in (*(other.labels or ()), *other.values):
                if missing and (index := missing.pop(digests.hasher.digest(option), None)) is not None:
                    shown[index] = option
    return tuple(shown)


def _point(config: Mapping[str, Any], space: Space) -> Point | None:
    point: list[Any] = []
    for node in space.nodes:
        coordinate: float | None = None
        if node.is_active(point):
            if isinstance(node, Categorical) and len(node.values) == 1:
                coordinate = 0  # a parameter that has been fixed, or a changed constant, loses no evaluation
            elif node.name in config and (coordinate := _coordinate(node, config[node.name])) is None:
                return None
        point.append(coordinate)
    return tuple(point)


def _coordinate(node: Node, value: Any) -> float | None:
    if isinstance(node, Numeric):
        if type(value) not in (int, float) or not -1e308 < value < 1e308 or (node.log and value <= 0):
            return None
        return round(value) if node.integer else float(value)
    try:
        return node.coordinate(value, label_first=True)
    except SpaceError:
        # A loaded result has names in place of classes and functions.
        named = (index for index, option in enumerate(node.shown) if name_of(option) == value)
        return next(named, None) if isinstance(value, str) else None
