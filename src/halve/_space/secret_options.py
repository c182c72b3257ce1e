"""The suspect options of a space: which they are, what is shown in their place, and their digests.

A stand-in tells an option by its position, so it is the same live and loaded, and says nothing of the value.
A digest is salted and slow, since the value may be a weak password.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from attrs import evolve, frozen

from .._util.literals import NotLiteral, to_json
from .._util.redaction import Scrubber, is_telling
from .space import Categorical, Node, Space

MAX_ROUNDS = 300_000  # of PBKDF2, which the digests of one space share: about a tenth of a second


class Hasher(NamedTuple):
    """Without a salt it is plain SHA-256, for values that hold no secret."""

    salt: str | None = None
    rounds: int = 1

    def digest(self, value: Any) -> str:
        """Of a literal. All other objects have one digest, that of None."""
        return self.digest_json(literal_json(value))

    def digest_json(self, stored: Any) -> str:
        data = json.dumps(stored).encode()
        if self.salt is None:
            return hashlib.sha256(data).hexdigest()
        return hashlib.pbkdf2_hmac("sha256", data, self.salt.encode(errors="replace"), self.rounds).hex()


def literal_json(value: Any) -> Any:
    try:
        return to_json(value)
    except NotLiteral:
        return None


class Digests(NamedTuple):
    """What a checkpoint holds of one parameter's suspect options."""

    hasher: Hasher
    options: Mapping[str, int]  # from a digest to the option's index


@frozen
class LoadedSpace(Space):
    """A space from a checkpoint, in which some options are stand-ins."""

    digests: Mapping[int, Digests]  # by the parameter's position


def stand_in(index: int) -> str:
    return f"[redacted option {index}]"


def telling_name(name: str) -> str:
    """The part of a dotted name that may mark a secret: ``model_key`` is none, but ``key`` may be."""
    last = name.rpartition(".")[2]
    return last if is_telling(last) else name


def suspect_options(node: Node, scrubber: Scrubber) -> list[int]:
    """The indices of the options, or of the labels if there are any, that must not be shown."""
    if not isinstance(node, Categorical):
        return []
    name = telling_name(node.name)
    if node.labels is None:
        return [i for i, value in enumerate(node.values) if any(scrubber.secrets_of(name, value, True))]
    # The name speaks of the values. A label is suspect by its own content, or if it gives its value away.
    is_loaded = node.values is node.labels  # then the values are not at hand
    return [
        index
        for index, (label, value) in enumerate(zip(node.labels, node.values, strict=True))
        if any(scrubber.secrets_of("", label))
        or (not is_loaded and any(s.text in str(label) for s in scrubber.secrets_of(name, value)))
    ]


def concealed(space: Space) -> Space:
    """The space as ``halve.load`` would show it: its labels are safe to print or to export."""
    scrubber = Scrubber()
    nodes = list(space.nodes)
    for position, node in enumerate(nodes):
        if isinstance(node, Categorical) and (suspects := set(suspect_options(node, scrubber))):
            shown = (stand_in(i) if i in suspects else option for i, option in enumerate(node.shown))
            nodes[position] = evolve(node, labels=tuple(shown))
    return Space(tuple(nodes))
