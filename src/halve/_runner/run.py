"""One run of a sweep: opens its checkpoint, connects the parts, and cleans up however it ends."""

import math
import secrets
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path

import anyio
from attrs import evolve, frozen
from msgspec.structs import replace

from .._calls.objective import BoundObjective, Kind
from .._calls.reuse import objective_digests
from .._journal import lock
from .._journal.header import Header, with_source
from .._journal.reader import is_shuffled_by_index
from .._journal.resume import Resumption, resume
from .._model.confirmation import confirmed
from .._model.evaluation import Evaluation
from .._model.examples import CallRecord
from .._model.history import History
from .._model.limits import Limits
from .._model.result import Result, StopReason
from .._scheduling.core import Core, core_for
from .._scheduling.definition import Definition
from .._scheduling.failures import FailurePolicy
from .._util.errors import CheckpointError, Unblock
from .._util.threads import Thread
from ..events import EvaluationFinished, SweepFinished, SweepStarted
from ..executors._local import InThreads
from ..executors._protocol import Executor, Workers
from ..iteration import SuccessiveHalving
from .cost import Spending
from .objectives import Objective
from .objectives.examples import ExamplesObjective
from .objectives.function import FunctionObjective
from .objectives.stepwise import StepwiseObjective
from .rate_limit import Throttle
from .recorder import Listener, Recorder
from .reuse import opening_lines
from .steps import StepFeed
from .stopping import Stop, stopping_on_signals
from .trial_folders import TrialFolders
from .workers import WorkerPool

_CLOSING_GRACE = 0.5  # seconds for the generators' clean-up, when a run is interrupted
_TIDYING_GRACE = 0.3  # seconds; what an interrupted run leaves undeleted, the next one deletes


@frozen(kw_only=True)
class Setup:
    definition: Definition
    objective: BoundObjective
    executor: Executor
    limits: Limits
    checkpoint: Path | None
    header: Header | None  # set if there is a checkpoint
    accept_changes: bool
    by_best: bool  # whether a round's score is its best step's
    version: str | float | None
    warm_start: Result | None
    confirms: Sequence[int] = ()  # the ids of the trials that it runs again

    @property
    def concurrency(self) -> int:
        return self.definition.concurrency


async def run(
    setup: Setup, listeners: Sequence[Listener], is_watched: bool, keep: Callable[[Result], None]
) -> Result:
    """``keep`` is given the result however the run ends."""
    stop = Stop(setup.limits.max_time)
    result = None
    async with stopping_on_signals(stop.cancel):
        try:
            with stop.scope:
                async with AsyncExitStack() as stack:
                    opened = await _open(setup, listeners, stop, stack)
                    result = await opened.run(is_watched, keep)
        except BaseExceptionGroup as group:
            rest = group.split(Unblock)[1]
            stop.error = rest and single_error(rest)
    if stop.error is not None:
        raise stop.error
    if result is None:
        raise KeyboardInterrupt  # by a signal that another sweep on this loop has caught
    return result


async def _open(setup: Setup, listeners: Sequence[Listener], stop: Stop, stack: AsyncExitStack) -> _Run:
    digests = {} if setup.objective.dataset is None else objective_digests(setup.objective, setup.version)
    if setup.checkpoint is None:
        history = _new_history(setup)
        core = core_for(setup.definition, {}, history)
        opened = _Run(setup, secrets.token_hex(4), core, history, 0, listeners, stop)
    else:
        opened = await _open_checkpoint(setup, setup.checkpoint, digests, listeners, stop, stack)
    dataset = opened.setup.objective.dataset
    history = opened.recorder.history
    if dataset is not None and history.calls is not None:
        history.calls.examples = dataset.examples
        history.calls.aggregate = dataset.aggregate
        lines = opening_lines(
            history.calls, dataset, history.plan.max_budget, digests, setup.warm_start, setup.accept_changes
        )
        opened.recorder.record_reuse(lines)
    return opened


