"""The first line of a checkpoint: its format, and the definition of its sweep."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any, Literal, NamedTuple

import attrs
import msgspec

from .._calls.objective import BoundObjective
from .._model.goal import Direction
from .._model.plan import MAX_BRACKETS, AutoPlanArgs, Plan
from .._model.race import RaceArgs
from .._scheduling.definition import Definition
from .._source.arguments import ArgumentReader
from .._source.reader import read_source
from .._source.record import Source, changes
from .._space.space import Categorical
from .._util.errors import brief
from .._util.literals import NotLiteral, name_of, to_json
from ..samplers._default import Default
from .records import Folder, Positive, StoredPlan, StoredRace
from .stored_space import StoredNode, space_difference, store_space

FORMAT = 2
OPENING = b'{"halve":"checkpoint",'

SAMPLER = "the sampler's "
ITERATION = "the iteration's "
VALID = "the `valid` function"


class Header(msgspec.Struct, kw_only=True):
    halve: Literal["checkpoint"] = "checkpoint"
    format: int = FORMAT
    id: Folder  # starts the names of this sweep's state folders
    direction: Direction | dict[str, Direction]
    require: dict[str, tuple[float | None, float | None]] = {}
    seed: int
    version: Any
    sampler: Any
    iteration: Any
    lookahead: Positive
    initial_configs: list[Any]
    warm_start: str | None
    examples: str | None
    plan: StoredPlan
    space: list[StoredNode]
    incremental: bool = False  # a promoted trial pays only for the added budget
    chooses: bool = False  # the plan's brackets are only expected, and `bracket` lines give the real ones
    concurrency: Positive | None = None  # that the lookahead is for
    pinned: bool = False  # whether the user gave the lookahead
    score_from: Literal["last", "best"] = "last"
    shuffle: Literal["index", "content"] = "index"  # what the order of the examples follows from
    aggregated: bool = False
    race: StoredRace | None = None
    confirms: list[int] = []  # the trials that it runs again, in turn
    handed: dict[str, str] | None = None  # digests of labelled objects, and of arguments
    source: Source | None = None

    def line(self) -> bytes:
        # Unlike msgspec, json can escape the lone surrogates that a user's option may hold.
        return json.dumps(msgspec.to_builtins(self), separators=(",", ":"), allow_nan=False).encode() + b"\n"


def describe(definition: Definition, objective: BoundObjective, version: Any, score_from: Any) -> Header:
    """The header, but for its id and source. A space that can't be stored is a ``SpaceError``."""
    learnt = [(e.point, e.budget, e.score) for e in definition.warm_start]
    sampler = definition.sampler
    iteration: Any = definition.iteration
    dataset = objective.dataset
    return Header(
        id="0",
        direction=dict(definition.goal.objectives) or definition.goal.direction,
        require=dict(definition.goal.require),
        seed=definition.seed,
        version=to_json(version),
        sampler="default" if type(sampler) is Default else _named(type(sampler), _options(sampler)),
        iteration=_named(getattr(iteration, "func", iteration), getattr(iteration, "keywords", {})),
        lookahead=definition.lookahead,
        initial_configs=[list(point) for point in definition.initial],
        warm_start=hashlib.sha256(json.dumps(learnt).encode()).hexdigest() if learnt else None,
        examples=dataset.fingerprint if dataset else None,
        plan=store_plan(definition.plan),
        space=store_space(definition.space),
        incremental=objective.is_incremental,
        chooses=definition.chooses,
        concurrency=definition.concurrency,
        pinned=definition.is_pinned,
        score_from=score_from,
        shuffle="content" if dataset is None or dataset.by_content else "index",
        aggregated=dataset is not None and dataset.aggregate is not None,
        race=_store_race(definition),
    )


def _store_race(definition: Definition) -> StoredRace | None:
    if (candidates := definition.candidates) is None:
        return None
    budgets = [budget for _, budget in definition.blocks[0].brackets[0].rounds]
    return StoredRace(len(candidates), hashlib.sha256(json.dumps(candidates).encode()).hexdigest(), budgets)


def with_source(header: Header, objective: BoundObjective, definition: Definition) -> Header:
    """Code and objects can change after the sweep is made, so they are read as each run starts."""
    handed = read_handed(definition)
    if objective.dataset is not None and objective.dataset.aggregate is not None:
        handed.code.append(("the aggregate", objective.dataset.aggregate))
    if objective.command is not None:
        source = read_source(handed.code).with_digests(objective.command.digests())
    else:
        source = read_source([("the objective", objective.function), *handed.code])
    return msgspec.structs.replace(header, handed=handed.digests, source=source)


