"""What is sent to another process: the objective, and a trial's state folder.

Code that the process couldn't import travels with the objective.
"""

import contextlib
import functools
import io
import linecache
import marshal
import os
import pickle
import sys
import threading
import types
import zipfile
from annotationlib import Format, get_annotations
from pathlib import Path
from typing import Any, NoReturn

import cloudpickle

from .._calls.objective import BoundObjective
from .._util.errors import DefinitionError
from .._util.literals import SCRIPT_MODULE

_CACHED_FUNCTION = type(functools.cache(len))
_installed: set[tuple[str, str]] = set()
_registry_lock = threading.RLock()  # cloudpickle's list of modules to send by value is global


def pack(objective: BoundObjective) -> bytes:
    file = io.BytesIO()
    _dump(objective, _Pickler(file))
    return file.getvalue()


def check_packable(objective: BoundObjective) -> None:
    _dump(objective, _dry_pickler())


def unpack(payload: bytes) -> BoundObjective:
    unpickler = pickle.Unpickler(io.BytesIO(payload))
    objective: BoundObjective = unpickler.load()
    definitions, sources = unpickler.load()
    # Plain pickle finds a class by name, so this lets the objective save a model of the script's own class.
    for module, name, definition in definitions:
        names = vars(sys.modules.setdefault(module, types.ModuleType(module)))
        # A pool's worker may have run the script itself, and its functions stay.
        if isinstance(definition, type) or name not in names or (module, name) in _installed:
            names[name] = definition
            _installed.add((module, name))
    linecache.cache.update(sources)
    return objective


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: Any, **options: Any) -> None:
        super().__init__(file, protocol=5, **options)
        self.definitions: list[tuple[str, str, Any]] = []
        self.sources: dict[str, Any] = {}  # of notebook cells, for tracebacks
        self.functions: list[types.FunctionType] = []
        self._registered: list[types.ModuleType] = []
        self._by_value = {"__main__": True}

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, types.CodeType):  # cloudpickle drops the file name, which tracebacks need
            entry: Any = linecache.cache.get(obj.co_filename, ())
            if len(entry) == 4 and entry[1] is None:  # no modification time: it is not on disk
                self.sources[obj.co_filename] = entry
            return marshal.loads, (marshal.dumps(obj),)
        # From Python 3.15, classes share these two, which cloudpickle would look for on `object`.
        if isinstance(obj, types.GetSetDescriptorType) and obj in vars(_Nowhere).values():
            return _shared_descriptor, (obj.__name__,)
        if isinstance(obj, types.ModuleType):
            self._goes_by_value(obj.__name__)
        elif isinstance(obj, type | types.FunctionType | _CACHED_FUNCTION):
            module = getattr(obj, "__module__", None)
            if isinstance(module, str) and self._goes_by_value(module):
                if (name := getattr(obj, "__qualname__", "")).isidentifier():
                    self.definitions.append((module, name, obj))
                if isinstance(obj, _CACHED_FUNCTION):
                    return _cached, (obj.__wrapped__, obj.cache_parameters())
        try:
            reduced = super().reducer_override(obj)
        except NameError:
            reduced = super().reducer_override(_with_annotations_as_text(obj))
        if reduced is not NotImplemented and isinstance(obj, types.FunctionType):
            self.functions.append(obj)
        return reduced

    def dump_with_definitions(self, value: Any) -> None:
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
            self._by_value[name] = name == SCRIPT_MODULE or (
                module is not None and _was_loaded_by_path(module)
            )
            is_new = self._by_value[name] and name not in cloudpickle.list_registry_pickle_by_value()
            if is_new and module is not None:
                cloudpickle.register_pickle_by_value(module)
                self._registered.append(module)
        return self._by_value[name]


def _with_annotations_as_text(function: types.FunctionType) -> types.FunctionType:
    """cloudpickle evaluates them, though they may name what is imported only for a type checker."""
    parts = function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    twin = types.FunctionType(*parts, function.__kwdefaults__)
    for name in ("__module__", "__name__", "__qualname__", "__doc__", "__dict__"):
        setattr(twin, name, getattr(function, name))
    twin.__annotations__ = get_annotations(function, format=Format.STRING)
    return twin


def _shared_descriptor(name: str) -> Any:
    return vars(_Nowhere)[name]


def _codes(outer: types.CodeType) -> list[types.CodeType]:
    """A function's code, and that of its comprehensions and inner functions."""
    codes = [outer]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]
    return codes


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _was_loaded_by_path(module: types.ModuleType) -> bool:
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


def _dump(objective: BoundObjective, pickler: _Pickler) -> None:
    try:
        pickler.dump_with_definitions(objective)
    except Exception as error:
        raise DefinitionError(
            f"{_culprit(objective, pickler.functions)} can't be sent to another process "
            f"({type(error).__name__}: {error}). Make a client, a connection or the like in a function that "
            "the objective calls, under @functools.cache so that each worker makes one; or move it and the "
            "objective to a module that the workers can import; or leave executor out"
        ) from error


def _culprit(objective: BoundObjective, functions: list[types.FunctionType]) -> str:
    """``functions`` are those that pickling reached. The last is the nearest to what stopped it."""
    suspects: list[tuple[str, Any]] = []
    for function in reversed(functions):
        user = "the objective" if function is objective.function else f"{function.__qualname__}()"
        suspects += [(f"{name!r}, which {user} uses,", value) for name, value in _used_by(function).items()]
    if isinstance(objective.function, functools.partial):
        suspects += [
            (f"the objective's argument {n!r}", value) for n, value in objective.function.keywords.items()
        ]
    suspects += [
        ("a value in the space", objective.space),
        ("an example", objective.dataset and objective.dataset.examples),
    ]
    return next(
        (
            told
            for told, value in suspects
            if not isinstance(value, types.FunctionType) and not _can_send(value)
        ),
        "the objective",
    )


def _used_by(function: types.FunctionType) -> dict[str, Any]:
    codes = _codes(function.__code__)
    names = function.__globals__
    used = {name: names[name] for code in codes for name in code.co_names if name in names}
    for name, cell in zip(codes[0].co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it is not assigned yet
            used[name] = cell.cell_contents
    return used


def _can_send(value: Any) -> bool:
    try:
        _dry_pickler().dump_with_definitions(value)
    except Exception:
        return False
    return True


def zipped(folder: Path) -> bytes:
    """Links are followed, since their targets stay behind."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        for parent, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
            for path in (Path(parent, name) for name in folders + files):
                if path.is_file() or path.is_dir():
                    archive.write(path, path.relative_to(folder))
    return file.getvalue()


def unzip(data: bytes, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.infolist():
            path = archive.extract(member, folder)
            if executable := member.external_attr >> 16 & 0o111:  # zipfile stores modes, but restores none
                os.chmod(path, os.stat(path).st_mode | executable)


def _raise(error: OSError) -> NoReturn:
    raise error
