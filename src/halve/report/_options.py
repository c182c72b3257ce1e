"""A space's options as the page has them: a short name for each, and an exact copy."""

import json
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from .._space.options import number_in
from .._space.secret_options import LoadedSpace, concealed, holds_name, labelled_prose, stand_in
from .._space.space import Categorical, Space
from .._util.literals import NotLiteral, from_json, is_huge, python_text, to_json
from .._util.redaction import without_secrets
from .._util.text import clip, n_shared, value_text, without_preamble

_LONGEST_COPY = 1_000_000
_LONGEST_NAME = 60


class Options:
    """Nothing that it gives holds a secret, or what is behind a label unless that is prose."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._nodes = concealed(space).nodes
        self._prose = labelled_prose(space)
        self._named = space.named if isinstance(space, LoadedSpace) else frozenset()

    def names(self, position: int, indices: Sequence[int], width: int = _LONGEST_NAME) -> list[str]:
        """Names that tell these options apart, even if they are prompts that begin alike."""
        texts = [_name(self._shown(position, index)) for index in indices]
        shared = dict.fromkeys(texts, 0)
        for pair in pairwise(sorted(shared)):
            length = n_shared(*pair)
            shared |= {text: max(shared[text], length) for text in pair}
        names = [clip(without_preamble(text, shared[text], width), width) for text in texts]
        if len(set(names)) < len(names):
            return [f"#{index} {name}" for index, name in zip(indices, names, strict=True)]
        return names

    def copy(self, position: int, index: int) -> dict[str, Any]:
        """Its ``text``, or else its ``python`` and ``json``. A ``note`` says why that is not exact."""
        node = self._space.nodes[position]
        assert isinstance(node, Categorical)
        if (position, index) in self._space.group_options:
            return {"group": True}
        shown = self._shown(position, index)
        value, is_whole = _literal(self._prose.get((position, index), shown))
        copy = _spellings(value)
        if len(copy.get("text") or copy.get("python", "")) > _LONGEST_COPY:
            return {"text": clip(_name(value), 200), "note": "is too long to be included"}
        if (position, index) in self._prose:
            return copy | {"labelled": True}
        if type(shown) is str and shown == stand_in(index):
            return copy | {"note": "is redacted, because it may hold a secret"}
        if node.labels is not None:
            return copy | {"note": "is only a label: the value behind it is not in the report"}
        if not is_whole or (position, index) in self._named:
            return copy | {"note": "has only a name in place of a class, a function or another object"}
        return copy

    def _shown(self, position: int, index: int) -> Any:
        node = self._nodes[position]
        assert isinstance(node, Categorical)
        return node.shown[index]


def _literal(value: Any) -> tuple[Any, bool]:
    """The value with text in place of objects, and whether it had none."""
    objects = []

    def described(part: Any) -> str:
        objects.append(part)
        return without_secrets(value_text(part))

    try:
        stored = to_json(value, otherwise=described)
    except NotLiteral:
        return described(value), False
    return from_json(stored), not objects and not holds_name(stored)


def _name(option: Any) -> str:
    """Text is bare, unless it could be taken for another type."""
    value, _ = _literal(option)
    is_bare = type(value) is str and value.strip() not in ("", "None", "True", "False")
    return str(value) if is_bare and number_in(value) is None else python_text(value)


def _spellings(value: Any) -> dict[str, Any]:
    if type(value) is str:
        return {"text": value}  # the page quotes it, so a long prompt is held once
    lacks: set[str] = set()
    copy: dict[str, Any] = {"python": python_text(value), "json": json.dumps(_for_json(value, lacks))}
    if type(value) in (int, float) and abs(value) < 1e308:
        copy["number"] = float(value)
    return copy | ({"lacks": sorted(lacks)} if lacks else {})


def _for_json(value: Any, lacks: set[str]) -> Any:
    """The nearest that JSON has. What it has no form for is added to ``lacks``."""
    kind = type(value)
    if kind is dict:
        lacks.update("keys that are not text" for key in value if type(key) is not str)
        return {k if type(k) is str else python_text(k): _for_json(v, lacks) for k, v in value.items()}
    if kind in (tuple, set, frozenset):
        lacks.add("tuples" if kind is tuple else "sets")
    if kind in (list, tuple, set, frozenset):
        parts = value if kind in (list, tuple) else sorted(value, key=python_text)
        return [_for_json(part, lacks) for part in parts]
    if kind is float and not math.isfinite(value):
        lacks.add("Infinity or NaN (though Python's json reads them)")
    if kind in (bytes, complex) or (kind is int and is_huge(value)):
        lacks.add("bytes" if kind is bytes else "such numbers")
        return python_text(value)
    return value
