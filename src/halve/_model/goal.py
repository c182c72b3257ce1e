"""What makes one evaluation better than another. All ranking goes through here.

Scores at different budgets are never compared: a higher budget wins. At one budget, a result that breaks a
requirement ranks below all that don't. Ties go to the other objectives, and then to the lower trial id, so no
ranking depends on the order in which results arrived. A failure has no rank.
"""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from attrs import evolve, frozen

from .._util.errors import DefinitionError, brief, finite_number
from .evaluation import Evaluation, Outcome
from .front import non_dominated

type Direction = Literal["maximize", "minimize"]
type Directions = Direction | Mapping[str, Direction]
type Requirements = Mapping[str, tuple[float | None, float | None]]
type Rank = tuple[float, ...]

MAX_OBJECTIVES = 16


class Bound(NamedTuple):
    name: str
    low: float | None
    high: float | None

    def excess(self, value: float) -> float:
        """How far outside it is, as a share of the limit that it breaks."""
        if self.high is not None and value > self.high:
            return (value - self.high) / (abs(self.high) or 1)
        if self.low is not None and value < self.low:
            return (self.low - value) / (abs(self.low) or 1)
        return 0.0


@frozen
class Goal:
    """``direction`` is the score's. If the objectives have names, the score is the first."""

    direction: Direction
    objectives: tuple[tuple[str, Direction], ...] = ()
    bounds: tuple[Bound, ...] = ()
    per_example: bool = False  # a cost is then judged by its mean

    @classmethod
    def of(cls, direction: Any, require: Any = None, per_example: bool = False) -> Goal:
        if not isinstance(direction, Mapping):
            return cls(_direction("direction", direction), (), _bounds(require), per_example)
        if not 0 < len(direction) <= MAX_OBJECTIVES or not all(isinstance(name, str) for name in direction):
            raise DefinitionError(
                f"direction must name 1 to {MAX_OBJECTIVES} metrics, not {brief(direction)}"
            )
        objectives = tuple((name, _direction(f"direction[{name!r}]", way)) for name, way in direction.items())
        return cls(objectives[0][1], objectives, _bounds(require), per_example)

    @property
    def directions(self) -> Directions:
        """As the user gave them."""
        return dict(self.objectives) or self.direction

    @property
    def require(self) -> Requirements:
        return {name: (low, high) for name, low, high in self.bounds}

    @property
    def score_name(self) -> str:
        return self.objectives[0][0] if self.objectives else "score"

    @property
    def has_front(self) -> bool:
        return len(self.objectives) > 1

    @property
    def is_plain(self) -> bool:
        """Whether the score alone decides."""
        return not (self.bounds or self.has_front)

    @property
    def metric_names(self) -> list[str]:
        """What is needed beside the score."""
        names = dict.fromkeys([*dict(self.objectives), *self.require])
        return [name for name in names if name != self.score_name]

    def __str__(self) -> str:
        return " and ".join(f"{way} {name}" for name, way in self.objectives) or self.direction

    def loss[Scores: Any](self, score: Scores) -> Scores:
        """Lower is better. It is its own inverse."""
        loss: Scores = -score if self.direction == "maximize" else score
        return loss

    def meets(self, score: float, bar: float) -> bool:
        return self.loss(score) <= self.loss(bar)

    def checked(self, success: Outcome) -> Outcome:
        """A failure if a metric that counts is not finite. One that is missing is a ``DefinitionError``."""
        metrics = success.metrics or {}
        for name in self.metric_names:
            role = "an objective" if name in dict(self.objectives) else "required"
            if name not in metrics:
                given = brief(list(dict.fromkeys([self.score_name, *metrics])))
                raise DefinitionError(f"{name!r} is {role}, but the result has only {given}; give it by name")
            if not isinstance(value := metrics[name], numbers.Real):
                raise DefinitionError(f"{name!r} is {role}, so it must be a number, not {brief(value)}")
            if not -1e308 < value < 1e308:  # type: ignore[operator]
                return Outcome(None, success.metrics, f"{name} was {brief(value)}")
        return success

    def value(self, success: Evaluation, name: str) -> float:
        """A cost is that of one example, or of all the trial's steps."""
        if name == self.score_name:
            assert success.score is not None
            return success.score
        value = float(success.metric(name))
        if name == "cost" and self.per_example:
            return value / (success.budget - int(success.metrics.get("failed_examples", 0)))
        if name == "cost":
            return math.fsum(report.metrics.get(name, 0.0) for report in success.reports) or value
        return value

    def losses(self, success: Evaluation) -> tuple[float, ...]:
        """One for each objective."""
        objectives = self.objectives or (("score", self.direction),)
        return tuple(self.value(success, name) * (-1 if way == "maximize" else 1) for name, way in objectives)

    def judged(self, evaluation: Evaluation) -> Evaluation:
        """With its ``violation``."""
        bounds = () if evaluation.score is None else self.bounds
        violation = sum(bound.excess(self.value(evaluation, bound.name)) for bound in bounds)
        return evaluation if violation == evaluation.violation else evolve(evaluation, violation=violation)

    def rank(self, success: Evaluation) -> Rank:
        """A sort key, best first."""
        assert success.score is not None
        if self.has_front:
            return -success.budget, success.violation, *self.losses(success), success.trial_id
        return -success.budget, success.violation, self.loss(success.score), success.trial_id

    def best(self, evaluations: Iterable[Evaluation]) -> Evaluation | None:
        """It is the nearest miss, if none at the highest budget is feasible."""
        return min((e for e in evaluations if e.score is not None), key=self.rank, default=None)

    def ranked(self, evaluations: Iterable[Evaluation]) -> list[Evaluation]:
        """The successes, best first."""
        return sorted((e for e in evaluations if e.score is not None), key=self.rank)

    def front(self, evaluations: Iterable[Evaluation]) -> list[Evaluation]:
        """The feasible ones at the highest budget that no other dominates, best score first."""
        successes = [e for e in evaluations if e.score is not None]
        highest = max((e.budget for e in successes), default=0)
        ranked = self.ranked(e for e in successes if e.budget == highest and e.feasible)
        return [ranked[index] for index in non_dominated(list(map(self.losses, ranked)))]


def _direction(name: str, given: Any) -> Direction:
    if not isinstance(given, str) or given not in ("maximize", "minimize"):
        raise DefinitionError(f"{name} must be 'maximize' or 'minimize', not {brief(given)}")
    return "maximize" if given == "maximize" else "minimize"


def _bounds(require: Any) -> tuple[Bound, ...]:
    if not isinstance(require, Mapping | None) or not all(isinstance(name, str) for name in require or ()):
        raise DefinitionError(
            f"require must be a dict such as {{'latency': (None, 4)}}, not {brief(require)}"
        )
    return tuple(_bound(name, require[name]) for name in sorted(require)) if require else ()


def _bound(name: str, pair: Any) -> Bound:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise DefinitionError(
            f"require[{name!r}] must be (low, high), with None for no limit, not {brief(pair)}"
        )
    low, high = (
        None if end is None or end == unlimited else finite_number(f"a limit of require[{name!r}]", end)
        for end, unlimited in zip(pair, (-math.inf, math.inf), strict=True)
    )
    if low is None and high is None:
        raise DefinitionError(f"require[{name!r}] sets no limit")
    if low is not None and high is not None and low > high:
        raise DefinitionError(
            f"require[{name!r}] can't be met: its low, {low:g}, is above its high, {high:g}"
        )
    return Bound(name, low, high)
