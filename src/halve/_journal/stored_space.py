"""A space, as the header holds it: a flat list of parameters.

No secret is stored. A suspect option becomes a digest, and so do the literals behind labels, though plain
prose is kept too, for the report. What is suspect depends on the environment, so two spaces are compared by
value, whichever way each was stored.
"""

import os
from collections import Counter
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from .._space.clauses import Clause, Operator, Test, subjects
from .._space.distributions import Distribution
from .._space.nodes import Categorical, Distributed, Node, Normal, Numeric
from .._space.parser import MAX_DEPTH, MAX_PARAMETERS
from .._space.ranges import distributed
from .._space.secret_options import (
    MAX_ROUNDS,
    Digests,
    Hasher,
    LoadedSpace,
    holds_name,
    labelled_prose,
    literal_json,
    stand_in,
    suspect_options,
    telling_name,
)
from .._space.space import Space
from .._util.errors import SpaceError, brief
from .._util.literals import NotLiteral, from_json, to_json
from .._util.redaction import Scrubber

_COMPARED = (
    *("group", "distribution", "step", "low", "high", "log", "integer"),
    *("values", "labels", "digest", "weighted", "prior", "prior_strength", "condition", "forbidden"),
)

_Position = Annotated[int, msgspec.Meta(ge=0)]
_Operand = tuple[int | float, ...] | float | None
_StoredClause = tuple[tuple[tuple[_Position, Operator, _Operand, _Position | None], ...], ...]


class StoredNode(msgspec.Struct, omit_defaults=True, dict=True):
    name: str  # within its group
    under: tuple[int, int] | None = None  # the parent's position, and its option
    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
    integer: bool = False
    values: list[Any] | None = None
    labels: list[Any] | None = None
    digest: str | None = None  # of the literals behind the labels, so that an edited prompt is noticed
    prior: list[float] | dict[str, float] | None = None
    prior_strength: Annotated[float, msgspec.Meta(gt=0)] = 10.0
    keyless_digest: str | None = None  # like `digest`, but without keys, which must be free to change
    salt: str | None = None  # of all its digests, if any is of something suspect
    rounds: Annotated[int, msgspec.Meta(ge=1, le=MAX_ROUNDS)] = 1
    group: Annotated[list[str], msgspec.Meta(max_length=MAX_DEPTH + 1)] = []
    step: int | float | None = None
    distribution: Distribution | None = None
    weighted: bool = False
    condition: _StoredClause | None = None
    forbidden: _StoredClause | None = None
    texts: list[str | None] | None = None  # the prose behind each label. It is never compared

    @property
    def hasher(self) -> Hasher:
        return Hasher(self.salt, self.rounds)

    @property
    def options(self) -> list[Any]:
        return self.labels or self.values or []

    @property
    def source(self) -> Categorical | None:
        """The choice that it was made from, unless it was read from a file. This is never stored."""
        return vars(self).get("_source")


