"""A sweep: checks its definition, and connects a run to its listeners."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from attrs import field, frozen

from ._calls.command import Command
from ._calls.examples import OverExamples
from ._calls.objective import BoundObjective
from ._model.goal import Directions, Goal, Requirements
from ._model.limits import Limits
from ._model.plan import Plan
from ._model.result import Result
from ._runner.run import Setup
from ._scheduling.definition import define
from ._util.errors import DefinitionError, SweepAborted, brief
from ._views.listeners import Listener, check_listeners, delivering
from .events import Event
from .executors._choose import choose_executor
from .iteration import BaseIteration, SuccessiveHalving
from .samplers._protocol import Sampler

if TYPE_CHECKING:
    from ._runner.entry import Events


# The last is given each sweep that is about to run, and gives the one to run: `halve run` adds options so.
RUN_HOOKS: list[Callable[[Sweep], AbstractContextManager[Sweep]]] = [nullcontext]


def _kept(configs: Iterable[Mapping[str, Any]]) -> Iterable[Mapping[str, Any]]:
    return tuple(configs) if isinstance(configs, Iterator | list) else configs


def _listed(listeners: Iterable[Listener]) -> Iterable[Listener]:
    is_collection = isinstance(listeners, Iterable) and not isinstance(listeners, str | Mapping)
    return tuple(listeners) if is_collection else listeners


@frozen(eq=False, repr=False)
class Sweep:
    """An objective, a space and a plan. It is checked when made, and can be run any number of times.

    Args:
        objective: ``(config, budget)``, and ``trial`` if it names that parameter. Sync or async, a function
            or a generator. It gives a number, or a dict with ``"score"`` and other metrics.
            With ``trial`` and no budget, it reports its steps. It may also be a ``Command``.
        space: a dict from each parameter's name to a ``Float``, ``Int``, ``Choice``, ``Branch`` or constant.
        plan: how many configs get which budgets, such as ``Plan.auto(27, 500)``.
        direction: ``"maximize"`` or ``"minimize"``. For several objectives, a dict of them, by the names in
            the returned dict. The first is the score.
        require: ``(low, high)`` limits on returned metrics, by name. A result outside them never wins.
        score_from: which step of a stepwise trial gives a round its score: the ``"last"`` or the ``"best"``.
        sampler: one of ``halve.samplers``, or your own. The default learns from the results so far.
        seed: it fixes the sampler's draws, and each ``trial.seed``.
        limits: timeouts, retries, and when to stop.
        concurrency: the most calls of the objective at once.
        lookahead: how many evaluations a learning sampler assumes to be in flight. It is derived from
            ``concurrency``; pin it to get the same sweep at any concurrency.
        reproducible: True gives the same answer on every run. False keeps every worker busy, and weighs what
            a config costs. By default, True for a plan with a total, and False for an open-ended one.
        checkpoint: a file to journal to, and to resume from if it exists.
        executor: where to run the objective, if not on the caller's loop or in threads.
        valid: takes a config, and says whether it may be run. One that it rejects costs no slot.
        initial_configs: the configs of the first trials.
        warm_start: an earlier result that the sampler learns from. Over examples, its calls are reused too.
        version: your label for the objective. A checkpoint of another version is refused.
        accept_changes: resume although the objective's code was edited. Its failures run again.
        progress: whether to show progress on stderr; by default, in terminals and notebooks.
        listeners: plain functions that are called with each event, such as those of ``halve.trackers``.
            Each has a thread of its own, and its errors never stop the sweep.
        iteration: the class from ``halve.iteration``, or your subclass, that decides promotions.
    """

    objective: Callable[..., Any] | OverExamples | Command
    space: Any
    plan: Plan
    direction: Directions = field(kw_only=True)
    require: Requirements | None = field(default=None, kw_only=True)
    score_from: Literal["last", "best"] = field(default="last", kw_only=True)
    sampler: Sampler | None = field(default=None, kw_only=True)
    seed: int = field(default=0, kw_only=True)
    concurrency: int = field(default=1, kw_only=True)
    lookahead: int | None = field(default=None, kw_only=True)
    reproducible: bool | None = field(default=None, kw_only=True)
    checkpoint: str | os.PathLike[str] | None = field(default=None, kw_only=True)
    executor: Any = field(default=None, kw_only=True)
    limits: Limits = field(default=Limits(), kw_only=True)
    valid: Callable[[dict[str, Any]], bool] | None = field(default=None, kw_only=True)
    initial_configs: Iterable[Mapping[str, Any]] = field(default=(), kw_only=True, converter=_kept)
    warm_start: Result | None = field(default=None, kw_only=True)
    version: str | float | None = field(default=None, kw_only=True)
    accept_changes: bool = field(default=False, kw_only=True)
    progress: bool | None = field(default=None, kw_only=True)
    listeners: Iterable[Listener] = field(default=(), kw_only=True, converter=_listed)
    iteration: Callable[..., BaseIteration] = field(default=SuccessiveHalving, kw_only=True)
    _setup: Setup = field(init=False)
    _results: deque[Result] = field(init=False, factory=lambda: deque(maxlen=1))

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "_setup", _checked(self))

    def __repr__(self) -> str:
        # Not the space, whose constants may be long or secret.
        objective = self._setup.objective.function
        name = getattr(objective, "__name__", type(objective).__name__)
        size = "open-ended" if self.plan.is_open_ended else f"{self.plan.n_evaluations:,} evaluations"
        of = "of " * isinstance(self.direction, Mapping)
        return f"<Sweep to {self._setup.definition.goal} {of}{name}: {size}>"

    @property
    def last_result(self) -> Result | None:
        """The result of this object's latest run, even if an interrupt or an error ended that."""
        return self._results[0] if self._results else None

    async def run(self) -> Result:
        """Run the sweep, or resume it from its checkpoint.

        Cancellation, Ctrl-C and SIGTERM stop the calls in flight and sync the checkpoint before they pass on.
        However else it ends, it first waits until the listeners have had every event.

        Raises:
            SweepAborted: going on would have wasted work. The sweep can be resumed.
            CheckpointError: the checkpoint is damaged, in use, unwritable or from another sweep.
        """
        return await self._run(None)

    def run_sync(self) -> Result:
        """``run``, from code that is not async. It works inside a running loop too, which it blocks."""
        from ._runner.entry import run_blocking

        with self._leaving_result():
            return run_blocking(self.run)

    def events(self) -> AbstractAsyncContextManager["Events"]:  # noqa: UP037 (so that its signature can be read)
        """The same run, watched: ``async with sweep.events() as events: async for event in events: ...``.

        Leaving the block early stops the run, resumably.
        """
        from ._runner.entry import watch

        return watch(self._run)

    async def confirm(self, result: Result, top: int = 5, repeats: int = 5) -> Result:
        """Run the ``top`` leaders of its ``result`` again, ``repeats`` times each, at the top budget.

        A winner's score is partly luck. The new result has an evaluation for each leader, whose score is the
        mean of new calls on fresh seeds. Its ``compare()`` is a paired test of the best two.
        If the sweep has a checkpoint, this gets one beside it, and resumes from that.
        """
        from ._runner.confirmation import confirming

        return await self._carry_out(confirming(self._setup, result, top, repeats), None, lambda _: None)

    def confirm_sync(self, result: Result, top: int = 5, repeats: int = 5) -> Result:
        """``confirm``, from code that is not async."""
        from ._runner.entry import run_blocking

        return run_blocking(partial(self.confirm, result, top, repeats))

    async def _run(self, watcher: Callable[[Event], None] | None) -> Result:
        with self._leaving_result(), RUN_HOOKS[-1](self) as sweep:
            return await sweep._carry_out(sweep._setup, watcher, self._results.append)

    async def _carry_out(
        self, setup: Setup, watcher: Callable[[Event], None] | None, keep: Callable[[Result], None]
    ) -> Result:
        from ._runner.run import run
        from ._views.logs import log_listener
        from ._views.progress import showing_progress

        with showing_progress(self.progress) as progress:
            async with delivering(tuple(self.listeners), setup.objective.secrets) as deliver:
                watchers = [each for each in (watcher, log_listener(), deliver) if each is not None]
                listeners = watchers if progress is None else [*watchers, progress]
                return await run(setup, listeners, bool(watchers), keep)

    @contextmanager
    def _leaving_result(self) -> Iterator[None]:
        """A sweep that has no name, as in ``Sweep(...).run_sync()``, can hand it over only this way."""
        self._results.clear()
        try:
            yield
        except (KeyboardInterrupt, SweepAborted) as error:
            vars(error)["result"] = self.last_result
            raise


