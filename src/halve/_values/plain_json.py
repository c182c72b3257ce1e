"""Users' values as JSON for other programs. Unlike a checkpoint's, it is not meant to be read back."""

import json
import math
from typing import Any

from .text import value_text

_strict = json.JSONEncoder(allow_nan=False, default=value_text).encode


def dumps(value: Any) -> str:
    """Strict JSON, in ASCII. NaN and infinity become null, tuples lists, and other objects text."""
    try:
        return _strict(value)
    except (ValueError, TypeError):
        return _strict(_plain(value))


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {value_text(key, 17): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return hex(value) if isinstance(value, int) and value.bit_length() > 2000 else value
