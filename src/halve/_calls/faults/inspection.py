"""Looks at other libraries' errors, whose methods and properties may raise anything."""

import traceback
from types import FrameType
from typing import Any

from ..secrets import attribute


def class_names(error: object) -> list[str]:
    """The error's classes, most specific first, each as ``Class`` and as ``package.Class``."""
    kinds = type(error).__mro__
    return [name for kind in kinds for name in (kind.__name__, f"{package(kind.__module__)}.{kind.__name__}")]


def package(module: object) -> str:
    name = str(module).partition(".")[0]
    return name.removesuffix("2")  # the SDKs use httpx2 and httpcore2


def frames(error: BaseException) -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)]


def result_of(value: object, *names: str) -> Any:
    """What the method at the end of a chain of attributes returns, or None."""
    try:
        return attribute(value, *names)()
    except Exception:
        return None


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {text(error)}".removesuffix(": ")


def text(value: object) -> str:
    try:
        return str(value).encode(errors="backslashreplace").decode()
    except Exception:
        return ""