def _new_history(setup: Setup) -> History:
    definition = setup.definition
    folder = Path(tempfile.gettempdir(), f"halve-{secrets.token_hex(8)}")
    incremental = setup.objective.is_incremental
    history = History(
        definition.goal, definition.space, definition.plan, definition.chooses, incremental, folder
    )
    if (dataset := setup.objective.dataset) is not None:
        history.calls = CallRecord(dataset.aggregate is not None)
    history.race = None if definition.candidates is None else []
    return history


async def _open_checkpoint(
    setup: Setup,
    path: Path,
    digests: dict[str, str],
    listeners: Sequence[Listener],
    stop: Stop,
    stack: AsyncExitStack,
) -> _Run:
    """The lock goes on ``stack``. The checkpoint is written to only once all of it has been accepted."""
    assert setup.header is not None
    held = stack.enter_context(lock.acquire(path))
    header = replace(setup.header, id=secrets.token_hex(4))
    if setup.objective.dataset is not None and is_shuffled_by_index(path):
        dataset = setup.objective.dataset.shuffled(by_content=False)
        setup = evolve(setup, objective=evolve(setup.objective, dataset=dataset))
        header = replace(header, shuffle="index", examples=dataset.fingerprint)
    header = with_source(header, setup.objective, setup.definition)
    with closing(Thread("checkpoint")) as thread:
        resumption, core = await thread.compute(_replay, setup, path, header, digests)
    past = resumption.past
    opened = _Run(setup, past.header.id, core, past, resumption.n_rerun, listeners, stop)
    if not (core.finished and resumption.is_as_recorded):
        await stack.enter_async_context(opened.recorder.journaling(held, resumption))
    return opened


def _replay(setup: Setup, path: Path, header: Header, digests: dict[str, str]) -> tuple[Resumption, Core]:
    dataset = setup.objective.dataset
    resumption = resume(
        path,
        setup.definition,
        header,
        accept_changes=setup.accept_changes,
        on_error=None if dataset is None else dataset.on_error,
        digests=digests,
    )
    core = core_for(resumption.definition, resumption.past.evaluations, resumption.past)
    resumption.past.evaluations.clear()  # they are the core's now
    core.replay()
    return resumption, core


