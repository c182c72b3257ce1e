"""Writing a choice and its branches in the plainest form that a space accepts."""

from collections.abc import Mapping, Sequence
from typing import Any

from .parameters import Branch, Choice


def written_choice(
    values: Sequence[Any],
    labels: Sequence[Any] | None,
    branches: Sequence[Mapping[str, Any]],
    prior: Mapping[Any, float] | None = None,
) -> Choice | Branch | dict[str, Any]:
    """``labels`` and ``branches`` run parallel to ``values``."""
    options = list(values) if labels is None else dict(zip(labels, values, strict=True))
    if not any(branches):
        return Choice(options, prior=prior)
    if labels is None and are_keys(values):
        return Branch(dict(zip(values, branches, strict=True)), prior=prior)
    below = {key: branch for key, branch in zip(labels or values, branches, strict=True) if branch}
    return {"values": options, "next_level": below} | ({"prior": prior} if prior else {})


def are_keys(values: Sequence[Any]) -> bool:
    """Whether the values can be the keys of one dict. Lists can't, nor can both 1 and True."""
    try:
        return len(set(values)) == len(values)
    except TypeError:
        return False
