"""The last stretch of a sweep that goes by the clock, in which its leaders get the top budget."""

import heapq
import math
from collections import deque
from collections.abc import Callable
from statistics import median

from .._model.evaluation import Evaluation, Job
from .._model.goal import Goal, Rank
from .._space.space import Point

_STRETCH = 1.5  # times as long as a trial takes to the top budget
_LATEST = 15  # durations that are gone by


class LastStretch:
    """The leaders are the best configs at the highest budget short of the top."""

    def __init__(self, goal: Goal, top: int) -> None:
        self._goal = goal
        self._top = top
        self._leaders: list[tuple[Rank, Evaluation]] = []  # a heap
        self._best: dict[int, Rank] = {}  # the rank, by budget
        self._highest: dict[Point, int] = {}  # the budget at which each config has been launched
        self._seconds: dict[int, float] = {}  # so far, by trial id
        self._timed: deque[float] = deque(maxlen=_LATEST)  # whole trials
        self._scaled: deque[float] = deque(maxlen=_LATEST)  # from first rounds
        self._run_seconds = 0.0
        self._n_at_top = 0  # that are running or have succeeded

    def launched(self, job: Job | Evaluation) -> None:
        self._highest[job.point] = max(job.budget, self._highest.get(job.point, 0))
        self._n_at_top += job.budget == self._top

    def finished(self, e: Evaluation) -> None:
        seconds = self._seconds.pop(e.trial_id, 0.0) + e.duration
        if e.score is None:
            self._n_at_top -= e.budget == self._top
        elif e.budget == self._top:
            self._timed.append(seconds)
        else:
            self._seconds[e.trial_id] = seconds
            self._scaled.append(seconds * self._top / e.budget)
            rank = self._goal.rank(e)
            self._best[e.budget] = min(rank, self._best.get(e.budget, rank))
            heapq.heappush(self._leaders, (rank, e))

    def has_begun(self, time_left: float) -> bool:
        if time_left == math.inf:
            return False
        self._run_seconds = max(self._run_seconds, time_left)
        return time_left < _STRETCH * self._trial_seconds()

    def has_time_for_another(self, time_left: float) -> bool:
        """A sweep with no result at the top budget runs over rather than end without one."""
        return time_left >= self._trial_seconds() or not self._n_at_top

    def next_leader(self, is_promising: Callable[[Evaluation], bool], unbeaten_only: bool) -> Point | None:
        while self._leaders:
            rank, e = heapq.heappop(self._leaders)
            is_eligible = rank == self._best[e.budget] or not unbeaten_only
            if is_eligible and self._highest[e.point] == e.budget and is_promising(e):
                return e.point
        return None

    def _trial_seconds(self) -> float:
        seconds = median(self._timed or self._scaled or [0.0])
        # A run that is too short for any trial would otherwise do nothing, however often it is resumed.
        return seconds if seconds < self._run_seconds else self._run_seconds / 2 / _STRETCH