def store_space(space: Space) -> list[StoredNode]:
    scrubber = Scrubber()
    stored = [store_plainly(node) for node in space.nodes]
    suspects = [suspect_options(node, scrubber) for node in space.nodes]
    # The work is shared by parameter first, so that many ids don't weaken the digest of one password.
    counts = [
        len(indices) + 2 * _labels_a_secret(node, scrubber)
        for node, indices in zip(space.nodes, suspects, strict=True)
    ]
    share = MAX_ROUNDS // max(1, sum(map(bool, counts)))
    for node, entry, indices, count in zip(space.nodes, stored, suspects, counts, strict=True):
        if isinstance(node, Numeric):
            continue
        vars(entry)["_source"] = node
        if count:
            entry.salt = os.urandom(16).hex()
            entry.rounds = max(1, share // count)
        for index in indices:
            entry.options[index] = {"secret": entry.hasher.digest_json(entry.options[index])}
        if node.labels is not None:
            entry.digest = _digest(node, entry.hasher)
            if count:
                entry.keyless_digest = _keyless_digest(node, entry.hasher, scrubber)
    for (position, index), text in labelled_prose(space).items():
        entry = stored[position]
        entry.texts = entry.texts or [None] * len(entry.options)
        entry.texts[index] = text
    return stored


def store_plainly(node: Node) -> StoredNode:
    """With every option as it is, and no digests."""
    stored = StoredNode(node.key, (node.parent, node.option) if node.parent >= 0 else None)
    stored.group = list(node.group)
    stored.condition = node.condition and _store_clause(node.condition)
    stored.forbidden = _store_clause(node.forbidden) or None
    stored.prior_strength = node.prior_strength
    if isinstance(node.prior, Normal):
        stored.prior = {"mean": node.prior.mean, "std": node.prior.std}
    elif node.prior is not None:
        stored.prior = list(node.prior)
    if isinstance(node, Numeric):
        stored.low = node.low
        stored.high = node.high
        stored.log = node.log
        stored.integer = node.integer
        stored.step = node.step
        stored.distribution = node.distribution if isinstance(node, Distributed) else None
        return stored
    stored.weighted = node.weighted
    if node.labels is None:
        stored.values = _options(node)
    else:
        stored.labels = _options(node)
    return stored


def _store_clause(clause: Clause) -> _StoredClause:
    return tuple(tuple((*test,) for test in term) for term in clause)


def _options(node: Categorical) -> list[Any]:
    advice = "a checkpoint needs a label for it: write Choice({'label': value})"
    try:
        options = [to_json(value) for value in node.shown]
    except NotLiteral as reason:
        raise SpaceError(f"{node.path}: {reason}; {advice}") from None
    if len(set(map(repr, options))) < len(options):
        raise SpaceError(f"{node.path}: two options have the same name; {advice}")
    return options


def _labels_a_secret(node: Node, scrubber: Scrubber) -> bool:
    if isinstance(node, Numeric) or node.labels is None:
        return False
    return any(any(scrubber.secrets_of(telling_name(node.name), value)) for value in node.values)


def _digest(node: Categorical, hasher: Hasher) -> str:
    return hasher.digest_json(list(map(literal_json, node.values)))


def _keyless_digest(node: Categorical, hasher: Hasher, scrubber: Scrubber) -> str:
    literals = (value if literal_json(value) is not None else None for value in node.values)
    name = telling_name(node.name)
    return hasher.digest_json([literal_json(scrubber.without_keys(name, value)) for value in literals])


def _secret(option: Any) -> str | None:
    """The digest, if the stored option is one."""
    return str(option["secret"]) if type(option) is dict and list(option) == ["secret"] else None


def _shown(entry: StoredNode) -> list[Any]:
    return [stand_in(index) if _secret(option) else option for index, option in enumerate(entry.options)]


def read_space(stored: list[StoredNode]) -> Space:
    """The space, with labels, names and stand-ins in place of values. Damage is a ``ValueError``."""
    if not 0 < len(stored) <= MAX_PARAMETERS:
        raise ValueError(f"the space has {len(stored):,} parameters")
    nodes: list[Node] = []
    for entry in stored:
        keys = *entry.group, entry.name
        place: dict[str, Any] = {
            "name": ".".join(keys),
            "path": ".".join(keys),
            "prior_strength": entry.prior_strength,
            "group": keys[:-1],
            "condition": entry.condition and _read_clause(entry.condition, len(nodes)),
            "forbidden": _read_clause(entry.forbidden or (), len(nodes) + 1),
        }
        if entry.under is not None:
            position, option = entry.under
            parent = nodes[position]
            if min(entry.under) < 0 or not isinstance(parent, Categorical):
                raise ValueError(f"{entry.name} hangs from no choice")
            depth = len(parent.group) + (keys[:-1][: len(parent.keys)] == parent.keys)
            path = f"{parent.path[-2000:]}[{brief(parent.shown[option])}].{'.'.join(keys[depth:])}"
            place |= {"parent": position, "option": option, "path": path}
        nodes.append(_read(entry, place))
    digests = {
        position: Digests(entry.hasher, options)
        for position, entry in enumerate(stored)
        if entry.salt
        and (options := {d: i for i, option in enumerate(entry.options) if (d := _secret(option))})
    }
    prose = {
        (position, index): text
        for position, entry in enumerate(stored)
        if entry.texts
        for index, (_, text) in enumerate(zip(entry.labels or (), entry.texts, strict=True))
        if text is not None
    }
    named = frozenset(
        (position, index)
        for position, entry in enumerate(stored)
        for index, option in enumerate(entry.options)
        if holds_name(option)
    )
    if digests or prose or named:
        return LoadedSpace(tuple(nodes), digests, prose, named)
    return Space(tuple(nodes))


def _read_clause(stored: _StoredClause, n_nodes: int) -> Clause:
    clause = tuple(tuple(Test(*test) for test in term) for term in stored)
    if any(position >= n_nodes for position in subjects(clause)):
        raise ValueError("a clause tests a parameter that does not come before it")
    return clause


def _read(entry: StoredNode, place: dict[str, Any]) -> Node:
    prior: Any = (
        Normal(**entry.prior) if isinstance(entry.prior, dict) else entry.prior and tuple(entry.prior)
    )
    if options := tuple(map(from_json, _shown(entry))):
        labels = options if entry.labels else None
        return Categorical(**place, values=options, labels=labels, prior=prior, weighted=entry.weighted)
    if entry.distribution is not None:
        return distributed(entry.distribution, place)
    if (
        entry.low is None
        or entry.high is None
        or not (0 if entry.log else -1e308) < entry.low < entry.high < 1e308
    ):
        raise ValueError(f"{entry.name} has neither options nor a range")
    if entry.step is not None and not 0 < entry.step < 2 * (entry.high - entry.low):
        raise ValueError(f"the step of {entry.name} does not fit its range")
    scale: dict[str, Any] = {"log": entry.log, "integer": entry.integer, "step": entry.step}
    return Numeric(**place, low=entry.low, high=entry.high, **scale, prior=prior)


def space_difference(recorded: list[StoredNode], wanted: list[StoredNode]) -> list[str]:
    old = _by_path(recorded)
    new = _by_path(_restated(wanted, recorded))
    found = [f"the space no longer has {path}" for path in old if path not in new]
    found += [f"the space now has {path}" for path in new if path not in old]
    if not found and list(old) != list(new):
        return ["the space's parameters are in another order"]
    for path in filter(new.__contains__, old):
        if change := _change(old[path], new[path]):
            found.append(f"in the space, {path}: {change}")
    return found[:5]


def _change(old: StoredNode, new: StoredNode) -> str | None:
    for field in _COMPARED:
        before = getattr(old, field)
        after = getattr(new, field)
        if repr(before) == repr(after):  # 1, 1.0 and True differ
            continue
        if field == "digest":
            return "a labelled value changed"
        if field in ("distribution", "condition", "forbidden"):
            return f"its {'forbidden clauses' if field == 'forbidden' else field} changed"
        if field in ("values", "labels") and any(map(_secret, old.options + new.options)):
            return (
                "its options changed (they may hold a secret, so they are not shown; "
                "a key behind a label, as in Choice({'main': key}), is free to change)"
            )
        return f"{field} was {brief(before)} and is now {brief(after)}"
    return None


def _restated(wanted: list[StoredNode], recorded: list[StoredNode]) -> list[StoredNode]:
    """``wanted``, with whatever is equal in value spelt as ``recorded`` spells it."""
    earlier = dict(zip(_occurrences(recorded), recorded, strict=True))
    scrubber = Scrubber()
    restated = []
    for key, entry in zip(_occurrences(wanted), wanted, strict=True):
        old = earlier.get(key)
        node = entry.source
        if old is not None and node is not None and (old.salt or entry.salt):
            if _has_same_options(old, node):
                entry = replace(entry, **{"values" if node.labels is None else "labels": old.options})
            if node.labels is not None and _has_same_literals(old, node, scrubber):
                entry = replace(entry, digest=old.digest)
        restated.append(entry)
    return restated


def _occurrences(stored: list[StoredNode]) -> list[tuple[str, int]]:
    """Each name, and how often it has come so far. Unlike a path, this holds no option."""
    counts = Counter[str]()
    keys = []
    for entry in stored:
        counts[entry.name] += 1
        keys.append((entry.name, counts[entry.name]))
    return keys


def _has_same_options(old: StoredNode, node: Categorical) -> bool:
    return len(old.options) == len(node.shown) and all(
        _secret(option) == old.hasher.digest(value)
        if _secret(option)
        else repr(option) == repr(to_json(value))
        for option, value in zip(old.options, node.shown, strict=True)
    )


def _has_same_literals(old: StoredNode, node: Categorical, scrubber: Scrubber) -> bool:
    if old.digest == _digest(node, old.hasher):
        return True
    return old.keyless_digest == _keyless_digest(node, old.hasher, scrubber)


def _by_path(stored: list[StoredNode]) -> dict[str, StoredNode]:
    return {node.path: entry for node, entry in zip(read_space(stored).nodes, stored, strict=True)}
