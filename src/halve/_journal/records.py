"""The lines of a checkpoint, after the header. docs/checkpoint-format.md describes them."""

from typing import Annotated, Any

import msgspec

from .._model.course import Outlook
from .._model.race import MAX_CANDIDATES
from .._model.result import StopReason
from .._space.space import Node, Numeric, Space
from .._util.literals import from_json, to_json

MAX_LINE = 64 * 2**20  # bytes

Count = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[int, msgspec.Meta(ge=1)]
Money = Annotated[float, msgspec.Meta(ge=-1e290, le=1e290)]
Time = Annotated[float, msgspec.Meta(ge=-1e15, le=1e15)]
Folder = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f-]{1,100}\Z")]


class _Line(msgspec.Struct, tag_field="type", omit_defaults=True, forbid_unknown_fields=True, gc=False):
    pass


class StoredPlan(msgspec.Struct, omit_defaults=True):
    brackets: list[tuple[Positive, list[tuple[int, int]]]]  # (repeats, rounds)
    auto: tuple[Positive, Positive | None, Positive, bool] | None = None
    open_ended: bool = False
    race: tuple[float, float] | None = None


class StoredRace(msgspec.Struct):
    n_candidates: Annotated[int, msgspec.Meta(ge=1, le=2 * MAX_CANDIDATES)]
    candidates: str  # a digest
    budgets: list[Positive]


class StartLine(_Line, tag="start"):
    """A run resumes. ``plan`` is there if it has grown."""

    voided: list[Count] = []
    plan: StoredPlan | None = None
    retry_examples: bool = False  # the calls that were scored by `on_error` no longer count
    owed: StoredPlan | None = None  # what was left of a total, when brackets were appended to `Plan.auto`
    lookahead: tuple[Positive, Positive] | None = None  # a new one, and the concurrency that it is for


class BracketLine(_Line, tag="bracket"):
    """The next bracket, which was chosen during the run."""

    rounds: list[tuple[Positive, Positive]]
    bars: list[float | None]
    outlook: Outlook | None = None


class RoundLine(_Line, tag="round"):
    """A race's next round, with the standing before it."""

    leader: Count | None
    confidence: Annotated[float, msgspec.Meta(ge=0, le=1)]
    slots: list[Count]


class VoidLine(_Line, tag="void"):
    slots: list[Count]


class StepLine(_Line, tag="step"):
    """One of the next result's reports. They are written together."""

    step: Count
    score: float | None
    metrics: dict[str, Any] | None = None


class ResultLine[P](_Line, tag="result"):
    slot: Count
    trial: Count
    bracket: Count
    round: Count
    budget: Positive
    config: P
    score: float | None
    started: Time
    finished: Time
    after: Count
    metrics: dict[str, Any] | None = None
    error: str | None = None
    stderr: float | None = None
    state: tuple[Folder, Count] | None = None
    cached: bool = False
    paid: Money = 0
    held: Money = 0
    reached: Positive | None = None
    provisional: bool = False
    kept: Count = 0  # its reports begin with so many of the trial's in the round before
    seeded: bool = False


class CallLine[P](_Line, tag="call"):
    config: P
    example: Count
    score: float
    metrics: dict[str, Any] | None = None
    held: Money = 0
    slot: Count | None = None  # that its cost is put down to
    error: str | None = None  # if its score is `on_error`


class ExamplesLine(_Line, tag="examples"):
    """What is at each position in the shuffle, from ``first`` on."""

    first: Count
    indices: list[Count]
    keys: list[Count]


class ObjectiveLine(_Line, tag="objective"):
    """What a later sweep's objective must match in order to reuse the calls."""

    digests: dict[str, str] | None
    refusal: str | None = None  # why this sweep's own warm start gave none


class ConfigLine[P](_Line, tag="config"):
    config: P
    key: str


class InheritedLine(_Line, tag="inherited"):
    """A call of an earlier sweep."""

    config: str
    example: Count
    score: float
    metrics: dict[str, Any] | None = None


class SpendLine(_Line, tag="spend"):
    """Money outside any result. A later line's ``held`` takes back what was counted for a call in flight."""

    paid: Money = 0
    held: Money = 0
    slot: Count | None = None


class StopLine(_Line, tag="stop"):
    reason: StopReason | None
    own_failures: bool = False  # they aborted it, so an edit of the objective is expected


_Plain = StartLine | BracketLine | RoundLine | VoidLine | StepLine | SpendLine | StopLine
ReuseLine = ExamplesLine | ObjectiveLine | InheritedLine
Line = _Plain | ReuseLine | ResultLine[Any] | CallLine[Any] | ConfigLine[Any]


def decoder(space: Space) -> msgspec.json.Decoder[Line]:
    """A decoder that also checks each coordinate of a config against its parameter."""
    point: Any = tuple[tuple(map(_coordinate_type, space.nodes))]  # type: ignore[misc]
    return msgspec.json.Decoder(_Plain | ReuseLine | ResultLine[point] | CallLine[point] | ConfigLine[point])


def _coordinate_type(node: Node) -> Any:
    if isinstance(node, Numeric):
        kind: Any = Annotated[int if node.integer else float, msgspec.Meta(ge=node.low, le=node.high)]
    else:
        kind = Annotated[int, msgspec.Meta(ge=0, lt=len(node.values))]
    return kind | None if node.is_optional else kind


def store_metrics(metrics: dict[str, Any] | None) -> dict[str, Any] | None:
    if metrics is None:
        return None
    return {
        name: value if type(value) in (float, int) and abs(value) < 2**63 else to_json(value)
        for name, value in metrics.items()
    }


def read_metrics(stored: dict[str, Any] | None) -> dict[str, Any] | None:
    for name, value in (stored or {}).items():
        if name == "cost" and not (type(value) in (float, int) and 0 <= value < 1e290):
            raise ValueError("the cost is not an amount")
        if type(value) in (list, dict):
            stored[name] = from_json(value)  # type: ignore[index]
    return stored
