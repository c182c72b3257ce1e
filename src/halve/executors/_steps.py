"""Tells a call's watchers when its code takes the event loop, and when it gives the loop back.

A step is the code between two awaits. The tasks that a call starts count as the call. They are found through
an instrument on trio, and through a task factory on asyncio, unless the application has set one of its own.
Either is in place only while a call is being watched.
"""

import abc
import sys
from collections.abc import Coroutine, Generator
from contextvars import ContextVar
from typing import Any, Protocol, cast

import anyio
from anyio.lowlevel import RunVar


class Watcher(Protocol):
    def enter(self) -> None: ...

    def leave(self) -> None: ...


type _Watchers = tuple[Watcher, ...]

_watchers: ContextVar[_Watchers] = ContextVar("halve_watchers", default=())  # new tasks inherit them
_hooks: RunVar[_Hooks] = RunVar("halve_hooks")


def current_backend() -> str:
    return "trio" if anyio.get_cancelled_exc_class().__module__.startswith("trio") else "asyncio"


async def watched[T](coroutine: Coroutine[Any, Any, T], *watchers: Watcher) -> T:
    if (hooks := _hooks.get(None)) is None:
        hooks = _TrioHooks() if current_backend() == "trio" else _AsyncioHooks()
        _hooks.set(hooks)
    if not hooks.calls:
        hooks.install()
    hooks.calls += 1
    token = _watchers.set(watchers)
    try:
        return await _Stepped(coroutine, watchers, hooks)
    finally:
        _watchers.reset(token)
        hooks.switch(())
        hooks.calls -= 1
        if not hooks.calls:
            hooks.remove()


class _Hooks(abc.ABC):
    """Those of one loop."""

    def __init__(self) -> None:
        self.calls = 0
        self._current: _Watchers = ()

    def switch(self, watchers: _Watchers) -> _Watchers:
        """Gives the watchers of the code that had the loop until now."""
        previous = self._current
        if watchers is not previous:
            self._current = watchers
            for watcher in previous:
                watcher.leave()
            for watcher in watchers:
                watcher.enter()
        return previous

    @abc.abstractmethod
    def install(self) -> None: ...

    @abc.abstractmethod
    def remove(self) -> None: ...


class _TrioHooks(_Hooks):
    def install(self) -> None:
        sys.modules["trio"].lowlevel.add_instrument(self)

    def remove(self) -> None:
        sys.modules["trio"].lowlevel.remove_instrument(self)

    def before_task_step(self, task: Any) -> None:
        self.switch(task.context.get(_watchers, ()))

    def after_task_step(self, task: Any) -> None:
        self.switch(())


class _AsyncioHooks(_Hooks):
    def install(self) -> None:
        loop = sys.modules["asyncio"].get_running_loop()
        if loop.get_task_factory() is None:  # anyio must be able to recognise an eager one
            loop.set_task_factory(self._make_task)

    def remove(self) -> None:
        loop = sys.modules["asyncio"].get_running_loop()
        if loop.get_task_factory() == self._make_task:
            loop.set_task_factory(None)

    def _make_task(self, loop: Any, coroutine: Any, **options: Any) -> Any:
        context = options.get("context")
        watchers = _watchers.get() if context is None else context.get(_watchers, ())
        if watchers and isinstance(coroutine, Coroutine):
            coroutine = _Stepped(coroutine, watchers, self)
        return sys.modules["asyncio"].Task(coroutine, loop=loop, **options)


class _Stepped[T](Coroutine[Any, Any, T]):
    """Stands in for a coroutine, down to the attributes by which a loop inspects one."""

    def __init__(self, coroutine: Coroutine[Any, Any, T], watchers: _Watchers, hooks: _Hooks) -> None:
        self._coroutine = coroutine
        self._watchers = watchers
        self._hooks = hooks

    def __getattr__(self, name: str) -> Any:
        return getattr(self._coroutine, name)

    def __await__(self) -> Generator[Any, Any, T]:
        return cast("Generator[Any, Any, T]", self)

    def send(self, value: Any = None) -> Any:
        previous = self._hooks.switch(self._watchers)
        try:
            return self._coroutine.send(value)
        except BaseException as error:
            _drop_outermost_frame(error)
            raise
        finally:
            self._hooks.switch(previous)

    __next__ = send

    def throw(self, *thrown: Any) -> Any:
        previous = self._hooks.switch(self._watchers)
        try:
            return self._coroutine.throw(*thrown)
        except BaseException as error:
            _drop_outermost_frame(error)
            raise
        finally:
            self._hooks.switch(previous)

    def close(self) -> None:
        self._coroutine.close()


def _drop_outermost_frame(error: BaseException) -> None:
    """A failure must read the same whether or not its call was watched."""
    error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
