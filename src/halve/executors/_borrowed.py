"""The run's side of workers that belong to the user: what a pool and a Dask cluster have in common."""

import abc
import os
import pickle
import secrets
import site
import sys
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar

import anyio
import anyio.lowlevel
import anyio.to_thread

from .._calls.reply import Ending, Reply, failed, raised
from .._calls.task import Call, Task
from .._values.errors import DefinitionError
from ._archive import unzip, zipped
from ._base import unworkable
from ._guest import Order, Report, own_tasks
from ._health import Standings
from ._parcel import pack
from ._steps import current_backend
from ._stragglers import warn_of_straggler

T = TypeVar("T")

SMALL = 1 << 14  # bytes; a parcel this small goes with every call, which is cheaper than asking for it

_FATAL_LOSSES = 4
_LEAST_OFFERS = 8


class Borrowed(abc.ABC):
    def __init__(self, task: Task, concurrency: int, shares_disk: bool) -> None:
        self.token = secrets.token_hex(8)
        self._task, self._shares_disk = task, shares_disk
        self._backend, self._folders = current_backend(), _own_folders()
        self._quarantine = anyio.Lock()
        self._standings = Standings(concurrency)
        self._most_offers = max(_LEAST_OFFERS, 2 * concurrency)
        self._in_flight = 0
        self._landing: anyio.Event | None = None  # for calls that wait until a worker is free

    async def __aenter__(self) -> Self:
        own_tasks[os.getpid(), self.token] = self._task
        return self

    async def __aexit__(self, *_: object) -> None:
        del own_tasks[os.getpid(), self.token]

    @cached_property
    def parcel(self) -> bytes:
        return pack(self._task)

    @abc.abstractmethod
    async def send(self, order: bytes, state: bytes | None, avoided: frozenset[str]) -> Report:
        """Have a worker serve the order, with the parcel if it needs that. The ``avoided`` would decline."""

    def explain(self, error: BaseException) -> str:
        return f"the executor failed: {type(error).__name__}: {error}"

    async def run(self, call: Call, timeout: float | None) -> Reply:
        trial, state = call.trial, None
        try:
            if trial is not None and trial.load_dir is not None and not self._shares_disk:
                state = await anyio.to_thread.run_sync(zipped, trial.load_dir, abandon_on_cancel=True)
            report = await self._place(call, timeout, state)
            if trial is not None and report.saved is not None:
                await anyio.to_thread.run_sync(unzip, report.saved, trial.save_dir, abandon_on_cancel=True)
        except DefinitionError:
            raise
        except Exception as error:
            return unworkable(self.explain(error))._replace(exception=raised(error).exception)
        finally:
            if self._landing is not None:
                self._landing.set()
                self._landing = None
        if report.is_still_running:
            warn_of_straggler()
        return report.reply or unworkable("a worker did not accept the objective")

    async def _place(self, call: Call, timeout: float | None, state: bytes | None) -> Report:
        """Only a decisive call comes back declined. Any other waits for a better worker, or takes a worse."""
        order = Order(self.token, call, timeout, self._backend, self._shares_disk, self._folders)
        shunned = self._standings.shunned()
        while True:
            self._in_flight += 1
            try:
                report = await self._offer(order._replace(shunned=shunned) if shunned else order, state)
            finally:
                self._in_flight -= 1
            if call.is_decisive or not _is_declined(report):
                break
            if self._in_flight:
                self._landing = self._landing or anyio.Event()
                await self._landing.wait()
                shunned = self._standings.shunned()
            else:
                shunned = frozenset()
        if report.worker is not None and report.reply is not None:
            self._standings.note(report.worker, call, report.reply)
        return report

    async def _offer(self, order: Order, state: bytes | None) -> Report:
        """A pool's idle workers take turns, so offering it again reaches another."""
        avoided = order.shunned
        for _ in range(self._most_offers):
            report = await self._outlive_losses(order, state, avoided)
            if not _is_declined(report) or report.worker is None:
                break
            avoided |= {report.worker}
        return report

    async def _outlive_losses(self, order: Order, state: bytes | None, avoided: frozenset[str]) -> Report:
        """Dask blames every task that was on a dying worker, so each suspect gets a turn of its own."""
        losses = 0

        async def attempt() -> Report | None:
            nonlocal losses
            try:
                return await self.send(pickle.dumps(order), state, avoided)
            except Exception as error:
                if type(error).__name__ != "KilledWorker":
                    raise
                losses += getattr(error, "allowed_failures", 0) + 1
                return None

        if (report := await attempt()) is None:
            async with self._quarantine:
                while (report := await attempt()) is None and losses < _FATAL_LOSSES:
                    pass
        return report or Report(
            failed("the worker crashed each time that it ran this evaluation", Ending.FINAL)
        )


def _is_declined(report: Report) -> bool:
    return report.reply is not None and report.reply.ending is Ending.DECLINED


async def outcome_of(future: "Future[T]") -> T:
    """Cancelling the wait cancels the future, unless it has started."""
    token, done = anyio.lowlevel.current_token(), anyio.Event()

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
