"""From the space that a user writes to a checked ``Space``.

An entry that is plainly meant as a parameter is searched or refused. Only what is left is a constant.
"""

import copy
import math
from collections.abc import Mapping, Set
from typing import Any, NamedTuple

from attrs import evolve

from .._util.errors import DefinitionError, SpaceError, brief, finite_number, positive_number
from .._util.literals import NotLiteral, identity, to_json, unwrapped
from .clauses import Constrained
from .configspace import entries_of, is_configspace
from .constraints import parse_clauses, with_clauses_last
from .distributions import Distribution, Weighted
from .foreign import SPELLING, converted, is_distribution, tuner_of
from .names import Names
from .nodes import Categorical, Node
from .options import (
    AS_CONSTANT,
    CHOICE_KEYS,
    PARAMETERS,
    PRIOR_KEYS,
    RANGE_KEYS,
    as_group,
    check_options,
    is_exponent,
    is_group,
    is_vector,
    items_of,
)
from .options import MAX_OPTIONS as MAX_OPTIONS
from .parameters import Branch, Choice, Float, Group, Int
from .ranges import distributed, flag, numeric
from .space import Space

MAX_DEPTH = 200
MAX_PARAMETERS = 50_000

_NO_PARAMETER = (
    "a dict needs 'values', or both 'min' and 'max', or a parameter that makes it a group; "
    "for a constant dict, put it in a list"
)

Parameter = Float | Int | Choice | Distribution | Weighted


def parse_space(space: Any) -> Space:
    """Check a space in any accepted form. A ``SpaceError`` names the path to the bad entry."""
    if isinstance(space, Space):
        return space if space.counted is None else evolve(space, counted=None)
    if not isinstance(space, Mapping) or not space:
        raise SpaceError(f"a space must be a dict with at least one parameter, not {brief(space)}")
    parser = _Parser()
    parser.add(space, _Scope())
    return Space(tuple(parser.nodes))


class _Scope(NamedTuple):
    """Where the entries of one dict go."""

    prefix: str = ""  # of their paths
    parent: int = -1
    option: int = 0
    group: tuple[str, ...] = ()


class _Parser:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._ancestors: list[int] = []
        self._options = 0

    def add(self, space: Any, scope: _Scope) -> Names:
        """Add a sub-space, and give the names that may be active in it."""
        prefix = scope.prefix
        if not isinstance(space, Mapping):
            raise SpaceError(f"{prefix[:-1]}: a branch must be a dict of parameters, not {brief(space)}")
        if id(space) in self._ancestors:
            raise SpaceError(f"{prefix[:-1]}: the space contains itself")
        if len(self._ancestors) > MAX_DEPTH:
            raise SpaceError(
                f"{prefix[:80]}...: branches and groups are nested past the depth limit of {MAX_DEPTH}"
            )
        self._ancestors.append(id(space))
        active = Names()
        positions: dict[str, int] = {}
        entries = entries_of(space, (), MAX_PARAMETERS) if is_configspace(space) else space
        for key, entry in with_clauses_last(entries).items():
            if not isinstance(key, str):
                raise SpaceError(f"{prefix}{brief(key)}: a parameter's name must be a string")
            if is_configspace(entry) or is_group(entry):
                active.join(self._add_group(key, entry, scope))
            else:
                positions[key] = len(self.nodes)
                self._add_parameter(key, entry, scope, positions, active)
        self._ancestors.pop()
        return active

    def _add_group(self, key: str, members: Mapping[Any, Any], scope: _Scope) -> Names:
        path = scope.prefix + key
        keys = *scope.group, key
        names = self.add(members, scope._replace(prefix=f"{path}.", group=keys))
        if not any(map(_is_searched, members.values())) and not (members and isinstance(members, Group)):
            raise SpaceError(f"{path}: {_NO_PARAMETER}")
        names.add_group(keys, path)
        return names

    def _add_parameter(
        self, key: str, entry: Any, scope: _Scope, positions: Mapping[str, int], active: Names
    ) -> None:
        path = scope.prefix + key
        name = ".".join((*scope.group, key))
        place = {
            "name": name,
            "path": path,
            "parent": scope.parent,
            "option": scope.option,
            "group": scope.group,
        }
        position = len(self.nodes)
        try:
            below = self._add_node(entry.parameter if isinstance(entry, Constrained) else entry, place)
            if isinstance(entry, Constrained):
                self.nodes[position] = parse_clauses(entry, self.nodes, positions)
        except SpaceError:
            raise
        except DefinitionError as error:
            raise SpaceError(f"{path}: {error}") from None
        node = self.nodes[position]
        names = Names()
        for option, (shown, space, group) in sorted(below.items()):
            names.allow(self.add(space, _Scope(f"{path}[{brief(shown)}].", position, option, group)))
        active.add(node)
        active.join(names)

    def _add_node(self, entry: Any, place: dict[str, Any]) -> dict[int, tuple[Any, Any, tuple[str, ...]]]:
        """Add one parameter. For each option that has a sub-space, give its key, that, and its group."""
        parameter, branches = _parameter(place["name"], entry)
        groups: dict[int, Group] = {}
        node: Node
        if isinstance(parameter, Distribution):
            node = distributed(parameter, place)
        elif isinstance(parameter, Weighted):
            node = _weighted(parameter, place)
        elif isinstance(parameter, Choice):
            node, groups = _categorical(parameter, place | _strength(parameter), has_groups=not branches)
        else:
            node = numeric(parameter, place | _strength(parameter))
        self._options += len(node.values) if isinstance(node, Categorical) else 0
        if len(self.nodes) >= MAX_PARAMETERS or self._options > MAX_OPTIONS:
            raise DefinitionError(
                f"the space is over the limit of {MAX_PARAMETERS:,} parameters or {MAX_OPTIONS:,} options"
            )
        self.nodes.append(node)
        if groups and isinstance(node, Categorical):
            return {option: (node.shown[option], members, node.keys) for option, members in groups.items()}
        return {int(node.coordinate(key)): (key, branch, node.group) for key, branch in branches.items()}


