"""What a checkpoint says has happened, built up line by line. Damage is a ``ValueError``."""

import math
from array import array
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from .._scheduling.failures import Unproven, consequences
from .._values.evaluation import Evaluation, SavedState
from .._values.outcome import Outcome
from .._values.plan import Plan, first_slots
from .._values.result import Result, StopReason
from .._values.space import Point, Space
from .header import Header, read_plan
from .records import CallLine, Line, ResultLine, SpendLine, StartLine, StopLine, VoidLine, read_metrics


class Ledger:
    """Every payment, and what has been paid for each slot."""

    def __init__(self) -> None:
        self._payments = array("d")
        self.by_slot: dict[int, float] = {}

    def pay(self, slot: int | None, paid: float, held: float) -> None:
        """``held`` was counted in advance, and is taken back."""
        if paid or held:
            self._payments.extend((paid, -held) if held else (paid,))
            if slot is not None:
                self.by_slot[slot] = self.by_slot.get(slot, 0.0) - held + paid

    def total(self) -> float:
        """The exact sum, which is the same in any order."""
        return math.fsum(self._payments)


class Past:
    def __init__(self, header: Header, space: Space, live: Space | None = None) -> None:
        self.header = header
        self.space = live or space
        self.extensions: tuple[int, ...] = ()
        self.evaluations: dict[int, Evaluation] = {}
        self.calls: dict[Point, dict[int, Outcome]] = {}
        self.spare: list[Evaluation] = []  # successes that were voided, in case their jobs come again
        self.ledger = Ledger()
        self.provisional: set[int] = set()
        self.failed_before: set[int] = set()  # the slots of failures that were voided
        self.stop: StopLine | None = None  # the last line, if it is one
        self.size = self.length = 0  # bytes, with and without a torn last line
        self._slots = array("q")  # of each result line
        self._afters = array("q")
        self._failures: dict[int, int] = {}  # the number of each one's line, by slot
        self._witnessed = 0  # a success started after this many lines
        self._unassigned: dict[Point, float] = {}  # format 1 names no slot for a call's cost
        self._conditions = [
            (i, node.parent, node.option) for i, node in enumerate(space.nodes) if node.parent >= 0
        ]
        self._set_plan(read_plan(header.plan))

    @property
    def n_lines(self) -> int:
        """Of results, voided or not."""
        return len(self._slots)

    @property
    def was_aborted(self) -> bool:
        return self.stop is not None and self.stop.reason is StopReason.ABORTED

    def apply(self, line: Line) -> None:
        self.stop = None
        if isinstance(line, ResultLine):
            self._add_result(line)
        elif isinstance(line, CallLine):
            self._add_call(line)
        elif isinstance(line, SpendLine):
            self.ledger.pay(line.slot, line.paid, line.held)
        elif isinstance(line, VoidLine):
            self._void(line.slots)
        elif isinstance(line, StartLine):
            self._resume(line)
        else:
            self.stop = line

    def doubtful(self) -> set[int]:
        """The slots of the failures that any resume runs again."""
        slots = set(self.provisional)
        if not self._failures:
            return slots
        unproven = Unproven(self.evaluations.values())
        is_complete = len(self.evaluations) == self.plan.n_evaluations
        is_spoilt = unproven.highest < self.plan.max_budget or unproven.spoils(self.failed_before)
        if self.was_aborted or (is_complete and is_spoilt):
            slots.update(evaluation.slot for evaluation in unproven.failures)
        if self.was_aborted or not is_complete or self.header.format == 1:
            # An outage may show as timeouts, and format 1 tried nothing twice.
            slots.update(slot for slot, number in self._failures.items() if number >= self._witnessed)
        return slots

    def with_consequences(self, slots: Collection[int], learns: bool) -> list[int]:
        """The slots that must be voided together with these."""
        if not slots:
            return []
        first = next(
            number for number, slot in enumerate(self._slots) if self._is_latest(slot, number, slots)
        )
        later = {slot for slot, after in zip(self._slots, self._afters, strict=True) if after > first}
        return consequences(slots, self.evaluations.values(), later, learns)

    def result(self, path: Path, running: bool) -> Result:
        reason = StopReason.INTERRUPTED if self.stop is None else self.stop.reason
        return build_result(
            tuple(map(self.evaluations.__getitem__, sorted(self.evaluations))),
            self.header.direction,
            self.space,
            self.plan,
            reason=reason,
            is_settled=not self.provisional,
            running=running,
            ledger=self.ledger,
            calls=self.calls,
            state_dir=state_dir(path),
            incremental=self.header.incremental or self.header.examples is not None,
        )

    def _is_latest(self, slot: int, number: int, slots: Collection[int]) -> bool:
        return slot in slots and self._failures.get(slot, number) == number

    def _set_plan(self, plan: Plan) -> None:
        self.plan = plan
        self.extensions += (len(plan.brackets),)
        self._first_slots = first_slots(plan)
        self._round: tuple[int, int, range, int] = (-1, -1, range(0), 0)

    def _resume(self, line: StartLine) -> None:
        self._void(line.voided)
        if line.retry_examples:
            self._forget_failed_examples()
        if line.plan is not None:
            plan = read_plan(line.plan)
            if plan.brackets[: len(self.plan.brackets)] != self.plan.brackets:
                raise ValueError("its plan does not extend the one before")
            self._set_plan(plan)

    def _void(self, slots: Iterable[int]) -> None:
        for slot in slots:
            if (evaluation := self.evaluations.pop(slot, None)) is None:
                raise ValueError(f"it voids slot {slot}, which has no result")
            if evaluation.score is not None:
                self.spare.append(evaluation)
            else:
                self.failed_before.add(slot)
                self.provisional.discard(slot)
                del self._failures[slot]

    def _forget_failed_examples(self) -> None:
        for point, outcomes in self.calls.items():
            self.calls[point] = {i: outcome for i, outcome in outcomes.items() if outcome.error is None}

    def _add_call(self, line: CallLine[Any]) -> None:
        self._check_point(line.config)
        outcome = Outcome(line.score, read_metrics(line.metrics), line.error)
        self.calls.setdefault(line.config, {})[line.example] = outcome
        self.ledger.pay(line.slot, outcome.cost or 0.0, line.held)
        if line.slot is None and outcome.cost:
            self._unassigned[line.config] = self._unassigned.get(line.config, 0.0) + outcome.cost

    def _add_result(self, line: ResultLine[Any]) -> None:
        slot = line.slot
        bracket, round_, slots, budget = self._round
        if line.bracket != bracket or line.round != round_:
            bracket = line.bracket
            round_ = line.round
            rounds = self.plan.brackets[bracket].rounds
            first = self._first_slots[bracket] + sum(n for n, _ in rounds[:round_])
            slots = range(first, first + rounds[round_].n_configs)
            budget = rounds[round_].budget
            self._round = bracket, round_, slots, budget
        if slot not in slots or line.budget != budget or line.trial > slot:
            raise ValueError("the result has no place in the plan")
        number = len(self._slots)
        if line.after > number:
            raise ValueError("a result that came before it is missing")
        if (line.score is None) == (line.error is None):
            raise ValueError("a result has either a score or an error")
        if self._conditions:
            self._check_point(line.config)
        evaluation = Evaluation(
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
            line.reached,
        )
        self._slots.append(slot)
        self._afters.append(line.after)
        if line.paid or line.held:
            self.ledger.pay(slot, line.paid, line.held)
        if self._unassigned and line.config in self._unassigned:
            self.ledger.by_slot[slot] = self.ledger.by_slot.get(slot, 0.0) + self._unassigned.pop(line.config)
        if slot in self.evaluations:
            self._revise(evaluation)
            return
        self.evaluations[slot] = evaluation
        if line.score is None:
            self._failures[slot] = number
            if line.provisional:
                self.provisional.add(slot)
        elif line.after > self._witnessed and not line.cached:
            self._witnessed = line.after

    def _revise(self, evaluation: Evaluation) -> None:
        """A second result for a slot is the verdict on its provisional failure."""
        if evaluation.slot not in self.provisional:
            raise ValueError(f"slot {evaluation.slot} already has a result")
        if evaluation.score is None:
            self.provisional.remove(evaluation.slot)
            self.evaluations[evaluation.slot] = evaluation
        else:  # it waits until the failure has been voided
            self.spare.append(evaluation)

    def _check_point(self, point: Point) -> None:
        for position, parent, option in self._conditions:
            if (point[position] is None) == (point[parent] == option):
                raise ValueError("the config has a parameter that is not active, or lacks one that is")


