"""Ask and tell, for people who run the jobs themselves."""

import time
import traceback
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._model.evaluation import Evaluation, Job, Outcome, read_returned
from .._model.goal import Directions, Requirements
from .._model.history import History
from .._model.plan import Plan
from .._model.result import Result
from .._util.errors import DefinitionError, brief, finite_number
from ..iteration import BaseIteration, SuccessiveHalving
from ..samplers._protocol import Sampler
from .bracket import OpenBracket
from .core import Core
from .definition import define


class Scheduler:
    """A sweep's decisions, without I/O. The arguments, and the history, are those of ``Sweep``.

    ``concurrency``, the number of jobs that you will run at once, only sets the default ``lookahead``.
    """

    def __init__(
        self,
        space: Any,
        plan: Plan,
        *,
        direction: Directions,
        require: Requirements | None = None,
        sampler: Sampler | None = None,
        seed: int = 0,
        concurrency: int = 1,
        lookahead: int | None = None,
        reproducible: bool | None = None,
        valid: Callable[[dict[str, Any]], bool] | None = None,
        initial_configs: Iterable[Mapping[str, Any]] = (),
        warm_start: Result | None = None,
        iteration: Callable[..., BaseIteration] = SuccessiveHalving,
    ) -> None:
        definition = define(
            space,
            plan,
            direction=direction,
            require=require,
            sampler=sampler,
            seed=seed,
            concurrency=concurrency,
            lookahead=lookahead,
            reproducible=reproducible,
            valid=valid,
            initial_configs=initial_configs,
            warm_start=warm_start,
            iteration=iteration,
        )
        self._core = Core(definition)
        self._history = History(
            definition.goal,
            definition.space,
            definition.plan,
            definition.chooses,
            incremental=False,
            state_dir=None,
        )
        self._asked: dict[int, float] = {}  # when, by slot

    @property
    def finished(self) -> bool:
        """Whether every job has been asked for and told."""
        return self._core.finished

    def ask(self) -> Job | None:
        """The next job; None if the sweep is finished, or if it waits for a ``tell``."""
        core = self._core
        while isinstance(job := core.take(), OpenBracket):
            core.fill(job, core.propose(job))
        if job is not None and not core.definition.reproducible:
            self._asked[job.slot] = time.monotonic()
        return job

    def tell(self, job: Job, score: Any, *, seconds: float | None = None) -> Evaluation:
        """Report what an objective would return. For a failure, give the exception or NaN.

        ``seconds`` is how long it took. Without it, a sweep that goes by the clock counts from ``ask``.
        """
        if not isinstance(job, Job) or not self._core.is_unfinished(job):
            raise DefinitionError(f"{brief(job)} is not a job of this scheduler that waits for a result")
        if seconds is not None and finite_number("seconds", seconds) < 0:
            raise DefinitionError(f"seconds must be at least 0, not {seconds}")
        goal = self._core.definition.goal
        if isinstance(score, BaseException):
            outcome = Outcome(None, None, "".join(traceback.format_exception(score)))
        else:
            outcome = read_returned(score, goal.score_name)
            outcome = outcome if outcome.score is None else goal.checked(outcome)
        asked = self._asked.pop(job.slot, None)
        if seconds is None:
            seconds = 0.0 if asked is None else time.monotonic() - asked
        place = job.slot, job.trial_id, job.bracket, job.round, job.budget, job.point, job.space
        evaluation = goal.judged(Evaluation(*place, *outcome, finished=float(seconds), previous=job.previous))
        self._core.finish(evaluation)
        self._history.pay(job.slot, outcome.cost or 0.0)
        return evaluation

    def result(self) -> Result:
        """What has been told so far."""
        core = self._core
        return self._history.result(
            core.evaluations(), core.schedule.blocks, core.finished, reason=None, running=False
        )
