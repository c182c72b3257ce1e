"""What the views say, whether to a terminal, a pipe, a notebook or a page."""

import math
from pathlib import Path

from .._model.evaluation import Evaluation, Job
from .._model.goal import Goal
from .._model.limits import Limits
from .._model.plan import MAX_EVALUATIONS
from .._model.result import (
    Result,
    StopReason,
    budget_text,
    confidence_text,
    config_text,
    nearest_miss,
    reuse_text,
    score_text,
    size_text,
    values_text,
)
from .._space.secret_options import telling_name
from .._util.literals import NotLiteral, from_json, name_of, python_text, to_json
from .._util.redaction import REDACTED, is_credential
from .._util.text import clip, counted, number, printable, printable_lines, span, value_text
from ..events import Retrying, SweepStarted
from .launcher import LAUNCHER
from .tally import Tally

_TRACEBACK_LINES = 12
_WHY = {
    StopReason.MAX_TIME: "Stopped at max_time",
    StopReason.MAX_COST: "Stopped at max_cost",
    StopReason.TARGET: "Reached the target",
    StopReason.ABORTED: "Aborted",
    StopReason.INTERRUPTED: "Interrupted",
}


def opening_line(event: SweepStarted, tally: Tally) -> str:
    planned = counted(tally.plan.n_evaluations, "evaluation")
    if event.checkpoint is not None and (event.resumed or event.voided):
        taken = f"{event.resumed:,} of {planned}" if tally.is_fixed else counted(event.resumed, "evaluation")
        again = f"; {counted(event.voided, 'failure')} will run again" if event.voided else ""
        return f"Resuming {_short(event.checkpoint)}: took over {taken}{again}."
    if tally.plan.race_args is not None:
        extent = f"a race of {counted(tally.plan.n_trials, 'config')}"
    elif tally.is_fixed:
        extent = f"{planned} in {counted(len(tally.plan.brackets), 'bracket')}"
    else:
        extent = (
            _ends(event.limits, event.result.space.size) if tally.plan.is_open_ended else f"about {planned}"
        )
    line = f"Running {extent}, {event.concurrency:,} at a time."
    calls = event.result.calls
    if calls is not None and calls.inherited:
        return (
            f"{line} The warm start has {counted(sum(map(len, calls.inherited.values())), 'call')} to reuse."
        )
    return f"{line} No call can be reused: {calls.refusal}." if calls is not None and calls.refusal else line


def _ends(limits: Limits, n_configs: float) -> str:
    ends = []
    if limits.max_time is not None:
        ends.append(f"for {span(limits.max_time)}")
    if limits.max_cost is not None:
        ends.append(f"up to a cost of {number(limits.max_cost, 4)}")
    if limits.target is not None:
        ends.append(f"until a score of {number(limits.target)}")
    if n_configs <= MAX_EVALUATIONS:
        ends.append(f"until all {n_configs:,} configs are tried")
    return " or ".join(ends) or "until Ctrl-C"


def first_failure(e: Evaluation | Job, error: str) -> str:
    lines = [clip(line, 400) for line in printable_lines(error).split("\n")]
    if len(lines) > _TRACEBACK_LINES:
        lines[3 : 4 - _TRACEBACK_LINES] = ["  ..."]
    config = clip(config_text(e), 400)
    head = f"Trial {e.trial_id} failed at budget {number(e.budget)}, with {config}"
    again = "It counts only if it recurs. " * isinstance(e, Job)
    return "\n  ".join([head, *lines, f"{again}Later failures are only counted."])


def first_retry(event: Retrying) -> str:
    return f"Trial {event.job.trial_id} will be retried in {span(event.delay)}: {clip(event.reason, 200)}"


def counts(tally: Tally) -> list[str]:
    planned = f"/{tally.plan.n_evaluations:,}" if tally.is_fixed else ""
    parts = [f"{tally.done:,}{planned} evaluations", f"{tally.running:,} running"]
    parts += [f"{n:,} {what}" for n, what in ((tally.failed, "failed"), (tally.retrying, "retrying")) if n]
    return parts


def spend(tally: Tally) -> list[str]:
    budget = f"budget {tally.spent:,}" + (f"/{tally.total_budget:,}" if tally.total_budget else "")
    return [budget, f"cost {number(tally.cost, 4)}"] if tally.cost else [budget]


