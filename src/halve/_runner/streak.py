"""Notices when failures point to a bug or an outage, and not to bad configs."""

from collections.abc import Container, Iterable

from .._calls.reply import Reply
from .._scheduling.confirmations import highest_success
from .._values.evaluation import Evaluation, Job


class Streak:
    """Failures that recur on resume don't count, so that a space that is mostly invalid still finishes."""

    def __init__(self, limit: int, earlier: Iterable[Evaluation], failed_before: Container[int]) -> None:
        self._limit, self._failed_before = limit, failed_before
        self._in_a_row = 0
        # A bug that shows only in later rounds hides between the successes of first rounds.
        self._proven_budget, self._above_proven = highest_success(earlier), 0
        self.is_too_long = False
        self.last_error: str | None = None
        self.last_exception: BaseException | None = None

    def add(self, job: Job, reply: Reply, cached: bool) -> None:
        """An evaluation that is ``cached`` made no call, so it says nothing new."""
        if reply.outcome.score is None:
            self.last_error, self.last_exception = reply.outcome.error, reply.exception or self.last_exception
            if not cached and job.slot not in self._failed_before:
                self._in_a_row += 1
                self._above_proven += job.budget > self._proven_budget
        else:
            if job.budget > self._proven_budget:
                self._proven_budget, self._above_proven = job.budget, 0
            if not cached:
                self._in_a_row, self.last_exception = 0, None
        self.is_too_long = self._in_a_row >= self._limit or self._above_proven >= self._limit

    def problem(self) -> str:
        if self._in_a_row >= self._limit:
            return f"{self._in_a_row} evaluations in a row failed"
        return f"all {self._above_proven} evaluations above budget {self._proven_budget} failed"
