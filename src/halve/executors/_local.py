"""The default executor: coroutines on the caller's loop, plain functions in threads."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from contextvars import copy_context
from typing import Any

import anyio
import anyio.abc
from attrs import evolve

from .._calls.objective import BoundObjective, Call, finish
from .._calls.reply import Reply, timed_out
from .._calls.running import RunningCall
from .._util.threads import Thread, asyncio_loop
from ._abandoned import AbandonedThreads, abandon
from ._environment import thread_shares
from ._perform import finish_within
from ._protocol import Executor, Stepper, Then, Workers, most_paused


class Local(Executor):
    @asynccontextmanager
    async def open(self, objective: BoundObjective, concurrency: int) -> AsyncIterator[Workers]:
        if objective.signature.is_async:
            async with anyio.create_task_group() as steppers:
                yield _OnLoop(objective, concurrency, steppers)
        else:
            if objective.command is not None and concurrency > 1:
                objective = evolve(objective, environment=thread_shares(concurrency))
            with closing(InThreads(objective, concurrency)) as threads:
                yield threads


class _InThisProcess(Workers):
    def __init__(self, objective: BoundObjective, concurrency: int) -> None:
        self._objective = objective
        self.max_paused = most_paused(concurrency, are_processes=objective.command is not None)

    def _running(self, call: Call) -> RunningCall:
        running = RunningCall(self._objective, call)
        if self.on_report is not None:
            running.on_report = self.on_report
        return running


class _OnLoop(_InThisProcess):
    def __init__(self, objective: BoundObjective, concurrency: int, steppers: anyio.abc.TaskGroup) -> None:
        super().__init__(objective, concurrency)
        self._steppers = steppers
        self._loop = asyncio_loop()

    async def run(self, call: Call, timeout: float | None) -> Reply:
        started = self._running(call).start()
        if isinstance(started, Reply):
            return started
        return await (finish(started, self._loop) if timeout is None else finish_within(started, timeout))

    def open_stepper(self, call: Call, may_pause: bool) -> Stepper:
        from ._steppers import TaskStepper

        if not self._objective.can_pause:
            return super().open_stepper(call, may_pause)
        return TaskStepper(self._running(call), self._steppers)


class InThreads(_InThisProcess):
    def __init__(self, objective: BoundObjective, concurrency: int) -> None:
        super().__init__(objective, concurrency)
        self._abandoned = AbandonedThreads(concurrency)
        self._idle: list[Thread] = []

    async def run(self, call: Call, timeout: float | None, then: Then | None = None) -> Reply:
        """``then`` is called in the thread, which so goes from call to call without waking the loop."""
        await self._abandoned.make_room()
        thread = self._idle.pop() if self._idle else Thread("objective")
        running = self._running(call)
        started: Any = None
        try:
            started = await self._abandoned.wait(thread.submit(self._start_each, running, then), timeout)
        finally:
            if started is None:
                abandon(running, thread)
                thread.close()
            else:
                self._idle.append(thread)
        if started is None:
            return timed_out(timeout)
        # A lambda around a coroutine function looks like a plain function until it is called.
        return started if isinstance(started, Reply) else await finish_within(started, timeout)

    def open_stepper(self, call: Call, may_pause: bool) -> Stepper:
        from ._steppers import ThreadStepper

        return ThreadStepper(self._running(call), self._abandoned)

    def close(self) -> None:
        for thread in self._idle:
            thread.close()

    def _start_each(self, running: RunningCall, then: Then | None) -> Any:
        while True:
            started = copy_context().run(running.start)
            if then is None or not isinstance(started, Reply) or (following := then(started)) is None:
                return started
            running = self._running(following)
