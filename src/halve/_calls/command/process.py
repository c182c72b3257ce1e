"""One run of a command. It blocks its thread, and reports as any stepwise function does.

Standard output is a terminal, so that a program in any language writes it line by line.
A script that reports waits for each answer, so it is stopped at a known step, and can go on from what it
saved. One whose output is read has moved on by then, so it is replayed.
"""

import contextlib
import json
import os
import pty
import selectors
import shlex
import signal
import socket
import subprocess
import tempfile
import termios
import time
import tty
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from ..._util.errors import DefinitionError, Eliminated
from ..._util.literals import from_json
from ..._util.processes import ProcessGroup
from ..._util.text import exit_text
from ..reply import Reply, failed, misused, no_score, quoted_output, unworkable
from ..running import RunningCall
from ..secrets import scrubber_for
from ..trial import LISTENING_VARIABLE, TRIAL_VARIABLE
from . import NO_SCORE, Command, log
from .arguments import Filler
from .output import Scores, Stream
from .script import GO_ON, STOP, USAGE, described

# On a dumb terminal, a progress bar would be drawn only at the end.
_PLAIN_OUTPUT = {"PYTHONUNBUFFERED": "1", "TERM": "xterm", "NO_COLOR": "1"}
_WINDOW = 50, 200
_GLANCE = 0.1  # seconds
_EXIT_GRACE = 2.0
_CHUNK = 1 << 16
_LONGEST_TEMPORARY_PATH = 60  # a socket's address holds about 100 bytes


def run(command: Command, running: RunningCall) -> Any:
    with contextlib.ExitStack() as resources:
        return _Run(command, running, resources).result()


