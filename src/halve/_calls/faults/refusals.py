"""Reads a service's refusal from a client's error, into one form for every protocol.

The attributes that clients have in common are read wherever they are found. An error that comes over gRPC,
or in the middle of a stream, has a code but no HTTP status, so it gets the one that its code stands for.
Only the fields that describe the error are read, as others may echo the prompt or the answer.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..secrets import attribute
from .inspection import class_names, result_of, text

# From google.rpc.Code, botocore's retry rules and service models, and the SDKs' error types. Codes are in
# lower case, without underscores or a last "error" or "exception". Classes come with their package.
_CODES = {
    400: "failedprecondition invalidargument invalidrequest outofrange validation",
    401: """authentication authfailure expiredtoken incompletesignature invalidclienttokenid invalidgrant
        invalidsignature invalidtoken signaturedoesnotmatch tokenrefreshrequired unauthenticated
        unrecognizedclient anthropic.CredentialsError azure.ClientAuthenticationError
        botocore.CredentialRetrievalError botocore.LoginError botocore.NoAuthTokenError
        botocore.NoCredentialsError botocore.PartialCredentialsError botocore.ProfileNotFound
        botocore.SSOError botocore.TokenRetrievalError google.DefaultCredentialsError google.RefreshError
        huggingface_hub.LocalTokenNotFoundError""",
    402: "billing litellm.BudgetExceededError",
    403: "accessdenied permission permissiondenied",
    404: "notfound",
    408: "modeltimeout requesttimeout",
    409: "aborted conflict",
    429: """bandwidthlimitexceeded ec2throttled limitexceeded modelnotready priorrequestnotcomplete
        provisionedthroughputexceeded ratelimit ratelimitexceeded requestlimitexceeded requestthrottled
        resourceexhausted slowdown throttled throttling toomanyrequests transactioninprogress""",
    500: """api dataloss internal internalfailure internalserver internalstreamfailure modelstream server
        unknown huggingface_hub.IncompleteGenerationError""",
    501: "unimplemented",
    503: "idpcommunication serviceunavailable unavailable anthropic.RetryableError",
    504: "deadlineexceeded timeout vectorstoretimeout",
    529: "overloaded serverisoverloaded huggingface_hub.OverloadedError",
}
_STATUSES = {code: status for status, codes in _CODES.items() for code in codes.split()}
_SPECIFIC = (401, 402, 408, 429)  # AWS sends these as 400, 403 or 503, so the code outranks the status
_CODE_FIELDS = {"code", "type", "status", "reason", "error_code", "error_type"}
_TEXT_FIELDS = {"error", "errors", "message", "detail", "details", "violations", "quotaid", "quota_limit"}
_HEADERS = (
    ("response", "headers"),
    ("response", "ResponseMetadata", "HTTPHeaders"),
    ("headers",),
    ("litellm_response_headers",),
)
_STREAM_ERRORS = {"huggingface_hub.TextGenerationError", "litellm.MidStreamFallbackError"}
_ECHO = r"""input\\?['"]:|input_value=|failed_generation"""  # in a message that holds a whole body
_LONGEST_TEXT = 8000


class Refusal(NamedTuple):
    status: int | None  # what the refusal amounts to; None for a stream's error with an unknown code
    sent_status: int | None  # the HTTP status, if the error has one
    message: str  # the error's class, and the service's own words
    headers: dict[str, Any]  # or gRPC's trailers, by names in lower case
    whole_text: str
    is_midway: bool  # the service had started work


def read_refusal(error: BaseException) -> Refusal | None:
    names = class_names(error)
    if any(name.endswith("ResponseValidationError") for name in names):
        return None  # the service did answer, though litellm gives this the status 500
    if "grpc.RpcError" in names or "grpc.RpcError" in class_names(attribute(error, "response")):
        return _of_rpc(error)
    sent = _sent_status(error)
    if sent is None and (known := _first_status(names)):
        status = 503 if attribute(error, "retryable") is True else known
        return Refusal(status, None, _message(error, []), {}, text(error), _is_in_stream(error))
    body = _body(error, sent)
    fields = list(_fields(body, "message"))
    if sent is None and not fields:
        return None
    headers = {name: value for path in _HEADERS for name, value in _headers(_entry(error, *path))}
    codes = [value for name, value in fields if name in _CODE_FIELDS]
    codes.append(text(headers.get("x-amzn-errortype", "")).partition(":")[0])
    meant = _first_status([_code(code) for code in codes])
    return Refusal(
        status=meant if sent is None or (meant in _SPECIFIC and sent not in (401, 402)) else sent,
        sent_status=sent,
        message=_message(error, [value for _, value in fields]),
        headers=headers,
        whole_text=f"{text(error)[:_LONGEST_TEXT]} {text(body)[:_LONGEST_TEXT]}",
        is_midway=sent is None or _is_in_stream(error),
    )


def _of_rpc(error: BaseException) -> Refusal:
    """Google's clients keep gRPC's error as the response."""
    rpc = attribute(error, "response") or error
    code = text(attribute(result_of(rpc, "code"), "name"))
    trailers = dict(iter(result_of(rpc, "trailing_metadata") or ()))  # as a mapping, grpc.aio's holds lists
    details = trailers.get("grpc-status-details-bin", b"")
    strings = [found.decode() for found in re.findall(rb"[ -~]{4,}", details)]  # quota ids and reasons
    message = _message(error, [code, text(result_of(rpc, "details")), *strings])
    return Refusal(
        _first_status([_code(code)]), None, message, trailers, message, code == "DEADLINE_EXCEEDED"
    )


def _sent_status(error: BaseException) -> int | None:
    found = [attribute(error, "status_code"), attribute(error, "http_status")]
    found += (attribute(error, "response", name) for name in ("status_code", "status"))
    found.append(_entry(error, "response", "ResponseMetadata", "HTTPStatusCode"))
    if _has_any(error, "headers", "response"):  # alone, these names could mean anything
        found.append(status := attribute(error, "status"))
        if not isinstance(status, int):  # aiohttp warns of its `code`
            found.append(attribute(error, "code"))
    if "requests.RetryError" in class_names(error) or "urllib3.MaxRetryError" in class_names(error):
        found += map(int, re.findall(r"too many (\d{3}) error responses", text(error)))
    return next((int(status) for status in found if isinstance(status, int) and 400 <= status < 600), None)


def _is_in_stream(error: BaseException) -> bool:
    """Some clients give a stream's error a status or a class of its own."""
    is_accepted = attribute(error, "response", "status_code") == 200
    return is_accepted or not _STREAM_ERRORS.isdisjoint(class_names(error))


def _body(error: BaseException, sent: int | None) -> Any:
    if not sent and not _has_any(error, "request", "response", "status_code"):
        return None
    found = [attribute(error, "body"), _entry(error, "response", "Error"), attribute(error, "error")]
    if sent:  # otherwise the response holds the answer so far
        details = attribute(error, "details")
        found += [details if isinstance(details, dict) else None, attribute(error, "response", "text")]
        found.append(result_of(error, "peek"))  # urllib leaves the body unread
    body = next((part for part in found if isinstance(part, str | bytes | dict | list) and part), None)
    if isinstance(body, bytes):
        body = body.decode(errors="replace")
    try:
        return json.loads(body) if isinstance(body, str) else body
    except ValueError, RecursionError:
        return body


def _fields(value: Any, name: str, depth: int = 8) -> Iterator[tuple[str, str]]:
    """The names and values of the fields that describe the error."""
    if isinstance(value, str | int):
        yield name, text(value)
    elif isinstance(value, list) and depth:
        for item in value:
            yield from _fields(item, name, depth - 1)
    elif isinstance(value, dict) and depth:
        for key, item in value.items():
            if (key := text(key).lower()) in _CODE_FIELDS or key in _TEXT_FIELDS:
                yield from _fields(item, key, depth - 1)


def _code(value: str) -> str:
    return re.sub(r"_|(error)?(exception)?$", "", value.lower())


def _first_status(codes: list[str]) -> int | None:
    """A code may itself be a status. One that is specific goes before a general type."""
    found = [int(code) if re.fullmatch(r"[45]\d\d", code) else _STATUSES.get(code) for code in codes]
    return min(filter(None, found), key=lambda status: status not in _SPECIFIC, default=None)


def _message(error: BaseException, parts: list[str]) -> str:
    said = "; ".join(dict.fromkeys(part for part in parts if part not in ("", "error"))) or text(error)
    return f"{type(error).__name__}: {re.split(_ECHO, said[:_LONGEST_TEXT])[0]}".removesuffix(": ")


def _headers(headers: Any) -> list[tuple[str, Any]]:
    try:
        return [(str(name).lower(), value) for name, value in headers.items()]
    except Exception:
        return []


def _has_any(error: BaseException, *names: str) -> bool:
    return any(hasattr(type(error), name) or name in vars(error) for name in names)


def _entry(value: Any, *names: str) -> Any:
    for name in names:
        value = value.get(name) if isinstance(value, dict) else attribute(value, name)
    return value
