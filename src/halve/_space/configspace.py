"""A ConfigSpace ``ConfigurationSpace`` as a tree. Whoever has one has imported ConfigSpace already."""

import sys
from collections.abc import Collection, Iterator
from typing import Any

from .._util.errors import UnsupportedSpace
from .._util.literals import unwrapped
from .parameters import Float, Int, are_keys, written_choice


def is_configspace(space: object) -> bool:
    return isinstance(space, getattr(sys.modules.get("ConfigSpace"), "ConfigurationSpace", ()))


def tree_of(source: Any, drop: Collection[str], max_parameters: int) -> dict[str, Any]:
    """The space that has exactly the source's configs, less the dropped parameters."""
    for clause in source.forbidden_clauses:
        names = dict.fromkeys(_forbidden_names(clause))
        if not any(name in drop for name in names):
            raise UnsupportedSpace(
                f"{', '.join(names)}: a tree can't express the forbidden clause {clause}; "
                "use a Branch that lists only the allowed values"
            )
    return _Builder(source, drop, max_parameters).subspace(None, {})


def _forbidden_names(clause: Any) -> Iterator[str]:
    for part in getattr(clause, "components", ()):
        yield from _forbidden_names(part)
    for side in ("hyperparameter", "left", "right"):
        if hasattr(clause, side):
            yield getattr(clause, side).name


def _is(thing: Any, *kinds: str) -> bool:
    return isinstance(thing, tuple(getattr(sys.modules["ConfigSpace"], kind) for kind in kinds))


def _options(parameter: Any) -> list[Any] | None:
    if _is(parameter, "Constant"):
        return [parameter.value]
    if _is(parameter, "OrdinalHyperparameter"):
        return list(parameter.sequence)
    return list(parameter.choices) if _is(parameter, "CategoricalHyperparameter") else None


class _Builder:
    """Each parameter hangs from the deepest choice in its conditions, under the options that meet them."""

    def __init__(self, source: Any, drop: Collection[str], max_parameters: int) -> None:
        self._source = source
        self._drop = drop
        self._max_parameters = max_parameters
        self._count = 0
        self._ancestors: dict[str, list[str]] = {}
        self._conditions: dict[str, list[Any]] = {}
        self._children: dict[str | None, list[str]] = {}
        for name in source:  # parents come first
            if name not in drop:
                self._place(name)

    def subspace(self, parent: str | None, chosen: dict[str, Any]) -> dict[str, Any]:
        return {
            name: self._entry(name, chosen)
            for name in self._children.get(parent, ())
            if all(condition.satisfied_by_value(chosen) for condition in self._conditions[name])
        }

    def _place(self, name: str) -> None:
        self._conditions[name] = []
        parents = set[str]()
        for condition in _terms(self._source.parent_conditions_of[name]):
            tests = getattr(condition, "dlcs", [condition])
            named = {test.parent.name for test in tests}
            if any(parent in self._drop for parent in named):
                continue
            if len(named) > 1:
                raise UnsupportedSpace(f"{name}: a tree can't express 'or' over several parents: {condition}")
            for test in tests:
                self._check(name, test)
            self._conditions[name].append(condition)
            parents |= named
        line = max(([*self._ancestors[parent], parent] for parent in parents), key=len, default=[])
        if not parents <= set(line):
            raise UnsupportedSpace(
                f"{name}: it depends on {' and '.join(sorted(parents))}, but a tree gives it only one parent"
            )
        self._ancestors[name] = line
        self._children.setdefault(line[-1] if line else None, []).append(name)

    def _check(self, name: str, test: Any) -> None:
        parent = test.parent.name
        if _options(test.parent) is None:
            raise UnsupportedSpace(
                f"{name}: its condition is on the range {parent}, but only a choice can branch"
            )
        if _is(test, "NotEqualsCondition") and self._ancestors[parent]:
            # ConfigSpace's sampler takes it to hold there, while its `satisfied_by_value` does not.
            raise UnsupportedSpace(
                f"{name}: '{test}' is ambiguous where {parent} is inactive; write an InCondition instead"
            )

    def _entry(self, name: str, chosen: dict[str, Any]) -> Any:
        self._count += 1
        if self._count > self._max_parameters:
            raise UnsupportedSpace(
                f"{name}: as a tree, the space has over {self._max_parameters:,} parameters"
            )
        parameter = self._source[name]
        options = _options(parameter)
        if options is None:
            return _range(parameter)
        branches = [self.subspace(name, chosen | {name: option}) for option in options]
        values = list(map(unwrapped, options))
        prior = None if getattr(parameter, "weights", None) is None else parameter.probabilities.tolist()
        if prior and min(prior) == 0:  # ConfigSpace never draws such an option
            drawn = [option for option, share in enumerate(prior) if share]
            values, branches, prior = ([column[i] for i in drawn] for column in (values, branches, prior))
        labels = list(map(repr, values)) if (prior or any(branches)) and not are_keys(values) else None
        return written_choice(
            values, labels, branches, prior and dict(zip(labels or values, prior, strict=True))
        )


def _terms(conditions: Any) -> Iterator[Any]:
    """The conditions that must all hold, with each 'and' taken apart."""
    for condition in conditions:
        yield from _terms(condition.components) if _is(condition, "AndConjunction") else [condition]


def _range(parameter: Any) -> Float | Int:
    if _is(parameter, "UniformIntegerHyperparameter"):
        return Int(int(parameter.lower), int(parameter.upper), log=bool(parameter.log))
    if _is(parameter, "UniformFloatHyperparameter"):
        return Float(float(parameter.lower), float(parameter.upper), log=bool(parameter.log))
    raise UnsupportedSpace(
        f"{parameter.name}: a {type(parameter).__name__} has no match; use a Float or an Int with a prior"
    )
