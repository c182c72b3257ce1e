"""The worker processes of one run. Each starts when it is first needed.

A worker is replaced after it dies, times out or raises, so no failure can be due to an earlier one.
"""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager

import anyio
from attrs import define

from .._calls.objective import Call
from .._calls.reply import Reply, failed, timed_out
from ._protocol import Workers, may_have_harmed_worker, unworkable
from ._worker_handle import CannotStart, Gone, Process

_EXIT_GRACE = 5.0  # seconds for an idle worker's exit handlers
_REPLACED_GRACE = 2.0  # shorter, since the next call waits for it
_HURRIED_GRACE = 0.2


@define
class _Worker:
    environment: Mapping[str, str]
    process: Process | None = None
    is_ready: bool = False


@asynccontextmanager
async def process_pool(payload: bytes, environments: Sequence[Mapping[str, str]]) -> AsyncIterator[Workers]:
    workers = [_Worker(environment) for environment in environments]
    try:
        yield _ProcessPool(payload, workers)
        await _dismiss(workers, _EXIT_GRACE)
    finally:
        try:
            with anyio.move_on_after(2 * _HURRIED_GRACE, shield=True):
                await _dismiss(workers, _HURRIED_GRACE)
        finally:
            for worker in workers:
                if worker.process is not None:
                    worker.process.close()


async def _dismiss(workers: Sequence[_Worker], grace: float) -> None:
    async with anyio.create_task_group() as tasks:
        for worker in workers:
            tasks.start_soon(_retire, worker, grace)


async def _retire(worker: _Worker, grace: float) -> None:
    """Let an idle worker exit by itself, so that it flushes its output and its files."""
    if worker.process is not None:
        deadline = anyio.current_time() + grace
        worker.process.dismiss()
        with anyio.move_on_at(deadline):
            await worker.process.drain()
        await _kill(worker, deadline - anyio.current_time())


async def _kill(worker: _Worker, grace: float = 0.0) -> None:
    if worker.process is not None:
        await worker.process.ended(max(grace, 0.0))
        worker.process.close()
    worker.process = None
    worker.is_ready = False


class _ProcessPool(Workers):
    def __init__(self, payload: bytes, workers: Sequence[_Worker]) -> None:
        self._payload = payload
        self._free = list(reversed(workers))

    async def run(self, call: Call, timeout: float | None) -> Reply:
        # A decisive call will probably cost its worker, so it takes the coldest.
        worker = self._free.pop(0 if call.is_decisive else -1)
        try:
            return await self._run(worker, call, timeout)
        except (CannotStart, OSError) as error:
            await _kill(worker)
            return unworkable(f"a worker process could not start: {error}")
        except BaseException:
            worker.is_ready = False
            if worker.process is not None:
                worker.process.kill()
            raise
        finally:
            self._free.insert(len(self._free) if worker.is_ready else 0, worker)  # warm ones are taken first

    async def _run(self, worker: _Worker, call: Call, timeout: float | None) -> Reply:
        process = worker.process
        is_warm = worker.is_ready and process is not None and process.is_alive
        if process is None or not is_warm:
            await _kill(worker)
            worker.process = process = Process(worker.environment)
            await process.load(self._payload)
            worker.is_ready = True
        try:
            if (reply := await process.call(call, timeout)) is not None:
                if may_have_harmed_worker(reply):
                    await _retire(worker, _REPLACED_GRACE)
                return reply
            reply = timed_out(timeout)
        except Gone as gone:
            if gone.unheard and is_warm:  # it died while idle, which is not this config's doing
                worker.is_ready = False
                return await self._run(worker, call, timeout)
            how, stack = await process.cause_of_death()
            reply = failed(f"{stack}\nthe worker process crashed: it {how}".lstrip())
        await _kill(worker)
        return reply
