"""What a tracking library must do for a session."""

from collections.abc import Hashable
from typing import NamedTuple, Protocol

from attrs import define, field

from .._model.result import Result
from ._record import Record, Values


class SweepName(NamedTuple):
    title: str
    id: str

    def __str__(self) -> str:
        return f"{self.title}-{self.id}"


@define
class Tracked:
    """What a store holds of one trial. ``config`` is its record's digest, if the parameters are there."""

    config: str | None = None
    values: Values = field(factory=dict)
    has_failed: bool = False


class Store(Protocol):
    """One sweep's place in a tracking library. Making one writes nothing."""

    address: Hashable  # equal for stores that write to the same place

    def open(self, result: Result) -> dict[int, Tracked]:
        """Read what is there, by trial id. It is called again after any error."""

    def as_stored(self, values: Values) -> Values:
        """The names and numbers as they would be read back."""

    def write(self, trial_id: int, record: Record, tracked: Tracked, values: Values) -> None:
        """Add ``values``, and whatever else of the record is not yet ``tracked``."""

    def remove(self, trial_id: int) -> None: ...

    def close(self, result: Result) -> None: ...
