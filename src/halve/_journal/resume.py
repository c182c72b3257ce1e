"""Squares a sweep with its checkpoint, without writing anything."""

from pathlib import Path

from attrs import evolve, frozen
from msgspec.structs import replace

from .._scheduling.definition import Definition
from .._values.errors import CheckpointError
from .._values.plan import Plan, continuation
from . import format_1
from .header import Header, differences, edits, store_plan
from .past import Past
from .reader import read
from .records import StartLine


@frozen
class Resumption:
    """``past`` already has ``start`` applied, and is empty for a new sweep, whose ``start`` is None."""

    definition: Definition
    past: Past
    start: StartLine | None
    was_aborted: bool = False
    new_header: Header | None = None  # to replace the one on file


def resume(
    path: Path, definition: Definition, header: Header, lookahead_is_pinned: bool, accept_changes: bool
) -> Resumption:
    past = read(path, definition.space)
    if past is None:
        return Resumption(definition, Past(header, definition.space), None)
    is_old = past.header.format == 1
    comparable = replace(header, space=format_1.store_space(definition.space)) if is_old else header
    found = differences(past.header, comparable)
    if header.version is None and not accept_changes:
        found += edits(past.header, header)
    lookahead = past.header.lookahead
    if lookahead_is_pinned and definition.sampler.learns and definition.lookahead != lookahead:
        found.append(f"lookahead was {lookahead} and is now {definition.lookahead}")
    plan = continuation(past.plan, definition.plan)
    if plan is None:
        found.append(_plan_difference(past.plan, definition.plan))
    if found or plan is None:
        raise CheckpointError(
            f"{path} holds another sweep: {'; '.join(found)}. Undo the change, or use a new checkpoint "
            "(warm_start=halve.load(old) keeps what was learnt)."
        )
    is_extended = plan != past.plan or plan.allowance not in (None, past.plan.allowance)
    start = StartLine(past.to_void(), store_plan(plan) if is_extended else None)
    was_aborted = past.was_aborted
    past.apply(start)
    definition = evolve(definition, plan=plan, extensions=past.extensions, lookahead=lookahead)
    new_header = None
    if is_old or edits(past.header, header):
        new_header = replace(header, id=past.header.id, lookahead=lookahead, plan=past.header.plan)
    return Resumption(definition, past, start, was_aborted, new_header)


def _plan_difference(recorded: Plan, wanted: Plan) -> str:
    for number, (old, new) in enumerate(zip(recorded.brackets, wanted.brackets, strict=False)):
        if old != new:
            before, after = list(map(tuple, old.rounds)), list(map(tuple, new.rounds))
            return f"the plan's bracket {number} was {before} and is now {after} (append with `+` instead)"
    return f"the plan had {len(recorded.brackets)} brackets and now has {len(wanted.brackets)}"
