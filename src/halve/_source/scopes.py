"""An index of one file or notebook cell: its scopes, what binds each name, and its calls.

The order of statements is ignored: a name stands for everything that is ever assigned to it.
"""

import ast
import functools
import itertools
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from attrs import Factory, define

from .syntax import Definition, Function, Keys, entries, last_name, makes_sweep, reference

CONSTRUCTORS = ("__init__", "__post_init__", "__attrs_post_init__")
SEED = "the random seed"  # a variable that every call such as ``manual_seed(1)`` assigns

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_CHANGING_METHOD = re.compile(
    r"add|append|appendleft|clear|discard|extend|fill|fit|insert|pop|popitem|popleft|put|remove|reverse"
    r"|setdefault|sort|update|(?:add|load|set)_\w+|[^_]\w*_"
)
_CHANGING_FUNCTIONS = ("copyto", "fill_diagonal", "place", "putmask", "shuffle")
_INDEXERS = ("at", "iat", "iloc", "loc")
_SEEDING = re.compile(r"seed(?:_all|_everything)?|(?:set|fix|init|manual)\w*seed\w*", re.I)


@define(eq=False)
class Scope:
    node: ast.AST
    parent: Scope | None
    bindings: dict[str, list[Binding]] = Factory(lambda: defaultdict(list))
    effects: list[Binding] = Factory(list)  # the calls whose results are not used
    inner: dict[ast.AST, Scope] = Factory(dict)
    names: set[str] = Factory(set)  # its own variables
    declared: dict[str, ast.Global | ast.Nonlocal] = Factory(dict)
    returns: list[Binding] = Factory(list)

    @property
    def name(self) -> str:
        """With those of the definitions around it, and empty for a module."""
        outer = self.parent.name if self.parent else ""
        if not isinstance(self.node, Definition):
            return outer
        return f"{outer}.{self.node.name}" if outer else self.node.name

    @property
    def function(self) -> Scope | None:
        if isinstance(self.node, Function):
            return self
        return self.parent.function if self.parent else None

    def owner(self, name: str) -> Scope:
        """The scope of the variable that ``name`` means here."""
        scope = self
        while scope.parent is not None:
            is_visible = scope is self or not isinstance(scope.node, ast.ClassDef)
            if is_visible and name in scope.names and name not in scope.declared:
                break
            if isinstance(scope.declared.get(name), ast.Global):
                return scope.module
            scope = scope.parent
        return scope

    @property
    def module(self) -> Scope:
        return self.parent.module if self.parent else self


class Binding(NamedTuple):
    """``node`` is what is assigned, or else a definition, a parameter or an import of one name."""

    node: ast.AST
    scope: Scope  # where it is written
    conditions: tuple[ast.AST, ...]  # the tests on which it depends
    keys: Keys = ()  # the part of the variable that it sets
    is_in_place: bool = False
    is_whole: bool = True  # whether ``node`` is the new value, rather than just what that is made from
    loops: tuple[ast.For, ...] = ()


