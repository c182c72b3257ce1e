"""What a callback needs of its trial beyond the public names, in an objective or in a command's script."""

import atexit
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from .._calls.command.script import ScriptLink
from .._calls.reply import Reply, misused
from .._calls.running import RunningCall
from .._calls.trial import Link

_USAGE = 2  # the exit status that a command's sweep takes for a mistake in its definition


def is_script(link: Link) -> bool:
    return isinstance(link, ScriptLink)


def is_first_rank(link: Link) -> bool:
    return not is_script(link) or all(os.environ.get(name, "0") == "0" for name in ("RANK", "LOCAL_RANK"))


def refuse(link: Link, problem: str) -> NoReturn:
    """Abort the sweep, as every other trial would have the same problem."""
    if isinstance(link, RunningCall):
        link._refuse(misused(problem))
    print(problem, file=sys.stderr)
    sys.exit(_USAGE)


def at_end(link: Link, action: Callable[[], None]) -> None:
    """Do it once the objective has returned, unless the trial was stopped. The latest action goes first."""
    if isinstance(link, ScriptLink):
        atexit.register(lambda: None if link._is_stopped else action())
    elif isinstance(link, RunningCall):

        def ended(value: Any) -> Reply:
            del vars(link)["ended"]
            try:
                if not link.is_closed:
                    action()
            except Exception as error:
                return link.failed(error)
            return link.ended(value)

        vars(link)["ended"] = ended
