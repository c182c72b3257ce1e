"""The errors that halve raises, split by what the caller has to mend."""

from datetime import timedelta


class HalveError(Exception):
    """The root of halve's errors."""


class DefinitionError(HalveError, ValueError, TypeError):
    """An argument is of the wrong kind or out of range. Nothing has been evaluated with it."""


class SpaceError(DefinitionError):
    """A space or a config is malformed. The message starts with the path to the bad entry."""


class UnsupportedSpace(SpaceError):
    """A space from another library uses something that a tree cannot express."""


class CheckpointError(HalveError):
    """A checkpoint is damaged, in use, unwritable or from another sweep."""


class SweepAborted(HalveError):
    """The sweep stopped, as going on would have wasted work. Mend the cause, and run it again to resume."""


class Retry(HalveError):
    """Raise it in an objective to have the call made again, with backoff, for up to ``Limits.retry_for``.

    ``after`` is the least wait: seconds, a ``timedelta`` or the text of a ``Retry-After`` header.
    """

    def __init__(
        self, reason: str = "the objective asked for a retry", *, after: float | timedelta | str | None = None
    ) -> None:
        super().__init__(reason)
        self.after = after
