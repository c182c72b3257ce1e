"""A script's link to its sweep. Each report is a line of JSON, and waits for a byte in answer."""

import atexit
import json
import math
import os
import socket
import sys
import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from ..._model.evaluation import read_returned
from ..._util.errors import Eliminated
from ..._util.literals import to_json
from ..trial import Folders, Link, Trial

GO_ON = b"+"
STOP = b"-"
USAGE = 2  # the exit status for wrong arguments, by convention


class _Exit(Eliminated, SystemExit):
    """Ends the script without a traceback."""


def described(trial: Trial, folders: Folders, score_name: str, address: str | None) -> str:
    """What a script is told of its trial."""
    load_dir = folders.load_dir and str(folders.load_dir)
    place = folders.save_dir, folders.save_mode, load_dir, folders.previous_budget
    return json.dumps([trial.id, trial.seed, trial.max_budget, score_name, address, *place])


class ScriptLink(Link):
    is_script = True

    def __init__(self, description: str) -> None:
        *self._identity, self._score_name, address, save_dir, mode, load_dir, previous_budget = json.loads(
            description
        )
        self._folders = Folders(save_dir, mode, load_dir and Path(load_dir), previous_budget)
        self._socket: socket.socket | None = None
        self._lock = threading.Lock()
        self._is_stopped = False
        self.is_first_rank = all(os.environ.get(name, "0") == "0" for name in ("RANK", "LOCAL_RANK"))
        if address is not None and self.is_first_rank:
            self._socket = socket.socket(socket.AF_UNIX)
            self._socket.settimeout(None)  # whatever default the script has set
            self._socket.connect(address)

    @cached_property
    def trial(self) -> Trial:
        trial_id, seed, max_budget = self._identity
        return Trial(trial_id, seed, max_budget, self._folders, self)

    def report(self, value: Any, step: Any = None) -> None:
        if self._socket is None:
            return
        score, metrics, _ = read_returned(value, self._score_name)
        result = to_json({**(metrics or {}), self._score_name: math.nan if score is None else score})
        step = step.item() if hasattr(step, "item") else step
        with self._lock:
            if not self._is_stopped:
                self._send({"result": result, "step": step, "resumes": self.resumes})
                if self._socket.recv(1) == GO_ON:
                    return
                self._is_stopped = True
                atexit.register(self._say_goodbye)
        raise _Exit

    def at_end(self, action: Callable[[], None]) -> None:
        atexit.register(lambda: None if self._is_stopped else action())

    def refuse(self, problem: str) -> NoReturn:
        print(problem, file=sys.stderr)
        if self._socket is not None:
            self._send({"misuse": problem})
        sys.exit(USAGE)

    def _say_goodbye(self) -> None:
        self._send({"has_unwound": not hasattr(sys, "last_value")})  # that is an uncaught error

    def _send(self, message: dict[str, Any]) -> None:
        assert self._socket is not None
        self._socket.sendall(json.dumps(message, default=repr).encode() + b"\n")
