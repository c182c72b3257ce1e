"""The user's objective: its kind, which is decided here and nowhere else, and how a call of it ends."""

import enum
import math
import sys
from collections.abc import Awaitable, Mapping
from typing import Any, NamedTuple

from attrs import field, frozen

from .._model.plan import Plan
from .._space.space import Point, Space
from .command import Command
from .examples import OverExamples
from .reply import Reply, raised
from .secrets import Secrets
from .signature import Signature, read_signature
from .trial import Folders


class Call(NamedTuple):
    point: Point
    budget: int  # over examples: the example's position
    folders: Folders | None = None  # None unless the objective asks for its trial
    is_decisive: bool = False  # its failure would be final, so only a healthy worker may make it
    trial_id: int = 0
    target: float = math.inf  # the step at which a stepwise call's round ends


class Kind(enum.Enum):
    FUNCTION = enum.auto()  # one call is one evaluation
    GENERATOR = enum.auto()  # it yields a score for each unit of budget
    REPORTING = enum.auto()  # it takes no budget, and reports its steps
    EXAMPLES = enum.auto()  # an evaluation is the mean of many calls


@frozen(eq=False)
class BoundObjective:
    """All that a worker needs in order to make a call."""

    function: Any
    kind: Kind
    signature: Signature
    space: Space
    dataset: OverExamples | None
    command: Command | None
    secrets: Secrets
    seed: int
    max_budget: int
    score_name: str
    trials_per_seed: int = 1  # a confirmation pairs its trials
    environment: Mapping[str, str] = field(factory=dict)  # a command's, unless the variables are set

    @classmethod
    def of(
        cls, objective: Any, space: Space, plan: Plan, seed: int, score_name: str = "score"
    ) -> BoundObjective:
        dataset = objective if isinstance(objective, OverExamples) else None
        command = objective if isinstance(objective, Command) else None
        function = dataset.score_one if dataset else objective
        if command is None:
            signature = read_signature(function, "example" if dataset else "budget")
        else:
            command.check(space)
            signature = Signature(False, False, ("second",) * command.uses("budget", space) + ("trial",), ())
        if dataset is not None:
            kind = Kind.EXAMPLES
        elif signature.is_generator:
            kind = Kind.GENERATOR
        elif signature.wants("trial") and not signature.wants("second") and len(plan.budgets) > 1:
            kind = Kind.REPORTING
        else:
            kind = Kind.FUNCTION
        secrets = Secrets.of(function, space, command.env if command else {})
        return cls(
            function, kind, signature, space, dataset, command, secrets, seed, plan.max_budget, score_name
        )

    @property
    def is_incremental(self) -> bool:
        """Whether a promoted trial pays only for the added budget."""
        return self.kind is not Kind.FUNCTION

    @property
    def is_stepwise(self) -> bool:
        return self.kind in (Kind.GENERATOR, Kind.REPORTING)

    @property
    def can_pause(self) -> bool:
        """A coroutine reports from a pool's thread. Paused, it could leave none for the trials that run."""
        return self.kind is Kind.GENERATOR or not self.signature.is_async


async def finish(awaitable: Awaitable[Reply], loop: Any = None) -> Reply:
    """Await the objective. Cancellation and interrupts pass through.

    asyncio makes a system call to find its running ``loop``, so a caller that knows it passes it on.
    """
    stale = _cancellations(loop)  # a failed asyncio.TaskGroup in an earlier call can leave one behind
    try:
        return await awaitable
    except BaseException as error:
        if not is_objectives_own(error, stale):
            raise
        return raised(error)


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
    except KeyError, RuntimeError, AttributeError:
        return 0
    return count
