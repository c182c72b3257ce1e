"""The sampler's options, and how it draws a config."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from attrs import frozen

from ..._model.evaluation import Evaluation
from ..._model.goal import Goal
from ..._model.result import Result, n_planned
from ..._space.space import Node, Point, Space
from ..._util.errors import DefinitionError, brief, finite_number, positive_number, whole_number
from .._merits import Merits
from .._protocol import BuiltIn, Request
from .learners import Archive
from .model import BudgetModel, Learned, Learners, Model, depths_of, final_ranks, fresh_learners, summary
from .refinement import refined

_TO_THE_EDGE = 0.3  # the chance that a rejected point is moved to the region's edge, and not drawn again


@frozen(kw_only=True)
class Tree(BuiltIn):
    """Learns each parameter on its own, from the ranks of the trials in which it was active.

    Attributes:
        explore: the chance, for each parameter, of a uniform draw.
        refine: the share of trials that are small moves from the best config. It grows to this from 0.
        n_warmup: so many first trials are wholly uniform.
        gamma: the rank, from 0 to 1, that a trial must pass for its numbers to be remembered.
        lambda_: how strongly the best remembered numbers are preferred.
        alpha: imaginary average results for each option of a choice. More make it slower to judge.
        temp: above 1 evens out the chances of a choice's options; below 1 sharpens them.
    """

    learns = True

    explore: float = 0.05
    refine: float = 0.7
    n_warmup: int = 0
    gamma: float = 0.85
    lambda_: float = 2.0
    alpha: float = 3.0
    temp: float = 1.0

    def __attrs_post_init__(self) -> None:
        # Plain numbers are stored, so that a checkpoint holds the same definition for 2, 2.0 and numpy's 2.
        object.__setattr__(self, "n_warmup", whole_number("n_warmup", self.n_warmup, 0))
        for name in ("explore", "refine", "gamma", "lambda_", "alpha", "temp"):
            object.__setattr__(self, name, finite_number(name, getattr(self, name)))
        for name in ("lambda_", "alpha", "temp"):
            positive_number(name, getattr(self, name))
        for name in ("explore", "refine"):
            if not 0 <= getattr(self, name) <= 1:
                raise DefinitionError(f"{name} must be from 0 to 1, not {getattr(self, name)}")
        if not 0 <= self.gamma < 1:
            raise DefinitionError(f"gamma must be at least 0 and below 1, not {self.gamma}")

    def propose(self, request: Request) -> Point:
        model, most_active = request.cache.get("tree") or self._start(request)
        model.catch_up(request.history)
        trial = len(request.history) if request.index is None else request.index
        progress = min(trial / max(request.horizon.stop, 1), 1.0)
        # A proposal that was tried already calls for a wider look.
        explore = 1.0 if trial < self.n_warmup else self.explore + request.attempt**2 / (2 * most_active)
        n_draws = 1 + 3 * most_active
        point = self._point(request, model.current, request.uniforms(n_draws), explore, progress)
        region = request.region
        if region is None or not request.history or trial < self.n_warmup:
            return point  # if it is rejected, a uniform draw takes its place
        rng = request.rng()
        while not region.allows(point):
            if rng.random() < _TO_THE_EDGE:
                return region.approach(rng.choice(request.history).point, point, rng) or region.draw(rng)
            point = self._point(
                request, model.current, [rng.random() for _ in range(n_draws)], explore, progress
            )
        return point

    def learned(self, result: Result) -> Learned:
        """What this sampler makes of a result from any sampler. Print it, or index it by path."""
        if not isinstance(result, Result):
            raise DefinitionError(f"learned takes a Result, not {brief(result)}")
        model = trained(self, result.space, result.goal, ((e, None) for e in result.evaluations))
        planned = n_planned(result) or len(result.evaluations)
        return summary(result.space, model, len(result.evaluations) / max(planned, 1))

    def _point(
        self, request: Request, tree: BudgetModel, draws: list[float], explore: float, progress: float
    ) -> Point:
        space = request.space
        refines = tree.leaders and draws[0] < self.refine * progress * (1 - explore)
        if not (refines and (point := refined(tree, draws[1:4]))):
            return self._draw(space.nodes, tree.learners, iter(draws[1:]).__next__, explore, progress)
        if space.is_conditional:  # the move may have changed what is active
            uniform = request.rng().random
            pairs = zip(space.nodes, point, strict=True)
            return space.settled(node.from_unit(uniform()) if own is None else own for node, own in pairs)
        return point

    def _draw(
        self,
        nodes: Sequence[Node],
        learners: Learners,
        draw: Callable[[], float],
        explore: float,
        progress: float,
    ) -> Point:
        point: list[Any] = []
        for node, learner in zip(nodes, learners, strict=True):
            if (node.parent >= 0 or node.condition) and not node.is_active(point):
                point.append(None)
            elif learner is None:
                point.append(0)
            elif (pick := draw()) < explore:
                point.append(node.from_unit(draw()))
            elif isinstance(learner, Archive):
                noise = math.sqrt(-2 * math.log(1 - draw())) * math.cos(math.tau * draw())
                point.append(learner.draw((pick - explore) / (1 - explore), noise))
            else:
                point.append(learner.draw(draw(), progress, self.temp))
        return tuple(point)

    def _start(self, request: Request) -> tuple[Model, int]:
        ranked = final_ranks(request.warm_start, request.goal)
        start = trained(self, request.space, request.goal, ranked).inheritance()
        most_active = max(depths_of(request.space)[-1], 1)
        request.cache["tree"] = state = (
            Model(start, self.gamma, Merits(request.goal, request.budgets[-1])),
            most_active,
        )
        return state


def trained(tree: Tree, space: Space, goal: Goal, ranked: Iterable[tuple[Evaluation, float | None]]) -> Model:
    """A model of finished evaluations. One without a rank is ranked among those before it."""
    ranked = list(ranked)
    merits = Merits(goal, max((e.budget for e, _ in ranked), default=1))
    model = Model(fresh_learners(space, tree.lambda_, tree.alpha), tree.gamma, merits)
    for evaluation, rank in ranked:
        model.add(evaluation, rank)
    return model