def _checked(sweep: Sweep) -> Setup:
    definition = define(
        sweep.space,
        sweep.plan,
        direction=sweep.direction,
        require=sweep.require,
        sampler=sweep.sampler,
        seed=sweep.seed,
        concurrency=sweep.concurrency,
        lookahead=sweep.lookahead,
        reproducible=sweep.reproducible,
        valid=sweep.valid,
        initial_configs=sweep.initial_configs,
        warm_start=sweep.warm_start,
        iteration=sweep.iteration,
        is_over_examples=isinstance(sweep.objective, OverExamples),
        is_aggregated=isinstance(sweep.objective, OverExamples) and sweep.objective.aggregate is not None,
    )
    objective = BoundObjective.of(
        sweep.objective, definition.space, sweep.plan, definition.seed, definition.goal.score_name
    )
    if sweep.score_from not in ("last", "best"):
        raise DefinitionError(f"score_from must be 'last' or 'best', not {brief(sweep.score_from)}")
    _check_budgets(objective, sweep.plan)
    _check_goal(objective, definition.goal)
    for name, kinds, wanted in (
        ("limits", Limits, "a Limits(...)"),
        ("accept_changes", bool, "True or False"),
        ("progress", bool | None, "True, False or None"),
        ("version", str | int | float | None, "a string or a number"),
        ("checkpoint", str | os.PathLike | None, "a path"),
    ):
        if not isinstance(getattr(sweep, name), kinds):
            raise DefinitionError(f"{name} must be {wanted}, not {brief(getattr(sweep, name))}")
    check_listeners(sweep.listeners)
    checkpoint = header = None
    if sweep.checkpoint is not None:
        from ._journal.header import describe
        from ._journal.reader import locate

        checkpoint = locate(sweep.checkpoint)
        header = describe(definition, objective, sweep.version, sweep.score_from)
    return Setup(
        definition=definition,
        objective=objective,
        executor=choose_executor(sweep.executor, objective, definition.concurrency),
        limits=sweep.limits,
        checkpoint=checkpoint,
        header=header,
        accept_changes=sweep.accept_changes,
        by_best=sweep.score_from == "best",
        version=sweep.version,
        warm_start=sweep.warm_start,
    )


