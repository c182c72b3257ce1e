"""The run's side of workers that belong to the user: what a pool and a Dask cluster have in common."""

import abc
import concurrent.futures
import itertools
import os
import pickle
import secrets
import site
import sys
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, suppress
from functools import cached_property
from pathlib import Path
from typing import Self

import anyio
import anyio.lowlevel
import anyio.to_thread
from attrs import frozen

from .._calls.command import log
from .._calls.objective import BoundObjective, Call
from .._calls.reply import Ending, Reply, failed, raised, unworkable
from .._util.errors import DefinitionError
from ._abandoned import warn_of_abandoned_thread
from ._external_worker import WorkRequest, WorkResponse, own_objectives, serve
from ._health import HealthRecords
from ._payload import check_packable, pack, unzip, zipped
from ._protocol import Executor, Workers
from ._steps import current_backend

SMALL = 1 << 14  # bytes; a payload this small goes with every call, which is cheaper than asking for it

_FATAL_LOSSES = 4
_LEAST_OFFERS = 8


class ExternalWorkers(Workers):
    def __init__(self, objective: BoundObjective, concurrency: int, shares_disk: bool) -> None:
        self.token = secrets.token_hex(8)
        self._objective = objective
        self._shares_disk = shares_disk
        self._backend = current_backend()
        self._folders = _own_folders()
        self._quarantine = anyio.Lock()
        self._health_records = HealthRecords(concurrency)
        self._most_offers = max(_LEAST_OFFERS, 2 * concurrency)
        self._in_flight = 0
        self._landing: anyio.Event | None = None  # for calls that wait until a worker is free

    async def __aenter__(self) -> Self:
        own_objectives[os.getpid(), self.token] = self._objective
        return self

    async def __aexit__(self, *_: object) -> None:
        del own_objectives[os.getpid(), self.token]

    @cached_property
    def payload(self) -> bytes:
        return pack(self._objective)

    @abc.abstractmethod
    async def send(self, request: bytes, state: bytes | None, avoided: frozenset[str]) -> WorkResponse:
        """Have a worker serve the request, with the payload if needed. The ``avoided`` would decline."""

    def explain(self, error: BaseException) -> str:
        return f"the executor failed: {type(error).__name__}: {error}"

    async def run(self, call: Call, timeout: float | None) -> Reply:
        folders = call.folders
        state = None
        try:
            if folders is not None and folders.load_dir is not None and not self._shares_disk:
                state = await anyio.to_thread.run_sync(zipped, folders.load_dir, abandon_on_cancel=True)
            response = await self._place(call, timeout, state)
            if folders is not None:
                log.append(folders.log, response.output)
            if folders is not None and response.saved is not None:
                save_dir = folders.made_save_dir()
                await anyio.to_thread.run_sync(unzip, response.saved, save_dir, abandon_on_cancel=True)
        except DefinitionError:
            raise
        except Exception as error:
            return unworkable(self.explain(error))._replace(exception=raised(error).exception)
        finally:
            if self._landing is not None:
                self._landing.set()
                self._landing = None
        if response.is_still_running:
            warn_of_abandoned_thread()
        return response.reply or unworkable("a worker did not accept the objective")

    async def _place(self, call: Call, timeout: float | None, state: bytes | None) -> WorkResponse:
        """Only a decisive call comes back declined. Any other waits for a better worker, or takes a worse."""
        request = WorkRequest(self.token, call, timeout, self._backend, self._shares_disk, self._folders)
        shunned = self._health_records.shunned()
        while True:
            self._in_flight += 1
            try:
                response = await self._offer(request._replace(shunned=shunned) if shunned else request, state)
            finally:
                self._in_flight -= 1
            if call.is_decisive or not _is_declined(response):
                break
            if self._in_flight:
                self._landing = self._landing or anyio.Event()
                await self._landing.wait()
                shunned = self._health_records.shunned()
            else:
                shunned = frozenset()
        if response.worker is not None and response.reply is not None:
            self._health_records.note(response.worker, call, response.reply)
        return response

    async def _offer(self, request: WorkRequest, state: bytes | None) -> WorkResponse:
        """A pool's idle workers take turns, so offering it again reaches another."""
        avoided = request.shunned
        for _ in range(self._most_offers):
            response = await self._outlive_losses(request, state, avoided)
            if not _is_declined(response) or response.worker is None:
                break
            avoided |= {response.worker}
        return response

    async def _outlive_losses(
        self, request: WorkRequest, state: bytes | None, avoided: frozenset[str]
    ) -> WorkResponse:
        """Dask blames every task that was on a dying worker, so each suspect gets a turn of its own."""
        losses = 0

        async def attempt() -> WorkResponse | None:
            nonlocal losses
            try:
                return await self.send(pickle.dumps(request), state, avoided)
            except Exception as error:
                if type(error).__name__ != "KilledWorker":
                    raise
                losses += getattr(error, "allowed_failures", 0) + 1
                return None

        if (response := await attempt()) is None:
            async with self._quarantine:
                while (response := await attempt()) is None and losses < _FATAL_LOSSES:
                    pass
        return response or WorkResponse(
            failed("the worker crashed each time that it ran this evaluation", Ending.FINAL)
        )


