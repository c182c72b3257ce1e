"""What format 1 stored of a definition, so that an old checkpoint is compared by its own digests.

The digest behind labels left out whatever release 0.1.0 took for a secret. That test is therefore part of the
format: it is kept here as it was, it must never change, and nothing is scrubbed with it.
"""

import hashlib
import json
import os
import re
from typing import Any
from urllib.parse import quote, unquote

from .._space.space import Categorical, Space
from .._util.literals import NotLiteral, to_json
from .stored_space import StoredNode, store_plainly

_NAMES = (
    r"api[_-]?(?:key|token)|(?:access|auth|bearer|refresh|session|hf)[_-]?token|secret|passw(?:or)?d"
    r"|(?:access|secret|private|subscription)[_-]?key|authorization"
)
_SURE = rf"(?i)(?:{_NAMES}|credentials?|cookie)(?:_?\d+)?$|api_key_(?!env|file|path|name)"
_LIKELY = r"(?i)(?:^|[_-])(?<!cache_)(?<!idempotency.)(?:key|token|auth|pat|sig)(?:_?\d+)?$"
_RUN = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[A-Za-z0-9]{16,}"
_SHAPES = (
    r"(?<![^\W_])(?:sk-(?!learn)[\w-]{16,}|(?:g?sk|hf|r8|ghp|github_pat|sk_live|sk_test)_[^\W_]{20}\w*"
    r"|(?:xai|pplx|nvapi)-[\w-]{32,}|AIza[\w-]{35}|AKIA[A-Z0-9]{16}"
    r"|(?<![_-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*)"
    r"""|://(?:[^\s/?#@:"']{0,256}+:[^\s/?#"']{1,1024}|[\w-]{16,256})(?=@)"""
    rf"|(?i:[?&](?:[\w-]{{0,30}}[_-])?(?:{_NAMES}|key|token|auth|sig|signature)=[\w.~+/=%-]{{8,}})"
    r"|(?i:\bbearer (?=[a-z]{0,20}+(?:[\d_]|[-.]\w[\w.-]{10})|\w{20})[\w.~+/=-]{8,})"
)


def store_space(space: Space) -> list[StoredNode]:
    """The space as format 1 held it. It may hold secrets, so it is only for comparing."""
    known = _from_environment()
    stored = [store_plainly(node) for node in space.nodes]
    for node, entry in zip(space.nodes, stored, strict=True):
        if isinstance(node, Categorical) and node.labels is not None:
            literals = [None if _is_secret(node.name, v, known) else _literal(v) for v in node.values]
            entry.digest = hashlib.sha256(json.dumps(literals).encode()).hexdigest()
    return stored


def _literal(value: Any) -> Any:
    try:
        return to_json(value)
    except NotLiteral:
        return None


def _is_secret(name: object, value: object, known: list[str]) -> bool:
    pending = [(name, value)]
    seen = set()
    while pending:
        name, value = pending.pop()
        if isinstance(value, str):
            if _is_named(name, value) or any(s in value for s in known) or re.search(_SHAPES, value):
                return True
        elif isinstance(value, dict | list | tuple | set | frozenset) and id(value) not in seen:
            seen.add(id(value))
            pending += value.items() if isinstance(value, dict) else ((name, part) for part in value)
    return False


def _is_named(name: object, value: str) -> bool:
    if not isinstance(name, str) or not _is_telling(name):
        return False
    is_random = any(not (run.isalpha() or run.isdigit()) for run in re.findall(_RUN, value[:4096]))
    if not re.search(_SURE, name[-60:]):
        return " " not in value and is_random
    is_word = value.isalpha() and len(value) < 12
    is_reference = value.startswith(("/", "~", "./", "$", "<")) and not is_random
    is_variable = value.isupper() and value.isidentifier() and _is_telling(value)
    return len(value) >= 8 and value.count(" ") <= 1 and not (is_word or is_reference or is_variable)


def _is_telling(name: str) -> bool:
    return bool(re.search(_SURE, name[-60:]) or re.search(_LIKELY, name[-60:]))


def _from_environment() -> list[str]:
    found: list[str] = []
    for name, value in dict(os.environ).items():
        if _is_named(name, value) or (_is_telling(name) and re.fullmatch(r"[\w+=-]{16,}", value)):
            bare = value.strip().rpartition(" ")[2]
            found += bare, unquote(bare), quote(bare, safe="", errors="replace")
    return [secret for secret in found if len(secret) >= 6 and secret not in "[redacted]"]
