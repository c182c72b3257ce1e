"""Reads what went wrong from the text of a traceback."""

import re

_FRAME = re.compile(r'  File ".*\n(?:  .*\n)*')
_MEMBER = re.compile(r"^ +(?:\+-)?\+-{16} \d+ -{16}\n", re.MULTILINE)
_MARGIN = re.compile(r"^ +\| ?", re.MULTILINE)
_GROUP_END = "+" + "-" * 36


def cause(error: str) -> str:
    """The line that names the exception."""
    error = _ungrouped(error)
    if frame := _last_frame(error):
        error = error[frame.end() :]
    return error.strip().partition("\n")[0]


def origin(error: str) -> str:
    """The file and line that raised it. Empty if the error has no traceback."""
    frame = _last_frame(_ungrouped(error))
    return frame[0].partition("\n")[0] if frame else ""


def error_kind(error: str) -> tuple[str, str]:
    """The exception's name and origin. Its message is left out, as that may hold an id or a time."""
    return cause(error).partition(":")[0], origin(error)


def _ungrouped(error: str) -> str:
    """If the traceback ends in an exception group, that of its last member."""
    if not error.rstrip().endswith(_GROUP_END) or not (starts := list(_MEMBER.finditer(error))):
        return error
    return _MARGIN.sub("", error[starts[-1].end() :])


def _last_frame(error: str) -> re.Match[str] | None:
    return _FRAME.match(error, error.rfind('\n  File "') + 1)