def _is_searched(entry: Any) -> bool:
    """Whether an entry that has been accepted is written as a parameter, or as a group."""
    return isinstance(entry, (*PARAMETERS, Mapping)) or is_vector(entry) or tuner_of(entry) is not None


def _strength(parameter: Float | Int | Choice) -> dict[str, float]:
    if parameter.prior_strength is None:
        return {}
    if parameter.prior is None:
        raise DefinitionError("prior_strength needs a prior")
    strength = finite_number("prior_strength", parameter.prior_strength)
    return {"prior_strength": positive_number("prior_strength", strength)}


def _parameter(name: str, entry: Any) -> tuple[Parameter, Mapping[Any, Any]]:
    """Any accepted form as a parameter, and its branches."""
    if isinstance(entry, Parameter):
        return entry, {}
    if isinstance(entry, Branch):
        if not isinstance(entry.branches, Mapping):
            raise DefinitionError(f"Branch takes a dict from value to sub-space, not {brief(entry.branches)}")
        choice = Choice(list(entry.branches), prior=entry.prior, prior_strength=entry.prior_strength)
        return choice, entry.branches
    if tuner_of(entry):
        return converted(entry), {}
    if isinstance(entry, Mapping):
        return _from_dict(name, entry)
    if is_vector(entry):
        return Choice(entry), {}
    if isinstance(entry, Set):
        raise DefinitionError("a set has no fixed order; write a list")
    if is_distribution(entry):
        raise DefinitionError(f"the distribution {brief(entry)} is not searched; {SPELLING}; {AS_CONSTANT}")
    if hasattr(entry, "__next__") or any(entry is kind for kind in PARAMETERS):
        raise DefinitionError(f"{brief(entry)} is not a parameter; {SPELLING}")
    if isinstance(entry, tuple) and len(entry) == 1 and isinstance(entry[0], list):
        raise DefinitionError(f"{brief(entry)} is a list in a tuple; drop the comma, or, {AS_CONSTANT}")
    if isinstance(entry, tuple) and _looks_like_range(entry):
        raise DefinitionError(
            f"{brief(entry)} could be a range or a constant; write Float(low, high), Int(low, high), "
            f"or [{brief(entry)}] for the tuple itself"
        )
    return Choice([entry]), {}


def _looks_like_range(entry: tuple[Any, ...]) -> bool:
    if len(entry) not in (2, 3):
        return False
    low, high = (float(end) if is_exponent(end) else unwrapped(end) for end in entry[:2])
    if type(low) not in (int, float) or type(high) not in (int, float):
        return False
    return low < high and all(isinstance(tag, str) for tag in entry[2:])


