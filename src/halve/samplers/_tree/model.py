"""Folding evaluations into one tree for each budget."""

import math
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

from ..._model.evaluation import Evaluation
from ..._model.goal import Goal
from ..._space.space import Categorical, Numeric, Point, Space
from ..._util.errors import brief
from ..._util.text import Table
from .._merits import Merits
from .learners import Archive, OptionRanks

# One for each node of the space. A constant has nothing to learn.
Learners = list[Archive | OptionRanks | None]

# A budget's tree replaces that of a lower one once it has this much evidence. A result counts as 1.
_ENOUGH = 25
_GOOD_RESULT = 5  # more, for one whose numbers are remembered


def fresh_learners(space: Space, lambda_: float, alpha: float) -> Learners:
    depths = depths_of(space)
    return [
        Archive(node, position, min(3 * lambda_, 10.0))
        if isinstance(node, Numeric)
        else OptionRanks(node, depths.get(position), alpha)
        if len(node.values) > 1
        else None
        for position, node in enumerate(space.nodes)
    ]


def depths_of(space: Space) -> dict[int, int]:
    """The most parameters that can be active at once below each branching choice, and below -1, the root."""
    depths = dict[int, int]()
    sizes = dict[tuple[int, int], int]()
    for position, node in reversed(list(enumerate(space.nodes))):
        varies = isinstance(node, Numeric) or len(node.values) > 1
        branch = node.branch
        sizes[branch] = sizes.get(branch, 0) + varies + depths.get(position, 0)
        depths[branch[0]] = max(depths.get(branch[0], 0), sizes[branch])
    return depths


class Ranks:
    """The scores so far. New ones wait in a short list, which keeps the cost of each flat."""

    def __init__(self) -> None:
        self._settled: list[float] = []
        self._recent: list[float] = []
        self.count = 0

    def add(self, score: float) -> float:
        """Add a score, and give the share of earlier ones that it beats. A tie counts as half."""
        settled = self._settled
        recent = self._recent
        beaten = bisect_left(settled, score) + bisect_right(settled, score)
        beaten += bisect_left(recent, score) + bisect_right(recent, score)
        rank = beaten / (2 * self.count) if self.count else 0.5
        insort(recent, score)
        self.count += 1
        if len(recent) > 1024 + self.count // 64:
            settled += recent
            settled.sort()
            recent.clear()
        return rank


class BudgetModel:
    """What the results at one budget have taught."""

    def __init__(self, start: Learners, gamma: float) -> None:
        self.learners = list(map(copy, start))
        self.ranks = Ranks()
        self._gamma = gamma
        self.leaders: deque[Point] = deque(maxlen=9)  # the latest configs to have been the best
        self.evidence = 0
        self._best = -math.inf
        self._branch_ranks: defaultdict[tuple[int, int], Ranks] = defaultdict(Ranks)

    def add(self, point: Point, score: float | None, final_rank: float | None = None) -> None:
        """Higher scores are better. A failure, None, ranks last."""
        rank = 0.0 if score is None else self.ranks.add(score)
        rank = rank if final_rank is None else final_rank
        if score is not None and score > self._best:
            self._best = score
            self.leaders.append(point)
        is_good = rank > self._gamma
        self.evidence += (score is not None) + is_good * _GOOD_RESULT
        good_in: dict[int, bool] = {}
        for position, learner in enumerate(self.learners):
            if learner is None or (coordinate := point[position]) is None:
                continue
            if isinstance(learner, OptionRanks):
                learner.add(coordinate, rank)
                if learner.has_branches and score is not None:
                    # A branch that starts badly is tuned by its own best trials, or it could never catch up.
                    good_in[position] = self._branch_ranks[position, coordinate].add(score) > self._gamma
            elif score is not None and (is_good or (good_in and good_in.get(learner.node.branch[0]))):
                learner.add(coordinate, score)