def times(elapsed: float, left: float | None) -> str:
    return span(elapsed) + (
        "" if left is None else f", about {span(max(1, round(left))).replace('.0s', 's')} left"
    )


def best(e: Evaluation, goal: Goal) -> str:
    scores = score_text(e) if goal.is_plain else values_text(e, goal)
    return f"{scores} (trial {e.trial_id}, budget {budget_text(e)})"


def leader(e: Evaluation) -> str:
    return "best" if e.feasible else "nearest miss"


def front(members: list[Evaluation], goal: Goal) -> str:
    """Its size, and the range of each objective."""
    ranges = []
    for name, _ in goal.objectives:
        found = [goal.value(e, name) for e in members]
        ranges.append(f"{clip(name, 40)} {number(min(found), 4)} to {number(max(found), 4)}")
    return f"{len(members):,} on the front: {', '.join(ranges)}"


def shown(name: str, value: object) -> str:
    """A parameter's value in full. A checkpoint holds no keys, but a sweep without one may."""
    return REDACTED if is_credential(telling_name(name), value) else value_text(value, 6)


def exact(name: str, value: object) -> str:
    """The same as Python source, if it is a literal."""
    if is_credential(telling_name(name), value):
        return REDACTED
    try:
        return name_of(value) or python_text(from_json(to_json(value)))
    except NotLiteral:
        return value_text(value)


def closing(result: Result, elapsed: float, checkpoint: Path | None) -> str:
    head = "Finished in" if result.stop_reason is None else f"{_WHY[result.stop_reason]} after"
    lines = [f"{head} {span(elapsed)}: {size_text(result)}."]
    if result.finished and result.plan and result.plan.is_open_ended and result.space.size < math.inf:
        lines.append("Every config of the space has been tried.")
    if result.best is not None:
        lines.insert(0, f"Best{'' if result.finished else ' so far'}: {best(result.best, result.goal)}")
        if result.goal.has_front:
            lines.insert(1, front(result.front, result.goal))
    elif (miss := nearest_miss(result)) is not None:
        lines.insert(0, miss)
    is_in_doubt = (not result.finished and result.confidence is None) or result.repeats
    notes = confidence_text(result), result.compare() if is_in_doubt else None, reuse_text(result)
    lines[-1:-1] = map(str, filter(None, notes))
    if checkpoint is None and result.stop_reason in (StopReason.INTERRUPTED, StopReason.ABORTED):
        lines[-1:-1] = _at_hand(result)
    if result.stop_reason not in (
        None,
        StopReason.TARGET,
        StopReason.ABORTED,
    ):  # an abort's follows its error
        lines.append(how_to_resume(result.stop_reason, checkpoint))
    return "\n" * (result.stop_reason is StopReason.INTERRUPTED) + "\n".join(lines)  # past the echoed ^C


def _at_hand(result: Result) -> list[str]:
    """The caller gets an exception in place of the result, and no file holds it."""
    if result.best is None:
        return []
    config = result.best.space.flat_labels(result.best.point)
    settings = (f"{clip(name, 40)}={clip(exact(name, value), 2000)}" for name, value in config.items())
    lines = [f"Its config: {', '.join(settings)}"]
    if result.best_dir is not None:
        lines.append(f"Its saved state is in {_short(result.best_dir)}")
    return [*lines, "The results so far are in the sweep's last_result, and in the exception's result."]


def how_to_resume(reason: StopReason | None, checkpoint: Path | None) -> str:
    if checkpoint is None:
        return "There is no checkpoint to resume from. Give one next time (--checkpoint PATH)."
    first = {StopReason.ABORTED: "Mend the cause and run", StopReason.MAX_COST: "Raise max_cost and run"}
    run = first.get(reason or StopReason.INTERRUPTED, "Run")
    if (launcher := LAUNCHER.get()) is not None and (command := launcher.resume_command(checkpoint)):
        return f"{run} this to resume: {command}"
    return f"{run} it again to resume from {_short(checkpoint)}."


def _short(path: Path) -> str:
    try:
        return printable(str(path.relative_to(Path.cwd())))
    except ValueError, OSError:
        return printable(str(path))
