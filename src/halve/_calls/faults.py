"""Tells a fault of the service from a failure of the config."""

from typing import NamedTuple

from .._values.errors import Retry


class Fault(NamedTuple):
    """Something that says nothing about the config, and so is never a result."""

    reason: str  # one line, with no secrets
    retry: bool  # otherwise the sweep is aborted
    status: int | None = None
    retry_after: float | None = None


def classify(error: BaseException) -> Fault | None:
    """None if the error is the config's own failure."""
    if isinstance(error, Retry):
        return Fault(str(error), retry=True, retry_after=error.after)
    return None
