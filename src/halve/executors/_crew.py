"""The worker processes of one run. Each starts when it is first needed.

A worker is replaced after it dies, times out or raises, so no failure can be due to an earlier one.
"""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager

import anyio
from attrs import define

from .._calls.reply import Reply, failed, timed_out
from .._calls.task import Call
from ._base import Workers, may_have_harmed_worker, unworkable
from ._process import CannotStart, Gone, Process

_EXIT_GRACE = 5.0  # seconds for an idle worker's exit handlers
_REPLACED_GRACE = 2.0  # shorter, since the next call waits for it
_HURRIED_GRACE = 0.2


@define
class _Seat:
    environment: Mapping[str, str]
    process: Process | None = None
    is_ready: bool = False


@asynccontextmanager
async def crew(parcel: bytes, environments: Sequence[Mapping[str, str]]) -> AsyncIterator[Workers]:
    seats = [_Seat(environment) for environment in environments]
    try:
        yield _Crew(parcel, seats)
        await _dismiss(seats, _EXIT_GRACE)
    finally:
        try:
            with anyio.move_on_after(2 * _HURRIED_GRACE, shield=True):
                await _dismiss(seats, _HURRIED_GRACE)
        finally:
            for seat in seats:
                if seat.process is not None:
                    seat.process.close()


async def _dismiss(seats: Sequence[_Seat], grace: float) -> None:
    async with anyio.create_task_group() as tasks:
        for seat in seats:
            tasks.start_soon(_see_off, seat, grace)


async def _see_off(seat: _Seat, grace: float) -> None:
    """Let an idle worker exit by itself, so that it flushes its output and its files."""
    if seat.process is not None:
        deadline = anyio.current_time() + grace
        seat.process.dismiss()
        with anyio.move_on_at(deadline):
            await seat.process.drain()
        await _vacate(seat, deadline - anyio.current_time())


async def _vacate(seat: _Seat, grace: float = 0.0) -> None:
    if seat.process is not None:
        await seat.process.ended(max(grace, 0.0))
        seat.process.close()
    seat.process, seat.is_ready = None, False


class _Crew:
    def __init__(self, parcel: bytes, seats: Sequence[_Seat]) -> None:
        self._parcel, self._free = parcel, list(reversed(seats))

    async def run(self, call: Call, timeout: float | None) -> Reply:
        # A decisive call will probably cost its worker, so it takes the coldest.
        seat = self._free.pop(0 if call.is_decisive else -1)
        try:
            return await self._run(seat, call, timeout)
        except (CannotStart, OSError) as error:
            await _vacate(seat)
            return unworkable(f"a worker process could not start: {error}")
        except BaseException:
            seat.is_ready = False
            if seat.process is not None:
                seat.process.kill()
            raise
        finally:
            self._free.insert(len(self._free) if seat.is_ready else 0, seat)  # warm ones are taken first

    async def _run(self, seat: _Seat, call: Call, timeout: float | None) -> Reply:
        process = seat.process
        is_warm = seat.is_ready and process is not None and process.is_alive
        if process is None or not is_warm:
            await _vacate(seat)
            seat.process = process = Process(seat.environment)
            await process.load(self._parcel)
            seat.is_ready = True
        try:
            if (reply := await process.call(call, timeout)) is not None:
                if may_have_harmed_worker(reply):
                    await _see_off(seat, _REPLACED_GRACE)
                return reply
            reply = timed_out(timeout)
        except Gone as gone:
            if gone.unheard and is_warm:  # it died while idle, which is not this config's doing
                seat.is_ready = False
                return await self._run(seat, call, timeout)
            how, stack = await process.cause_of_death()
            reply = failed(f"{stack}\nthe worker process crashed: it {how}".lstrip())
        await _vacate(seat)
        return reply
