"""Shows how a run is going."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..events import Event


@contextmanager
def showing_progress(setting: bool | None) -> Iterator[Callable[[Event], None] | None]:
    """A listener, or None if nothing is to be shown. None shows progress in a terminal or a notebook."""
    yield None
