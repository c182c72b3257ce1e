"""Where a value comes from, by the source alone.

A value is *fixed* if it is made only from literals and the command line, by operators, the user's own
functions and a few pure ones. Anything else may differ between two runs of one program: what the clock, the
environment, a file or a library gave, and working state, which is whatever a function changes in place.
"""

import ast
import contextlib
import importlib.util
from collections.abc import Iterator
from typing import NamedTuple

from .program import Module, Program
from .scopes import CONSTRUCTORS, Binding, Scope
from .syntax import Attribute, Definition, Function, Keys, defaults, entries, last_name, parameters, reference

CALL = "()"  # the key of a call's result
OPTION_PARSERS = ("parse_args", "parse_known_args")
_MAX_STEPS = 2000
_MAX_KEYS = 8
_PURE_BUILTINS = {
    *("abs", "all", "any", "bool", "bytes", "chr", "complex", "dict", "divmod", "enumerate", "float"),
    *("format", "int", "isinstance", "len", "list", "map", "max", "min", "ord", "pow", "range", "reversed"),
    *("round", "slice", "sorted", "str", "sum", "tuple", "zip"),
}
_PURE_IMPORTS = tuple(
    f"{name}."
    for name in (
        *("argparse", "attr", "attrs", "collections", "copy", "dataclasses", "enum", "functools"),
        *("json.dumps", "json.loads", "math", "numpy.arange", "numpy.array", "numpy.geomspace"),
        *("numpy.linspace", "numpy.logspace", "operator", "os.path.join", "string", "sys.argv"),
        *("textwrap", "types"),
    )
)


class Origin(NamedTuple):
    """The part, at ``keys``, of what ``node`` gives."""

    node: ast.AST
    scope: Scope
    module: Module
    keys: Keys = ()

    @property
    def inner(self) -> Scope:
        """The scope that a definition or a comprehension opens."""
        return self.scope.inner[self.node]

    @property
    def identity(self) -> object:
        """Names are made afresh, so they are told apart by their text."""
        return getattr(self.node, "id", self.node), *self[1:]

    def at(self, *keys: str | int) -> Origin:
        return self._replace(keys=(*self.keys, *keys))

    def beside(self, node: ast.AST) -> Origin:
        return Origin(node, self.scope, self.module)


class Variable(NamedTuple):
    name: str
    scope: Scope | None  # None for a global
    module: Module

    @classmethod
    def of(cls, name: str, scope: Scope, module: Module) -> Variable:
        owner = scope.owner(name)
        return cls(name, owner if owner.parent else None, module)

    @property
    def bindings(self) -> list[Binding]:
        return self.scope.bindings.get(self.name, []) if self.scope else self.module.bindings(self.name)

    def origin(self, keys: Keys = ()) -> Origin:
        return Origin(ast.Name(self.name), self.scope or _TOP, self.module, keys)


_TOP = Scope(ast.Module([], []), None)


