"""Writes a file that was asked for: whole or not at all, and never over a sweep's record."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from .._journal.reader import locate
from .._util.errors import HalveError


@contextmanager
def replacing(output: str | os.PathLike[str]) -> Iterator[TextIO]:
    path = locate(output)
    draft = path.with_name(f".halve-{secrets.token_hex(4)}.tmp")
    try:
        _check(path, output)
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                if path.exists():
                    shutil.copymode(path, draft)  # a private file stays private
                yield file
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise HalveError(f"can't write {output}: {error.strerror}") from None


def _check(path: Path, output: object) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise HalveError(f"can't write {output}: it is not a file")
    with path.open("rb") as file:
        start = b"".join(file.read(4096).split()).removeprefix(b"\xef\xbb\xbf")
    is_hpbandster = path.name in ("results.json", "configs.json") and start.startswith(b"[[")
    if b'"halve":"checkpoint"' in start.partition(b"}")[0] or is_hpbandster:
        raise HalveError(f"{output} is a sweep's record, and is never overwritten; choose another output")
