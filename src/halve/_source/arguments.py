"""A digest of an object that is handed to halve, such as a sampler or a labelled option, by its value.

An object counts by its class's name and what it was made from. Its working state doesn't count, nor what
its constructor took from the clock or the environment, nor an API key, nor the state of a random generator.
A function counts by its name here: ``code`` collects the functions and classes, for their source to be read.
"""

import ast
import contextlib
import dataclasses
import functools
import itertools
import random
import types
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from .._util.signatures import signature_of
from . import live
from .fingerprint import Reader
from .program import Program, is_own
from .reader import class_definitions
from .scopes import CONSTRUCTORS, Binding, Scope
from .syntax import Function, digest, is_api_key, parameters

_CODE = (type, types.FunctionType)
_GENERATORS = ("RandomState", "Generator")
_SHARED = ("lock", "RLock", "socket", "SSLContext")
_MOST_REMEMBERED = 64

# By id: arguments that their holder uses up, such as a list of configs to try, as they were first seen.
_first_seen: OrderedDict[int, tuple[Any, str]] = OrderedDict()


class ArgumentReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self.code: list[Any] = []
        self._program = Program()

    def digest(self, value: Any) -> str:
        try:
            return digest([self.read(value)])
        except RecursionError:  # any object may be labelled, even one that is nested too deeply to read
            return digest([type(value).__name__])

    def arguments(self, value: Any) -> dict[str, Any]:
        """What an instance was made from, by name."""
        kind = type(value)
        if _is_estimator(kind):
            found = _estimator_arguments(value)
        elif is_own(kind):
            found = dict(self._own_arguments(value))
        else:
            found = _constructor_arguments(value)
        return {name: item for name, item in found.items() if not is_api_key(name, item)}

    def _spell(self, value: Any) -> str:
        parts = self._parts(value)
        if parts is not None:
            return super()._spell(parts)
        is_data = not hasattr(value, "__dict__") or hasattr(type(value), "__len__")
        return ("" if is_data else self.read(type(value))) + super()._spell(value)

    def _parts(self, value: Any) -> Any:
        """None for a value that is read as any other data is."""
        kind = type(value)
        if isinstance(value, _CODE):
            self._collect(value)
            return [value.__name__]
        if isinstance(value, types.MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        if type(value) is dict:
            return {key: item for key, item in value.items() if not is_api_key(key, item)}
        if isinstance(value, random.Random) or kind.__name__ in _GENERATORS:
            return [kind.__name__]
        if hasattr(kind, "named_parameters"):  # a network, whose weights start at random
            return [[type(layer), layer.extra_repr(), self._settings(layer)] for layer in value.modules()]
        if callable(value) and hasattr(value, "__wrapped__"):
            return [value.__wrapped__]
        if live.is_scalar(value) or isinstance(
            value, str | int | float | list | tuple | set | frozenset | Mapping
        ):
            return None
        if hasattr(kind, "__array__") or hasattr(kind, "iloc"):
            return None
        if is_own(kind) or _is_estimator(kind) or _is_record(kind) or _is_shared(value):
            return [kind, self.arguments(value)]
        return None

    def _settings(self, layer: Any) -> dict[str, Any]:
        """A tensor that is given to a layer, such as the class weights of a loss, is kept as a buffer."""
        known = signature_of(type(layer)).parameters
        buffers = {name: item for name, item in layer.named_buffers(recurse=False) if name in known}
        return buffers | {name: item for name, item in self.arguments(layer).items() if live.is_scalar(item)}

    def _collect(self, code: Any) -> None:
        if not any(code is known for known in self.code):
            self.code.append(code)

    def _own_arguments(self, value: Any) -> Iterator[tuple[str, Any]]:
        bodies = [definition.inner for definition in class_definitions(type(value), self._program)]
        fields = _fields(type(value))
        named = _constructor_arguments(value)
        is_all_own = bool(bodies) and all(map(is_own, type(value).__mro__[:-1]))
        for name, item in live.members(value).items():
            stores = [store for body in bodies for store in _stores(name, body)]
            made = [store for store in stores if getattr(store.scope.node, "name", None) in CONSTRUCTORS]
            is_set_from_outside = is_all_own and not stores and name not in fields
            if not (name in named or any(map(_takes_argument, made)) or is_set_from_outside):
                continue
            is_container = isinstance(item, list | dict | set)
            may_change = len(made) < len(stores) or (is_container and not bodies)
            if not may_change:
                yield name, item
            elif is_container and fields.get(name, True):
                yield name, self._as_first_seen(item)

    def _as_first_seen(self, item: Any) -> str:
        if id(item) not in _first_seen:
            _first_seen[id(item)] = item, self.read(item)
            if len(_first_seen) > _MOST_REMEMBERED:
                _first_seen.popitem(last=False)
        return _first_seen[id(item)][1]


def _stores(name: str, body: Scope) -> Iterator[Binding]:
    """Where a class's methods set the attribute, or change it in place."""
    for node, method in body.inner.items():
        if isinstance(node, Function) and parameters(node):
            bindings = method.bindings[parameters(node)[0]]
            yield from (binding for binding in bindings if binding.keys[:1] == (name,))


def _takes_argument(store: Binding) -> bool:
    """Whether it uses a parameter or a local variable of its constructor."""
    assert isinstance(store.scope.node, Function)
    names = store.scope.names - set(parameters(store.scope.node)[:1])
    nodes = (node for part in (store.node, *store.conditions) for node in ast.walk(part))
    return any(isinstance(node, ast.Name) and node.id in names for node in nodes)


def _is_estimator(kind: type) -> bool:
    return hasattr(kind, "get_params") and hasattr(kind, "set_params")


def _is_record(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) or attrs.has(kind)


def _fields(kind: type) -> dict[str, bool]:
    """A record's fields, and for each whether it is an argument whose default no factory makes."""
    if dataclasses.is_dataclass(kind):
        return {f.name: f.init and f.default_factory is dataclasses.MISSING for f in dataclasses.fields(kind)}
    if attrs.has(kind):
        return {f.name: f.init and not hasattr(f.default, "factory") for f in attrs.fields(kind)}
    return {}


def _constructor_arguments(value: Any) -> dict[str, Any]:
    """The attributes that are named as the constructor's parameters."""
    names: set[str] = set()
    with contextlib.suppress(TypeError, ValueError):
        names = set(signature_of(type(value)).parameters)
    return {name: item for name, item in live.members(value).items() if {name, name.lstrip("_")} & names}


def _estimator_arguments(estimator: Any) -> dict[str, Any]:
    """With what it has learnt. Defaults are left out, as a later release may have more parameters."""
    known = signature_of(type(estimator)).parameters
    found = {
        name: item
        for name, item in estimator.get_params(deep=False).items()
        if not (name in known and live.is_scalar(item) and repr(item) == repr(known[name].default))
    }
    return found | {name: item for name, item in live.members(estimator).items() if name.endswith("_")}


def _is_shared(value: Any) -> bool:
    """What holds a lock or a connection can't be copied for each trial, so it changes with use."""
    found = [value]
    for item in itertools.islice(found, live.MAX_ITEMS):
        if type(item).__name__ in _SHARED:
            return True
        found += (
            part for part in live.members(item).values() if not (live.is_scalar(part) or callable(part))
        )
    return False
