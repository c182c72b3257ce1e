"""What is known of a sweep beside its evaluations, and the one builder of its ``Result``.

A run, a loaded checkpoint and a ``Scheduler`` each keep one, so all three tell the same story.
"""

import math
from array import array
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from attrs import evolve

from .._space.space import Space
from .course import Block, as_run
from .evaluation import Evaluation
from .examples import CallRecord
from .goal import Goal
from .plan import Plan, expected_brackets
from .race import AUTO_RACE, RaceRound, as_raced
from .result import Result, StopReason


class History:
    def __init__(
        self,
        goal: Goal,
        space: Space,
        plan: Plan,
        chooses: bool,
        incremental: bool,
        state_dir: Path | None,
    ) -> None:
        self.goal = goal
        self.space = space
        self.plan = plan  # as it was given
        self.chooses = chooses  # whether brackets are chosen as the sweep goes
        self.incremental = incremental
        self.state_dir = state_dir
        self.n_results = 0  # voided or not
        self.is_seeded = False  # a call has asked `current_trial()` for its seed
        self.calls: CallRecord | None = None  # over examples
        self.race: list[RaceRound] | None = None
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

    def needed_budget(self, evaluations: Iterable[Evaluation]) -> int:
        """There is no winner until this one has a success. A race may end below its top budget."""
        if self.race is None:
            return self.plan.max_budget
        return max((e.budget for e in evaluations), default=1)

    def result(
        self,
        evaluations: tuple[Evaluation, ...],
        blocks: Sequence[Block],
        is_over: bool,
        reason: StopReason | None,
        running: bool,
    ) -> Result:
        """``is_over`` says that no slot is left. A run with a ``reason`` to stop may have got that far."""
        finished = is_over and (reason is None or self._has_winner(evaluations, reason))
        paid = dict(self.paid)
        if self.race is None:
            evaluations, paid = _in_plan_order(evaluations, paid)
        leader = self._leader(evaluations)
        return Result(
            evaluations=evaluations,
            direction=self.goal.directions,
            require=self.goal.require,
            space=self.space,
            plan=self._real_plan(blocks, evaluations, finished),
            finished=finished,
            stop_reason=None if finished or running else reason,
            running=running and not finished,
            cost=self.cost(),
            state_dir=self.state_dir,
            example_scores={
                point: {i: outcome.score for i, outcome in outcomes.items() if outcome.score is not None}
                for point, outcomes in (self.calls.outcomes.items() if self.calls else ())
            },
            incremental=self.incremental,
            paid=paid,
            confidence=self.race[-1].confidence if leader and self.race else None,
            leader=leader,
            calls=self.calls,
        )

    def _leader(self, evaluations: tuple[Evaluation, ...]) -> Evaluation | None:
        trial_id = self.race[-1].leader if self.race else None
        own = (e for e in reversed(evaluations) if e.trial_id == trial_id)
        latest = None if trial_id is None else next(own, None)
        return latest if latest is not None and latest.feasible else None

    def _real_plan(
        self, blocks: Sequence[Block], evaluations: tuple[Evaluation, ...], finished: bool
    ) -> Plan:
        """The course so far. If more of a total is to be spent, it ends with the expected brackets."""
        plan = self.plan
        if self.race is not None:
            brackets = [as_raced(blocks[0].brackets[0], evaluations)]
            allowance = plan.allowance and evolve(plan.allowance, incremental=True)
            return Plan(tuple(brackets), allowance, race_args=plan.race_args or AUTO_RACE)
        if len(blocks) == 1 and blocks[0].brackets is plan.brackets:
            return plan
        brackets = as_run(blocks, evaluations, self.goal, finished)
        if self.chooses and plan.allowance is not None and not (finished or plan.is_open_ended):
            brackets += expected_brackets(plan.allowance, brackets)
        return evolve(plan, brackets=tuple(brackets)) if brackets else plan

    def _has_winner(self, evaluations: tuple[Evaluation, ...], reason: StopReason) -> bool:
        if self.provisional or reason is StopReason.ABORTED:
            return False
        needed = self.needed_budget(evaluations)
        return any(e.budget == needed for e in reversed(evaluations) if e.score is not None)


def _in_plan_order(
    evaluations: tuple[Evaluation, ...], paid: dict[int, float]
) -> tuple[tuple[Evaluation, ...], dict[int, float]]:
    """Trials that were promoted early took slots as they came. In a result, a round's go by trial id."""
    moves: dict[int, int] = {}
    promoted = (e for e in evaluations if e.trial_id != e.slot)
    for _, group in groupby(promoted, attrgetter("bracket", "round")):
        by_slot = list(group)
        by_trial = sorted(by_slot, key=attrgetter("trial_id"))
        moves.update(
            (e.slot, place.slot) for e, place in zip(by_trial, by_slot, strict=True) if e is not place
        )
    if moves:
        moved = (evolve(e, slot=moves[e.slot]) if e.slot in moves else e for e in evaluations)
        evaluations = tuple(sorted(moved, key=attrgetter("slot")))
    return evaluations, {moves.get(slot, slot): amount for slot, amount in paid.items()}
