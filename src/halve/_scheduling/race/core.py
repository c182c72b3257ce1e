"""The core of a race. When a round's results are all in, the next is decided from the scores alone.

Rounds are journaled, so a resume reads them back. Only a round that had no result yet is decided again.
"""

import heapq
import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from ..._model.comparison import mean_and_stderr
from ..._model.evaluation import Evaluation, Job, Outcome
from ..._model.history import History
from ..._model.race import AUTO_RACE, RaceRound
from ...events import BracketFinished, Event, TrialEliminated, TrialPromoted
from ...samplers._default.linalg import Array
from ..bracket import does_not_follow
from ..core import Core
from ..definition import Definition, race_width
from .decision import decide

_CLEAR_MISS = 3  # standard errors beyond a limit


class RaceCore(Core):
    def __init__(self, definition: Definition, recorded: Mapping[int, Evaluation], history: History) -> None:
        super().__init__(definition, recorded)
        assert history.race is not None and history.calls is not None and definition.candidates is not None
        self._rounds = history.race
        self._outcomes = history.calls.outcomes
        self._points = definition.candidates
        self._rungs = [budget for _, budget in self.schedule.brackets[0].rounds]
        self._n_opened = 0
        self._is_over = False
        self._latest: dict[int, Evaluation] = {}  # by trial id
        self._scores: list[Array | None] = [np.empty(0)] * len(self._points)  # None once it is out
        self._prices: list[float | None] = [None] * len(self._points)

    @property
    def finished(self) -> bool:
        self._go_on()
        return self._is_over

    def take(self, time_left: float = math.inf) -> Job | None:
        self._go_on()
        return self.take_ready()

    def finish(self, evaluation: Evaluation) -> list[Event]:
        del self.unfinished[evaluation.slot]
        self._learn(evaluation)
        self._go_on()
        return self.take_decisions()

    def replay(self) -> None:
        self._go_on()
        self.ledger.decisions.clear()
        for stray in self._recorded.values():
            raise does_not_follow(0, stray.round)

    def _go_on(self) -> None:
        while not (self.unfinished or self._is_over):
            if self._n_opened == len(self._rounds):
                self._rounds.append(self._decided())
            leader, _, slots = self._rounds[self._n_opened]
            self._n_opened += 1
            for slot in slots:
                self._enter(slot)
            if not slots:
                self._is_over = True
                others = (e for trial_id, e in sorted(self._latest.items()) if trial_id != leader)
                self.ledger.decisions += [*map(TrialEliminated, others), BracketFinished(0)]

    def _enter(self, slot: int) -> None:
        round_, trial_id = divmod(slot, len(self._points))
        previous = self._latest.get(trial_id)
        point = self._points[trial_id]
        if self._scores[trial_id] is None or (previous.round >= round_ if previous else round_):
            raise does_not_follow(0, round_)
        budget = self._rungs[round_]
        if previous is not None:
            self.ledger.decisions.append(TrialPromoted(previous, budget))
        if (recorded := self._recorded.pop(slot, None)) is None:
            self.unfinished[slot] = Job(
                slot, trial_id, 0, round_, budget, point, self.definition.space, previous
            )
            heapq.heappush(self._ready, slot)
        elif (recorded.trial_id, recorded.point, recorded.budget) == (trial_id, point, budget):
            self._learn(recorded)
        else:
            raise does_not_follow(0, round_)

    def _learn(self, e: Evaluation) -> None:
        self.done[e.slot] = self._latest[e.trial_id] = e
        known = self._scores[e.trial_id]
        self._scores[e.trial_id] = None
        if e.score is None or known is None or self._is_clear_miss(e):
            return
        new = np.array([outcome.score for outcome in self._calls(e, len(known))])
        self._scores[e.trial_id] = np.concatenate([known, -self.definition.goal.loss(new)])
        self._prices[e.trial_id] = cost / e.budget if (cost := e.metrics.get("cost")) is not None else None

    def _calls(self, e: Evaluation, first: int = 0) -> list[Outcome]:
        try:
            return [self._outcomes[e.point][position] for position in range(first, e.budget)]
        except KeyError:
            raise does_not_follow(0, e.round) from None

    def _is_clear_miss(self, e: Evaluation) -> bool:
        """Whether its mean over all the examples will break a limit."""
        if e.feasible or e.budget == self._rungs[-1]:
            return not e.feasible
        rows = [{"score": score, **(metrics or {})} for score, metrics, _ in self._calls(e)]
        for bound in self.definition.goal.bounds:
            mean, stderr = mean_and_stderr([row[bound.name] for row in rows if bound.name in row])
            limit = float(np.clip(mean, bound.low, bound.high))
            # The second term is for a metric that has not varied yet, but may.
            doubt = (stderr or 0.0) + max(abs(mean), abs(limit)) / e.budget
            if abs(mean - limit) > _CLEAR_MISS * doubt:
                return True
        return False

    def _decided(self) -> RaceRound:
        n = len(self._points)
        if not self._latest:
            return RaceRound(None, 0.0, list(range(n)))
        if len(self._latest) < n:
            raise does_not_follow(0, 0)
        plan = self.definition.plan
        total = (plan.allowance and plan.allowance.total_budget) or math.inf
        left = total - sum(e.budget for e in self._latest.values())
        tolerance, confidence = plan.race_args or AUTO_RACE
        decided = partial(
            decide,
            self._scores,
            self._prices if total == math.inf else None,  # a total is of calls, whatever they cost
            rungs=np.array(self._rungs),
            tolerance=tolerance,
            confidence=confidence,
            width=race_width(self.definition.lookahead),
        )
        decision = decided()
        least = self._least_for_a_winner()
        owed = {
            trial_id: max(least - self._latest[trial_id].budget, 0)
            for trial_id in (decision.favourite, decision.leader)
            if trial_id is not None
        }
        winner = next((trial_id for trial_id in owed if owed[trial_id] <= left), None)
        if total < math.inf:
            decision = decided(calls_left=left - (0 if winner is None else owed[winner]))
        budgets = decision.budgets
        if not budgets and winner is not None and owed[winner]:
            budgets = {winner: least}
        slots = [self._rungs.index(budget) * n + trial_id for trial_id, budget in budgets.items()]
        return RaceRound(decision.leader, decision.confidence, slots)

    def _least_for_a_winner(self) -> int:
        """An example that others failed on must not be what decides, unless the winner gets past it."""
        if self.definition.plan.allowance is not None or self.definition.goal.bounds:
            return self._rungs[-1]
        return max(e.budget for e in self._latest.values())