class _Run:
    def __init__(self, command: Command, running: RunningCall, resources: contextlib.ExitStack) -> None:
        assert running.call.folders is not None
        self._command = command
        self._running = running
        self._resources = resources
        self._folders = running.call.folders
        self._is_one_round = command.uses("budget", running.objective.space)
        self._selector = resources.enter_context(selectors.DefaultSelector())
        self._scrubber = scrubber_for(None)
        self._scores = command.score and Scores(command.score, running.objective.score_name)
        self._results: list[Any] = []  # that the pattern has found in a run of one round
        self._stdout = Stream(command.score)
        self._stderr = Stream(command.score)
        self._open_streams = 2
        self._has_score = self._is_reporting = self._has_said_goodbye = False

    def result(self) -> Any:
        running = self._running
        try:
            self._start()
        except ValueError as error:  # a value that no argument can hold
            return failed(f"the command could not start: {error}")
        except OSError as error:
            return unworkable(f"the command could not start: {error.filename or ''}: {error.strerror}")
        try:
            self._follow(lambda: running.is_abandoned)
        except Eliminated:
            self._stop()
            raise
        except DefinitionError as error:
            return misused(str(error))
        status = self._process.poll()
        if status:
            return self._failure(status)
        if not self._has_score:
            return self._silence()
        if len(self._results) == running.call.budget - running.first_step:  # so it printed each step's
            for result in self._results:
                running.report(result)
        return self._scores.latest if self._scores and not self._is_reporting else None

    def _start(self) -> None:
        command = self._command
        running = self._running
        filler = Filler(running.objective.space, running.call.point, self._of_the_trial)
        argv = filler.argv(command.argv, lambda: self._scratch)
        env = {**running.objective.environment, **os.environ, **_PLAIN_OUTPUT, **filler.env(command.env)}
        env[TRIAL_VARIABLE] = described(
            running.trial, self._folders, running.objective.score_name, self._listen()
        )
        env[LISTENING_VARIABLE] = "1" * command.prefers_reports
        self._log(f"$ {shlex.join(argv)}\n")
        with contextlib.ExitStack() as theirs:
            stdout = self._connect(self._stdout, _terminal(), theirs)
            stderr = self._connect(self._stderr, os.pipe(), theirs)
            self._process = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env=env,
                cwd=command.cwd,
                start_new_session=True,
            )
            self._resources.callback(self._process.wait)
            self._resources.callback(self._process.kill)
            self._group = group = self._resources.enter_context(
                contextlib.closing(ProcessGroup(self._process.pid, env[TRIAL_VARIABLE]))
            )
        running.pid = self._process.pid
        running.suspended = group.suspended
        running.kill = group.kill

    def _of_the_trial(self, name: str) -> str:
        if name == "budget":
            return str(self._running.call.budget)
        if name in ("load_dir", "previous_budget") and self._command.score and not self._is_one_round:
            return "" if name == "load_dir" else "0"
        value = getattr(self._running.trial, name)
        return "" if value is None else str(value)

    @cached_property
    def _scratch(self) -> Path:
        parent = None if len(tempfile.gettempdir()) <= _LONGEST_TEMPORARY_PATH else "/tmp"
        return Path(self._resources.enter_context(tempfile.TemporaryDirectory(prefix="halve-", dir=parent)))

    def _listen(self) -> str | None:
        if self._command.score is not None and not self._command.prefers_reports:
            return None
        server = self._resources.enter_context(socket.socket(socket.AF_UNIX))
        server.bind(address := str(self._scratch / "socket"))
        server.listen()
        self._watch(server, partial(self._accept, server))
        return address

    def _connect(self, stream: Stream, ends: tuple[int, int], theirs: contextlib.ExitStack) -> int:
        reading, writing = ends
        self._resources.callback(os.close, reading)
        theirs.callback(os.close, writing)
        self._watch(reading, partial(self._read_output, stream, reading), 1 + (stream is self._stderr))
        return writing

    def _watch(self, source: Any, serve: Callable[[], None], turn: int = 0) -> None:
        """Reports count before output, and standard output before the progress bars on standard error."""
        self._selector.register(source, selectors.EVENT_READ, (turn, serve))

    def _follow(self, is_over: Callable[[], bool]) -> None:
        """Until the program has ended, and all that it wrote has been read."""
        running = self._running
        looked = time.monotonic()
        while not is_over():
            if self._process.poll() is not None:
                self._group.kill()  # whatever it left behind would keep its output open
                while self._open_streams and self._serve(_GLANCE):
                    pass
                for stream in (self._stdout, self._stderr):
                    self._take_output(stream, b"")
                return
            if not self._serve(_GLANCE if self._open_streams else 0) and not self._open_streams:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(_GLANCE / 10)
            if time.monotonic() - looked > 2 * _GLANCE:
                looked = time.monotonic()
                self._group.look()
                if running.is_unwanted is not None and running.is_unwanted():
                    running.abandon()

    def _serve(self, timeout: float) -> bool:
        ready = self._selector.select(timeout)
        for _, _, serve in sorted((key.data[0], key.fd, key.data[1]) for key, _ in ready):
            serve()
        return bool(ready)

    def _read_output(self, stream: Stream, descriptor: int) -> None:
        try:
            data = os.read(descriptor, _CHUNK)
        except OSError:  # how a terminal ends
            data = b""
        if not data:
            self._selector.unregister(descriptor)
            self._open_streams -= 1
        self._take_output(stream, data)

    def _take_output(self, stream: Stream, data: bytes) -> None:
        text, matches = stream.read(data)
        self._log(text)
        if self._scores is None or self._is_reporting or self._running.is_closed:
            return
        for result in filter(None, map(self._scores.take, matches)):
            self._has_score = True
            if self._is_one_round:
                self._results.append(result)
            else:
                self._running.report(result)

    def _accept(self, server: socket.socket) -> None:
        connection = self._resources.enter_context(server.accept()[0])
        self._is_reporting |= not self._has_score
        self._watch(connection, partial(self._hear, connection, bytearray()))

    def _hear(self, connection: socket.socket, inbox: bytearray) -> None:
        data = b""
        with contextlib.suppress(ConnectionError):
            data = connection.recv(_CHUNK)
        if not data:
            self._selector.unregister(connection)
        inbox += data
        if not data.endswith(b"\n"):
            return
        message = json.loads(inbox)
        inbox.clear()
        if "misuse" in message:
            raise DefinitionError(message["misuse"])
        if "has_unwound" in message:
            self._has_said_goodbye = True
            self._running.has_unwound = message["has_unwound"]
            return
        try:
            if self._is_reporting and not self._running.is_closed:
                self._has_score = True
                self._running.resumes |= message["resumes"]
                self._running.report(from_json(message["result"]), message["step"])
        finally:
            with contextlib.suppress(ConnectionError):
                connection.send(STOP if self._running.is_closed else GO_ON)

    def _stop(self) -> None:
        """A script that reports takes the time that it needs to save."""
        running = self._running
        running.has_unwound = False
        if self._is_reporting:
            self._follow(lambda: self._has_said_goodbye or running.is_abandoned)
            self._wait_for_exit()
        self._group.send(signal.SIGTERM)
        self._wait_for_exit()

    def _wait_for_exit(self) -> None:
        deadline = time.monotonic() + _EXIT_GRACE
        self._follow(lambda: time.monotonic() > deadline or self._running.is_abandoned)

    def _failure(self, status: int) -> Reply:
        lines = self._last_lines(self._stderr if self._stderr.last_lines else self._stdout)
        cause = f": {lines[-1].partition('> ')[2].strip()}" if lines else ""
        reason = "\n".join([f"the command {exit_text(status)}{cause}", *lines])
        return no_score(reason) if status == USAGE and not self._has_score else failed(reason)

    def _silence(self) -> Reply | None:
        if self._running.first_step and not self._is_one_round:
            return None  # its saved state was of its last step
        if self._scores is None or self._is_reporting:
            reason = "it never called halve.current_trial().report" + ", and it has no score pattern" * (
                self._scores is None
            )
        else:
            reason = f"the pattern {self._command.pattern_text} never matched its output"
        lines = [*self._last_lines(self._stdout), *self._last_lines(self._stderr)]
        return no_score("\n".join([f"{NO_SCORE}: {reason}", *lines]))

    def _last_lines(self, stream: Stream) -> list[str]:
        name = "stdout" if stream is self._stdout else "stderr"
        return quoted_output(name, "\n".join(stream.last_lines), self._scrubber)

    def _log(self, text: str) -> None:
        if text and self._folders.log is not None:
            log.append(self._folders.log, self._scrubber.without_secrets(text).encode(errors="replace"))


def _terminal() -> tuple[int, int]:
    """Its two ends. It changes nothing that is written."""
    try:
        reading, writing = pty.openpty()
    except OSError:  # some containers have none
        return os.pipe()
    tty.setraw(writing)
    termios.tcsetwinsize(writing, _WINDOW)
    return reading, writing