def _check_budgets(objective: BoundObjective, plan: Plan) -> None:
    if objective.dataset is not None and plan.max_budget > len(objective.dataset.examples):
        raise DefinitionError(
            f"the top budget is {plan.max_budget:,}, "
            f"but there are only {len(objective.dataset.examples):,} examples"
        )
    if not (objective.signature.wants("second") or objective.is_stepwise) and len(plan.budgets) > 1:
        raise DefinitionError(
            f"the plan has the budgets {brief(plan.budgets)}, but the objective takes none: "
            "write (config, budget), or (config, trial) and report each step, or yield a score after each, "
            "or use Plan.flat"
        )


def _check_goal(objective: BoundObjective, goal: Goal) -> None:
    has_on_error = objective.dataset is not None and objective.dataset.on_error is not None
    if has_on_error and (goal.score_name == "cost" or "score" in goal.metric_names):
        raise DefinitionError(
            f"on_error would give a failed example its {goal.score_name!r}, as that is the first objective. "
            "Put the quality of the answers first in direction"
        )
    pattern = objective.command and objective.command.score
    if objective.command and pattern and not objective.command.prefers_reports:
        for name in goal.metric_names:
            if name not in pattern.groupindex:
                raise DefinitionError(
                    f"the goal names {name!r}, so the score's pattern needs (?P<{name}>...)"
                )
