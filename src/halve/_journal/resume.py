"""Squares a sweep with its checkpoint, without writing anything."""

from pathlib import Path

from attrs import evolve, frozen
from msgspec.structs import replace

from .._calls.reuse import refusal
from .._model.course import as_run
from .._model.plan import Plan, continuation, expected_brackets
from .._scheduling.definition import Definition
from .._util.errors import CheckpointError
from . import format_1
from .header import Header, differences, edits, store_plan
from .reader import read
from .records import StartLine, StoredPlan
from .state import JournalState

# Later lines build on these, so a new header keeps them.
_FROM_THE_FIRST_RUN = ("id", "plan", "chooses", "lookahead", "concurrency", "pinned", "race")


@frozen
class Resumption:
    """``past`` already has ``start`` applied, and is empty for a new sweep, whose ``start`` is None."""

    definition: Definition
    past: JournalState
    start: StartLine | None
    is_as_recorded: bool = False  # if it has nothing to run, it has nothing to write
    new_header: Header | None = None  # to replace the one on file
    n_rerun: int = 0  # failures that will run again
    n_rounds: int = 0  # of a race, that are on file


def resume(
    path: Path,
    definition: Definition,
    header: Header,
    *,
    accept_changes: bool,
    on_error: float | None,
    digests: dict[str, str],
) -> Resumption:
    """``digests`` are those of an objective over examples."""
    past = read(path, definition.space)
    if past is None or (past.has_only_mistakes and differences(past.header, header)):
        return Resumption(definition, JournalState(path, header, definition.space), None)
    way_on = _way_on(past, definition, header, digests)
    plan = _check_same_sweep(path, past, definition, header, way_on)
    edited = edits(past.header, header)
    is_mended = past.stop is not None and past.stop.own_failures
    if edited and not (accept_changes or is_mended or header.version is not None):
        raise CheckpointError(
            f"{path} was made by other code: {'; '.join(edited)}. If its results still hold, pass "
            "accept_changes=True (halve run --accept-changes). If not, undo the edit, or "
            f"{way_on}. With a `version`, you decide."
        )
    failures = {slot for slot, evaluation in past.evaluations.items() if evaluation.score is None}
    slots = past.doubtful()
    is_accepted = bool(edited) and (accept_changes or is_mended)
    if is_accepted or on_error is not None:
        slots |= failures
    elif accept_changes:  # the change may be one that no digest shows, but the option may also be left on
        slots |= failures - past.failed_before
    scored = past.scores_for_failing()
    retry_examples = bool(scored) and (is_accepted or is_mended or scored != {on_error})
    if retry_examples:
        slots.update(slot for slot, e in past.evaluations.items() if "failed_examples" in e.metrics)
    voided = past.with_consequences(
        slots, definition.reproducible and (definition.sampler.learns or past.chooses)
    )
    is_extended = plan != past.plan or plan.allowance not in (None, past.plan.allowance)
    start = StartLine(voided, store_plan(plan) if is_extended else None, retry_examples)
    if past.chooses and plan.allowance is None:
        start.owed = _owed(past)
    if not (definition.is_pinned or past.header.pinned) and definition.concurrency > past.concurrency:
        start.lookahead = max(definition.lookahead, past.lookahead), definition.concurrency
    lacks_its_end = (past.chooses or past.race is not None) and not past.is_complete
    is_as_recorded = not (past.was_aborted or is_extended or lacks_its_end)
    past.apply(start)
    past.incremental = header.incremental
    if edited and past.calls is not None:  # the user holds that the calls are as good as the new code's
        past.calls.objective = None
    new_header = None
    if edited or past.header.format == 1:
        at_first = {name: getattr(past.header, name) for name in _FROM_THE_FIRST_RUN}
        new_header = replace(header, **at_first)
    definition = evolve(
        definition,
        plan=past.plan,
        blocks=past.schedule.blocks,
        chooses=past.chooses,
        lookahead=past.lookahead,
        candidates=None if past.race is None else definition.candidates,
    )
    return Resumption(
        definition,
        past,
        start,
        is_as_recorded and not new_header,
        new_header,
        len(failures.intersection(voided)),
        len(past.race or ()),
    )


def _check_same_sweep(
    path: Path, past: JournalState, definition: Definition, header: Header, way_on: str
) -> Plan:
    """Gives the plan to go on with."""
    if past.header.format == 1:
        header = replace(header, space=format_1.store_space(definition.space))
    found = differences(past.header, header)
    if definition.is_pinned and definition.waits_for_history and definition.lookahead != past.lookahead:
        found.append(f"lookahead was {past.lookahead} and is now {definition.lookahead}")
    plan = continuation(past.plan, definition.plan, past.chooses)
    if past.race is not None and definition.candidates is None and plan is not None and not found:
        found.append("it is a race, to which no brackets can be added")
    if plan is None:
        found.append(_plan_difference(past.plan, definition.plan))
    if found or plan is None:
        raise CheckpointError(
            f"{path} holds another sweep: {'; '.join(found)}. Undo the change, or {way_on}."
        )
    return plan


def _owed(past: JournalState) -> StoredPlan | None:
    assert past.plan.allowance is not None
    so_far = as_run(past.schedule.blocks, past.evaluations.values(), past.goal, past.is_complete)
    brackets = expected_brackets(past.plan.allowance, so_far)
    return store_plan(Plan(brackets)) if brackets else None


def _way_on(past: JournalState, definition: Definition, header: Header, digests: dict[str, str]) -> str:
    """It names a warm start only if that would help."""
    start = "start a new checkpoint"
    warm = f"{start} with warm_start=halve.load(old)"
    calls = past.calls
    if past.goal.direction != definition.goal.direction:
        return start
    if calls and header.examples and calls.outcomes and not refusal(calls, digests, header.aggregated):
        return f"{warm}, which reuses every call with the same config and example"
    shares = {node.name for node in past.header.space} & {node.name for node in header.space}
    if shares and definition.sampler.learns and definition.candidates is None:
        return f"{warm}, which the sampler learns from"
    return start


def _plan_difference(recorded: Plan, wanted: Plan) -> str:
    if recorded.race_args:
        return f"the plan was Plan.race({recorded.max_budget}); only its tolerance and confidence may change"
    if wanted.race_args:
        return "the plan was no race"
    if recorded.is_open_ended or recorded.allowance:
        ways = "has no end to change" if recorded.is_open_ended else "may only grow, by its total or by `+`"
        return f"the plan was {_call_text(recorded)}, which {ways}"
    for number, (old, new) in enumerate(zip(recorded.brackets, wanted.brackets, strict=False)):
        if old != new:
            before = list(map(tuple, old.rounds))
            after = list(map(tuple, new.rounds))
            return f"the plan's bracket {number} was {before} and is now {after} (append with `+` instead)"
    return f"the plan had {len(recorded.brackets)} brackets and now has {len(wanted.brackets)}"


def _call_text(plan: Plan) -> str:
    if (auto := plan.allowance) is not None:
        options = f"min_budget={auto.min_budget}, incremental={auto.incremental}"
        return f"Plan.auto({auto.max_budget}, {auto.total_budget}, {options})"
    return f"Plan.flat(budget={plan.max_budget})"
