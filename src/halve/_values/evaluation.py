"""A job, and the record of its outcome."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

from attrs import field, frozen

from .secrets import masked
from .space import Config, Point, Space
from .tracebacks import cause


class SavedState(NamedTuple):
    """What an evaluation left in its ``save_dir``."""

    folder: str  # relative, so that a checkpoint can be moved
    size: int  # in bytes, to notice files that have gone missing


@frozen(repr=False)
class _Slot:
    slot: int  # the position in the plan
    trial_id: int  # the slot in which the trial began
    bracket: int
    round: int
    budget: int
    point: Point
    space: Space = field(eq=False)

    @property
    def config(self) -> Config:
        """The active parameters, as a new dict."""
        return self.space.originals(self.point)

    @property
    def labels(self) -> Config:
        """The config, with labels in place of labelled objects."""
        return self.space.labels(self.point)

    def _describe(self, **more: object) -> str:
        shown = {
            "trial_id": self.trial_id,
            "bracket": self.bracket,
            "round": self.round,
            "budget": self.budget,
        }
        fields = shown | more | {"config": masked(self.labels)}
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in fields.items())})"


@frozen(repr=False, unsafe_hash=True)
class Evaluation(_Slot):
    """A trial at a budget, finished. Times take no part in ``==``.

    Attributes:
        score: None if it failed.
        error: the traceback or reason, if it failed.
        started, finished: Unix times.
        stderr: the standard error of a mean over examples.
        reached: the budget at which a generator ended, if that is short of ``budget``.
    """

    score: float | None
    _metrics: Mapping[str, Any] | None = field(default=None, hash=False)
    error: str | None = None
    started: float = field(default=0.0, eq=False)
    finished: float = field(default=0.0, eq=False)
    stderr: float | None = None
    state: SavedState | None = field(default=None, eq=False)
    reached: int | None = None

    @property
    def metrics(self) -> dict[str, Any]:
        """What the objective returned beside its score, as a new dict."""
        return {
            name: value if type(value) in (float, int, str) else copy.deepcopy(value)
            for name, value in (self._metrics or {}).items()
        }

    @property
    def duration(self) -> float:
        return self.finished - self.started

    def __repr__(self) -> str:
        if self.reached is not None:
            return self._describe(reached=self.reached, score=self.score)
        if self.error is None:
            return self._describe(score=self.score)
        return self._describe(error=cause(self.error))


@frozen(repr=False)
class Job(_Slot):
    """A trial at a budget, to be evaluated. ``previous`` is its evaluation in the round before."""

    previous: Evaluation | None = field(eq=False)

    @property
    def config(self) -> Config:
        """The active parameters, as a copy of the caller's own."""
        return self.space.config(self.point)

    @property
    def previous_budget(self) -> int:
        return self.previous.budget if self.previous else 0

    def __repr__(self) -> str:
        return self._describe()
