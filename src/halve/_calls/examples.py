"""An objective whose budget is a count of examples."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from attrs import field, frozen

from .._values.checks import brief, whole_number
from .._values.errors import DefinitionError
from .._values.literals import NotLiteral, to_json
from .signature import read_signature


@frozen(eq=False)
class OverExamples:
    """``examples`` are in shuffled order: a budget of n means the first n."""

    score_one: Callable[..., Any]
    examples: Sequence[Any] = field(repr=lambda examples: f"<{len(examples):,} examples>")

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for example in self.examples:
            try:
                digest.update(json.dumps(to_json(example, otherwise=_content)).encode() + b"\n")
            except NotLiteral as reason:
                raise DefinitionError(f"a checkpoint can't fingerprint {brief(example)}: {reason}") from None
        return digest.hexdigest()


def over_examples(score_one: Callable[..., Any], examples: Any, *, seed: int = 0) -> OverExamples:
    """An objective that averages ``score_one(config, example)`` over the first ``budget`` examples.

    The examples are shuffled once by ``seed``, so all configs meet the same ones, and a promotion pays
    only for the new ones. A DataFrame gives its rows as dicts.
    """
    signature = read_signature(score_one, "example")
    if signature.is_generator or signature.wants("trial") or not signature.wants("second"):
        raise DefinitionError("score_one must take (config, example) and return a score")
    rows, seed = _rows(examples), whole_number("seed", seed, -(2**63), 2**64 - 1)
    order = sorted(range(len(rows)), key=lambda i: hashlib.shake_128(b"%d %d" % (seed, i)).digest(8))
    return OverExamples(score_one, tuple(rows[i] for i in order))


def _rows(examples: Any) -> list[Any]:
    if hasattr(examples, "iloc") and hasattr(examples, "columns"):
        examples = examples.to_dict("records")
    elif hasattr(examples, "to_dicts"):
        examples = examples.to_dicts()
    is_sequence = hasattr(examples, "__len__") and hasattr(examples, "__getitem__")
    if not is_sequence or isinstance(examples, str | bytes | Mapping) or not len(examples):
        raise DefinitionError(
            f"examples must be a sequence or DataFrame with at least one, not {brief(examples)}"
        )
    return list(examples) if hasattr(examples, "__iter__") else [examples[i] for i in range(len(examples))]


def _content(example: Any) -> Any:
    if dataclasses.is_dataclass(example):
        return {field.name: getattr(example, field.name) for field in dataclasses.fields(example)}
    if hasattr(example, "tolist"):
        return example.tolist()
    return vars(example) if hasattr(example, "__dict__") else repr(example)
