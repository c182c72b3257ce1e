"""An objective whose budget is a count of examples."""

import hashlib
import inspect
from array import array
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from attrs import evolve, field, frozen

from .._model.evaluation import without_addresses
from .._model.examples import Aggregate
from .._source.fingerprint import contents, fingerprint
from .._util.errors import DefinitionError, brief, finite_number, whole_number
from .._util.literals import unwrapped
from .secrets import redact
from .signature import read_signature


@frozen(eq=False)
class OverExamples:
    """``examples`` are in shuffled order: a budget of n means the first n."""

    score_one: Callable[..., Any]
    examples: Sequence[Any] = field(repr=lambda examples: f"<{len(examples):,} examples>")
    indices: Sequence[int] = field(repr=False)  # each one's place in the user's own order
    keys: Sequence[int] = field(repr=False)  # digests of their content
    seed: int
    on_error: float | None
    aggregate: Aggregate | None
    by_content: bool = True

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.keys if self.by_content else self.examples)

    def taken(self, positions: Sequence[int]) -> OverExamples:
        examples, indices, keys = (
            [row[i] for i in positions] for row in (self.examples, self.indices, self.keys)
        )
        return evolve(self, examples=tuple(examples), indices=array("q", indices), keys=array("q", keys))

    def shuffled(self, by_content: bool) -> OverExamples:
        """By content, the others keep their order when examples come and go. Old checkpoints go by index."""
        marks = self.keys if by_content else self.indices
        order = sorted(range(len(marks)), key=lambda i: _hashed(b"%d %d" % (self.seed, marks[i])))
        return evolve(self.taken(order), by_content=by_content)

    def blame(self, position: int, error: str) -> str:
        """The error, with the example that it was met on."""
        shown = redact(without_addresses(brief(self.examples[position])))
        name = f"examples[{self.indices[position]}] = {shown}".encode(errors="backslashreplace").decode()
        # A traceback's last line is its cause, so the name goes above it.
        return f"On {name}:\n{error}" if "\n" in error else f"{error}\nOn {name}"


def over_examples(
    score_one: Callable[..., Any],
    examples: Any,
    *,
    seed: int = 0,
    on_error: float | None = None,
    aggregate: Aggregate | None = None,
) -> OverExamples:
    """An objective that averages ``score_one(config, example)`` over the first ``budget`` examples.

    The examples are shuffled once by ``seed``, so all configs meet the same ones, and a promotion pays
    only for the new ones. A DataFrame gives its rows as dicts. True and False score 1 and 0.

    Args:
        on_error: the score of an example whose failure recurs. With None, it fails the evaluation.
        aggregate: gives the score in place of the mean, as for F1. It takes a list of the rows so far, each
            with ``index``, ``example``, ``score``, ``metrics`` and ``error``.
    """
    signature = read_signature(score_one, "example")
    if signature.is_generator or signature.wants("trial") or not signature.wants("second"):
        raise DefinitionError("score_one must take (config, example) and return a score")
    rows = _rows(examples)
    seed = whole_number("seed", seed, -(2**63), 2**64 - 1)
    if on_error is not None:
        on_error = finite_number("on_error", on_error)
    if aggregate is not None and (not callable(aggregate) or inspect.iscoroutinefunction(aggregate)):
        raise DefinitionError(
            f"aggregate must be a plain function from rows to a score, not {brief(aggregate)}"
        )
    given = OverExamples(score_one, rows, range(len(rows)), _keys(rows), seed, on_error, aggregate)
    return given.shuffled(by_content=True)


def _keys(examples: Iterable[Any]) -> list[int]:
    """Equal examples are numbered, as each is called."""
    seen: dict[bytes, int] = {}
    keys = []
    for content in map(_hashed, contents(examples)):
        seen[content] = count = seen.get(content, -1) + 1
        keys.append(int.from_bytes(_hashed(b"%b %d" % (content, count)) if count else content) >> 1)
    return keys


def _hashed(data: bytes) -> bytes:
    return hashlib.shake_128(data).digest(8)


def as_score(value: Any, score_name: str, is_optional: bool) -> Any:
    """On one example, right and wrong count as 1 and 0. An aggregate may need no score."""
    if type(value) is float:
        return value
    if inspect.isawaitable(value):
        return _awaited(value, score_name, is_optional)
    if isinstance(value, Mapping):
        key = score_name if score_name in value else "score"
        if is_optional and key not in value:
            return {**value, key: 0.0}
        return {**value, key: float(value[key])} if _is_truth(value.get(key)) else value
    return float(value) if _is_truth(value) else value


async def _awaited(awaitable: Awaitable[Any], score_name: str, is_optional: bool) -> Any:
    return as_score(await awaitable, score_name, is_optional)


def _is_truth(value: Any) -> bool:
    return type(value) is not float and type(unwrapped(value)) is bool


def _rows(examples: Any) -> list[Any]:
    kind = type(examples)
    if hasattr(kind, "iloc") and hasattr(kind, "columns"):
        if not examples.columns.is_unique:
            raise DefinitionError(
                "the examples' columns must have different names, as each row becomes a dict"
            )
        examples = examples.to_dict("records")
    elif hasattr(kind, "to_dicts"):  # polars
        examples = examples.to_dicts()
    elif hasattr(kind, "to_pylist"):  # Arrow
        examples = examples.to_pylist()
    is_sequence = hasattr(examples, "__len__") and hasattr(examples, "__getitem__")
    is_sequence &= getattr(examples, "shape", None) != ()  # an array of no dimensions
    if not is_sequence or isinstance(examples, str | bytes | Mapping):
        raise DefinitionError(
            f"examples must be a sequence, such as a list, or a DataFrame; not a {kind.__name__}"
        )
    if not len(examples):
        raise DefinitionError("there are no examples")
    return list(examples) if hasattr(examples, "__iter__") else [examples[i] for i in range(len(examples))]
