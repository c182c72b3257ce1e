"""One call of the objective, while it is being made.

``trial.report`` and a generator's ``yield`` both come to ``report``. At the step where the round ends, the
call waits in ``pause`` if its executor can keep it there, and is otherwise stopped: ``Eliminated`` unwinds
it.

What a stopped call has saved can be gone on from only if it is of the last step. So it must have asked where
to load from, and must have saved either before its reports, or as it was unwound.
"""

import contextlib
import inspect
import math
import operator
import os
import threading
import warnings
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from types import CoroutineType
from typing import Any, NoReturn

from .._model.evaluation import Report, trial_seed
from .._util.errors import DefinitionError, Eliminated, brief
from .examples import as_score
from .objective import BoundObjective, Call, Kind
from .reply import Progress, Reply, failed, misused, no_score, raised, returned
from .trial import RUNNING, Link, Trial

MAX_REPORTS = 1_000_000
_ON_THE_LOOP = (
    "trial.report waits at the end of a round, so it can't be called on the event loop; "
    "make the objective an async generator that yields each score, or report from a thread"
)
_NO_REPORT = (
    "the objective takes no budget, so it must report its steps, but it ended without one; "
    "call trial.report(score) after each, or write (config, budget)"
)


class RunningCall(Link):
    """The defaults are the class's, since most calls report nothing and should not pay for it."""

    # For the executor to set. `pause` is given the round's reply, and gives the next target, or None to stop.
    pause: Callable[[Reply], float | None] | None = None
    on_report: Callable[[int, Report], None] | None = None
    is_unwanted: Callable[[], bool] | None = None  # for a command to ask now and then

    # For a command to set.
    kill: Callable[[], None] | None = None
    suspended: Callable[[], AbstractContextManager[None]] = nullcontext
    pid: int | None = None

    is_closed = False  # it has been told to stop
    is_abandoned = False
    has_unwound = True  # without an error
    _step: int | None = None  # None until it has reported
    _start = 0  # the step from which the untold reports go on
    _n_reports = 0
    _last: Reply | None = None
    _misuse: Reply | None = None
    _loop_thread: int | None = None
    _saves_first = False
    _files_at_stop: object = None
    _last_actions: tuple[Callable[[], None], ...] = ()

    def __init__(self, objective: BoundObjective, call: Call) -> None:
        self.objective = objective
        self.call = call
        self.target = call.target
        self._is_used = call.folders is not None or call.target < math.inf  # so that its reply has progress

    @cached_property
    def trial(self) -> Trial:
        self._is_used = True
        call = self.call
        seed = trial_seed(self.objective.seed, call.trial_id // self.objective.trials_per_seed)
        return Trial(call.trial_id, seed, self.objective.max_budget, call.folders, self)

    @property
    def first_step(self) -> int:
        """From which its steps count."""
        folders = self.call.folders
        return folders.previous_budget if folders is not None and self.resumes else 0

    def start(self) -> Reply | Awaitable[Reply]:
        """Make the call in this thread. An awaitable that it gives is left for ``finish``."""
        try:
            value = self.invoke()
            if self.objective.kind is Kind.GENERATOR:
                drive: Any = self._drive_async if self.objective.signature.is_async else self._drive
                value = drive(value)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # away from the caller's loop, `sys.exit` ends one evaluation
            return self.failed(error)
        if type(value) is float or not (type(value) is CoroutineType or inspect.isawaitable(value)):
            return self.ended(value) if self._is_used else returned(value, self.objective.score_name)
        return self._awaited(value)

    def invoke(self) -> Any:
        """Call the function, and give whatever it gives: a value, a coroutine or a generator."""
        objective = self.objective
        call = self.call
        objective.secrets.enter()
        RUNNING.set(self)
        if objective.command is not None:
            return objective.command.run(self)
        config = objective.space.config(call.point)
        signature = objective.signature
        function = objective.function
        second = call.budget if objective.dataset is None else objective.dataset.examples[call.budget]
        if signature.keywords or "trial" in signature.positional:
            given = {"second": second, "trial": self.trial if signature.wants("trial") else None}
            keywords = {name: given[role] for name, role in signature.keywords}
            value = function(config, *(given[role] for role in signature.positional), **keywords)
        else:
            value = function(config, second) if signature.positional else function(config)
        if objective.dataset is None:
            return value
        return as_score(value, objective.score_name, objective.dataset.aggregate is not None)

    def aim_at(self, target: float) -> None:
        self.target = target
        self._is_used = True

    def enter_loop(self) -> None:
        """Go on in the present task, which may be in another thread than the call began in."""
        self.objective.secrets.enter()
        RUNNING.set(self)
        self._loop_thread = threading.get_ident()

    def report(self, value: Any, step: int | None = None) -> None:
        if self._loop_thread is not None and self._loop_thread == threading.get_ident():
            self.refuse(_ON_THE_LOOP)
        with self._lock:
            self._advance(value, step)

    def at_end(self, action: Callable[[], None]) -> None:
        self._last_actions = action, *self._last_actions

    def refuse(self, problem: str) -> NoReturn:
        self._refuse(misused(problem))

    def take(self, value: Any, step: int | None = None) -> bool:
        """Keep a step's result. Tells whether it ends the round."""
        if (reply := returned(value, self.objective.score_name)).fault is not None:
            self._refuse(reply)
        if self._step is None:
            self._begin_steps()
        self._step = step = self._next_step(step)
        self._last = reply
        score, metrics, _ = reply.outcome
        report = Report(step, math.nan if score is None else score, metrics or {})
        self._untold.append(report)
        if self.on_report is not None and not self.is_abandoned:
            self.on_report(self.call.trial_id, report)
        return step >= self.target

    def close(self) -> None:
        """From now on, a report raises ``Eliminated``."""
        if not self.is_closed:
            self._files_at_stop = self._files()
            self.is_closed = True

    def abandon(self) -> None:
        """From another thread: nobody waits for the call any more."""
        self.is_abandoned = self.is_closed = True
        if self.kill is not None:
            self.kill()

    def reply(
        self, instead: Reply | None = None, *, has_ended: bool = False, is_saved: bool = False
    ) -> Reply:
        """The last step's result, with the reports that have not been told yet."""
        reports = self._untold[:]
        del self._untold[: len(reports)]
        start = self.first_step if self._step is None else self._start
        self._start = reports[-1].step if reports else start
        costs = [report.metrics["cost"] for report in reports if "cost" in report.metrics]
        reply = instead or self._last or failed("the call was stopped before its first step")
        is_paid_for = (
            instead is None and reply.outcome.cost is not None
        )  # in an earlier reply, if not in this
        return reply._replace(
            progress=Progress(start, reports, has_ended, is_saved, self.is_seeded),
            steps_cost=math.fsum(costs) if costs or is_paid_for else None,
        )

    def ended(self, value: Any) -> Reply:
        """The objective has returned."""
        if self.is_closed:
            has_saved = self._saves_first or self._files() != self._files_at_stop
            return self.reply(is_saved=self.resumes and has_saved and self.has_unwound)
        try:
            for action in self._last_actions:
                action()
        except Exception as error:
            return self.failed(error)
        folders = self.call.folders
        if self._last is None and self.resumes and folders is not None and folders.previous is not None:
            self._last = Reply(folders.previous)
        if value is None and self._last is not None:
            return self.reply(has_ended=True)
        if self.objective.kind is Kind.GENERATOR:
            return self.reply(failed("the generator ended without yielding a score"), has_ended=True)
        reply = value if type(value) is Reply else returned(value, self.objective.score_name)
        is_silent = self._last is None and self.target < math.inf
        if is_silent and (value is None or reply.outcome.score is not None):
            reply = no_score(_NO_REPORT)
        return self.reply(reply, has_ended=True)

    def failed(self, error: BaseException) -> Reply:
        """The objective has raised."""
        if self._misuse is not None and error is self._misuse.exception:
            return self.reply(self._misuse, has_ended=True)
        if not self.is_closed:
            return self.reply(raised(error), has_ended=True) if self._is_used else raised(error)
        if not _is_elimination(error):
            self.complain(error)
        return self.ended(None)

    def complain(self, error: BaseException) -> None:
        """Its scores stand, so this is no failure."""
        self.has_unwound = False
        kind = "generator" if self.objective.kind is Kind.GENERATOR else "stepwise"
        text = raised(error).outcome.error
        warnings.warn(f"a {kind} objective failed while it was paused or closed:\n{text}", RuntimeWarning, 1)

    @cached_property
    def _lock(self) -> threading.RLock:
        return threading.RLock()

    @cached_property
    def _untold(self) -> list[Report]:
        return []

    def _advance(self, value: Any, step: int | None = None) -> None:
        if not self.is_closed and self.take(value, step):
            target = None
            if self.pause is not None and not self.is_abandoned:
                with self.suspended():
                    target = self.pause(self.reply())
            if target is None:
                self.close()
            else:
                self.aim_at(target)
        if self.is_closed:
            raise Eliminated

    def _begin_steps(self) -> None:
        self._is_used = True
        self._start = self.first_step
        self._saves_first = bool(self._files())

    def _next_step(self, given: Any) -> int:
        self._n_reports += 1
        if self._n_reports > MAX_REPORTS:
            self.refuse(f"a trial is over the limit of {MAX_REPORTS:,} steps; report less often")
        if given is None:
            return 1 + (self._start if self._step is None else self._step)
        least = 0 if self._step is None else self._step + 1
        with contextlib.suppress(TypeError):
            step = int(given) if isinstance(given, float) and given.is_integer() else operator.index(given)
            if least <= step < 2**63:
                return step
        problem = f"step is the budget reached, so it must be a whole number of at least {least:,}"
        return self.refuse(f"{problem}, not {brief(given)}")

    def _refuse(self, misuse: Reply) -> NoReturn:
        """If the objective lets the error pass, it aborts the sweep."""
        self._is_used = True
        self._misuse = misuse
        raise misuse.exception or DefinitionError()

    def _files(self) -> set[tuple[str, int, int]]:
        """What is in the ``save_dir`` of a call that may go on from there."""
        if self.call.folders is None or not self.resumes:
            return set()
        files = set()
        for folder, _, names in os.walk(self.call.folders.save_dir):
            for path in (os.path.join(folder, name) for name in names):
                with contextlib.suppress(OSError):
                    status = os.stat(path)
                    files.add((path, status.st_size, status.st_mtime_ns))
        return files

    def _drive(self, generator: Generator[Any]) -> None:
        try:
            for value in generator:
                self._advance(value)
        finally:
            try:
                generator.close()
            except Exception as error:
                self.complain(error)

    async def _drive_async(self, generator: AsyncGenerator[Any]) -> None:
        try:
            async for value in generator:
                self._advance(value)
        finally:
            try:
                await generator.aclose()
            except Exception as error:
                self.complain(error)

    async def _awaited(self, awaitable: Awaitable[Any]) -> Reply:
        self.enter_loop()
        try:
            value = await awaitable
        except BaseException as error:
            if not (self._is_used and (isinstance(error, Exception) or _is_elimination(error))):
                raise
            return self.failed(error)
        return self.ended(value) if self._is_used else returned(value, self.objective.score_name)


def _is_elimination(error: BaseException) -> bool:
    """A task group wraps it."""
    if isinstance(error, BaseExceptionGroup):
        return error.split((Eliminated, GeneratorExit))[1] is None
    return isinstance(error, Eliminated)
