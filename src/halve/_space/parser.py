"""From the space that a user writes to a checked ``Space``.

An entry that is plainly meant as a parameter is searched or refused. Only what is left is a constant.
"""

import copy
import math
from collections.abc import Mapping, Set
from typing import Any

from .._util.errors import DefinitionError, SpaceError, brief, finite_number, positive_number, whole_number
from .._util.literals import NotLiteral, identity, to_json, unwrapped
from .configspace import is_configspace, tree_of
from .foreign import SPELLING, converted, is_distribution, tuner_of
from .options import (
    AS_CONSTANT,
    CHOICE_KEYS,
    PARAMETERS,
    PRIOR_KEYS,
    RANGE_KEYS,
    check_options,
    is_exponent,
    is_vector,
    items_of,
    not_text,
    number_in,
)
from .options import MAX_OPTIONS as MAX_OPTIONS
from .parameters import Branch, Choice, Float, Int
from .space import Categorical, Node, Normal, Numeric, Space

MAX_DEPTH = 200
MAX_PARAMETERS = 50_000

_LARGEST_INT = 2**53  # beyond it, floats skip whole numbers


def parse_space(space: Any) -> Space:
    """Check a space in any accepted form. A ``SpaceError`` names the path to the bad entry."""
    if isinstance(space, Space):
        return space
    if is_configspace(space):
        space = tree_of(space, (), MAX_PARAMETERS)
    if not isinstance(space, Mapping) or not space:
        raise SpaceError(f"a space must be a dict with at least one parameter, not {brief(space)}")
    parser = _Parser()
    parser.add(space, prefix="", parent=-1, option=0)
    return Space(tuple(parser.nodes))


class _Parser:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._ancestors: list[int] = []
        self._options = 0

    def add(self, space: Any, prefix: str, parent: int, option: int) -> dict[str, str]:
        """Add a sub-space, and give the path of each name that may be active in it."""
        if not isinstance(space, Mapping):
            raise SpaceError(f"{prefix[:-1]}: a branch must be a dict of parameters, not {brief(space)}")
        if id(space) in self._ancestors:
            raise SpaceError(f"{prefix[:-1]}: the space contains itself")
        if len(self._ancestors) > MAX_DEPTH:
            raise SpaceError(f"{prefix[:80]}...: branches are nested past the depth limit of {MAX_DEPTH}")
        self._ancestors.append(id(space))
        active: dict[str, str] = {}
        for name, entry in space.items():
            if not isinstance(name, str):
                raise SpaceError(f"{prefix}{brief(name)}: a parameter's name must be a string")
            place = {"name": name, "path": prefix + name, "parent": parent, "option": option}
            position = len(self.nodes)
            below = dict[str, str]()
            for index, (key, branch) in self._add_node(entry, place).items():
                below |= self.add(branch, f"{prefix}{name}[{brief(key)}].", position, index)
            for used, path in [(name, prefix + name), *below.items()]:
                if used in active:
                    raise SpaceError(
                        f"{path}: it can be active together with {active[used]}, of the same name"
                    )
                active[used] = path
        self._ancestors.pop()
        return active

    def _add_node(self, entry: Any, place: dict[str, Any]) -> dict[int, tuple[Any, Any]]:
        """Add one parameter, and give the key and sub-space of each option that has one."""
        try:
            parameter, branches = _parameter(place["name"], entry)
            if parameter.prior_strength is not None:
                if parameter.prior is None:
                    raise DefinitionError("prior_strength needs a prior")
                strength = finite_number("prior_strength", parameter.prior_strength)
                place["prior_strength"] = positive_number("prior_strength", strength)
            node = (
                _categorical(parameter, place)
                if isinstance(parameter, Choice)
                else _numeric(parameter, place)
            )
            self._options += len(node.values) if isinstance(node, Categorical) else 0
            if len(self.nodes) >= MAX_PARAMETERS or self._options > MAX_OPTIONS:
                raise DefinitionError(
                    f"the space is over the limit of {MAX_PARAMETERS:,} parameters or {MAX_OPTIONS:,} options"
                )
            self.nodes.append(node)
            under = {int(node.coordinate(key)): (key, branch) for key, branch in branches.items()}
            return {index: under[index] for index in sorted(under)}
        except SpaceError:
            raise
        except DefinitionError as error:
            raise SpaceError(f"{place['path']}: {error}") from None


