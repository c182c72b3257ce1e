"""A digest of data, estimators and code that is the same in every process and every version of Python.

Objects count by value, and the user's own classes and functions by their source.
"""

import types
from typing import Any

from .._calls.arguments import ArgumentReader
from .._calls.source.reader import read_source
from ._format_1 import parts_of


def fingerprint(value: Any) -> str:
    reader = _InputReader()
    arrays: list[Any] = []
    contents = reader.digest(value)
    source = read_source((("the search", code) for code in list(reader.code)), arrays)
    return reader.digest([contents, source.digest(), arrays])


class _InputReader(ArgumentReader):
    def _parts(self, value: Any) -> Any:
        is_code = isinstance(value, type | types.FunctionType | types.MethodType)
        return (not is_code and list(parts_of(value))) or super()._parts(value)
