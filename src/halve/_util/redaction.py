"""Finds secrets, and takes them out of text and values. Nothing else in halve knows what one looks like.

A secret is told by its shape, by the name in front of it, or by being known already: from the environment,
the command line, or the ``known`` that a caller gives. How wide we cast depends on what a false alarm costs:

- ``without_secrets``, for errors and logs, removes whatever is suspect.
- ``is_credential``, for values that are stored or shown, is true of whatever is suspect.
- ``without_keys``, for digests, removes only what is certain, and never alters prose.
- ``without_known``, for metrics, removes only known secrets and the values of authorization headers.

Every search takes linear time. Patterns are compiled at their first use, so importing this is cheap.
"""

import base64
import enum
import functools
import json
import os
import re
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus, unquote

REDACTED = "[redacted]"

_SHORTEST = 4
_MOST_SETTINGS = 64  # entries
_LONGEST_SETTING = 8192  # characters
_COLLECTIONS = (list, tuple, set, frozenset)


class Secret(NamedTuple):
    text: str
    is_certain: bool  # otherwise it may well be an id or a setting


class _Span(NamedTuple):
    start: int
    end: int
    is_certain: bool = True


# What a name says of its value.


class _Kind(enum.IntEnum):
    NONE = 0
    KEY = 1  # perhaps a credential, if it looks random
    TOKEN = 2  # issued by a service, so no mere word
    SECRET = 3  # perhaps chosen by a person, though the name has other meanings too
    PASSWORD = 4


_CLUE = r"pass|pw|secret|key|token|auth|cred|cookie|sig|pat|jwt|bearer|sas|sess|webhook"
_ENDINGS = (
    (_Kind.PASSWORD, r"(?:passw(?:or)?d|pass ?phrase|passcode|pwd)s?"),
    (_Kind.SECRET, r"secrets?|secret ?key|\b(?:db|smtp|ssh|user|admin|root)?(?:pass|pw)"),
    (
        _Kind.TOKEN,
        r"(?:api|access|account|private|subscription|license|master|signing|encryption|shared) ?keys?"
        r"|token|(?:api|access|auth) tokens|\bo?auth|authorization|credentials?|\bcreds|cookies?|jwt|bearer"
        r"|\bsessionid|sessid|webhook(?: url)?",
    ),
    (_Kind.KEY, r"keys?|tokens|signature|\b(?:sig|pat|sas)"),
)
# Words that make a key, a token or a pass something else: `dataset_key`, `eos_token`, `forward_pass`.
_OTHER_SENSE = (
    r"\b(?:(?:cache|idempotency|data|dataset|model|run|job|task|trial|experiment|config|example|sample|split"
    r"|record|row|item|object|file|s3|blob|artifact|checkpoint|commit|hash|prompt|doc|document|request|sort"
    r"|partition|foreign|lookup|group|routing|public|metric|label|index|state|rng) keys?"
    r"|(?:eos|bos|pad|unk|sep|cls|mask|stop|start|end|special|next|last|first|top|page|continuation) tokens?"
    r"|(?:forward|backward|first|second|last|single|multi|one|two|low|high|band|compiler|tests?) pass)$"
)
# Endings that say where or what a secret is: `api_key_file`. After others it may still be one: `api_key_eu`.
_ABOUT = r"\b(?:file|path|dir|env|var|name|id|ids|url|type|header|hash|length|error|exception|prompt)$"


@functools.lru_cache(4096)
def _kind(name: str) -> _Kind:
    if not re.search(_CLUE, name[-80:].lower()):
        return _Kind.NONE
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[Ss]3|[A-Z]?[a-z]+", name[-80:])).lower()
    if re.search(_OTHER_SENSE, words):
        return _Kind.NONE
    for kind, ending in _ENDINGS:
        if re.search(f"(?:{ending})$", words):
            return kind
    if re.search(_ABOUT, words):
        return _Kind.NONE
    if re.search(r"\b(?:passw(?:or)?d|api ?key) ", words):
        return _Kind.TOKEN
    return _Kind.KEY if re.search(r"\b(?:secret|token|key) ", words) else _Kind.NONE


def is_telling(name: str) -> bool:
    return _kind(name) is not _Kind.NONE


