"""A digest of data and code that is the same in every process.

A pickle's bytes are not: they vary with shared references, memory layout and caches. And a pickle holds only
the name of a function, so an edited scorer would go unnoticed.
"""

import contextlib
import copyreg
import dis
import hashlib
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.frozen import FrozenEstimator

_ATOMS = (type(None), bool, int, float, complex, str, bytes, range)


def fingerprint(value: Any) -> str:
    return _digest(value, ())[:8]


def _digest(value: Any, ancestors: tuple[int, ...]) -> str:
    if type(value) in _ATOMS:
        return repr(value)
    if id(value) in ancestors:
        return "cycle"
    digest, ancestors = hashlib.sha256(), (*ancestors, id(value))
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        digest.update(f"{value.dtype} {value.shape}".encode())
        digest.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
    elif isinstance(value, set | frozenset):
        digest.update(ascii(sorted(_digest(member, ancestors) for member in value)).encode())
    else:
        for part in _parts(value):
            digest.update(_digest(part, ancestors).encode(errors="backslashreplace") + b",")
    return digest.hexdigest()


def _parts(value: Any) -> Iterator[Any]:
    yield type(value).__qualname__
    if isinstance(value, list | tuple):
        yield from value
    elif isinstance(value, Mapping):
        yield from value.items()
    elif isinstance(value, np.ndarray):
        yield value.tolist()
    elif issparse(value):
        rows = value.tocsr().sorted_indices()
        yield rows.shape, rows.data, rows.indices, rows.indptr
    elif isinstance(value, type):
        yield from _class_parts(value)
    elif isinstance(value, types.FunctionType | types.MethodType | types.CodeType):
        yield from _code_parts(value)
    elif isinstance(value, FrozenEstimator):
        yield vars(value.estimator)
    elif hasattr(value, "get_params"):
        # Metadata requests change what a fit is given, though they are not parameters.
        yield type(value), value.get_params(deep=False), str(getattr(value, "_metadata_request", ""))
    elif hasattr(value, "dist") and hasattr(value, "kwds"):  # a frozen scipy distribution
        yield value.dist.name, value.args, value.kwds
    elif hasattr(value, "ppf"):
        yield value.ppf(np.linspace(0.01, 0.99, 99))
    elif hasattr(value, "columns") and hasattr(value, "to_numpy"):
        yield list(value.columns)
        yield from (column for _, column in value.items()) if hasattr(value, "items") else value
    elif hasattr(value, "to_numpy"):
        yield str(getattr(value, "dtype", "")), np.asarray(value)
    else:
        yield _state(value)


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
    """What a function reads from outside. Not its counters, lists or objects, which change as it runs."""
    steps = list(dis.get_instructions(function))
    read = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    written = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    outside = {name: function.__globals__[name] for name in read if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            outside[name] = cell.cell_contents
    return {
        name: item for name, item in outside.items() if name not in written and _is_constant(item, function)
    }


def _is_constant(item: Any, reader: types.FunctionType) -> bool:
    if isinstance(item, types.FunctionType):  # following every import would take in whole libraries
        return item.__module__ == reader.__module__ or _is_library(item)
    return isinstance(item, (*_ATOMS, tuple, np.generic, np.ndarray))


def _state(value: Any) -> Any:
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:  # it holds a lock or a connection, so its type is all that we can tell
        return None
    if isinstance(reduced, str):
        return reduced
    return [list(part) if isinstance(part, Iterator) else part for part in reduced[1:]]
