"""The commands that take a Python file: ``run`` and ``plan``."""

import shutil
import sys
from pathlib import Path
from typing import Any

from attrs import evolve

from .._sweep import Sweep
from .._util.errors import HalveError
from .._util.text import dumps
from . import state_folder
from .default_checkpoint import with_default_checkpoint
from .errors import ScriptError, explain
from .script import Script
from .summary import findings, show, stdout


def plan_file(target: str) -> None:
    sweep = Script(target).sweep()
    incremental = sweep._setup.objective.is_incremental
    print(sweep.plan._table(incremental).text())
    if incremental and any(bracket.s for bracket in sweep.plan.brackets):
        print("A promoted trial pays only for the added budget.")


def run_file(
    target: str, checkpoint: Path | None, accept_changes: bool, log_json: bool, **options: int | None
) -> int:
    script = Script(target)
    overrides: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    arguments = [f"--{name}={value}" for name, value in overrides.items()] + ["--log-json"] * log_json
    command = [*_program(), "run", script.target, *arguments]
    if accept_changes:
        overrides["accept_changes"] = True
    if checkpoint is not None:
        overrides["checkpoint"] = checkpoint.expanduser().absolute()  # the file may change directory
        state_folder.keep(overrides["checkpoint"])

    def adjust(sweep: Sweep) -> Sweep:
        # After the file's own configuration, which the option overrides.
        logger = _log_as_json() if log_json else None
        sweep = evolve(sweep, progress=sweep.progress is not False and not log_json, **overrides)
        if sweep.checkpoint is not None:
            return sweep
        return with_default_checkpoint(sweep, script.name, command, logger)

    try:
        result = script.run(adjust)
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