@functools.lru_cache(4096)
def is_authorization(name: str) -> bool:
    """Whether it names a header, or a client's attribute, whose value authenticates a request."""
    if re.search(r"(?i)(?:authorization|api[_-]?key|auth[_-]?token|^cookie)$", name[-80:]):
        return True
    is_header = "-" in name and _kind(name) in (_Kind.KEY, _Kind.TOKEN, _Kind.SECRET)
    return is_header and bool(re.search(r"(?i)^x-|(?:cookie|private-token|subscription-key)$", name[:80]))


# Whether a value is what its name suggests.

_UUID = r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_SCHEME = r"(?i:bearer|basic|token|key|api-?key|bot|negotiate|ntlm) +"
_PLACEHOLDER = (
    r"<.*>|\[.*\]|\$?\{.*\}|\$[A-Z_]+|%s|[*xX.]+|(?i:none|null|true|false|yes|no|empty)|\d{1,3}|\d*\.\d+"
    r"|[A-Z_]*_(?:KEY|TOKEN|SECRET|PASSWORD)[A-Z_]*|(?:~|\.\.?|[A-Z]:)?[/\\][\w.@ /\\-]*"
)


def _is_word(value: str) -> bool:
    return len(value) < 12 and value.isalpha() and not _looks_random(value)


def _looks_random(value: str) -> bool:
    """Whether a stretch of it changes between letters and digits, or between cases, as no name does."""
    value = value[:512]
    for run in re.findall(r"[A-Za-z0-9]{8,}", value):
        digits = len(re.findall(r"\d+", run))
        if digits >= 3 or (digits and len(run) >= 16 and not run.isdigit()):
            return True
        if len(re.findall(r"[A-Z][a-z]?(?![a-z])", run)) >= 6 and not run.isupper():
            return True
    return bool(re.search(_UUID, value))


def _judge(kind: _Kind, value: str) -> Secret | None:
    if not value or (re.fullmatch(_PLACEHOLDER, value[:512]) and not _looks_random(value)):
        return None
    if kind >= _Kind.SECRET:
        return Secret(value, kind is _Kind.PASSWORD or not _is_word(value.replace(" ", "")))
    if re.search(r"\s", value):
        return None
    if kind is _Kind.KEY:
        return Secret(value, not re.fullmatch(_UUID, value)) if _looks_random(value) else None
    if _is_word(value) or len(value) < (6 if value.isdigit() else _SHORTEST):
        return None
    return Secret(value, len(value) >= 16 or bool(re.search(r"\d", value)))


# Secrets in text.

# (clue, pattern). A pattern runs only on text whose lower case holds its clue. Its group is the secret.
_SHAPES = (
    (
        "",
        r"(?<![^\W_])(sk-(?!learn)[\w-]{16,}|(?:g?sk|hf|r8|gh[pousr]|github_pat|npm|whsec)_[^\W_]{20}\w*"
        r"|[sr]k_(?:live|test)_\w{16,}|(?:xai|pplx|nvapi|tvly|pypi)-[\w-]{32,}|(?:xox[a-z]|glpat)-[\w-]{16,}"
        r"|AIza[\w-]{35}|A[KS]IA[A-Z0-9]{16}|ya29\.[\w.-]{20,}|SG\.[\w-]{20,64}\.[\w-]{20,}|dapi[0-9a-f]{32}"
        r"|(?<![_-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*)",
    ),
    (
        "private key",
        r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----(?s:.*?)(?:-----END [A-Z ]+-----|\Z))",
    ),
    ("://", r"""://[^\s/?#:"']{0,256}+:(?!\d+[/?#])([^\s"']{1,256}?)@(?![^\s/"']{0,256}@)"""),
    ("://", r"://([\w-]{16,256}):?@"),
    ("%40", r"(?i)%3A%2F%2F[\w.-]{0,256}%3A([\w.%!*~-]{1,256})%40"),
    ("@tcp(", r""":([^\s:"']{1,256})@tcp\("""),
    ("hook", r"(?i)(?:hooks\.slack\.com/\w+|/webhook\w{0,3}|/hooks/catch)/(?=[\w@/-]{0,80}\d)([\w@/-]{16,})"),
    ("/bot", r"/bot(\d{6,12}:[\w-]{30,})"),
    ("code=", r"[?&]code=([\w%=-]{20,})"),
    ("bearer", r"(?i)\bbearer(?: |%20)(?=[a-z]{0,20}+(?:[\d_]|[.-]\w[\w.-]{10})|\w{20})([\w.~+/=-]{6,})"),
    ("basic ", r"\bBasic (?=[A-Za-z]{0,40}[\d=]|(?:[a-z]{0,4}[A-Z]){4})([A-Za-z0-9+/]{8,}=*)"),
    ("-u", r"""(?<![\w-])(?:-u|--user)(?:[ =]|', ')["']?[\w.@-]{0,64}:(?!\d+\b|//)([^\s"']+)"""),
    ("-p", r"""\b(?:mysql\w{0,9}|mariadb)\b.{0,200}?[ '"]-p([^\s"']+)"""),
    ("-p", r"""\b(?:sshpass|login|mongo\w{0,9})\b.{0,200}?[ '"]-p(?: |', ')?([^\s"']+)"""),
    ("redis-cli", r"""\bredis-cli\b.{0,200}?[ '"]-a(?: |', ')([^\s"']+)"""),
    ("auth", r"""(?i)auth(?: ?= ?)?\([^,()\n]{1,80}, ?["']([^"'\n]{1,256})["']"""),
)
# Too long and too mixed for a word, a hash or a UUID, and not part of a path or of a prefixed id.
_UNNAMED = (
    r"(?<![\w/.+%-])(?<![Ii][Dd]..)(?<![Ii][Dd]....)(?<![Ii][Dd].)[A-Za-z0-9+]{32,128}+={0,2}(?![\w/-])"
)

