"""What a checkpoint says has happened, built up line by line. Damage is a ``ValueError``."""

import math
from array import array
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from .._scheduling.confirmations import Confirmations, highest_success
from .._values.evaluation import Evaluation, SavedState
from .._values.outcome import Outcome
from .._values.plan import Plan, first_slots
from .._values.result import Result, StopReason
from .._values.space import Point, Space
from .header import Header, read_plan
from .records import CallLine, Line, ResultLine, SpendLine, StartLine, StopLine, read_metrics


class Past:
    def __init__(self, header: Header, space: Space, live: Space | None = None) -> None:
        self.header, self.space = header, live or space
        self.extensions: tuple[int, ...] = ()
        self.evaluations: dict[int, Evaluation] = {}
        self.calls: dict[Point, dict[int, Outcome]] = {}
        self.payments = array("d")
        self.confirmations = Confirmations()
        self.failed_before: set[int] = set()
        self.stop: StopLine | None = None  # the last line, if it is one
        self.size = self.length = 0  # bytes, with and without a torn last line
        self._conditions = [
            (i, node.parent, node.option) for i, node in enumerate(space.nodes) if node.parent >= 0
        ]
        self._set_plan(read_plan(header.plan))

    def apply(self, line: Line) -> None:
        self.stop = None
        if isinstance(line, ResultLine):
            self._add_result(line)
        elif isinstance(line, CallLine):
            self._check_point(line.config)
            outcome = Outcome(line.score, read_metrics(line.metrics))
            self.calls.setdefault(line.config, {})[line.example] = outcome
            self._pay(outcome.cost or 0.0, line.held)
        elif isinstance(line, SpendLine):
            self._pay(line.paid, line.held)
        elif isinstance(line, StartLine):
            self._resume(line)
        else:
            self.stop = line

    @property
    def was_aborted(self) -> bool:
        return self.stop is not None and self.stop.reason is StopReason.ABORTED

    def to_void(self) -> list[int]:
        """The slots that the next run repeats."""
        slots = set(self.confirmations.provisional())
        if self.was_aborted or len(self.evaluations) == self.plan.n_evaluations:
            # Successes at lower budgets say nothing of a bug that only higher ones meet.
            proven = highest_success(self.evaluations.values())
            slots.update(slot for slot, evaluation in self.evaluations.items() if evaluation.budget > proven)
        return sorted(slots)

    def result(self, path: Path, running: bool) -> Result:
        evaluations = tuple(map(self.evaluations.__getitem__, sorted(self.evaluations)))
        reason = None if self.stop is None else self.stop.reason
        finished = not self.was_aborted and is_finished(self.plan, evaluations)
        return Result(
            evaluations=evaluations,
            direction=self.header.direction,
            space=self.space,
            plan=self.plan,
            finished=finished,
            stop_reason=None if finished or running else reason or StopReason.INTERRUPTED,
            running=running and not finished,
            cost=math.fsum(self.payments),
            state_dir=state_dir(path),
            example_scores=example_scores(self.calls),
        )

    def _set_plan(self, plan: Plan) -> None:
        self.plan = plan
        self.extensions += (len(plan.brackets),)
        self._first_slots = first_slots(plan)
        self._round: tuple[int, int, range, int] = (-1, -1, range(0), 0)

    def _resume(self, line: StartLine) -> None:
        for slot in line.voided:
            if self.evaluations.pop(slot, None) is None:
                raise ValueError(f"it voids slot {slot}, which has no result")
        self.failed_before.update(line.voided)
        self.confirmations = Confirmations(self.confirmations.count)
        if line.plan is not None:
            plan = read_plan(line.plan)
            if plan.brackets[: len(self.plan.brackets)] != self.plan.brackets:
                raise ValueError("its plan does not extend the one before")
            self._set_plan(plan)

    def _add_result(self, line: ResultLine[Any]) -> None:
        slot = line.slot
        bracket, round_, slots, budget = self._round
        if line.bracket != bracket or line.round != round_:
            bracket, round_ = line.bracket, line.round
            rounds = self.plan.brackets[bracket].rounds
            first = self._first_slots[bracket] + sum(n for n, _ in rounds[:round_])
            slots, budget = range(first, first + rounds[round_].n_configs), rounds[round_].budget
            self._round = bracket, round_, slots, budget
        if slot not in slots or line.budget != budget or line.trial > slot:
            raise ValueError("the result has no place in the plan")
        if line.after > self.confirmations.count:
            raise ValueError("a result that came before it is missing")
        if slot in self.evaluations:
            raise ValueError(f"slot {slot} already has a result")
        if (line.score is None) == (line.error is None):
            raise ValueError("a result has either a score or an error")
        if self._conditions:
            self._check_point(line.config)
        self.evaluations[slot] = Evaluation(
            slot,
            slot if line.trial == slot else line.trial,  # one int object, not two
            bracket,
            round_,
            budget,
            line.config,
            self.space,
            line.score,
            line.metrics and read_metrics(line.metrics),
            line.error,
            line.started,
            line.finished,
            line.stderr,
            line.state and SavedState(*line.state),
        )
        self.confirmations.add(slot, line.after, line.score is None, line.cached)
        if line.paid or line.held:
            self._pay(line.paid, line.held)

    def _check_point(self, point: Point) -> None:
        for position, parent, option in self._conditions:
            if (point[position] is None) == (point[parent] == option):
                raise ValueError("the config has a parameter that is not active, or lacks one that is")

    def _pay(self, paid: float, held: float) -> None:
        self.payments.extend(amount for amount in (paid, -held) if amount)


def is_finished(plan: Plan, evaluations: Collection[Evaluation]) -> bool:
    """Whether every slot has a result, and one at the top budget is a success."""
    return len(evaluations) == plan.n_evaluations and highest_success(evaluations) == plan.max_budget


def example_scores(calls: Mapping[Point, Mapping[int, Outcome]]) -> dict[Point, dict[int, float]]:
    return {
        point: {
            position: outcome.score for position, outcome in outcomes.items() if outcome.score is not None
        }
        for point, outcomes in calls.items()
    }


def state_dir(checkpoint: Path) -> Path:
    return checkpoint.with_name(checkpoint.name + ".state")
