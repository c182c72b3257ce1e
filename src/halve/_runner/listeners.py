"""How events leave the runner."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from ..events import Event

# Called on the event loop, so it must be quick.
Emit: TypeAlias = Callable[[Event], None]


def fan_out(listeners: Sequence[Emit]) -> Emit | None:
    """None if no one listens, so that no event need be made."""

    def emit(event: Event) -> None:
        for listener in listeners:
            listener(event)

    return emit if listeners else None
