"""Squares a sweep with its checkpoint, without writing anything."""

from pathlib import Path

from attrs import evolve, frozen
from msgspec.structs import replace

from .._model.plan import Plan, continuation
from .._scheduling.definition import Definition
from .._util.errors import CheckpointError
from . import format_1
from .header import Header, differences, edits, store_plan
from .reader import read
from .records import StartLine
from .state import JournalState


@frozen
class Resumption:
    """``past`` already has ``start`` applied, and is empty for a new sweep, whose ``start`` is None."""

    definition: Definition
    past: JournalState
    start: StartLine | None
    was_aborted: bool = False
    new_header: Header | None = None  # to replace the one on file
    n_rerun: int = 0  # failures that will run again


def resume(
    path: Path,
    definition: Definition,
    header: Header,
    *,
    lookahead_is_pinned: bool,
    accept_changes: bool,
    on_error: float | None,
) -> Resumption:
    past = read(path, definition.space)
    if past is None:
        return Resumption(definition, JournalState(path, header, definition.space), None)
    plan = _check_same_sweep(path, past, definition, header, lookahead_is_pinned)
    edited = edits(past.header, header)
    is_mended = past.stop is not None and past.stop.own_failures
    if edited and not (accept_changes or is_mended or header.version is not None):
        raise CheckpointError(
            f"{path} was made by other code: {'; '.join(edited)}. If its results still hold, pass "
            "accept_changes=True (halve run --accept-changes). If not, undo the edit, or use a new "
            "checkpoint (warm_start=halve.load(old) keeps what was learnt). With a `version`, you decide."
        )
    failures = {slot for slot, evaluation in past.evaluations.items() if evaluation.score is None}
    slots = past.doubtful()
    is_accepted = bool(edited) and (accept_changes or is_mended)
    if is_accepted or on_error is not None:
        slots |= failures
    elif accept_changes:  # the change may be one that no digest shows, but the option may also be left on
        slots |= failures - past.failed_before
    scored = _examples_scored_for_failing(past)
    retry_examples = bool(scored) and (is_accepted or is_mended or scored != {on_error})
    if retry_examples:
        slots.update(slot for slot, e in past.evaluations.items() if "failed_examples" in e.metrics)
    voided = past.with_consequences(slots, definition.sampler.learns)
    is_extended = plan != past.plan or plan.allowance not in (None, past.plan.allowance)
    start = StartLine(voided, store_plan(plan) if is_extended else None, retry_examples)
    was_aborted = past.was_aborted
    past.apply(start)
    past.plan = plan
    past.incremental = header.incremental
    lookahead = past.header.lookahead
    new_header = None
    if edited or past.header.format == 1:
        new_header = replace(header, id=past.header.id, lookahead=lookahead, plan=past.header.plan)
    definition = evolve(definition, plan=plan, blocks=past.blocks, lookahead=lookahead)
    return Resumption(definition, past, start, was_aborted, new_header, len(failures.intersection(voided)))


def _check_same_sweep(
    path: Path, past: JournalState, definition: Definition, header: Header, lookahead_is_pinned: bool
) -> Plan:
    """Gives the plan to go on with."""
    if past.header.format == 1:
        header = replace(header, space=format_1.store_space(definition.space))
    found = differences(past.header, header)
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
    return plan


def _examples_scored_for_failing(past: JournalState) -> set[float | None]:
    """The values of ``on_error`` that the recorded calls were given."""
    outcomes = (outcome for calls in past.calls.values() for outcome in calls.values())
    return {outcome.score for outcome in outcomes if outcome.error is not None}


def _plan_difference(recorded: Plan, wanted: Plan) -> str:
    for number, (old, new) in enumerate(zip(recorded.brackets, wanted.brackets, strict=False)):
        if old != new:
            before = list(map(tuple, old.rounds))
            after = list(map(tuple, new.rounds))
            return f"the plan's bracket {number} was {before} and is now {after} (append with `+` instead)"
    return f"the plan had {len(recorded.brackets)} brackets and now has {len(wanted.brackets)}"
