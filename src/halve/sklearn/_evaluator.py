"""Scores candidates on folds. No fold is fitted twice, and ensembles are continued where that is exact."""

import copy
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import anyio
import anyio.to_thread
import joblib
import numpy as np
from sklearn import clone, config_context, get_config
from sklearn.utils.parallel import Parallel, delayed

from .._model.evaluation import Evaluation
from .._space.space import Point
from ._fitting import Attempt, Fit, Problem, warm_start_switch
from ._folds import Folds
from ._metrics import Ranking
from ._space import SearchSpace

ROWS = "n_samples"
_SLOW_FIT = 0.1
_BREATH = 0.001  # seconds


def configured(estimator: Any, params: dict[str, Any]) -> Any:
    # The values are cloned too, since they may be estimators that other candidates share.
    return clone(estimator).set_params(**clone(params, safe=False))


class Evaluator:
    """``top`` is the full resource."""

    def __init__(
        self,
        estimator: Any,
        space: SearchSpace,
        problem: Problem,
        folds: Folds,
        *,
        resource: str,
        top: int,
        ranking: Ranking,
        n_jobs: int | None,
    ) -> None:
        self.estimator = estimator
        self.space = space
        self.problem = problem
        self.folds = folds
        self.resource = resource
        self.top = top
        self._ranking = ranking
        # These settings belong to the calling thread, and the fits may run in others.
        self._config = get_config()
        self._backend = joblib.parallel.get_active_backend()[0]
        self.n_jobs: int = joblib.effective_n_jobs(n_jobs)
        self._fits: dict[tuple[Hashable, int], dict[int, Fit]] = {}
        self._turns: dict[Hashable, anyio.Lock] = {}
        self._holders: defaultdict[Hashable, set[int]] = defaultdict(set)
        self._unfinished: dict[Hashable, dict[int, tuple[int, Any]]] = {}

    @property
    def metric(self) -> str:
        """The name of the score that is maximised."""
        return self._ranking.metric

    def params(self, point: Point, budget: int) -> dict[str, Any]:
        return self.space.params(point) | ({} if self.resource == ROWS else {self.resource: budget})

    def fits(self, point: Point, budget: int) -> dict[int, Fit]:
        """What is known of a candidate at a budget, by fold."""
        return self._fits.setdefault((self.space.key(point), budget), {})

    def all_fits(self) -> list[Fit]:
        return [fit for fits in self._fits.values() for fit in fits.values()]

    def is_sound(self, point: Point, budget: int) -> bool:
        """Whether every fit so far has given a score."""
        return bool(np.isfinite(self._mean(self.fits(point, budget))))

    @property
    def leader(self) -> dict[int, Fit]:
        """The fits of the best candidate that has a score on every fold at the full resource, if any."""
        complete = (
            fits
            for (_, budget), fits in self._fits.items()
            if budget == self.top and len(fits) == self.folds.n_splits and np.isfinite(self._mean(fits))
        )
        return max(complete, key=self._mean, default={})

    async def evaluate(self, point: Point, budget: int, n_folds: int) -> dict[str, Any]:
        """The mean score on the first ``n_folds`` folds, with the metrics that ``recall`` reads."""
        known = self.fits(point, budget)
        wanted = range(n_folds)
        async with self._turns.setdefault(self.space.key(point), anyio.Lock()):
            if missing := [fold for fold in wanted if fold not in known]:
                self._keep(point, budget, await self._fit(point, budget, missing))
        score = self._mean({fold: known[fold] for fold in wanted})
        return {"score": score, "folds": [[fold, *known[fold]] for fold in wanted]}

    def recall(self, point: Point, budget: int, evaluation: Evaluation) -> None:
        """Take over the fits of an evaluation from a checkpoint."""
        self._keep(point, budget, {fold: Fit(*fit) for fold, *fit in evaluation.metrics["folds"]})

    async def add_train_scores(self, evaluations: Sequence[Evaluation]) -> None:
        """Repeat the fits that a checkpoint holds without train scores. Their test scores stand."""
        for evaluation in evaluations:
            known = self.fits(evaluation.point, evaluation.budget)
            if missing := [fold for fold, fit in known.items() if fit.scores and fit.train_scores is None]:
                for fold, fit in (await self._fit(evaluation.point, evaluation.budget, missing)).items():
                    known[fold] = known[fold]._replace(
                        train_scores=fit.train_scores or {}, train_error=fit.train_error or fit.error
                    )
                self._unfinished.clear()

    def hold(self, evaluation: Evaluation) -> None:
        """Keep a trial's models until it is released. Trials with equal parameters share them."""
        self._holders[self.space.key(evaluation.point)].add(evaluation.trial_id)

    def release(self, evaluation: Evaluation) -> None:
        key = self.space.key(evaluation.point)
        self._holders[key].discard(evaluation.trial_id)
        if not self._holders[key]:
            self._unfinished.pop(key, None)

    def _keep(self, point: Point, budget: int, fits: dict[int, Fit]) -> None:
        for fit in fits.values():
            if fit.error is None:
                self._ranking.settle(fit.scores)
        self.fits(point, budget).update(fits)

    def _mean(self, fits: dict[int, Fit]) -> float:
        return float(np.mean([fits[fold].scores.get(self.metric, np.nan) for fold in sorted(fits)]))

    def _has_failed(self, fit: Fit) -> bool:
        """The failure of a metric that is only reported does not count."""
        return fit.error is not None and self.metric not in fit.scores

    def _template(self, point: Point, budget: int) -> Any:
        with config_context(**self._config):
            return configured(self.estimator, self.params(point, budget))

    async def _fit(self, point: Point, budget: int, folds: list[int]) -> dict[int, Fit]:
        fit = self._fit_on_samples if self.resource == ROWS else self._fit_or_continue
        return await fit(point, budget, folds)

    async def _fit_on_samples(self, point: Point, size: int, folds: list[int]) -> dict[int, Fit]:
        """A sample may lack a category, or the rows for 50 neighbours, so a failure gets twice the rows."""
        template = self._template(point, size)
        fits = dict[int, Fit]()
        while folds:
            is_last = size >= self.top
            calls = [(clone(template), *self.folds.rows(fold, size), False, is_last) for fold in folds]
            fits.update(zip(folds, (fit for fit, _ in await self._run(calls)), strict=True))
            folds = [fold for fold in folds if self._has_failed(fits[fold]) and not is_last]
            size = min(self.top, 2 * size)
        return fits

    async def _fit_or_continue(self, point: Point, budget: int, folds: list[int]) -> dict[int, Fit]:
        key = self.space.key(point)
        template = self._template(point, budget)
        earlier = self._unfinished.pop(key, {})
        switch = warm_start_switch(template, self.resource)
        calls = []
        for fold in folds:
            reached, model = earlier.get(fold, (budget, None))
            if switch and reached < budget:
                model.set_params(**{switch: True, self.resource: budget})
            else:
                model = clone(template)
            calls.append((model, *self.folds.splits[fold], bool(switch) and budget < self.top, True))
        outcomes = await self._run(calls)
        kept = {fold: (budget, m) for fold, (_, m) in zip(folds, outcomes, strict=True) if m is not None}
        if kept:
            self._unfinished[key] = kept
        return {fold: fit for fold, (fit, _) in zip(folds, outcomes, strict=True)}

    async def _run(self, calls: list[tuple[Any, ...]]) -> list[tuple[Fit, Any]]:
        if self.n_jobs > 1:
            try:
                return await anyio.to_thread.run_sync(self._run_on_workers, calls, abandon_on_cancel=True)
            finally:
                calls.clear()  # so that a thread abandoned at Ctrl-C starts no more fits
        # The loop has nothing else to do, and in this thread the caller's limits on OpenMP threads hold.
        outcomes: list[tuple[Fit, Any]] = []
        while calls:
            if outcomes and outcomes[-1][0].fit_time > _SLOW_FIT:
                await anyio.sleep(_BREATH)  # a notebook's interrupt arrives through the loop
            with config_context(**self._config):
                outcomes.append(self.problem.attempt(*calls.pop(0)).run())
        return outcomes

    def _run_on_workers(self, calls: list[tuple[Any, ...]]) -> list[tuple[Fit, Any]]:
        with config_context(**self._config):
            # Rows are sent as they are: joblib's memory maps cost a tenth of a second a call to clear away.
            parallel = Parallel(
                self.n_jobs,
                backend=copy.copy(self._backend),
                batch_size=1,
                pre_dispatch="n_jobs",
                max_nbytes=None,
            )
            return list(parallel(delayed(Attempt.run)(self.problem.attempt(*call)) for call in calls))
