"""Runs in a worker that belongs to the user's pool or cluster, which we may neither kill nor set up."""

import os
import pickle
import shutil
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Awaitable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from attrs import evolve

from .._calls.reply import Ending, Reply, failed, raised, timed_out
from .._calls.task import Call, Task
from ._archive import unzip, zipped
from ._base import unworkable
from ._daemonic import children_allowed
from ._health import OwnHealth
from ._parcel import unpack
from ._perform import finish_in_worker, perform, shared_loop
from ._stopwatch import Stopwatch
from ._stragglers import grace_after, tidy_after
from ._thread import Errand, Thread, context_without_loop

_REMEMBERED = 4  # tasks in each worker; a run that was killed can't ask for its own to be forgotten
_SHORTEST_WAIT = 0.01

DECLINED = failed("no worker is known to be healthy", Ending.DECLINED)

own_tasks: dict[tuple[int, str], Task] = {}  # of the runs in this process, whose threads need no copy
_received: dict[str, Task] = {}  # the most recently used is last
_receiving = threading.Lock()
_health = OwnHealth()


class Order(NamedTuple):
    token: str  # names the run's task
    call: Call
    timeout: float | None
    backend: str
    shares_disk: bool
    folders: tuple[str, ...]  # where the user's own modules are
    shunned: frozenset[str] = frozenset()  # workers that are to decline it


class Report(NamedTuple):
    reply: Reply | None  # None if the worker needs the parcel
    saved: bytes | None = None
    is_still_running: bool = False
    opened_parcel: bool = False
    worker: str | None = (
        None  # its name, or Dask's address for it; None for a thread of the run's own process
    )


def serve(pickled_order: bytes, parcel: bytes | None, state: bytes | None, serial: int = 0) -> Report:
    """``serial`` keeps a pool that caches by arguments from taking a retry for a repeat."""
    order: Order = pickle.loads(pickled_order)
    if (task := own_tasks.get((os.getpid(), order.token))) is not None:
        return _make_call(task, order, state)
    name = getattr(_dask_worker(), "address", None) or f"{socket.gethostname()} {os.getpid()}"
    if name in order.shunned or (order.call.is_decisive and _health.is_in_doubt):
        return Report(DECLINED, worker=name)
    with children_allowed:
        return _serve_as_guest(order, parcel, state)._replace(worker=name)


def forget(token: str) -> None:
    _received.pop(token, None)
    if not _received:
        children_allowed.end_children()


def _serve_as_guest(order: Order, parcel: bytes | None, state: bytes | None) -> Report:
    try:
        task, opened = _task(order, parcel)
    except BaseException as error:
        return Report(unworkable(f"a worker could not load the objective:\n\n{raised(error).outcome.error}"))
    if task is None:
        return Report(None)
    failures = _health.failures
    report = _make_call(task, order, state)
    if report.reply is not None:
        _health.note(report.reply, failures)
    return report._replace(opened_parcel=opened)


def _make_call(task: Task, order: Order, state: bytes | None) -> Report:
    with closing(Thread("objective")) as thread:
        if order.shares_disk or order.call.trial is None:
            return _timed(task, order, thread)
        return _in_scratch_folder(task, order, state, thread)


def _task(order: Order, parcel: bytes | None) -> tuple[Task | None, bool]:
    with _receiving:
        task = _received.pop(order.token, None)
        opening = task is None
        if task is None:
            if parcel is None:
                return None, False
            sys.path += [folder for folder in order.folders if folder not in sys.path]
            task = unpack(parcel)
        _received[order.token] = task
        for token in list(_received)[:-_REMEMBERED]:
            forget(token)
    return task, opening


def _in_scratch_folder(task: Task, order: Order, state: bytes | None, thread: Thread) -> Report:
    # Dask clears out a dead worker's own directory.
    scratch = Path(tempfile.mkdtemp(prefix="halve-", dir=getattr(_dask_worker(), "local_directory", None)))
    load_dir, save_dir, report = scratch / "load", scratch / "save", Report(None)
    try:
        if state is not None:
            unzip(state, load_dir)
        trial: Any = order.call.trial
        trial = evolve(trial, load_dir=None if state is None else load_dir, unmade_save_dir=str(save_dir))
        report = _timed(task, order._replace(call=order.call._replace(trial=trial)), thread)
        if report.reply is not None and report.reply.outcome.score is not None and save_dir.is_dir():
            return report._replace(saved=zipped(save_dir))
        return report
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        if report.is_still_running:
            thread.submit(shutil.rmtree, scratch, True)


def _timed(task: Task, order: Order, thread: Thread) -> Report:
    """Only the worker knows when the queueing ends, so it keeps the time.

    The objective then runs in a daemon thread, since a pool's own thread would hold up exit if it hung.
    """
    if (timeout := order.timeout) is None:  # a forked worker has inherited the context of the run's loop
        return Report(context_without_loop().run(perform, task, order.call, order.backend))
    if (dask_state := _dask_thread_state()) is not None:  # so that `get_worker` and `get_client` work
        thread.submit(lambda state: vars(dask_state).update(state), vars(dask_state).copy())
    deadline = time.monotonic() + timeout
    errand = thread.submit(task.start, order.call)
    errand.join(timeout)
    if not errand.ended_by(deadline):
        return _left_running(errand, order.call, timeout, thread)
    started = errand.value()
    return Report(started) if isinstance(started, Reply) else _timed_on_loop(started, order, timeout, thread)


def _timed_on_loop(awaitable: Awaitable[Any], order: Order, timeout: float, thread: Thread) -> Report:
    """The loop cancels a coroutine that is late. This thread looks out for those that the loop can't."""
    longest_step = grace_after(timeout)
    loop = shared_loop(order.backend, longest_step)
    stopwatch = Stopwatch(loop.usage)
    due = stopwatch.now() + timeout
    errand: Errand[Reply] = thread.submit(loop.portal.call, finish_in_worker, awaitable, timeout, stopwatch)
    while not errand.join(max(due - stopwatch.now(), _SHORTEST_WAIT)):
        if stopwatch.now() > due:
            return _left_running(errand, order.call, timeout, thread)
        if loop.usage.blocked_for() > longest_step:
            tidy_after(thread, order.call)
            return Report(failed("another call kept the worker's event loop blocked"), is_still_running=True)
    return Report(errand.value())


def _left_running(errand: Errand[Any], call: Call, timeout: float, thread: Thread) -> Report:
    tidy_after(thread, call)
    return Report(timed_out(timeout), is_still_running=not errand.join(grace_after(timeout)))


def _dask_thread_state() -> Any:
    return getattr(sys.modules.get("distributed.worker"), "thread_state", None)


def _dask_worker() -> Any:
    try:
        return sys.modules["distributed"].get_worker()
    except (KeyError, ValueError):
        return None
