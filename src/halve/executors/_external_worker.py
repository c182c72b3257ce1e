"""Runs in a worker that belongs to the user's pool or cluster, which we may neither kill nor set up."""

import os
import pickle
import shutil
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from .._calls.objective import BoundObjective, Call
from .._calls.reply import Ending, Reply, failed, raised, timed_out, unworkable
from .._calls.running import RunningCall
from .._util.threads import Thread, ThreadCall, context_without_loop
from ._abandoned import abandon, grace_after
from ._daemonic import children_allowed
from ._health import OwnHealth
from ._payload import unpack, unzip, zipped
from ._perform import finish_in_worker, perform, shared_loop
from ._stopwatch import Stopwatch

_REMEMBERED = 4  # objectives in each worker; a run that was killed can't ask for its own to be forgotten
_SHORTEST_WAIT = 0.01

DECLINED = failed("no worker is known to be healthy", Ending.DECLINED)

own_objectives: dict[
    tuple[int, str], BoundObjective
] = {}  # of the runs in this process, whose threads need no copy
_received: dict[str, BoundObjective] = {}  # the most recently used is last
_receiving = threading.Lock()
_health = OwnHealth()


class WorkRequest(NamedTuple):
    token: str  # names the run's objective
    call: Call
    timeout: float | None
    backend: str
    shares_disk: bool
    folders: tuple[str, ...]  # where the user's own modules are
    shunned: frozenset[str] = frozenset()  # workers that are to decline it


class WorkResponse(NamedTuple):
    reply: Reply | None  # None if the worker needs the payload
    saved: bytes | None = None
    is_still_running: bool = False
    opened_payload: bool = False
    output: bytes = b""  # a command's
    worker: str | None = (
        None  # its name, or Dask's address for it; None for a thread of the run's own process
    )


def serve(
    pickled_request: bytes, payload: bytes | None, state: bytes | None, serial: int = 0
) -> WorkResponse:
    """``serial`` keeps a pool that caches by arguments from taking a retry for a repeat."""
    request: WorkRequest = pickle.loads(pickled_request)
    if (objective := own_objectives.get((os.getpid(), request.token))) is not None:
        return _make_call(objective, request, state)
    name = getattr(_dask_worker(), "address", None) or f"{socket.gethostname()} {os.getpid()}"
    if name in request.shunned or (request.call.is_decisive and _health.is_in_doubt):
        return WorkResponse(DECLINED, worker=name)
    with children_allowed:
        return _serve_elsewhere(request, payload, state)._replace(worker=name)


def forget(token: str) -> None:
    _received.pop(token, None)
    if not _received:
        children_allowed.end_children()


def _serve_elsewhere(request: WorkRequest, payload: bytes | None, state: bytes | None) -> WorkResponse:
    try:
        objective, opened = _objective(request, payload)
    except BaseException as error:
        return WorkResponse(
            unworkable(f"a worker could not load the objective:\n\n{raised(error).outcome.error}")
        )
    if objective is None:
        return WorkResponse(None)
    failures = _health.failures
    response = _make_call(objective, request, state)
    if response.reply is not None:
        _health.note(response.reply, failures)
    return response._replace(opened_payload=opened)


def _make_call(objective: BoundObjective, request: WorkRequest, state: bytes | None) -> WorkResponse:
    with closing(Thread("objective")) as thread:
        if request.shares_disk or request.call.folders is None:
            return _timed(objective, request, thread)
        return _in_scratch_folder(objective, request, state, thread)


def _objective(request: WorkRequest, payload: bytes | None) -> tuple[BoundObjective | None, bool]:
    with _receiving:
        objective = _received.pop(request.token, None)
        opening = objective is None
        if objective is None:
            if payload is None:
                return None, False
            sys.path += [folder for folder in request.folders if folder not in sys.path]
            objective = unpack(payload)
        _received[request.token] = objective
        for token in list(_received)[:-_REMEMBERED]:
            forget(token)
    return objective, opening


