"""Gets bytes onto the disk, as each platform requires.

On macOS, ``fsync`` leaves them in the drive's cache. Windows syncs only a file that is open for writing,
opens no folders, and replaces no file that is open.
"""

import contextlib
import errno
import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

CHUNK = 1 << 20

_UNSUPPORTED = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY, errno.ENOSYS)
_REPLACE_PAUSES = (0.01, 0.05, 0.2, 0.5, 1.0)  # seconds


def sync(descriptor: int) -> None:
    if sys.platform != "win32":
        import fcntl

        if hasattr(fcntl, "F_FULLFSYNC"):
            try:
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
                return
            except OSError as error:
                if error.errno not in _UNSUPPORTED:  # network file systems have only fsync
                    raise
    os.fsync(descriptor)


def sync_path(path: str | Path) -> None:
    """Sync a file or folder, where the platform can."""
    with contextlib.suppress(OSError):
        try:
            descriptor = os.open(path, os.O_RDWR | getattr(os, "O_BINARY", 0))
        except OSError:  # a folder, or a read-only file
            descriptor = os.open(path, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)


def chunks(file: IO[bytes], start: int, end: int) -> Iterator[bytes]:
    """The bytes from ``start`` to ``end``, or to the end of a shorter file."""
    file.seek(start)
    while start < end and (chunk := file.read(min(CHUNK, end - start))):
        start += len(chunk)
        yield chunk


@contextlib.contextmanager
def drafted(path: Path, content: Iterable[bytes], like: os.stat_result) -> Iterator[Path]:
    """A synced file beside ``path``, with the owner and mode of ``like``. Unless moved, it is deleted.

    The caller holds the lock, so the name can be fixed, and what a kill leaves is cleared next time.
    """
    draft = path.with_name(f".{path.name}.next")
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=_open_private) as file:
            file.writelines(content)
            file.flush()
            if sys.platform != "win32":
                with contextlib.suppress(OSError):  # only root may give a file away
                    os.chown(draft, -1, like.st_gid)
                    os.chown(draft, like.st_uid, -1)
            with contextlib.suppress(OSError):  # some file systems have no modes
                draft.chmod(stat.S_IMODE(like.st_mode))
            sync(file.fileno())
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def replace(draft: Path, path: Path) -> None:
    """Rename durably. On Windows, a reader or a virus scanner may be in the way for a moment."""
    for pause in _REPLACE_PAUSES:
        try:
            os.replace(draft, path)
            break
        except PermissionError:
            time.sleep(pause)
    else:
        os.replace(draft, path)
    sync_path(path.parent)


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
