"""Chooses the brackets of ``Plan.auto`` as the sweep goes, from the visible history alone.

- The first trial goes to the top budget whatever it scores, so that there is a result early.
- Until a budget has a few scores, the best of a bracket is promoted. After that a trial is judged against all
  earlier ones: its bracket gets a *bar*, which is fixed as it opens. So most brackets hold one trial.
- A bracket's whole price is set aside as it opens, and what it leaves unused comes back.
"""

import math

from .._model.course import Block
from .._model.evaluation import Evaluation, Job
from .._model.plan import EXPLORATION, MAX_BRACKETS, MAX_EVALUATIONS, MOST_OPENING, AutoPlanArgs
from .._model.schedules import Bracket, Round
from ..iteration import SuccessiveHalving
from .definition import Definition
from .tradeoffs import Survey
from .trust import Trust

_SPARE_FINALIST = 25  # so many top budgets in the total pay for one more promotion in an opening
_BRACKETS_PER_WIDENING = 1000  # a long run needs no fine steps, and must stay within the limit on brackets


class Planner:
    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._top = top = definition.plan.max_budget
        allowance = definition.plan.allowance if definition.chooses else None
        self._allowance = allowance or AutoPlanArgs(top, 0, top, incremental=False)
        self._total = math.inf if self._allowance.total_budget is None else self._allowance.total_budget
        self._n_configs = definition.space.size if definition.plan.is_open_ended else math.inf
        self.n_tried = self._n_launched = 0  # configs, which the proposer counts, and first-round trials
        self._committed = self._n_brackets = self._n_trials = self._n_slots = 0
        self._has_bars = definition.iteration is SuccessiveHalving
        self.rungs = self._allowance.rungs
        self.trust = Trust(definition.goal, self.rungs)
        self._survey = None if definition.goal.is_plain else Survey(definition.goal, top)

    @property
    def _left(self) -> float:
        return self._total - self._committed

    @property
    def can_pay(self) -> bool:
        return self._left >= self._top

    @property
    def can_choose(self) -> bool:
        has_room = self._n_brackets < MAX_BRACKETS and self._n_slots < MAX_EVALUATIONS - MAX_BRACKETS
        return has_room and self.can_pay and self._n_untried > 0

    @property
    def _n_untried(self) -> float:
        """The configs that are left once the open brackets have theirs."""
        return self._n_configs - self.n_tried - (self._n_trials - self._n_launched)

    def commit(self, bracket: Bracket) -> None:
        self._committed += bracket.total_budget(self._allowance.incremental)
        self._n_brackets += 1
        self._n_trials += bracket.n_configs
        self._n_slots += bracket.n_evaluations

    def release(self, bracket: Bracket, round_: int) -> None:
        """One of the round's slots stays unused."""
        self._committed -= bracket.price(round_, self._allowance.incremental)

    def launched(self, job: Job | Evaluation, n_tried: int) -> None:
        self._n_launched += not job.round
        self.n_tried = n_tried
        if self._survey is not None:
            self._survey.launched(job)

    def learn(self, evaluation: Evaluation) -> None:
        if self._definition.chooses and evaluation.score is not None:
            self.trust.learn(evaluation)
        if self._survey is not None and evaluation.score is not None:
            self._survey.learn(evaluation)

    def is_promising(self, success: Evaluation) -> bool:
        """Whether its score at a low budget is any reason to give it the top one."""
        is_feasible = self._survey is None or self._survey.is_likely_feasible(success)
        return is_feasible and success.budget not in self.trust.misleading

    def choose(self) -> Block | None:
        """The next bracket. None if there is no budget for one, for now, or no config left."""
        if not self.can_choose:
            return None
        rungs = self._rungs_to_use()
        first = rungs[0]
        if first < self._top and self._left < 2 * self._top:
            bar = None  # it is the last, so its best is promoted whatever it scores
            wanted = [Round(int(self._left), first), Round(1, self._top)]
        else:
            bar = self._bar(first)
            wanted = self._rounds(rungs, has_bar=bar is not None)
        rounds = self._affordable(wanted)
        outlook = self._survey.outlook(first) if self._survey and len(rounds) > 1 else None
        return Block((Bracket(rounds),), (bar, None)[: len(rounds) - 1], outlook)

    def _rungs_to_use(self) -> tuple[int, ...]:
        if self._n_trials < len(self._definition.initial):
            return self.rungs  # so that the total pays for them all
        has_explored = self._committed > EXPLORATION * self._top
        return self.trust.rungs[1:] if has_explored and len(self.trust.rungs) > 2 else self.trust.rungs

    def _bar(self, budget: int) -> float | None:
        """The score that one in so many of the earlier trials has reached."""
        losses = self.trust.losses[budget]
        one_in = self._allowance.n_screened(budget)
        if not self._has_bars or 2 * len(losses) < min(one_in, MOST_OPENING):
            return None
        if self._survey is not None:
            return self._survey.bar(budget, one_in)
        return self._definition.goal.loss(losses[len(losses) // one_in])

    def _rounds(self, rungs: tuple[int, ...], has_bar: bool) -> list[Round]:
        first = rungs[0]
        final = Round(1, self._top)
        widening = 1 + self._n_brackets // _BRACKETS_PER_WIDENING
        if first == self._top:
            return [Round(widening, first)]
        if has_bar:
            # Few are promoted, so when the budget runs low, the trials in flight share what is set aside.
            sharing = 1 + int(2 * (self._in_flight - 1) * self._top / self._left)
            return [Round(min(max(widening, sharing), self._allowance.n_screened(first)), first), final]
        if self._has_bars and not self._n_brackets and self._survey is None:
            return [Round(1, first), final]
        opening = Round(self._allowance.n_opening(first), first)
        if self._survey is not None:
            n_screened = self._survey.n_screened(opening.n_configs)
            return [Round(widening * n_screened, first), Round(widening, self._top)]
        if len(rungs) > 2 and self._has_bars and self._n_brackets == 1:
            return [opening, Round(1, rungs[1]), final]  # shows whether the middle budget misleads too
        if self._definition.reproducible and self._in_flight > 1:
            # One of several can be promoted while a slow trial holds up its round.
            final = Round(1 + int(min(2, self._total / self._top / _SPARE_FINALIST)), self._top)
        return [opening, final]

    @property
    def _in_flight(self) -> int:
        definition = self._definition
        return definition.lookahead if definition.reproducible else definition.concurrency

    def _affordable(self, rounds: list[Round]) -> tuple[Round, ...]:
        """What can't pay for the whole bracket buys a smaller one."""
        left = self._left
        n, first = rounds[0]
        if Bracket(tuple(rounds)).total_budget(self._allowance.incremental) > left:
            n = min(n, int(left - self._top) // first + (self._allowance.incremental or first == self._top))
            if n < 2:
                return (Round(1, self._top),)
            rounds = [rounds[0], Round(1, self._top)][: len(rounds)]
        n = int(min(n, self._n_untried))
        return Round(n, first), *(Round(min(n, size), budget) for size, budget in rounds[1:])
