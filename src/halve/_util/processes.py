"""A child process with all that it starts: signalling it, and seeing that it does not outlive this one."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

_GPU_DEVICES = ("/dev/nvidia", "/dev/kfd")
_LEAST_FREE_MEMORY = 0.25
_MOST_PIDS = 2**22
_WATCHDOG = 'read -r _; kill -s KILL -- "-$0"'

_lifelines: set[int] = set()  # descriptors, which a fork must not keep open


class ProcessGroup:
    """The group of ``leader``, and those that its descendants have been seen in, as under torchrun.

    A descendant that has lost its parent is known by the ``mark``, a value in the leader's environment.
    """

    def __init__(self, leader: int, mark: str | None = None) -> None:
        self._leader = leader
        self._mark = mark and os.fsencode(f"={mark}\0")
        self._unmarked: set[int] = set()
        self._groups: set[int] = set()
        self._resources = contextlib.ExitStack()
        self._lock = threading.Lock()
        self._add(leader)

    def look(self) -> None:
        """Take in the descendants that have left for groups of their own."""
        with self._lock:
            for pid in (*family(self._leader), *self._marked()) if self._groups else ():
                with contextlib.suppress(ProcessLookupError):
                    self._add(os.getpgid(pid))

    def send(self, number: int) -> None:
        self.look()
        with self._lock:
            for group in self._groups:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(group, number)

    def kill(self) -> None:
        self.send(signal.SIGKILL)

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        self.send(signal.SIGSTOP)
        try:
            yield
        finally:
            self.send(signal.SIGCONT)

    def close(self) -> None:
        self.kill()
        with self._lock:
            self._groups.clear()  # their numbers may be given to others
            self._resources.close()

    def _marked(self) -> Iterator[int]:
        with contextlib.suppress(OSError):
            newest = int(Path("/proc/loadavg").read_text().split()[-1])
            for pid in map(int, filter(str.isdigit, os.listdir("/proc") if self._mark else ())):
                is_later = (pid - self._leader) % _MOST_PIDS <= (newest - self._leader) % _MOST_PIDS
                if self._mark and is_later and pid != self._leader and pid not in self._unmarked:
                    environment = b"unreadable"
                    with contextlib.suppress(OSError):
                        environment = Path(f"/proc/{pid}/environ").read_bytes()
                    if self._mark in environment:
                        yield pid
                    elif environment:  # it is empty for a moment while a program starts
                        self._unmarked.add(pid)

    def _add(self, group: int) -> None:
        if group not in self._groups and group != os.getpgrp():
            self._groups.add(group)
            self._resources.enter_context(_lifeline(group))


@contextlib.contextmanager
def _lifeline(group: int) -> Iterator[None]:
    """A pipe that has the group killed when it closes, as it does however this process ends."""
    ends = os.pipe()
    _lifelines.update(ends)
    watchdog = None
    try:
        if sys.platform == "linux":
            for end in ends:  # whichever closes first, the other one signals
                kill_on_close(end, group)
        else:
            command = ["/bin/sh", "-c", _WATCHDOG, str(group)]
            watchdog = subprocess.Popen(
                command, stdin=ends[0], stderr=subprocess.DEVNULL, start_new_session=True
            )
        yield
    finally:
        if watchdog is not None:
            watchdog.kill()
            watchdog.wait()
        for end in _lifelines.intersection(ends):
            _lifelines.remove(end)
            os.close(end)


def kill_on_close(end: int, group: int) -> None:
    """Have Linux kill a group when the pipe's other end closes, even while native code holds the GIL."""
    import fcntl

    with contextlib.suppress(ProcessLookupError):
        fcntl.fcntl(end, fcntl.F_SETOWN, -group)
        fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)


def _let_go() -> None:
    while _lifelines:
        os.close(_lifelines.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go)


def family(pid: int) -> list[int]:
    """A process and its descendants, as far as /proc tells."""
    members = [pid]
    for member in members:
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{member}/task"):
                with contextlib.suppress(OSError), open(f"/proc/{member}/task/{thread}/children") as children:
                    members += map(int, children.read().split())
    return members


def is_cheap_to_keep(pid: int) -> bool:
    """Whether a paused process leaves enough for those that run: it holds no GPU, and memory is not short."""
    return _free_memory() >= _LEAST_FREE_MEMORY and not any(map(_holds_gpu, family(pid)))


def _holds_gpu(pid: int) -> bool:
    with contextlib.suppress(OSError):
        for descriptor in os.scandir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                if os.readlink(descriptor.path).startswith(_GPU_DEVICES):
                    return True
    return False


def _free_memory() -> float:
    """The share that is left of the machine's, or of a container's if that is less."""
    shares = [1.0]
    with contextlib.suppress(OSError, ValueError, KeyError):
        machine = _amounts("/proc/meminfo")
        shares.append(machine["MemAvailable:"] / machine["MemTotal:"])
    with contextlib.suppress(OSError, ValueError, KeyError):
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        shares.append(1 - _amounts("/sys/fs/cgroup/memory.stat")["anon"] / limit)
    return min(shares)


def _amounts(path: str) -> dict[str, int]:
    return {name: int(amount) for name, amount, *_ in map(str.split, Path(path).read_text().splitlines())}
