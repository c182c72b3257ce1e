"""What a sweep file comes to."""

from collections.abc import Sequence
from typing import NamedTuple

from ..._sweep import Sweep


class Reading(NamedTuple):
    sweep: Sweep
    form: str
    goal: str
    score: str  # where it comes from
    search: str
    notes: list[str]  # what can't be honoured, or is probably not meant
    remarks: Sequence[str] = ()  # on the plan
    obstacle: str = ""  # why it can be shown, but not run
