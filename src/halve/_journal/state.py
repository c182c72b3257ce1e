"""What a checkpoint says has happened, built up line by line. Damage is a ``ValueError``."""

import math
from array import array
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from .._model.confirmation import confirmed
from .._model.course import Block, Outlook, begun
from .._model.evaluation import Evaluation, Outcome, Report, SavedState
from .._model.examples import CallRecord
from .._model.goal import Goal
from .._model.history import History
from .._model.plan import Plan, starts_with, widens
from .._model.race import RaceRound, n_standing, race_bracket
from .._model.result import Result, StopReason
from .._model.schedules import Bracket
from .._scheduling.failures import Unproven, consequences
from .._scheduling.schedule import Schedule
from .._space.space import Point, Space
from .header import Header, read_plan
from .records import (
    BracketLine,
    CallLine,
    ConfigLine,
    ExamplesLine,
    InheritedLine,
    Line,
    ResultLine,
    ReuseLine,
    RoundLine,
    SpendLine,
    StartLine,
    StepLine,
    StopLine,
    VoidLine,
    read_metrics,
)


class JournalState(History):
    """``live`` is the space with the user's own objects, if the checkpoint is read to be resumed."""

    def __init__(self, path: Path, header: Header, space: Space, live: Space | None = None) -> None:
        plan = read_plan(header.plan)
        incremental = header.incremental or header.examples is not None
        goal = Goal.of(header.direction, header.require, per_example=header.examples is not None)
        super().__init__(goal, live or space, plan, header.chooses, incremental, state_dir(path))
        self.header = header
        self._needs_metrics = not goal.is_plain
        self.lookahead = header.lookahead
        self.concurrency = header.concurrency or header.lookahead  # format 1's was no more than that
        self.evaluations: dict[int, Evaluation] = {}
        self.stop: StopLine | None = None  # the last line, if it is one
        self.size = self.length = 0  # bytes, with and without a torn last line
        self.schedule = Schedule([] if header.chooses else [Block(plan.brackets)])
        if header.examples is not None:
            self.calls = CallRecord(header.aggregated)
        if header.race is not None:
            self.race = []
            bracket = race_bracket(header.race.n_candidates, header.race.budgets)
            self.schedule = Schedule([Block(Plan.of(bracket).brackets)])
        self._round = -1, -1, range(0), 0  # the latest result's bracket, round, slots and budget
        self._reports: list[Report] = []  # of the next result
        self._promoted: dict[tuple[int, int], Evaluation] = {}  # by trial and round
        self._slots = array("q")  # of each result line
        self._afters = array("q")
        self._failures: dict[int, int] = {}  # the number of each one's line, by slot
        self._witnessed = 0  # a success started after this many lines
        self._unassigned: dict[Point, float] = {}  # format 1 names no slot for a call's cost
        self._is_settled = space.is_settled
        self._has_optional = any(node.is_optional for node in space.nodes)

    @property
    def was_aborted(self) -> bool:
        return self.stop is not None and self.stop.reason is StopReason.ABORTED

    @property
    def has_only_mistakes(self) -> bool:
        """The objective's failures aborted it before it had anything to keep."""
        has_results = (
            any(self._outcomes) or self.spare or any(e.score is not None for e in self.evaluations.values())
        )
        return self.stop is not None and self.stop.own_failures and not (has_results or self.cost())

    @property
    def _outcomes(self) -> Iterable[dict[int, Outcome]]:
        return self.calls.outcomes.values() if self.calls else ()

    def scores_for_failing(self) -> set[float | None]:
        """The values of ``on_error`` that the recorded calls were given."""
        return {call.score for calls in self._outcomes for call in calls.values() if call.error is not None}

    def apply(self, line: Line) -> None:
        self.stop = None
        if isinstance(line, ResultLine):
            self._add_result(line)
        elif isinstance(line, StepLine):
            score = math.nan if line.score is None else line.score
            self._reports.append(Report(line.step, score, read_metrics(line.metrics) or {}))
        elif isinstance(line, CallLine):
            self._add_call(line)
        elif isinstance(line, SpendLine):
            self.pay(line.slot, line.paid, line.held)
        elif isinstance(line, BracketLine):
            self._add_bracket(line)
        elif isinstance(line, VoidLine):
            self._void(line.slots)
        elif isinstance(line, StartLine):
            self._resume(line)
        elif isinstance(line, RoundLine):
            self._add_round(line)
        elif isinstance(line, ConfigLine):
            self._check_point(line.config)
            self._call_record().set_config(line.config, line.key)
        elif isinstance(line, StopLine):
            self.stop = line
        else:
            apply_reuse(self._call_record(), line)

    def doubtful(self) -> set[int]:
        """The slots of the failures that any resume runs again."""
        slots = set(self.provisional)
        if not self._failures:
            return slots
        unproven = Unproven(self.evaluations.values())
        is_complete = self.is_complete
        needed = self.needed_budget(self.evaluations.values())
        is_spoilt = unproven.highest < needed or unproven.spoils(self.failed_before)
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
        if self.race is not None:  # any result may have decided any later round, and redoing one is free
            return sorted(self.evaluations.keys() & later.union(slots))
        return consequences(slots, self.evaluations.values(), later, learns)

    def to_result(self, running: bool) -> Result:
        evaluations = tuple(map(self.evaluations.__getitem__, sorted(self.evaluations)))
        reason = StopReason.INTERRUPTED if self.stop is None else self.stop.reason
        result = self.result(evaluations, self.schedule.blocks, self.is_complete, reason, running)
        return confirmed(result, self.header.confirms) if self.header.confirms else result

    @property
    def is_complete(self) -> bool:
        if self.stop is not None and self.stop.reason is None:
            return True  # it had no slot left, though its rules may have left some unused
        if self.race is not None:
            return bool(self.race) and not self.race[-1].slots
        return not self.chooses and len(self.evaluations) >= self.schedule.n_slots

    def _is_latest(self, slot: int, number: int, slots: Collection[int]) -> bool:
        return slot in slots and self._failures.get(slot, number) == number

    def _resume(self, line: StartLine) -> None:
        self._reports.clear()  # a kill came before their result
        self._void(line.voided)
        if line.retry_examples:
            self._forget_failed_examples()
        if line.lookahead is not None:
            self.lookahead, self.concurrency = line.lookahead
        if line.plan is not None:
            self._extend(read_plan(line.plan), () if line.owed is None else read_plan(line.owed).brackets)

    def _extend(self, plan: Plan, owed: tuple[Bracket, ...]) -> None:
        if self.race is not None:
            self.plan = plan
            return
        self.chooses = plan.allowance is not None and (self.chooses or plan.is_open_ended)
        if widens(self.plan, plan):
            self._reschedule([Block(plan.brackets)])
        elif not self.chooses:
            if not starts_with(plan, self.plan):
                raise ValueError("its plan does not extend the one before")
            self.schedule.append(Block(owed + plan.brackets[len(self.plan.brackets) :]))
        self.plan = plan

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
        if self.race is not None:
            del self.race[n_standing(self.race, self.evaluations) :]
        if self.schedule.chosen:
            self._reschedule(begun(self.schedule.blocks, self.evaluations.values()))

    def _reschedule(self, blocks: Sequence[Block]) -> None:
        self.schedule = Schedule(blocks)
        self._round = -1, -1, range(0), 0

    def _add_bracket(self, line: BracketLine) -> None:
        (bracket,) = Plan.of(line.rounds).brackets
        if len(line.bars) != bracket.s or bracket.rounds[-1].budget > self.plan.max_budget:
            raise ValueError("the bracket does not fit the plan")
        if line.outlook is not None and not _fits(line.outlook, self.goal):
            raise ValueError("the bracket does not fit the objectives")
        self.schedule.append(Block((bracket,), tuple(line.bars), line.outlook))

    def _forget_failed_examples(self) -> None:
        for outcomes in self._outcomes:
            for position in [position for position, call in outcomes.items() if call.error is not None]:
                del outcomes[position]

    def _add_round(self, line: RoundLine) -> None:
        if self.race is None or max(line.slots, default=0) >= self.schedule.n_slots:
            raise ValueError("the round does not fit the plan")
        self.race.append(RaceRound(line.leader, line.confidence, line.slots))

    def _call_record(self) -> CallRecord:
        if self.calls is None:
            raise ValueError("the sweep is not over examples")
        return self.calls

    def _add_call(self, line: CallLine[Any]) -> None:
        self._check_point(line.config)
        outcome = Outcome(line.score, read_metrics(line.metrics), line.error)
        self._call_record().outcomes.setdefault(line.config, {})[line.example] = outcome
        self.pay(line.slot, outcome.cost or 0.0, line.held)
        if line.slot is None and outcome.cost:
            self._unassigned[line.config] = self._unassigned.get(line.config, 0.0) + outcome.cost

    def _add_result(self, line: ResultLine[Any]) -> None:
        slot = line.slot
        bracket, round_, slots, budget = self._round
        if line.bracket != bracket or line.round != round_:
            bracket = line.bracket
            round_ = line.round
            if bracket >= len(self.schedule.brackets):
                raise ValueError("the result has no place in the plan")
            slots = self.schedule.slots(bracket, round_)
            budget = self.schedule.brackets[bracket].rounds[round_].budget
            self._round = bracket, round_, slots, budget
        if slot not in slots or line.budget != budget or line.trial > slot:
            raise ValueError("the result has no place in the plan")
        number = self.n_results
        if line.after > number:
            raise ValueError("a result that came before it is missing")
        if (line.score is None) == (line.error is None):
            raise ValueError("a result has either a score or an error")
        if self._has_optional:
            self._check_point(line.config)
        previous = None if line.trial == slot else self._previous(line)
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
            self._take_reports(line, previous) if self._reports or line.kept else (),
            previous,
            self.header.seed,
        )
        if line.score is not None and self._needs_metrics:
            if self.goal.checked(Outcome(line.score, evaluation.metrics)).score is None:
                raise ValueError("a metric that counts is not finite")
            evaluation = self.goal.judged(evaluation)
        if previous is not None:
            self._promoted[line.trial, round_] = evaluation
        self.is_seeded |= line.seeded
        self.n_results += 1
        self._slots.append(slot)
        self._afters.append(line.after)
        if line.paid or line.held:
            self.pay(slot, line.paid, line.held)
        if self._unassigned and line.config in self._unassigned:
            self.paid[slot] = self.paid.get(slot, 0.0) + self._unassigned.pop(line.config)
        if slot in self.evaluations:
            self._revise(evaluation, line.provisional)
            return
        self.evaluations[slot] = evaluation
        if line.score is None:
            self._failures[slot] = number
            if line.provisional:
                self.provisional.add(slot)
        elif line.after > self._witnessed and not line.cached:
            self._witnessed = line.after

    def _previous(self, line: ResultLine[Any]) -> Evaluation | None:
        if self.header.race is not None:  # it may have skipped rounds
            step = self.header.race.n_candidates
            return next(filter(None, map(self.evaluations.get, range(line.slot - step, -1, -step))), None)
        first = self.evaluations.get(line.trial)
        if first is not None and first.round == line.round - 1:
            return first
        return self._promoted.get((line.trial, line.round - 1))

    def _take_reports(self, line: ResultLine[Any], previous: Evaluation | None) -> tuple[Report, ...]:
        earlier = () if previous is None else previous.reports
        if line.kept > len(earlier):
            raise ValueError("steps that came before it are missing")
        reports = (*earlier[: line.kept], *self._reports)
        self._reports.clear()
        return reports

    def _revise(self, evaluation: Evaluation, provisional: bool) -> None:
        """A second result for a slot is the verdict on its provisional failure, or a later error."""
        if evaluation.slot not in self.provisional:
            raise ValueError(f"slot {evaluation.slot} already has a result")
        if evaluation.score is None:
            if not provisional:
                self.provisional.remove(evaluation.slot)
            self.evaluations[evaluation.slot] = evaluation
        else:  # it waits until the failure has been voided
            self.spare.append(evaluation)

    def _check_point(self, point: Point) -> None:
        if not self._is_settled(point):
            raise ValueError("the config has a parameter that is not active, or lacks one that is")


def apply_reuse(record: CallRecord, line: ReuseLine) -> None:
    if isinstance(line, InheritedLine):
        outcome = Outcome(line.score, read_metrics(line.metrics))
        record.inherited.setdefault(line.config, {})[line.example] = outcome
    elif isinstance(line, ExamplesLine):
        record.set_examples(line.first, line.indices, line.keys)
    else:
        record.objective = line.digests
        record.refusal = line.refusal


def _fits(outlook: Outlook, goal: Goal) -> bool:
    powers, shifts, poor, rivals = outlook
    if powers is not None and (len(powers) != len(goal.bounds) or any(abs(p) > 10 for p in powers)):
        return False
    sizes = {len(vector) for vector in (shifts, poor, *rivals)}
    return sizes in ({0}, {len(goal.objectives)}) and min(shifts, default=0) >= 0


def log_path(state_dir: Path, sweep_id: str, trial_id: int) -> Path:
    """Where a command's output is kept."""
    return log_dir(state_dir) / f"{sweep_id}-{trial_id}.log"


def log_dir(state_dir: Path) -> Path:
    return state_dir.with_suffix(".logs")


def state_dir(checkpoint: Path) -> Path:
    return checkpoint.with_name(checkpoint.name + ".state")
