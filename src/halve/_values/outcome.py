"""What an objective returned, checked and made plain."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from .checks import brief
from .errors import DefinitionError
from .literals import NotLiteral, from_json, to_json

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


def read_returned(value: Any) -> Outcome:
    """NaN and infinity are failures. Anything that is no score at all is a ``DefinitionError``."""
    metrics = None
    if type(value) is not float:
        if isinstance(value, Mapping):
            if "score" not in value:
                raise DefinitionError(
                    f"the objective's dict needs a 'score', but has only {brief(list(value))}"
                )
            metrics = {str(name): _metric(name, entry) for name, entry in value.items() if name != "score"}
            value = value["score"]
        value = _number("a number, or a dict with a number as its 'score'", value)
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
    except (TypeError, ValueError, RuntimeError):  # torch raises the last for a tensor of several values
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
