"""What the command line says when something goes wrong."""

import traceback

from .._calls.secrets import redact
from .._util.errors import HalveError
from .._util.text import printable_lines


class ScriptError(Exception):
    """The user's file raised an error. The message is its traceback, without our frames."""

    @classmethod
    def of(cls, error: BaseException, filename: str) -> ScriptError:
        frames = error.__traceback__
        while frames is not None and frames.tb_frame.f_code.co_filename != filename:
            frames = frames.tb_next
        trace = traceback.TracebackException(type(error), error, frames)
        if isinstance(error, HalveError):  # the message says it all, and the user's line says where
            while len(trace.stack) > 1 and trace.stack[-1].filename.startswith(_PACKAGE):
                trace.stack.pop()
        return cls(redact("".join(trace.format(chain=not isinstance(error, HalveError))), error))


_PACKAGE = __file__.rpartition("_cli")[0]


def explain(error: Exception) -> str:
    if isinstance(error, ScriptError):
        return printable_lines(str(error))
    return printable_lines("\n".join([f"halve: {str(error).rstrip()}", *getattr(error, "__notes__", ())]))
