"""Promotion rules. Each bracket has one, which decides who enters its next round.

- A decision depends on the results of the round, and never on the order in which they arrived.
- A rule may say sooner that a trial is out, so that its model can be let go, but only if that is certain.
- Likewise it may say sooner that a trial is promoted, so that a worker need not idle.
- A slot that a decision neither fills nor refills stays unused. If all do, the bracket ends there.
"""

import heapq
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, Protocol

from .._model.course import Bars
from .._model.evaluation import Evaluation
from .._model.goal import Goal
from .._model.schedules import Bracket
from .._space.region import Region
from .._space.space import Point, Space
from .._util.errors import DefinitionError
from ..iteration import BaseIteration, ConfigId, EvaluationRun, SuccessiveHalving, SuccessiveResampling


class Decision(NamedTuple):
    entrants: Sequence[tuple[Point, Evaluation | None]]  # each with its trial's last result, if it has one
    n_refills: int  # new trials from the sampler


class PromotionRule(Protocol):
    def start(self, slot: int, point: Point) -> Point:
        """Hear of a new trial, and give the config that it is to have."""

    def finish(self, evaluation: Evaluation) -> Evaluation | None:
        """Hear of a result, and give a success of this round that can no longer be promoted, if any."""

    def certain(self, round_: int, n_outstanding: int) -> list[Evaluation]:
        """Those who are promoted however the round's outstanding results turn out, best first."""

    def decide(self, round_: int, slots: range) -> Decision:
        """All of a round's results are in. ``slots`` are the next round's, and empty after the last."""


class TopK:
    """Promotes the best ``quotas[round]`` in order of trial id, and refills what failures leave empty.

    With ``bars``, only those who meet the round's are promoted, and nothing is refilled.
    """

    def __init__(self, goal: Goal, quotas: Sequence[int], bars: Bars | None = None) -> None:
        self._bars = bars
        self._goal = goal
        self._quotas = quotas
        self._leaders: list[tuple[float, int, Evaluation]] = []  # a heap, worst first

    def start(self, slot: int, point: Point) -> Point:
        return point

    def finish(self, evaluation: Evaluation) -> Evaluation | None:
        if evaluation.score is None or evaluation.round + 1 >= len(self._quotas):
            return None
        bar = self._bars[evaluation.round] if self._bars else None
        if bar is not None and not self._goal.meets(evaluation.score, bar):
            return evaluation
        heapq.heappush(self._leaders, (-self._goal.loss(evaluation.score), -evaluation.trial_id, evaluation))
        is_over_quota = len(self._leaders) > self._quotas[evaluation.round + 1]
        return heapq.heappop(self._leaders)[2] if is_over_quota else None

    def certain(self, round_: int, n_outstanding: int) -> list[Evaluation]:
        return [e for *_, e in heapq.nlargest(self._quotas[round_ + 1] - n_outstanding, self._leaders)]

    def decide(self, round_: int, slots: range) -> Decision:
        promoted = sorted((leader for *_, leader in self._leaders), key=lambda e: e.trial_id)
        self._leaders = []
        return Decision(
            [(e.point, e) for e in promoted], len(slots) - len(promoted) if self._bars is None else 0
        )


class IterationRule:
    """Leaves the decisions to a class from ``halve.iteration``, and refills the slots that it leaves."""

    def __init__(
        self,
        kind: Callable[..., BaseIteration],
        goal: Goal,
        space: Space,
        region: Region | None,
        number: int,
        bracket: Bracket,
    ) -> None:
        sizes, budgets = map(list, zip(*bracket.rounds, strict=True))
        self._iteration = iteration = kind(number, sizes, budgets, _no_sampler)
        self._goal = goal
        self._space = space
        self._region = region
        self._running: dict[int, ConfigId] = {}  # by slot
        self._successes: dict[ConfigId, Evaluation] = {}
        self._points: dict[int, tuple[Point, object]] = {}  # by the id of each config that we gave it
        # Any method of the user's own, even `quota`, may look at the whole round, so nobody is out early.
        ranks_by_loss = type(iteration) in (BaseIteration, SuccessiveHalving, SuccessiveResampling)
        self._early = TopK(goal, list(map(iteration.quota, range(len(sizes)))) if ranks_by_loss else [])

    def start(self, slot: int, point: Point) -> Point:
        config = self._space.originals(point)
        self._points[id(config)] = point, config
        self._iteration.add_configuration(config)
        return self._launch(slot)[0]

    def finish(self, evaluation: Evaluation) -> Evaluation | None:
        config_id = self._running.pop(evaluation.slot)
        if evaluation.score is not None:
            self._successes[config_id] = evaluation
        self._iteration.register_result(EvaluationRun(config_id, evaluation, self._goal), True)
        return self._early.finish(evaluation)

    def certain(self, round_: int, n_outstanding: int) -> list[Evaluation]:
        return []

    def decide(self, round_: int, slots: range) -> Decision:
        iteration = self._iteration
        self._early.decide(round_, slots)
        iteration.process_results()
        if iteration.is_finished == bool(slots) or (slots and iteration.stage != round_ + 1):
            raise DefinitionError(
                f"{type(iteration).__name__}.process_results must move on by exactly one stage"
            )
        count = iteration.actual_num_configs[round_ + 1] if slots else 0
        if count > len(slots):
            self._refuse()
        return Decision([self._launch(slot) for slot in slots[:count]], len(slots) - count)

    def _launch(self, slot: int) -> tuple[Point, Evaluation | None]:
        config_id, config, _ = self._iteration.get_next_run() or self._refuse()
        self._running[slot] = config_id
        point = self._points[id(config)][0] if id(config) in self._points else self._invented(config)
        return point, self._successes.pop(config_id, None)

    def _invented(self, config: Mapping[str, Any]) -> Point:
        point = self._space.encode(config)
        if self._region is not None:
            self._region.check(point)
        return point

    def _refuse(self) -> NoReturn:
        raise DefinitionError(f"{type(self._iteration).__name__} must queue the configs that it counts")


def _no_sampler(budget: float) -> None:
    raise DefinitionError("an iteration in a sweep can't sample: leave slots empty, and the sweep fills them")
