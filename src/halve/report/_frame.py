"""A result as arrays, with an entry for each evaluation."""

from collections.abc import Iterable
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._model.evaluation import Evaluation
from .._model.result import Result, costs
from .._space.space import Categorical, Node
from .._util.errors import DefinitionError, brief
from .._views.failures import FailureGroup, failures
from .._views.tally import LONG_PAUSE
from ._options import Options

type Array = NDArray[Any]

LARGEST = 1e150  # a penalty such as sys.float_info.max would overflow a difference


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
        self.score = np.clip(score, -LARGEST, LARGEST)
        self.loss = goal.loss(self.score)
        violation = self._column("violation", float)
        self.feasible = self.ok & (violation == 0)
        metrics = {name: self._metric(name) for name in goal.metric_names}
        # What the goal names, with the score first.
        self.values = {goal.score_name: self.score} | {
            name: np.clip(own, -LARGEST, LARGEST) for name, own in metrics.items()
        }
        ties = [metrics[name] * (-1 if self.is_maximized(name) else 1) for name, _ in goal.objectives[:0:-1]]
        # Every row, in the order of `Goal.rank`, but for a race's leader. Failures are last.
        is_led = np.array([e is not result.leader for e in result.evaluations], bool)
        self.best_first: Array = np.lexsort(
            (self.trial, *ties, goal.loss(score), violation, -self.budget, is_led, ~self.ok)
        )
        self.place = np.argsort(self.best_first)  # in the page's table
        self.budgets: list[float] = np.unique(self.budget).tolist()

    def __len__(self) -> int:
        return len(self.trial)

    def is_maximized(self, name: str) -> bool:
        """Whether more of a metric is better. If it is only required, whether it has no upper limit."""
        goal = self.result.goal
        ways = {goal.score_name: goal.direction, **dict(goal.objectives)}
        return ways[name] == "maximize" if name in ways else goal.require[name][1] is None

    def limits(self, name: str) -> list[float]:
        ends = self.result.goal.require.get(name, ())
        return [end for end in ends if end is not None and abs(end) < LARGEST]

    @cached_property
    def front(self) -> list[Evaluation]:
        """Empty if there is only one objective."""
        return self.result.front if self.result.goal.has_front else []

    @cached_property
    def in_front(self) -> Array:
        chosen = np.zeros(len(self), bool)
        chosen[self.rows_of(self.front)] = True
        return chosen

    @cached_property
    def failures(self) -> list[FailureGroup]:
        return failures(self.result)

    @cached_property
    def failure_group(self) -> Array:
        """Each row's position in ``failures``, or -1."""
        groups = np.full(len(self), -1)
        for position, group in enumerate(self.failures):
            groups[self.rows_of(group.evaluations)] = position
        return groups

    @cached_property
    def options(self) -> Options:
        return Options(self.result.space)

    @cached_property
    def option_names(self) -> dict[int, dict[int, str]]:
        """A short name for each option that was tried, by its parameter's position and its index."""
        names = {}
        for position, node in enumerate(self.result.space.nodes):
            if isinstance(node, Categorical):
                tried = sorted({e.point[position] for e in self.result.evaluations} - {None})
                names[position] = dict(zip(tried, self.options.names(position, tried), strict=True))
        return names

    def rows_of(self, evaluations: Iterable[Evaluation]) -> list[int]:
        return [self._rows[id(evaluation)] for evaluation in evaluations]

    @cached_property
    def _rows(self) -> dict[int, int]:
        return {id(evaluation): row for row, evaluation in enumerate(self.result.evaluations)}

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

    def _metric(self, name: str) -> Array:
        value = self.result.goal.value
        return np.array([None if e.score is None else value(e, name) for e in self.result.evaluations], float)

    def _column(self, name: str, kind: type) -> Array:
        return np.array(list(map(attrgetter(name), self.result.evaluations)), kind)
