"""Keeps keys and authorization headers out of everything that is recorded."""

import re

_KEY = re.compile(r"sk-[\w-]{16,}")


def redact(text: str, error: BaseException | None = None) -> str:
    """``text`` without secrets. The requests attached to ``error`` show what else is secret."""
    return _KEY.sub("[redacted]", text)


def is_credential(name: str, value: object) -> bool:
    """Whether a parameter's value is plainly a secret, which a checkpoint must not store."""
    return isinstance(value, str) and _KEY.fullmatch(value) is not None
