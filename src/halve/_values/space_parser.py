"""From the space that a user writes to a checked ``Space``."""

import copy
import math
from collections.abc import KeysView, Mapping, ValuesView
from typing import Any

from .checks import brief, finite_number, positive_number, whole_number
from .configspace import is_configspace, tree_of
from .errors import DefinitionError, SpaceError
from .literals import NotLiteral, identity, to_json, unwrapped
from .nodes import Categorical, Node, Normal, Numeric
from .parameters import Branch, Choice, Float, Int
from .space import Space

MAX_DEPTH = 200
MAX_PARAMETERS = 50_000
MAX_OPTIONS = 1_000_000

_LARGEST_INT = 2**53  # beyond it, floats skip whole numbers
_PARAMETERS = (Float, Int, Choice, Branch)
_PRIOR_KEYS = {"prior", "prior_strength"}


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
            position, below = len(self.nodes), dict[str, str]()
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
            parameter, branches = _parameter(entry)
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


def _parameter(entry: Any) -> tuple[Float | Int | Choice, Mapping[Any, Any]]:
    """Any accepted form as a parameter, and its branches."""
    if isinstance(entry, Float | Int | Choice):
        return entry, {}
    if isinstance(entry, Branch):
        if not isinstance(entry.branches, Mapping):
            raise DefinitionError(f"Branch takes a dict from value to sub-space, not {brief(entry.branches)}")
        choice = Choice(list(entry.branches), prior=entry.prior, prior_strength=entry.prior_strength)
        return choice, entry.branches
    if isinstance(entry, Mapping):
        return _from_dict(entry)
    if isinstance(entry, KeysView | ValuesView):
        return Choice(list(entry)), {}
    if _is_list(entry):
        return Choice(entry), {}
    if isinstance(entry, set | frozenset):
        raise DefinitionError("a set has no fixed order; write a list")
    if hasattr(entry, "rvs") or hasattr(entry, "__next__") or any(entry is kind for kind in _PARAMETERS):
        raise DefinitionError(
            f"{brief(entry)} is not a parameter; write Float(low, high), Int(...) or a list"
        )
    if isinstance(entry, tuple) and _looks_like_range(entry):
        raise DefinitionError(
            f"{brief(entry)} could be a range or a constant; write Float(low, high), Int(low, high), "
            f"or [{brief(entry)}] for the tuple itself"
        )
    return Choice([entry]), {}


def _is_list(entry: Any) -> bool:
    is_vector = type(entry).__module__ == "numpy" and getattr(entry, "ndim", None) == 1
    return is_vector or isinstance(entry, list | range)


def _looks_like_range(entry: tuple[Any, ...]) -> bool:
    if len(entry) not in (2, 3) or not all(type(unwrapped(end)) in (int, float) for end in entry[:2]):
        return False
    return entry[0] < entry[1] and all(isinstance(tag, str) for tag in entry[2:])


def _from_dict(entry: Mapping[Any, Any]) -> tuple[Float | Int | Choice, Mapping[Any, Any]]:
    is_choice = "values" in entry
    if not is_choice and not ("min" in entry and "max" in entry):
        raise DefinitionError(
            "a dict needs 'values', or both 'min' and 'max'; for a constant dict, put it in a list"
        )
    allowed = _PRIOR_KEYS | ({"values", "next_level"} if is_choice else {"min", "max", "log", "int"})
    for key in entry:
        if key not in allowed:
            raise DefinitionError(f"unknown key {brief(key)}; the keys here are {', '.join(sorted(allowed))}")
    priors = {key: entry.get(key) for key in _PRIOR_KEYS}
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
    integer, log = isinstance(parameter, Int), _flag("log", parameter.log)
    low, high = _bound("low", parameter.low, integer), _bound("high", parameter.high, integer)
    if not low < high:
        raise DefinitionError(f"low ({low}) must be below high ({high})")
    if log and low <= 0:
        raise DefinitionError(f"a log scale needs low above 0, not {low}")
    if not 0 < (math.log(high) - math.log(low) if log else high - low) < math.inf:
        raise DefinitionError(f"the range {low} to {high} is too wide or too narrow for floats")
    prior = None if parameter.prior is None else _numeric_prior(parameter.prior, low, high)
    return Numeric(**place, low=low, high=high, log=log, integer=integer, prior=prior)


def _bound(name: str, value: Any, integer: bool) -> float:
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
    options, labels = parameter.options, None
    if isinstance(options, Mapping):
        labels, options = tuple(map(unwrapped, options)), list(options.values())
    if not (_is_list(options) or isinstance(options, tuple)) or not len(options[:1]):
        raise DefinitionError(
            f"a choice needs a list or a dict with at least one option, not {brief(options)}"
        )
    if len(options[: MAX_OPTIONS + 1]) > MAX_OPTIONS:
        raise DefinitionError(f"a choice is over the limit of {MAX_OPTIONS:,} options; use Int for a range")
    values, seen = tuple(map(_option, options)), set()
    for shown in labels or values:
        if (key := identity(shown)) in seen:
            raise DefinitionError(f"{brief(shown)} is listed twice")
        seen.add(key)
    node = Categorical(**place, values=values, labels=labels)
    if parameter.prior is None:
        return node
    return Categorical(**place, values=values, labels=labels, prior=_probabilities(parameter.prior, node))


def _option(value: Any) -> Any:
    if isinstance(value, _PARAMETERS):
        raise DefinitionError("an option can't be a parameter; use Branch to give it parameters of its own")
    if type(value) not in (list, dict, set, tuple):
        return unwrapped(value)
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
