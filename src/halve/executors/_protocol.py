"""What the runner needs of an executor: workers that make calls, and steppers that advance trials."""

import abc
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from .._calls.objective import BoundObjective, Call
from .._calls.reply import Ending, Reply
from .._model.evaluation import Report

# Takes a reply and gives the next call to make. None leaves the reply to whoever awaits it.
type Then = Callable[[Reply], Call | None]


class Workers(abc.ABC):
    # Set by the run, and called from any thread with a trial's id, if its steps can be had as they are made.
    on_report: Callable[[int, Report], None] | None = None
    max_paused = 0  # by default

    @abc.abstractmethod
    async def run(self, call: Call, timeout: float | None) -> Reply:
        """Make one attempt. At most ``concurrency`` run at once, and cancellation returns promptly.

        ``timeout`` covers only the time in the objective. What it saved is in the call's own ``save_dir`` on
        return. Whatever goes wrong is told in the reply.
        """

    def open_stepper(self, call: Call, may_pause: bool) -> Stepper:
        """Workers that can keep a trial paused give a stepper that does."""
        return _StoppingStepper(call, self)


def most_paused(concurrency: int, are_processes: bool) -> int:
    return max(12, 3 * concurrency) if are_processes else max(32, 6 * concurrency)


class Stepper(abc.ABC):
    """Advances one trial of a stepwise objective. Once it ``is_closed``, the trial needs a new one."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.is_closed = False
        self.is_saved = False  # it was stopped, and the trial can go on from what it saved
        self.is_cut_short = False  # its clean-up ran out of time

    @property
    def pid(self) -> int | None:
        """Of a process that is kept for it alone."""
        return None

    @property
    def is_lost(self) -> bool:
        """Whether it broke down while it was paused."""
        return self.is_closed

    @abc.abstractmethod
    async def advance(self, target: float, timeout: float | None) -> Reply:
        """Go on until it has reached the step ``target``, or has ended."""

    def unpaid(self) -> float:
        """The cost of the steps that a cancelled ``advance`` is known to have made."""
        return 0.0

    def close(self) -> None:
        """Start its clean-up."""
        self.is_closed = True

    async def wait_closed(self, deadline: float) -> None:  # noqa: B027
        """Wait for its clean-up."""

    def _note_end(self, reply: Reply) -> Reply:
        self.is_closed = True
        self.is_saved = reply.progress is not None and reply.progress.is_saved
        return reply


class _StoppingStepper(Stepper):
    """Makes each round in a call of its own, which any worker can make."""

    def __init__(self, call: Call, workers: Workers) -> None:
        super().__init__(call)
        self._workers = workers

    async def advance(self, target: float, timeout: float | None) -> Reply:
        return self._note_end(await self._workers.run(self.call._replace(target=target), timeout))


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
