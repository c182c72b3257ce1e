"""W&B's parameters as a space."""

import math
from typing import Any

from attrs import evolve

from ...._space.distributions import Distribution, Weighted
from ...._space.nodes import decimal
from ...._space.parameters import Choice, Float, Group, Int
from ...._space.parser import parse_space
from ...._space.space import Categorical, Node, Space
from ...._util.errors import DefinitionError, SpaceError, brief, finite_number, positive_number
from ...._util.literals import identity
from ..keys import one_of, required, settings, table
from .keys import used

_RANGES = ("uniform", "log_uniform", "log_uniform_values")
_UNROUNDED = {
    **dict.fromkeys(_RANGES, ("min", "max")),
    **dict.fromkeys(("normal", "log_normal"), ("mu", "sigma")),
    "beta": ("a", "b"),
}
_DISTRIBUTIONS: dict[str, tuple[str, ...]] = {
    "constant": ("value",),
    **dict.fromkeys(("categorical", "categorical_w_probabilities"), ("values", "probabilities")),
    **dict.fromkeys(("int_uniform", "inv_log_uniform", "inv_log_uniform_values"), ("min", "max")),
    **_UNROUNDED,
    **{f"q_{name}": (*keys, "q") for name, keys in _UNROUNDED.items()},
}
_KEYS = ("distribution", "parameters", *dict.fromkeys(sum(_DISTRIBUTIONS.values(), ())))
_DEFAULTS: dict[str, Any] = {"mu": 0.0, "sigma": 1.0, "a": 1.0, "b": 1.0, "q": 1.0}
_LARGEST_EXPONENT = 700


def read_space(given: Any, is_grid: bool, notes: list[str]) -> Space:
    reader = _Reader(is_grid, notes)
    members = reader.group("parameters", (), given)
    try:
        nodes = parse_space(members).nodes
    except SpaceError as error:
        raise SpaceError(f"parameters.{error}") from None
    return Space(tuple(map(reader.with_options, nodes)))


