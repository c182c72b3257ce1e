"""The default executor: coroutines on the caller's loop, plain functions in threads."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from contextvars import copy_context
from typing import Any

import anyio
import anyio.abc

from .._calls.objective import BoundObjective, Call, finish
from .._calls.reply import Reply, timed_out
from .._util.threads import Thread, asyncio_loop
from ._abandoned import AbandonedThreads, tidy_after
from ._perform import finish_within
from ._protocol import Executor, Stepper, Then, Workers


class Local(Executor):
    @asynccontextmanager
    async def open(self, objective: BoundObjective, concurrency: int) -> AsyncIterator[Workers]:
        if objective.signature.is_async:
            async with anyio.create_task_group() as steppers:
                yield _OnLoop(objective, steppers)
        else:
            with closing(InThreads(objective, concurrency)) as threads:
                yield threads


class _OnLoop(Workers):
    def __init__(self, objective: BoundObjective, steppers: anyio.abc.TaskGroup) -> None:
        self._objective = objective
        self._steppers = steppers
        self._loop = asyncio_loop()

    async def run(self, call: Call, timeout: float | None) -> Reply:
        started = self._objective.start(call)
        if isinstance(started, Reply):
            return started
        return await (finish(started, self._loop) if timeout is None else finish_within(started, timeout))

    def open_stepper(self, call: Call) -> Stepper:
        from ._steppers import TaskStepper

        return TaskStepper(self._objective, call, self._steppers)


class InThreads(Workers):
    def __init__(self, objective: BoundObjective, concurrency: int) -> None:
        self._objective = objective
        self._abandoned = AbandonedThreads(concurrency)
        self._idle: list[Thread] = []

    async def run(self, call: Call, timeout: float | None, then: Then | None = None) -> Reply:
        """``then`` is called in the thread, which so goes from call to call without waking the loop."""
        await self._abandoned.make_room()
        thread = self._idle.pop() if self._idle else Thread("objective")
        started: Any = None
        try:
            started = await self._abandoned.wait(thread.submit(self._start_each, call, then), timeout)
        finally:
            if started is None:
                tidy_after(thread, call)
                thread.close()
            else:
                self._idle.append(thread)
        if started is None:
            return timed_out(timeout)
        # A lambda around a coroutine function looks like a plain function until it is called.
        return started if isinstance(started, Reply) else await finish_within(started, timeout)

    def open_stepper(self, call: Call) -> Stepper:
        from ._steppers import ThreadStepper

        return ThreadStepper(self._objective, call, self._abandoned)

    def close(self) -> None:
        for thread in self._idle:
            thread.close()

    def _start_each(self, call: Call, then: Then | None) -> Any:
        while True:
            started = copy_context().run(self._objective.start, call)
            if then is None or not isinstance(started, Reply) or (following := then(started)) is None:
                return started
            call = following
