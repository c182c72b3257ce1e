"""The keys of a W&B table that have an effect."""

from collections.abc import Collection
from typing import Any

from ...._util.text import clip
from ..keys import SLIP, nearest, table, unknown_key


def used(
    path: str, given: Any, wanted: Collection[str], known: Collection[str], notes: list[str]
) -> dict[str, Any]:
    """Any other key is named in a note, unless it is a slip for a ``known`` one, which is an error."""
    entries = table(path, given)
    others = [key for key in entries if key not in wanted]
    for key in others:
        if key not in known and nearest(key, [name for name in known if name not in entries], SLIP):
            raise unknown_key(path, key, [name for name in known if name not in entries])
    if others:
        names = ", ".join(clip(f"{path}{path and '.'}{key}", 80) for key in others)
        notes.append(f"{names} {'has' if len(others) == 1 else 'have'} no effect")
    return {key: value for key, value in entries.items() if key in wanted and value is not None}