class Model:
    """Scores at different budgets are never compared: each budget has a tree of its own."""

    def __init__(self, start: Learners, gamma: float, merits: Merits) -> None:
        self._start = start
        self._gamma = gamma
        self._merits = merits
        self._budgets: dict[float, BudgetModel] = {}
        self._folded = 0
        self.current = BudgetModel(start, gamma)
        self.budget: float | None = None  # the one that proposals go by

    def catch_up(self, history: Sequence[Evaluation]) -> None:
        """Learn from the evaluations that ``history`` has gained since the last call."""
        for index in range(self._folded, len(history)):
            self.add(history[index])
        self._folded = len(history)

    def add(self, evaluation: Evaluation, final_rank: float | None = None) -> None:
        budget = evaluation.budget
        merit = None if evaluation.score is None else self._merits.of(evaluation)
        if budget not in self._budgets:
            self._budgets[budget] = BudgetModel(self._start, self._gamma)
        self._budgets[budget].add(evaluation.point, merit, final_rank)
        if budget != self.budget and (self.budget is None or self._trust(budget) > self._trust(self.budget)):
            self.budget = budget
            self.current = self._budgets[budget]

    def inheritance(self) -> Learners:
        """The starting point of a sweep that is warm-started from this one."""
        learners = list(map(copy, self.current.learners))
        for learner in learners:
            if isinstance(learner, Archive):
                learner.inherit()
        return learners

    def _trust(self, budget: float) -> tuple[int, float]:
        return min(self._budgets[budget].evidence, _ENOUGH), budget


def final_ranks(evaluations: Sequence[Evaluation], goal: Goal) -> list[tuple[Evaluation, float]]:
    """Each with its rank among all the others at its budget, so that a good early trial gets its due."""
    scores = dict[float, list[float]]()
    judge = Merits(goal, max((e.budget for e in evaluations), default=1))
    merits = [None if e.score is None else judge.of(e) for e in evaluations]
    for e, merit in zip(evaluations, merits, strict=True):
        if merit is not None:
            scores.setdefault(e.budget, []).append(merit)
    for peers in scores.values():
        peers.sort()

    def rank(score: float, peers: list[float]) -> float:
        beaten = bisect_left(peers, score) + bisect_right(peers, score) - 1
        return beaten / (2 * len(peers) - 2) if len(peers) > 1 else 0.5

    pairs = zip(evaluations, merits, strict=True)
    return [(e, 0.0 if merit is None else rank(merit, scores[e.budget])) for e, merit in pairs]


class LearnedChoice(NamedTuple):
    """The chance of each option (or label), in the space's order."""

    options: tuple[Any, ...]
    probabilities: tuple[float, ...]

    def __str__(self) -> str:
        ranked = sorted(zip(self.options, self.probabilities, strict=True), key=lambda pair: -pair[1])
        shown = [f"{brief(option)} {probability:.0%}" for option, probability in ranked[:5]]
        return ", ".join(shown + ["..."] * (len(ranked) > 5))


class LearnedRange(NamedTuple):
    """The weighted mean of the good values, and one standard deviation each way, on the parameter's scale."""

    mean: float
    low: float
    high: float
    n_results: int  # of the 25 values that it remembers; the rest are from the starting grid or a prior

    def __str__(self) -> str:
        return f"{self.mean:.4g} ({self.low:.4g} to {self.high:.4g}), from {self.n_results} good values"


Belief = LearnedChoice | LearnedRange


class Learned(Mapping[str, Belief]):
    """From each parameter's path, such as ``"model['svm'].C"``, to what is known of it at ``budget``."""

    def __init__(self, beliefs: dict[str, Belief], budget: float | None) -> None:
        self._priors = beliefs
        self.budget = budget

    def __getitem__(self, path: str) -> Belief:
        return self._priors[path]

    def __iter__(self) -> Iterator[str]:
        return iter(self._priors)

    def __len__(self) -> int:
        return len(self._priors)

    def __repr__(self) -> str:
        title = "Nothing learned yet" if self.budget is None else f"Learned at budget {self.budget:g}"
        rows = [(path if path.isprintable() else repr(path), str(belief)) for path, belief in self.items()]
        return Table(title, ("parameter", "favoured"), rows, "<<").text()


def summary(space: Space, model: Model, progress: float) -> Learned:
    beliefs: dict[str, Belief] = {}
    for node, learner in zip(space.nodes, model.current.learners, strict=True):
        if isinstance(learner, Archive):
            beliefs[node.path] = LearnedRange(
                node.from_unit(learner.mean), *learner.span(1), learner.n_results
            )
        elif isinstance(learner, OptionRanks) and isinstance(node, Categorical):
            beliefs[node.path] = LearnedChoice(node.shown, tuple(learner.probabilities(progress)))
    return Learned(beliefs, model.budget)
