"""Recognises keys and authorization headers in text and in named values.

A secret is known by its value (it is in the environment, or was used by the call that failed), by its
shape, or by the name in front of it. Patterns run only on text that holds their clue, and in linear time.
"""

import functools
import os
import re
from collections.abc import Collection, Iterable
from typing import Any
from urllib.parse import quote, unquote

REDACTED = "[redacted]"

_SHORTEST = 6
_SURE_NAMES = (
    r"api[_-]?(?:key|token)|(?:access|auth|bearer|refresh|session|hf)[_-]?token|secret|passw(?:or)?d"
)
_SURE_NAMES += r"|(?:access|secret|private|subscription)[_-]?key|authorization"
_SURE_NAME = re.compile(
    rf"(?:{_SURE_NAMES}|credentials?|cookie)(?:_?\d+)?$|api_key_(?!env|file|path|name)", re.I
)
_LIKELY_NAME = re.compile(
    r"(?:^|[_-])(?<!cache_)(?<!idempotency.)(?:key|token|auth|pat|sig)(?:_?\d+)?$", re.I
)
_RUN = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[A-Za-z0-9]{16,}")
_TOKEN = r"[\w.~+/=-]"
_QUOTE = r"""\\{0,3}["']"""

# (clues, pattern). A pattern's first group is kept, and the rest of its match is the secret.
_SHAPES = (
    (
        ("sk-", "sk_", "hf_", "xai-", "pplx-", "nvapi-", "r8_", "ghp_", "_pat_", "aiza", "akia", "eyj"),
        r"(?<![^\W_])()(?:sk-(?!learn)[\w-]{16,}|(?:g?sk|hf|r8|ghp|github_pat|sk_live|sk_test)_[^\W_]{20}\w*"
        r"|(?:xai|pplx|nvapi)-[\w-]{32,}|AIza[\w-]{35}|AKIA[A-Z0-9]{16}"
        r"|(?<![_-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*)",
    ),
    (("://",), r"""(://)(?:[^\s/?#@:"']{0,256}+:[^\s/?#"']{1,1024}|[\w-]{16,256})(?=@)"""),
    (
        ("?",),
        rf"(?i)([?&](?:[\w-]{{0,30}}[_-])?(?:{_SURE_NAMES}|key|token|auth|sig|signature)=)[\w.~+/=%-]{{8,}}",
    ),
    (("bearer ",), rf"(?i)(\bbearer )(?=[a-z]{{0,20}}+(?:[\d_]|[-.]\w[\w.-]{{10}})|\w{{20}}){_TOKEN}{{8,}}"),
)
_NAMED = (
    (
        ("authorization",),
        rf"(?i)(authorization(?:{_QUOTE})?\]? ?[:=,] ?[bf]?(?:{_QUOTE})?(?:bearer|basic|token|key) )"
        rf"(?![a-z]{{1,12}} [a-z]){_TOKEN}+",
    ),
    (("api-key",), rf"(?i)(api-key(?:{_QUOTE}(?:, |\]? ?[:=] ?)b?{_QUOTE}|: ?)){_TOKEN}{{6,}}"),
    (
        ("key", "token", "secret", "passw", "authorization"),
        rf"(?i)((?:{_SURE_NAMES}|api key(?: provided)?)(?:{_QUOTE})? ?[:=] ?b?"
        rf"""(?:{_QUOTE}(?={_TOKEN}{{8,256}}+[\\"'])|(?=[a-z_-]{{0,40}}+\d|[a-z-]{{20}}))){_TOKEN}{{8,}}""",
    ),
)


def without_secrets(text: str, used: Collection[str] = ()) -> str:
    """``used`` are values that are known to be secret, beside those in the environment."""
    if len(text) < _SHORTEST:
        return text
    known = _ENVIRONMENT.secrets()
    return _without(text, _spellings([*known, *used]) if used else known, _SHAPES + _NAMED)


def may_be_secret(name: str, value: str) -> bool:
    """For a header or a field of a URL, where a false alarm costs little."""
    return _certainty(name) is not None or _looks_random(value)


def is_credential(name: object, value: object) -> bool:
    """Whether a named value is plainly a secret, or holds one."""
    pending, seen = [(name, value)], set()
    while pending:
        name, value = pending.pop()
        if isinstance(value, str):
            if is_named_secret(name, value) or _without(value, _ENVIRONMENT.secrets(), _SHAPES) != value:
                return True
        elif isinstance(value, dict | list | tuple | set | frozenset) and id(value) not in seen:
            seen.add(id(value))
            pending += value.items() if isinstance(value, dict) else ((name, part) for part in value)
    return False


def masked(config: dict[str, Any]) -> dict[str, Any]:
    return {name: REDACTED if is_credential(name, value) else value for name, value in config.items()}


def is_named_secret(name: object, value: object) -> bool:
    """``api_key`` is a secret unless it holds a mere word; ``key`` or ``token`` only if it looks random."""
    if not isinstance(value, str) or not isinstance(name, str) or not (certainty := _certainty(name)):
        return False
    if certainty == "likely":
        return " " not in value and _looks_random(value)
    is_word = value.isalpha() and len(value) < 12
    is_reference = value.startswith(("/", "~", "./", "$", "<")) and not _looks_random(value)
    is_variable = value.isupper() and value.isidentifier() and _certainty(value)
    return len(value) >= 8 and value.count(" ") <= 1 and not (is_word or is_reference or is_variable)


def _without(text: str, known: Iterable[str], rules: Iterable[tuple[tuple[str, ...], str]]) -> str:
    for secret in known:
        text = text.replace(secret, REDACTED)
    lower = text.lower()
    for clues, pattern in rules:
        for clue in clues:
            if clue in lower:
                text = re.sub(pattern, rf"\1{REDACTED}", text)
                break
    return text


@functools.lru_cache(4096)
def _certainty(name: str) -> str | None:
    return "sure" if _SURE_NAME.search(name[-60:]) else "likely" if _LIKELY_NAME.search(name[-60:]) else None


def _looks_random(value: str) -> bool:
    return any(not (run.isalpha() or run.isdigit()) for run in _RUN.findall(value[:4096]))


def _spellings(secrets: Iterable[str]) -> list[str]:
    """The longest come first, as one may hold another."""
    found = set()
    for secret in secrets:
        bare = secret.strip().rpartition(" ")[2]  # without a scheme such as "Bearer"
        found |= {bare, unquote(bare), quote(bare, safe="", errors="replace")}
    return sorted((s for s in found if len(s) >= _SHORTEST and s not in REDACTED), key=lambda s: (-len(s), s))


class _Environment:
    def __init__(self) -> None:
        self._cached: tuple[dict[Any, Any], list[str]] = {}, []

    def secrets(self) -> list[str]:
        # Comparing the undecoded variables is some fifty times quicker than reading them.
        variables = getattr(os.environ, "_data", os.environ)
        if variables != self._cached[0]:
            items = dict(os.environ).items()
            self._cached = dict(variables), _spellings(v for name, v in items if self._is_secret(name, v))
        return self._cached[1]

    @staticmethod
    def _is_secret(name: str, value: str) -> bool:
        is_long = len(value) >= 16 and _certainty(name) is not None
        return is_named_secret(name, value) or (is_long and re.fullmatch(r"[\w+=-]+", value) is not None)


_ENVIRONMENT = _Environment()
