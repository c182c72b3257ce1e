"""What other programs do to a checkpoint in mid-run, and how it reaches the disk on each platform."""

import codecs
import contextlib
import errno
import os
import shutil
import stat
import subprocess
import sys
import tempfile
import time

import filelock
import pytest

import halve
from halve import CheckpointError
from halve._journal import disk, lock
from halve._journal.writer import Writer

fcntl = pytest.importorskip("fcntl")

TRIALS = 12


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs" / "sweep.jsonl"


def sweep(path, act=lambda: None, at=5):
    """``act`` is called inside one evaluation. Its errors are raised at the end."""
    calls = []
    errors = []

    def objective(config):
        calls.append(config)
        try:
            if len(calls) == at:
                act()
        except BaseException as error:
            errors.append(error)
        return config["x"]

    options = {"direction": "minimize", "sampler": halve.samplers.Random(), "checkpoint": path, "version": 1}
    try:
        return halve.Sweep(objective, {"x": halve.Float(0, 1)}, halve.Plan.flat(TRIALS), **options).run_sync()
    finally:
        if errors:
            raise errors[0]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while True:
        with contextlib.suppress(OSError, CheckpointError):
            if condition():
                return
        assert time.monotonic() < deadline
        time.sleep(0.01)


def lock_file(path):
    return path.with_name(f".{path.name}.lock")


def others(path):
    return [found for found in path.parent.iterdir() if found not in (path, lock_file(path))]


def save_over(path, content):
    path.with_name("draft").write_bytes(content)
    path.with_name("draft").replace(path)


def write_in_place(path, content, mode="r+b"):
    with path.open(mode) as file:
        file.write(content)


LOSSES = {
    "deleted": lambda path: path.unlink(),
    "deleted with its lock": lambda path: (path.unlink(), lock_file(path).unlink()),
    "folder deleted": lambda path: shutil.rmtree(path.parent, ignore_errors=True),
    "moved": lambda path: path.rename(path.parent.with_name("elsewhere")),
    "folder moved": lambda path: path.parent.rename(path.parent.with_name("elsewhere")),
    "replaced by a copy": lambda path: save_over(path, path.read_bytes()),
    "replaced by an old copy": lambda path: save_over(path, path.read_bytes()[:-300]),
    "emptied": lambda path: os.truncate(path, 0),
    "cut in a line": lambda path: os.truncate(path, path.stat().st_size - 50),
}
EDITS = {
    "replaced": lambda path: save_over(path, b"my notes"),
    "overwritten": lambda path: path.write_bytes(b"my notes"),
    "edited at the same size": lambda path: write_in_place(path, b"my notes"),
    "appended to": lambda path: write_in_place(path, b"my notes\n", "ab"),
}


@pytest.mark.parametrize("at", [5, TRIALS])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_lost_checkpoint_is_whole_at_the_end(path, loss, at):
    result = sweep(path, lambda: LOSSES[loss](path), at)
    assert result.finished and halve.load(path) == result
    assert others(path) == []


@pytest.mark.parametrize("at", [5, TRIALS])
@pytest.mark.parametrize("edit", EDITS)
def test_what_another_program_wrote_is_kept_under_another_name(path, edit, at):
    result = sweep(path, lambda: EDITS[edit](path), at)
    assert result.finished and halve.load(path) == result
    [kept] = others(path)
    assert kept.name.startswith("sweep.jsonl.displaced-") and b"my notes" in kept.read_bytes()


@pytest.mark.parametrize("change", [*LOSSES, *(f"edit: {name}" for name in EDITS)])
def test_it_is_restored_while_the_objective_still_runs(path, change):
    def act():
        before = path.read_bytes()
        (LOSSES.get(change) or EDITS[change.removeprefix("edit: ")])(path)
        wait_until(lambda: path.read_bytes() == before and lock_file(path).exists())
        assert halve.load(path).running

    assert sweep(path, act) == halve.load(path)


