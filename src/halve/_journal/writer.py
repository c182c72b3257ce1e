"""Appends to a checkpoint.

A line reaches the operating system before ``write`` returns, so a killed process loses nothing.
A thread syncs to the disk in groups and keeps the file whole, even while an objective blocks the event loop.
"""

import contextlib
import threading
import time
from collections.abc import Iterable, Iterator

import msgspec

from .._util.errors import CheckpointError
from .disk import sync_path
from .file import File
from .lock import Lock
from .records import MAX_LINE, Line

_KEEP_INTERVAL = 0.1
_SYNC_INTERVAL = 0.4  # it is noticed only at the next look, which makes half a second


class Writer:
    """After one failed write every later one fails, so that a torn line can only be the last."""

    def __init__(self, lock: Lock, length: int) -> None:
        """Open the file, and cut off whatever lies beyond ``length``."""
        self._path = lock.path
        self._encode = msgspec.json.Encoder().encode
        self._error: OSError | CheckpointError | None = None
        self._is_lost = False
        self._closing = threading.Event()
        self._upkeep = threading.Lock()
        with self._noting_errors():
            self._file = File(lock, length)
        self.check()
        self._keeper = threading.Thread(target=self._keep_until_closed, name="halve journal", daemon=True)
        self._keeper.start()

    def write(self, line: Line) -> None:
        self.write_bytes(self._encode(line) + b"\n")

    def write_all(self, lines: Iterable[Line]) -> None:
        """In as few writes as the limit on a line allows."""
        data = bytearray()
        for line in lines:
            encoded = self._encode(line) + b"\n"
            if len(data) + len(encoded) > MAX_LINE:
                self.write_bytes(bytes(data))
                data.clear()
            data += encoded
        self.write_bytes(bytes(data))

    def write_bytes(self, line: bytes) -> None:
        if len(line) > MAX_LINE:
            raise CheckpointError(f"a line of {self._path} would be over the limit of {MAX_LINE >> 20} MiB")
        if self._error is None:
            try:
                self._file.append(line)
                return
            except OSError as error:
                self._error = error
        self.check()

    def replace_header(self, line: bytes) -> None:
        """Swap the header for another, atomically."""
        with self._upkeep, self._noting_errors():
            if self._error is None:
                self._file.replace_header(line)
        self.check()

    def check(self) -> None:
        if isinstance(self._error, OSError):
            raise CheckpointError(
                f"can't write {self._path}: {self._error.strerror}; mend that, and run again to resume"
            ) from self._error
        if self._error is not None:
            raise CheckpointError(*self._error.args) from self._error.__cause__

    def close(self) -> None:
        """Wait for the last look at the file, and the last sync. Call ``check`` to learn if they failed."""
        self._closing.set()
        self._keeper.join()

    def _keep_until_closed(self) -> None:
        sync_path(self._path.parent)
        synced = time.monotonic()
        closing = False
        while not closing:
            closing = self._closing.wait(_KEEP_INTERVAL)
            with self._upkeep:
                if closing or time.monotonic() - synced >= _SYNC_INTERVAL:
                    synced = time.monotonic()
                    with self._noting_errors():
                        self._file.sync()
                if not self._is_lost:
                    with self._noting_errors():
                        self._file.keep(thorough=closing)
        with self._noting_errors():
            self._file.close()

    @contextlib.contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._error = self._error or error
        except CheckpointError as error:
            self._error = error
            self._is_lost = True
