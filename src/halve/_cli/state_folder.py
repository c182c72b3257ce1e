"""The folder of the checkpoints that ``halve run`` makes for sweeps that name none.

Only its user can read it. It keeps the checkpoints that were used last, and any that is in use. Files that
we did not name are left alone.
"""

import contextlib
import os
import re
import secrets
import shutil
import time
from pathlib import Path

from .._journal import lock
from .._journal.state import log_dir, state_dir
from .._util.errors import CheckpointError

KEPT = 5

_NAME = re.compile(r"[\w-]*-\d{8}-\d{6}-[0-9a-f]{6}\.jsonl")
_BLOCK = 4096


def new_path(name: str) -> Path:
    import platformdirs

    folder = platformdirs.user_state_path("halve", appauthor=False) / "runs"
    stem = re.sub(r"[^\w-]", "_", name)[:40].lstrip("-")
    return folder / f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}.jsonl"


def create(path: Path) -> None:
    """Make the empty checkpoint, and delete the old ones. An ``OSError`` says that it has no room."""
    for folder in (path.parent.parent, path.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    _prune(path.parent)
    path.touch(mode=0o600, exist_ok=False)
    try:
        path.write_bytes(b"\n" * _BLOCK)  # a full disk still takes an empty file
    except OSError:
        path.unlink()
        raise
    os.truncate(path, 0)


def keep(checkpoint: Path) -> None:
    """Count one of ours as just used, so that no other run deletes it while the user's file loads."""
    if _NAME.fullmatch(checkpoint.name):
        with contextlib.suppress(OSError):
            os.utime(checkpoint)


def _prune(folder: Path) -> None:
    used: dict[Path, int] = {}
    for path in folder.iterdir():
        with contextlib.suppress(OSError):  # another run may be pruning too
            if _NAME.fullmatch(path.name):
                used[path] = path.stat().st_mtime_ns
    for path in sorted(used, key=used.__getitem__, reverse=True)[KEPT - 1 :]:
        with contextlib.suppress(CheckpointError, OSError), lock.acquire(path, timeout=0) as held:
            if path.exists() and path.stat().st_mtime_ns != used[path]:
                continue
            # The checkpoint goes after its state, so that a kill leaves nothing that the next run won't find.
            for kept in (state_dir(path), log_dir(state_dir(path))):
                shutil.rmtree(kept, ignore_errors=True)
            path.unlink(missing_ok=True)
            held.close(delete=True)
