"""The optional plotting library."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from .._values.errors import HalveError


class MissingExtra(HalveError, ImportError):
    """An optional dependency is not installed."""


def require_plotly() -> None:
    if find_spec("plotly") is None:
        raise MissingExtra('reports need plotly: pip install "halve[report]"')


def plotly(module: str) -> Any:
    require_plotly()
    return import_module(f"plotly.{module}")
