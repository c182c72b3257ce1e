"""A task as bytes for another process. Code that the process couldn't import travels with it."""

import functools
import io
import linecache
import marshal
import pickle
import sys
import threading
import types
from typing import Any

import cloudpickle

from .._calls.task import Task
from .._values.errors import DefinitionError
from .._values.literals import SCRIPT_MODULE

_CACHED_FUNCTION = type(functools.cache(len))
_installed: set[tuple[str, str]] = set()
_registry_lock = threading.RLock()  # cloudpickle's list of modules to send by value is global


def pack(task: Task) -> bytes:
    file = io.BytesIO()
    _dump(task, _Pickler(file))
    return file.getvalue()


def check_packable(task: Task) -> None:
    _dump(task, _dry_pickler())


def unpack(parcel: bytes) -> Task:
    unpickler = pickle.Unpickler(io.BytesIO(parcel))
    task: Task = unpickler.load()
    definitions, sources = unpickler.load()
    # Plain pickle finds a class by name, so this lets the objective save a model of the script's own class.
    for module, name, definition in definitions:
        names = vars(sys.modules.setdefault(module, types.ModuleType(module)))
        # A pool's worker may have run the script itself, and its functions stay.
        if isinstance(definition, type) or name not in names or (module, name) in _installed:
            names[name] = definition
            _installed.add((module, name))
    linecache.cache.update(sources)
    return task


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: Any, **options: Any) -> None:
        super().__init__(file, protocol=5, **options)
        self.definitions: list[tuple[str, str, Any]] = []
        self.sources: dict[str, Any] = {}  # of notebook cells, for tracebacks
        self._registered: list[types.ModuleType] = []
        self._by_value = {"__main__": True}

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, types.CodeType):  # cloudpickle drops the file name, which tracebacks need
            entry: Any = linecache.cache.get(obj.co_filename, ())
            if len(entry) == 4 and entry[1] is None:  # no modification time: it is not on disk
                self.sources[obj.co_filename] = entry
            return marshal.loads, (marshal.dumps(obj),)
        if isinstance(obj, types.ModuleType):
            self._goes_by_value(obj.__name__)
        elif isinstance(obj, type | types.FunctionType | _CACHED_FUNCTION):
            module = getattr(obj, "__module__", None)
            if isinstance(module, str) and self._goes_by_value(module):
                if (name := getattr(obj, "__qualname__", "")).isidentifier():
                    self.definitions.append((module, name, obj))
                if isinstance(obj, _CACHED_FUNCTION):
                    return _cached, (obj.__wrapped__, obj.cache_parameters())
        return super().reducer_override(obj)

    def dump_whole(self, value: Any) -> None:
        with _registry_lock:
            try:
                self.dump(value)
                self.dump((self.definitions[:], self.sources.copy()))
            finally:
                for module in self._registered:
                    cloudpickle.unregister_pickle_by_value(module)

    def _goes_by_value(self, name: str) -> bool:
        if name not in self._by_value:
            module = sys.modules.get(name)
            self._by_value[name] = name == SCRIPT_MODULE or (module is not None and _is_stray(module))
            is_new = self._by_value[name] and name not in cloudpickle.list_registry_pickle_by_value()
            if is_new and module is not None:
                cloudpickle.register_pickle_by_value(module)
                self._registered.append(module)
        return self._by_value[name]


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _is_stray(module: types.ModuleType) -> bool:
    """Whether it is Python code that was loaded by path, so that importing its name would miss it."""
    if not str(getattr(module, "__file__", None) or "").endswith(".py"):
        return False
    top = module.__name__.partition(".")[0]
    specs = (finder.find_spec(top, None) for finder in sys.meta_path if hasattr(finder, "find_spec"))
    return not any(specs)


class _Nowhere:
    def write(self, data: object) -> None:
        pass


def _dry_pickler() -> _Pickler:
    return _Pickler(_Nowhere(), buffer_callback=lambda buffer: None)


def _dump(task: Task, pickler: _Pickler) -> None:
    try:
        pickler.dump_whole(task)
    except Exception as error:
        raise DefinitionError(
            f"{_culprit(task)} can't be sent to another process ({type(error).__name__}: {error}). Make such "
            "objects in a function that the objective calls (functools.cache keeps one for each worker), "
            "or move the objective to a module that the workers can import"
        ) from error


def _culprit(task: Task) -> str:
    suspects: dict[str, Any] = {"a value in the space": task.space, "an example": task.examples}
    if isinstance(function := task.function, types.FunctionType):
        code = function.__code__
        used = {name: function.__globals__[name] for name in code.co_names if name in function.__globals__}
        used |= zip(code.co_freevars, function.__closure__ or (), strict=True)
        suspects |= {f"{name!r}, which the objective uses,": value for name, value in used.items()}
    for description, value in suspects.items():
        try:
            _dry_pickler().dump_whole(value)
        except Exception:
            return description
    return "the objective"
