"""Which of several metrics a search ranks its candidates by.

It is the one that ``refit`` names. If ``refit`` is a function or false, it is the first one listed.
A scoring function shows its metrics only when it is first called, so the name may be settled then.
"""

from collections.abc import Collection
from typing import Any

from .._util.errors import DefinitionError

SINGLE = "score"  # the name of a metric that has none


def lists_metrics(scoring: Any) -> bool:
    return isinstance(scoring, list | tuple | set | dict)


class Ranking:
    """``metric`` is the name of the score that is maximised."""

    def __init__(self, scoring: Any, refit: Any) -> None:
        self._refit = refit
        self._is_settled = not callable(scoring)
        self.metric = refit if callable(scoring) and isinstance(refit, str) else SINGLE
        if lists_metrics(scoring):
            self.metric = self._among(scoring)

    def settle(self, names: Collection[str]) -> None:
        """Take note of the metrics that a fit was scored on."""
        if self.metric not in names:
            if self._is_settled:
                raise DefinitionError(f"scoring must always give {self.metric!r}, but gave {list(names)}")
            self.metric = SINGLE if list(names) == [SINGLE] else self._among(names)
        self._is_settled = True

    def _among(self, names: Collection[str]) -> str:
        if isinstance(self._refit, str) and self._refit in names:
            return self._refit
        if self._refit and not callable(self._refit):
            raise DefinitionError(
                f"refit must name the metric to maximise, one of {list(names)}, or be a function or False"
            )
        if not names or (isinstance(names, set) and len(names) > 1):
            raise DefinitionError(
                "candidates are ranked by the first metric unless refit names one, and "
                f"{names} has no first; write a list or a dict that starts with the one to maximise"
            )
        return next(iter(names))
