"""A space, as the header holds it: a flat list of parameters."""

import hashlib
import json
from typing import Annotated, Any

import msgspec

from .._values.checks import brief
from .._values.errors import SpaceError
from .._values.literals import NotLiteral, from_json, to_json
from .._values.nodes import Categorical, Node, Normal, Numeric
from .._values.secrets import is_credential
from .._values.space import Space
from .._values.space_parser import MAX_PARAMETERS


class StoredNode(msgspec.Struct, omit_defaults=True):
    name: str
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


def store_space(space: Space) -> list[StoredNode]:
    return [_store(node) for node in space.nodes]


def _store(node: Node) -> StoredNode:
    stored = StoredNode(node.name, (node.parent, node.option) if node.parent >= 0 else None)
    stored.prior_strength = node.prior_strength
    if isinstance(node.prior, Normal):
        stored.prior = {"mean": node.prior.mean, "std": node.prior.std}
    elif node.prior is not None:
        stored.prior = list(node.prior)
    if isinstance(node, Numeric):
        stored.low, stored.high, stored.log, stored.integer = node.low, node.high, node.log, node.integer
    elif node.labels is None:
        stored.values = _options(node)
    else:
        stored.labels = _options(node)
        # A key must be free to change, or a revoked one would lock its checkpoint.
        literals = [None if is_credential(node.name, value) else _comparable(value) for value in node.values]
        stored.digest = hashlib.sha256(json.dumps(literals).encode()).hexdigest()
    return stored


def _options(node: Categorical) -> list[Any]:
    advice = "a checkpoint needs a label for it: write Choice({'label': value})"
    if any(is_credential(node.name, value) for value in node.shown):
        raise SpaceError(f"{node.path}: a value looks like a secret; {advice}, or read it in the objective")
    try:
        options = [to_json(value) for value in node.shown]
    except NotLiteral as reason:
        raise SpaceError(f"{node.path}: {reason}; {advice}") from None
    if len(set(map(repr, options))) < len(options):
        raise SpaceError(f"{node.path}: two options have the same name; {advice}")
    return options


def _comparable(value: Any) -> Any:
    try:
        return to_json(value)
    except NotLiteral:
        return None


def read_space(stored: list[StoredNode]) -> Space:
    """The space, with labels and names in place of objects. Damage is a ``ValueError``."""
    if not 0 < len(stored) <= MAX_PARAMETERS:
        raise ValueError(f"the space has {len(stored):,} parameters")
    nodes: list[Node] = []
    for entry in stored:
        place: dict[str, Any] = {
            "name": entry.name,
            "path": entry.name,
            "prior_strength": entry.prior_strength,
        }
        if entry.under is not None:
            position, option = entry.under
            parent = nodes[position]
            if min(entry.under) < 0 or not isinstance(parent, Categorical):
                raise ValueError(f"{entry.name} hangs from no choice")
            path = f"{parent.path[-2000:]}[{brief(parent.shown[option])}].{entry.name}"
            place |= {"parent": position, "option": option, "path": path}
        nodes.append(_read(entry, place))
    return Space(tuple(nodes))


def _read(entry: StoredNode, place: dict[str, Any]) -> Node:
    prior: Any = (
        Normal(**entry.prior) if isinstance(entry.prior, dict) else entry.prior and tuple(entry.prior)
    )
    if options := tuple(map(from_json, entry.labels or entry.values or ())):
        return Categorical(**place, values=options, labels=options if entry.labels else None, prior=prior)
    if (
        entry.low is None
        or entry.high is None
        or not (0 if entry.log else -1e308) < entry.low < entry.high < 1e308
    ):
        raise ValueError(f"{entry.name} has neither options nor a range")
    return Numeric(**place, low=entry.low, high=entry.high, log=entry.log, integer=entry.integer, prior=prior)


def space_difference(recorded: list[StoredNode], wanted: list[StoredNode]) -> list[str]:
    old, new = _by_path(recorded), _by_path(wanted)
    found = [f"the space no longer has {path}" for path in old if path not in new]
    found += [f"the space now has {path}" for path in new if path not in old]
    if not found and list(old) != list(new):
        return ["the space's parameters are in another order"]
    for path in filter(new.__contains__, old):
        for field in StoredNode.__struct_fields__[2:]:
            before, after = getattr(old[path], field), getattr(new[path], field)
            if repr(before) != repr(after):  # 1, 1.0 and True differ
                change = f"{field} was {brief(before)} and is now {brief(after)}"
                found.append(
                    f"in the space, {path}: {'a labelled value changed' if field == 'digest' else change}"
                )
                break
    return found[:5]


def _by_path(stored: list[StoredNode]) -> dict[str, StoredNode]:
    return {node.path: entry for node, entry in zip(read_space(stored).nodes, stored, strict=True)}
