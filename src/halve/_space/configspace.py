"""A ConfigSpace ``ConfigurationSpace`` as a dict. Whoever has one has imported ConfigSpace already.

It becomes a tree of branches if that can express it. If not, each parameter is an entry, with its clauses.
"""

import contextlib
import math
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, product
from typing import Any

from .._util.errors import UnsupportedSpace
from .._util.literals import unwrapped
from .clauses import OPERATORS, Clause, Constrained, Operator, Test, subjects
from .distributions import Distribution
from .parameters import Float, Int, are_keys, written_choice

_MOST_TERMS = 10_000  # of one clause, once it is multiplied out

# By the name of a condition's or a forbidden clause's class, without its first and last word.
_OPERATORS: dict[str, Operator] = {
    "Equals": "in",
    "In": "in",
    "NotEquals": "not in",
    "LessThan": "<",
    "LessThanEquals": "<=",
    "GreaterThan": ">",
    "GreaterThanEquals": ">=",
}


class _NoTree(Exception):
    pass


def is_configspace(space: object) -> bool:
    return isinstance(space, getattr(sys.modules.get("ConfigSpace"), "ConfigurationSpace", ()))


def entries_of(source: Any, drop: Collection[str], max_parameters: int) -> dict[str, Any]:
    """The space that has exactly the source's configs, less the dropped parameters."""
    clauses = map(_clause, source.forbidden_clauses)
    forbidden = [
        term for clause in clauses if not any(n in drop for n in subjects(clause)) for term in clause
    ]
    conditions = {name: _conditions(source, name, drop) for name in source if name not in drop}
    if not forbidden:
        with contextlib.suppress(_NoTree):
            return _Tree(source, conditions, max_parameters).subspace(None, {})
    by_subject: dict[str, list[tuple[Test, ...]]] = {}
    for term in forbidden:
        for name in dict.fromkeys(subjects((term,))):
            by_subject.setdefault(name, []).append(term)
    entries = {}
    for name, own in conditions.items():
        entries[name] = _parameter(source[name])
        if own or name in by_subject:
            condition = _all_of(map(_clause, own)) if own else None
            entries[name] = Constrained(entries[name], condition, tuple(by_subject.get(name, ())))
    return entries


def _is(thing: Any, *kinds: str) -> bool:
    return isinstance(thing, tuple(getattr(sys.modules["ConfigSpace"], kind) for kind in kinds))


def _options(parameter: Any) -> list[Any] | None:
    if _is(parameter, "Constant"):
        return [parameter.value]
    if _is(parameter, "OrdinalHyperparameter"):
        return list(parameter.sequence)
    return list(parameter.choices) if _is(parameter, "CategoricalHyperparameter") else None


def _conditions(source: Any, name: str, drop: Collection[str]) -> list[Any]:
    """Those that must all hold for a parameter to be active."""
    terms = _terms(source.parent_conditions_of[name])
    return [term for term in terms if not any(test.parent.name in drop for test in _tests(term))]


def _terms(conditions: Any) -> Iterator[Any]:
    """The conditions, with each 'and' taken apart."""
    for condition in conditions:
        yield from _terms(condition.components) if _is(condition, "AndConjunction") else [condition]


def _tests(condition: Any) -> Any:
    return getattr(condition, "dlcs", [condition])


class _Tree:
    """Each parameter hangs from the deepest choice in its conditions, under the options that meet them."""

    def __init__(self, source: Any, conditions: dict[str, list[Any]], max_parameters: int) -> None:
        self._source = source
        self._conditions = conditions
        self._room = max_parameters
        self._ancestors: dict[str, list[str]] = {}
        self._children: dict[str | None, list[str]] = {}
        for name in conditions:
            self._place(name)

    def subspace(self, parent: str | None, chosen: dict[str, Any]) -> dict[str, Any]:
        return {
            name: self._entry(name, chosen)
            for name in self._children.get(parent, ())
            if all(condition.satisfied_by_value(chosen) for condition in self._conditions[name])
        }

    def _place(self, name: str) -> None:
        parents = set[str]()
        for tests in map(_tests, self._conditions[name]):
            named = {test.parent.name for test in tests}
            if len(named) > 1 or not all(map(self._can_branch, tests)):
                raise _NoTree
            parents |= named
        line = max(([*self._ancestors[parent], parent] for parent in parents), key=len, default=[])
        if not parents <= set(line):
            raise _NoTree
        self._ancestors[name] = line
        self._children.setdefault(line[-1] if line else None, []).append(name)

    def _can_branch(self, test: Any) -> bool:
        # ConfigSpace's sampler and validation take "not equal" to hold where the parent is inactive.
        holds_without_parent = _is(test, "NotEqualsCondition") and self._ancestors[test.parent.name]
        return _options(test.parent) is not None and not holds_without_parent

    def _entry(self, name: str, chosen: dict[str, Any]) -> Any:
        self._room -= 1
        if self._room < 0:
            raise _NoTree
        parameter = self._source[name]
        branches = [self.subspace(name, chosen | {name: option}) for option in _options(parameter) or ()]
        return _parameter(parameter, branches)