class Tracer:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._sources: dict[object, list[Origin]] = {}
        self._is_fixed: dict[object, bool] = {}

    def sources(self, origin: Origin) -> list[Origin]:
        """One step back: what is assigned to a variable or passed for a parameter, and on what conditions."""
        if origin.identity not in self._sources:
            self._sources[origin.identity] = []  # modules may import each other's names in a circle
            self._sources[origin.identity] = self._find_sources(origin)
        return self._sources[origin.identity]

    def _find_sources(self, origin: Origin) -> list[Origin]:
        if isinstance(origin.node, ast.ClassDef):
            return list(self._members(origin))
        if not isinstance(origin.node, ast.Name):
            return [origin]
        variable = Variable.of(origin.node.id, origin.scope, origin.module)
        found = list(self._assigned(variable.bindings, origin))
        if not found:
            for star in self._assigned(origin.module.bindings("*"), origin._replace(keys=())):
                target = self.imported(star.at(variable.name, *origin.keys))
                found += self.sources(target) if target else ()
        return found

    def changes(self, variable: Variable, keys: Keys) -> Iterator[Origin]:
        """The calls of the user's functions that change it in place, as ``normalise(data)`` does."""
        for scope in [variable.scope] if variable.scope else variable.module.cells(variable.name):
            for effect in scope.effects:
                assert isinstance(effect.node, ast.Call)
                call = Origin(effect.node, scope, variable.module.as_of(scope))
                for callee in self._callees(call.beside(effect.node.func)):
                    if isinstance(callee.node, ast.FunctionDef) and any(
                        change.is_in_place and _overlap(change.keys, keys)
                        for key, node in _given(effect.node, parameters(callee.node)).items()
                        if getattr(node, "id", None) == variable.name
                        for change in callee.inner.bindings.get(str(key), ())
                    ):
                        yield call

    def imported(self, origin: Origin) -> Origin | None:
        """The variable, or else the whole module, of the user's own that an import leads to."""
        name, keys = import_path(origin)
        # What a function imports may be loaded by the second run but not by the first.
        is_live = origin.module.namespace is not None and origin.scope.function is None
        module = self._program.imported(name, is_live) if name else None
        while module and keys:
            is_defined = any(not is_import(binding.node) for binding in module.bindings(str(keys[0])))
            inner = None if is_defined else self._program.imported(f"{name}.{keys[0]}", is_live)
            if inner is None:
                return Variable(str(keys[0]), None, module).origin(keys[1:])
            module = inner
            name = f"{name}.{keys[0]}"
            keys = keys[1:]
        return Origin(_TOP.node, _TOP, module) if module else None

    def is_state(self, origin: Origin) -> bool:
        """Whether a function changes it. It may do so under another name, so the key alone decides too."""
        if any(not text.changing_keys.isdisjoint(origin.keys) for text in origin.module.texts):
            return True
        if not isinstance(origin.node, ast.Name):
            return False
        variable = Variable.of(origin.node.id, origin.scope, origin.module)
        return any(
            (
                binding.is_in_place
                or binding.scope.function is not (variable.scope and variable.scope.function)
            )
            and binding.scope.function is not None
            and _overlap(binding.keys, origin.keys)
            and not (binding.keys and getattr(binding.scope.node, "name", None) in CONSTRUCTORS)
            for binding in variable.bindings
        )

    def is_fixed(self, origin: Origin) -> bool:
        if origin.identity not in self._is_fixed:
            self._is_fixed[origin.identity] = self._trace(origin)
        return self._is_fixed[origin.identity]

    def _trace(self, origin: Origin) -> bool:
        seen = set()
        pending = [origin]
        while pending:
            origin = _rooted(pending.pop())
            if origin.identity in seen:
                continue
            seen.add(origin.identity)
            if len(seen) > _MAX_STEPS or len(origin.keys) > _MAX_KEYS or self.is_state(origin):
                return False
            inputs = self._inputs(origin)
            if inputs is None:
                return False
            pending += inputs
        return True

    def _inputs(self, origin: Origin) -> list[Origin] | None:
        """What it is made from. None if that is not in the program."""
        node = origin.node
        match node:
            case ast.Name(id=name):
                return self.sources(origin) or ([] if name in _PURE_BUILTINS else None)
            case ast.Import() | ast.ImportFrom():
                if target := self.imported(origin):
                    return [target]
                name, keys = import_path(origin)
                is_pure = ".".join([name, *map(str, keys), ""]).startswith(_PURE_IMPORTS)
                return [] if is_pure else None
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
                if origin.keys[:1] != (CALL,):
                    return []
                returns = origin.inner.returns
                return list(self._assigned(returns, origin._replace(keys=origin.keys[1:])))
            case ast.ClassDef():
                return [] if origin.keys in ((), (CALL,)) else self.sources(origin) or None
            case ast.Call(func=callee) if last_name(callee) in OPTION_PARSERS:
                return self.option_defaults(origin)
            case ast.Call(func=callee):
                arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
                return [origin.beside(callee).at(CALL, *origin.keys), *map(origin.beside, arguments)]
            case ast.List(elts=[]) | ast.Dict(keys=[]) | ast.Set() | ast.SetComp():
                return None  # it will be filled, or its order differs between processes
            case ast.ListComp() | ast.DictComp() | ast.GeneratorExp():
                origin = origin._replace(scope=origin.inner)
            case ast.IfExp(test=test, body=body, orelse=orelse):
                return [origin.beside(test), origin._replace(node=body), origin._replace(node=orelse)]
        return [origin.beside(child) for child in ast.iter_child_nodes(node)]

    def options(self, home: Module) -> set[str]:
        """The names of the command-line options."""
        modules = self._program.mentioning("argparse", home)
        return {name for module in modules for text in module.texts for name in text.options}

    def option_defaults(self, origin: Origin) -> list[Origin]:
        """Of the command-line option that the first key names."""
        name = next((key for key in origin.keys if isinstance(key, str)), None)
        if name is None:
            return []
        return [
            Origin(default.node, default.scope, module)
            for module in self._program.mentioning("default", origin.module)
            for text in [text for text in module.texts if name in text.options][-1:]  # a notebook's last
            for default in text.options[name]
        ]

    def _assigned(self, bindings: list[Binding], wanted: Origin) -> Iterator[Origin]:
        for binding in bindings:
            if not _overlap(binding.keys, wanted.keys):
                continue
            keys = wanted.keys[len(binding.keys) :] if binding.is_whole else ()
            module = wanted.module.as_of(binding.scope if isinstance(binding.node, ast.expr) else None)
            origin = Origin(binding.node, binding.scope, module, keys)
            if isinstance(binding.node, ast.arg):
                yield from self._passed(origin, binding.node.arg)
            else:
                yield _narrowed(origin)
                yield from map(origin.beside, binding.conditions)

    def _passed(self, origin: Origin, name: str) -> Iterator[Origin]:
        function = origin.scope.node
        around = origin.scope.parent
        assert isinstance(function, Function) and around is not None
        by_position = parameters(function)
        is_static = "staticmethod" in map(last_name, getattr(function, "decorator_list", ()))
        is_method = isinstance(around.node, ast.ClassDef) and bool(by_position) and not is_static
        if is_method and name == by_position[0]:
            yield Origin(around.node, around.parent or _TOP, origin.module, (CALL, *origin.keys))
            return
        callee = around if is_method and getattr(function, "name", "") == "__init__" else origin.scope
        yield from self._arguments(callee, by_position[is_method:], name, origin)
        if default := defaults(function).get(name):
            yield _narrowed(Origin(default, around, origin.module, origin.keys))
        if getattr(function, "decorator_list", None):
            yield from self.option_defaults(origin._replace(keys=(name,)))

    def _arguments(self, callee: Scope, by_position: list[str], name: str, wanted: Origin) -> list[Origin]:
        """What the program passes for a parameter. If a ``partial`` binds it, other calls don't matter."""
        found: dict[bool, list[Origin]] = {True: [], False: []}
        for call, module in self._calls(callee, wanted.module):
            assert isinstance(call.node, ast.Call)
            is_partial = last_name(call.node.func) == "partial"
            place = Origin(call.node, call.scope, module)
            given = _given(call.node, by_position, is_partial)
            spread = [keyword.value for keyword in call.node.keywords if keyword.arg is None]
            if name in given:
                passed = [place.beside(given[name]).at(*wanted.keys)]
            elif _is_variadic(callee.node, name):
                passed = [place.at(*wanted.keys)] if wanted.keys else _extras(place, by_position, is_partial)
            else:
                passed = [place.beside(node).at(name, *wanted.keys) for node in spread]
            if passed:
                found[is_partial] += [*map(_narrowed, passed), *map(place.beside, call.conditions)]
        return found[True] or found[False]

    def _calls(self, callee: Scope, home: Module, depth: int = 0) -> Iterator[tuple[Binding, Module]]:
        name = getattr(callee.node, "name", "<lambda>")
        is_nested = callee.parent is not None and isinstance(callee.parent.node, Function)
        for module in [home] if is_nested else self._program.mentioning(name, home):
            for text in [text for text in module.texts if name in text.calls][-1:]:  # a notebook's last
                for call in text.calls[name]:
                    subclass = call.scope.inner.get(call.node)
                    if subclass and "__init__" in subclass.names:
                        supers = text.calls.get("__init__", ())
                        yield from ((up, module) for up in supers if up.scope.parent is subclass)
                    elif subclass and depth < _MAX_KEYS and subclass is not callee:
                        yield from self._calls(subclass, module, depth + 1)
                    elif not subclass and self._may_call(call, module, callee, home):
                        yield call, module
        for text in home.texts:
            yield from ((call, home) for call in text.calls.get("cls", ()) if call.scope.parent is callee)

    def _may_call(self, call: Binding, module: Module, callee: Scope, home: Module) -> bool:
        assert isinstance(call.node, ast.Call) and callee.parent is not None
        func = call.node.args[0] if last_name(call.node.func) == "partial" else call.node.func
        if isinstance(callee.parent.node, ast.ClassDef):
            return isinstance(func, ast.Attribute)
        # By name, as a notebook's cell is read both for its functions and as history.
        found = self._callees(Origin(func, call.scope, module))
        return any(source.module is home and source.inner.name == callee.name for source in found)

    def _callees(self, func: Origin) -> list[Origin]:
        target: Origin | None = _rooted(func)
        for _ in range(_MAX_KEYS):
            if target is None or not isinstance(target.node, ast.Name):
                break
            sources = self.sources(target)
            imports = [source for source in sources if is_import(source.node)]
            if not imports:
                return [source for source in sources if isinstance(source.node, Definition)]
            target = self.imported(imports[0])
        return []

    def _members(self, origin: Origin) -> Iterator[Origin]:
        """What a class, or its instance, has for an attribute."""
        body = origin.inner
        is_instance = origin.keys[:1] == (CALL,)
        keys = origin.keys[is_instance:]
        if not keys:
            return
        assert isinstance(origin.node, ast.ClassDef)
        name = str(keys[0])
        yield from self._assigned(body.bindings.get(name, []), origin._replace(keys=keys[1:]))
        # An instance is held by each method's first parameter, and by what a new one is assigned to.
        methods = [node for node in origin.node.body if isinstance(node, Function) and parameters(node)]
        holders = [(body.inner[method].bindings[parameters(method)[0]], origin.module) for method in methods]
        for call, module in self._calls(body, origin.module):
            variables = call.scope.bindings.values()
            holders += [(one, module) for one in variables if any(made.node is call.node for made in one)]
        for bindings, module in holders:
            stores = [store for store in bindings if store.keys[:1] == (name,)]
            yield from self._assigned(stores, origin._replace(module=module, keys=keys))
        fields = [last_name(line.target) or "" for line in origin.node.body if type(line) is ast.AnnAssign]
        if name in fields:
            yield from self._arguments(body, fields, name, origin._replace(keys=keys[1:]))


