"""Promotion when the score alone does not decide: there are other objectives, or requirements.

- Trials that are likely to be feasible at the top budget come first, and the rest go by how far they miss.
- With several objectives, the front comes before the trials that it dominates, and promotions spread over it.
- A chosen bracket has an *outlook* of the earlier ones, which is fixed as it opens: how the required metrics
  grow, and which trade-offs have been promoted already. Any other bracket knows only its own results.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import chain, takewhile, zip_longest

from .._model.course import Bars, Outlook
from .._model.evaluation import Evaluation, Job
from .._model.front import Vector, gain, layers, open_boxes, spread, thinned_front
from .._model.goal import Goal
from .._model.growth import Growth, likely_violation
from .._model.scales import TYPICAL, log_shift, maturity, poor_loss, rescaled
from .._space.space import Point
from .promotion import Decision

_NARROWING = 0.6
_SHARE_WITH_LIMITS = 0.75
_MOST_RIVALS = 24
_LATEST = 200  # results at each budget that a bar is set from


class Tradeoffs:
    """A promotion rule. ``number`` is the bracket's, so that those with one place don't all choose alike."""

    def __init__(
        self,
        goal: Goal,
        top: int,
        number: int,
        quotas: Sequence[int],
        bars: Bars | None,
        outlook: Outlook | None,
    ) -> None:
        self._goal = goal
        self._top = top
        self._number = number
        self._quotas = quotas
        self._bars = bars
        self._outlook = outlook or Outlook()
        self._successes: list[Evaluation] = []

    def start(self, slot: int, point: Point) -> Point:
        return point

    def finish(self, evaluation: Evaluation) -> Evaluation | None:
        if evaluation.score is None or evaluation.round + 1 >= len(self._quotas):
            return None
        bar = self._bars[evaluation.round] if self._bars else None
        if bar is not None and (
            not self._goal.meets(evaluation.score, bar) or self._miss(evaluation, self._outlook.powers)
        ):
            return evaluation
        self._successes.append(evaluation)
        return None

    def certain(self, round_: int, n_outstanding: int) -> list[Evaluation]:
        return []

    def decide(self, round_: int, slots: range) -> Decision:
        results = sorted(self._successes, key=lambda e: e.trial_id)
        self._successes = []
        growth = Growth(self._goal)
        for evaluation in results:
            growth.learn(evaluation)
        known = self._outlook.powers or growth.powers
        rankings = [
            self._ranking(results, powers, len(slots), is_guess=known is None)
            for powers in (self._guesses(results) if known is None else [known])
        ]
        in_turn = {e.trial_id: e for e in chain(*zip_longest(*rankings)) if e is not None}
        promoted = sorted(list(in_turn.values())[: len(slots)], key=lambda e: e.trial_id)
        return Decision(
            [(e.point, e) for e in promoted], len(slots) - len(promoted) if self._bars is None else 0
        )

    def _guesses(self, results: list[Evaluation]) -> list[Sequence[float]]:
        """That the metrics don't grow, and that they grow in proportion, if any result would then fit."""
        guesses: list[Sequence[float]] = [(power,) * len(self._goal.bounds) for power in (0.0, 1.0)]
        hopeful = [powers for powers in guesses if not all(self._miss(e, powers) for e in results)]
        return hopeful[:: -1 if self._number % 2 else 1] or guesses[:1]

    def _miss(self, e: Evaluation, powers: Sequence[float] | None) -> float:
        return likely_violation(self._goal, e, powers, self._top)

    def _ranking(
        self, results: list[Evaluation], powers: Sequence[float], count: int, is_guess: bool
    ) -> list[Evaluation]:
        """A guess is no reason to pass over a result that is feasible now."""
        ranked = sorted(
            results, key=lambda e: (is_guess and not e.feasible, self._miss(e, powers), self._goal.losses(e))
        )
        likely = list(takewhile(lambda e: not self._miss(e, powers), ranked))
        if self._goal.has_front and likely:
            ranked[: len(likely)] = self._over_the_front(likely, count)
        return ranked[:count]

    def _over_the_front(self, results: list[Evaluation], count: int) -> list[Evaluation]:
        vectors = list(map(self._goal.losses, results))
        order: list[int] = []
        for layer in layers(vectors):
            n_left = count - len(order)
            if n_left <= 0:
                break
            turn = self._number % len(layer) if n_left == 1 and not order else 0
            order += (layer[i] for i in spread([vectors[p] for p in layer], n_left + turn)[turn:])
        outlook = self._outlook
        if outlook.poor and not results[0].round:
            boxes = open_boxes(outlook.rivals, outlook.poor)
            gains = [gain(scaled_losses(self._goal, e, outlook.shifts), boxes) for e in results]
            if max(gains) > 0:
                order.insert(0, gains.index(max(gains)))
        return [results[position] for position in dict.fromkeys(order)]


