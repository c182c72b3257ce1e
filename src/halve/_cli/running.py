"""The commands that take a Python file: ``run`` and ``plan``."""

import sys
from pathlib import Path
from typing import Any

from attrs import evolve

from .._sweep import Sweep
from .._values.errors import HalveError
from .._values.plain_json import dumps
from .errors import ScriptError, explain
from .script import Script
from .summary import findings, show, stdout


def plan_file(target: str) -> None:
    sweep = Script(target).sweep()
    task = sweep._setup.task
    incremental = task.signature.is_generator or task.examples is not None
    print(sweep.plan._table(incremental).text())
    if incremental and any(bracket.s for bracket in sweep.plan.brackets):
        print("A promoted trial pays only for the added budget.")


def run_file(target: str, log_json: bool, **options: Any) -> int:
    overrides = {name: value for name, value in options.items() if value is not None}
    if "checkpoint" in overrides:  # the file may change directory
        overrides["checkpoint"] = Path(overrides["checkpoint"]).expanduser().absolute()

    def adjust(sweep: Sweep) -> Sweep:
        if log_json:
            _log_as_json()  # after the file's own configuration, which the option overrides
        return evolve(sweep, progress=sweep.progress is not False and not log_json, **overrides)

    try:
        result = Script(target).run(adjust)
    except (HalveError, ScriptError) as error:
        if not log_json:
            raise
        _log_as_json().error("error", error=explain(error).removeprefix("halve: "))
        return 1
    console, width = stdout()
    show(console, list(findings(result, width, leaders=5)))
    return 0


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
