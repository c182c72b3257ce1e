"""The signature of a user's function, whose annotations may name what is imported only for a type checker."""

import inspect
from annotationlib import Format
from typing import Any


def signature_of(function: Any, follow_wrapped: bool = True) -> inspect.Signature:
    return inspect.signature(function, follow_wrapped=follow_wrapped, annotation_format=Format.STRING)