def _from_dict(name: str, entry: Mapping[Any, Any]) -> tuple[Float | Int | Choice, Mapping[Any, Any]]:
    is_choice = "values" in entry
    if any(isinstance(entry.get(key), PARAMETERS) for key in ("min", "max", "values")):
        raise DefinitionError(
            "min, max and values are the dict form's keys, so no group's member is named so"
        )
    if not is_choice and not ("min" in entry and "max" in entry):
        check_options(name, [entry], None)  # a dict of parameters calls for other advice
        raise DefinitionError(_NO_PARAMETER)
    allowed = CHOICE_KEYS if is_choice else RANGE_KEYS
    for key in entry:
        if key not in allowed:
            raise DefinitionError(f"unknown key {brief(key)}; the keys here are {', '.join(sorted(allowed))}")
    priors = {key: entry.get(key) for key in PRIOR_KEYS}
    if not is_choice:
        kind: Any = Int if flag("int", entry.get("int", False)) else Float
        scale = {"log": entry.get("log", False), "step": entry.get("step")}
        return kind(entry["min"], entry["max"], **scale, **priors), {}
    branches = entry.get("next_level", {})
    if not isinstance(branches, Mapping):
        raise DefinitionError(f"next_level must be a dict from value to sub-space, not {brief(branches)}")
    return Choice(entry["values"], **priors), branches


def _categorical(
    parameter: Choice, place: dict[str, Any], has_groups: bool
) -> tuple[Categorical, dict[int, Group]]:
    """The node, and the members of each option that is a group. Such an option's value is only its name."""
    options = parameter.options
    labels = None
    if isinstance(options, Mapping):
        labels = tuple(map(unwrapped, options))
        options = list(options.values())
    items = items_of(options) if is_vector(options) or isinstance(options, tuple) else ()
    if not items:
        raise DefinitionError(
            f"a choice needs a list or a dict with at least one option, not {brief(options)}"
        )
    items = list(map(unwrapped, items))
    groups = {}
    for index, item in enumerate(items if has_groups else ()):
        if isinstance(item, dict) and (members := as_group(item, MAX_DEPTH)) is not None:
            groups[index] = members
            items[index] = labels[index] if labels else f"option {index}"
    check_options(place["name"], items, labels)
    others = [item for item in items if not isinstance(item, int | float)]
    if not labels and len(items) > len(others) == 1 and type(others[0]) is str and others[0] == "None":
        raise DefinitionError("'None' is text; write None (null in YAML). To keep it, label the options")
    values = tuple(map(_option, items))
    seen = set()
    for shown in labels or values:
        if (key := identity(shown)) in seen:
            raise DefinitionError(f"{brief(shown)} is listed twice; list each option once, or, {AS_CONSTANT}")
        seen.add(key)
    node = Categorical(**place, values=values, labels=labels)
    if parameter.prior is not None:
        node = evolve(node, prior=_probabilities(parameter.prior, node))
    return node, groups


def _weighted(parameter: Weighted, place: dict[str, Any]) -> Categorical:
    options, weights = parameter.options, parameter.weights
    if not (is_vector(options) and is_vector(weights) and len(options) == len(weights)):
        raise DefinitionError("a weighted choice needs a list of options, and as many weights")
    numbers = [finite_number("a weight", weight) for weight in weights]
    if min(numbers, default=0) < 0 or not 0 < sum(numbers) < math.inf:
        raise DefinitionError("the weights must be at least 0, and not all 0")
    drawn = [(option, weight) for option, weight in zip(options, numbers, strict=True) if weight]
    node, _ = _categorical(Choice([option for option, _ in drawn]), place, has_groups=False)
    total = math.fsum(numbers)
    return evolve(node, prior=tuple(weight / total for _, weight in drawn), weighted=True)


def _option(value: Any) -> Any:
    if type(value) not in (list, dict, set, tuple):
        return value
    try:
        to_json(value)
    except NotLiteral:
        return value
    return copy.deepcopy(value)  # later edits to the user's list must not reach the sweep


def _probabilities(given: Any, node: Categorical) -> tuple[float, ...]:
    if not isinstance(given, Mapping):
        raise DefinitionError(f"prior must be a dict from option to probability, not {brief(given)}")
    probabilities = [0.0] * len(node.values)
    for option, probability in given.items():
        probabilities[node.coordinate(option, label_first=True)] = finite_number(
            "a prior probability", probability
        )
    if min(probabilities) < 0 or not math.isclose(sum(probabilities), 1, rel_tol=1e-6):
        raise DefinitionError("the prior's probabilities must be at least 0 and add up to 1")
    return tuple(probabilities)
