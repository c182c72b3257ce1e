"""Knows a lost connection by its class, and whether the service had started work by then."""

import errno

from ..secrets import chain
from .inspection import class_names, frames, package

_HTTPX = ("TimeoutException", "NetworkError", "RemoteProtocolError", "ProxyError")
_CLIENTS = {
    "aiohttp": ("ClientConnectionError", "ClientPayloadError"),
    "azure": ("ServiceRequestError", "ServiceResponseError", "IncompleteReadError"),
    "botocore": ("ConnectionError", "HTTPClientError", "IncompleteReadError"),
    "google": ("TransportError",),
    "http": ("IncompleteRead", "BadStatusLine"),
    "httpcore": _HTTPX,
    "httpx": _HTTPX,
    "mistralai": ("NoResponseError",),
    "requests": ("ConnectionError", "Timeout", "ChunkedEncodingError", "RetryError"),
    "socket": ("gaierror",),
    "ssl": ("SSLEOFError", "SSLCertVerificationError"),
    "urllib": (),
    "urllib3": ("TimeoutError", "ProtocolError", "MaxRetryError"),
}
_LOST = {f"{client}.{name}" for client, names in _CLIENTS.items() for name in names}
_LOST |= {"APIConnectionError", "APITimeoutError"}  # many SDKs share these names
_NO_ROUTE = {errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH}
_BAD_SETUP = {"UnsupportedProtocol", "LocalProtocolError", "SSLCertVerificationError"}
_NEVER_SENT = {"ConnectTimeout", "PoolTimeout", "ConnectionTimeoutError", "ConnectTimeoutError"}
_BROKEN_BODY = {
    "IncompleteRead",
    "IncompleteReadError",
    "ChunkedEncodingError",
    "ClientPayloadError",
    "ResponseStreamingError",
}
_BODY_READERS = {"iter_raw", "aiter_raw"}  # httpx has no class for a broken body


def is_lost(error: BaseException) -> bool:
    if not _LOST.isdisjoint(class_names(error)):
        return True
    if not isinstance(error, OSError):
        return False
    packages = {package(frame.f_globals.get("__name__")) for frame in frames(error)}
    if isinstance(error, TimeoutError | BrokenPipeError):  # objectives have deadlines and pipes of their own
        return error.errno == errno.ETIMEDOUT or not packages.isdisjoint(_CLIENTS)
    is_to_a_child = "multiprocessing" in packages
    return (isinstance(error, ConnectionError) and not is_to_a_child) or error.errno in _NO_ROUTE


def is_misconfigured(error: BaseException) -> bool:
    """Whether the client could never connect, as with a bad URL or certificate."""
    return not _BAD_SETUP.isdisjoint(_linked_names(error))


def was_cut_off(error: BaseException) -> bool:
    """Whether the client gave up on a request that it had sent, or the answer broke off."""
    names = _linked_names(error)
    if not names.isdisjoint(_NEVER_SENT):
        return False
    if any(is_lost(link) and "Timeout" in type(link).__name__ for link in chain(error)):
        return True
    functions = {frame.f_code.co_name for link in chain(error) for frame in frames(link)}
    return bool(names & _BROKEN_BODY or functions & _BODY_READERS)


def _linked_names(error: BaseException) -> set[str]:
    """Suppressed contexts count here, as httpcore hides the cause of its errors."""
    return {type(link).__name__ for link in chain(error)}