def _given(call: ast.Call, by_position: list[str], skipped: int = 0) -> dict[str | int, ast.expr]:
    return {**dict(zip(by_position, call.args[skipped:], strict=False)), **entries(call)}


def _narrowed(origin: Origin) -> Origin:
    """``{"a": x, "b": y}`` at ``("a",)`` is ``x``."""
    while origin.keys and (entry := entries(origin.node).get(origin.keys[0])):
        origin = origin._replace(node=entry, keys=origin.keys[1:])
    return origin


def _rooted(origin: Origin) -> Origin:
    """``f(x).b`` is ``f(x)`` at ``("b",)``."""
    origin = _narrowed(origin)
    if not isinstance(origin.node, ast.expr):
        return origin
    root, keys, _ = reference(origin.node)
    return origin if root is origin.node else _rooted(origin._replace(node=root, keys=(*keys, *origin.keys)))


def import_path(origin: Origin) -> tuple[str, Keys]:
    """The module's full name, and the keys within it."""
    match origin.node:
        case ast.Import(names=[alias]):
            return alias.name, origin.keys
        case ast.ImportFrom(module=module, names=[alias], level=level):
            with contextlib.suppress(ImportError):
                name = importlib.util.resolve_name("." * level + (module or ""), origin.module.package)
                return name, origin.keys if alias.name == "*" else (alias.name, *origin.keys)
    return "", ()


def _extras(call: Origin, by_position: list[str], is_partial: bool) -> list[Origin]:
    assert isinstance(call.node, ast.Call)
    keywords = [keyword.value for keyword in call.node.keywords if keyword.arg not in by_position]
    return [call.beside(node) for node in (*call.node.args[is_partial + len(by_position) :], *keywords)]


def _is_variadic(function: ast.AST, name: str) -> bool:
    stars = (function.args.vararg, function.args.kwarg) if isinstance(function, Function) else ()
    return any(star is not None and star.arg == name for star in stars)


def is_import(node: ast.AST) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom)


def _overlap(changed: Keys, read: Keys) -> bool:
    pairs = zip(changed, read, strict=False)
    return all(one == other or type(other) is Attribute is not type(one) for one, other in pairs)