def single_error(error: BaseException) -> BaseException:
    """Task groups wrap even a single error."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error


class _Run:
    def __init__(
        self,
        setup: Setup,
        sweep_id: str,
        core: Core,
        history: History,
        n_rerun: int,
        listeners: Sequence[Listener],
        stop: Stop,
    ) -> None:
        self.setup = setup
        self._sweep_id = sweep_id
        self._n_rerun = n_rerun
        self._stop = stop
        self._policy = FailurePolicy(setup.limits, core.evaluations(), history.failed_before)
        self.recorder = Recorder(core, history, self._policy, listeners)
        self._folders: TrialFolders | None = None
        if setup.confirms:
            history.is_seeded = True  # so that equal configs share no call
            self.recorder.seed = None  # a trial's id no longer tells its own

    async def run(self, is_watched: bool, keep: Callable[[Result], None]) -> Result:
        setup = self.setup
        recorder = self.recorder
        if recorder.followers:
            so_far = self._result(running=True)
            waits = recorder.core.definition.waits_for_history
            recorder.emit(
                SweepStarted(
                    so_far,
                    self._n_rerun,
                    setup.checkpoint,
                    setup.concurrency,
                    so_far.incremental,
                    setup.limits,
                    waits,
                )
            )
        try:
            # Also for a finished sweep, whose last run may have been killed before it tidied up.
            if setup.objective.signature.wants("trial"):
                self._folders = TrialFolders(
                    recorder,
                    self._policy,
                    self._sweep_id,
                    durable=setup.checkpoint is not None,
                    has_output=setup.objective.command is not None,
                )
            if recorder.core.finished:
                self._judge("")
            else:
                async with setup.executor.open(setup.objective, setup.concurrency) as workers:
                    await self._work(workers, is_watched)
        except BaseException as error:
            self._stop.note(single_error(error))
            raise
        finally:
            result = await self._finish(keep)
        return result

    async def _work(self, workers: Workers, is_watched: bool) -> None:
        setup = self.setup
        limits = setup.limits
        kind = setup.objective.kind
        if is_watched and kind is not Kind.EXAMPLES:
            self.recorder.steps = StepFeed(self.recorder.emit)
            workers.on_report = self.recorder.steps.put
        objective = self._objective(workers)
        # Each of these needs the loop between one call and the next, or would run the user's code off it.
        needs_loop = (
            is_watched
            or setup.definition.iteration is not SuccessiveHalving
            or limits.timeout
            or limits.max_cost is not None
            or limits.target is not None
            or self._folders
            or setup.objective.is_stepwise
        )
        pool = WorkerPool(
            objective,
            self._policy,
            self.recorder,
            Spending(limits.max_cost, objective.prices(), self.recorder),
            Throttle(setup.concurrency, limits.requests_per_minute, gentle=kind is Kind.EXAMPLES),
            self._stop,
            concurrency=setup.concurrency,
            threads=workers if isinstance(workers, InThreads) and not needs_loop else None,
            is_watched=is_watched,
        )
        if limits.target is not None:
            self._stop_at(limits.target)
        try:
            await pool.run()
            if self._stop.error is None:
                pool.fail_provisionally(own_only=self._stop.reason is not None)
            self._judge(objective.advice)
            await objective.close(math.inf)
        finally:
            with anyio.CancelScope(shield=True):
                await objective.close(anyio.current_time() + _CLOSING_GRACE)

    def _stop_at(self, target: float) -> None:
        definition = self.recorder.core.definition
        top = definition.plan.max_budget

        def check(e: Evaluation) -> None:
            if (
                e.budget == top
                and e.score is not None
                and e.feasible
                and definition.goal.meets(e.score, target)
            ):
                self._stop.drain(StopReason.TARGET)

        self.recorder.followers.append(
            lambda event: check(event.evaluation) if type(event) is EvaluationFinished else None
        )
        for evaluation in self.recorder.core.evaluations():
            check(evaluation)

    def _objective(self, workers: Workers) -> Objective:
        setup = self.setup
        if setup.objective.dataset is not None:
            return ExamplesObjective(
                self.recorder, workers, setup.limits, setup.objective.dataset, self._stop
            )
        parts = self.recorder, workers, setup.limits, self._folders, setup.by_best
        if setup.objective.is_stepwise:
            return StepwiseObjective(*parts, setup.objective)
        return FunctionObjective(*parts)

    def _judge(self, advice: str) -> None:
        """Abort if the workers have stopped by themselves, with no winner to trust."""
        policy = self._policy
        if self._stop.reason is not None:
            return
        needed = self.recorder.history.needed_budget(self.recorder.core.done.values())
        if (problem := policy.problem(needed)) is None:
            return
        failure = policy.last_failure
        message = problem
        if failure is not None:
            message += f". The last error was:\n\n{failure.outcome.error}"
        if advice and not (policy.is_outage and policy.suspects):
            message = f"{message.rstrip()}\n\n{advice}"
        self._stop.abort(message, failure and failure.exception, own_failure=not policy.is_outage)

    async def _finish(self, keep: Callable[[Result], None]) -> Result:
        recorder = self.recorder
        with suppress(CheckpointError):  # raised again when the journal is closed
            if recorder.is_overturned or (recorder.provisional and self._policy.has_faulty_suspect()):
                recorder.void()  # an outage is never a result
        if recorder.steps is not None:
            recorder.steps.close()
        runs = self._result(running=False)
        result = confirmed(runs, self.setup.confirms) if self.setup.confirms else runs
        keep(result)
        with suppress(CheckpointError):
            recorder.stop(result.stop_reason, self._stop.is_own_failure)
        try:
            recorder.announce_all()
            if self._folders is not None:
                with anyio.move_on_after(_TIDYING_GRACE if self._stop.was_interrupted else None, shield=True):
                    await self._folders.close(runs)
        finally:
            recorder.emit(SweepFinished(result))
        return result

    def _result(self, running: bool) -> Result:
        core = self.recorder.core
        return self.recorder.history.result(
            core.evaluations(), core.schedule.blocks, core.finished, self._stop.reason, running
        )
