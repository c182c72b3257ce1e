"""One lock file. The operating system drops the lock with its process.

Where there is no ``flock``, the file is a marker instead: it exists while it is held, and names its process
and host. A dead process's marker is cleared on that host. No other host can tell that it is dead.
"""

import contextlib
import errno
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock

_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)
_MARKER = re.compile(r"(?P<process>\d+)\n(?P<host>[!->@-~]+)")  # filelock puts its own notes after a "?"
_POLL = 0.01


class Held(Exception):
    """Another run has the lock. The message says which, as far as that is known."""


class LockFile:
    """Locked once made. ``was_there`` says that an ``flock`` was won on a file that already existed."""

    def __init__(self, path: Path, timeout: float) -> None:
        self.path = path
        self.was_there = path.exists()
        lock = _flock(path, timeout)
        if lock is None:
            self.was_there = False
            lock = _mark(path, timeout)
        self._lock = lock
        self._taken = path.stat()

    def is_in_place(self) -> bool:
        """False if the file was deleted, moved or replaced, and so keeps nobody out."""
        try:
            return os.path.samestat(self.path.stat(), self._taken)
        except OSError:
            return False

    def release(self, delete: bool = False) -> None:
        # In a forked child it is not locked, and the file is the parent's.
        if delete and self._lock.is_locked and self.is_in_place():
            with contextlib.suppress(OSError):
                self.path.unlink()
        with contextlib.suppress(OSError):  # its folder may be gone
            self._lock.release()


def is_held(path: Path, timeout: float) -> bool:
    try:
        if path.exists():
            LockFile(path, timeout).release()
    except Held:
        return True
    except OSError:
        pass
    return False


def _flock(path: Path, timeout: float) -> "BaseFileLock | None":
    """None if a marker must decide: this host has no ``flock``, or the one that left a marker had none."""
    import filelock

    lock = filelock.FileLock(path, thread_local=False, fallback_to_soft=False)
    try:
        lock.acquire(timeout, poll_interval=_POLL)
    except filelock.Timeout:
        raise Held("another run holds its lock") from None
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        with contextlib.suppress(FileNotFoundError):
            if path.stat().st_size == 0:  # as an attempt at flock leaves it; it would pass for a marker
                path.unlink()
        return None
    if _owner(path) is None:
        return lock
    lock.release()
    return None


def _mark(path: Path, timeout: float) -> "BaseFileLock":
    import filelock

    lock = filelock.SoftFileLock(path, thread_local=False)
    try:
        lock.acquire(timeout, poll_interval=_POLL)
    except filelock.Timeout:
        owner = _owner(path) or "another run"
        raise Held(
            f"{owner} locked it, on a file system without flock. If that run has ended, delete {path}"
        ) from None
    return lock


def _owner(path: Path) -> str | None:
    """Who a marker names, in words."""
    try:
        with path.open(encoding="ascii", errors="replace") as file:
            found = _MARKER.match(file.read(1024))
    except OSError:  # Windows lets nobody read a locked file
        return None
    return found and f"process {found['process']} on the host {found['host']}"
