"""Walks from a function to everything of the user's own that it uses.

A variable counts by its value if that is plain and fixed, and otherwise by the source of what is assigned
to it. A class counts whole. Of an object, the attributes count that the code reached so far mentions.
"""

import ast
import contextlib
import functools
import sys
import types
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from attrs import Factory, define

from .._util.signatures import signature_of
from . import live, syntax
from .live import MISSING, is_a
from .origins import CALL, OPTION_PARSERS, Origin, Tracer, Variable, import_path, is_import
from .program import Program, codes_in, compiled_digest, is_own, namespace_of
from .record import Part, Source
from .scopes import CONSTRUCTORS, SEED, Scope, is_outside_scope
from .surroundings import Body, plain_content, surroundings
from .syntax import Definition, Function, Keys, digest, is_api_key, last_name, reference, source_digest

_MAX_STEPS = 100_000
_MAX_DEPTH = 6

Bound = Mapping[Variable, Any]  # the values of a function's free variables and bound parameters


def read_source(roots: Iterable[tuple[str, Any]], arrays: list[Any] | None = None) -> Source:
    """``roots`` are functions, classes or objects, with the names that a message should give them.

    ``arrays`` is filled with the arrays and data frames that they read, whose contents are not looked at.
    """
    return _Reader([] if arrays is None else arrays).read(roots)


def read_exactly(roots: Iterable[tuple[str, Any]]) -> dict[str, str]:
    """Digests by name, with every plain value wherever it came from, and with what will be read on a call."""
    reader = _Reader([])
    found = {}
    for name, part in reader.read(roots).parts.items():
        settings = dict.fromkeys(reader.settings[name])
        if pieces := list(filter(None, (part.code, part.compiled, part.fixed, *settings))):
            found[name] = digest(pieces)
    for name, value in reader.holders:
        if (content := plain_content(value)) is not None:
            found[name] = digest([found.get(name, ""), content])
    return found | surroundings(reader.bodies)


@define
class _Found:
    file: str = ""
    code: set[str] = Factory(set)
    compiled: set[str] = Factory(set)
    fixed: list[str] = Factory(list)
    other: list[str] = Factory(list)
    is_given: bool = False
    is_switch: bool = False

    def part(self) -> Part:
        # How often a value is reached depends on whether equal values are one object.
        groups = sorted(self.code), sorted(self.compiled), *map(dict.fromkeys, (self.fixed, self.other))
        code, compiled, fixed, other = (digest(group) if group else None for group in groups)
        return Part(self.file, code, compiled, fixed, other, self.is_given, self.is_switch)


class _Value(NamedTuple):
    value: Any
    name: str
    file: str = ""
    origin: Origin | None = None  # None where the source doesn't tell
    key: object = None  # the variable, attribute or item that holds it
    is_state: bool = False  # then only the source of the functions in it counts
    depth: int = 0

    def inner(self, key: Any, value: Any, name: str | None = None) -> _Value:
        origin = self.origin.at(key) if self.origin and isinstance(key, str | int) else self.origin
        return _Value(value, name or self.name, self.file, origin, key, self.is_state, self.depth + 1)

    def holding(self, value: Any) -> _Value:
        return self._replace(value=value, origin=None, depth=self.depth + 1)


