"""The state machine of one bracket. Pass a subclass as ``Sweep(iteration=...)`` to change who is promoted.

Here a round is a *stage*, and scores are *losses*: lower is better, whatever the sweep's direction.
"""

from ._base import BaseIteration, SuccessiveHalving, SuccessiveResampling
from ._datum import Datum, Run, Status
from ._warm_start import WarmStartIteration

__all__ = [
    "BaseIteration",
    "Datum",
    "Run",
    "Status",
    "SuccessiveHalving",
    "SuccessiveResampling",
    "WarmStartIteration",
]
