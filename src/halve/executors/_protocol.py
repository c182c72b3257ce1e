"""What the runner needs of an executor: workers that make calls, and steppers that advance trials."""

import abc
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import TypeAlias

from .._calls.faults import Fault, Remedy
from .._calls.objective import BoundObjective, Call
from .._calls.reply import Ending, Reply, failed
from .._calls.yields import Yields

# Takes a reply and gives the next call to make. None leaves the reply to whoever awaits it.
Then: TypeAlias = Callable[[Reply], Call | None]


class Workers(abc.ABC):
    @abc.abstractmethod
    async def run(self, call: Call, timeout: float | None) -> Reply:
        """Make one attempt. At most ``concurrency`` run at once, and cancellation returns promptly.

        ``timeout`` covers only the time in the objective. What it saved is in the trial's own
        ``unmade_save_dir`` on return. Whatever goes wrong is told in the reply.
        """

    def open_stepper(self, call: Call) -> "Stepper":
        """Workers that can keep a generator paused give a stepper that does."""
        return _ReplayingStepper(call, self)


class Stepper(Yields, abc.ABC):
    """Advances one trial of a generator objective. Once it is ``closed``, the trial needs a new one."""

    def __init__(self, call: Call) -> None:
        super().__init__()
        self.call = call
        self.is_cut_short = False  # its clean-up ran out of time

    @abc.abstractmethod
    async def advance(self, budget: int, timeout: float | None) -> Reply:
        """Go on until it has made ``budget`` steps, or has ended."""

    def close(self) -> None:
        """Start its clean-up."""
        self.closed = True

    async def wait_closed(self, deadline: float) -> None:
        """Wait for its clean-up."""


class _ReplayingStepper(Stepper):
    """Runs the generator from its start in one call, which any worker can make."""

    def __init__(self, call: Call, workers: Workers) -> None:
        super().__init__(call)
        self._workers = workers

    async def advance(self, budget: int, timeout: float | None) -> Reply:
        self.closed = True
        self.last = await self._workers.run(self.call._replace(steps=budget), timeout)
        self.steps = self.last.steps
        self.ended = self.steps < budget
        return self.last


class Executor(abc.ABC):
    """A description of workers. It holds none until a run opens it, so sweeps can share it."""

    __slots__ = ()

    def check(self, objective: BoundObjective, concurrency: int) -> None:  # noqa: B027
        """Raise a ``DefinitionError`` for a combination that can't work. Called when the sweep is made."""

    @abc.abstractmethod
    def open(self, objective: BoundObjective, concurrency: int) -> AbstractAsyncContextManager[Workers]:
        """Workers for one run. Leaving, even when cancelled, stops them promptly."""


def may_have_harmed_worker(reply: Reply) -> bool:
    """An exception may leave its process broken, as a CUDA error does. A service's fault lies elsewhere."""
    return reply.ending is Ending.FAILED and reply.fault is None


def unworkable(reason: str) -> Reply:
    """The executor itself has failed. That aborts the sweep, and counts against no config."""
    return failed(reason)._replace(fault=Fault(reason, Remedy.ABORT))
