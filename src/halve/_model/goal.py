"""What makes one evaluation better than another. All ranking goes through here.

Scores at different budgets are never compared: a higher budget wins. Ties go to the lower trial id, so no
ranking depends on the order in which results arrived. A failure has no rank.
"""

from collections.abc import Iterable
from typing import Any, Literal, TypeAlias, TypeVar

from attrs import frozen

from .._util.errors import DefinitionError, brief
from .evaluation import Evaluation

Direction: TypeAlias = Literal["maximize", "minimize"]

Scores = TypeVar("Scores", bound=Any)  # a number, or an array of them


@frozen
class Goal:
    direction: Direction

    def __attrs_post_init__(self) -> None:
        if self.direction not in ("maximize", "minimize"):
            raise DefinitionError(f"direction must be 'maximize' or 'minimize', not {brief(self.direction)}")

    def loss(self, score: Scores) -> Scores:
        """Lower is better. It is its own inverse."""
        loss: Scores = -score if self.direction == "maximize" else score
        return loss

    def meets(self, score: float, bar: float) -> bool:
        return self.loss(score) <= self.loss(bar)

    def rank(self, success: Evaluation) -> tuple[int, float, int]:
        """A sort key, best first."""
        assert success.score is not None
        return -success.budget, self.loss(success.score), success.trial_id

    def best(self, evaluations: Iterable[Evaluation]) -> Evaluation | None:
        return min((e for e in evaluations if e.score is not None), key=self.rank, default=None)

    def ranked(self, evaluations: Iterable[Evaluation]) -> list[Evaluation]:
        """The successes, best first."""
        return sorted((e for e in evaluations if e.score is not None), key=self.rank)
