"""Lets an objective start processes, as a ``DataLoader`` does, in a daemonic worker such as Dask's.

``multiprocessing`` forbids that, lest they be orphaned. So the ban is lifted only while calls run, and:

- children start as under ``Processes``, not by the worker's own;
- a forked child dies with the worker;
- those that would hold up the worker's exit are ended with the run.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

# A script's classes are sent to a worker by value, so only a fork has them. Off Linux, a fork is unsafe.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"


def when_orphaned(parent: int, act: Callable[[], None]) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        act()

    threading.Thread(target=watch, name="halve watchdog", daemon=True).start()


class _Permission:
    """A context that each call is made in. It does nothing in a process that is not daemonic."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls = 0
        self._worker: int | None = None  # this process's id, once it is known to be daemonic
        self._is_lifted = False
        self._start_method: str | None = None

    def __enter__(self) -> None:
        multiprocessing = sys.modules.get("multiprocessing")  # it is loaded in any process that it started
        with self._lock:
            self._calls += 1
            if multiprocessing is not None and multiprocessing.current_process().daemon:
                self._lift(multiprocessing)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._calls -= 1
            if self._is_lifted and not self._calls:
                self._restore(sys.modules["multiprocessing"])

    def end_children(self) -> None:
        """Daemonic ones stay: a module may keep its loader for the next run, and the worker ends them."""
        if self._worker == os.getpid():
            for child in sys.modules["multiprocessing"].active_children():
                if not child.daemon:
                    child.kill()
                    child.join(1)

    def _lift(self, multiprocessing: Any) -> None:
        if self._worker is None and hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)
        self._worker = os.getpid()
        self._is_lifted = True
        self._start_method = multiprocessing.get_start_method(allow_none=True)
        multiprocessing.current_process().daemon = False
        multiprocessing.set_start_method(START_METHOD, force=True)

    def _restore(self, multiprocessing: Any) -> None:
        self._is_lifted = False
        multiprocessing.current_process().daemon = True
        multiprocessing.set_start_method(self._start_method, force=True)

    def _after_fork(self) -> None:
        if self._is_lifted and self._worker is not None:
            when_orphaned(self._worker, lambda: os.kill(os.getpid(), signal.SIGKILL))
        self._lock = threading.Lock()  # another thread may have held it
        self._is_lifted = False


children_allowed = _Permission()
