"""The digest of a search that release 0.1.0 took, by which its checkpoints are recognised: never change it.

It reads bytecode, so it holds for one version of Python only.
"""

import contextlib
import dis
import hashlib
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.frozen import FrozenEstimator

from .._source.fingerprint import Reader

_IMMUTABLE = (type(None), int, float, complex, str, bytes, range, tuple, frozenset, np.generic)
_CHANGING_STEPS = {"STORE_SUBSCR", "DELETE_SUBSCR"}
_CHANGING_METHODS = {"add", "append", "clear", "extend", "insert", "pop", "remove", "setdefault", "update"}


def fingerprint(value: Any) -> str:
    return hashlib.sha256(_CodeReader().read(value).encode()).hexdigest()[:8]


class _CodeReader(Reader):
    def _spell(self, value: Any) -> str:
        if parts := list(parts_of(value)):
            return super()._spell(parts)
        return (self.read(type(value)) if callable(value) else "") + super()._spell(value)


def parts_of(value: Any) -> Iterator[Any]:
    """Nothing, for a value that is read as any other data is."""
    if issparse(value):
        rows = value.tocsr().sorted_indices()
        yield rows.shape, rows.data, rows.indices, rows.indptr
    elif isinstance(value, type):
        yield from _class_parts(value)
    elif isinstance(value, types.FunctionType | types.MethodType | types.CodeType):
        yield from _code_parts(value)
    elif isinstance(value, FrozenEstimator):
        yield vars(value.estimator)
    elif hasattr(value, "columns") and hasattr(value, "to_numpy"):  # early, as its columns are attributes
        yield list(value.columns)
        yield from (column for _, column in value.items()) if hasattr(value, "items") else value
    elif hasattr(value, "get_params"):
        # Metadata requests change what a fit is given, though they are not parameters.
        yield type(value), value.get_params(deep=False), str(getattr(value, "_metadata_request", ""))
    elif hasattr(value, "dist") and hasattr(value, "kwds"):  # a frozen scipy distribution
        yield value.dist.name, value.args, value.kwds
    elif hasattr(value, "ppf"):
        yield value.ppf(np.linspace(0.01, 0.99, 99))
    elif hasattr(value, "__array__") and hasattr(value, "to_numpy"):
        yield str(getattr(value, "dtype", "")), np.asarray(value)


def _is_library(value: Any) -> bool:
    return str(value.__module__).partition(".")[0] in ("builtins", "halve", "numpy", "scipy", "sklearn")


def _class_parts(kind: type) -> Iterator[Any]:
    yield kind.__qualname__
    for base in kind.__mro__:
        if not _is_library(base):
            methods = (member for member in vars(base).values() if isinstance(member, types.FunctionType))
            yield [method.__code__ for method in methods]


def _code_parts(value: types.FunctionType | types.MethodType | types.CodeType) -> Iterator[Any]:
    if isinstance(value, types.CodeType):
        yield value.co_code, value.co_consts, value.co_names
    elif isinstance(value, types.MethodType):
        yield value.__func__, value.__self__
    elif _is_library(value):
        yield value.__qualname__
    else:
        yield value.__code__, value.__defaults__, value.__kwdefaults__
        yield sorted(_constants(value).items())


def _constants(function: types.FunctionType) -> dict[str, Any]:
    """What a function reads from outside. Not its counters, logs or objects, which change as it runs."""
    steps = list(_steps(function.__code__))
    read = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    written = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    outside = {name: function.__globals__[name] for name in read if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            outside[name] = cell.cell_contents
    may_log = any(map(_changes_a_container, steps))
    return {
        name: item
        for name, item in outside.items()
        if name not in written and _is_constant(item, function, may_log)
    }


def _steps(code: types.CodeType) -> Iterator[dis.Instruction]:
    """With those of the comprehensions and functions inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _steps(constant)


def _changes_a_container(step: dis.Instruction) -> bool:
    is_lookup = step.opname in ("LOAD_ATTR", "LOAD_METHOD")
    return step.opname in _CHANGING_STEPS or (is_lookup and step.argval in _CHANGING_METHODS)


def _is_constant(item: Any, reader: types.FunctionType, may_log: bool) -> bool:
    if isinstance(item, types.FunctionType):  # following every import would take in whole libraries
        return item.__module__ == reader.__module__ or _is_library(item)
    if isinstance(item, list | dict | set) or hasattr(type(item), "iloc"):
        return not may_log
    return isinstance(item, (*_IMMUTABLE, np.ndarray))
