"""Between clauses as they are written, by name and value, and as nodes hold them."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from attrs import evolve

from .._util.errors import DefinitionError, SpaceError, brief, finite_number
from .clauses import Clause, Constrained, Test, subjects
from .nodes import Categorical, Node


def with_clauses_last(entries: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """Each parameter of a forbidden clause carries it, so that any may be replaced. The last one keeps it."""
    constrained = (entry for entry in entries.values() if isinstance(entry, Constrained))
    terms = {id(term): term for entry in constrained for term in entry.forbidden}
    if not terms:
        return entries
    order = {name: position for position, name in enumerate(entries)}
    kept: dict[str, list[tuple[Test, ...]]] = {name: [] for name in entries}
    for term in terms.values():
        kept[max((name for name in subjects((term,)) if name in order), key=order.__getitem__)].append(term)
    moved = dict(entries)
    for name, entry in entries.items():
        if isinstance(entry, Constrained):
            moved[name] = Constrained(entry.parameter, entry.condition, tuple(kept[name]))
        elif kept[name]:
            moved[name] = Constrained(entry, None, tuple(kept[name]))
    return moved


def parse_clauses(entry: Constrained, nodes: Sequence[Node], positions: Mapping[str, int]) -> Node:
    """The last of ``nodes``, with the entry's clauses. ``positions`` has the entries of its dict so far."""
    node = nodes[-1]
    for name in subjects((*(entry.condition or ()), *entry.forbidden)):
        if name not in positions:
            raise DefinitionError(
                f"a clause names {brief(name)}, which does not come before it in the space; "
                "to leave a parameter out, use from_configspace(space, drop=[...])"
            )

    def parse(test: Test) -> Test:
        subject = positions[test.subject]
        if test.other is not None:
            return Test(subject, test.operator, other=positions[test.other])
        return Test(subject, test.operator, _coordinates(nodes[subject], test))

    condition = entry.condition and _each_test(entry.condition, parse)
    return evolve(node, condition=condition, forbidden=_each_test(entry.forbidden, parse))


def with_clauses(parameter: Any, node: Node, nodes: Sequence[Node]) -> Any:
    """The entry for ``node``, if it is written as ``parameter``."""
    if node.condition is None and not node.forbidden:
        return parameter

    def write(test: Test) -> Test:
        subject = nodes[test.subject]
        if test.other is not None:
            return Test(subject.key, test.operator, other=nodes[test.other].key)
        if isinstance(subject, Categorical):
            return Test(subject.key, test.operator, tuple(subject.shown[option] for option in test.operand))
        return test._replace(subject=subject.key)

    return Constrained(
        parameter, node.condition and _each_test(node.condition, write), _each_test(node.forbidden, write)
    )


def _each_test(clause: Clause, change: Callable[[Test], Test]) -> Clause:
    return tuple(tuple(map(change, term)) for term in clause)


def _coordinates(node: Node, test: Test) -> Any:
    is_listed = test.operator in ("in", "not in")
    if not isinstance(node, Categorical):
        name = f"what its clause compares {node.name} with"
        return (
            tuple(finite_number(name, v) for v in test.operand)
            if is_listed
            else finite_number(name, test.operand)
        )
    if not is_listed:
        raise DefinitionError(f"a clause tests {node.name} with '{test.operator}', so that must be a range")
    options = []
    for value in test.operand:
        with contextlib.suppress(SpaceError):  # the option has been left out
            options.append(node.coordinate(value, label_first=True))
    return tuple(options)
