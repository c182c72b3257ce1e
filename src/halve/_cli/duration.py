"""Times as people write them, in an option or a sweep file."""

import re

from .._util.errors import DefinitionError, brief

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def seconds(name: str, duration: str) -> float:
    part = r"(\d+(?:\.\d+)?|\.\d+) *([smhd]) *"
    text = duration.strip().lower()
    if not re.fullmatch(f"(?:{part})+", text):
        raise DefinitionError(f"{name} takes a time such as 8h, 1h30m, 2d or 90s, not {brief(duration)}")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(part, text))
