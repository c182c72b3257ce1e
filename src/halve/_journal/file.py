"""The checkpoint's file while a run writes to it: the path holds exactly what the run has recorded.

A file that was deleted, moved, replaced or edited is restored from the mirror. Whatever else is found at the
path is kept under another name. If another run has had the path, or the file can't be restored, the run
stops, and its records are saved to a file that the error names.
"""

import contextlib
import itertools
import os
import secrets
import tempfile
import threading
import time
from codecs import BOM_UTF8
from pathlib import Path
from typing import IO

from .._util.errors import CheckpointError
from . import disk
from .lock import Held, Lock, Revision, revision
from .mirror import Mirror

_ATTEMPTS = 4  # whoever is deleting the folder may not have finished
_PAUSE = 0.1


class File:
    """One thread may ``append`` while one other calls the rest."""

    def __init__(self, lock: Lock, length: int) -> None:
        """Open the file as it was read, and cut off whatever lies beyond ``length``."""
        self._lock = lock
        self._path = lock.path
        self._appending = threading.Lock()
        self._unmirrored: list[bytes] = []
        self._is_dirty = False
        self._is_mid_line = False
        self._uncompared = 0  # the bytes that the present pass over the content has yet to see
        self._pass_began: Revision | None = None
        self._mirror = Mirror()
        with contextlib.ExitStack() as undo:
            undo.callback(self._mirror.close)
            self._open()
            undo.callback(self.close)
            self._take_over(length)
            undo.pop_all()

    def append(self, line: bytes) -> None:
        with self._appending:
            if self._is_mid_line:
                line = b"\n" + line
                self._is_mid_line = False
            self._unmirrored.append(line)
            if self._file.closed:  # for a moment: the line is restored with the rest, or the run stops
                return
            written = 0
            try:
                while written < len(line):
                    written += self._file.write(line[written:])
            except OSError:
                self._unmirrored[-1] = line[:written]
                raise
            finally:
                self._is_dirty = True

    def sync(self) -> None:
        if self._is_dirty and not self._file.closed:
            self._is_dirty = False
            disk.sync(self._file.fileno())

    def keep(self, thorough: bool) -> None:
        """Restore the file if need be. Unless ``thorough``, one call compares only one chunk of it."""
        lapsed = False
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                lapsed |= self._lock.renew()
                if not self._is_intact(thorough or lapsed):
                    self._restore(lapsed)
                return
            except Held as held:
                raise self._give_up(f"its lock file was deleted, and {held}") from None
            except OSError as error:
                if attempt == _ATTEMPTS:
                    reason = f"it was deleted, moved or changed, and can't be restored: {error.strerror}"
                    raise self._give_up(reason) from error
                time.sleep(_PAUSE)

    def replace_header(self, line: bytes) -> None:
        """A kill leaves the old file or the new one. Whatever came before the old header goes with it."""
        self.keep(thorough=True)
        with self._appending:
            self._feed_mirror()
            old_size = self._mirror.size
            with self._path.open("rb") as old:
                start = _end_of_header(old)
                content = itertools.chain([line], disk.chunks(old, start, old_size))
                with disk.drafted(self._path, content, self._status) as draft:
                    old.close()
                    self._switch_to(draft)
            self._mirror.close()
            self._mirror = Mirror()
            self._mirror.extend(disk.chunks(self._file, 0, len(line) + old_size - start))
            self._note_ending()

    def close(self) -> None:
        self._mirror.close()
        self._file.close()

    def _open(self) -> None:
        self._file = open(self._path, "a+b", buffering=0)  # noqa: SIM115
        self._status = os.fstat(self._file.fileno())

    def _take_over(self, length: int) -> None:
        if (length or self._status.st_size) and revision(self._status) != self._lock.found:
            raise CheckpointError(f"{self._path} was deleted or changed while it was being read; run again")
        self._mirror.extend(disk.chunks(self._file, 0, length))
        if length and not self._lock.is_certain:
            # In a file of our own, no late line from the last writer can get between ours.
            content = disk.chunks(self._file, 0, length)
            with contextlib.suppress(OSError), disk.drafted(self._path, content, self._status) as draft:
                self._switch_to(draft)
        self._file.truncate(length)
        self._note_ending()

    def _note_ending(self) -> None:
        """An editor may have left the last line without its line break."""
        self._file.seek(max(0, self._mirror.size - 1))
        self._is_mid_line = self._file.read(1) not in (b"", b"\n")

    def _feed_mirror(self) -> None:
        self._mirror.extend([b"".join(self._unmirrored)])
        self._unmirrored.clear()

    def _is_intact(self, thorough: bool) -> bool:
        try:
            with self._appending:
                self._feed_mirror()
                self._status = os.fstat(self._file.fileno())
        except OSError, ValueError:  # it was deleted on another host, or could not be opened again
            return False
        if self._status.st_size != self._mirror.size or not self._is_at_path():
            return False
        try:
            return (
                self._mirror.matches(self._path, 0, self._mirror.size) if thorough else self._compare_next()
            )
        except OSError:  # no sign of a change: the objective may have used up the descriptors
            return True

    def _compare_next(self) -> bool:
        """Our own lines hide an edit that keeps the size, so go over the content until the file is still."""
        if not self._uncompared:
            if revision(self._status) == self._pass_began:
                return True
            self._pass_began = revision(self._status)
            self._uncompared = self._mirror.size
        end = min(self._uncompared, self._mirror.size)
        self._uncompared = max(0, end - disk.CHUNK)
        return self._mirror.matches(self._path, self._uncompared, end)

    def _restore(self, lapsed: bool) -> None:
        with self._appending:
            self._feed_mirror()
            with disk.drafted(self._path, self._mirror.content(), self._status) as draft:
                if not self._mirror.covers(self._path):
                    if lapsed:
                        raise Held("something else has written to the path since")
                    self._file.close()
                    self._path.rename(self._spare_name(self._path.parent, "displaced"))
                self._switch_to(draft)

    def _switch_to(self, draft: Path) -> None:
        self._file.close()  # Windows replaces no open file
        try:
            disk.replace(draft, self._path)
        except OSError:
            if self._is_at_path():
                self._open()
            raise
        self._open()

    def _is_at_path(self) -> bool:
        return self._path.exists() and os.path.samestat(self._path.stat(), self._status)

    def _give_up(self, reason: str) -> CheckpointError:
        """The error that stops the run, once its records are safe."""
        message = f"this run has lost {self._path}: {reason}"
        with self._appending:
            self._feed_mirror()
            self._file.close()
        for folder in (self._path.parent, Path(tempfile.gettempdir())):
            with contextlib.suppress(OSError):
                saved = self._spare_name(folder, "rescued")
                with disk.drafted(saved, self._mirror.content(), self._status) as draft:
                    disk.replace(draft, saved)
                return CheckpointError(f"{message}. Its results so far are in the checkpoint {saved}")
        return CheckpointError(message)

    def _spare_name(self, folder: Path, why: str) -> Path:
        return folder / f"{self._path.name}.{why}-{secrets.token_hex(4)}"


def _end_of_header(file: IO[bytes]) -> int:
    while (line := file.readline()) and not line.removeprefix(BOM_UTF8).strip():
        pass
    return file.tell()
