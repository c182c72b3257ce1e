"""Asks the sampler, with only what it may see, until it gives a config that has not been tried."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from attrs import evolve

from .._values.errors import SpaceError
from .._values.evaluation import Evaluation
from .._values.nodes import Numeric
from .._values.plan import Plan
from .._values.space import Point
from ..samplers._protocol import BuiltIn, Pending, Request
from ..samplers._space_filling import Random
from .definition import Definition

_SAMPLER_ATTEMPTS = 4
_RANDOM_ATTEMPTS = 32


class Proposer:
    """Hears of launches and finishes in proposal order, so its state is the visible history."""

    def __init__(self, definition: Definition) -> None:
        sampler, space, plan = definition.sampler, definition.space, definition.plan
        self._definition, self._space, self._learns = definition, space, sampler.learns
        self._built_in = isinstance(sampler, BuiltIn) and type(sampler).__module__.startswith("halve.")
        traits: Any = sampler if self._built_in else None  # a user's subclass is promised nothing
        self.quick: bool = getattr(traits, "quick", False)
        self.scatters: bool = getattr(traits, "scatters", False)
        self._floats = [
            i for i, node in enumerate(space.nodes) if isinstance(node, Numeric) and not node.integer
        ]
        self._history: list[Evaluation] = []
        self._pending: dict[int, Pending] = {}
        # Once a finite space is used up, a sampler that doesn't learn goes round it again in a new lap.
        self._lap: dict[Point, None] = {}
        self._scanned = 0
        self._request = Request(
            space=space,
            seed=definition.seed,
            maximize=definition.direction == "maximize",
            history=self._history,
            warm_start=definition.warm_start,
            tried=self._lap.keys(),
            cache={},
        )
        skipped = len(definition.initial)
        self._first_index = list(accumulate((b.n_configs for b in plan.brackets), initial=-skipped))
        self._outlooks = [
            (
                range(max(0, self._first_index[start]), self._first_index[stop]),
                Plan(plan.brackets[:stop]).budgets,
            )
            for start, stop in pairwise([0, *definition.extensions])
        ]

    def launched(self, slot: int, point: Point, budget: int, is_new: bool) -> None:
        if self._learns:
            self._pending[slot] = Pending(point, budget)
        if is_new and not self.is_scattered(point):
            self._lap[point] = None
            if not self._learns and len(self._lap) >= self._space.size:
                self._lap, self._scanned = {}, 0

    def finished(self, evaluation: Evaluation) -> None:
        del self._pending[evaluation.slot]
        self._history.append(evaluation)

    def is_scattered(self, point: Point) -> bool:
        """Whether the point holds a float drawn at random, and so can't be a repeat."""
        if self.scatters:
            for position in self._floats:
                if point[position] is not None:
                    return True
        return False

    def refill(self, slot: int) -> Point:
        """What a sampler that scatters proposes first for a refill. It leaves the shared request alone."""
        return Random().propose(evolve(self._request, trial_id=slot, attempt=0))

    def propose(self, slot: int, bracket: int, round_: int, offset: int) -> Point:
        """The config for the slot at ``offset`` in its round."""
        definition, request = self._definition, self._request
        index = self._first_index[bracket] + offset
        if index < 0 and not round_:
            return definition.initial[index]
        request.trial_id, request.index, request.attempt = slot, None if round_ else index, 0
        request.budget = definition.plan.brackets[bracket].rounds[round_].budget
        request.horizon, request.budgets = self._outlooks[bisect_right(definition.extensions, bracket)]
        if self._learns:
            request.pending = tuple(self._pending.values())
        point = self._ask()
        while self._lap and point in self._lap and len(self._lap) < self._space.size:
            request.attempt += 1
            if request.attempt < _SAMPLER_ATTEMPTS:
                point = self._ask()
            elif request.attempt < _SAMPLER_ATTEMPTS + _RANDOM_ATTEMPTS:
                point = Random().propose(request)
            else:
                return point if self._floats else self._first_untried()
        return point

    def _ask(self) -> Point:
        sampler, request = self._definition.sampler, self._request
        if self._built_in:
            return sampler.propose(request)  # type: ignore[return-value]
        proposal = sampler.propose(evolve(request, history=_Prefix(self._history)))
        try:
            is_point = isinstance(proposal, tuple)
            return self._space.encode(self._space.originals(proposal) if is_point else proposal)  # type: ignore[arg-type]
        except (ValueError, TypeError, IndexError) as error:
            raise SpaceError(
                f"{type(sampler).__name__} proposed a config outside the space: {error}"
            ) from None

    def _first_untried(self) -> Point:
        while (point := self._space.point_at(self._scanned)) in self._lap:
            self._scanned += 1
        return point


class _Prefix(Sequence[Evaluation]):
    """A growing list, read-only and as long as it is now."""

    def __init__(self, items: list[Evaluation]) -> None:
        self._items, self._indices = items, range(len(items))

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self._items[i] for i in self._indices[index]]
        return self._items[self._indices[index]]
