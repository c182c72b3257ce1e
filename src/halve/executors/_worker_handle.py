"""One worker process, as the run sees it."""

import codecs
import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from typing import TextIO

import anyio

from .._calls.objective import Call
from .._calls.reply import Reply
from .._model.evaluation import Report
from .._util.text import exit_text
from .._util.threads import Thread
from . import _wire
from ._steps import current_backend

# Unlike multiprocessing's, this start never runs the user's script again, so the script needs no guard.
_PROGRAM = (
    "import sys; numbers, sys.path[:] = sys.argv[1:5], sys.argv[5:]; "
    f"from {__package__}._worker_main import main; main(*map(int, numbers))"
)
_OUR_FRAMES = os.path.dirname(os.path.dirname(__file__)) + os.sep, '"<string>", line 1 in <module>'
_CHUNK = 1 << 16


class CannotStart(Exception):
    """Says nothing about any config."""


class Gone(Exception):
    """The process has ended. If it is ``unheard``, that was before it read the last message."""

    def __init__(self, unheard: bool) -> None:
        self.unheard = unheard


class Process:
    def __init__(
        self, environment: Mapping[str, str], on_report: Callable[[int, Report], None] | None
    ) -> None:
        self.environment = environment
        self.is_paused = False
        self._on_report = on_report
        with contextlib.ExitStack() as ours, contextlib.ExitStack() as theirs:
            self._socket, connection = socket.socketpair()
            ours.enter_context(self._socket).setblocking(False)
            theirs.enter_context(connection)
            lifeline, held = os.pipe()
            theirs.callback(os.close, lifeline)
            ours.callback(os.close, held)
            self._crash_log = ours.enter_context(tempfile.TemporaryFile())
            descriptors = connection.fileno(), lifeline, self._crash_log.fileno()
            flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
            arguments = map(str, (os.getpid(), *descriptors, *sys.path))
            self._popen = subprocess.Popen(
                [sys.executable, *flags, "-c", _PROGRAM, *arguments],
                stdin=subprocess.DEVNULL,
                env=environment,
                pass_fds=descriptors,
                start_new_session=True,
            )
            self._resources = ours.pop_all()
        self._inbox = bytearray()
        self._killed = False
        decoder = codecs.getincrementaldecoder("utf-8")
        self._decoders = {_wire.STDOUT: decoder("replace"), _wire.STDERR: decoder("replace")}

    @property
    def pid(self) -> int:
        return self._popen.pid

    @property
    def is_alive(self) -> bool:
        return self._popen.poll() is None

    async def load(self, payload: bytes) -> None:
        setup = _wire.framed(
            _wire.SETUP, pickle.dumps((sys.argv, current_backend(), self._on_report is not None))
        )
        try:
            await self._send(setup + _wire.HEADER.pack(_wire.PAYLOAD, len(payload)))
            await self._send(payload)
            kind, body = await self._answer()
        except Gone:
            how, stack = await self.cause_of_death()
            raise CannotStart(f"it {how}\n{stack}".strip()) from None
        if kind == _wire.BROKEN:
            raise CannotStart(f"it could not load the objective:\n\n{body.decode()}")

    async def ask(self, kind: int, request: Call | float, timeout: float | None) -> Reply | None:
        """Send a call, or a paused one's next target. None if it timed out."""
        await self._send(_wire.framed(kind, pickle.dumps(request)))
        return await self.reply(timeout)

    def stop_call(self) -> None:
        """Have a paused call unwind, and reply."""
        with contextlib.suppress(OSError):
            self._socket.send(_wire.framed(_wire.TARGET, pickle.dumps(None)))

    async def reply(self, timeout: float | None) -> Reply | None:
        self.is_paused = False
        if timeout is None:
            answer = await self._answer()
        else:
            with anyio.move_on_after(timeout) as scope:
                answer = await self._answer()
            if scope.cancelled_caught:
                if (waiting := self._read()) is None:  # a busy loop may have overlooked a timely reply
                    return None
                answer = waiting
        self.is_paused = answer[0] == _wire.PAUSED
        reply: Reply = pickle.loads(answer[1])
        return reply

    async def cause_of_death(self) -> tuple[str, str]:
        """How it ended, and the Python stack if native code crashed."""
        await self.ended(grace=1.0)
        code = self._popen.returncode
        if code >= 0:
            return exit_text(code), ""
        if -code in (signal.SIGTERM, signal.SIGINT):
            await anyio.sleep(0.2)  # a job manager signals every process, and ours is about to cancel this
        self._crash_log.seek(0)
        stack = self._crash_log.read(8000).decode(errors="replace").partition("\nExtension modules")[0]
        own = [line for line in stack.splitlines()[2:] if not any(ours in line for ours in _OUR_FRAMES)]
        return exit_text(code), "\n".join(own).strip()

    def dismiss(self) -> None:
        """An idle worker then exits by itself, flushing its files."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    async def drain(self) -> None:
        """Pass on what a dismissed worker prints, until it hangs up."""
        with contextlib.suppress(Gone):
            while True:
                await self._answer()

    def kill(self) -> None:
        """Kill it and whatever it started."""
        if not self._killed:
            self._killed = True
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._popen.pid, signal.SIGKILL)

    async def ended(self, grace: float = 0.0) -> None:
        """Wait until it is gone, and its GPU free. After ``grace`` seconds it is killed."""
        with contextlib.closing(Thread("reaper")) as thread:
            reaping = thread.submit(self._popen.wait)
            with anyio.move_on_after(grace):
                await reaping.result(on_the_spot=0.005)
            self.kill()
            await reaping.result(on_the_spot=0.005)

    def close(self) -> None:
        self.kill()
        self._resources.close()

    async def _send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[self._socket.send(rest) :]
            except BlockingIOError:
                await anyio.wait_writable(self._socket)
            except ConnectionError:
                raise Gone(unheard=True) from None

    async def _answer(self) -> tuple[int, bytes]:
        answer = self._take() if self._inbox else None
        while answer is None:
            await anyio.wait_readable(self._socket)
            answer = self._read()
        return answer

    def _read(self) -> tuple[int, bytes] | None:
        try:
            data = self._socket.recv(_CHUNK)
        except BlockingIOError:
            return None
        except ConnectionError:  # how a socket that is closed with unread data ends
            raise Gone(unheard=True) from None
        if not data:
            raise Gone(unheard=False)
        self._inbox += data
        return self._take()

    def _take(self) -> tuple[int, bytes] | None:
        """The next whole message that is neither output nor a report."""
        inbox = self._inbox
        start = _wire.HEADER.size
        while len(inbox) >= start:
            kind, size = _wire.HEADER.unpack_from(inbox)
            if len(inbox) < start + size:
                break
            body = bytes(inbox[start : start + size])
            del inbox[: start + size]
            if kind == _wire.REPORT and self._on_report is not None:
                trial_id, *report = pickle.loads(body)
                self._on_report(trial_id, Report(*report))
                continue
            if kind not in self._decoders:
                return kind, body
            _show(sys.stdout if kind == _wire.STDOUT else sys.stderr, self._decoders[kind].decode(body))
        return None


def _show(stream: TextIO, text: str) -> None:
    encoding = getattr(stream, "encoding", None) or "utf-8"
    with contextlib.suppress(AttributeError, OSError, ValueError):  # it may be None, broken or closed
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