def _in_scratch_folder(
    objective: BoundObjective, request: WorkRequest, state: bytes | None, thread: Thread
) -> WorkResponse:
    # Dask clears out a dead worker's own directory.
    scratch = Path(tempfile.mkdtemp(prefix="halve-", dir=getattr(_dask_worker(), "local_directory", None)))
    load_dir = scratch / "load"
    save_dir = scratch / "save"
    output = scratch / "log"
    response = WorkResponse(None)
    try:
        if state is not None:
            unzip(state, load_dir)
        given: Any = request.call.folders
        folders = given._replace(
            load_dir=None if state is None else load_dir, save_dir=str(save_dir), log=given.log and output
        )
        response = _timed(objective, request._replace(call=request.call._replace(folders=folders)), thread)
        if output.exists():
            response = response._replace(output=output.read_bytes())
        if response.reply is not None and response.reply.outcome.score is not None and save_dir.is_dir():
            return response._replace(saved=zipped(save_dir))
        return response
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        if response.is_still_running:
            thread.submit(shutil.rmtree, scratch, True)


def _timed(objective: BoundObjective, request: WorkRequest, thread: Thread) -> WorkResponse:
    """Only the worker knows when the queueing ends, so it keeps the time.

    The objective then runs in a daemon thread, since a pool's own thread would hold up exit if it hung.
    """
    running = RunningCall(objective, request.call)
    if objective.command is not None:
        running.is_unwanted = _watch_for_cancellation(request.token)
    if (timeout := request.timeout) is None:  # a forked worker has inherited the context of the run's loop
        return WorkResponse(context_without_loop().run(perform, running, request.backend))
    if (dask_state := _dask_thread_state()) is not None:  # so that `get_worker` and `get_client` work
        thread.submit(lambda state: vars(dask_state).update(state), vars(dask_state).copy())
    deadline = time.monotonic() + timeout
    thread_call = thread.submit(running.start)
    thread_call.join(timeout)
    if not thread_call.ended_by(deadline):
        return _left_running(thread_call, running, timeout, thread)
    started = thread_call.value()
    return (
        WorkResponse(started)
        if isinstance(started, Reply)
        else _timed_on_loop(started, running, request.backend, timeout, thread)
    )


def _timed_on_loop(
    awaitable: Awaitable[Any], running: RunningCall, backend: str, timeout: float, thread: Thread
) -> WorkResponse:
    """The loop cancels a coroutine that is late. This thread looks out for those that the loop can't."""
    longest_step = grace_after(timeout)
    loop = shared_loop(backend, longest_step)
    stopwatch = Stopwatch(loop.usage)
    due = stopwatch.now() + timeout
    thread_call: ThreadCall[Reply] = thread.submit(
        loop.portal.call, finish_in_worker, awaitable, timeout, stopwatch
    )
    while not thread_call.join(max(due - stopwatch.now(), _SHORTEST_WAIT)):
        if stopwatch.now() > due:
            return _left_running(thread_call, running, timeout, thread)
        if loop.usage.blocked_for() > longest_step:
            abandon(running, thread)
            return WorkResponse(
                failed("another call kept the worker's event loop blocked"), is_still_running=True
            )
    return WorkResponse(thread_call.value())


def _left_running(
    thread_call: ThreadCall[Any], running: RunningCall, timeout: float, thread: Thread
) -> WorkResponse:
    abandon(running, thread)
    return WorkResponse(timed_out(timeout), is_still_running=not thread_call.join(grace_after(timeout)))


def _watch_for_cancellation(token: str) -> Callable[[], bool]:
    """Neither a pool nor Dask stops a task that has begun, so a command looks out for the end of its run."""
    if (own := (os.getpid(), token)) in own_objectives:
        return lambda: own not in own_objectives
    if (worker := _dask_worker()) is not None:
        key = worker.get_current_task()
        return lambda: getattr(worker.state.tasks.get(key), "state", "cancelled") == "cancelled"
    parent = os.getppid()
    # A fork server stands between a pool's worker and the sweep, and may outlive it.
    owner = sys.modules["multiprocessing"].parent_process() if "multiprocessing" in sys.modules else None
    return lambda: os.getppid() != parent or (owner is not None and not owner.is_alive())


def _dask_thread_state() -> Any:
    return getattr(sys.modules.get("distributed.worker"), "thread_state", None)


def _dask_worker() -> Any:
    try:
        return sys.modules["distributed"].get_worker()
    except KeyError, ValueError:
        return None
