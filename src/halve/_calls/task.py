"""The objective, bound to its space. An executor sends it to each worker once."""

import inspect
import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from attrs import Factory, frozen

from .._values.space import Point, Space
from .examples import OverExamples, as_score
from .reply import Reply, raised, returned
from .secrets import Secrets
from .signature import Signature, read_signature
from .trial import Trial


class Call(NamedTuple):
    point: Point
    budget: int  # over examples: the example's position
    trial: Trial | None  # None unless the objective asks for it
    is_decisive: bool = False  # its failure would be final, so only a healthy worker may make it


@frozen(eq=False)
class Task:
    function: Callable[..., Any]
    signature: Signature
    space: Space
    examples: Sequence[Any] | None
    secrets: Secrets = Factory(Secrets)

    @classmethod
    def of(cls, objective: Any, space: Space) -> "Task":
        if isinstance(objective, OverExamples):
            function = objective.score_one
            signature = read_signature(function, "example")
            return cls(function, signature, space, objective.examples, Secrets.of(function, space))
        return cls(objective, read_signature(objective, "budget"), space, None, Secrets.of(objective, space))

    @property
    def is_incremental(self) -> bool:
        """Whether a promoted trial pays only for the added budget."""
        return self.signature.is_generator or self.examples is not None

    def invoke(self, call: Call) -> Any:
        """Call the function, and give whatever it gives: a value, a coroutine or a generator."""
        self.secrets.enter()
        config, signature = self.space.config(call.point), self.signature
        second = call.budget if self.examples is None else self.examples[call.budget]
        if signature.positional == ("second",) and not signature.keywords:
            value = self.function(config, second)
        else:
            given = {"second": second, "trial": call.trial}
            keywords = {name: given[role] for name, role in signature.keywords}
            value = self.function(config, *(given[role] for role in signature.positional), **keywords)
        return value if self.examples is None else as_score(value)

    def start(self, call: Call) -> Reply | Awaitable[Any]:
        """Make the call in this thread. An awaitable that it gives is left for ``finish``."""
        try:
            value = self.invoke(call)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # away from the caller's loop, `sys.exit` ends one evaluation
            return raised(error)
        if not inspect.isawaitable(value):
            return returned(value)
        return self.secrets.around(value) if self.secrets.suspect else value


async def finish(awaitable: Awaitable[Any]) -> Reply:
    """Await the objective. Cancellation and interrupts pass through."""
    stale = _cancellations()  # a failed asyncio.TaskGroup in an earlier call can leave one behind
    try:
        value = await awaitable
    except BaseException as error:
        if not is_objectives_own(error, stale):
            raise
        return raised(error)
    return returned(value)


def is_objectives_own(error: BaseException, stale: int = 0) -> bool:
    """Whether an error raised on the event loop is a failure, rather than an order to stop."""
    asyncio = sys.modules.get("asyncio")
    if asyncio is not None and isinstance(error, asyncio.CancelledError):
        # Awaiting a task that someone else cancelled raises this too.
        return _cancellations() <= stale
    return isinstance(error, Exception)


def _cancellations() -> int:
    """How often the current task has been asked to stop, if it is an asyncio task."""
    try:
        count: int = sys.modules["asyncio"].current_task().cancelling()
    except (KeyError, RuntimeError, AttributeError):
        return 0
    return count
