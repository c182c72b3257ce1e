"""Syntax trees, read in the same way by every version of Python.

Layout, comments, docstrings, the declarations of command-line options and the text of API keys don't count.
"""

import ast
import functools
import hashlib
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

# Attributes and constant subscripts alike: ``args.model`` and ``cfg["model"]`` both end in "model".
Keys = tuple[str | int, ...]
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

_IGNORED_FIELDS = {"ctx", "kind", "type_comment"}
# Not the scrubber's test, which may improve between releases: recorded digests depend on this one.
_KEY_NAME = re.compile(r"(?:api[_-]?(?:key|token)|secret(?:[_-]?\w*key)?|password|authorization)$", re.I)
_LIKELY_KEY_NAME = re.compile(r"(?:^|[_-])(?:key|token)$", re.I)
_KEY_TEXT = re.compile(r"[\w.+/=-]{20,}")


class Attribute(str):
    """A key that is written as an attribute. It may stand for all the items, as ``table.values`` does."""


class Reference(NamedTuple):
    root: ast.expr
    keys: Keys
    fallbacks: list[ast.expr]


def digest(texts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(texts).encode(errors="backslashreplace")).hexdigest()[:16]


def is_api_key(name: object, value: object) -> bool:
    """A key must be free to change, or a revoked one would lock its checkpoint."""
    if not (isinstance(name, str) and isinstance(value, str)):
        return False
    return bool(_KEY_NAME.search(name) or (_LIKELY_KEY_NAME.search(name) and _KEY_TEXT.fullmatch(value)))


def spelled(value: Any) -> str:
    return hex(value) if type(value) is int else ascii(value)  # decimal digits have a limit


def reference(node: ast.expr) -> Reference:
    """``cfg.get("a", 1).b[0]`` is ``cfg`` with the keys ``("a", "b", 0)`` and the fallback ``1``."""
    keys: list[str | int] = []
    fallbacks: list[ast.expr] = []
    while True:
        match node:
            case ast.Attribute(value=inner, attr=name):
                keys.append(Attribute(name))
            case ast.Subscript(value=inner, slice=ast.Constant(value=str() | int() as key)):
                keys.append(key)
            case ast.Call(ast.Attribute(inner, "get"), [ast.Constant(str() as key), *rest], []) | ast.Call(
                ast.Name("getattr"), [inner, ast.Constant(str() as key), *rest], []
            ) if key.isidentifier():
                keys.append(key)
                fallbacks += rest
            case ast.Call(ast.Name("vars"), [inner]):
                pass
            case _:
                return Reference(node, tuple(reversed(keys)), fallbacks)
        node = inner


def last_name(node: ast.AST) -> str | None:
    """The name that a target or a callee ends in."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(str() as name)):
            return name
    return None


def entries(node: ast.AST) -> dict[str | int, ast.expr]:
    """What a display or a call's keywords give for each key."""
    match node:
        case ast.Dict(keys=keys, values=values) if None not in keys:
            return {
                key.value: value
                for key, value in zip(keys, values, strict=True)
                if isinstance(key, ast.Constant) and isinstance(key.value, str | int)
            }
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return {} if any(isinstance(item, ast.Starred) for item in items) else dict(enumerate(items))
        case ast.Call(keywords=keywords):
            return {keyword.arg: keyword.value for keyword in keywords if keyword.arg}
    return {}


def parameters(function: Function) -> list[str]:
    """Those that can be given by position."""
    return [arg.arg for arg in (*function.args.posonlyargs, *function.args.args)]


def defaults(function: Function) -> dict[str, ast.expr]:
    args = function.args
    found = dict(zip(reversed(parameters(function)), reversed(args.defaults), strict=False))
    return found | {
        arg.arg: node for arg, node in zip(args.kwonlyargs, args.kw_defaults, strict=True) if node
    }


def children(node: ast.AST) -> Iterator[ast.AST]:
    """Those that count."""
    return (child for child in ast.iter_child_nodes(node) if _counts(child, node))


@functools.lru_cache(8192)
def source_digest(node: ast.AST) -> str:
    """``ast.dump`` differs between versions, and recurses."""
    words = []
    pending: list[Any] = [node]
    while pending:
        item = pending.pop()
        if isinstance(item, ast.JoinedStr):
            item = _merged(item)
        if isinstance(item, ast.Constant):
            words.append(spelled(item.value))
        elif isinstance(item, ast.AST):
            fields = list(_fields(item))
            words.append(f"{type(item).__name__}({','.join(name for name, _ in fields)})")
            pending += [value for _, value in fields]
        elif isinstance(item, list):
            words.append(f"[{len(item)}]")
            pending += item
        else:
            words.append(spelled(item))
    return digest(words)


def _fields(node: ast.AST) -> Iterator[tuple[str, Any]]:
    """Empty ones are left out, as that is how a later Python's new fields appear in old code."""
    secrets = [item for _, key, item in stores(node) if is_api_key(key, getattr(item, "value", None))]
    for name, value in sorted(ast.iter_fields(node), key=lambda field: field[0]):
        if isinstance(value, list):
            value = [item for item in value if _counts(item, node)]
        if name in _IGNORED_FIELDS or value is None or value == []:
            continue
        if name == "values":
            value = [None if item in secrets else item for item in value]
        if name != "value" or value not in secrets:
            yield name, value


def stores(node: ast.AST) -> list[tuple[ast.AST, object, ast.expr]]:
    """What a keyword, an assignment or a dict stores under a name: where, the name and the value."""
    match node:
        case ast.keyword(name, value):
            return [(node, name, value)]
        case ast.Assign([target, *_], value) | ast.AnnAssign(target, _, ast.expr() as value):
            return [(node, last_name(target), value)]
        case ast.Dict(keys, values):
            pairs = zip(keys, values, strict=True)
            return [(key, key.value, value) for key, value in pairs if isinstance(key, ast.Constant)]
    return []


def _counts(node: object, parent: ast.AST) -> bool:
    match node:
        case ast.Pass() | ast.Expr(ast.Constant()):
            return False
        case ast.Expr(ast.Call(func=ast.Attribute(attr="add_argument"))):
            return False  # an option counts by its value, and only if that is read
        case ast.FunctionDef() | ast.AsyncFunctionDef() if isinstance(parent, ast.ClassDef):
            return not makes_sweep(node)
    return True


@functools.lru_cache(8192)
def makes_sweep(definition: ast.AST) -> bool:
    """Such a function runs the objective, and is no part of it."""
    return any(
        isinstance(node, ast.Call) and last_name(node.func) == "Sweep" for node in ast.walk(definition)
    )


def _merged(text: ast.JoinedStr) -> ast.expr:
    """Versions of Python cut an f-string's constant text in different places."""
    parts: list[ast.expr] = []
    for part in text.values:
        match parts, part:
            case _, ast.Constant(""):
                pass
            case [*_, ast.Constant(str() as before)], ast.Constant(str() as after):
                parts[-1] = ast.Constant(before + after)
            case _:
                parts.append(part)
    if all(isinstance(part, ast.Constant) for part in parts):
        return parts[0] if parts else ast.Constant("")
    return ast.JoinedStr(parts)