_QUOTE = r"""\\{0,7}["']"""
_NAME = rf"(?<![\w-])(?=(?i:api |access |[\w-]{{0,60}}?(?:{_CLUE})))((?i:api |access )?[\w-]{{1,80}}+)"
_SEPARATOR = (
    rf"(?P<equals>(?:{_QUOTE}\]?|: ?str)? {{0,9}}(?:=>|:=|=(?!=)|%3[Dd]) {{0,9}}|>(?=[^<\n]{{1,256}}</))"
    rf"|(?P<colon>(?:{_QUOTE})? ?: {{0,9}})"
    rf"|(?P<comma>{_QUOTE}, ?(?=b?{_QUOTE}))"
    r"|(?P<space> {1,9}(?:(?:is|was|provided|given|used|value|invalid|rejected):? ){0,3})"
)
_VALUE = (
    rf"(?:(?:\w{{0,20}}\(|\[)?[bfru]?(?P<quote>{_QUOTE}))?(?P<scheme>{_SCHEME})?"
    r"(?P<value>(?(quote)(?:(?!(?P=quote))\\?.)++"
    r"""|(?:\{[^}\s"']{1,256}\}"""
    r"""|(?![\[({])(?:(?![&;,][\w -]{1,30}=|</|\\[nrt"'])[^\s"'])*[^\s"'\\.,;:&<)\]}])))"""
)
_CODE = r"[A-Za-z_][\w.]*[(\[].*|[A-Za-z_]\w*(?:\.[A-Za-z_]+)+"


def _suspects(text: str) -> Iterator[_Span]:
    if len(text) < 6 or text.isalpha():
        return
    lower = text.lower()
    for clue, pattern in _SHAPES:
        if clue in lower:
            for found in re.finditer(pattern, text):
                if _judge(_Kind.PASSWORD, found[1]) or found[1].isdigit():
                    yield _Span(*found.span(1))
    for found in re.finditer(_UNNAMED, text) if len(text) >= 32 else ():
        if found[0] not in (found[0].lower(), found[0].upper()) and len(re.findall(r"\d+", found[0])) >= 3:
            yield _Span(*found.span(), is_certain=False)
    if re.search(_CLUE, lower):
        yield from (span for _, span in _after_names(text))


