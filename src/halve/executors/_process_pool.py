"""The worker processes of one run. Each starts when it is first needed.

A call takes one of ``concurrency`` places, each with an environment, and an idle process that has it. A
paused trial keeps its process and gives up its place. A process is replaced after it dies, times out or
raises, so no failure can be due to an earlier one.
"""

import math
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

import anyio

from .._calls.objective import BoundObjective, Call
from .._calls.reply import Reply, failed, timed_out, unworkable
from . import _wire
from ._payload import pack
from ._protocol import Stepper, Workers, may_have_harmed_worker, most_paused
from ._worker_handle import CannotStart, Gone, Process

_EXIT_GRACE = 5.0  # seconds for an idle worker's exit handlers
_REPLACED_GRACE = 2.0  # shorter, since the next call waits for it
_HURRIED_GRACE = 0.2

type _Environment = Mapping[str, str]


@asynccontextmanager
async def process_pool(
    objective: BoundObjective, environments: Sequence[_Environment], has_gpus: bool
) -> AsyncIterator[Workers]:
    pool = _ProcessPool(objective, environments, has_gpus)
    try:
        yield pool
        await pool.dismiss(_EXIT_GRACE)
    finally:
        try:
            with anyio.move_on_after(2 * _HURRIED_GRACE, shield=True):
                await pool.dismiss(_HURRIED_GRACE)
        finally:
            for process in pool.processes:
                process.close()


class _ProcessPool(Workers):
    def __init__(
        self, objective: BoundObjective, environments: Sequence[_Environment], has_gpus: bool
    ) -> None:
        self.max_paused = 0 if has_gpus else most_paused(len(environments), are_processes=True)
        self.processes: set[Process] = set()
        self._can_pause = objective.can_pause
        self._payload = pack(objective)
        self._places = list(reversed(environments))  # the free ones. Those that were used last come last
        self._idle: list[Process] = []
        self._vacated: anyio.Event | None = None

    async def run(self, call: Call, timeout: float | None) -> Reply:
        return (await self.begin(_wire.CALL, call, timeout))[0]

    def open_stepper(self, call: Call, may_pause: bool) -> Stepper:
        if may_pause and self._can_pause:
            return _ProcessStepper(call, self)
        return super().open_stepper(call, may_pause)

    async def begin(self, kind: int, call: Call, timeout: float | None) -> tuple[Reply, Process | None]:
        """The reply, and the process if the call is paused in it."""
        # A decisive call will probably cost its worker, so it takes the coldest.
        place = self._places.pop(0 if call.is_decisive else -1)
        process = None
        try:
            while True:
                warm = self._take_idle(place)
                process = warm or Process(place, self.on_report)
                if warm is None:
                    self.processes.add(process)
                    await process.load(self._payload)
                try:
                    reply = await self._settled(process, await process.ask(kind, call, timeout), timeout)
                    return reply, process if process.is_paused else None
                except Gone as gone:
                    reply = await self._crashed(process)
                    if not (
                        gone.unheard and warm
                    ):  # else it died while idle, which is not this config's doing
                        return reply, None
        except (CannotStart, OSError) as error:
            if process is not None:
                await self.kill(process)
            return unworkable(f"a worker process could not start: {error}"), None
        except BaseException:
            if process is not None:
                process.kill()
            raise
        finally:
            self._vacate(place, is_warm=process in self.processes)

    async def go_on(self, process: Process, target: float, timeout: float | None) -> Reply:
        """A paused call needs a place with its own GPU."""
        while process.environment not in self._places:
            self._vacated = self._vacated or anyio.Event()
            await self._vacated.wait()
        self._places.remove(process.environment)
        try:
            return await self._settled(process, await process.ask(_wire.TARGET, target, timeout), timeout)
        except Gone:
            return await self._crashed(process)
        except BaseException:
            process.kill()
            raise
        finally:
            self._vacate(process.environment, is_warm=process in self.processes)

    def keep(self, process: Process) -> None:
        self._idle.append(process)

    async def kill(self, process: Process, grace: float = 0.0) -> None:
        process.is_paused = False
        await process.ended(max(grace, 0.0))
        process.close()
        self.processes.discard(process)

    async def dismiss(self, grace: float) -> None:
        async with anyio.create_task_group() as tasks:
            for process in list(self.processes):
                tasks.start_soon(self._retire, process, grace)

    def _take_idle(self, place: _Environment) -> Process | None:
        for process in reversed(self._idle[:]):
            if process.environment is place or process.environment == place:
                self._idle.remove(process)
                if process.is_alive:
                    return process
                process.close()
                self.processes.remove(process)
        return None

    def _vacate(self, place: _Environment, is_warm: bool) -> None:
        self._places.insert(len(self._places) if is_warm else 0, place)
        if self._vacated is not None:
            self._vacated.set()
            self._vacated = None

    async def _settled(self, process: Process, reply: Reply | None, timeout: float | None) -> Reply:
        if reply is None:
            await self.kill(process)
            return timed_out(timeout)
        if may_have_harmed_worker(reply):
            await self._retire(process, _REPLACED_GRACE)
        elif not process.is_paused:
            self.keep(process)
        return reply

    async def _crashed(self, process: Process) -> Reply:
        how, stack = await process.cause_of_death()
        await self.kill(process)
        return failed(f"{stack}\nthe worker process crashed: it {how}".lstrip())

    async def _retire(self, process: Process, grace: float) -> None:
        """Let an idle worker exit by itself, so that it flushes its output and its files."""
        deadline = anyio.current_time() + grace
        process.dismiss()
        with anyio.move_on_at(deadline):
            await process.drain()
        await self.kill(process, deadline - anyio.current_time())


class _ProcessStepper(Stepper):
    def __init__(self, call: Call, pool: _ProcessPool) -> None:
        super().__init__(call)
        self._pool = pool
        self._process: Process | None = None  # while the call is paused or unwinding

    @property
    def pid(self) -> int | None:
        return None if self._process is None else self._process.pid

    @property
    def is_lost(self) -> bool:
        return self._process is not None and not self._process.is_alive

    async def advance(self, target: float, timeout: float | None) -> Reply:
        process = self._process
        self._process = None
        if process is None:
            reply, process = await self._pool.begin(_wire.STEPPED, self.call._replace(target=target), timeout)
        else:
            reply = await self._pool.go_on(process, target, timeout)
        if process is None or not process.is_paused:
            return self._note_end(reply)
        self._process = process
        return reply

    def close(self) -> None:
        if not self.is_closed and self._process is not None:
            self._process.stop_call()
        self.is_closed = True

    async def wait_closed(self, deadline: float) -> None:
        if (process := self._process) is None:
            return
        reply = None
        with suppress(Gone):
            reply = await process.reply(None if deadline == math.inf else deadline - anyio.current_time())
        self._process = None
        self.is_cut_short = reply is None
        if reply is None:
            await self._pool.kill(process)
        else:
            self._note_end(reply)
            self._pool.keep(process)
