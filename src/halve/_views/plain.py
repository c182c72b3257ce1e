"""Progress for a pipe or a log: whole lines, and fewer as the run goes on."""

import sys

from . import wording
from .tally import Tally

_FIRST_GAP, _LONGEST_GAP = 2.0, 300.0


class Plain:
    def __init__(self) -> None:
        self._due = _FIRST_GAP

    def say(self, text: str) -> None:
        if sys.stderr is not None:
            sys.stderr.write(text + "\n")
            sys.stderr.flush()

    def show(self, tally: Tally, elapsed: float, left: float | None) -> None:
        if elapsed < self._due:
            return
        self._due = elapsed + min(elapsed + _FIRST_GAP, _LONGEST_GAP)
        parts = wording.counts(tally) + wording.spend(tally)
        if tally.best is not None:
            parts.append(f"best {wording.best(tally.best)}")
        self.say(
            f"[{tally.spent / tally.total_budget:4.0%}] {wording.times(elapsed, left)}: {', '.join(parts)}"
        )

    def close(self) -> None:
        pass
