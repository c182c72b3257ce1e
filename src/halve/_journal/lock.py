"""One writer for each checkpoint, by two lock files.

``.NAME.lock``, beside the checkpoint, is the one that every host, user and release sees. The writer renews it
if it is deleted. The other is in ``/tmp``, named after the checkpoint's path, and keeps out this host's runs
whatever becomes of the checkpoint's folder. Windows needs no second one, since it deletes no open file.

The operating system drops a lock with its process. Where there is no ``flock``, the file is a marker instead:
it exists while it is held, and names its process and host. A dead process's marker is cleared on that host.
No other host can tell that it is dead.
"""

import contextlib
import errno
import hashlib
import os
import re
import socket
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Self

from .._util.errors import CheckpointError

if TYPE_CHECKING:
    from filelock import BaseFileLock

_PATIENCE = 0.5  # seconds; a reader that checks for a writer holds the lock for an instant
_GLANCE = 0.03
_HOST_FOLDER = Path("/tmp")  # not TMPDIR, which differs from job to job

Revision = tuple[int, int, int]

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


def _flock(path: Path, timeout: float) -> BaseFileLock | None:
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


def _mark(path: Path, timeout: float) -> BaseFileLock:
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


class Lock:
    """``found`` is the checkpoint's revision when it was locked, which is before it is read."""

    def __init__(self, path: Path, timeout: float) -> None:
        self.path = path
        self._on_host = _lock_on_host(path, timeout)
        try:
            self._beside = _lock_beside(path, timeout)
        except BaseException:
            self._release_host()
            raise
        self.found = _revision_at(path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_certain(self) -> bool:
        """If not, the lock file is new, and a run elsewhere may not have noticed yet that its own is gone."""
        return self._beside.was_there

    def renew(self) -> bool:
        """Lock again if the file has gone, and say if it had. Raises ``Held`` if another run was first."""
        if self._on_host is not None and not self._on_host.is_in_place():
            self._release_host()
            self._on_host = _lock_on_host(self.path, _PATIENCE)
        if self._beside.is_in_place():
            return False
        self._beside.release()
        self._beside = _lock_beside(self.path, _PATIENCE)
        return True

    def close(self, delete: bool = False) -> None:
        self._beside.release(delete)
        self._release_host()

    def _release_host(self) -> None:
        if self._on_host is not None:
            self._on_host.release(delete=True)


def acquire(checkpoint: Path, timeout: float = _PATIENCE) -> Lock:
    """Lock a checkpoint, making its folder if need be. Closing the result unlocks it."""
    try:
        return Lock(checkpoint, timeout)
    except Held as held:
        raise CheckpointError(f"{checkpoint} is in use: {held}") from None
    except OSError as error:
        raise CheckpointError(f"can't write beside {checkpoint}: {error.strerror}") from error


def is_locked(checkpoint: Path) -> bool:
    return any(is_held(path, _GLANCE) for path in (_beside(checkpoint), _on_host(checkpoint)) if path)


def revision(status: os.stat_result) -> Revision:
    """It changes when the file is written to or replaced."""
    return status.st_ino, status.st_size, status.st_mtime_ns


def _revision_at(path: Path) -> Revision | None:
    # NFS refreshes what it knows of a file when the file is opened.
    with contextlib.suppress(OSError), path.open("rb") as file:
        return revision(os.fstat(file.fileno()))
    return None


def _lock_beside(checkpoint: Path, timeout: float) -> LockFile:
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    return LockFile(_beside(checkpoint), timeout)


def _lock_on_host(checkpoint: Path, timeout: float) -> LockFile | None:
    path = _on_host(checkpoint)
    with contextlib.suppress(OSError):  # a container may have no /tmp to write to
        return None if path is None else LockFile(path, timeout)
    return None


def _beside(checkpoint: Path) -> Path:
    return checkpoint.with_name(f".{checkpoint.name}.lock")


def _on_host(checkpoint: Path) -> Path | None:
    if sys.platform == "win32":
        return None
    key = os.fsencode(f"{socket.gethostname()} {os.getuid()} {checkpoint}")
    return _HOST_FOLDER / f".halve-{hashlib.sha256(key).hexdigest()[:32]}.lock"