def _is_declined(response: WorkResponse) -> bool:
    return response.reply is not None and response.reply.ending is Ending.DECLINED


async def outcome_of[T](future: Future[T]) -> T:
    """Cancelling the wait cancels the future, unless it has started."""
    token = anyio.lowlevel.current_token()
    done = anyio.Event()

    def wake(_: object) -> None:
        with suppress(anyio.RunFinishedError):
            token.try_run_sync_soon(done.set)

    future.add_done_callback(wake)
    try:
        await done.wait()
    except BaseException:
        future.cancel()
        raise
    if isinstance(error := future.exception(), KeyboardInterrupt):
        await anyio.sleep(0.2)  # Ctrl-C reaches a pool's processes too, and ours is about to cancel this
    if error is not None and not isinstance(error, Exception):
        raise RuntimeError(f"a worker was stopped by {type(error).__name__}")
    return future.result()


def _own_folders() -> tuple[str, ...]:
    """The import path without the installed packages, which a worker has its own of."""
    installed = sys.prefix, sys.base_prefix, site.getusersitepackages(), *site.getsitepackages()
    folders = [Path(os.path.abspath(entry)) for entry in sys.path]
    return tuple(str(folder) for folder in folders if not any(map(folder.is_relative_to, installed)))


@frozen
class Futures(Executor):
    pool: concurrent.futures.Executor

    def check(self, objective: BoundObjective, concurrency: int) -> None:
        if _has_processes(self.pool):
            check_packable(objective)

    def open(self, objective: BoundObjective, concurrency: int) -> AbstractAsyncContextManager[Workers]:
        return _InPool(self.pool, objective, concurrency)


class _InPool(ExternalWorkers):
    def __init__(
        self, pool: concurrent.futures.Executor, objective: BoundObjective, concurrency: int
    ) -> None:
        has_threads = isinstance(pool, concurrent.futures.ThreadPoolExecutor)
        super().__init__(objective, concurrency, shares_disk=has_threads or _has_processes(pool))
        self._pool = pool
        self._serials = itertools.count()
        # We can't choose a worker. So once one lacks the payload, calls carry it until a worker opens it.
        self._is_wanted = False

    async def send(self, request: bytes, state: bytes | None, avoided: frozenset[str]) -> WorkResponse:
        while True:
            payload = self.payload if self._is_wanted else None
            response = await outcome_of(
                self._pool.submit(serve, request, payload, state, next(self._serials))
            )
            if response.reply is not None:
                if response.opened_payload and payload is not None and len(payload) > SMALL:
                    self._is_wanted = False
                return response
            self._is_wanted = True

    def explain(self, error: BaseException) -> str:
        if isinstance(error, concurrent.futures.BrokenExecutor):
            return (
                f"the pool broke ({type(error).__name__}: {error}), and can't tell which evaluation did it; "
                "with executor=Processes(), a crash fails only its own evaluation"
            )
        return super().explain(error)


def _has_processes(pool: concurrent.futures.Executor) -> bool:
    """The standard library's process pool or loky's, both of which stay on this machine."""
    return any(kind.__name__ == "ProcessPoolExecutor" for kind in type(pool).__mro__)
