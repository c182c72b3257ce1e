"""Appends to a checkpoint.

A line reaches the operating system before ``write`` returns, so a killed process loses nothing.
A thread syncs to the disk in groups, even while an objective blocks the event loop.
"""

import contextlib
import os
import threading
from pathlib import Path

import msgspec

from .._values.errors import CheckpointError
from .lock import Lock
from .records import MAX_LINE, Line

_SYNC_INTERVAL = 0.5


class Writer:
    """After one failed write every later one fails, so that a torn line can only be the last."""

    def __init__(self, lock: Lock, length: int) -> None:
        """Open the file, and cut off whatever lies beyond ``length``."""
        path = lock.path
        self._path, self._encode = path, msgspec.json.Encoder().encode
        self._error: OSError | None = None
        self._dirty = False
        self._closing = threading.Event()
        try:
            self._file = open(path, "a+b", buffering=0)  # noqa: SIM115
            self._file.truncate(length)
            self._file.seek(max(0, length - 1))
            self._is_mid_line = self._file.read(1) not in (b"", b"\n")
        except OSError as error:
            raise self._failure(error) from error
        self._syncer = threading.Thread(target=self._keep_synced, name="halve journal", daemon=True)
        self._syncer.start()

    def write(self, line: Line) -> None:
        self.write_bytes(self._encode(line) + b"\n")

    def write_bytes(self, line: bytes) -> None:
        if len(line) > MAX_LINE:
            raise CheckpointError(f"a line of {self._path} would be over the limit of {MAX_LINE >> 20} MiB")
        if self._is_mid_line:
            line, self._is_mid_line = b"\n" + line, False
        try:
            while self._error is None and (written := self._file.write(line)) < len(line):
                line = line[written:]
        except OSError as error:
            self._error = error
        self._dirty = True
        self.check()

    def replace_header(self, line: bytes) -> None:
        """Swap the first line for another, atomically."""
        draft = self._path.with_name(f".{self._path.name}.tmp")
        draft.write_bytes(line + self._path.read_bytes().partition(b"\n")[2])
        sync_path(draft)
        draft.replace(self._path)
        with open(self._path, "a+b") as file:
            os.dup2(file.fileno(), self._file.fileno(), inheritable=False)

    def check(self) -> None:
        if self._error is not None:
            raise self._failure(self._error) from self._error

    def close(self) -> None:
        """Wait for the last sync. Call ``check`` to learn if it failed."""
        self._closing.set()
        self._syncer.join()

    def _keep_synced(self) -> None:
        with self._file:
            sync_path(self._path.parent)
            closing = False
            while not closing:
                closing = self._closing.wait(_SYNC_INTERVAL)
                if self._dirty:
                    self._dirty = False
                    try:
                        os.fsync(self._file.fileno())
                    except OSError as error:
                        self._error = error

    def _failure(self, error: OSError) -> CheckpointError:
        return CheckpointError(
            f"can't write {self._path}: {error.strerror}; mend that, and run again to resume"
        )


def sync_path(path: str | Path) -> None:
    """Sync a file or folder, where the platform can: Windows opens no folders."""
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