class _Reader:
    def __init__(self, arrays: list[Any]) -> None:
        self._arrays = arrays
        # The `other` values that are no working state.
        self.settings: dict[str, list[str]] = defaultdict(list)
        self.bodies: list[Body] = []
        self.holders: list[tuple[str, Any]] = []  # libraries' objects, by name
        self._program = Program()
        self._definitions = functools.partial(class_definitions, program=self._program)
        self._tracer = Tracer(self._program)
        self._found: dict[str, _Found] = defaultdict(_Found)
        self._pending: deque[Callable[[], object]] = deque()
        self._last: deque[Callable[[], object]] = deque()  # steps that depend on what all the others find
        self._seen: dict[object, object] = {}  # holding an object keeps its id
        self._mentioned: set[object] = set()
        self._unmentioned: dict[object, list[Callable[[], object]]] = defaultdict(list)
        self._copied: set[object] = set()  # options that a record holds: they count there, if read
        self._looked_up: set[object] = set()  # the keys of the plain values that were found

    def read(self, roots: Iterable[tuple[str, Any]]) -> Source:
        for name, root in roots:
            self._found[name].fixed.append(_identity(root))
            self._later(self._value, _Value(root, name))
        for _ in range(_MAX_STEPS):
            if not (steps := self._pending or self._last):
                break
            steps.popleft()()
        parts = {name: found.part() for name, found in self._found.items()}
        # Code with no source is in no file.
        program = digest([self._program.digest(), *sorted(part.compiled or "" for part in parts.values())])
        source = Source(parts, program, digest(sys.argv[1:]))
        source.note_as_read()
        return source

    def _later(self, step: Callable[..., object], *arguments: Any) -> None:
        self._pending.append(functools.partial(step, *arguments))

    def _is_new(self, key: object, holder: object = None) -> bool:
        is_new = key not in self._seen
        self._seen.setdefault(key, holder)
        return is_new

    def _entry(self, name: str, file: str) -> _Found:
        found = self._found[name]
        found.file = file or found.file
        return found

    # From source to the variables that it reads.

    def _code(self, origin: Origin, name: str, bound: Bound) -> None:
        node = origin.node
        self._entry(name, origin.module.label).code.add(source_digest(node))
        if not self._is_new((origin, id(bound) if bound else None), bound):
            return
        if isinstance(node, ast.Call) and last_name(node.func) in OPTION_PARSERS:
            for default in self._tracer.option_defaults(origin):
                self._code(default, name, bound)
            return
        file = (origin.module.namespace or {}).get("__file__")
        body = Body(node, Path(file if type(file) is str else "").parent, {})
        if isinstance(node, Definition | ast.Lambda):
            self.bodies.append(body)
        for read, is_spread in self._reads(origin):
            assert isinstance(read.node, ast.Name)
            variable = Variable.of(read.node.id, read.scope, read.module)
            body.values[read.node] = live.look_up(_held_by(variable, bound), read.keys)[0]
            if variable in bound or not _is_within(variable.scope, node):
                self._later(self._variable, variable, read.keys, bound, is_spread)
                continue
            for binding in variable.bindings:
                if is_import(binding.node):
                    self._import(Origin(binding.node, binding.scope, read.module, read.keys))

    def _reads(self, origin: Origin) -> Iterator[tuple[Origin, bool]]:
        """Each name with its keys, and whether it is spread with ``**``."""
        pending = [(origin, False)]
        while pending:
            here, is_spread = pending.pop()
            node = here.node
            match node:
                case ast.Constant(str() as word):
                    self._mention(word)
                case ast.Call(func=ast.Name("globals")):
                    self._later(self._module, here)
                case ast.Call(func=callee) if last_name(callee) in OPTION_PARSERS:
                    for option in sorted(self._tracer.options(here.module)):
                        step = functools.partial(self._parsed, here._replace(keys=(option,)))
                        self._when_mentioned(option, self._last.append, step)
                # Any call may draw from a global generator. A notebook's later cells may seed it again.
                case ast.Call() if here.module.namespace is None or len(here.module.texts) == 1:
                    self._variable(Variable.of(SEED, here.scope, here.module), (), {})
            if isinstance(node, ast.Name):
                yield here, is_spread
                continue
            if isinstance(node, ast.expr) and (found := reference(node)).root is not node:
                is_store = isinstance(getattr(node, "ctx", None), ast.Store)
                for key in found.keys[: -1 if is_store else None]:
                    self._mention(key)
                pending.append(
                    (Origin(found.root, here.scope, here.module, (*found.keys, *here.keys)), is_spread)
                )
                pending += ((here.beside(default), False) for default in found.fallbacks)
                continue
            is_spread |= isinstance(node, ast.keyword) and node.arg is None and not self._copied
            inner = here.scope.inner.get(node, here.scope)
            skipped = {getattr(node, "returns", None), *self._copies(here)}
            for child in reversed(list(syntax.children(node))):
                if child not in skipped and not isinstance(node, ast.arg):
                    scope = here.scope if is_outside_scope(child, node) else inner
                    pending.append((Origin(child, scope, here.module), is_spread))

    def _copies(self, parent: Origin) -> Iterator[ast.AST]:
        """What is not read: a dict's keys, and an option that is only stored under its own name."""
        is_kept = isinstance(parent.node, ast.Assign) and parent.scope.name.endswith(CONSTRUCTORS)
        for key, name, value in syntax.stores(parent.node):
            yield key
            is_given = is_kept and last_name(reference(value).root) in parent.scope.names
            if name == last_name(value) and (name in self._copied or is_given):
                yield value

    def _mention(self, word: object) -> None:
        self._mentioned.add(word)
        self._pending += self._unmentioned.pop(word, ())

    def _variable(self, variable: Variable, keys: Keys, bound: Bound, is_spread: bool = False) -> None:
        whole = _held_by(variable, bound)
        origin = variable.origin(keys)
        sources = self._tracer.sources(origin)
        is_unknown = whole is MISSING and not sources
        if is_unknown and keys and keys[-1] in self._tracer.options(variable.module):
            self._option(f"--{keys[-1]}", "", keys[-1], [])  # a parameter whose callers are not known
        if is_unknown or not self._is_new((variable, keys, id(whole), is_spread), whole):
            return
        name = f"{variable.scope.name}.{variable.name}".lstrip(".") if variable.scope else variable.name
        name = name.replace(".__init__.", ".")
        file = variable.module.label
        found = self._entry(name, file)
        value, reached = live.look_up(whole, keys)
        is_state = self._tracer.is_state(origin)
        key = (variable.name, *reached)[-1]
        item = _Value(value, name + _path(whole, reached), file, variable.origin(reached), key, is_state)
        if value is not MISSING:
            self._value(item, is_spread)
        if live.holds_api_key(key, value):
            return
        is_counted = self._is_counted(item)
        options = set() if is_counted else self._options_in(whole, origin) | self._options_in(value, origin)
        if not (is_counted or live.is_scalar(whole)):
            sources = [*sources, *self._tracer.changes(variable, keys)]
        is_literal = len(sources) == 1 and isinstance(sources[0].node, ast.Constant) and whole is value
        if keys[len(reached) :] and not live.is_scalar(value):
            self._option(name + _path(MISSING, keys), file, keys[-1], sources)
        for source in sources:
            if is_import(source.node):
                found.code.add(source_digest(source.node))
                self._import(source)
            elif isinstance(source.node, Definition) and self._is_loaded(value, source):
                self._entry(source.inner.name, file).code.add(source_digest(source.node))
            elif isinstance(source.node, Definition):
                self._definition(source, bound)
            elif options:
                self._last.append(functools.partial(self._settings, options, source, name, bound))
            elif not is_counted or (is_literal and variable.scope is None):
                self._code(source, name, bound)

    def _options_in(self, value: Any, origin: Origin | None) -> set[str]:
        """The command-line options that a dict, a namespace or an instance of the user's holds."""
        is_record = is_a(value, dict) or is_own(type(value)) or type(value).__name__.endswith("Namespace")
        options = self._tracer.options(origin.module) if origin and is_record else set()
        return options and options & live.members(value).keys()

    def _settings(self, options: set[str], source: Origin, name: str, bound: Bound) -> None:
        """It comes last, as what is left to read by then only makes the settings."""
        self._copied |= options
        if last_name(source.node) not in options:
            self._code(source, name, bound)

    def _parsed(self, option: Origin) -> None:
        """Where the objective parses the command line itself, no variable holds the value."""
        if (key := option.keys[0]) not in self._looked_up and not is_api_key(key, ""):
            self._code(option, f"--{key}", {})
            self._option(f"--{key}", "", key, [])

    def _option(self, name: str, file: str, key: object, sources: list[Origin]) -> None:
        """For a value that can't be looked up, as in a Hydra config, the command line stands in."""
        words = live.option(key)
        is_code = any(isinstance(source.node, ast.Import | ast.ImportFrom | Definition) for source in sources)
        if words is not None and not is_code and not is_api_key(key, "".join(words)):
            found = self._entry(name, file)
            found.other.append(digest(words))
            self.settings[name].append(digest(words))
            found.is_given = True

    def _import(self, origin: Origin) -> None:
        target = self._tracer.imported(origin)
        if target is not None and isinstance(target.node, ast.Name):
            self._later(self._variable, Variable(target.node.id, None, target.module), target.keys, {})
        elif target is not None:
            self._later(self._module, target)
        match import_path(origin):
            case "sys", ("argv", int(place), *_) if place:
                self._entry(f"sys.argv[{place}]", "").fixed.append(digest(sys.argv[place : place + 1]))

    def _module(self, origin: Origin) -> None:
        """Any of its definitions may be looked up by a name that is made at run time."""
        for text in origin.module.texts:
            for node in text.module.inner:
                if isinstance(node, Definition) and not syntax.makes_sweep(node):
                    self._later(self._variable, Variable(node.name, None, origin.module), (), {})

    def _definition(self, origin: Origin, bound: Bound) -> None:
        self._code(origin._replace(keys=()), origin.inner.name, bound)

    def _is_loaded(self, value: Any, definition: Origin) -> bool:
        """Then it is read from the value, which also tells what it closes over."""
        if is_a(value, type):
            return any(found.inner.name == definition.inner.name for found in self._definitions(value))
        located = self._program.locate(value) if is_a(value, types.FunctionType) and is_own(value) else None
        return located is not None and located[1].name == definition.inner.name

    # From values to the source of the functions and classes in them.

    def _is_fixed(self, item: _Value) -> bool:
        return item.origin is not None and not item.is_state and self._tracer.is_fixed(item.origin)

    def _is_counted(self, item: _Value) -> bool:
        """Whether its value says all, so that its source doesn't matter."""
        return live.is_scalar(item.value) and self._is_fixed(item)

    def _value(self, item: _Value, is_spread: bool = False) -> None:
        value = item.value
        if item.origin is not None and self._tracer.is_state(item.origin):
            item = item._replace(is_state=True)
        if item.origin and isinstance(item.origin.node, ast.ClassDef) and len(item.origin.keys) == 2:
            self._entry(item.name, item.origin.module.label)
            if not (self._is_counted(item) or live.holds_api_key(item.key, value)):
                for source in self._tracer.sources(item.origin):  # what its constructor made it from
                    self._code(source, item.name, {})
        if (plain := live.plain_digest(value)) is not None:
            self._plain(item, plain)
            return
        if callable(value) and self._is_fixed(item):
            self._entry(item.name, item.file).fixed.append(_identity(value))
        if item.depth > _MAX_DEPTH or not self._is_new((id(value), item.is_state, is_spread), value):
            return
        if not (item.is_state or is_own(type(value))):
            self.holders.append((item.name, value))
        if is_a(value, type):
            self._class(value)
        elif hasattr(type(value), "__array__") and not is_own(type(value)):
            self._arrays += [] if item.is_state else [value]
        elif is_a(value, dict | list | tuple):
            self._last.appendleft(functools.partial(self._items, item, is_spread))
        elif callable(value):
            self._callable(item, (), {})
        else:
            self._object(item, is_spread)

    def _plain(self, item: _Value, plain: str) -> None:
        if live.holds_api_key(item.key, item.value):
            return
        found = self._entry(item.name, item.file)
        self._looked_up.add(item.key)
        plain = f"{live.plain_digest(item.key)}={plain}"
        if self._is_fixed(item):
            found.fixed.append(plain)
        else:
            found.other.append(plain)
            if not item.is_state or type(item.value) is str:  # a model's name may have a fallback
                self.settings[item.name].append(plain)
            found.is_given |= live.is_on_command_line(item.key, item.value)
        found.is_switch = item.value is None or type(item.value) is bool

    def _items(self, item: _Value, is_spread: bool) -> None:
        entries = live.members(item.value)
        is_whole = is_spread or self._mentioned.isdisjoint(entries)  # it is never read by key
        options = self._options_in(item.value, item.origin)
        for key, value in entries.items():
            inner = item.inner(key, value)
            is_setting = key in options or (live.is_scalar(value) and not self._is_fixed(inner))
            if (is_setting and not is_whole) if is_a(item.value, dict) else isinstance(key, str):
                self._if_mentioned(inner._replace(name=item.name + _path(item.value, (key,))))
            elif not (item.is_state and live.is_scalar(value) and not live.is_on_command_line(key, value)):
                self._later(self._value, inner)  # a key is not named, as it may be a secret

    def _object(self, item: _Value, is_spread: bool = False) -> None:
        kind = type(item.value)
        definition = self._class(kind)
        is_record = definition is not None or kind.__name__.endswith("Namespace")
        for key, value in live.members(item.value).items():
            inner = item.inner(key, value, f"{item.name}.{key}")
            if definition is not None:
                inner = inner._replace(name=f"{kind.__name__}.{key}", origin=self._attribute(kind, key))
            if is_record and is_spread:
                self._later(self._value, inner)
            elif is_record:
                self._if_mentioned(inner)
            elif callable(value) or is_a(value, list | tuple):  # a library's wrapper or pipeline
                self._later(self._value, inner._replace(origin=None, is_state=True, name=item.name))

    def _attribute(self, kind: type, key: str) -> Origin | None:
        origins = (definition.at(CALL, key) for definition in self._definitions(kind))
        return next((origin for origin in origins if self._tracer.sources(origin)), None)

    def _if_mentioned(self, item: _Value) -> None:
        self._when_mentioned(item.key, self._value, item)

    def _when_mentioned(self, word: object, step: Callable[..., object], argument: Any) -> None:
        steps = self._pending if word in self._mentioned else self._unmentioned[word]
        steps.append(functools.partial(step, argument))

    def _class(self, kind: type) -> Origin | None:
        definitions = list(self._definitions(kind))
        if self._is_new(("class", id(kind)), kind):
            methods = [member for member in vars(kind).values() if is_a(member, types.FunctionType)]
            free = [pair for method in methods for pair in _free_values(method).items()]
            for definition in definitions:
                bound = {Variable.of(key, definition.scope, definition.module): value for key, value in free}
                self._definition(definition, bound)
            subclasses: list[type] = type.__subclasses__(kind) if definitions else []
            for subclass in filter(is_own, subclasses):
                self._when_mentioned("__subclasses__", self._class, subclass)
            for base in filter(is_own, kind.__mro__):
                for key, member in vars(base).items():
                    item = _Value(member, f"{base.__name__}.{key}", key=key)
                    if is_a(member, types.FunctionType | staticmethod | classmethod):
                        self._later(self._method, item)
                    elif not key.startswith("__") and (live.is_scalar(member) or is_a(member, dict | list)):
                        self._if_mentioned(item._replace(origin=self._attribute(base, key)))
        return definitions[0] if definitions else None

    def _method(self, item: _Value) -> None:
        """The class's source doesn't tell what a method closes over, nor whether it is the one that runs."""
        function = getattr(item.value, "__func__", item.value)
        code = function.__code__ if is_a(function, types.FunctionType) else None
        # What a library generates, as for a dataclass, is named as no method of the class.
        if code and code.co_qualname.endswith(item.name) and "Sweep" not in code.co_names:
            self._callable(item._replace(value=function), (), {})

    def _callable(self, item: _Value, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        value = item.value
        if item.depth > _MAX_DEPTH:
            return
        if is_a(value, functools.partial):
            self._callable(item.holding(value.func), (*value.args, *args), value.keywords | keywords)
        elif is_a(value, types.MethodType):
            self._value(item.holding(value.__self__))
            self._callable(item.holding(value.__func__), (MISSING, *args), keywords)
        elif is_a(value, types.FunctionType):
            self._function(item, args, keywords)
        elif is_a(value, type):
            self._class(value)
        else:
            self._object(item)
            if is_a(call := live.member(type(value), "__call__"), types.FunctionType) and is_own(call):
                self._function(item.holding(call), (MISSING, *args), keywords)
        if type(registry := live.members(value).get("registry")) is types.MappingProxyType:  # singledispatch
            for kind, function in registry.items():
                self._entry(item.name, item.file).code.add(_identity(kind))
                self._callable(item.holding(function), args, keywords)
        if (wrapped := live.members(value).get("__wrapped__")) is not None:
            self._callable(item.holding(wrapped), args, keywords)

    def _function(self, item: _Value, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        function: types.FunctionType = item.value
        free = _free_values(function)
        located = self._program.locate(function) if is_own(function) else None
        if located is None:
            self._without_source(item, {**free, **keywords, **{str(i): arg for i, arg in enumerate(args)}})
            return
        module, scope = located
        assert isinstance(scope.node, Function) and scope.parent is not None
        origin = Origin(scope.node, scope.parent, module)
        name = f"the lambda of {item.name}" if isinstance(scope.node, ast.Lambda) else scope.name
        if item.is_state:
            self._code(origin, name, {})
            return
        bound = {Variable.of(key, scope, module): value for key, value in free.items()}
        bound |= {Variable(key, scope, module): value for key, value in _given(function, args, keywords)}
        self._code(origin, name, bound)
        if len(Variable.of(function.__code__.co_name, scope.parent, module).bindings) > 1:
            self._entry(name, module.label).fixed.append(source_digest(scope.node))  # which of them it is
        for key, value in _default_values(function).items():
            if Variable(key, scope, module) not in bound and (node := syntax.defaults(scope.node).get(key)):
                is_state = self._tracer.is_state(Variable(key, scope, module).origin())
                default = _Value(value, f"{name}.{key}", module.label, origin.beside(node), key, is_state)
                if not isinstance(node, ast.Constant):
                    self._later(self._value, default)

    def _without_source(self, item: _Value, bound: dict[str, Any]) -> None:
        """A library's function may wrap one of the user's. Of the user's own, the compiled code counts."""
        function: types.FunctionType = item.value
        name = item.name
        if is_own(function):
            name = function.__code__.co_qualname.replace("<locals>.", "")
            self._entry(name, "").compiled.add(compiled_digest(function.__code__))
            names = (key for code in codes_in(function.__code__) for key in code.co_names)
            bound = {key: function.__globals__[key] for key in names if key in function.__globals__} | bound
        for key, value in bound.items():
            if is_own(function) or callable(value):
                inner = _Value(value, f"{name}.{key}", key=key, is_state=item.is_state, depth=item.depth + 1)
                self._later(self._value, inner)


def class_definitions(kind: type, program: Program) -> Iterator[Origin]:
    """Of the class and its bases, as far as they are the user's own."""
    for base in filter(is_own, kind.__mro__):
        module = program.module(namespace_of(base))
        name = base.__qualname__.replace("<locals>.", "")
        for text in reversed(module.texts):
            scopes = [s for node, s in text.scopes.items() if type(node) is ast.ClassDef and s.name == name]
            yield from (Origin(scope.node, scope.parent, module) for scope in scopes if scope.parent)
            if scopes:
                break


def _held_by(variable: Variable, bound: Bound) -> Any:
    namespace = variable.module.namespace if variable.scope is None else None
    return bound.get(variable, MISSING) if namespace is None else namespace.get(variable.name, MISSING)


def _is_within(scope: Scope | None, node: ast.AST) -> bool:
    while scope is not None and scope.node is not node:
        scope = scope.parent
    return scope is not None


def _identity(value: Any) -> str:
    """Which function or class it is, or is an instance of."""
    while is_a(value, functools.partial | types.MethodType):
        value = value.func if is_a(value, functools.partial) else value.__func__
    is_named = is_a(value, type | types.FunctionType | types.BuiltinFunctionType)
    return str(value.__name__ if is_named else type(value).__name__)


def _path(value: Any, keys: Keys) -> str:
    """The keys as they are written after a variable."""
    text = ""
    for key in keys:
        text += f"[{key!r}]" if is_a(value, dict) or not isinstance(key, str) else f".{key}"
        value = live.look_up(value, (key,))[0]
    return text


def _free_values(function: types.FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it is not assigned yet
            found[name] = cell.cell_contents
    return found


def _default_values(function: types.FunctionType) -> dict[str, Any]:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    found = dict(zip(reversed(names), reversed(function.__defaults__ or ()), strict=False))
    return found | (function.__kwdefaults__ or {})


def _given(
    function: types.FunctionType, args: tuple[Any, ...], keywords: dict[str, Any]
) -> Iterator[tuple[str, Any]]:
    """The parameters that these arguments bind, with their values."""
    with contextlib.suppress(TypeError):
        bound = signature_of(function, follow_wrapped=False).bind_partial(*args, **keywords)
        yield from ((name, value) for name, value in bound.arguments.items() if value is not MISSING)
