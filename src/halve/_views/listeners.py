"""The user's listeners. Each has a thread and a queue of its own, so the run only ever adds to a queue."""

import inspect
import queue
import sys
import time
import traceback
import warnings
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Any

import anyio

from .._calls.secrets import Secrets, redact
from .._model.result import StopReason
from .._util.errors import DefinitionError
from .._util.signatures import signature_of
from .._util.text import printable, printable_lines
from .._util.threads import Thread
from ..events import Event, SweepFinished

type Listener = Callable[[Event], object]

_GRACE = 0.5  # seconds for all the listeners together, when a run is interrupted
_PATIENCE = 30.0  # seconds after the end of a run, before the user is told what it waits for

_NOT_AWAITED = "is called in a thread, and never awaited. In async code, use `sweep.events()`"

_current: ContextVar[_Delivery | None] = ContextVar("halve_delivery", default=None)


def check_listeners(listeners: Any) -> None:
    """Its errors show no values, since a listener may hold a key."""
    if not isinstance(listeners, tuple):
        raise DefinitionError(f"listeners must be a list of functions, not a {type(listeners).__name__}")
    for index, listener in enumerate(listeners):
        if problem := _problem(listener):
            raise DefinitionError(f"listeners[{index}] {problem}")


def _problem(listener: Any) -> str | None:
    if isinstance(listener, type):
        return f"is a class: give an instance, as in {listener.__name__}(...)"
    if not callable(listener):
        return f"must be a function that takes an event, not a {type(listener).__name__}"
    for function in (listener, type(listener).__call__):
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            return f"is async, but a listener {_NOT_AWAITED}"
        if inspect.isgeneratorfunction(function):
            return "is a generator, whose body a call would not run"
    try:
        with suppress(ValueError):  # some built-in functions have no signature
            signature_of(listener, follow_wrapped=False).bind(None)
    except TypeError as error:
        return f"must take one argument, the event ({error})"
    return None


def has_backlog() -> bool:
    """In a listener: whether later events are already waiting, so that it may save up its writes."""
    delivery = _current.get()
    return delivery is not None and not delivery.events.empty()


@asynccontextmanager
async def delivering(
    listeners: Sequence[Listener], secrets: Secrets
) -> AsyncIterator[Callable[[Event], None] | None]:
    """One quick listener that stands for them all, or None if there are none.

    On the way out it waits until they have had every event. An interrupt cuts that short, and leaves the
    threads to go on for as long as the process lives.
    """
    if not listeners:
        yield None
        return
    deliveries = _Deliveries([_Delivery(listener, secrets) for listener in listeners])
    try:
        try:
            yield deliveries.put
        except Exception:
            await deliveries.finish()
            raise
        await deliveries.finish()
    finally:
        deliveries.close()


class _Deliveries:
    def __init__(self, deliveries: list[_Delivery]) -> None:
        self._deliveries = deliveries
        self._deadline: float | None = None

    def put(self, event: Event) -> None:
        for delivery in self._deliveries:
            delivery.events.put(event)
        if type(event) is SweepFinished and event.result.stop_reason is StopReason.INTERRUPTED:
            self._finish_briefly()  # SIGTERM ends the process before the run returns

    async def finish(self) -> None:
        for delivery in self._deliveries:
            delivery.events.put(None)
        for delivery in self._deliveries:
            await delivery.wait()

    def close(self) -> None:
        for delivery in self._deliveries:
            delivery.thread.close()
        self._finish_briefly()

    def _finish_briefly(self) -> None:
        """It blocks, since the task may have been cancelled."""
        self._deadline = self._deadline or time.monotonic() + _GRACE
        for delivery in self._deliveries:
            delivery.events.put(None)
        for delivery in self._deliveries:
            delivery.serving.join(max(self._deadline - time.monotonic(), 0))


class _Delivery:
    def __init__(self, listener: Listener, secrets: Secrets) -> None:
        self._listener = listener
        self._name = printable(str(getattr(listener, "__name__", type(listener).__name__)))
        self._has_failed = False
        self.events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self.thread = Thread("listener")
        self.serving = self.thread.submit(self._serve, secrets)

    async def wait(self) -> None:
        with anyio.move_on_after(_PATIENCE):
            await self.thread.compute(lambda: None)  # it comes after the events, and stops a virtual clock
        if not self.serving.done:
            _warn(f"the sweep has ended, and is waiting for the listener {self._name}. Ctrl-C stops waiting")
            await self.serving.result()

    def _serve(self, secrets: Secrets) -> None:
        secrets.enter()
        _current.set(self)
        while (event := self.events.get()) is not None:
            try:
                if inspect.iscoroutine(returned := self._listener(event)):
                    returned.close()
                    raise TypeError(f"it returned a coroutine, but a listener {_NOT_AWAITED}")
            except BaseException as error:
                if not self._has_failed:
                    self._has_failed = True
                    self._tell(event, error)

    def _tell(self, event: Event, error: BaseException) -> None:
        text = printable_lines(redact("".join(traceback.format_exception(error)), error))
        _warn(
            f"the listener {self._name} failed on {type(event).__name__}. The sweep goes on, "
            f"and its later errors are not shown.\n{text}"
        )


def _warn(text: str) -> None:
    """A filter that makes errors of warnings must not let a listener end the run."""
    try:
        warnings.warn(text, RuntimeWarning, 1)
    except RuntimeWarning:
        with suppress(OSError, ValueError):
            print(text, file=sys.stderr)
