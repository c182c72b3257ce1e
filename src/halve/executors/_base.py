"""What the runner needs of an executor."""

import abc
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from .._calls.faults import Fault, Remedy
from .._calls.reply import Ending, Reply, failed
from .._calls.task import Call, Task


class Workers(Protocol):
    async def run(self, call: Call, timeout: float | None) -> Reply:
        """Make one attempt. At most ``concurrency`` run at once, and cancellation returns promptly.

        ``timeout`` covers only the time in the objective. What it saved is in the trial's own
        ``unmade_save_dir`` on return. Whatever goes wrong is told in the reply.
        """


class Executor(abc.ABC):
    """A description of workers. It holds none until a run opens it, so sweeps can share it."""

    __slots__ = ()

    def check(self, task: Task, concurrency: int) -> None:  # noqa: B027
        """Raise a ``DefinitionError`` for a combination that can't work. Called when the sweep is made."""

    @abc.abstractmethod
    def open(self, task: Task, concurrency: int) -> AbstractAsyncContextManager[Workers]:
        """Workers for one run. Leaving, even when cancelled, stops them promptly."""


def may_have_harmed_worker(reply: Reply) -> bool:
    """An exception may leave its process broken, as a CUDA error does. A service's fault lies elsewhere."""
    return reply.ending is Ending.FAILED and reply.fault is None


def unworkable(reason: str) -> Reply:
    """The executor itself has failed. That aborts the sweep, and counts against no config."""
    return failed(reason)._replace(fault=Fault(reason, Remedy.ABORT))
