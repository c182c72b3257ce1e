"""YAML, parsed by PyYAML, whose unquoted words are given their meaning here.

In halve's own form, only what is plainly a number, ``true``, ``false`` or ``null`` is one. So ``no``,
``010``, ``1:30`` and dates stay as they are written. W&B reads with PyYAML, and its files keep those rules,
but that ``1e-4`` is a number too.
"""

import contextlib
import math
import re
from collections.abc import Collection
from typing import Any, NamedTuple

import yaml
from yaml import MappingNode, Node, ScalarNode

from ..._util.errors import DefinitionError, brief

MAX_SIZE = 1_000_000  # bytes of a file, and characters of its text with each alias written out
MAX_VALUES = 100_000
MAX_DEPTH = 100
TOO_DEEP = f"it is nested past the limit of {MAX_DEPTH} levels"

_TOO_LARGE = f"it is over the limit of {MAX_VALUES:,} values or {MAX_SIZE:,} characters, counting each alias"
_TAG = "tag:yaml.org,2002:"
_TYPED = {_TAG + name for name in ("bool", "float", "int", "null")}
_UNTYPED = {_TAG + name for name in ("map", "seq", "str")}
_UNQUOTED = "unquoted"

_WHOLE = r"(?:0|[1-9](?:_?[0-9])*)"
_INT = re.compile(rf"[-+]?{_WHOLE}")
_FLOAT = re.compile(rf"[-+]?(?:{_WHOLE}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_WORDS = {
    spelling: value
    for word, value in (("true", True), ("false", False), ("null", None), ("~", None), ("", None))
    for spelling in (word, word.title(), word.upper())
} | {".inf": math.inf, "-.inf": -math.inf}


class Dialect(NamedTuple):
    texts: Collection[str]  # the keys at the top that take only text
    is_wandb: bool = False


def meaning(word: str) -> Any:
    """Of an unquoted word in halve's own form."""
    with contextlib.suppress(ValueError):  # more digits than Python reads
        if _INT.fullmatch(word):
            return int(word)
        if _FLOAT.fullmatch(word) and math.isfinite(number := float(word)):
            return number
    return _WORDS.get(word, word)


class _Composer(yaml.SafeLoader):
    n_nodes = 0

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        self.n_nodes += 1
        if self.n_nodes > MAX_VALUES:
            raise DefinitionError(_TOO_LARGE)
        return _UNQUOTED if kind is ScalarNode and implicit[0] else _usual_tag(kind, value, implicit)


_usual_tag: Any = yaml.resolver.Resolver().resolve


class YamlTree:
    def __init__(self, text: str) -> None:
        try:
            root = yaml.compose(text, _Composer)
        except yaml.MarkedYAMLError as error:
            raise DefinitionError(_syntax_error(error)) from None
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise DefinitionError(f"line {line} has the character {chr(error.character)!r}") from None
        except RecursionError:
            raise DefinitionError(TOO_DEEP) from None
        self._root = root if isinstance(root, MappingNode) else MappingNode(_TAG + "map", [])

    def keys(self) -> list[str]:
        return [key.value for key, _ in self._root.value if isinstance(key, ScalarNode)]

    def values(self, dialect: Dialect, notes: list[str]) -> dict[Any, Any]:
        content: dict[Any, Any] = _Builder(dialect, notes).value(self._root, 0, is_text=False)
        return content


def _syntax_error(error: yaml.MarkedYAMLError) -> str:
    """Without the line itself, which may hold a secret."""
    parts = [
        f"{text} (at line {mark.line + 1}, column {mark.column + 1})" if mark else text
        for text, mark in ((error.context, error.context_mark), (error.problem, error.problem_mark))
        if text
    ]
    return f"not valid YAML: {', '.join(parts)}"


class _Builder:
    def __init__(self, dialect: Dialect, notes: list[str]) -> None:
        self._texts, self._is_wandb = dialect
        self._notes = notes
        self._n_values = self._size = 0

    def value(self, node: Node, depth: int, is_text: bool) -> Any:
        self._n_values += 1
        self._size += len(node.value)
        if self._n_values > MAX_VALUES or self._size > MAX_SIZE:
            raise DefinitionError(_TOO_LARGE)
        if depth > MAX_DEPTH:
            raise DefinitionError(TOO_DEEP)
        if node.tag == _UNQUOTED:
            return self._unquoted(node, is_text)
        if node.tag not in _UNTYPED:
            return _constructed(node, node.tag)
        if isinstance(node, ScalarNode):
            return node.value
        if isinstance(node, MappingNode):
            return self._mapping(node, depth, is_text)
        return [self.value(item, depth + 1, is_text) for item in node.value]

    def _unquoted(self, node: Node, is_text: bool) -> Any:
        word = node.value
        if self._is_wandb and (tag := _usual_tag(ScalarNode, word, (True, False))) in _TYPED:
            return _constructed(node, tag)
        return word if is_text and word else meaning(word)

    def _mapping(self, node: MappingNode, depth: int, is_text: bool) -> dict[Any, Any]:
        merged: dict[Any, Any] = {}
        own: dict[Any, Any] = {}
        for key_node, member in node.value:
            if not isinstance(key_node, ScalarNode):
                raise DefinitionError(f"{_line(key_node)}: a key can't be a list or a table")
            key = self.value(key_node, depth + 1, is_text)
            if self._is_wandb:
                key = key_node.value  # a config reaches a run as JSON, whose keys are text
            value = self.value(member, depth + 1, is_text or (not depth and key in self._texts))
            if (key_node.tag, key) == (_UNQUOTED, "<<"):
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise DefinitionError(f"{_line(key_node)}: << takes a table, or a list of them")
                    merged |= {name: item for name, item in source.items() if name not in merged}
                continue
            if key in own:
                twice = f"{_line(key_node)}: the key {brief(key)} is given twice"
                if not self._is_wandb:
                    raise DefinitionError(twice)
                self._notes.append(f"{twice}; as in W&B, the last counts")
            own[key] = value
        return merged | own


def _constructed(node: Node, tag: str) -> Any:
    if tag in _TYPED and isinstance(node, ScalarNode):
        with contextlib.suppress(ValueError, LookupError, OverflowError):
            return yaml.constructor.SafeConstructor().construct_object(ScalarNode(tag, node.value))
    raise DefinitionError(f"{_line(node)}: the value can't be read as {tag.replace(_TAG, '!!')}")


def _line(node: Node) -> str:
    return f"line {node.start_mark.line + 1}"