def _after_names(text: str) -> Iterator[tuple[str, _Span]]:
    """The secrets in ``name=value``, ``name: value``, ``"name", "value"`` and ``name value``."""
    done = 0
    for found in re.finditer(f"{_NAME}(?:{_SEPARATOR})", text):
        name = found[1]
        position = found.end()
        if position < done or not _kind(name):
            continue
        if name.lower().endswith("cookie") and (
            jar := _match(r"""["']?([\w.-]{1,80}=[^\n"']+)""", text, position)
        ):
            done = jar.end()
            yield name, _Span(*jar.span(1))
            continue
        while value := _match(_VALUE, text, position, position + 256):
            if secret := _judge_in_text(found, value):
                value = _match(_VALUE, text, position) or value
                done = value.end()
                yield name, _Span(*value.span("value"), secret.is_certain)
            is_list = text[found.end()] == "[" and (secret or position == found.end())
            if not is_list or not (comma := _match(f"{_QUOTE}, ?(?={_QUOTE})", text, value.end())):
                break
            position = comma.end()


def _match(pattern: str, text: str, start: int, end: int = sys.maxsize) -> re.Match[str] | None:
    return re.compile(pattern).match(text, start, end)


def _judge_in_text(named: re.Match[str], found: re.Match[str]) -> Secret | None:
    """Text also holds source code and sentences, in which what follows a name is seldom its value."""
    name = named[1]
    kind = _kind(name)
    value = found["value"]
    following = found.string[found.end() : found.end() + 1]
    is_name = re.sub(r"[_-]", "", value).isalpha() and not _looks_random(value)
    is_in_query = named.start() > 0 and named.string[named.start() - 1] in "?&"
    is_header = found["scheme"] or (named["colon"] and "-" in name and is_authorization(name))
    if is_in_query or is_header or (found["quote"] and kind is _Kind.TOKEN and not named["space"]):
        is_sentence = following == " " and is_name and len(value) < 12
        if len(value) >= 8 and not is_sentence and not (named["comma"] and not is_authorization(name)):
            return _judge(max(kind, _Kind.SECRET), value)
    if name.startswith("-"):
        is_value = not value.startswith("--")
    elif named["comma"]:
        is_value = not is_name
    elif named["space"]:
        is_marked = (
            bool(found["quote"]) or ":" in named["space"] or bool(re.search(r"[a-z]\d.|\d[a-z]", value))
        )
        is_value = _looks_random(value) or is_marked
    elif found["quote"]:
        is_value = True
    elif named["colon"]:
        is_value = not is_name or len(value) >= 12 or following in "\n,;}'\""
    else:  # `self.key = key`, or `f(password=password)`
        is_value = not (is_name and _kind(value) and (" " in named["equals"] or following in (",", ")")))
    is_code = not found["quote"] and re.fullmatch(_CODE, value)
    return _judge(kind, value) if is_value and not is_code else None


