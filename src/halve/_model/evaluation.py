"""A job, what the objective returned for it, and the record of the two."""

import copy
import hashlib
import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from attrs import field, frozen

from .._space.space import Config, Point, Space
from .._util.errors import DefinitionError, brief
from .._util.literals import NotLiteral, from_json, to_json
from .._util.redaction import masked
from .._util.tracebacks import cause

_LONGEST_METRIC = 1_000_000
_PLAIN: dict[type, type] = {Mapping: dict, list: list, tuple: tuple, int: int, float: float}
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


class Outcome(NamedTuple):
    """A score with its metrics, or a failure with its reason."""

    score: float | None
    metrics: dict[str, Any] | None = None
    error: str | None = None

    @property
    def cost(self) -> float | None:
        return self.metrics.get("cost") if self.metrics else None


def read_returned(value: Any, score_name: str = "score") -> Outcome:
    """NaN and infinity are failures. Anything that is no score at all is a ``DefinitionError``.

    A score that has a name of its own is kept among the metrics too.
    """
    metrics = None
    if type(value) is not float:
        if isinstance(value, Mapping):
            key = score_name if score_name in value else "score"
            if key not in value:
                raise DefinitionError(
                    f"the objective's dict needs the key {score_name!r}, but has only {brief(list(value))}"
                )
            metrics = {str(name): _metric(name, entry) for name, entry in value.items() if name != key}
            value = value[key]
        value = _number(f"a number, or a dict with a number as its {score_name!r}", value)
    if score_name != "score":
        metrics = {score_name: _metric(score_name, value), **(metrics or {})}
    if math.isfinite(value):
        return Outcome(value, metrics or None)
    return Outcome(None, metrics or None, f"the score was {value}")


def _number(wanted: str, value: Any) -> float:
    try:
        if type(value).__module__.startswith("numpy.ma") and value.size == 1 and value.mask.all():
            return math.nan  # its item is 0.0
        plain = value.item() if hasattr(value, "item") else value
        if not isinstance(plain, bool | str | bytes | bytearray):
            return float(plain)
    except OverflowError:
        return math.inf
    except TypeError, ValueError, RuntimeError:  # torch raises the last for a tensor of several values
        pass
    raise DefinitionError(f"the objective must return {wanted}, not {brief(value)} ({type(value).__name__})")


def _metric(name: Any, value: Any) -> Any:
    """The value as a checkpoint would give it back, so that live and resumed records are equal."""
    if name == "cost":
        cost = _number("a number as its 'cost'", value)
        if not 0 <= cost < 1e290:
            raise DefinitionError(f"the objective's 'cost' must be finite and at least 0, not {cost}")
        return cost
    if type(value) in (float, int, bool):
        return value
    try:
        stored = to_json(value, otherwise=_as_literal)
        if len(value if type(value) is str else repr(stored)) > _LONGEST_METRIC:
            raise NotLiteral(f"it is over {_LONGEST_METRIC:,} characters")
        return from_json(stored)
    except Exception as reason:  # no metric is worth losing the score for
        return f"<not kept: {reason}>"


def _as_literal(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    for kind, plain in _PLAIN.items():
        if isinstance(value, kind):
            return plain(value)
    return without_addresses(str(value)[:1000])


def without_addresses(text: str) -> str:
    """An object's address would differ from run to run."""
    return _ADDRESS.sub("", text)


class Report(NamedTuple):
    """One step's result. A score that was not finite is NaN."""

    step: int
    score: float
    metrics: dict[str, Any]


def trial_seed(sweep_seed: int, trial_id: int) -> int:
    return int.from_bytes(hashlib.shake_128(b"trial %d %d" % (sweep_seed, trial_id)).digest(4)) >> 1


class SavedState(NamedTuple):
    """What an evaluation left in its ``save_dir``."""

    folder: str  # relative, so that a checkpoint can be moved
    size: int  # in bytes, to notice files that have gone missing


@frozen(repr=False)
class _Slot:
    slot: int = field(eq=False)  # the position in the plan, which its trial and round settle in the end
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
    """The result of one config at one budget. Times take no part in ``==``.

    Attributes:
        trial_id: it is the same for all the evaluations of one trial, which is one config in one bracket.
        budget: the resource that it was given in all, such as epochs or examples.
        score: None if it failed.
        error: the traceback or reason, if it failed.
        started, finished: Unix times.
        stderr: the standard error of a mean over examples.
        reached: the budget at which a stepwise trial ended, if that is short of ``budget``.
        reports: the ``step``, ``score`` and ``metrics`` of each step that the trial has reported or yielded.
    """

    score: float | None
    _metrics: Mapping[str, Any] | None = field(default=None, hash=False)
    error: str | None = None
    started: float = field(default=0.0, eq=False)
    finished: float = field(default=0.0, eq=False)
    stderr: float | None = None
    state: SavedState | None = field(default=None, eq=False)
    reached: int | None = None
    reports: tuple[Report, ...] = field(default=(), eq=False)
    previous: Evaluation | None = field(default=None, eq=False)  # in the round before
    sweep_seed: int | None = field(default=None, eq=False)
    violation: float = field(default=0.0, eq=False)  # how far it is outside the sweep's requirements

    @property
    def feasible(self) -> bool:
        """Whether it succeeded, with metrics that are within the sweep's ``require``."""
        return self.score is not None and not self.violation

    @property
    def curve(self) -> tuple[tuple[int, float], ...]:
        """The trial's ``(step, score)`` pairs up to this budget. With no steps, one for each round."""
        if self.reports:
            return tuple((step, score) for step, score, _ in self.reports)
        earlier = () if self.previous is None else self.previous.curve
        return earlier if self.score is None else (*earlier, (self.budget, self.score))

    @property
    def seed(self) -> int | None:
        """The ``trial.seed`` to train it again with. None if it was imported, or is a mean over seeds."""
        return None if self.sweep_seed is None else trial_seed(self.sweep_seed, self.trial_id)

    @property
    def metrics(self) -> dict[str, Any]:
        """What the objective returned beside its score, as a new dict."""
        return {
            name: value if type(value) in (float, int, str) else copy.deepcopy(value)
            for name, value in (self._metrics or {}).items()
        }

    def metric(self, name: str) -> Any:
        """One of ``metrics``, not copied."""
        return (self._metrics or {})[name]

    @property
    def duration(self) -> float:
        """The seconds from its start to its end."""
        return self.finished - self.started

    def __repr__(self) -> str:
        if self.violation:
            return self._describe(score=self.score, feasible=False)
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
        """The budget that the trial reached in the round before, or 0."""
        return self.previous.budget if self.previous else 0

    def __repr__(self) -> str:
        return self._describe()
