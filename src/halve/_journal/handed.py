"""What a sweep is handed that the header can't hold as literals: compared by digests of its value."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .._calls.arguments import ArgumentReader
from .._scheduling.definition import Definition
from .._values.checks import brief
from .._values.literals import NotLiteral, to_json
from .._values.nodes import Categorical
from ..samplers._default import Default

SAMPLER = "the sampler's "
ITERATION = "the iteration's "


class Handed(NamedTuple):
    digests: dict[str, str]  # by the words for what they are of
    code: list[tuple[str, Any]]  # the functions and classes in the space, which the objective will run


def read_handed(definition: Definition) -> Handed:
    reader = ArgumentReader()
    handed = Handed({}, [])
    for name, value in _options(definition):
        found = reader.digest(value)
        if not _is_literal(value):  # the stored space covers those
            handed.digests[name] = found
        handed.code.extend((name, code) for code in reader.code[len(handed.code) :])
    iteration: Any = definition.iteration
    arguments: dict[str, dict[Any, Any]] = {
        SAMPLER: {} if type(definition.sampler) is Default else reader.arguments(definition.sampler),
        ITERATION: dict(enumerate(getattr(iteration, "args", ()))) | getattr(iteration, "keywords", {}),
    }
    for owner, given in arguments.items():
        for key, value in given.items():
            handed.digests[f"{owner}{key}"] = reader.digest(value)
    return handed


def _options(definition: Definition) -> Iterator[tuple[str, Any]]:
    for node in definition.space.nodes:
        if isinstance(node, Categorical):
            for number, value in enumerate(node.values):
                if type(value) not in (bool, int, float, str):
                    yield (
                        f"the option {brief(node.labels[number]) if node.labels else number} of {node.path}",
                        value,
                    )


def _is_literal(value: Any) -> bool:
    try:
        to_json(value)
    except NotLiteral:
        return False
    return True
