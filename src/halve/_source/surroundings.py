"""What a function will read only when it is called: environment variables, and files of settings.

A variable that is named like a key does not count. The others are known by the texts in the function's body,
and in the variables that its body reads.
"""

import ast
import configparser
import contextlib
import functools
import hashlib
import os
import re
import string
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from .._util.redaction import is_telling
from . import live
from .syntax import digest, is_api_key, last_name

_SETTINGS = (".cfg", ".env", ".ini", ".j2", ".jinja", ".json", ".md", ".toml", ".txt", ".yaml", ".yml")
_LARGEST_FILE = 10_000_000  # bytes; a larger one is data
_LONGEST_NAME = 4096


class Body(NamedTuple):
    node: ast.AST
    folder: Path  # of its file
    values: dict[ast.AST, Any]  # that its names stand for


def surroundings(bodies: Iterable[Body]) -> dict[str, str]:
    """Digests, by the words for what they are of. A file that is written to is a log or a cache."""
    found = {}
    read: dict[Path, str] = {}
    written: set[Path] = set()
    for body in bodies:
        for text in _texts(body, body.node):
            if text.isidentifier() and text in os.environ and not is_telling(text):
                found[f"the variable {text}"] = digest([os.environ[text]])
            read |= {path: f"the file {path.name}" for path in _files(body, text)}
        for call in filter(_writes, ast.walk(body.node)):
            written.update(path for text in _texts(body, call) for path in _files(body, text))
    for path in sorted(read.keys() - written):
        with contextlib.suppress(OSError):
            found[read[path]] = digest(
                [found.get(read[path], ""), hashlib.sha256(path.read_bytes()).hexdigest()]
            )
    return found


def plain_content(value: Any) -> str | None:
    """A digest of the text or settings in one of the standard library's holders of them."""
    if live.is_a(value, configparser.SectionProxy):
        value = value.parser
    if live.is_a(value, configparser.RawConfigParser):
        entries = (pair for name in value for pair in ((name, ""), *value.items(name, raw=True)))
        return digest(ascii(pair) for pair in entries if not is_api_key(*pair))
    if live.is_a(value, functools.partial):
        given = (*enumerate(value.args), *value.keywords.items())
        return digest(f"{key} {live.plain_digest(item)}" for key, item in given if not is_api_key(key, item))
    if live.is_a(value, re.Pattern | string.Template):
        return live.plain_digest(value.pattern if live.is_a(value, re.Pattern) else value.template)
    return None


def _texts(body: Body, outer: ast.AST) -> Iterator[str]:
    for node in ast.walk(outer):
        value = node.value if isinstance(node, ast.Constant) else body.values.get(node)
        if live.is_a(value, str | PurePath) and len(text := str(value)) <= _LONGEST_NAME:
            yield text


def _files(body: Body, text: str) -> Iterator[Path]:
    for path in (Path(text), body.folder / text) if text.lower().endswith(_SETTINGS) else ():
        if os.path.isfile(path) and path.stat().st_size <= _LARGEST_FILE:
            yield path.resolve()


def _writes(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return False
    given = (*node.args, *(keyword.value for keyword in node.keywords))
    modes = (str(part.value) for part in given if isinstance(part, ast.Constant))
    name = str(last_name(node.func))
    return name.startswith("write_") or (
        name == "open" and any(re.fullmatch("[awx][bt+]*", mode) for mode in modes)
    )
