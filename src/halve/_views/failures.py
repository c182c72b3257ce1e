"""Failures, grouped by what went wrong."""

import re
from typing import NamedTuple

from .._values.evaluation import Evaluation
from .._values.result import Result

_FRAME = re.compile(r'  File ".*\n(?:  .*\n)*')
_PARTICULARS = re.compile(r"0x[0-9a-f]+|[0-9a-f-]{16,}|-?\d+(?:\.\d+)?(?:e[+-]?\d+)?")


class FailureGroup(NamedTuple):
    """Failures whose errors differ only in their numbers. ``cause`` is the first one's."""

    cause: str
    evaluations: list[Evaluation]


def failures(result: Result) -> list[FailureGroup]:
    """The failed evaluations, grouped by cause, with the commonest first."""
    groups: dict[str, FailureGroup] = {}
    seen: dict[str, FailureGroup] = {}
    for evaluation in result.evaluations:
        if (error := evaluation.error) is None:
            continue
        if error not in seen:
            why = cause(error)
            kind, _, message = why.partition(":")
            key = (
                kind + _PARTICULARS.sub("#", message[:200]) if message else _PARTICULARS.sub("#", kind[:200])
            )
            seen[error] = groups.setdefault(key, FailureGroup(why, []))
        seen[error].evaluations.append(evaluation)
    return sorted(groups.values(), key=lambda group: -len(group.evaluations))


def cause(error: str) -> str:
    """The line of a traceback that names the exception."""
    last_frame = _FRAME.match(error, error.rfind('\n  File "') + 1)
    message = error[last_frame.end() :] if last_frame else error
    if "Exception Group Traceback" in error and not last_frame:
        message = error.rstrip("-+ \n").rpartition("\n")[2].lstrip(" |")
    return message.strip().partition("\n")[0]