def test_the_lines_of_an_earlier_run_and_the_mode_are_restored_too(path):
    whole = sweep(path)
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:5]) + b'{"type":"res')
    path.chmod(0o640)
    assert sweep(path, lambda: os.truncate(path, 0), at=2) == whole == halve.load(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_an_edit_deep_in_a_large_file_is_found(path):
    line = b"x" * 999 + b"\n"
    with lock.acquire(path) as held, contextlib.closing(Writer(held, 0)) as writer:
        for _ in range(3500):
            writer.write_bytes(line)
        write_in_place(path, b"y")
        wait_until(lambda: path.read_bytes() == line * 3500)


def rescued_from(error):
    return halve.load(str(error.value).rpartition("in the checkpoint ")[2])


def test_a_checkpoint_that_cannot_be_restored_stops_the_sweep_and_is_saved_elsewhere(
    path, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def act():
        path.parent.rename(tmp_path / "moved")
        path.parent.write_text("a file where the folder was")

    with pytest.raises(CheckpointError, match="can't be restored") as error:
        sweep(path, act, at=TRIALS)
    assert len(rescued_from(error).evaluations) >= TRIALS - 1
    assert path.parent.read_text() == "a file where the folder was"


def test_without_a_temporary_folder_a_sweep_runs_and_stops_only_at_a_loss(path, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert sweep(path) == halve.load(path)
    path.unlink()
    with pytest.raises(CheckpointError, match="temporary folder took no copy"):
        sweep(path, path.unlink)


@pytest.mark.parametrize("change", ["deleted", "emptied", "replaced by an old copy"])
def test_a_file_that_changes_between_reading_and_writing_is_refused(path, change):
    sweep(path)
    with lock.acquire(path) as held:
        length = path.stat().st_size
        LOSSES[change](path)
        with pytest.raises(CheckpointError, match="while it was being read"):
            Writer(held, length)
    assert b"\0" not in path.read_bytes()


@pytest.fixture(params=[None, errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def any_file_system(request, monkeypatch):
    if request.param is not None:
        monkeypatch.setattr(fcntl, "flock", failing(request.param))


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.usefixtures("any_file_system")
def test_deleting_the_lock_file_admits_no_second_writer(path):
    with lock.acquire(path):
        for delete in (lambda: None, lock_file(path).unlink, path.parent.rmdir):
            delete()
            assert lock.is_locked(path)
            with pytest.raises(CheckpointError, match="in use"):
                lock.acquire(path, timeout=0)
    assert not lock.is_locked(path)
    assert sweep(path).finished


HOLD = """
import errno, fcntl, pathlib, socket, sys
from halve._journal import lock
def no_flock(*_): raise OSError(errno.ENOLCK, "no locks")
if sys.argv[2] == "no flock": fcntl.flock = no_flock
if sys.argv[3]: socket.gethostname = lambda: sys.argv[3]
with lock.acquire(pathlib.Path(sys.argv[1])):
    print(flush=True)
    sys.stdin.read()
"""


@contextlib.contextmanager
def held_by_a_process(path, system="flock", host=""):
    command = [sys.executable, "-c", HOLD, path, system, host]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"\n"
        yield process


def test_another_process_stays_locked_out_when_the_folder_is_deleted(path):
    with held_by_a_process(path):
        shutil.rmtree(path.parent)
        with pytest.raises(CheckpointError, match="in use"):
            sweep(path)
    assert sweep(path).finished


@pytest.mark.parametrize("kind", [filelock.FileLock, filelock.SoftFileLock])
def test_the_lock_of_the_first_release_is_respected(path, kind):
    with kind(lock_file(path)):
        assert lock.is_locked(path)
        with pytest.raises(CheckpointError, match="in use"):
            lock.acquire(path, timeout=0)


@pytest.mark.usefixtures("any_file_system")
def test_a_dead_runs_marker_is_cleared_on_its_own_host(path):
    with held_by_a_process(path, "no flock") as process:
        assert lock.is_locked(path)
        process.kill()
    assert sweep(path).finished


@pytest.mark.usefixtures("any_file_system")
def test_a_marker_from_another_host_is_refused_with_the_file_to_delete(path):
    with held_by_a_process(path, "no flock", "node7") as process:
        process.kill()
    with pytest.raises(CheckpointError) as error:
        lock.acquire(path, timeout=0.05)
    assert f"process {process.pid} on the host node7 " in str(error.value)
    assert str(error.value).endswith(f"delete {lock_file(path)}")
    lock_file(path).unlink()
    assert sweep(path).finished


@pytest.mark.parametrize("still_running", [True, False])
def test_a_run_on_another_host_that_took_the_path_keeps_it(path, still_running):
    theirs = filelock.FileLock(path.with_name("their lock"), thread_local=False)

    def act():
        theirs.acquire()
        if not still_running:
            theirs.release()
        path.with_name("their lock").replace(lock_file(path))
        save_over(path, b"their results")
        wait_until(lambda: any(found.name.startswith("sweep.jsonl.rescued-") for found in others(path)))

    with pytest.raises(CheckpointError, match="lock file was deleted") as error:
        sweep(path, act)
    theirs.release()
    assert path.read_bytes() == b"their results"
    assert len(rescued_from(error).evaluations) == 4


def test_a_run_that_made_the_lock_file_shares_no_file_with_the_last_writer(path):
    whole = sweep(path)
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:5]))
    lock_file(path).unlink()
    with path.open("ab", buffering=0) as unaware:
        assert sweep(path, lambda: unaware.write(b"a late line\n")) == whole == halve.load(path)
    assert others(path) == []


@pytest.mark.parametrize("start", [b"", codecs.BOM_UTF8, codecs.BOM_UTF8 + b"\r\n \n", b"\n\n  "])
@pytest.mark.parametrize("rest", [b"", b"\n", b"\r\nfirst\r\n\r\nsecond"])
def test_a_new_header_replaces_the_old_one_and_nothing_else(path, start, rest):
    path.parent.mkdir()
    path.write_bytes(start + b"old" + rest)
    path.chmod(0o604)
    with lock.acquire(path) as held, contextlib.closing(Writer(held, path.stat().st_size)) as writer:
        writer.replace_header(b"new\n")
        writer.write_bytes(b"last\n")
        assert lock.is_locked(path)
        expected = b"new\n" + (b"first\r\n\r\nsecond\n" if rest.strip() else b"") + b"last\n"
        assert path.read_bytes() == expected
        path.unlink()
    writer.check()
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode), others(path)) == (expected, 0o604, [])


