"""Where the objective runs. The same sweep gives the same history on each executor."""

from ._processes import Processes

__all__ = ["Processes"]
