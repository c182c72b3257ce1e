"""The commands that take a Python file or a sweep file: ``run`` and ``plan``."""

import contextlib
import shutil
import sys
from pathlib import Path
from typing import Any

from attrs import evolve

from .._journal.resume import resume
from .._model.race import AUTO_RACE
from .._sweep import Sweep
from .._util.errors import CheckpointError, HalveError
from .._util.text import counted, dumps
from . import state_folder
from .default_checkpoint import with_default_checkpoint
from .duration import seconds
from .errors import ScriptError, explain
from .script import Script
from .summary import findings, show, stdout
from .sweep_file import SweepFile, is_sweep_file, preview


def plan_file(target: str, checkpoint: Path | None) -> None:
    checkpoint = checkpoint and checkpoint.expanduser().absolute()  # the file may change directory
    file = _opened(target)
    sweep = file.sweep()
    if checkpoint is not None:
        sweep = evolve(sweep, checkpoint=checkpoint)
    if isinstance(file, SweepFile):
        print(*preview.definition(file.reading, sweep, target), sep="\n")
    _show_plan(sweep)
    if isinstance(file, SweepFile):
        print(*preview.details(file.reading, sweep), sep="\n")


def _opened(target: str) -> Script | SweepFile:
    return SweepFile(target) if is_sweep_file(target) else Script(target)


def _show_plan(sweep: Sweep) -> None:
    setup = sweep._setup
    plan = setup.definition.plan
    chooses = setup.definition.chooses
    candidates = setup.definition.candidates
    if candidates is not None:
        plan = evolve(plan, race_args=plan.race_args or AUTO_RACE)
    if setup.checkpoint is not None and setup.header is not None:
        with contextlib.suppress(CheckpointError):  # `run` will say why it can't be resumed
            past = resume(
                setup.checkpoint,
                setup.definition,
                setup.header,
                accept_changes=False,
                on_error=None,
                digests={},
            ).past
            plan = past.to_result(running=False).plan or plan
            chooses = past.chooses
            if past.evaluations:
                print(
                    f"This goes on from the {counted(len(past.evaluations), 'evaluation')} in the checkpoint."
                )
    incremental = setup.objective.is_incremental
    print(plan._table(incremental).text())
    if incremental and any(bracket.s for bracket in plan.brackets):
        print("A promoted trial pays only for the added budget.")
    if candidates is not None and plan.race_args is not None:
        first = setup.definition.blocks[0].brackets[0].min_budget
        least, most = (len(candidates) * budget for budget in (first, plan.max_budget))
        print(
            f"Its {counted(len(candidates), 'config')} take {least:,} calls at first, and at most {most:,}."
        )
    if chooses:
        print("Brackets are chosen as the scores come in, so any that have not run are only expected.")


def run_file(
    target: str,
    checkpoint: Path | None,
    duration: str | None,
    accept_changes: bool,
    log_json: bool,
    **options: int | None,
) -> int:
    max_time = None if duration is None else seconds("--for", duration)
    file = _opened(target)
    overrides: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    arguments = [f"--{name}={value}" for name, value in overrides.items()] + ["--log-json"] * log_json
    arguments += [] if duration is None else [f"--for={duration}"]
    command = [*_program(), "run", file.target, *arguments]
    if accept_changes:
        overrides["accept_changes"] = True
    if checkpoint is not None:
        overrides["checkpoint"] = checkpoint.expanduser().absolute()  # the file may change directory
        state_folder.keep(overrides["checkpoint"])

    def adjust(sweep: Sweep) -> Sweep:
        # After the file's own configuration, which the option overrides.
        logger = _log_as_json() if log_json else None
        for note in preview.notes(file.reading) if isinstance(file, SweepFile) else ():
            if logger is None:
                print(f"Note: {note}", file=sys.stderr)
            else:
                logger.warning("note", text=note)
        if max_time is not None:
            overrides["limits"] = evolve(sweep.limits, max_time=max_time)
        sweep = evolve(sweep, progress=sweep.progress is not False and not log_json, **overrides)
        if sweep.checkpoint is not None:
            return sweep
        return with_default_checkpoint(sweep, file.name, command, logger)

    try:
        result = file.run(adjust)
    except (HalveError, ScriptError) as error:
        if not log_json:
            raise
        _log_as_json().error("error", error=explain(error).removeprefix("halve: "))
        return 1
    console, width = stdout()
    show(console, list(findings(result, width, leaders=5)))
    return 0


def _program() -> list[str]:
    """How to start this same program from any folder."""
    on_path = shutil.which("halve")
    if on_path is not None and Path(on_path).with_suffix("") == Path(sys.argv[0]).with_suffix(""):
        return ["halve"]
    return [sys.executable, "-m", "halve"]


def _log_as_json() -> Any:
    import structlog

    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(lambda line, **_: dumps(line)),
        ],
        wrapper_class=structlog.make_filtering_bound_logger("info"),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    return structlog.get_logger("halve")
