"""Failures, grouped by what went wrong."""

import re
from collections import Counter
from typing import NamedTuple

from .._model.evaluation import Evaluation
from .._model.result import Result
from .._util.tracebacks import cause, origin

_PARTICULARS = re.compile(r"0x[0-9a-f]+|[0-9a-f-]{16,}|-?\d+(?:\.\d+)?(?:e[+-]?\d+)?")
_ENDING = re.compile(r"(?i)\b(?:exit(?:ed with)? (?:status|code)|return ?code|signal)[ =:]{1,2}(-?\d+)")
_MOST_MESSAGES = 5


class FailureGroup(NamedTuple):
    """Failures with one cause, which ``cause`` gives in the words of the first."""

    cause: str
    evaluations: list[Evaluation]


class _Kind(NamedTuple):
    exception: str
    place: str  # the file and line that raised it
    status: str  # how a process ended, if the message says
    message: str  # without its numbers


def failures(result: Result) -> list[FailureGroup]:
    """The failed evaluations, grouped by exception and message, with the commonest first.

    Numbers in a message don't count, except for a process's exit status. Nor does a rare message from a line
    that raises many different ones.
    """
    failed = [(e, e.error) for e in result.evaluations if e.error is not None]
    kinds = {error: _kind(error) for error in dict.fromkeys(error for _, error in failed)}
    sizes = Counter(kinds[error] for _, error in failed)
    variety = Counter(kind[:2] for kind in sizes if kind.place)
    groups: dict[object, FailureGroup] = {}
    for evaluation, error in failed:
        kind = kinds[error]
        is_varied = variety[kind[:2]] > _MOST_MESSAGES and sizes[kind] < max(2, len(failed) / 20)
        key = kind._replace(message="") if is_varied else kind._replace(place="")
        if key not in groups:
            groups[key] = FailureGroup(cause(error), [])
        groups[key].evaluations.append(evaluation)
    return sorted(groups.values(), key=lambda group: -len(group.evaluations))


def _kind(error: str) -> _Kind:
    place = origin(error)
    line = cause(error)[:300]
    exception, _, message = line.partition(":") if place else ("", "", line)
    ending = _ENDING.search(cause(error))
    return _Kind(exception, place, ending[1] if ending else "", _PARTICULARS.sub("#", message))
