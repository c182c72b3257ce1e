"""How far the scores at each low budget can be trusted, judged by the trials that went on to the top.

- A budget *misleads* if its leaders end up worse than they were, as fast learners do when they overfit.
  Nothing is screened there any more, and the default sampler sets its scores aside. A lucky leader falls back
  too, so the first few count only if they lose their whole lead, or end behind the unscreened first trial.
- A budget is *spent* once it no longer puts the promoted trials in their final order. Screening
  moves up, but its scores still tell good regions from bad.
"""

import math
from bisect import insort
from collections import defaultdict, deque
from itertools import combinations

from .._model.evaluation import Evaluation
from .._model.goal import Goal

_FEWEST_SCORES = 4  # that give a spread
_WORSE = 0.2  # the leaders' mean decline, as a share of the spread from the best score to the median
_BENEFIT_OF_DOUBT = 0.5  # leaders, taken to have stayed as they were
_LEAST_AGREEMENT = 0.3  # Kendall's tau
_FEWEST_PAIRS = 3  # and twice as many to end the screening altogether
_LATEST_PAIRS = 8
_LATEST_LEADERS = 100
_LUCKY_LEADERS = 3  # at most so many declines are put down to luck


class Trust:
    def __init__(self, goal: Goal, rungs: tuple[int, ...]) -> None:
        self.misleading: tuple[int, ...] = ()
        self.rungs = rungs  # at which to screen, and then the top
        self.losses: defaultdict[int, list[float]] = defaultdict(list)  # by budget, ascending
        self._goal = goal
        self._all_rungs = rungs
        self._earlier: dict[int, tuple[Evaluation, ...]] = {}  # by trial id
        self._unscreened = -math.inf  # the first trial's loss at the top
        self._declines: defaultdict[int, list[tuple[float, float]]] = defaultdict(list)  # with the top loss
        # Trials' losses at each budget, and at the top.
        self._pairs = {rung: deque[tuple[float, float]](maxlen=_LATEST_PAIRS) for rung in rungs}

    def learn(self, success: Evaluation) -> None:
        earlier = self._earlier.pop(success.trial_id, ())
        if success.budget not in self._all_rungs:  # of a bracket from before the plan was extended
            return
        if success.budget < self._all_rungs[-1]:
            insort(self.losses[success.budget], self._loss(success))
            self._earlier[success.trial_id] = (*earlier, success)
        elif earlier:
            if not success.trial_id:
                self._unscreened = self._loss(success)
            for evaluation in earlier:
                self._compare(evaluation, success)
            self._judge()

    def _compare(self, earlier: Evaluation, final: Evaluation) -> None:
        before = self._loss(earlier)
        after = self._loss(final)
        self._pairs[earlier.budget].append((before, after))
        lowest = self.losses[self._all_rungs[0]]
        rivals = self.losses[earlier.budget]
        # The first trial is promoted whatever its score, so it is no leader.
        if earlier.trial_id and len(lowest) >= _FEWEST_SCORES and before <= rivals[len(rivals) // 4]:
            spread = max(lowest[len(lowest) // 2] - lowest[0], abs(after - before))
            self._declines[earlier.budget].append(((after - before) / spread if spread else 0.0, after))

    def _judge(self) -> None:
        declining = [rung for rung in self._declines if self._misleads(rung)]
        self.misleading = tuple(rung for rung in self._all_rungs if rung <= max(declining, default=0))
        spent = [rung for rung in self._all_rungs[:-1] if self._is_spent(rung)]
        self.rungs = tuple(rung for rung in self._all_rungs if rung > max(declining + spent, default=0))

    def _misleads(self, rung: int) -> bool:
        latest = self._declines[rung][-_LATEST_LEADERS:]
        lucky = self._unscreened if len(latest) <= _LUCKY_LEADERS else -math.inf
        declines = [d if d == 1 or loss >= lucky else min(d, 0.0) for d, loss in latest]
        return sum(declines) > _WORSE * (len(declines) + _BENEFIT_OF_DOUBT)

    def _is_spent(self, rung: int) -> bool:
        pairs = self._pairs[rung]
        if len(pairs) < _FEWEST_PAIRS * (2 if rung == self._all_rungs[-2] else 1):
            return False
        votes = [_order(a, b) * _order(x, y) for (a, x), (b, y) in combinations(pairs, 2)]
        return sum(votes) < _LEAST_AGREEMENT * len(votes)

    def _loss(self, success: Evaluation) -> float:
        assert success.score is not None
        return self._goal.loss(success.score)


def _order(one: float, other: float) -> int:
    return (one > other) - (one < other)