def test_a_header_that_cannot_be_written_leaves_the_old_file(path, monkeypatch):
    with lock.acquire(path) as held, contextlib.closing(Writer(held, 0)) as writer:
        writer.write_bytes(b"old\nfirst\n")
        monkeypatch.setattr(os, "replace", failing(errno.ENOSPC))
        with pytest.raises(CheckpointError, match="No space left"):
            writer.replace_header(b"new\n")
    assert (path.read_bytes(), others(path)) == (b"old\nfirst\n", [])


@pytest.mark.parametrize(("refusal", "expected"), [(None, ["full"]), (errno.ENOTSUP, ["full", "fsync"])])
def test_macos_flushes_the_drives_cache_where_it_can(checkpoint, monkeypatch, refusal, expected):
    calls = []

    def full_sync(descriptor, command):
        calls.append({51: "full"}[command])
        if refusal is not None:
            failing(refusal)()

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", full_sync)
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append("fsync"))
    checkpoint.touch()
    disk.sync_path(checkpoint)
    assert calls == expected


def test_a_failed_sync_stops_the_sweep(path, monkeypatch):
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", failing(errno.EIO))
    with pytest.raises(CheckpointError, match=os.strerror(errno.EIO)):
        sweep(path)


def test_the_rules_of_windows_are_kept(path, monkeypatch):
    psutil = pytest.importorskip("psutil")
    real_open = os.open
    real_replace = os.replace
    synced = set()
    scans = [PermissionError()]

    def open_no_folder(name, flags, *rest, **options):
        if os.path.isdir(name):
            raise PermissionError
        return real_open(name, flags, *rest, **options)

    def sync_if_writable(descriptor):
        assert fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
        synced.add(os.fstat(descriptor).st_ino)

    def replace_if_closed(source, target):
        assert not {str(source), str(target)} & {file.path for file in psutil.Process().open_files()}
        if scans:
            raise scans.pop()
        real_replace(source, target)

    monkeypatch.delattr(fcntl, "F_FULLFSYNC", raising=False)
    monkeypatch.setattr(os, "open", open_no_folder)
    monkeypatch.setattr(os, "fsync", sync_if_writable)
    monkeypatch.setattr(os, "replace", replace_if_closed)
    with lock.acquire(path) as held, contextlib.closing(Writer(held, 0)) as writer:
        writer.write_bytes(b"old\nfirst\n")
        writer.replace_header(b"new\n")
        os.truncate(path, 0)
    writer.check()
    state = path.with_name("weights")
    state.touch()
    disk.sync_path(state)
    assert path.read_bytes() == b"new\nfirst\n"
    assert {path.stat().st_ino, state.stat().st_ino} <= synced
