"""Any ``concurrent.futures.Executor``. It stays the user's: a run never shuts it down."""

import concurrent.futures
import itertools
from contextlib import AbstractAsyncContextManager

from attrs import frozen

from .._calls.task import Task
from ._base import Executor, Workers
from ._borrowed import SMALL, Borrowed, outcome_of
from ._guest import Report, serve
from ._parcel import check_packable


@frozen
class Futures(Executor):
    pool: concurrent.futures.Executor

    def check(self, task: Task, concurrency: int) -> None:
        if _has_processes(self.pool):
            check_packable(task)

    def open(self, task: Task, concurrency: int) -> AbstractAsyncContextManager[Workers]:
        return _InPool(self.pool, task, concurrency)


class _InPool(Borrowed):
    def __init__(self, pool: concurrent.futures.Executor, task: Task, concurrency: int) -> None:
        has_threads = isinstance(pool, concurrent.futures.ThreadPoolExecutor)
        super().__init__(task, concurrency, shares_disk=has_threads or _has_processes(pool))
        self._pool, self._serials = pool, itertools.count()
        # We can't choose a worker. So once one lacks the parcel, calls carry it until a worker opens it.
        self._is_wanted = False

    async def send(self, order: bytes, state: bytes | None, avoided: frozenset[str]) -> Report:
        while True:
            parcel = self.parcel if self._is_wanted else None
            report = await outcome_of(self._pool.submit(serve, order, parcel, state, next(self._serials)))
            if report.reply is not None:
                if report.opened_parcel and parcel is not None and len(parcel) > SMALL:
                    self._is_wanted = False
                return report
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
