"""The parameters that users write in a space.

They are checked when the space is parsed, so that an error can name the path to the bad entry.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import field, frozen


@frozen
class Float:
    """A real number from ``low`` to ``high``, as in ``Float(1e-4, 1e-1, log=True)``.

    Args:
        log: search evenly over the orders of magnitude, as suits a learning rate. ``low`` must be above 0.
        step: take only the values ``low``, ``low + step`` and so on.
        prior: where learning samplers start: a list of good values, or ``{"mean": m, "std": s}``.
        prior_strength: the number of trials that the prior is worth, by default 10.
    """

    low: float
    high: float
    log: bool = field(default=False, kw_only=True)
    step: float | None = field(default=None, kw_only=True)
    prior: Sequence[float] | Mapping[str, float] | None = field(default=None, kw_only=True)
    prior_strength: float | None = field(default=None, kw_only=True)


@frozen
class Int:
    """A whole number from ``low`` to ``high``, both included. The options are those of ``Float``."""

    low: int
    high: int
    log: bool = field(default=False, kw_only=True)
    step: int | None = field(default=None, kw_only=True)
    prior: Sequence[float] | Mapping[str, float] | None = field(default=None, kw_only=True)
    prior_strength: float | None = field(default=None, kw_only=True)


@frozen
class Choice:
    """One of a list of values, as in ``Choice(["relu", "gelu"])``. A plain list means the same.

    Give a dict from label to value for objects that a checkpoint can't store, or for long texts. The
    objective gets the value, and results show the label.
    ``prior`` maps values (or labels) to probabilities that add up to 1.
    """

    options: Sequence[Any] | Mapping[Any, Any]
    prior: Mapping[Any, float] | None = field(default=None, kw_only=True)
    prior_strength: float | None = field(default=None, kw_only=True)


@frozen
class Branch:
    """A choice in which each value brings parameters of its own.

    With ``Branch({"adam": {}, "sgd": {"momentum": Float(0, 1)}})``, a config has ``momentum`` only if it
    has ``"sgd"``. ``prior`` is as in ``Choice``.
    """

    branches: Mapping[Any, Mapping[str, Any]]
    prior: Mapping[Any, float] | None = field(default=None, kw_only=True)
    prior_strength: float | None = field(default=None, kw_only=True)


class Group(dict[str, Any]):
    """A group, whatever its members are and are called. A plain dict with a ``min`` is the dict form."""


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
