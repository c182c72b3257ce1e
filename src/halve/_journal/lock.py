"""One writer for each checkpoint. The operating system drops the lock with its process."""

from contextlib import ExitStack
from pathlib import Path

from .._values.errors import CheckpointError

_PATIENCE = 0.5  # seconds; a reader that checks for a writer holds the lock for an instant


class Lock(ExitStack):
    path: Path


def acquire(checkpoint: Path, timeout: float = _PATIENCE) -> Lock:
    """Lock a checkpoint, making its folder if need be. Closing the result unlocks it."""
    import filelock

    lock = filelock.FileLock(_lock_file(checkpoint), thread_local=False)
    try:
        checkpoint.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout, poll_interval=0.01)
    except filelock.Timeout as error:
        raise CheckpointError(f"{checkpoint} is in use: another run holds its lock") from error
    except OSError as error:
        raise CheckpointError(f"can't write beside {checkpoint}: {error.strerror}") from error
    held = Lock()
    held.path = checkpoint
    held.callback(lock.release)
    return held


def is_locked(checkpoint: Path) -> bool:
    if not _lock_file(checkpoint).exists():
        return False
    try:
        acquire(checkpoint, timeout=0.03).close()
    except CheckpointError as error:
        return isinstance(error.__cause__, TimeoutError)
    return False


def _lock_file(checkpoint: Path) -> Path:
    return checkpoint.with_name(f".{checkpoint.name}.lock")