def _parameter(name: str, entry: Any) -> tuple[Float | Int | Choice, Mapping[Any, Any]]:
    """Any accepted form as a parameter, and its branches."""
    if isinstance(entry, Float | Int | Choice):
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
    if not is_choice and not ("min" in entry and "max" in entry):
        check_options(name, [entry], None)  # a dict of parameters calls for other advice
        raise DefinitionError(
            "a dict needs 'values', or both 'min' and 'max'; for a constant dict, put it in a list"
        )
    allowed = CHOICE_KEYS if is_choice else RANGE_KEYS
    for key in entry:
        if key not in allowed:
            raise DefinitionError(f"unknown key {brief(key)}; the keys here are {', '.join(sorted(allowed))}")
    priors = {key: entry.get(key) for key in PRIOR_KEYS}
    if not is_choice:
        kind: Any = Int if _flag("int", entry.get("int", False)) else Float
        return kind(entry["min"], entry["max"], log=entry.get("log", False), **priors), {}
    branches = entry.get("next_level", {})
    if not isinstance(branches, Mapping):
        raise DefinitionError(f"next_level must be a dict from value to sub-space, not {brief(branches)}")
    return Choice(entry["values"], **priors), branches


def _flag(name: str, value: Any) -> bool:
    if not isinstance(unwrapped(value), bool):
        raise DefinitionError(f"{name} must be True or False, not {brief(value)}")
    return bool(value)


def _numeric(parameter: Float | Int, place: dict[str, Any]) -> Numeric:
    integer = isinstance(parameter, Int)
    log = _flag("log", parameter.log)
    low = _bound("low", parameter.low, integer)
    high = _bound("high", parameter.high, integer)
    if not low < high:
        raise DefinitionError(f"low ({low}) must be below high ({high})")
    if log and low <= 0:
        raise DefinitionError(f"a log scale needs low above 0, not {low}")
    if not 0 < (math.log(high) - math.log(low) if log else high - low) < math.inf:
        raise DefinitionError(f"the range {low} to {high} is too wide or too narrow for floats")
    prior = None if parameter.prior is None else _numeric_prior(parameter.prior, low, high)
    return Numeric(**place, low=low, high=high, log=log, integer=integer, prior=prior)


def _bound(name: str, value: Any, integer: bool) -> float:
    if number_in(value) is not None:
        raise DefinitionError(f"{name} must be a finite number, but {not_text(value)}")
    number = finite_number(name, value)
    if not integer:
        return number
    return whole_number(name, int(value) if number.is_integer() else value, -_LARGEST_INT, _LARGEST_INT)


def _numeric_prior(given: Any, low: float, high: float) -> tuple[float, ...] | Normal:
    prior: tuple[float, ...] | Normal
    if isinstance(given, Mapping) and set(given) == {"mean", "std"}:
        std = positive_number("the prior's std", finite_number("the prior's std", given["std"]))
        prior = Normal(finite_number("the prior's mean", given["mean"]), std)
    elif isinstance(given, list | tuple) and given:
        prior = tuple(finite_number("a prior value", value) for value in given)
    else:
        raise DefinitionError(
            f"prior must be a list of values or {{'mean': m, 'std': s}}, not {brief(given)}"
        )
    for value in (prior.mean,) if isinstance(prior, Normal) else prior:
        if not low <= value <= high:
            raise DefinitionError(f"the prior {value} is outside {low} to {high}")
    return prior


def _categorical(parameter: Choice, place: dict[str, Any]) -> Categorical:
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
    if parameter.prior is None:
        return node
    return Categorical(**place, values=values, labels=labels, prior=_probabilities(parameter.prior, node))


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
