"""The user's objective: its kind, which is decided here and nowhere else, and how it is called."""

import enum
import inspect
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from types import CoroutineType
from typing import Any, NamedTuple

from attrs import field, frozen

from .._space.space import Point, Space
from .examples import OverExamples, as_score
from .reply import Reply, raised, returned
from .secrets import Secrets
from .signature import Signature, read_signature
from .yields import Yields


@frozen
class Trial:
    """Given to an objective that has a parameter named ``trial``.

    Attributes:
        seed: the same in each of the trial's rounds and on every run. It fits in 31 bits.
        previous_budget: the budget reached before this evaluation; 0 at first, or if its state is lost.
        load_dir: the previous round's ``save_dir``, to read from; None if there is none.
    """

    id: int
    seed: int
    previous_budget: int
    load_dir: Path | None
    unmade_save_dir: str = field(repr=False)
    save_mode: int = field(default=0o777, repr=False)

    @property
    def save_dir(self) -> Path:
        """An empty folder, made on first use. It counts only once this evaluation's result is recorded."""
        folder = Path(self.unmade_save_dir)
        folder.mkdir(self.save_mode, parents=True, exist_ok=True)
        return folder


class Call(NamedTuple):
    point: Point
    budget: int  # over examples: the example's position
    trial: Trial | None  # None unless the objective asks for it
    is_decisive: bool = False  # its failure would be final, so only a healthy worker may make it
    steps: int = 0  # for which a generator is run


class Kind(enum.Enum):
    FUNCTION = enum.auto()  # one call is one evaluation
    GENERATOR = enum.auto()  # it yields a score for each unit of budget
    EXAMPLES = enum.auto()  # an evaluation is the mean of many calls


@frozen(eq=False)
class BoundObjective:
    """All that a worker needs in order to make a call."""

    function: Callable[..., Any]
    kind: Kind
    signature: Signature
    space: Space
    dataset: OverExamples | None
    secrets: Secrets

    @classmethod
    def of(cls, objective: Any, space: Space) -> "BoundObjective":
        dataset = objective if isinstance(objective, OverExamples) else None
        function = dataset.score_one if dataset else objective
        signature = read_signature(function, "example" if dataset else "budget")
        kind = Kind.EXAMPLES if dataset else Kind.GENERATOR if signature.is_generator else Kind.FUNCTION
        return cls(function, kind, signature, space, dataset, Secrets.of(function, space))

    @property
    def is_incremental(self) -> bool:
        """Whether a promoted trial pays only for the added budget."""
        return self.kind is not Kind.FUNCTION

    def invoke(self, call: Call) -> Any:
        """Call the function, and give whatever it gives: a value, a coroutine or a generator."""
        self.secrets.enter()
        config = self.space.config(call.point)
        signature = self.signature
        second = call.budget if self.dataset is None else self.dataset.examples[call.budget]
        if signature.keywords or "trial" in signature.positional:
            given = {"second": second, "trial": call.trial}
            keywords = {name: given[role] for name, role in signature.keywords}
            value = self.function(config, *(given[role] for role in signature.positional), **keywords)
        else:
            value = self.function(config, second) if signature.positional else self.function(config)
        return value if self.dataset is None else as_score(value)

    def start(self, call: Call) -> Reply | Awaitable[Any]:
        """Make the call in this thread. An awaitable that it gives is left for ``finish``."""
        try:
            value = self.invoke(call)
            if call.steps:
                yields = Yields(call.steps)
                return yields.replay_async(value) if self.signature.is_async else yields.replay(value)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # away from the caller's loop, `sys.exit` ends one evaluation
            return raised(error)
        if type(value) is float or not (type(value) is CoroutineType or inspect.isawaitable(value)):
            return returned(value)
        return self.secrets.around(value) if self.secrets.suspect else value


async def finish(awaitable: Awaitable[Any], loop: Any = None) -> Reply:
    """Await the objective. Cancellation and interrupts pass through.

    asyncio makes a system call to find its running ``loop``, so a caller that knows it passes it on.
    """
    stale = _cancellations(loop)  # a failed asyncio.TaskGroup in an earlier call can leave one behind
    try:
        value = await awaitable
    except BaseException as error:
        if not is_objectives_own(error, stale):
            raise
        return raised(error)
    return value if type(value) is Reply else returned(value)


def is_objectives_own(error: BaseException, stale: int = 0) -> bool:
    """Whether an error raised on the event loop is a failure, rather than an order to stop."""
    asyncio = sys.modules.get("asyncio")
    if asyncio is not None and isinstance(error, asyncio.CancelledError):
        # Awaiting a task that someone else cancelled raises this too.
        return _cancellations() <= stale
    return isinstance(error, Exception)


def _cancellations(loop: Any = None) -> int:
    """How often the current task has been asked to stop, if it is an asyncio task."""
    try:
        count: int = sys.modules["asyncio"].current_task(loop).cancelling()
    except (KeyError, RuntimeError, AttributeError):
        return 0
    return count
