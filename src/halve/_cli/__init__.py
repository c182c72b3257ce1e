"""The ``halve`` command: runs one of the commands, and turns its ending into an exit code."""

import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from .._util.errors import HalveError
from .errors import ScriptError, explain

FAILED = 1
MISUSED = 2
INTERRUPTED = 130
BROKEN_PIPE = 141


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in ("strict", "surrogateescape"):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console's code page may lack a config's letters
    try:
        code = _dispatch(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again as it exits
        code = BROKEN_PIPE
    except KeyboardInterrupt:
        code = INTERRUPTED
    sys.exit(code)


def _dispatch(arguments: Sequence[str]) -> int:
    from cyclopts import CycloptsError

    from .commands import app

    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        error.verbose = False
        print(explain(HalveError(f"{error} See halve --help.")), file=sys.stderr)
        return MISUSED
    try:
        return command(*bound.args, **bound.kwargs) or 0
    except (HalveError, ScriptError) as error:
        print(explain(error), file=sys.stderr)
        return FAILED
