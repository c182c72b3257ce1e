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
    log_json: bool = False,
) -> int:
    """Run or resume the sweep that a Python file defines.

    Args:
        file: The file, or FILE:NAME if it has several sweeps.
        checkpoint: Record the sweep in this file, and resume from it if it exists.
        concurrency: The most calls of the objective at once.
        seed: The sampler's seed.
        log_json: Write a JSON line to stderr for each event, in place of progress.
    """
    from .running import run_file

    return run_file(file, log_json, checkpoint=checkpoint, concurrency=concurrency, seed=seed)
