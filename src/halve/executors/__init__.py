"""Where the objective runs. The same sweep gives the same history on each executor."""

from ._dask import Dask
from ._processes import Processes

__all__ = ["Dask", "Processes"]
