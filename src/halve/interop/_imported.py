"""Builds a ``Result`` from what another library recorded, which has no plan."""

import math
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from .._model.evaluation import Evaluation, Outcome, Report
from .._model.goal import Goal
from .._model.result import Result, StopReason
from .._space.space import Categorical, Node, Numeric, Point, Space
from .._util.errors import finite_number, positive_number
from .._util.literals import identity

_EVIDENT = 3.0  # in log likelihood: odds of 20 to 1


class Run(NamedTuple):
    """An evaluation that has no place in a result yet."""

    trial_id: int
    budget: Any  # an int, or a float if it is not whole
    outcome: Outcome
    started: float
    finished: float
    bracket: int = 0
    stderr: float | None = None
    reached: int | None = None
    reports: tuple[Report, ...] = ()
    violation: float = 0.0


def imported_result(
    runs: Iterable[Run], configs: Mapping[int, Mapping[str, Any]], space: Space, goal: Goal, finished: bool
) -> Result:
    """``configs`` are flat, by trial id. Each budget of a bracket is a round."""
    points = {trial_id: _point(config, space) for trial_id, config in configs.items()}
    rounds: dict[int, dict[float, int]] = {}
    latest: dict[int, Evaluation] = {}
    evaluations = []
    for slot, run in enumerate(sorted(runs, key=lambda run: (run.bracket, run.budget, run.trial_id))):
        budgets = rounds.setdefault(run.bracket, {})
        place = slot, run.trial_id, run.bracket, budgets.setdefault(run.budget, len(budgets)), run.budget
        latest[run.trial_id] = evaluation = Evaluation(
            *place,
            points[run.trial_id],
            space,
            *run.outcome,
            run.started,
            run.finished,
            run.stderr,
            reached=run.reached,
            reports=run.reports,
            previous=latest.get(run.trial_id),
            violation=run.violation,
        )
        evaluations.append(evaluation)
    return Result(
        evaluations=tuple(evaluations),
        direction=goal.directions,
        space=space,
        plan=None,
        finished=finished,
        stop_reason=None if finished else StopReason.INTERRUPTED,
    )


def read_budget(logged: Any) -> float:
    budget = positive_number("the budget", finite_number("the budget", logged))
    # HpBandSter divides down from the largest budget, and so logs 0.9999999999999999 for 1.
    return round(budget) if math.isclose(budget, round(budget), rel_tol=1e-12) else budget


def values_seen(configs: Iterable[Mapping[str, Any]]) -> dict[str, list[Any]]:
    seen: dict[str, list[Any]] = {}
    for config in configs:
        for name, value in config.items():
            seen.setdefault(name, []).append(value)
    return seen


def inferred_space(configs: Iterable[Mapping[str, Any]]) -> Space:
    """A flat space that spans the values seen."""
    return Space(tuple(inferred_node(name, values) for name, values in values_seen(configs).items()))


def _point(config: Mapping[str, Any], space: Space) -> Point:
    """None stands for a parameter that the config lacks."""

    def coordinate(node: Node) -> Any:
        return config[node.name] if isinstance(node, Numeric) else node.coordinate(config[node.name])

    return tuple(coordinate(node) if node.name in config else None for node in space.nodes)


def choice_of(name: str, values: Iterable[Any]) -> Categorical:
    return Categorical(name=name, path=name, values=tuple({identity(v): v for v in values}.values()))


def inferred_node(name: str, values: list[Any]) -> Node:
    distinct = list(choice_of(name, values).values)
    if all(type(value) in (int, float) and abs(value) < 2**53 for value in distinct):
        distinct.sort()
        low = distinct[0]
        high = distinct[-1]
        integer = all(type(value) is int for value in distinct)
        # Numbers that keep coming back, with gaps between them, were picked from a list.
        gapless = integer and all(b - a == 1 for a, b in pairwise(distinct))
        if low < high and (gapless or len(values) < 3 * len(distinct)):
            log = _looks_logarithmic(values, low, high)
            return Numeric(name=name, path=name, low=low, high=high, integer=integer, log=log)
    return choice_of(name, distinct)


def _looks_logarithmic(values: list[float], low: float, high: float) -> bool:
    """Whether the values span a decade, and are far likelier as log-uniform draws than as uniform ones."""
    if low <= 0 or high < 10 * low:
        return False
    stretch = math.log(high - low) - math.log(math.log(high) - math.log(low))
    return sum(stretch - math.log(value) for value in values) > _EVIDENT
