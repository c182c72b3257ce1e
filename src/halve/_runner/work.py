"""How a kind of objective turns jobs into calls, and replies into evaluations."""

from typing import Protocol

from attrs import define

from .._calls.reply import Reply
from .._values.evaluation import Job, SavedState


@define
class Unit:
    """One call to be made. ``size`` is what its price goes by."""

    job: Job
    size: int
    example: int = 0
    state: SavedState | None = None  # what its last attempt saved
    dropped: bool = False  # its result is no longer needed, so no further attempt is made


class Work(Protocol):
    def begin(self, job: Job) -> Unit | None:
        """Take on a job, and give its first call. None if it needs no call of its own."""

    def next_unit(self) -> Unit | None:
        """Another call of a job that has begun."""

    async def attempt(self, unit: Unit) -> tuple[Reply, float | None]:
        """Make the call once. Gives its reply, and the cost that it reported."""

    def conclude(self, unit: Unit, reply: Reply, paid: float, held: float) -> None:
        """Journal a call's result, with any evaluation that it completes."""
