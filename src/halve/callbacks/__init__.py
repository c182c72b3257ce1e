"""Callbacks that report a framework's training to the current trial. Each takes the metric's name.

Outside a sweep they do nothing. A framework is imported when its callback is first named.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Keras", "LightGBM", "Lightning", "Transformers", "XGBoost"]

if TYPE_CHECKING:
    from ._keras import Keras
    from ._lightgbm import LightGBM
    from ._lightning import Lightning
    from ._transformers import Transformers
    from ._xgboost import XGBoost
else:

    def __getattr__(name: str) -> type:
        if name not in __all__:
            raise AttributeError(f"module 'halve.callbacks' has no attribute {name!r}")
        try:
            return getattr(import_module(f"._{name.lower()}", __name__), name)
        except ImportError as error:
            return _unavailable(name, error)

    def __dir__() -> list[str]:
        return __all__


def _unavailable(name: str, error: ImportError) -> type:
    """It fails when it is called, so that ``help`` and ``import *`` don't need every framework."""

    def fail(*_: object, **__: object) -> None:
        raise ImportError(f"halve.callbacks.{name} could not import its framework: {error}") from error

    return type(name, (), {"__init__": fail})
