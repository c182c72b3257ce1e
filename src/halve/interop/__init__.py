"""Spaces and logs from other tuning libraries."""

from .._util.errors import UnsupportedSpace
from ._configspace import from_configspace, to_configspace
from ._hpbandster import read_hpbandster

__all__ = ["UnsupportedSpace", "from_configspace", "read_hpbandster", "to_configspace"]