class _Reader:
    """The parser is given only the numbers of a choice's options: it refuses some that W&B passes on."""

    def __init__(self, is_grid: bool, notes: list[str]) -> None:
        self._is_grid = is_grid
        self._notes = notes
        self._options: dict[tuple[str, ...], list[Any]] = {}

    def group(self, path: str, keys: tuple[str, ...], given: Any) -> Group:
        """Sorted by name, which is the order of W&B's grid."""
        if not (members := table(path, given)):
            raise DefinitionError(f"{path} has no parameter")
        return Group({n: self._parameter(f"{path}.{n}", (*keys, n), members[n]) for n in sorted(members)})

    def with_options(self, node: Node) -> Node:
        if not isinstance(node, Categorical):
            return node
        if node.keys not in self._options:
            self._notes.append(f"parameters.{node.name} is always {node.values[0]}, once it is rounded to q")
            return node
        return evolve(node, values=tuple(self._options[node.keys][index] for index in node.values))

    def _parameter(self, path: str, keys: tuple[str, ...], given: Any) -> Any:
        if not isinstance(given, dict):
            key = "values" if isinstance(given, list) else "value"
            raise DefinitionError(f"{path} must be a table; put what it has now under the key {key}")
        if "parameters" in given:
            return self.group(
                path, keys, used(path, given, ["parameters"], _KEYS, self._notes).get("parameters")
            )
        kind = _kind(path, given)
        spec = _DEFAULTS | used(path, given, ("distribution", *_DISTRIBUTIONS[kind]), _KEYS, self._notes)
        if kind == "constant" and "value" in given:
            return self._choice(path, keys, [given["value"]], None)
        if kind.startswith("categorical"):
            values = required(path, spec, "values", "a list")
            return self._choice(path, keys, values, spec.get("probabilities"))
        for key in _DISTRIBUTIONS[kind]:
            finite_number(f"{path}.{key}", required(path, spec, key, f"it for {kind}"))
        if "min" in _DISTRIBUTIONS[kind] and not spec["min"] < spec["max"]:
            raise DefinitionError(f"{path}: min ({spec['min']}) must be below max ({spec['max']})")
        if kind == "int_uniform":
            return Int(spec["min"], spec["max"])
        if not self._is_grid:
            return self._drawn(path, kind, spec)
        if kind != "q_uniform":
            raise DefinitionError(
                f"{path}: a grid takes only value, values, int_uniform and q_uniform, not {kind}"
            )
        return self._steps(path, keys, spec["min"], spec["max"], spec["q"])

    def _choice(self, path: str, keys: tuple[str, ...], values: Any, weights: Any) -> Choice | Weighted:
        if not isinstance(values, list) or not values:
            raise DefinitionError(f"{path}.values must be a list with at least one item, not {brief(values)}")
        if weights is not None and self._is_grid:
            raise DefinitionError(f"{path}: a grid takes no probabilities")
        if weights is not None and (not isinstance(weights, list) or len(weights) != len(values)):
            raise DefinitionError(f"{path}.probabilities must be a list as long as values")
        options: dict[Any, Any] = {}
        totals: dict[Any, float] = {}
        for value, weight in zip(values, weights or [1] * len(values), strict=True):
            key = value if self._is_grid and type(value) in (int, float) else identity(value)  # 3.0 is 3
            options.setdefault(key, value)
            totals[key] = totals.get(key, 0) + finite_number(f"{path}: a probability", weight)
        self._options[keys] = list(options.values())
        numbers = list(range(len(options)))
        is_even = self._is_grid or 0 < min(totals.values()) == max(totals.values())
        return Choice(numbers) if is_even else Weighted(numbers, list(totals.values()))

    def _steps(self, path: str, keys: tuple[str, ...], low: Any, high: Any, q: Any) -> Any:
        """In a grid, ``q_uniform`` counts from ``min``, and leaves ``max`` out."""
        positive_number(f"{path}.q", q)
        number = int if type(low) is type(high) is type(q) is int else float
        n_steps = math.ceil((decimal(high) - decimal(low)) / decimal(q)) - 1
        if not n_steps:
            return self._choice(path, keys, [number(low)], None)
        kind: Any = Int if number is int else Float
        return kind(low, number(decimal(low) + n_steps * decimal(q)), step=q)

    def _drawn(self, path: str, kind: str, spec: dict[str, Any]) -> Float | Distribution:
        q = spec["q"] if kind.startswith("q_") else None
        log = "log" in kind
        if kind.endswith("normal"):
            return Distribution("normal", (spec["mu"], spec["sigma"]), log=log, q=q)
        if kind.endswith("beta"):
            return Distribution("beta", (spec["a"], spec["b"]), q=q)
        low, high = spec["min"], spec["max"]
        if kind.endswith("log_uniform"):
            low, high = self._powers(path, kind, low, high)
        return (
            Float(low, high, log=log)
            if q is None
            else Distribution("uniform", low=low, high=high, log=log, q=q)
        )

    def _powers(self, path: str, kind: str, low: float, high: float) -> tuple[float, float]:
        advice = f"{path}: the bounds of {kind} are exponents of e"
        if max(-low, high) > _LARGEST_EXPONENT:
            raise DefinitionError(f"{advice}, and these are too large; {kind}_values takes plain bounds")
        start, end = map(math.exp, (-high, -low) if kind.startswith("inv") else (low, high))
        if low > 0:
            self._notes.append(
                f"{advice}, so it is {start:.5g} to {end:.5g}; {kind}_values takes plain bounds"
            )
        return start, end


def _kind(path: str, given: dict[str, Any]) -> str:
    if "distribution" in given:
        return one_of(f"{path}.distribution", given["distribution"], _DISTRIBUTIONS)
    forms = [key for key in ("value", "values") if key in given] + ["min"] * ({"min", "max"} <= set(given))
    if len(forms) != 1:
        settings(path, given, _KEYS)
        raise DefinitionError(f"{path} needs one of: value, values, min with max, a distribution, parameters")
    if forms != ["min"]:
        return "constant" if forms == ["value"] else "categorical"
    if "q" in given:
        raise DefinitionError(f"{path}: q needs a distribution, such as q_uniform")
    return "int_uniform" if type(given["min"]) is type(given["max"]) is int else "uniform"
