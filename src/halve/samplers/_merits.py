"""One number for how good a result is, for the samplers that learn from no more than that."""

from collections import defaultdict, deque

from .._model.evaluation import Evaluation
from .._model.front import Vector, dominates
from .._model.goal import Goal
from .._model.growth import Growth, likely_violation

_INFEASIBLE = -1e200
_MOST_ON_FRONT = 64


class Merits:
    """Higher is better. Each success is shown once, in order, and is judged by those before it.

    With several objectives, a result loses a point for each on the front that dominates it. Among equals the
    later is better, as it has met stronger rivals.
    """

    def __init__(self, goal: Goal, top: int) -> None:
        self.growth = Growth(goal)
        self.fronts: defaultdict[int, deque[tuple[Vector, Evaluation]]] = defaultdict(deque)  # by budget
        self._goal = goal
        self._is_plain = goal.is_plain
        self._top = top
        self._count = 0

    def of(self, success: Evaluation) -> float:
        assert success.score is not None
        goal = self._goal
        if self._is_plain:
            return -goal.loss(success.score)
        self.growth.learn(success)
        if violation := likely_violation(goal, success, self.growth.powers, self._top):
            return _INFEASIBLE * min(1 + violation, 1e100)
        vector = goal.losses(success)
        front = self.fronts[success.budget]
        n_better = sum(dominates(other, vector) for other, _ in front)
        if not n_better:
            kept = (pair for pair in front if not dominates(vector, pair[0]))
            self.fronts[success.budget] = deque([*kept, (vector, success)], _MOST_ON_FRONT)
        self._count += 1
        return -n_better - 1 / self._count if goal.has_front else -vector[0]
