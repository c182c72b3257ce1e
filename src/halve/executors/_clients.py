"""A script's API clients can't be pickled, so a worker makes its own with the line that made the script's."""

import ast
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple


class Recipe(NamedTuple):
    """``make`` gives an equal client only if no code but what the worker gets could have changed this one."""

    name: str
    make: Callable[[], Any]
    uses: set[tuple[str, int]]  # the script's other lines that name it, as (file, number)


def clients() -> dict[int, str]:
    """The names of the script's clients, by id. A file or a lock that was made again would be another."""
    return {id(value): name for name, value in _script().copy().items() if _is_client(type(value))}


def recipe_for(name: str) -> Recipe | None:
    """None unless the script assigns the name once, from names that keep their values."""
    try:
        file = _script()["__file__"]
        tree = ast.parse(Path(file).read_bytes())
    except (KeyError, TypeError, OSError, SyntaxError, ValueError):  # such as a notebook
        return None
    statements = [s for top in tree.body for s in (top.body if isinstance(top, ast.If) else [top])]
    found = [pair for statement in statements if (pair := _assignment(statement, name))]
    if len(found) != 1:
        return None
    target, value = found[0]
    inputs = {name, *(node.id for node in _names(value))}
    others = [node for node in _names(tree) if node is not target and node.id in inputs]
    if any(isinstance(node.ctx, ast.Store) and node.lineno > (value.end_lineno or 0) for node in others):
        return None
    closed = {
        n.value for n in ast.walk(tree) if isinstance(n, ast.Attribute) and n.attr in ("close", "aclose")
    }
    uses = {node.lineno for node in others if node.id == name and node not in closed}
    function: Any = ast.parse("lambda: None", mode="eval")
    function.body.body = value
    return Recipe(name, eval(compile(function, file, "eval"), _script()), {(file, line) for line in uses})


def _script() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def _is_client(kind: type) -> bool:
    """Dask's doesn't count, as making one may start a cluster."""
    modules = [base.__module__ for base in kind.__mro__ if base.__name__.endswith("Client")]
    return bool(modules) and not any(module.startswith("distributed.") for module in modules)


def _assignment(statement: ast.stmt, name: str) -> tuple[ast.expr, ast.Call] | None:
    match statement:
        case ast.Assign([ast.Name() as target], ast.Call() as value) | ast.AnnAssign(
            ast.Name() as target, _, ast.Call() as value
        ) if target.id == name:
            return target, value
    return None


def _names(tree: ast.AST) -> list[ast.Name]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