def _parameter(parameter: Any, branches: list[dict[str, Any]] | None = None) -> Any:
    options = _options(parameter)
    if options is None:
        return _range(parameter)
    branches = branches or [{}] * len(options)
    values = list(map(unwrapped, options))
    prior = None if getattr(parameter, "weights", None) is None else parameter.probabilities.tolist()
    if prior and min(prior) == 0:  # ConfigSpace never draws such an option
        drawn = [option for option, share in enumerate(prior) if share]
        values, branches, prior = ([column[i] for i in drawn] for column in (values, branches, prior))
    labels = list(map(repr, values)) if (prior or any(branches)) and not are_keys(values) else None
    return written_choice(values, labels, branches, prior and dict(zip(labels or values, prior, strict=True)))


def _range(parameter: Any) -> Float | Int | Distribution:
    if _is(parameter, "UniformIntegerHyperparameter"):
        return Int(int(parameter.lower), int(parameter.upper), log=bool(parameter.log))
    if _is(parameter, "UniformFloatHyperparameter"):
        return Float(float(parameter.lower), float(parameter.upper), log=bool(parameter.log))
    is_normal = _is(parameter, "NormalFloatHyperparameter", "NormalIntegerHyperparameter")
    if not (is_normal or _is(parameter, "BetaFloatHyperparameter", "BetaIntegerHyperparameter")):
        raise UnsupportedSpace(f"{parameter.name}: halve doesn't know a {type(parameter).__name__}")
    low, high, log = parameter.lower, parameter.upper, bool(parameter.log)
    q = 1 if _is(parameter, "NormalIntegerHyperparameter", "BetaIntegerHyperparameter") else None
    # It cuts an integer's unit scale into equal parts, which stretches the curve by half a step on each side.
    pad = 0.5 if q and not log else 0.0
    bounds: dict[str, Any] = {"low": low - pad, "high": high + pad, "log": log, "q": q}
    if not is_normal:
        return Distribution("beta", (parameter.alpha, parameter.beta), **bounds)
    if log:  # this is the width that it gives the logarithm
        return Distribution(
            "normal", (math.log(parameter.mu), abs(math.log(low + parameter.sigma))), **bounds
        )
    stretch = 1 + 2 * pad / (high - low)
    mu = low - pad + (parameter.mu - low) * stretch if pad else parameter.mu
    return Distribution("normal", (mu, parameter.sigma * stretch), **bounds)


def _clause(source: Any) -> Clause:
    """A condition, or a forbidden clause."""
    kind = next(base for base in type(source).__mro__ if base.__module__.startswith("ConfigSpace")).__name__
    if kind.endswith("Conjunction"):
        parts = map(_clause, source.components)
        return _all_of(parts) if "And" in kind else tuple(chain.from_iterable(parts))
    word = re.sub("^Forbidden|(Condition|Clause|Relation)$", "", kind)
    if word not in _OPERATORS:
        raise UnsupportedSpace(f"halve doesn't know a {type(source).__name__}, as in {source}")
    operator = _OPERATORS[word]
    if kind.endswith("Relation"):
        return ((Test(source.left.name, "==" if operator == "in" else operator, other=source.right.name),),)
    parameter = source.parent if kind.endswith("Condition") else source.hyperparameter
    operands = list(source.values) if word == "In" else [source.value]
    return ((_test(parameter, operator, operands),),)


def _test(parameter: Any, operator: Operator, operands: list[Any]) -> Test:
    options = _options(parameter)
    if options is not None:
        places = [options.index(operand) for operand in operands]
        if operator not in ("in", "not in"):  # an ordinal's order is that of its options, not their values'
            places = [place for place in range(len(options)) if OPERATORS[operator](place, places[0])]
            operator = "in"
        operands = [options[place] for place in places]
    values = tuple(map(unwrapped, operands))
    return Test(parameter.name, operator, values if operator in ("in", "not in") else values[0])


def _all_of(clauses: Iterable[Clause]) -> Clause:
    parts = list(clauses)
    if math.prod(map(len, parts)) > _MOST_TERMS:
        names = ", ".join(dict.fromkeys(name for part in parts for name in subjects(part)))
        raise UnsupportedSpace(f"{names}: a clause on them is over the limit of {_MOST_TERMS:,} alternatives")
    return tuple(tuple(chain.from_iterable(terms)) for terms in product(*parts))
