"""A copy of the checkpoint in a temporary file with no name, where nobody can delete or edit it.

The system frees it with the process. A temporary folder that is full stops no sweep: the mirror is then
lost, vouches for any content, and raises its error only when asked for a copy.
"""

import os
import stat
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from .disk import chunks


class Mirror:
    """For one thread at a time. ``size`` counts on even when the mirror is lost."""

    def __init__(self) -> None:
        self.size = 0
        self._copy: IO[bytes] | OSError
        try:
            # Unbuffered, or a forked child would flush our bytes a second time.
            self._copy = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        except OSError as error:
            self._copy = error

    def extend(self, content: Iterable[bytes]) -> None:
        for chunk in content:
            self._store(chunk)
            self.size += len(chunk)

    def content(self) -> Iterator[bytes]:
        if isinstance(self._copy, OSError):
            raise OSError(self._copy.errno, f"the temporary folder took no copy ({self._copy.strerror})")
        return chunks(self._copy, 0, self.size)

    def matches(self, path: Path, start: int, end: int) -> bool:
        """Whether the file has our bytes from ``start`` to ``end``."""
        end = min(end, self.size)
        with path.open("rb") as file:
            return self._shared(file, start, start, end) == end - start

    def covers(self, path: Path) -> bool:
        """Whether nothing would be lost with what is at ``path``.

        An old copy is a start of ours. So is a truncated file, but for the last lines that we have added.
        """
        try:
            found = path.stat()
            if not stat.S_ISREG(found.st_mode) or found.st_size > self.size:
                return False
            with path.open("rb") as file:
                head = self._shared(file, 0, 0, found.st_size)
                tail = found.st_size - head
                return self._shared(file, head, self.size - tail, self.size) == tail
        except OSError:
            return not os.path.lexists(path)

    def close(self) -> None:
        if not isinstance(self._copy, OSError):
            self._copy.close()

    def _store(self, chunk: bytes) -> None:
        if isinstance(self._copy, OSError):
            return
        try:
            self._copy.seek(self.size)
            while chunk:
                chunk = chunk[self._copy.write(chunk) :]
        except OSError as error:
            self.close()
            self._copy = error

    def _shared(self, file: IO[bytes], offset: int, start: int, end: int) -> int:
        """How many of our bytes from ``start`` to ``end`` the file has at ``offset``, before it differs."""
        if isinstance(self._copy, OSError):
            return end - start
        file.seek(offset)
        count = 0
        for ours in chunks(self._copy, start, end):
            theirs = file.read(len(ours))
            if theirs != ours:
                pairs = enumerate(zip(ours, theirs, strict=False))
                return count + next((at for at, (a, b) in pairs if a != b), len(theirs))
            count += len(ours)
        return count
