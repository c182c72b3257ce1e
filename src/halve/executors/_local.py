"""The default executor: coroutines on the caller's loop, plain functions in threads."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from .._calls.reply import Reply, timed_out
from .._calls.task import Call, Task, finish
from ._base import Executor, Workers
from ._perform import finish_within
from ._stragglers import Stragglers, tidy_after
from ._thread import Thread


class Local(Executor):
    @asynccontextmanager
    async def open(self, task: Task, concurrency: int) -> AsyncIterator[Workers]:
        if task.signature.is_async:
            yield _OnLoop(task)
            return
        threads = _InThreads(task, concurrency)
        try:
            yield threads
        finally:
            threads.close()


class _OnLoop:
    def __init__(self, task: Task) -> None:
        self._task = task

    async def run(self, call: Call, timeout: float | None) -> Reply:
        started = self._task.start(call)
        if isinstance(started, Reply):
            return started
        return await (finish(started) if timeout is None else finish_within(started, timeout))


class _InThreads:
    def __init__(self, task: Task, concurrency: int) -> None:
        self._task = task
        self._stragglers = Stragglers(concurrency)
        self._idle: list[Thread] = []

    async def run(self, call: Call, timeout: float | None) -> Reply:
        await self._stragglers.make_room()
        thread, started = self._idle.pop() if self._idle else Thread("objective"), None
        try:
            started = await self._stragglers.wait(thread.submit(self._task.start, call), timeout)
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

    def close(self) -> None:
        for thread in self._idle:
            thread.close()
