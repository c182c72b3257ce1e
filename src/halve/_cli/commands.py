"""The commands and their help. Each imports what it needs when it runs, so that help is quick."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

import halve

app = App(
    name="halve",
    help="Run hyperparameter sweeps, and see what they cost, how they go and what they found.",
    help_format="plaintext",
    version=lambda: getattr(halve, "__version__", ""),
    default_parameter=Parameter(negative=(), show_default=False),
)


@app.command(sort_key=1)
def run(
    file: str,
    /,
    *,
    checkpoint: Annotated[Path | None, Parameter(alias="-c")] = None,
    concurrency: int | None = None,
    seed: int | None = None,
    for_: Annotated[str | None, Parameter(name="--for")] = None,
    accept_changes: bool = False,
    log_json: bool = False,
) -> int:
    """Run or resume the sweep that a file defines.

    Args:
        file: A TOML or YAML sweep file, or a Python file; FILE:NAME if that has several sweeps.
        checkpoint: The file to record in and resume from. By default, the sweep's own, or else a new one.
        concurrency: The most calls of the objective at once.
        seed: The sampler's seed.
        for_: How long to run, such as 8h, 1h30m or 90s. It sets max_time.
        accept_changes: Resume although the objective's code was edited.
        log_json: Write a JSON line to stderr for each event, in place of progress.
    """
    from .running import run_file

    return run_file(file, checkpoint, for_, accept_changes, log_json, concurrency=concurrency, seed=seed)


@app.command(sort_key=0)
def plan(file: str, /, *, checkpoint: Annotated[Path | None, Parameter(alias="-c")] = None) -> None:
    """Show a sweep's brackets and total budget, and how a sweep file is read, spending nothing.

    Args:
        file: A TOML or YAML sweep file, or a Python file; FILE:NAME if that has several sweeps.
        checkpoint: The file whose course the plan goes on from. By default, the sweep's own.
    """
    from .running import plan_file

    plan_file(file, checkpoint)


@app.command(sort_key=2)
def status(checkpoint: Path, /, *, watch: bool = False, json: bool = False) -> None:
    """Show a sweep's state, leaders and failures, even as it runs.

    Args:
        checkpoint: A checkpoint, or a folder of HpBandSter logs.
        watch: Keep it up to date until the sweep stops.
        json: Print one line of JSON; with --watch, one for each change.
    """
    from . import reading

    reading.status(checkpoint, watch, json)


@app.command(sort_key=3)
def logs(checkpoint: Path, trial: int, /) -> None:
    """Show what a trial's command has written, even as it runs.

    Args:
        checkpoint: A checkpoint of a sweep over a command.
        trial: The trial's id, as status shows it.
    """
    from . import reading

    reading.logs(checkpoint, trial)


@app.command(sort_key=4)
def export(
    checkpoint: Path, /, *, output: Annotated[Path, Parameter(alias="-o")], examples: bool = False
) -> None:
    """Write every evaluation to a CSV or JSON file.

    Args:
        checkpoint: A checkpoint, or a folder of HpBandSter logs.
        output: The file to write, ending in .csv or .json.
        examples: Write a row for each config and example instead, with its score and metrics.
    """
    from . import reading

    reading.export(checkpoint, output, examples)


@app.command(sort_key=5)
def report(checkpoint: Path, /, *, output: Annotated[Path | None, Parameter(alias="-o")] = None) -> None:
    """Write a report, as one HTML file that works offline.

    Args:
        checkpoint: A checkpoint, or a folder of HpBandSter logs.
        output: The file to write. By default, the checkpoint's name with .html, in this folder.
    """
    from . import reading

    reading.report(checkpoint, output)
