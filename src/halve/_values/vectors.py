"""Which values are lists of options: Python's own lists and their like, and any array with one dimension.

Arrays are known by their methods, so no library is imported, and their items come out as plain Python values.
Text, bytes, tuples, tables and arrays with other dimensions are single values.
"""

import sys
from collections.abc import MappingView, MutableSequence, Sequence, Sized
from typing import Any

from .checks import brief
from .errors import DefinitionError

MAX_OPTIONS = 1_000_000
AS_CONSTANT = "if the whole is one value, put it in a list"

_TO_LIST = ("to_pylist", "tolist", "to_list")  # Arrow; numpy, pandas and torch; polars


def is_vector(value: Any) -> bool:
    if isinstance(value, bytearray | memoryview):
        return False
    if isinstance(value, MutableSequence | range | MappingView):
        return True
    # The class is asked, since a proxy or a mock has every attribute.
    kind = type(value)
    if not any(hasattr(kind, method) for method in (*_TO_LIST, "__array__")):
        return False
    shape = getattr(value, "shape", None)
    return len(shape) == 1 if isinstance(shape, Sized) else hasattr(kind, "to_pylist")


def items_of(vector: Any) -> Sequence[Any]:
    """The items of a vector or a tuple. One that is too long is refused unread."""
    if len(vector[: MAX_OPTIONS + 1] if isinstance(vector, range) else vector) > MAX_OPTIONS:
        raise DefinitionError(
            f"a choice is over the limit of {MAX_OPTIONS:,} options; use Int for a range, or, {AS_CONSTANT}"
        )
    if isinstance(vector, MutableSequence | range | MappingView | tuple):
        return list(vector)  # type: ignore[arg-type]
    method = next((name for name in _TO_LIST if hasattr(type(vector), name)), None)
    try:
        items = vector.__array__().tolist() if method is None else getattr(vector, method)()
    except (TypeError, ValueError, RuntimeError) as error:
        raise DefinitionError(f"{brief(vector)} can't be read as a list ({error}); {AS_CONSTANT}") from None
    missing = getattr(sys.modules.get("pandas"), "NA", None)
    return [None if item is missing else item for item in items]
