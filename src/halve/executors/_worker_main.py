"""The program that a worker process runs. It leads its own process group, out of Ctrl-C's reach."""

import contextlib
import faulthandler
import fcntl
import io
import os
import pickle
import signal
import socket
import sys
import threading
from typing import Any

from .._calls.objective import BoundObjective
from .._calls.reply import Reply, raised
from . import _wire
from ._daemonic import when_orphaned
from ._payload import unpack
from ._perform import finish_in_worker, perform


def main(parent: int, connection: int, lifeline: int, crash_log: int) -> None:
    for descriptor in (connection, lifeline, crash_log):
        os.set_inheritable(descriptor, False)
    _die_with(parent, lifeline)
    faulthandler.enable(crash_log, all_threads=False)
    channel = _Channel(connection)
    sys.stdout = channel.stream(_wire.STDOUT, 1)
    sys.stderr = channel.stream(_wire.STDERR, 2)
    with contextlib.suppress(EOFError, ConnectionError):
        _serve(channel)


def _serve(channel: "_Channel") -> None:
    sys.argv, backend = pickle.loads(channel.receive())
    try:
        objective = unpack(channel.receive())
    except BaseException as error:
        channel.send(_wire.BROKEN, str(raised(error).outcome.error).encode())
        return
    if objective.signature.is_async:
        import anyio

        anyio.run(_serve_on_loop, channel, objective, backend=backend)
    channel.send(_wire.READY)
    while True:
        call = pickle.loads(channel.receive())
        try:
            reply = perform(objective, call, backend)
        except KeyboardInterrupt as error:
            reply = raised(error)
        _answer(channel, reply)


async def _serve_on_loop(channel: "_Channel", objective: BoundObjective) -> None:
    import anyio

    channel.send(_wire.READY)
    while True:
        await anyio.wait_readable(channel.socket)
        started = objective.start(pickle.loads(channel.receive()))
        _answer(channel, started if isinstance(started, Reply) else await finish_in_worker(started))


def _answer(channel: "_Channel", reply: Reply) -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # the objective may have closed or replaced it
            stream.flush()
    channel.send(_wire.REPLY, pickle.dumps(reply))


def _die_with(parent: int, lifeline: int) -> None:
    """Have the whole process group killed when the parent goes."""
    if sys.platform == "linux":
        # The kernel does it when the pipe closes, even while native code holds the GIL.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    # For other systems, and for a parent whose forks keep the pipe open.
    when_orphaned(parent, lambda: os.killpg(0, signal.SIGKILL))


class _Channel:
    def __init__(self, descriptor: int) -> None:
        self.socket = socket.socket(fileno=descriptor)
        self._reader = self.socket.makefile("rb")
        self._sending = threading.RLock()
        self.is_forked = False
        os.register_at_fork(after_in_child=self._let_go)

    def receive(self) -> bytes:
        header = self._reader.read(_wire.HEADER.size)
        if len(header) < _wire.HEADER.size:
            raise EOFError
        return self._reader.read(_wire.HEADER.unpack(header)[1])

    def send(self, kind: int, body: bytes = b"") -> None:
        with self._sending:
            self.socket.sendall(_wire.framed(kind, body))

    def stream(self, kind: int, descriptor: int) -> io.TextIOWrapper:
        raw: Any = _Output(self, kind, descriptor)
        return io.TextIOWrapper(raw, encoding="utf-8", errors="backslashreplace", line_buffering=True)

    def _let_go(self) -> None:
        """A fork that kept the socket open would hide the worker's crash."""
        if not self.is_forked:
            self.is_forked = True
            os.close(self.socket.detach())


class _Output(io.RawIOBase):
    """Sends what is printed to the run, whose ``sys.stdout`` may be a notebook cell or a live display."""

    def __init__(self, channel: _Channel, kind: int, descriptor: int) -> None:
        self._channel = channel
        self._kind = kind
        self._descriptor = descriptor
        self.name = "<stdout>" if descriptor == 1 else "<stderr>"

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def write(self, data: Any) -> int:
        if self._channel.is_forked:
            return os.write(self._descriptor, data)
        body = bytes(data)
        with contextlib.suppress(OSError):  # the run is over
            self._channel.send(self._kind, body)
        return len(body)
