"""What a sampler is given, and what it gives back."""

import random
import struct
from collections.abc import Container, Mapping, Sequence
from hashlib import shake_128
from typing import Any, ClassVar, NamedTuple, Protocol

from attrs import define

from .._model.evaluation import Evaluation
from .._model.goal import Goal
from .._space.region import Region
from .._space.space import Point, Space


class Pending(NamedTuple):
    """An evaluation that is in flight, as far as the new trial may know."""

    point: Point
    budget: int


@define
class Request:
    """All that a sampler may base a proposal on. It is valid only during the call: read it, don't keep it.

    Attributes:
        index: the trial's position among the plan's first-round trials, not counting initial configs.
            None for a trial that refills a later round.
        attempt: 0, or more if earlier proposals for this trial were rejected, or were configs already tried.
        budget: the budget at which the trial starts.
        budgets: the plan's budgets, ascending, when the trial's bracket was added.
        horizon: the range of ``index`` over the brackets that were added together with the trial's.
        history: finished evaluations, failures too. It only ever grows at its end.
            Empty, like ``pending``, unless the sampler ``learns``.
        misleading: the budgets whose scores ``Plan.auto`` has stopped trusting.
        weighs_cost: whether the sweep goes by the clock, so that a proposal may depend on durations.
        warm_start: an earlier sweep's evaluations, in this space. A value may be out of range, and
            an active parameter that the earlier sweep lacked is None.
        tried: the points proposed so far.
        region: the configs that may be run, unless all the space's may. ``is_valid`` asks it.
        cache: the sampler's own, for one run. It starts empty on resume, which must change no proposal.
    """

    space: Space
    seed: int
    goal: Goal
    history: Sequence[Evaluation]
    warm_start: Sequence[Evaluation]
    tried: Container[Point]
    cache: dict[Any, Any]
    trial_id: int = 0
    index: int | None = 0
    attempt: int = 0
    budget: int = 1
    budgets: tuple[int, ...] = (1,)
    horizon: range = range(1)
    pending: Sequence[Pending] = ()
    misleading: tuple[int, ...] = ()
    weighs_cost: bool = False
    region: Region | None = None

    @property
    def maximize(self) -> bool:
        """Whether a higher score is better."""
        return self.goal.direction == "maximize"

    def is_valid(self, proposal: Mapping[str, Any] | Point) -> bool:
        """Whether the sweep's ``valid``, and the space's forbidden clauses, allow a config or a point."""
        if self.region is None:
            return True
        return self.region.allows(proposal if isinstance(proposal, tuple) else self.space.encode(proposal))

    def uniforms(self, n: int) -> list[float]:
        """``n`` numbers in [0, 1), fixed by the seed, trial id and attempt on every platform."""
        stream = shake_128(b"%d %d %d" % (self.seed, self.trial_id, self.attempt)).digest(8 * n)
        return [(bits >> 11) * 2.0**-53 for bits in struct.unpack(f"<{n}Q", stream)]

    def rng(self) -> random.Random:
        """A new generator, seeded by the seed, trial id and attempt."""
        return random.Random(f"{self.seed} {self.trial_id} {self.attempt}")


class Sampler(Protocol):
    """Proposes configs, as a function of the request alone.

    A sampler that ``learns`` is shown a history, and its trials wait for that history.
    """

    @property
    def learns(self) -> bool:
        """Whether it is shown the history."""

    def propose(self, request: Request) -> Mapping[str, Any] | Point:
        """A config, or its point."""


class BuiltIn:
    """What the scheduler may assume of our own samplers: their points need no checking."""

    __slots__ = ()

    learns: ClassVar[bool] = False
    quick: ClassVar[bool] = True  # a proposal takes too little time to be worth a thread
    never_repeats: ClassVar[bool] = False  # it draws floats at random, so points that hold one never repeat
