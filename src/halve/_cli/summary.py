"""A result as lines for a terminal, and as JSON."""

import time
from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.text import Text

from .._model.evaluation import Evaluation
from .._model.front import spread
from .._model.limits import Limits
from .._model.result import (
    Result,
    StopReason,
    budget_text,
    costs,
    leaders_table,
    n_planned,
    nearest_miss,
    score_text,
    size_text,
    state_text,
    winner_notes,
)
from .._util.text import Table, cells, clip, span, wrap
from .._views.failures import failures
from .._views.remarks import about_scores
from .._views.tally import Tally, active_seconds
from .._views.wording import exact
from .export import evaluation_json

_MOST_CAUSES = 8
_LONGEST_VALUE = 20_000
_PIPE_WIDTH = 120


def stdout() -> tuple[Console, int]:
    console = Console(highlight=False, soft_wrap=True)
    return console, max(console.width, 40) if console.is_terminal else _PIPE_WIDTH


def show(console: Console, lines: list[Text]) -> None:
    with console.capture() as captured:  # on a broken pipe, rich would exit by itself
        console.print(Text("\n").join(lines))
    print(captured.get(), end="", flush=True)


def headline(name: str, result: Result, width: int) -> Iterator[Text]:
    is_done = result.finished or result.stop_reason is StopReason.TARGET
    colour = "green" if is_done else "cyan" if result.running else "yellow"
    yield Text.assemble(clip(name, max(width - 26, 20)), ": ", (state_text(result), f"bold {colour}"))
    yield Text(size_text(result))
    if not result.evaluations:
        return
    ago = max(time.time() - max(e.finished for e in result.evaluations), 0)
    line = f"ran for {span(active_seconds(result.evaluations))}, last result {span(ago)} ago"
    if (left := seconds_left(result)) is not None:
        line += f", about {span(left)} {'left' if result.running else 'of work left'}"
    yield Text(line, "dim")
    yield from (Text(remark, "yellow") for remark in about_scores(result))


def seconds_left(result: Result) -> float | None:
    """At the pace of the latest evaluations, since concurrency may have changed on a resume."""
    if result.finished or result.plan is None:
        return None
    work = Tally(result, result.plan, result.incremental, Limits()).work_left()
    latest = sorted(result.evaluations, key=lambda e: e.finished)[-200:]
    busy = sum(e.duration for e in latest)
    return work * active_seconds(latest) / busy if work and busy > 0 else None


def findings(result: Result, width: int, leaders: int) -> Iterator[Text]:
    """The winner, the leaderboard and the failures."""
    yield Text()
    if result.best is None:
        none = "No evaluation has succeeded" + (" yet." if result.running else ".")
        yield from map(Text, wrap(nearest_miss(result) or none, width, most=4))
    else:
        yield from _winner(result, result.best, width)
    if result.goal.has_front and result.best is not None:
        yield from _section(_front_table(result, 2 * leaders), width)
    elif len(board := result.leaderboard(leaders)) > (result.best is not None):
        yield from _section(leaders_table(board, result.goal), width)
    groups = failures(result)
    rows = [
        (f"{len(group.evaluations):,}", str(group.evaluations[0].trial_id), group.cause)
        for group in groups[:_MOST_CAUSES]
    ]
    if rest := groups[_MOST_CAUSES:]:
        rows.append((f"{sum(len(group.evaluations) for group in rest):,}", "", f"{len(rest):,} other causes"))
    if rows:
        yield from _section(Table("Failures", ("count", "first trial", "cause"), rows, ">><"), width)


def _winner(result: Result, best: Evaluation, width: int) -> Iterator[Text]:
    yield Text.assemble(
        ("Best score " if result.finished else "Best score so far ", "bold"),
        (score_text(best), "bold green"),
        f" ({result.goal}): trial {best.trial_id} at budget {budget_text(best)}",
    )
    config = best.space.flat_labels(best.point)
    widest = min(max(map(cells, config), default=0), width // 3)
    for name, value in config.items():  # unwrapped, so that it can be copied
        yield Text(f"  {clip(name, 200):{widest}}  {clip(exact(name, value), _LONGEST_VALUE)}")
    for note in winner_notes(result):
        yield from map(Text, wrap(note, width, most=5))
    if result.best_dir is not None:
        yield Text(f"Its saved state is in {clip(str(result.best_dir), 4096)}")


def _front_table(result: Result, most: int) -> Table:
    front = result.front
    title = "Front" if len(front) <= most else f"Front ({most} of {len(front):,}; halve export has them all)"
    members = [front[i] for i in sorted(spread(list(map(result.goal.losses, front)), most))]
    return leaders_table(members, result.goal)._replace(title=title)


def _section(table: Table, width: int) -> Iterator[Text]:
    yield Text()
    yield Text(table.title, "bold")
    for row, line in enumerate(table.lines(width, most=3)):
        yield Text(line, "" if row else "dim")


def status_json(result: Result, leaders: int) -> dict[str, Any]:
    miss = None if result.best else result.goal.best(result.evaluations)
    groups = failures(result)
    comparison = result.compare()
    paid = (
        dict(zip((e.slot for e in result.evaluations), costs(result), strict=True))
        if result.cost or result.reused
        else {}
    )

    def row(evaluation: Evaluation) -> dict[str, Any]:
        cost = {"cost": paid[evaluation.slot]} if paid else {}
        return evaluation_json(evaluation, evaluation.metrics | cost)

    return {
        "state": "finished" if result.finished else "running" if result.running else "stopped",
        "stop_reason": result.stop_reason and result.stop_reason.value,
        "direction": result.direction,
        "evaluations": len(result.evaluations),
        "planned_evaluations": n_planned(result),
        "failed": sum(len(group.evaluations) for group in groups),
        "cost": result.cost,
        "seconds_left": seconds_left(result),
        "best": result.best and row(result.best),
        **({"front": list(map(row, result.front))} if result.goal.has_front else {}),
        **({"require": result.require, "nearest_miss": miss and row(miss)} if result.require else {}),
        **({"confidence": result.confidence, "reused": result.reused} if result.calls else {}),
        "comparison": comparison
        and {
            "runner_up": comparison.runner_up.trial_id,
            "leader": comparison.leader.trial_id,
            **{
                name: getattr(comparison, name)
                for name in ("n", "difference", "stderr", "interval", "p_value")
            },
        },
        "leaderboard": list(map(row, result.leaderboard(leaders))),
        "failures": [
            {"cause": cause, "count": len(failed), "first": row(failed[0])} for cause, failed in groups[:100]
        ],
    }