def differences(recorded: Header, wanted: Header) -> list[str]:
    """How the definitions differ, apart from plan and lookahead, in words."""
    found = space_difference(recorded.space, wanted.space)
    changed = _changed_objects(recorded, wanted)
    for name in ("direction", "require", "score_from", "seed", "version", "sampler", "iteration"):
        old = getattr(recorded, name)
        new = getattr(wanted, name)
        owner = {"sampler": SAMPLER, "iteration": ITERATION}.get(name)
        arguments = [key for key in changed if owner and key.startswith(owner)]
        # The digests decide, as the options that are shown may hold working state.
        if owner and recorded.handed is not None and not arguments and _kind(old) == _kind(new):
            continue
        if old != new or (name == "direction" and list(old) != list(new)):  # the first is the score
            found.append(f"{name} was {_shown(old)} and is now {_shown(new)}")
            changed = [key for key in changed if key not in arguments]
    found += [f"{key} changed" for key in changed[:5]]
    for name, text in (
        ("initial_configs", "initial_configs changed"),
        ("warm_start", "warm_start changed"),
        ("examples", "the examples, or the seed that shuffles them, changed"),
        ("aggregated", f"an aggregate was {'added' if wanted.aggregated else 'removed'}"),
        ("confirms", "it confirms other trials"),
    ):
        if getattr(recorded, name) != getattr(wanted, name):
            found.append(text)
    if not found and recorded.race and wanted.race and recorded.race.candidates != wanted.race.candidates:
        found.append("other configs are valid")
    return found


def edits(recorded: Header, wanted: Header) -> list[str]:
    """How the objective's code, or `valid`, was edited, in words."""
    found = changes(recorded.source, wanted.source) if recorded.source and wanted.source else []
    had_valid, has_valid = (VALID in (header.handed or ()) for header in (recorded, wanted))
    return found + [f"{VALID} was {'added' if has_valid else 'removed'}"] * (had_valid != has_valid)


def _changed_objects(recorded: Header, wanted: Header) -> list[str]:
    if recorded.handed is None or wanted.handed is None:
        return []
    old = recorded.handed
    new = wanted.handed
    # An option that only one space has is named by the spaces' difference.
    names = [
        name for name in old | new if (name in old and name in new) or name.startswith((SAMPLER, ITERATION))
    ]
    return [name for name in names if old.get(name) != new.get(name)]


def _kind(named: Any) -> Any:
    return named.get("name") if isinstance(named, dict) else named


def store_plan(plan: Plan) -> StoredPlan:
    runs = [
        (len(list(equal)), [(n, b) for n, b in bracket.rounds]) for bracket, equal in groupby(plan.brackets)
    ]
    auto = None if plan.allowance is None else attrs.astuple(plan.allowance)
    return StoredPlan(runs, auto, plan.is_open_ended, plan.race_args)


def read_plan(stored: StoredPlan) -> Plan:
    if sum(count for count, _ in stored.brackets) > MAX_BRACKETS:
        raise ValueError(f"the plan is over the limit of {MAX_BRACKETS:,} brackets")
    kinds = Plan.of(*(rounds for _, rounds in stored.brackets)).brackets
    brackets = tuple(
        kind for kind, (count, _) in zip(kinds, stored.brackets, strict=True) for _ in range(count)
    )
    auto = stored.auto and AutoPlanArgs(*stored.auto)
    if auto and auto.total_budget is None and not stored.open_ended:
        raise ValueError("the plan has no total, and is not open-ended")
    return Plan(brackets, auto, stored.open_ended, stored.race and RaceArgs(*stored.race))


def _named(kind: type, options: dict[str, Any]) -> dict[str, Any]:
    name = kind.__name__ if kind.__module__.startswith("halve.") else name_of(kind)
    stored = {key: to_json(value, otherwise=type) for key, value in sorted(options.items())}
    return {"name": name, "options": stored}


def _options(sampler: Any) -> dict[str, Any]:
    """The arguments of an attrs class or dataclass. Lists, dicts and sets are taken for working state."""
    fields: Any = attrs.fields(type(sampler)) if attrs.has(type(sampler)) else ()
    if dataclasses.is_dataclass(sampler):
        fields = dataclasses.fields(sampler)
    values = {field.name: getattr(sampler, field.name) for field in fields if field.init}
    return {name: value for name, value in values.items() if not isinstance(value, list | dict | set)}


def _shown(value: Any) -> str:
    if isinstance(value, dict) and isinstance(options := value.get("options"), dict):
        return (
            f"{value.get('name')}({', '.join(f'{key}={brief(option)}' for key, option in options.items())})"
        )
    return brief(value)


class Handed(NamedTuple):
    digests: dict[str, str]  # by the words for what they are of
    code: list[tuple[str, Any]]  # the functions and classes in the space, which the objective will run


def read_handed(definition: Definition) -> Handed:
    reader = ArgumentReader()
    handed = Handed({}, [])
    for name, value in _objects_in_space(definition):
        found = reader.digest(value)
        if not _is_literal(value):  # the stored space covers those
            handed.digests[name] = found
        handed.code.extend((name, code) for code in reader.code[len(handed.code) :])
    if definition.region is not None and definition.region.valid is not None:
        handed.digests[VALID] = ""  # only that there is one, as its source is read with the objective's
        handed.code.append((VALID, definition.region.valid))
    iteration: Any = definition.iteration
    arguments: dict[str, dict[Any, Any]] = {
        SAMPLER: {} if type(definition.sampler) is Default else reader.arguments(definition.sampler),
        ITERATION: dict(enumerate(getattr(iteration, "args", ()))) | getattr(iteration, "keywords", {}),
    }
    for owner, given in arguments.items():
        for key, value in given.items():
            handed.digests[f"{owner}{key}"] = reader.digest(value)
    return handed


def _objects_in_space(definition: Definition) -> Iterator[tuple[str, Any]]:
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
