"""A search as two sweeps: the plan's brackets on the screening folds, then a race over the other folds."""

import math
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import anyio
from attrs import frozen

from .._model.evaluation import Evaluation
from .._model.limits import Limits
from .._model.plan import Plan
from .._model.result import Result
from .._runner.entry import run_blocking
from .._space.space import Point
from .._sweep import Sweep
from .._util.errors import SweepAborted
from ..events import EvaluationFinished, Event, SweepStarted, TrialEliminated
from ..samplers import Random
from ._checkpoint import Checkpoint
from ._evaluator import Evaluator

# Pinned, so that results don't depend on `n_jobs`.
_LOOKAHEAD = 4


@frozen(kw_only=True)
class TwoStageSearch:
    """``report`` hears of each evaluation once its score is final."""

    evaluator: Evaluator
    plan: Plan
    seed: int
    checkpoint: Checkpoint | None
    verbose: bool
    report: Callable[[Evaluation], None]

    def run(self) -> list[Evaluation]:
        """The plan's evaluations. Their fits are left in the evaluator."""
        evaluations = self._brackets()
        if self._races:
            finalists = [e for e in evaluations if self._is_finalist(e)]
            self._finals(finalists)
            for evaluation in finalists:
                self.report(evaluation)
        if self.evaluator.problem.scores_train:
            complete: Callable[[], Awaitable[Any]] = partial(self.evaluator.add_train_scores, evaluations)
            run_blocking(complete)
        return evaluations

    @property
    def _races(self) -> bool:
        return self.evaluator.folds.n_screening(at_top=True) < self.evaluator.folds.n_splits

    def _is_finalist(self, evaluation: Evaluation) -> bool:
        return self._races and evaluation.budget == self.evaluator.top and evaluation.score is not None

    def _brackets(self) -> list[Evaluation]:
        evaluator = self.evaluator
        space = self.evaluator.space.plain
        evaluations: list[Evaluation] = []

        def listen(event: Event) -> None:
            if isinstance(event, SweepStarted):
                for evaluation in event.result.evaluations:
                    evaluator.recall(evaluation.point, evaluation.budget, evaluation)
                    evaluations.append(evaluation)
            elif isinstance(event, TrialEliminated):
                evaluator.release(event.evaluation)
            elif isinstance(event, EvaluationFinished):
                evaluations.append(event.evaluation)
                evaluator.hold(event.evaluation)
                if not self._is_finalist(event.evaluation):
                    self.report(event.evaluation)

        def screen(config: dict[str, Any], budget: int) -> Awaitable[Any]:
            n_folds = evaluator.folds.n_screening(at_top=budget == evaluator.top)
            return evaluator.evaluate(space.encode(config), budget, n_folds)

        self._sweep(
            screen,
            listen,
            space=space,
            plan=self.plan,
            checkpoint=self.checkpoint and self.checkpoint.path,
            # In a space that the plan uses up, a model would only repeat its favourite.
            sampler=Random() if space.size <= self.plan.brackets[0].n_configs else None,
        )
        return sorted(evaluations, key=lambda e: (e.bracket, e.round, e.trial_id))

    def _finals(self, finalists: list[Evaluation]) -> None:
        """Race the finalists until one has a score on every fold, or all have failed."""
        evaluator = self.evaluator
        points = list({evaluator.space.key(e.point): e.point for e in finalists}.values())
        while points and not self._race(points):
            points = [point for point in points if evaluator.is_sound(point, evaluator.top)]

    def _race(self, points: list[Point]) -> bool:
        evaluator = self.evaluator
        top = self.evaluator.top

        def listen(event: Event) -> None:
            if isinstance(event, SweepStarted):
                for evaluation in event.result.evaluations:
                    evaluator.recall(points[evaluation.config["finalist"]], top, evaluation)

        return self._sweep(
            lambda config, n_folds: evaluator.evaluate(points[config["finalist"]], top, n_folds),
            listen,
            space={"finalist": range(len(points))},
            plan=_race_plan(len(points), evaluator.folds.n_screening(at_top=True), evaluator.folds.n_splits),
            checkpoint=self.checkpoint and self.checkpoint.finals(points),
            sampler=Random(),
            initial_configs=[{"finalist": number} for number in range(len(points))],
        )

    def _sweep(
        self, evaluate: Callable[[Any, int], Awaitable[Any]], listen: Callable[[Event], None], **options: Any
    ) -> bool:
        """Whether anything succeeded at the top budget."""
        watched = _Watched(evaluate, listen)
        sweep = Sweep(
            watched.objective,
            direction="maximize",
            seed=self.seed,
            concurrency=self.evaluator.n_jobs,
            lookahead=_LOOKAHEAD,
            # As in scikit-learn, no run of invalid candidates ends a search.
            limits=Limits(max_consecutive_failures=options["plan"].n_evaluations + 1),
            version=self.checkpoint.version if self.checkpoint else None,
            progress=self.verbose,
            **options,
        )
        try:
            run_blocking(lambda: watched.run(sweep))
        except SweepAborted as error:
            if error is watched.error:
                raise
            return False
        return True


class _Watched:
    """A sweep whose objective's exceptions end it and reach the caller, rather than count as failures."""

    def __init__(
        self, evaluate: Callable[[Any, int], Awaitable[Any]], listen: Callable[[Event], None]
    ) -> None:
        self._evaluate = evaluate
        self._listen = listen
        self.error: Exception | None = None

    async def objective(self, config: dict[str, Any], budget: int) -> Any:
        await self._started.wait()  # so that the checkpoint's fits are known first
        try:
            return await self._evaluate(config, budget)
        except Exception as error:
            self.error = self.error or error
        self._scope.cancel()
        return await anyio.sleep_forever()

    async def run(self, sweep: Sweep) -> Result:
        self._started = anyio.Event()
        self._scope = anyio.CancelScope()
        with self._scope:
            async with sweep.events() as events:
                async for event in events:
                    self._listen(event)
                    self._started.set()
        if self.error is not None:
            raise self.error
        assert events.result is not None
        return events.result


def _race_plan(n_finalists: int, n_screening: int, n_folds: int) -> Plan:
    """Successive halving with folds as the budget. The first round's fits are already made."""
    rounds = [(n_finalists, n_screening)]
    while rounds[-1][1] < n_folds:
        left = math.ceil(rounds[-1][0] / 3)
        rounds.append((left, n_folds if left == 1 else min(n_folds, rounds[-1][1] + n_screening)))
    return Plan.of(rounds)
