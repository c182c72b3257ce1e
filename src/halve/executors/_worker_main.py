"""The program that a worker process runs. It leads its own process group, out of Ctrl-C's reach."""

import contextlib
import faulthandler
import io
import multiprocessing
import os
import pickle
import signal
import socket
import sys
import threading
from typing import Any

from .._calls.objective import BoundObjective
from .._calls.reply import Reply, raised
from .._calls.running import RunningCall
from .._model.evaluation import Report
from .._util.processes import kill_on_close
from . import _wire
from ._daemonic import START_METHOD, when_orphaned
from ._payload import unpack
from ._perform import finish_in_worker, perform


def main(parent: int, connection: int, lifeline: int, crash_log: int) -> None:
    for descriptor in (connection, lifeline, crash_log):
        os.set_inheritable(descriptor, False)
    _die_with(parent, lifeline)
    multiprocessing.set_start_method(START_METHOD)
    faulthandler.enable(crash_log, all_threads=False)
    channel = _Channel(connection)
    sys.stdout = channel.stream(_wire.STDOUT, 1)
    sys.stderr = channel.stream(_wire.STDERR, 2)
    with contextlib.suppress(EOFError, ConnectionError):
        _serve(channel)


def _serve(channel: _Channel) -> None:
    sys.argv, backend, channel.sends_reports = pickle.loads(channel.receive()[1])
    try:
        objective = unpack(channel.receive()[1])
    except BaseException as error:
        channel.send(_wire.BROKEN, str(raised(error).outcome.error).encode())
        return
    if objective.signature.is_async:
        import anyio

        anyio.run(_serve_on_loop, channel, objective, backend=backend)
    channel.send(_wire.READY)
    while True:
        running = channel.next_call(objective)
        try:
            reply = perform(running, backend)
        except KeyboardInterrupt as error:
            reply = raised(error)
        channel.answer(_wire.REPLY, reply)


async def _serve_on_loop(channel: _Channel, objective: BoundObjective) -> None:
    import anyio

    channel.send(_wire.READY)
    while True:
        await anyio.wait_readable(channel.socket)
        started = channel.next_call(objective).start()
        channel.answer(
            _wire.REPLY, started if isinstance(started, Reply) else await finish_in_worker(started)
        )


def _die_with(parent: int, lifeline: int) -> None:
    """Have the whole process group killed when the parent goes."""
    if sys.platform == "linux":
        kill_on_close(lifeline, os.getpid())
    # For other systems, and for a parent whose forks keep the pipe open.
    when_orphaned(parent, lambda: os.killpg(0, signal.SIGKILL))


class _Channel:
    def __init__(self, descriptor: int) -> None:
        self.socket = socket.socket(fileno=descriptor)
        self._reader = self.socket.makefile("rb")
        self._sending = threading.RLock()
        self.is_forked = self.sends_reports = False
        os.register_at_fork(after_in_child=self._let_go)

    def receive(self) -> tuple[int, bytes]:
        header = self._reader.read(_wire.HEADER.size)
        if len(header) < _wire.HEADER.size:
            raise EOFError
        kind, size = _wire.HEADER.unpack(header)
        return kind, self._reader.read(size)

    def next_call(self, objective: BoundObjective) -> RunningCall:
        kind, body = self.receive()
        running = RunningCall(objective, pickle.loads(body))
        if kind == _wire.STEPPED:
            running.pause = self._pause
        if self.sends_reports:
            running.on_report = self._report
        return running

    def answer(self, kind: int, reply: Reply) -> None:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):  # the objective may have closed or replaced it
                stream.flush()
        self.send(kind, pickle.dumps(reply))

    def send(self, kind: int, body: bytes = b"") -> None:
        with self._sending:
            self.socket.sendall(_wire.framed(kind, body))

    def stream(self, kind: int, descriptor: int) -> io.TextIOWrapper:
        raw: Any = _Output(self, kind, descriptor)
        return io.TextIOWrapper(raw, encoding="utf-8", errors="backslashreplace", line_buffering=True)

    def _pause(self, reply: Reply) -> float | None:
        self.answer(_wire.PAUSED, reply)
        try:
            target: float | None = pickle.loads(self.receive()[1])
        except EOFError, ConnectionError:
            return None
        return target

    def _report(self, trial_id: int, report: Report) -> None:
        self.send(_wire.REPORT, pickle.dumps((trial_id, *report)))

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
