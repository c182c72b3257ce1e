"""The file that keeps a trial's output."""

import contextlib
import os
from pathlib import Path

MAX_LOG = 1 << 20  # bytes
_HEAD = MAX_LOG // 8
_TAIL = MAX_LOG // 2
_GAP = b"\n[... output left out ...]\n"


def append(path: Path | None, data: bytes) -> None:
    """A file that grows past the limit loses its middle. No output is worth failing a trial for."""
    if path is None or not data:
        return
    with contextlib.suppress(OSError):
        if not path.parent.is_dir():
            os.makedirs(path.parent, exist_ok=True)
        with path.open("ab") as file:
            if file.tell() + len(data) <= MAX_LOG:
                file.write(data)
                return
        whole = path.read_bytes() + data
        path.write_bytes(whole[:_HEAD] + _GAP + whole[-_TAIL:])
