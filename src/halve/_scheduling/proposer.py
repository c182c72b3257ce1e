"""Asks the sampler, with only what it may see, until it gives a valid config that has not been tried."""

from collections.abc import Sequence
from typing import Any

from attrs import evolve

from .._model.evaluation import Evaluation, Job
from .._space.nodes import is_continuous
from .._space.region import Listing, Region
from .._space.space import Point
from .._util.errors import SpaceError
from ..samplers._protocol import BuiltIn, Pending, Request
from ..samplers._space_filling import Random
from .bracket import OpenBracket
from .definition import Definition
from .planner import Planner
from .schedule import Schedule

_SAMPLER_ATTEMPTS = 4
_REJECTED_ATTEMPTS = 100
_RANDOM_ATTEMPTS = 32
_FIRST_HORIZON = 64  # trials


class Proposer:
    """Hears of launches and finishes in proposal order, so its state is the visible history."""

    def __init__(self, definition: Definition, schedule: Schedule, planner: Planner) -> None:
        sampler = definition.sampler
        space = definition.space
        self._definition = definition
        self._schedule = schedule
        self._planner = planner
        self._space = space
        self._learns = sampler.learns
        self._has_horizon = not (definition.chooses or definition.plan.is_open_ended)
        self._n_expected = _FIRST_HORIZON if definition.plan.is_open_ended else definition.plan.n_trials
        self._built_in = isinstance(sampler, BuiltIn) and type(sampler).__module__.startswith("halve.")
        self._region = region = definition.region
        # A user's subclass is promised nothing, and a search for a valid config may take long.
        traits: Any = sampler if self._built_in and region is None else None
        self.is_quick: bool = getattr(traits, "quick", False)
        self.never_repeats: bool = getattr(traits, "never_repeats", False)
        self._floats = [i for i, node in enumerate(space.nodes) if is_continuous(node)]
        self._listing = None if region is None else Listing(region.listed(space.lattice))
        self._counted = None if region is None else region.points
        self._history: list[Evaluation] = []
        self._pending: dict[int, Pending] = {}
        # Once a finite space is used up, a sampler that doesn't learn goes round it again in a new lap.
        self._goes_round = not (sampler.learns or definition.plan.is_open_ended)
        self._tried: dict[Point, int] = {}  # with the highest budget
        self._scanned = 0
        self._request = Request(
            space=space,
            seed=definition.seed,
            goal=definition.goal,
            history=self._history,
            warm_start=definition.warm_start,
            tried=self._tried.keys(),
            cache={},
            weighs_cost=not definition.reproducible,
            region=region,
        )
        self._bracket: OpenBracket | None = None  # that the request describes
        self._first_index = 0

    def launched(self, job: Job | Evaluation) -> None:
        point = job.point
        if self._learns:
            self._pending[job.slot] = Pending(point, job.budget)
        if self._counted and point not in self._counted:
            pass  # it is from before `valid` was edited, so it uses up none of the space
        elif job.trial_id == job.slot and not self.is_unique(point):
            self._tried[point] = max(job.budget, self._tried.get(point, 0))
            if self._goes_round and len(self._tried) >= self._space.size:
                self._tried = {}
                self._scanned = 0
        elif job.round and self._definition.chooses:
            self._tried[point] = max(job.budget, self._tried.get(point, 0))
        if self._definition.chooses:
            self._planner.launched(job, len(self._tried))

    def finished(self, evaluation: Evaluation) -> None:
        misleading = self._planner.trust.misleading
        self._planner.learn(evaluation)
        if self._planner.trust.misleading != misleading:
            self._forget(self._planner.trust.misleading)
        if self._learns:
            del self._pending[evaluation.slot]
            self._history.append(evaluation)

    def is_unique(self, point: Point) -> bool:
        """Whether the point holds a float drawn at random, and so can't be a repeat."""
        if self.never_repeats:
            for position in self._floats:
                if point[position] is not None:
                    return True
        return False

    def refill(self, slot: int) -> Point:
        """The first proposal for a refill, if it ``never_repeats``. It leaves the shared request alone."""
        return Random().propose(evolve(self._request, trial_id=slot, attempt=0))

    def propose(self, bracket: OpenBracket) -> Point:
        """The config for the bracket's first vacancy."""
        request = self._request
        initial = self._definition.initial
        if bracket is not self._bracket:
            self._bracket = bracket
            self._first_index = self._schedule.first_trial(bracket.number) - len(initial)
            trials, request.budgets = self._schedule.horizon(bracket.number)
            request.horizon = range(max(0, trials.start - len(initial)), trials.stop - len(initial))
        index = self._first_index + bracket.next_slot - bracket.slots.start
        if index < 0 and not bracket.round:
            return initial[index]
        if not self._has_horizon:
            request.horizon = self._expected_horizon(index)
            request.budgets = self._planner.rungs
            request.misleading = self._planner.trust.misleading
        request.trial_id = bracket.next_slot
        request.index = None if bracket.round else index
        request.attempt = 0
        request.budget = bracket.budget
        if self._learns:
            request.pending = tuple(self._pending.values())
        if self._region is not None:
            return self._propose_within(self._region)
        point = self._ask()
        while self._tried and point in self._tried and len(self._tried) < self._space.size:
            request.attempt += 1
            if request.attempt < _SAMPLER_ATTEMPTS:
                point = self._ask()
            elif request.attempt < _SAMPLER_ATTEMPTS + _RANDOM_ATTEMPTS:
                point = Random().propose(request)
            else:
                return point if self._floats else self._first_untried() or point
        return point

    def _propose_within(self, region: Region) -> Point:
        request = self._request
        tried = self._tried if len(self._tried) < self._space.size else {}
        rejected = set[Point]()
        n_repeats = 0
        while n_repeats < _SAMPLER_ATTEMPTS and len(rejected) < _REJECTED_ATTEMPTS:
            point = self._ask()
            if point in tried or point in rejected:
                n_repeats += 1
            elif region.allows(point):
                return point
            else:
                rejected.add(point)
            request.attempt += 1
        rng = request.rng()
        for _ in range(_RANDOM_ATTEMPTS):
            if (point := region.draw(rng)) not in tried:
                return point
        if self._floats:
            return point
        if (untried := self._first_untried()) is None and self._definition.plan.is_open_ended:
            raise SpaceError("no untried config is left among the valid ones, as far as they can be found")
        return untried or point

    def _forget(self, misleading: tuple[int, ...]) -> None:
        """A config that has been seen only at these budgets has had no fair try."""
        for point in [point for point, budget in self._tried.items() if budget in misleading]:
            del self._tried[point]
        self._scanned = 0
        self._planner.n_tried = len(self._tried)

    def _expected_horizon(self, index: int) -> range:
        """The plan's expected trials, and then as many again as there have been."""
        horizon = range(self._n_expected)
        while index >= horizon.stop:
            horizon = range(horizon.stop, 2 * horizon.stop)
        return horizon

    def _ask(self) -> Point:
        sampler = self._definition.sampler
        request = self._request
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

    def _first_untried(self) -> Point | None:
        point_at = self._space.point_at if self._listing is None else self._listing.get
        while (point := point_at(self._scanned)) in self._tried:
            self._scanned += 1
        return point


class _Prefix(Sequence[Evaluation]):
    """A growing list, read-only and as long as it is now."""

    def __init__(self, items: list[Evaluation]) -> None:
        self._items = items
        self._indices = range(len(items))

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self._items[i] for i in self._indices[index]]
        return self._items[self._indices[index]]