def scaled_losses(goal: Goal, success: Evaluation, shifts: Sequence[float]) -> Vector:
    return tuple(map(rescaled, goal.losses(success), shifts, strict=True))


class Survey:
    """What the planner keeps of the visible history, to give each bracket its outlook."""

    def __init__(self, goal: Goal, top: int) -> None:
        self._goal = goal
        self._top = top
        self._growth = Growth(goal)
        self._typical: defaultdict[int, list[Evaluation]] = defaultdict(list)  # each is by budget
        self._latest: defaultdict[int, deque[Evaluation]] = defaultdict(lambda: deque(maxlen=_LATEST))
        self._promoted: defaultdict[int, list[Evaluation]] = defaultdict(list)
        self._n_finalists = 0

    def launched(self, job: Job | Evaluation) -> None:
        if (previous := job.previous) is not None and job.budget == self._top and self._goal.has_front:
            self._n_finalists += 1
            while previous is not None:
                promoted = self._promoted[previous.budget]
                promoted.append(previous)
                if len(promoted) > _LATEST:
                    promoted[:] = self._goal.front(promoted)[: _LATEST // 2]
                previous = previous.previous

    def learn(self, success: Evaluation) -> None:
        self._growth.learn(success)
        self._latest[success.budget].append(success)
        if len(self._typical[success.budget]) < TYPICAL:
            self._typical[success.budget].append(success)

    def is_likely_feasible(self, success: Evaluation) -> bool:
        return not likely_violation(self._goal, success, self._growth.powers, self._top)

    def n_screened(self, n_opening: int) -> int:
        """How many to try for each that is promoted. A front needs many finalists, so ever fewer."""
        share = 1 - _NARROWING * maturity(self._n_finalists) if self._goal.has_front else _SHARE_WITH_LIMITS
        return max(2, round(n_opening * share))

    def bar(self, budget: int, one_in: int) -> float | None:
        """The score that one in so many have reached while likely to be feasible. A front has no bar."""
        if self._goal.has_front or self._growth.powers is None:
            return None
        latest = self._latest[budget]
        ranked = sorted(filter(self.is_likely_feasible, latest), key=self._goal.losses)
        place = len(latest) // one_in
        return ranked[place].score if place < len(ranked) else None

    def outlook(self, budget: int) -> Outlook:
        goal = self._goal
        typical = self._typical[budget]
        if not (goal.has_front and typical):
            return Outlook(self._growth.powers)
        _, *others = zip(*map(goal.losses, typical), strict=True)
        shifts = (0.0, *map(log_shift, others))

        def vectors(evaluations: Sequence[Evaluation]) -> list[Vector]:
            return [scaled_losses(goal, e, shifts) for e in evaluations if self.is_likely_feasible(e)]

        usual = [scaled_losses(goal, e, shifts) for e in typical]
        front = thinned_front(vectors(self._latest[budget]) or usual, _MOST_RIVALS)
        columns = enumerate(zip(zip(*usual, strict=True), zip(*front, strict=True), strict=True))
        poor = tuple(poor_loss(*losses, not axis, self._n_finalists) for axis, losses in columns)
        rivals = thinned_front(vectors(self._promoted[budget]), _MOST_RIVALS)
        return Outlook(self._growth.powers, shifts, poor, tuple(rivals))
