"""What is known of a sweep beside its evaluations, and the one builder of its ``Result``.

A run, a loaded checkpoint and a ``Scheduler`` each keep one, so all three tell the same story.
"""

import math
from array import array
from pathlib import Path

from .._space.space import Point, Space
from .evaluation import Evaluation, Outcome
from .goal import Direction
from .plan import Plan
from .result import Result, StopReason


class History:
    def __init__(
        self, direction: Direction, space: Space, plan: Plan, incremental: bool, state_dir: Path | None
    ) -> None:
        self.direction = direction
        self.space = space
        self.plan = plan
        self.incremental = incremental
        self.state_dir = state_dir
        self.n_results = 0  # voided or not
        self.calls: dict[Point, dict[int, Outcome]] = {}  # by example
        self.spare: list[Evaluation] = []  # successes that were voided, in case their jobs come again
        self.provisional: set[int] = set()  # the slots of failures that are not confirmed
        self.failed_before: set[int] = set()  # the slots of failures that were voided
        self.paid: dict[int, float] = {}  # by slot
        self._payments = array("d")

    def pay(self, slot: int | None, paid: float, held: float = 0.0) -> None:
        """``held`` was counted in advance, and is taken back."""
        if paid or held:
            self._payments.extend((paid, -held) if held else (paid,))
            if slot is not None:
                self.paid[slot] = self.paid.get(slot, 0.0) - held + paid

    def cost(self) -> float:
        """The exact sum, which is the same in any order."""
        return math.fsum(self._payments)

    def result(
        self, evaluations: tuple[Evaluation, ...], is_over: bool, reason: StopReason | None, running: bool
    ) -> Result:
        """``is_over`` says that no slot is left. A run with a ``reason`` to stop may have got that far."""
        finished = is_over and (reason is None or self._has_winner(evaluations, reason))
        return Result(
            evaluations=evaluations,
            direction=self.direction,
            space=self.space,
            plan=self.plan,
            finished=finished,
            stop_reason=None if finished or running else reason,
            running=running and not finished,
            cost=self.cost(),
            state_dir=self.state_dir,
            example_scores={
                point: {i: outcome.score for i, outcome in outcomes.items() if outcome.score is not None}
                for point, outcomes in self.calls.items()
            },
            incremental=self.incremental,
            paid=dict(self.paid),
        )

    def _has_winner(self, evaluations: tuple[Evaluation, ...], reason: StopReason) -> bool:
        if self.provisional or reason is StopReason.ABORTED:
            return False
        return any(e.budget == self.plan.max_budget for e in reversed(evaluations) if e.score is not None)
