"""A result as arrays, with an entry for each evaluation."""

from functools import cached_property
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._model.result import Result, costs
from .._space.space import Categorical, Node
from .._util.errors import DefinitionError, brief
from .._views.tally import LONG_PAUSE

Array: TypeAlias = NDArray[Any]

_LARGEST = 1e150  # a penalty such as sys.float_info.max would overflow a difference


class Frame:
    """A failure's score is NaN, and so is the coordinate of an inactive parameter."""

    def __init__(self, result: Result) -> None:
        if not isinstance(result, Result):
            raise DefinitionError(f"expected a Result, such as halve.load(path) gives, not {brief(result)}")
        self.result = result
        self.trial, self.bracket, self.round = (
            self._column(n, int) for n in ("trial_id", "bracket", "round")
        )
        self.budget = self._column("budget", float)
        score = self._column("score", float)
        self.ok = ~np.isnan(score)
        goal = result.goal
        self.score = np.clip(score, -_LARGEST, _LARGEST)
        self.loss = goal.loss(self.score)
        # Every row, in the order that `Result.best` judges by. Failures are last.
        self.best_first: Array = np.lexsort((self.trial, goal.loss(score), -self.budget, ~self.ok))
        self.budgets: list[float] = np.unique(self.budget).tolist()

    def __len__(self) -> int:
        return len(self.trial)

    @cached_property
    def costs(self) -> dict[int, float]:
        """What was paid for each row, by slot."""
        return {e.slot: cost for e, cost in zip(self.result.evaluations, costs(self.result), strict=True)}

    @cached_property
    def added_budget(self) -> Array:
        """The budget that each row spent."""
        spent = np.array([e.reached or e.budget for e in self.result.evaluations], float)
        if self.result.incremental:
            promoted = self.following >= 0
            spent[self.following[promoted]] -= spent[promoted]
        return spent

    @cached_property
    def following(self) -> Array:
        """The row of each trial's next evaluation, or -1."""
        order = np.lexsort((self.budget, self.trial))
        same = self.trial[order[1:]] == self.trial[order[:-1]]
        following = np.full(len(self), -1)
        following[order[:-1][same]] = order[1:][same]
        return following

    @cached_property
    def is_first(self) -> Array:
        """Whether a row is its trial's first evaluation."""
        first = np.ones(len(self), bool)
        first[self.following[self.following >= 0]] = False
        return first

    @cached_property
    def times(self) -> tuple[Array, Array]:
        """Starts and ends in seconds from the first start, with long pauses left out."""
        started = self._column("started", float)
        finished = self._column("finished", float)
        order = np.argsort(started)
        gaps = started[order][1:] - np.maximum.accumulate(finished[order])[:-1]
        skipped = np.empty(len(self))
        skipped[order] = np.cumsum(np.concatenate([started[order[:1]], np.where(gaps > LONG_PAUSE, gaps, 0)]))
        return started - skipped, finished - skipped

    @cached_property
    def parameters(self) -> list[tuple[Node, Array]]:
        """The parameters that are not constants, with their coordinates."""
        nodes = self.result.space.nodes
        points = np.array([e.point for e in self.result.evaluations], float).reshape(len(self), len(nodes))
        return [
            (node, points[:, position])
            for position, node in enumerate(nodes)
            if not (isinstance(node, Categorical) and len(node.values) == 1)
        ]

    def sample(self, rows: Array, most: int) -> Array:
        """At most about ``most`` of ``rows``: the best few, and an even draw from each budget."""
        if len(rows) <= most:
            return rows
        random = np.random.default_rng(0)
        groups = [rows[self.budget[rows] == budget] for budget in self.budgets]
        kept = [self.best_first[np.isin(self.best_first, rows)][: most // 100 + 1]]
        room = most
        for position, group in enumerate(sorted(groups, key=len)):
            count = min(len(group), room // (len(groups) - position))
            kept.append(random.choice(group, count, replace=False))
            room -= count
        return np.unique(np.concatenate(kept))

    def _column(self, name: str, kind: type) -> Array:
        return np.array(list(map(attrgetter(name), self.result.evaluations)), kind)
