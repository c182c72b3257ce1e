"""From ``param_distributions`` to a space for the sweep, and from its points back to parameters."""

import numbers
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np
from attrs import asdict, evolve
from scipy import stats
from sklearn.model_selection import ParameterGrid

from .._space.foreign import tuner_of
from .._space.options import is_group, is_vector, items_of
from .._space.parameters import Branch, Choice, Float, Group, Int
from .._space.parser import MAX_DEPTH, parse_space
from .._space.space import Categorical, Config, Node, Point, Space
from .._util.errors import DefinitionError, SpaceError, brief
from .._util.literals import NotLiteral, identity, to_json, unwrapped

_WHICH_DICT = "(dict)"  # the choice among a list of dicts
_TAIL = 1e-4  # the quantiles 0 and 1 may be infinite, or outside the support
_ALWAYS_OUTLINED = {"parent", "option", "prior_strength", "log", "integer", "labels", "prior"}

Draw = Callable[[Any], Any]


class SearchSpace:
    """``plain`` has labels in place of objects, so that any search can be journaled, and no groups.

    A distribution is searched by its quantile, which keeps its shape and lets the sampler learn it.
    """

    def __init__(self, given: Any) -> None:
        self._draws: dict[str, tuple[str, Draw]] = {}
        self._full = parse_space(self._root(given))
        self.plain = Space(tuple(map(_plain, self._full.nodes)))

    @property
    def names(self) -> list[str]:
        """The estimator's parameters that are searched."""
        names = (node.keys[0] for node in self._full.nodes if node.name != _WHICH_DICT)
        return list(dict.fromkeys(self._draws[name][0] if name in self._draws else name for name in names))

    @property
    def contents(self) -> Any:
        """What ``plain`` leaves out."""
        return [node.values for node in self._full.nodes if isinstance(node, Categorical)], self._draws

    @property
    def outline(self) -> Any:
        """``plain``, for the name of a checkpoint. A field that it doesn't use must not change that."""

        def is_kept(field: Any, value: Any) -> bool:
            return field.name in _ALWAYS_OUTLINED or value != field.default

        return {"nodes": [asdict(node, recurse=False, filter=is_kept) for node in self.plain.nodes]}

    def params(self, point: Point) -> dict[str, Any]:
        groups = {
            node.group[:depth]
            for node, value in zip(self._full.nodes, point, strict=True)
            if value is not None and node.key in self._draws
            for depth in range(1, len(node.group) + 1)
        }
        return self._drawn(self._full.originals(point), (), groups)

    def _drawn(self, config: Config, group: tuple[str, ...], groups: set[tuple[str, ...]]) -> Config:
        """The config with values in place of quantiles and seeds. ``groups`` are those that hold any."""
        params = {}
        for name, value in config.items():
            if name in self._draws:
                params[self._draws[name][0]] = self._draws[name][1](value)
            elif (inner := (*group, name)) in groups:
                params[name] = self._drawn(value, inner, groups)
            elif name != _WHICH_DICT:
                params[name] = value
        return params

    def key(self, point: Point) -> Hashable:
        """Equal for points that give the same parameters, as the quantiles of a discrete distribution do."""
        return tuple(
            identity(drawn)
            if value is not None
            and node.key in self._draws
            and type(drawn := self._draws[node.key][1](value)) is int
            else value
            for node, value in zip(self._full.nodes, point, strict=True)
        )

    def _root(self, given: Any) -> Any:
        if isinstance(given, ParameterGrid):
            given = [{name: list(values) for name, values in grid.items()} for grid in given.param_grid]
        if isinstance(given, list | tuple):
            if not given or not all(isinstance(entry, Mapping) for entry in given):
                raise SpaceError(f"param_distributions must be a dict or a list of dicts, not {brief(given)}")
            given = given[0] if len(given) == 1 else {_WHICH_DICT: Branch(dict(enumerate(given)))}
        # A ConfigSpace is a mapping too, and is left to the parser.
        return given if type(given).__module__.startswith("ConfigSpace") else self._convert(given, 0)

    def _convert(self, space: Any, depth: int) -> Any:
        if not isinstance(space, Mapping) or depth > MAX_DEPTH:
            return space  # for the parser to refuse
        converted = {}
        for name, entry in space.items():
            if isinstance(entry, Branch) and isinstance(entry.branches, Mapping):
                branches = {key: self._convert(branch, depth + 1) for key, branch in entry.branches.items()}
                entry = evolve(entry, branches=branches)
            elif is_group(entry):
                members = self._convert(entry, depth + 1)
                entry = Group(members) if isinstance(entry, Group) else members
            elif hasattr(entry, "rvs") and tuner_of(entry) != "skopt":  # whose `rvs` gives lists
                name, entry = self._distribution(name, entry)
            elif isinstance(entry, tuple):
                entry = _from_tuple(name, entry)
            elif isinstance(entry, np.ndarray) and entry.ndim != 1:
                entry = _distinct(name, list(np.atleast_1d(entry)))
            elif is_vector(entry):
                entry = _distinct(name, entry)
            elif callable(entry) and not tuner_of(entry):
                raise SpaceError(
                    f"{name}: a function can't be sampled repeatably; write a scipy distribution, "
                    "or put it in a list if it is the parameter's value"
                )
            converted[name] = entry
        return converted

    def _distribution(self, name: str, distribution: Any) -> tuple[str, Float | Int]:
        if (native := _as_range(name, distribution)) is not None:
            return name, native
        has_quantiles = hasattr(distribution, "ppf")
        shown = f"{name} ({'quantile' if has_quantiles else 'seed'})"
        while shown in self._draws:
            shown += "'"
        self._draws[shown] = name, partial(_quantile if has_quantiles else _sample, distribution)
        return shown, Float(_TAIL, 1 - _TAIL) if has_quantiles else Int(0, 2**31 - 1)