@functools.lru_cache(16)
def _spellings(known: frozenset[str]) -> tuple[str, ...]:
    """Each secret as it is, and as a URL, a repr, JSON or base64 would spell it."""
    found = set()
    for secret in known:
        raw = secret.encode(errors="replace")
        found |= {secret, unquote(secret), quote(raw, safe=""), quote(raw), quote_plus(raw)}
        found |= {repr(secret)[1:-1], json.dumps(secret)[1:-1]}
        if len(raw) >= 8:  # whole groups of three bytes are spelt the same whatever surrounds them
            for part in (raw, raw[1:], raw[2:]):
                found.add(base64.b64encode(part[: len(part) // 3 * 3]).decode())
    return tuple(spelling for spelling in found if len(spelling) >= _SHORTEST and spelling not in REDACTED)


def _occurrences(text: str, spellings: Iterable[str]) -> Iterator[_Span]:
    for spelling in spellings:
        if spelling in text:
            pattern = re.escape(spelling)
            if len(spelling) < 6 or _is_word(spelling):  # it may be part of another word by chance
                pattern = rf"(?:(?<!\w)|(?<=-\w|\\n)){pattern}(?!\w)"
            yield from (_Span(*found.span()) for found in re.finditer(pattern, text))


def _without(text: str, spans: Iterable[_Span]) -> str:
    parts: list[str] = []
    done = 0
    for start, end, _ in sorted(spans):
        if start >= done:
            parts += text[done:start], REDACTED
        done = max(done, end)
    return "".join(parts) + text[done:]


# Secrets in values.


def _named_texts(name: object, value: object, attributes: bool = False) -> Iterator[tuple[str, str]]:
    """Each string in a literal, with its nearest name, and the settings in other objects' ``attributes``."""
    pending = [(name, value)]
    seen: set[int] = set()
    while pending:
        name, value = pending.pop()
        name = _text(name) or ""
        if (text := _text(value)) is not None:
            yield name, text
        elif type(value) is int and _kind(name) is _Kind.PASSWORD and abs(value) < 10**30:
            yield name, str(value)
        elif type(value) not in (int, float) and id(value) not in seen:
            seen.add(id(value))
            if issubclass(type(value), (dict, *_COLLECTIONS)):
                pending += _parts(name, value, sys.maxsize)
            elif attributes:
                yield from settings_in(name, value)


def settings_in(name: object, value: object) -> Iterator[tuple[str, str]]:
    """The named strings near the top of any object. What is large is data, and is passed over."""
    pending = deque([(name, value, 0)])
    seen: set[int] = set()
    while pending:
        name, value, depth = pending.popleft()
        name = _text(name) or ""
        if (text := _text(value)) is not None:
            if len(text) <= _LONGEST_SETTING:
                yield name, text
        elif depth < 4 and len(seen) < 4 * _MOST_SETTINGS and id(value) not in seen:
            seen.add(id(value))
            is_collection = issubclass(type(value), (dict, *_COLLECTIONS))
            parts = _parts(name, value, _MOST_SETTINGS) if is_collection else _attributes(value)
            pending += ((key, part, depth + 1) for key, part in parts if type(part) not in (int, float, bool))


def _text(value: object) -> str | None:
    if issubclass(type(value), str):
        return str.__str__(value)
    return value[:100_000].decode(errors="replace") if type(value) is bytes else None


def _parts(name: str, value: Any, most: int) -> list[tuple[object, object]]:
    base: Any = next(base for base in (dict, *_COLLECTIONS) if issubclass(type(value), base))
    if base.__len__(value) > most:
        return []
    if base is dict:
        return [part for key, entry in list(dict.items(value)) for part in ((key, entry), ("", key))]
    items = list(base.__iter__(value))
    parts: list[tuple[object, object]] = [(name, item) for item in items]
    if base in (set, frozenset):
        return parts
    if len(items) == 2:  # a header, or a user and a password
        is_login = re.search(r"(?i)(?:auth|login|cred\w*)$", name[-20:])
        parts.append(("password" if is_login else items[0], items[1]))
    if any(type(item) is str and item.startswith("-") for item in items):
        parts.append(("", repr([item for item in items if type(item) is str])))  # a command line
    return parts


def _attributes(value: object) -> list[tuple[object, object]]:
    """Read from its ``__dict__``, so that none of its code runs."""
    try:
        entries = object.__getattribute__(value, "__dict__")
    except AttributeError, TypeError:
        return []
    if issubclass(type(value), type(sys)):
        return [("api_key", entries.get("api_key"))]  # as in `openai.api_key = ...`
    if issubclass(type(value), type):
        return [
            (name, entry) for name, entry in list(entries.items()) if type(entry) is str and name[:1] != "_"
        ]
    return list(entries.items())[: 2 * _MOST_SETTINGS]


def secrets_in(name: str, text: str) -> list[Secret]:
    """What is suspect in a named string, by its name or by its own content."""
    found = [Secret(text[start:end], is_certain) for start, end, is_certain in _suspects(text)]
    if kind := _kind(name):
        bare = re.sub(f"^{_SCHEME}", "", text.strip())
        if bare != text.strip() and " " not in bare and is_authorization(name):
            kind = _Kind.PASSWORD
        parts = re.findall(r"""[^\s,;:|"'\[\]]{6,}""", bare)  # of a list of keys, or of `user:key`
        is_list = kind > _Kind.KEY and not re.search(r"\w \w", bare)
        candidates = [
            bare,
            *(part for part in parts if _looks_random(part) or (is_list and not _is_word(part))),
        ]
        if name.lower().endswith("cookie"):
            candidates += re.findall(r"=([^\s;]{8,})", bare)
        found += filter(None, (_judge(kind, candidate) for candidate in candidates))
    return found


def from_process() -> frozenset[str]:
    """The secrets in this process's environment and command line."""
    variables = tuple((name, os.environ.get(name, "")) for name in _watched(tuple(os.environ)))
    return _from_process(variables, tuple(map(str, getattr(sys, "argv", ()))))


@functools.lru_cache(1)
def _watched(names: tuple[str, ...]) -> list[str]:
    """The variables that are worth reading for each call. Reading all would cost more than the call does."""
    others = (name for name in names if name not in ("PWD", "OLDPWD"))
    return [name for name in others if _kind(name) or secrets_in(name, os.environ.get(name, ""))]


@functools.lru_cache(1)
def _from_process(variables: tuple[tuple[str, str], ...], arguments: tuple[str, ...]) -> frozenset[str]:
    known = set()
    for name, value in (*variables, *_named_texts("", arguments)):
        kind = _kind(name)
        known |= {secret.text for secret in secrets_in(name, value) if secret.is_certain or kind}
        if kind and re.fullmatch(r"[\w+=-]{16,}", value):  # here a key need not look random to be one
            known.add(value)
    return frozenset(known)


class Scrubber:
    """Knows the secrets that it is given, and those of the process, which it reads when first needed."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._given = frozenset(known)
        self._spelt: tuple[str, ...] | None = None

    def _known_in(self, text: str) -> Iterator[_Span]:
        if len(text) < _SHORTEST:
            return iter(())
        if self._spelt is None:
            self._spelt = _spellings(self._given) + _spellings(from_process())
        return _occurrences(text, self._spelt)

    def without_secrets(self, text: str) -> str:
        return _without(text, [*self._known_in(text), *_suspects(text)])

    def secrets_of(self, name: object, value: object, attributes: bool = False) -> Iterator[Secret]:
        for label, text in _named_texts(name, value, attributes):
            yield from secrets_in(label, text)
            yield from (Secret(text[start:end], True) for start, end, _ in self._known_in(text))

    def without_keys(self, name: object, value: Any) -> Any:
        """A literal without the keys that may be replaced. A sentence stays whole, whatever it quotes."""
        keys = frozenset(secret.text for secret in self.secrets_of(name, value) if secret.is_certain)

        def clean(_: str, text: str) -> str:
            rest = _without(text, _occurrences(text, keys))
            words = (word for word in rest.split() if not re.search(r"=|:$|^-|\[redacted\]", word))
            return rest if all(re.fullmatch(_SCHEME, f"{word} ") for word in words) else text

        return _rewritten("", value, clean) if keys else value

    def without_known(self, value: Any) -> Any:
        """A literal without known secrets, and without the values of authorization headers."""
        return _rewritten("", value, self._clean_data)

    def _clean_data(self, name: str | None, text: str) -> str:
        if name is None and not _may_be_key(text):
            return text  # so that numbers under ordinary names never need the environment
        if name and is_authorization(name) and any(s.is_certain for s in secrets_in(name, text)):
            return REDACTED
        spans = list(self._known_in(text))
        if re.search(r"authorization|cookie|-key|-token|x-", text.lower()):
            headers = ((name, span) for name, span in _after_names(text) if "_" not in name)
            spans += (span for name, span in headers if span.is_certain and is_authorization(name))
        return _without(text, spans)


@functools.lru_cache(4096)
def _may_be_key(name: str) -> bool:
    return len(name) >= 16 and _looks_random(name)


def _rewritten(name: Any, value: Any, clean: Callable[[Any, str], str]) -> Any:
    """A literal with ``clean(name, text)`` for each string. The name of a dict's key is None."""
    kind = type(value)
    if kind is str:
        return clean(name, value)
    if kind is bytes:
        return clean(name, value.decode("latin-1")).encode("latin-1")
    if kind is dict:
        return {
            _rewritten(None, key, clean): _rewritten(_text(key) or "", entry, clean)
            for key, entry in value.items()
        }
    if kind in (list, tuple) and len(value) == 2 and is_authorization(header := _text(value[0]) or ""):
        return kind((_rewritten(name, value[0], clean), _rewritten(header, value[1], clean)))
    return kind(_rewritten(name, part, clean) for part in value) if kind in _COLLECTIONS else value


def without_secrets(text: str, known: Collection[str] = ()) -> str:
    return Scrubber(known).without_secrets(text)


def is_credential(name: object, value: object) -> bool:
    """Whether a named literal is suspect, or holds something that is."""
    return any(Scrubber().secrets_of(name, value))


def masked(config: Mapping[str, Any]) -> dict[str, Any]:
    scrubber = Scrubber()
    return {
        name: REDACTED if any(scrubber.secrets_of(name, value, attributes=True)) else value
        for name, value in config.items()
    }
