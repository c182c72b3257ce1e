"""Reads what a generator objective yields: one score for each unit of budget."""

import warnings
from collections.abc import AsyncGenerator, Generator
from typing import Any

from .reply import Reply, failed, raised, returned


class Yields:
    """What a generator has yielded on its way to ``target`` steps."""

    def __init__(self, target: int = 0) -> None:
        self.target = target
        self.steps = 0
        self.last = failed("the generator ended without yielding a score")
        self.costs: list[tuple[int, float]] = []  # (step, cost), since the last `reply`
        self.ended = False  # it returned or raised
        self.closed = False  # it was told to stop

    def needs_step(self) -> bool:
        return self.steps < self.target and not (self.ended or self.closed or self.last.fault)

    def take(self, value: Any) -> None:
        self.steps += 1
        self.last = returned(value)
        if (cost := self.last.outcome.cost) is not None:
            self.costs.append((self.steps, cost))

    def end(self, error: BaseException) -> None:
        self.ended = True
        if not isinstance(error, StopIteration | StopAsyncIteration):
            self.last = raised(error)

    def reply(self, instead: Reply | None = None) -> Reply:
        """The last yield, with the costs that have not been told yet."""
        costs = self.costs
        self.costs = []
        return (instead or self.last)._replace(steps=self.steps, costs=costs)

    def run(self, generator: Generator[Any, None, None]) -> None:
        try:
            while self.needs_step():
                self.take(next(generator))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self.end(error)

    def replay(self, generator: Generator[Any, None, None]) -> Reply:
        """Run a new generator to the target, and close it."""
        self.run(generator)
        try:
            generator.close()
        except Exception as error:
            complain(error)
        return self.reply()

    async def replay_async(self, generator: AsyncGenerator[Any, None]) -> Reply:
        try:
            while self.needs_step():
                self.take(await anext(generator))
        except Exception as error:
            self.end(error)
        try:
            await generator.aclose()
        except Exception as error:
            complain(error)
        return self.reply()


def complain(error: BaseException) -> None:
    """Its scores stand, so this is no failure."""
    text = raised(error).outcome.error
    warnings.warn(f"a generator objective failed while it was paused or closed:\n{text}", RuntimeWarning, 1)
