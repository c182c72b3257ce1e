"""The user's own modules, and the text of the code that is running.

A module is the user's own unless it is in the standard library, in site-packages or in halve.
"""

import ast
import functools
import importlib.util
import linecache
import os
import re
import sys
import tokenize
import types
import warnings
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from attrs import Factory, define

from .scopes import Binding, Scope, Text, parsed
from .syntax import Function, digest, spelled

_LIBRARY_ROOTS = tuple(
    os.path.realpath(folder) + os.sep for folder in (Path(os.__file__).parent, Path(__file__).parents[2])
)
_MAGIC = re.compile(r"get_ipython\(\)\.run_\w+_magic(\('(?:time|capture|prun)', ['\"].*['\"]\))$", re.M)
# By the id of a code object. The text in which it was first found stays right when its file is edited.
_found: dict[int, tuple[Text, Scope]] = {}


@define(eq=False)
class Module:
    """A notebook is one module, with a text for each cell."""

    texts: list[Text]
    label: str
    package: str
    namespace: Mapping[str, Any] | None  # None if only its source is to be read
    _views: dict[int, Module] = Factory(dict)

    def bindings(self, name: str) -> list[Binding]:
        return [binding for cell in self.cells(name) for binding in cell.bindings.get(name, ())]

    def cells(self, name: str) -> list[Scope]:
        """A cell that assigns a name afresh replaces what earlier cells did with it."""
        cells = [text.module for text in self.texts]
        fresh = [n for n, cell in enumerate(cells) if _replaces(cell, name)]
        return cells[max(fresh, default=0) :]

    def as_of(self, cell: Scope | None) -> Module:
        """A notebook as it was when the cell ran, by source alone, as later cells may reuse its names."""
        now = self._views.setdefault(0, self)
        end = next((n for n, text in enumerate(now.texts, 1) if n > 1 and text.module is cell), 0)
        return self._views.setdefault(end, Module(now.texts[:end], self.label, "", None, self._views))


class Program:
    def __init__(self) -> None:
        self._modules: dict[int | str, Module] = {}
        self._sources: dict[str, str] = {}
        self._mentioning: dict[str, list[Module]] = {}

    def locate(self, function: types.FunctionType) -> tuple[Module, Scope] | None:
        """None if its source is not to be had."""
        code = function.__code__
        if id(code) not in _found:
            text = self._text(code.co_filename)
            scope = _scope_of(code, text) if text else None
            if text is None or scope is None:
                return None
            _found[id(code)] = text, scope
            weakref.finalize(code, _found.pop, id(code), None)
        text, scope = _found[id(code)]
        return self.module(function.__globals__, text), scope

    def module(self, namespace: Mapping[str, Any], text: Text | None = None) -> Module:
        if id(namespace) not in self._modules:
            file = namespace.get("__file__")
            if _is_notebook(namespace):
                texts = list(_cells(namespace))
                label = "the notebook"
            else:
                file = text.filename if text else file or "<string>"
                texts = [text or self._text(file)]
                label = os.path.basename(file)
            package = namespace.get("__package__") or ""
            self._modules[id(namespace)] = Module(list(filter(None, texts)), label, package, namespace)
        return self._modules[id(namespace)]

    def imported(self, name: str, is_live: bool) -> Module | None:
        """The user's module of this name, which need not have been imported yet."""
        path = _path_of(name)
        if path is None or not is_own_file(path):
            return None
        if is_live and name in sys.modules:
            return self.module(_namespace(sys.modules[name]))
        if name not in self._modules:
            text = self._text(path)
            is_package = os.path.isdir(path) or path.endswith("__init__.py")
            package = name if is_package else name.rpartition(".")[0]
            self._modules[name] = Module([text] if text else [], os.path.basename(path), package, None)
        return self._modules[name]

    def mentioning(self, word: str, home: Module) -> list[Module]:
        """``home``, and the other loaded modules in whose text the word may be."""
        if word not in self._mentioning:
            self._mentioning[word] = [
                self.module(namespace)
                for namespace in self._loaded
                if _is_notebook(namespace) or word in self._source(namespace.get("__file__") or "<string>")
            ]
        return list(dict.fromkeys([home, *self._mentioning[word]])) if home.namespace is not None else [home]

    def digest(self) -> str:
        """Of every letter of the program, as far as it is loaded or was read."""
        for namespace in self._loaded:
            self._source(namespace.get("__file__") or "<string>")
        cells = [text.source for module in self._modules.values() for text in module.texts]
        return digest(sorted({*self._sources.values(), *cells}))

    @functools.cached_property
    def _loaded(self) -> list[Mapping[str, Any]]:
        namespaces = (_namespace(module) for module in list(sys.modules.values()))
        return [namespace for namespace in namespaces if is_own_namespace(namespace)]

    def _text(self, filename: str) -> Text | None:
        source = self._source(filename)
        return parsed(source, filename) if source else None

    def _source(self, filename: str) -> str:
        if filename not in self._sources:
            self._sources[filename] = _read(filename)
        return self._sources[filename]


def is_own(value: types.FunctionType | type) -> bool:
    if isinstance(value, type):
        return is_own_namespace(namespace_of(value))
    filename = value.__code__.co_filename
    if filename.startswith("<"):  # also what a library generates, as for a dataclass
        return "__file__" not in value.__globals__ or is_own_namespace(value.__globals__)
    return is_own_file(filename)


def namespace_of(kind: type) -> Mapping[str, Any]:
    for member in vars(kind).values():
        if type(member) is types.FunctionType and member.__globals__.get("__name__") == kind.__module__:
            return member.__globals__  # its module need not be in sys.modules
    return _namespace(sys.modules.get(kind.__module__))


