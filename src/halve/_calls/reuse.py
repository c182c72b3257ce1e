"""When a call of an earlier sweep is as good as a new one: the objective and the config are the same.

This is stricter than a resume. A model's name from the environment or a file counts, and so does an edit
under the same version.
"""

import hashlib
from typing import Any

from .._model.examples import CallRecord
from .._source.arguments import ArgumentReader
from .._source.program import is_own
from .._source.reader import read_exactly
from .._source.record import exact_changes
from .._source.syntax import digest, is_api_key
from .._space.space import Categorical, Point, Space
from .objective import BoundObjective
from .secrets import redact

_VERSION = "version"
_SCORE_NAME = "the score's name"
_ROUNDS = 100_000  # for text that may hold a secret, so that it can't be guessed from its digest


def objective_digests(objective: BoundObjective, version: Any) -> dict[str, str]:
    assert objective.dataset is not None
    kinds = dict.fromkeys(map(type, objective.dataset.examples))  # their methods may make the prompt
    classes = [(f"the class {kind.__name__}", kind) for kind in kinds if is_own(kind)]
    found = read_exactly([("the objective", objective.function), *classes])
    return found | {_VERSION: digest([repr(version)]), _SCORE_NAME: objective.score_name}


def refusal(
    earlier: CallRecord | None, digests: dict[str, str], is_aggregated: bool, accept_changes: bool = False
) -> str | None:
    """Why none of the earlier calls will do, if none will."""
    if earlier is None:
        return "the earlier sweep was not over examples"
    if earlier.objective is None:
        return "the earlier checkpoint is too old to say which examples it used"
    if firm := [name for name in (_VERSION, _SCORE_NAME) if earlier.objective.get(name) != digests.get(name)]:
        return f"{firm[0]} changed"
    if (changes := exact_changes(earlier.objective, digests)) and not accept_changes:
        way_on = "if its answers are still the same, pass accept_changes=True"
        return f"the objective is not the same: {'; '.join(changes)} ({way_on})"
    if (
        earlier.is_aggregated
        and not is_aggregated
        and not any(call.score for *_, call in earlier.passed_on())
    ):
        return "the earlier calls have no scores of their own"
    return None


class ConfigKeys:
    """A config counts by its values, and not by their labels or places. An API key does not count."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._options: dict[tuple[int, int], str | None] = {}

    def of(self, point: Point) -> str:
        parts = []
        for position, (node, coordinate) in enumerate(zip(self._space.nodes, point, strict=True)):
            value = None if coordinate is None else repr(coordinate)
            if coordinate is not None and isinstance(node, Categorical):
                if (position, coordinate) not in self._options:
                    self._options[position, coordinate] = self._option(node, coordinate)
                value = self._options[position, coordinate]
            if value is not None:
                parts.append(ascii((node.name, value)))
        return digest(sorted(parts))

    def _option(self, node: Categorical, index: int) -> str | None:
        value = node.values[index]
        if type(value) in (int, float):
            return repr(value)
        if len(node.values) == 1 and is_api_key(node.name, value):
            return None
        reader = ArgumentReader()
        found = reader.digest(value)
        if code := [(node.name, item) for item in reader.code]:
            return digest([found, *sorted(read_exactly(code).values())])
        if redact(text := repr({node.name: value})) != text:
            return hashlib.pbkdf2_hmac("sha256", found.encode(), b"halve", _ROUNDS).hex()
        return found
