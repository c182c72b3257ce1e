"""The suspect options of a space: which they are, what is shown in their place, and their digests.

A stand-in tells an option by its position, so it is the same live and loaded, and says nothing of the value.
A digest is salted and slow, since the value may be a weak password.

A label is how users hide a key that nothing would recognise. So what is behind one is shown only if it is
plainly prose, and any doubt keeps it hidden.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from attrs import evolve, frozen

from .._util.literals import NotLiteral, to_json
from .._util.redaction import Scrubber, is_telling, secrets_in
from .space import Categorical, Node, Space

MAX_ROUNDS = 300_000  # of PBKDF2, which the digests of one space share: about a tenth of a second

_MOST_PROSE = 4_000_000  # characters in a space, so that the header stays within a line's limit
# Three words in a row, or six characters of a script that has no spaces.
_PHRASE = r"(?<!\S)(?:[^\W\d_]{1,24},? ){2}[^\W\d_]|[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]{6}"
_SENTENCE_END = r"[.?!:](?:\s|$)|[\u3002\uff01\uff1f]"  # which a passphrase lacks
_EVERYDAY = frozenset({"key", "keys", "token", "tokens", "pass", "signature"})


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


def holds_name(stored: Any) -> bool:
    """Whether a literal's JSON form has a name in place of a class or a function."""
    if type(stored) is dict:
        return "name" in stored or any(map(holds_name, stored.values()))
    return type(stored) is list and any(map(holds_name, stored))


class Digests(NamedTuple):
    """What a checkpoint holds of one parameter's suspect options."""

    hasher: Hasher
    options: Mapping[str, int]  # from a digest to the option's index


@frozen
class LoadedSpace(Space):
    """A space from a checkpoint, in which some options are stand-ins."""

    digests: Mapping[int, Digests]  # by the parameter's position
    prose: Mapping[tuple[int, int], str]  # behind labels, by the parameter's position and the option's index
    named: frozenset[tuple[int, int]]  # the options that have a name in place of a class or a function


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


def labelled_prose(space: Space) -> dict[tuple[int, int], str]:
    """The texts behind labels that are safe to store and to show, by position and index."""
    choices = {position: node for position, node in enumerate(space.nodes) if isinstance(node, Categorical)}
    texts = {
        (position, index): value
        for position, node in choices.items()
        if node.labels is not None and node.values is not node.labels
        for index, value in enumerate(node.values)
        if type(value) is str
    }
    if isinstance(space, LoadedSpace):
        texts = dict(space.prose)  # judged again, since this process may know more secrets
    if not texts:
        return {}
    plain = Scrubber()
    scrubber = Scrubber(
        secret.text
        for node in choices.values()
        if node.values is not node.labels
        for value in node.values
        for secret in plain.secrets_of(telling_name(node.name), value, True)
    )
    prose = {}
    room = _MOST_PROSE
    for (position, index), text in texts.items():
        names = telling_name(choices[position].name), str(choices[position].shown[index])
        is_named = any(map(is_telling, names))
        if len(text) <= room and not is_named and _is_prose(text) and not any(scrubber.secrets_of("", text)):
            prose[position, index] = text
            room -= len(text)
    return prose


def _is_prose(text: str) -> bool:
    """Whether it has a sentence, no word that could be a key, and no word that announces one."""
    if not (re.search(_PHRASE, text) and re.search(_SENTENCE_END, text)):
        return False
    text = re.sub(r"\{[a-z_]{1,24}\d?\}", "", text)  # a template's fields
    if any(map(_could_be_key, set(re.findall(r"[A-Za-z0-9]{6,}", text)))):
        return False
    words = set(re.findall(r"""(?i)((?:api |access )?[a-z_]++)(\s{0,9}(?:is\b|[:="'`]))?""", text))
    return not any(is_telling(word) and (sign or word.lower() not in _EVERYDAY) for word, sign in words)


def _could_be_key(word: str) -> bool:
    return not word.isalpha() or len(word) > 24 or (not word.islower() and bool(secrets_in("key", word)))
