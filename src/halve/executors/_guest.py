"""Runs in a worker that belongs to the user's pool or cluster, which we may neither kill nor set up."""

import os
import pickle
import shutil
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from attrs import evolve

from .._calls.reply import Reply, raised, timed_out
from .._calls.task import Call, Task
from ._archive import unzip, zipped
from ._base import unworkable
from ._parcel import unpack
from ._perform import perform, shared_loop
from ._stragglers import grace_after, tidy_after
from ._thread import Thread, context_without_loop

_REMEMBERED = 4  # tasks in each worker; a run that was killed can't ask for its own to be forgotten

own_tasks: dict[tuple[int, str], Task] = {}  # of the runs in this process, whose threads need no copy
_received: dict[str, Task] = {}  # the most recently used is last
_receiving = threading.Lock()


class Order(NamedTuple):
    token: str  # names the run's task
    call: Call
    timeout: float | None
    backend: str
    shares_disk: bool
    folders: tuple[str, ...]  # where the user's own modules are


class Report(NamedTuple):
    reply: Reply | None  # None if the worker needs the parcel
    saved: bytes | None = None
    is_still_running: bool = False
    opened_parcel: bool = False
    address: str | None = None  # of the Dask worker that needs the parcel


def serve(pickled_order: bytes, parcel: bytes | None, state: bytes | None, serial: int = 0) -> Report:
    """``serial`` keeps a pool that caches by arguments from taking a retry for a repeat."""
    order: Order = pickle.loads(pickled_order)
    try:
        task, opened = _task(order, parcel)
    except BaseException as error:
        return Report(unworkable(f"a worker could not load the objective:\n\n{raised(error).outcome.error}"))
    if task is None:
        return Report(None, address=getattr(_dask_worker(), "address", None))
    with closing(Thread("objective")) as thread:
        if order.shares_disk or order.call.trial is None:
            report = _timed(task, order, thread)
        else:
            report = _in_scratch_folder(task, order, state, thread)
    return report._replace(opened_parcel=opened)


def forget(token: str) -> None:
    _received.pop(token, None)


def _task(order: Order, parcel: bytes | None) -> tuple[Task | None, bool]:
    if (task := own_tasks.get((os.getpid(), order.token))) is not None:
        return task, parcel is not None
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
    if task.signature.is_async:
        shared_loop(order.backend)
    if (dask_state := _dask_thread_state()) is not None:  # so that `get_worker` and `get_client` work
        thread.submit(lambda state: vars(dask_state).update(state), vars(dask_state).copy())
    started = time.monotonic()
    errand = thread.submit(perform, task, order.call, order.backend, timeout)
    if errand.join(timeout) and time.monotonic() - started <= timeout:
        return Report(errand.value())
    tidy_after(thread, order.call)
    return Report(timed_out(timeout), is_still_running=not errand.join(grace_after(timeout)))


def _dask_thread_state() -> Any:
    return getattr(sys.modules.get("distributed.worker"), "thread_state", None)


def _dask_worker() -> Any:
    try:
        return sys.modules["distributed"].get_worker()
    except (KeyError, ValueError):
        return None