def build_result(
    evaluations: tuple[Evaluation, ...],
    direction: Any,
    space: Space,
    plan: Plan,
    *,
    reason: StopReason | None,
    is_settled: bool,
    running: bool,
    ledger: Ledger,
    calls: Mapping[Point, Mapping[int, Outcome]],
    state_dir: Path,
    incremental: bool,
) -> Result:
    """``reason`` is why the run ended, and ``is_settled`` says that no failure is provisional."""
    finished = (
        len(evaluations) == plan.n_evaluations
        and (reason is None or (is_settled and reason is not StopReason.ABORTED))
        and any(e.budget == plan.max_budget for e in reversed(evaluations) if e.score is not None)
    )
    return Result(
        evaluations=evaluations,
        direction=direction,
        space=space,
        plan=plan,
        finished=finished,
        stop_reason=None if finished or running else reason or StopReason.INTERRUPTED,
        running=running and not finished,
        cost=ledger.total(),
        state_dir=state_dir,
        example_scores={
            point: {i: outcome.score for i, outcome in outcomes.items() if outcome.score is not None}
            for point, outcomes in calls.items()
        },
        incremental=incremental,
        paid=dict(ledger.by_slot),
    )


def state_dir(checkpoint: Path) -> Path:
    return checkpoint.with_name(checkpoint.name + ".state")
