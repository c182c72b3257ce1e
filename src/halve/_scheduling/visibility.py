"""Which new trial comes next, and what the sampler and the planner have seen by then.

They hear of launches and results only in ``next_vacancy``, so never while a proposal is being made.
"""

from collections import deque
from operator import attrgetter
from typing import TYPE_CHECKING

from .._model.course import Block
from .._model.evaluation import Evaluation, Job
from .._model.schedules import Bracket, Round
from .bracket import OpenBracket
from .deadline import LastStretch
from .schedule import FINISHED

if TYPE_CHECKING:
    from .core import Core


class FixedOrder:
    """For a reproducible sweep.

    A cursor walks the schedule's steps, and halts at the first whose outcome is not in yet.
    So every proposal sees the same history, however the real results arrive.
    """

    def __init__(self, core: Core) -> None:
        self._core = core
        if core.definition.waits_for_history:
            lookahead = core.definition.lookahead
            self._steps = core.schedule.imaginary_run(lookahead, self._may_open, core.ledger.unused)
        else:
            self._steps = core.schedule.plan_order()
        self._step = next(self._steps, None)

    def hear_of_round(self, bracket: OpenBracket, first_ended: int) -> None:
        """The cursor will come to it."""

    def next_vacancy(self, time_left: float) -> OpenBracket | None:
        core = self._core
        while self._step is not None:
            planned, number, round_ = self._step
            slot = core.ledger.moved.get(planned, planned)
            if slot in core.ledger.unused:
                core.planner.release(core.schedule.brackets[number], round_)
            elif number == FINISHED:
                if slot not in core.done:
                    return None
                core.proposer.finished(core.done[slot])
            elif (occupant := core.unfinished.get(slot) or core.done.get(slot)) is not None:
                core.proposer.launched(occupant)
            else:
                bracket = core.brackets.get(number) or core.open(number)
                return bracket if bracket.round == round_ else None
            self._step = next(self._steps, None)
        return None

    def _may_open(self, number: int, is_idle: bool) -> bool:
        schedule = self._core.schedule
        planner = self._core.planner
        if number < len(schedule.brackets):
            # One that an earlier run chose waits as long as it did then.
            return number not in schedule.chosen or is_idle or planner.can_choose
        if (block := planner.choose()) is not None:
            schedule.append(block)
        return block is not None


class FreeOrder:
    """For a sweep that goes by the clock. A new trial waits for nothing, and sees all that has finished."""

    def __init__(self, core: Core) -> None:
        self._core = core
        plan = core.definition.plan
        self._stretch = LastStretch(core.definition.goal, plan.max_budget) if len(plan.budgets) > 1 else None
        recorded = sorted(core.ledger.recorded.values(), key=attrgetter("finished"))
        for evaluation in recorded:
            self._launched(evaluation)
        core.news.extend(recorded)
        self._next_bracket = 0
        self._opened = {evaluation.bracket for evaluation in recorded}  # out of turn
        self._vacant = deque(map(core.open, sorted(self._opened)))

    def hear_of_round(self, bracket: OpenBracket, first_ended: int) -> None:
        core = self._core
        planned = core.schedule.brackets[bracket.number]
        for round_ in range(first_ended + 1, (planned.s if bracket.is_finished else bracket.round) + 1):
            for _ in core.ledger.unused.intersection(core.schedule.slots(bracket.number, round_)):
                core.planner.release(planned, round_)
        if bracket.has_vacancy:
            self._vacant.appendleft(bracket)

    def next_vacancy(self, time_left: float) -> OpenBracket | None:
        core = self._core
        while core.news:
            if isinstance(news := core.news.popleft(), Job):
                self._launched(news)
            else:
                core.proposer.finished(news)
                if self._stretch is not None:
                    self._stretch.finished(news)
        while self._vacant and not self._vacant[0].has_vacancy:
            self._vacant.popleft()
        while self._next_bracket in self._opened:
            self._next_bracket += 1
        has_unopened = self._next_bracket < len(core.schedule.brackets)
        core.is_out_of_time = False
        if not (self._vacant or has_unopened or core.planner.can_choose):
            return None
        if self._stretch is not None and self._stretch.has_begun(time_left):
            return self._in_last_stretch(self._stretch, time_left)
        return self._in_turn()

    def _in_turn(self) -> OpenBracket:
        core = self._core
        if not self._vacant:
            if (
                self._next_bracket == len(core.schedule.brackets)
                and (block := core.planner.choose()) is not None
            ):
                core.schedule.append(block)
            self._vacant.append(core.open(self._next_bracket))
            self._next_bracket += 1
        return self._vacant[0]

    def _launched(self, job: Job | Evaluation) -> None:
        self._core.proposer.launched(job)
        if self._stretch is not None:
            self._stretch.launched(job)

    def _in_last_stretch(self, stretch: LastStretch, time_left: float) -> OpenBracket | None:
        """Start a leader at the top budget. With none left, the sampler gets a vacancy."""
        core = self._core
        chooses = core.definition.chooses
        core.is_out_of_time = not stretch.has_time_for_another(time_left) or (
            chooses and not core.planner.can_pay
        )
        if core.is_out_of_time:
            return None
        # A fixed plan has set nothing aside for this, so it gains as little as will do.
        leader = stretch.next_leader(core.planner.is_promising, unbeaten_only=not chooses)
        if leader is None and not chooses:
            return self._in_turn()
        number = len(core.schedule.brackets)
        core.schedule.append(Block((Bracket((Round(1, core.definition.plan.max_budget),)),), bars=()))
        self._opened.add(number)
        bracket = core.open(number)
        if leader is None:
            return bracket
        core.fill(bracket, leader)
        return None
