"""Chooses the brackets of ``Plan.auto`` as the sweep goes, from the visible history alone.

- The first trial goes to the top budget whatever it scores, so that there is a result early.
- Until a budget has a few scores, the best of a bracket is promoted. After that a trial is judged against all
  earlier ones: its bracket gets a *bar*, which is fixed as it opens. So most brackets hold one trial.
- A bracket's whole price is set aside as it opens, and what it leaves unused comes back.
"""

import math

from .._model.course import Block
from .._model.evaluation import Evaluation
from .._model.plan import EXPLORATION, MAX_BRACKETS, MAX_EVALUATIONS, AutoPlanArgs
from .._model.schedules import Bracket, Round
from ..iteration import SuccessiveHalving
from .definition import Definition
from .trust import Trust

_SCREENING = 1.6  # how much is spent on screening for each trial at the top budget, in its price
_OPENING = 1.4  # the same, before there is a bar
_MOST_SCREENED = 14
_MOST_OPENING = 12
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
        self.n_tried = self.n_launched = 0  # configs, and first-round trials; the proposer counts them
        self._committed = self._n_brackets = self._n_trials = self._n_slots = 0
        self._has_bars = definition.iteration is SuccessiveHalving
        self.rungs = self._allowance.rungs
        self.trust = Trust(definition.goal, self.rungs)

    @property
    def can_pay(self) -> bool:
        return self._total - self._committed >= self._top

    @property
    def can_choose(self) -> bool:
        has_room = self._n_brackets < MAX_BRACKETS and self._n_slots < MAX_EVALUATIONS - MAX_BRACKETS
        return has_room and self.can_pay and self._n_untried > 0

    @property
    def _n_untried(self) -> float:
        """The configs that are left once the open brackets have theirs."""
        return self._n_configs - self.n_tried - (self._n_trials - self.n_launched)

    def commit(self, bracket: Bracket) -> None:
        self._committed += bracket.total_budget(self._allowance.incremental)
        self._n_brackets += 1
        self._n_trials += bracket.n_configs
        self._n_slots += bracket.n_evaluations

    def release(self, bracket: Bracket, round_: int) -> None:
        """One of the round's slots stays unused."""
        self._committed -= bracket.price(round_, self._allowance.incremental)

    def learn(self, evaluation: Evaluation) -> None:
        if self._definition.chooses and evaluation.score is not None:
            self.trust.learn(evaluation)

    def choose(self) -> Block | None:
        """The next bracket. None if there is no budget for one, for now, or no config left."""
        if not self.can_choose:
            return None
        rungs = self._rungs_to_use()
        first = rungs[0]
        left = self._total - self._committed
        if first < self._top and left < 2 * self._top:  # the last, whose best is promoted whatever it scores
            rounds = self._affordable([Round(int(left), first), Round(1, self._top)])
            return Block((Bracket(rounds),), (None,) * (len(rounds) - 1))
        bar = self._bar(first)
        rounds = self._affordable(self._rounds(rungs, has_bar=bar is not None))
        return Block((Bracket(rounds),), (bar, None)[: len(rounds) - 1])

    def _rungs_to_use(self) -> tuple[int, ...]:
        if self._n_trials < len(self._definition.initial):
            return self.rungs  # so that the total pays for them all
        has_explored = self._committed > EXPLORATION * self._top
        return self.trust.rungs[1:] if has_explored and len(self.trust.rungs) > 2 else self.trust.rungs

    def _bar(self, budget: int) -> float | None:
        """The score that one in so many of the earlier trials has reached."""
        losses = self.trust.losses[budget]
        one_in = self._one_in(budget)
        if not self._has_bars or 2 * len(losses) < min(one_in, _MOST_OPENING):
            return None
        return self._definition.goal.loss(losses[len(losses) // one_in])

    def _one_in(self, budget: int) -> int:
        return min(_MOST_SCREENED, round(_SCREENING * self._top / budget))

    def _rounds(self, rungs: tuple[int, ...], has_bar: bool) -> list[Round]:
        first = rungs[0]
        final = Round(1, self._top)
        widening = 1 + self._n_brackets // _BRACKETS_PER_WIDENING
        if first == self._top:
            return [Round(widening, first)]
        if has_bar:
            # Few are promoted, so when the budget runs low, the trials in flight share what is set aside.
            sharing = 1 + int(2 * (self._in_flight - 1) * self._top / (self._total - self._committed))
            return [Round(min(max(widening, sharing), self._one_in(first)), first), final]
        if self._has_bars and not self._n_brackets:
            return [Round(1, first), final]
        opening = Round(min(_MOST_OPENING, round(_OPENING * self._top / first)), first)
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
        left = self._total - self._committed
        n, first = rounds[0]
        if Bracket(tuple(rounds)).total_budget(self._allowance.incremental) > left:
            n = min(n, int(left - self._top) // first + (self._allowance.incremental or first == self._top))
            if n < 2:
                return (Round(1, self._top),)
            rounds = [rounds[0], Round(1, self._top)][: len(rounds)]
        n = int(min(n, self._n_untried))
        return Round(n, first), *(Round(min(n, size), budget) for size, budget in rounds[1:])