def is_own_namespace(namespace: Mapping[str, Any]) -> bool:
    file = namespace.get("__file__")
    return is_own_file(file) if isinstance(file, str) else namespace.get("__name__") == "__main__"


@functools.cache
def is_own_file(path: str) -> bool:
    if "site-packages" in path or "dist-packages" in path or path.startswith(_LIBRARY_ROOTS):
        return False
    return not os.path.realpath(path).startswith(_LIBRARY_ROOTS)


def compiled_digest(code: types.CodeType) -> str:
    """For one version of Python only."""
    words = [code.co_code.hex(), *code.co_names, *code.co_freevars]
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            words.append(compiled_digest(constant))
        else:
            words += sorted(map(spelled, constant if type(constant) is frozenset else [constant]))
    return digest(words)


def codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes_in(constant)


def _namespace(module: object) -> Mapping[str, Any]:
    """A lazy module would load itself if it were asked."""
    if not issubclass(type(module), types.ModuleType):
        return {}
    namespace: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return namespace


def _is_notebook(namespace: Mapping[str, Any]) -> bool:
    return "get_ipython" in namespace and type(namespace.get("In")) is list


def _cells(namespace: Mapping[str, Any]) -> Iterator[Text | None]:
    """As far as each ran, and with the code that a magic such as ``%time`` ran for it."""
    shell = getattr(namespace["get_ipython"], "__self__", None)
    errors = getattr(getattr(shell, "history_manager", None), "exceptions", {})
    for number, cell in enumerate(namespace["In"]):
        failed = re.search(rf"In\[{number}\]\S*, line (\d+)", str(errors.get(number)))
        end = int(failed[1]) - 1 if failed and "run_cell_magic" not in cell else None  # that is one line
        ran = "\n".join(cell.split("\n")[:end])
        yield parsed(_unwrapped(ran, shell), "<cell>") or parsed(_unwrapped(cell, shell), "<cell>")


def _unwrapped(cell: str, shell: Any) -> str:
    def code(magic: re.Match[str]) -> str:
        # The shell's own ``transform_cell`` may look at the user's objects.
        inner = shell.input_transformer_manager.transform_cell(ast.literal_eval(magic[1])[-1])
        return _unwrapped(inner, shell)

    return _MAGIC.sub(code, cell) if shell else cell


def _replaces(cell: Scope, name: str) -> bool:
    """Whether it assigns the name, and not from its old value."""
    made = [new.node for new in cell.bindings.get(name, ()) if new.scope is cell and not new.is_in_place]
    parts = (ast.walk(node) if isinstance(node, ast.expr) else () for node in made)
    return name != "*" and any(all(getattr(node, "id", None) != name for node in part) for part in parts)


def _read(filename: str) -> str:
    if filename == "<string>":  # `python -c`
        return sys.orig_argv[-len(sys.argv)] if sys.argv[:1] == ["-c"] else ""
    if filename.endswith((".so", ".pyd")):
        return ""
    try:
        with tokenize.open(filename) as file:
            return file.read()
    except OSError, SyntaxError, ValueError:
        return "".join(linecache.getlines(filename))  # a notebook's cell


def _path_of(name: str) -> str | None:
    """A module's file, or a namespace package's folder. Asking for a dotted name would import its parents."""
    if isinstance(file := _namespace(sys.modules.get(name)).get("__file__"), str):
        return file
    top, *rest = name.split(".")
    try:
        spec = None if top in sys.stdlib_module_names else importlib.util.find_spec(top)
    except ImportError, ValueError:
        return None
    if spec is None:
        return None
    if spec.has_location and not rest:
        return spec.origin
    for folder in spec.submodule_search_locations or ():
        stem = os.path.join(folder, *rest)
        for path in (os.path.join(stem, "__init__.py"), f"{stem}.py", stem):
            if os.path.exists(path):
                return path
    return None


def _scope_of(code: types.CodeType, text: Text) -> Scope | None:
    """A file may have been edited since it was loaded, so it must still compile to this code."""
    if not (os.path.exists(text.filename) or text.filename == "<string>"):
        return _scope_at(code, text)
    twins = [twin for twin in _compiled(text) if twin.co_qualname == code.co_qualname]
    twins = [twin for twin in twins if compiled_digest(twin) == compiled_digest(code)]
    if twins:
        return _scope_at(code if code in twins else twins[0], text)
    scope = _scope_at(code, text)
    is_rewritten = scope and any(isinstance(node, ast.Assert) for node in ast.walk(scope.node))  # by pytest
    return scope if is_rewritten else None


@functools.lru_cache(64)
def _compiled(text: Text) -> list[types.CodeType]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(codes_in(compile(text.source, text.filename, "exec", dont_inherit=True)))
    except SyntaxError, RecursionError:
        return []


def _scope_at(code: types.CodeType, text: Text) -> Scope | None:
    """Lambdas on one line are told apart by their columns."""
    places = [(line, column) for line, _, column, end in code.co_positions() if line and column and end]

    def coverage(node: Function) -> tuple[int, int]:
        body = node.body if isinstance(node, ast.Lambda) else node
        start = body.lineno, body.col_offset
        end = body.end_lineno or 0, body.end_col_offset or 0
        return sum(start <= place < end for place in places), node.col_offset

    found = [
        node
        for node in text.scopes
        if isinstance(node, Function)
        and getattr(node, "name", "<lambda>") == code.co_name
        and code.co_firstlineno == min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
    ]
    return text.scopes[max(found, key=coverage)] if found else None