def _as_range(name: str, distribution: Any) -> Float | Int | None:
    """The parameter of ours that is the same as a scipy distribution, if there is one."""
    if not hasattr(distribution, "support"):
        return None
    try:
        low, high = map(float, distribution.support())
    except TypeError:
        raise SpaceError(f"{name}: give the distribution its arguments, as in loguniform(1e-3, 1)") from None
    if not low <= high:
        raise SpaceError(f"{name}: the distribution's arguments are out of range")
    family = type(getattr(distribution, "dist", None))
    if low < high and family is type(stats.uniform):
        return Float(low, high)
    if low < high and family is type(stats.randint):
        return Int(int(low), int(high))
    if family is type(stats.loguniform) and len(distribution.args) + len(distribution.kwds) == 2:
        return Float(low, high, log=True)
    return None


def _quantile(distribution: Any, share: float) -> float:
    value = distribution.ppf(share)
    is_discrete = isinstance(getattr(distribution, "dist", distribution), stats.rv_discrete)
    return int(value) if is_discrete and float(value).is_integer() else float(value)


def _sample(distribution: Any, seed: int) -> Any:
    return unwrapped(distribution.rvs(random_state=np.random.RandomState(seed)))


def _from_tuple(name: str, entry: tuple[Any, ...]) -> Any:
    ends = entry[:2]
    tags = entry[2:]
    is_numeric = all(isinstance(end, numbers.Real) and not isinstance(end, bool) for end in ends)
    if len(entry) not in (2, 3) or not is_numeric or not all(isinstance(tag, str) for tag in tags):
        return _distinct(name, entry)
    low, high = map(unwrapped, ends)
    if tags == ("int",):
        return [low] if low == high and isinstance(low, int) else Int(low, high)
    if tags not in ((), ("log",)):
        raise SpaceError(f"{name}: unknown tag {tags[0]!r}; write 'int' or 'log', or a list for a choice")
    if not tags and isinstance(low, int) and isinstance(high, int):
        raise SpaceError(
            f"{name}: ({low}, {high}) is ambiguous; write ({low}, {high}, 'int') for whole numbers, "
            f"({float(low)}, {float(high)}) for floats, or [{low}, {high}] for a choice of two"
        )
    return Float(low, high, log=bool(tags))


def _distinct(name: str, vector: Any) -> Choice:
    """scikit-learn allows an option to be listed twice."""
    try:
        options = items_of(vector)
    except DefinitionError as error:
        raise SpaceError(f"{name}: {error}") from None
    return Choice(list({identity(option): option for option in options}.values()))


def _plain(node: Node) -> Node:
    node = evolve(node, group=())
    if not isinstance(node, Categorical):
        return node
    shown = node.shown
    if not _is_storable(shown):
        shown = tuple(f"{index}: {_label(value)}" for index, value in enumerate(shown))
    return evolve(node, values=shown, labels=None)


def _is_storable(values: tuple[Any, ...]) -> bool:
    try:
        return len({repr(to_json(value)) for value in values}) == len(values)
    except NotLiteral:
        return False


def _label(value: Any) -> str:
    # Not the repr, which may hold an address that differs on resume.
    return str(value) if value is None or isinstance(value, str | int | float) else type(value).__name__
