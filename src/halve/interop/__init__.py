"""Spaces and logs from other tuning libraries."""

from .._util.errors import UnsupportedSpace
from ._configspace import from_configspace, to_configspace
from ._hpbandster import read_hpbandster
from ._optuna import from_optuna
from ._records import from_records

__all__ = [
    "UnsupportedSpace",
    "from_configspace",
    "from_optuna",
    "from_records",
    "read_hpbandster",
    "to_configspace",
]