class Text:
    def __init__(self, source: str, filename: str) -> None:
        self.source = source
        self.filename = filename
        self.module = Scope(ast.parse(source, filename), None)
        self.scopes: dict[ast.AST, Scope] = {}
        self.calls: dict[str, list[Binding]] = defaultdict(list)  # and subclasses, by the callee's last name
        self.options: dict[str, list[Binding]] = defaultdict(list)  # the defaults of command-line options
        self.changing_keys: set[str | int] = set()  # those that a function sets or changes in any object
        self._imported_as: dict[str | None, str] = {}
        self._bindings: list[tuple[str, Binding]] = []
        self._index()
        for name, binding in self._bindings:
            binding.scope.owner(name).bindings[name].append(binding)

    def _index(self) -> None:
        pending = [Binding(node, self.module, ()) for node in ast.iter_child_nodes(self.module.node)][::-1]
        while pending:
            here = pending.pop()
            self._note(here)
            pending += reversed(list(self._inside(here)))

    def _inside(self, here: Binding) -> Iterator[Binding]:
        node = here.node
        inner = here
        if isinstance(node, Function | ast.ClassDef | _Comprehension):
            self.scopes[node] = here.scope.inner[node] = Scope(node, here.scope)
            inner = Binding(node, self.scopes[node], ())
            self._note_scope(inner)
        elif test := _test_of(node):
            inner = here._replace(conditions=(*here.conditions, test))
        elif isinstance(node, ast.For) and not makes_sweep(node):
            inner = here._replace(loops=(*here.loops, node))
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.Constant | ast.Name | ast.expr_context):
                place = here if is_outside_scope(child, node) else inner
                yield place._replace(node=child)

    def _note_scope(self, inner: Binding) -> None:
        if isinstance(inner.node, Function):
            for child in ast.iter_child_nodes(inner.node.args):
                if isinstance(child, ast.arg):
                    self._bind(child.arg, inner._replace(node=child))
        if isinstance(inner.node, ast.Lambda):
            inner.scope.returns.append(inner._replace(node=inner.node.body))

    def _note(self, here: Binding) -> None:
        runs = self.calls.get("run_sync", ())
        match here.node:
            case ast.Call() as call:
                self._note_call(call, here)
            # What follows a sweep comes too late to change its data.
            case ast.Expr(ast.Call() as call) if here.scope not in (run.scope for run in runs):
                here.scope.effects.append(here._replace(node=call))
                if _SEEDING.fullmatch(last_name(call.func) or ""):
                    self._bind(SEED, here._replace(node=call))
            case ast.Subscript(ctx=ast.Del()) as target:
                self._assign(target, here._replace(node=ast.Constant(None)))
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                self._bind(name, here)
            case ast.ClassDef(name=name, bases=bases):
                self._bind(name, here)
                for base in bases:
                    self.calls[last_name(base) or ""].append(here)
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    self._assign(target, here._replace(node=value))
            case ast.AnnAssign(target=target, value=ast.expr() as value) | ast.NamedExpr(target, value):
                self._assign(target, here._replace(node=value))
            case ast.AugAssign(target=target, op=op, value=value):
                change = ast.BinOp(ast.Constant(None), op, value)
                self._assign(target, here._replace(node=change, is_whole=False, is_in_place=True))
            case (
                ast.For(target=target, iter=value)
                | ast.AsyncFor(target=target, iter=value)
                | ast.comprehension(target=target, iter=value)
                | ast.withitem(optional_vars=ast.expr() as target, context_expr=value)
            ):
                self._assign(target, here._replace(node=value, is_whole=False))
            case ast.Import(names=aliases):
                for alias in aliases:
                    bound = alias.name if alias.asname else alias.name.partition(".")[0]
                    self._bind(alias.asname or bound, here._replace(node=ast.Import([ast.alias(bound)])))
            case ast.ImportFrom(module=module, names=aliases, level=level):
                for alias in aliases:
                    self._imported_as[alias.asname] = alias.name
                    one = ast.ImportFrom(module, [ast.alias(alias.name)], level)
                    self._bind(alias.asname or alias.name, here._replace(node=one))
            case ast.Global(names=names) | ast.Nonlocal(names=names) as declaration:
                here.scope.declared |= dict.fromkeys(names, declaration)
            case ast.Return(value=ast.expr() as value) | ast.Yield(value=ast.expr() as value):
                here.scope.returns.append(here._replace(node=value))

    def _note_call(self, call: ast.Call, here: Binding) -> None:
        name = last_name(call.func) or ""
        callee = (last_name(call.args[0]) or "") if name == "partial" and call.args else name
        self.calls[self._imported_as.get(callee, callee)].append(here)
        if option := _option_name(call):
            self.options[option].append(here._replace(node=entries(call).get("default", ast.Constant(None))))
        elif name == "set_defaults":
            for key, value in entries(call).items():
                self.options[str(key)].append(here._replace(node=value))
        elif changed := _changed_by(call, name):
            self._assign(changed, here._replace(is_whole=False, is_in_place=True))

    def _assign(self, target: ast.expr, binding: Binding) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            values = entries(binding.node) if binding.is_whole and entries(target) else {}
            for position, part in enumerate(target.elts):
                if position in values:
                    self._assign(part, binding._replace(node=values[position]))
                else:
                    self._assign(part, binding._replace(is_whole=False))
            return
        root, keys, _ = reference(target)
        binding = binding._replace(is_in_place=binding.is_in_place or bool(keys))
        keys = tuple(itertools.takewhile(lambda key: key not in _INDEXERS, keys))
        function = binding.scope.function
        if keys and function and getattr(function.node, "name", None) not in CONSTRUCTORS:
            self.changing_keys.add(keys[-1])
        if isinstance(root, ast.Name):
            self._bind(root.id, binding._replace(keys=keys))
        elif isinstance(root, ast.Subscript):
            made_from = ast.Tuple([root.slice, binding.node])  # type: ignore[list-item]
            self._assign(root.value, binding._replace(node=made_from, is_whole=False, is_in_place=True))
        elif isinstance(root, ast.Starred):
            self._assign(root.value, binding)

    def _bind(self, name: str, binding: Binding) -> None:
        if binding.is_in_place:  # where and how often it changes the variable count too
            place = ast.Constant(repr(binding.keys)), *(loop.iter for loop in binding.loops)
            binding = binding._replace(conditions=(*binding.conditions, *place))
            for loop in binding.loops:
                if getattr(loop.target, "id", None) == name:  # to change a row is to change its table
                    self._assign(loop.iter, binding._replace(is_whole=False, loops=()))
        else:
            binding.scope.names.add(name)
        self._bindings.append((name, binding))


@functools.lru_cache(512)
def parsed(source: str, filename: str) -> Text | None:
    """None for what is not Python."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Python has given them already
            return Text(source, filename)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return None


def is_outside_scope(child: ast.AST, parent: ast.AST) -> bool:
    """Decorators, bases and defaults are evaluated in the scope around a definition."""
    if isinstance(parent, ast.Lambda):
        return child is not parent.body
    return isinstance(parent, Definition) and not isinstance(child, ast.stmt)


def _test_of(node: ast.AST) -> ast.AST | None:
    match node:
        case ast.If(test=ast.Compare(left=ast.Name("__name__"))):
            return None
        case ast.If(test=test) | ast.While(test=test) | ast.Match(subject=test):
            return test
        case ast.Try(handlers=[_, *_]):
            return ast.Name("<what is raised>")
    return None


def _changed_by(call: ast.Call, name: str) -> ast.expr | None:
    if name in _CHANGING_FUNCTIONS and call.args:
        return call.args[0]
    is_changing = "inplace" in entries(call) or _CHANGING_METHOD.fullmatch(name)
    owner = call.func.value if is_changing and isinstance(call.func, ast.Attribute) else None
    return entries(call).get("out", owner)


def _option_name(call: ast.Call) -> str | None:
    """The name under which argparse or click hands over the option that this call declares."""
    if last_name(call.func) not in ("add_argument", "option", "argument"):
        return None
    given = [entries(call).get("dest"), *call.args]
    words = [node.value for node in given if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    words.sort(key=lambda word: (word.startswith("-"), not word.startswith("--") and word.startswith("-")))
    return words[0].partition("/")[0].lstrip("-").replace("-", "_") if words else None
