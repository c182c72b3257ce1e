"""Reads what a service's message means, where its status doesn't tell.

A status says too little: a bad key may come as 400 or 403, and 429 covers both a full minute and an empty
account. Messages and codes are compared as plain words, so that ``API_KEY_INVALID``, ``ApiKeyInvalid`` and
"API key invalid" are the same. A subject must stand next to what is wrong with it, since a healthy
service's messages also mention keys, quotas and billing.
"""

import re

# What may stand between a subject and its trouble: its name, as in "key sk-1 was revoked", and small words.
_OTHER_SUBJECT = r"(?:the|this|your|for|to|model|request|prompt|input|content)\b"
_IS = (
    rf"(?:(?: (?!{_OTHER_SUBJECT})\w+){{1,5}}(?= (?:is|was|has) ))?"
    r" (?:(?:is|are|was|has|have|been|currently|now|reported|as|id|provided|supplied|you"
    r"|included in the request|environment|env|variable|var|either) ){0,6}"
)
_KEY = r"(?:(?:api|access|auth\w*|bearer|security|session|subscription) ?(?:key|token)|credentials?)"
_ABSENT = r"(?:missing|required|unset|not (?:set|found|provided|configured)|must be (?:set|provided))"
_CLOSED = r"(?:disabled|deactivated|suspended|terminated|blocked|banned|deleted|inactive|not active|expired)"
_BAD = r"(?:invalid|incorrect|wrong|bad|expired|revoked|missing|no) (?:or \w+ |x )?"
_IS_BAD = (
    rf"{_IS}(?:invalid|incorrect|(?:not|no longer) valid|revoked|leaked|does not exist|{_CLOSED}|{_ABSENT})"
)
_NO_KEY = (
    rf"(?:no|missing|provide an?|did not find) (?:\w+ )?(?:api key|credentials)"
    rf"|(?:api key|credentials)(?: client option)?{_IS}{_ABSENT}|could not resolve authentication"
    r"|(?:please set|setting) (?:the )?\w+ api key"
)
_ACCOUNT = (
    rf"(?:account|organi[sz]ation|project|subscription|consumer|workspace|billing){_IS}"
    rf"(?:{_CLOSED}|on hold|overdue|past due|arrears|not enabled)"
    r"|authentication failed|not authenticated|unregistered callers|api key (?:\w+ ){1,2}blocked"
    r"|invalid grant|unable to locate credentials|reauthentication is needed"
    r"|default credentials were not found|access was terminated|in good standing|service disabled"
)
_MONEY = (
    r"(?:insufficient|not enough|out of|no|have any|used all(?: \w+)?) (?:account |prepaid )?"
    rf"(?:credits?|balance|funds)|(?:credits?|balance){_IS}(?:too low|insufficient|exhausted|depleted)"
    r"|insufficient (?:\w+ )?quota|quota is not enough|spend(?:ing)? (?:limit|cap)"
    r"|billing (?:hard )?limit|billing to be enabled"
    r"|enable billing|billing required|payment (?:required|failed|declined)|invalid payment|unpaid"
    rf"|arrearage|exceeded budget|(?:trial|invoice|bill){_IS}(?:ended|expired|overdue|past due)"
    rf"|free tier(?: \w+){{0,3}}{_IS}exhausted"
    rf"|(?<!thinking )(?<!reasoning )(?<!token )budget{_IS}exceeded"
)
_USED_UP = r"exceed\w*|reached|exhausted|used up|out of|too many|limited to|hit"
_QUOTA = r"quotas?|(?:usage|key|credit|plan) limits?"
_LIMIT = rf"{_QUOTA}|limit(?:s|ed)?|too many"
_LONG_PERIOD = r"per (?:day|week|month)|daily|weekly|monthly|[rt]pd"
_SHORT_PERIOD = r"per (?:min|minute|sec|second|hour)|[rt]pm|qp[sm]|concurren\w+"
# The name of a class or a type, such as RateLimitError, is also given to a used-up quota.
_RATE = (
    rf"{_SHORT_PERIOD}|resource (?:has been )?exhausted|(?:try again|retry) (?:later|shortly)"
    r"|(?:rate limit\w*|throttl\w+|too many requests)\b(?! error)"
)
_THROTTLING = rf"rate limit{_IS}(?:exceeded|reached)|exceeded (?:\w+ ){{0,3}}rate limit|rate limited"
_LASTING = (
    r"request too large|message larger than max|request over deployment|requires more system memory"
    r"|already exists|resource exists"
)


def blames_account(message: str, status: int | None, has_wait: bool) -> bool:
    """Whether it tells of a bad key, a closed account, an unpaid bill or a used-up quota."""
    words = _words(message)
    key = rf"(?:{_KEY}|key|token)" if status == 403 else _KEY  # in a 400, these may be the prompt's
    if _says(f"{_BAD}{key}|{key}{_IS_BAD}|{_NO_KEY}|{_ACCOUNT}|{_MONEY}", words):
        return True
    if not _says(_USED_UP, words) or _says(_LASTING, words):
        return False
    if _says(_LONG_PERIOD, words) and _says(_LIMIT, words):
        return True  # Google asks for a short wait even then
    return _says(_QUOTA, words) and not has_wait and not _says(_RATE, words)


def lacks_key(summary: str) -> bool:
    """Whether an error from no service says that a key is missing. What it goes on to quote is left out."""
    if re.fullmatch(r"KeyError: '[A-Z_]*(API_KEY|API_TOKEN|ACCESS_KEY|ACCESS_KEY_ID|HF_TOKEN)'", summary):
        return True
    opening = re.split(r""": |['"]""", summary.partition(": ")[2][:300].lstrip('"'))[0]
    return _says(_NO_KEY, _words(opening))


def is_throttling(message: str) -> bool:
    words = _words(message)
    return _says(_THROTTLING, words) or all(_says(part, words) for part in (_QUOTA, _USED_UP, _SHORT_PERIOD))


def is_lasting(message: str) -> bool:
    """Whether the same request would be refused again, though its status is one that usually passes."""
    return _says(_LASTING, _words(message))


def _words(message: str) -> str:
    """Lower-case words. A stop is kept, so that no phrase runs from one sentence or field to the next."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", message.replace(" / ", " per "))
    return " ".join(re.findall(r"[a-z0-9]+|[.;](?=\s)", spaced.lower()))


def _says(pattern: str, words: str) -> bool:
    return re.search(rf"\b(?:{pattern})\b", words) is not None
