"""``fit``, which both searches share. They differ only in their plan."""

import numbers
import os
import time
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import indexable

from .._model.evaluation import Evaluation
from .._model.plan import Plan
from .._util.errors import CheckpointError, DefinitionError, SpaceError, brief, whole_number
from ._checkpoint import Checkpoint
from ._evaluator import ROWS, Evaluator, configured
from ._fitting import Problem, count_rows, has_rows
from ._folds import Folds, class_labels, folds_are_alike
from ._meta import MetaEstimator
from ._metrics import SINGLE, Ranking, lists_metrics
from ._results import Scores, best_index, brackets, cv_results, report_failures
from ._search import TwoStageSearch
from ._space import SearchSpace

_FLAG = bool | np.bool_
_KINDS: dict[str, tuple[Any, str]] = {
    "resource": (str, "'n_samples' or the name of a parameter"),
    "refit": (_FLAG | str | Callable, "True, False, the name of a metric or a function"),
    "return_train_score": (_FLAG, "True or False"),
    "verbose": (_FLAG | numbers.Integral, "an int"),
    "n_jobs": (numbers.Integral | None, "an int or None"),
    "racing": (_FLAG, "True or False"),
    "checkpoint": (str | os.PathLike | None, "a path"),
}


class BaseSearch(MetaEstimator):
    param_distributions: Any
    factor: int
    resource: str
    min_resource: int | str
    max_resource: int | str
    verbose: int
    n_jobs: int | None
    random_seed: int | None
    progress_callback: Callable[[dict[str, Any]], object] | None
    error_score: float | str
    return_train_score: bool
    racing: bool
    checkpoint: str | os.PathLike[str] | None

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Run the search, or resume it from its checkpoint, and refit the winner.

        ``params`` are ``groups`` for the splitter and the estimator's fit parameters, or routed metadata.
        """
        start = time.perf_counter()
        self._check_arguments()
        evaluator = self._evaluator(X, y, params)
        plan = self._plan(evaluator.top, self._least_resource(evaluator.folds))
        scores = Scores(evaluator, np.nan if self.error_score == "raise" else float(self.error_score))
        evaluations = self._search(evaluator, plan, scores)
        report_failures(evaluator)
        for stale in ("best_index_", "best_params_", "best_score_", "best_estimator_", "refit_time_"):
            self.__dict__.pop(stale, None)
        self._record_scorers(evaluator)
        self._record(evaluator, plan, cv_results(evaluations, evaluator, scores, self._metrics(evaluator)))
        if self.refit or not self.multimetric_:
            self._record_winner(evaluator)
        if self.refit:
            self._refit(evaluator.problem)
        self.total_time_ = time.perf_counter() - start
        return self

    def _plan(self, top: int, least: int) -> Plan:
        """``least`` is the smallest resource that 'auto' may choose."""
        raise NotImplementedError

    def _min_resource(self, top: int, least: int, n_steps: int) -> int:
        if is_auto(self.min_resource):
            return min(top, max(least, top // int(self.factor) ** n_steps))
        if (low := whole_number("min_resource", self.min_resource)) > top:
            raise DefinitionError(f"min_resource ({low}) is above the full resource ({top})")
        return low

    @property
    def _seed(self) -> int:
        return 0 if self.random_seed is None else whole_number("random_seed", self.random_seed, 0)

    def _check_arguments(self) -> None:
        if isinstance(self.estimator, type) or not hasattr(self.estimator, "fit"):
            raise DefinitionError(f"estimator must be an instance with fit, not {brief(self.estimator)}")
        for name, (kinds, wanted) in _KINDS.items():
            if not isinstance(getattr(self, name), kinds):
                raise DefinitionError(f"{name} must be {wanted}, not {brief(getattr(self, name))}")
        whole_number("factor", self.factor, 2)
        if self.n_jobs == 0:
            raise DefinitionError("n_jobs can't be 0; -1 means every core")
        if not (self.progress_callback is None or callable(self.progress_callback)):
            raise DefinitionError(f"progress_callback must be callable, not {brief(self.progress_callback)}")
        if not (isinstance(self.error_score, numbers.Real) or self.error_score == "raise"):
            raise DefinitionError(f"error_score must be 'raise' or a number, not {brief(self.error_score)}")

    def _check_names(self, names: list[str]) -> None:
        if self.resource in names:
            raise SpaceError(f"{self.resource}: it is the resource, so it can't be searched too")
        known = self.estimator.get_params()
        for name in names if self.resource == ROWS else [*names, self.resource]:
            # What a searched step takes is known only for each candidate.
            if name not in known and not any(name.startswith(f"{step}__") for step in names):
                try:
                    configured(self.estimator, {name: None})  # some estimators take unlisted parameters
                except (ValueError, AttributeError) as error:
                    raise SpaceError(f"{name}: {error}") from None

    def _evaluator(self, X: Any, y: Any, params: dict[str, Any]) -> Evaluator:
        space = SearchSpace(self.param_distributions)
        scorer = self._scorer()
        ranking = Ranking(self.scoring, self.refit)
        self._check_names(space.names)
        X, y = indexable(X, y)
        if (n_rows := count_rows(X)) is None:
            raise DefinitionError(f"X must have rows, as an array or a data frame does, not {brief(X)}")
        params = {name: indexable(v)[0] if has_rows(v, n_rows) else v for name, v in params.items()}
        routed = self._route(scorer, params)
        folds = self._folds(X, y, n_rows, routed.split)
        problem = Problem(
            X=X,
            y=y,
            n_rows=n_rows,
            scorer=scorer,
            lenient_scorer=self._scorer(raises=False) if lists_metrics(self.scoring) else scorer,
            fit_params=routed.fit,
            score_params=routed.score,
            raises=self.error_score == "raise",
            scores_train=bool(self.return_train_score),
        )
        return Evaluator(
            self.estimator,
            space,
            problem,
            folds,
            resource=self.resource,
            top=self._full_resource(n_rows),
            ranking=ranking,
            n_jobs=self.n_jobs,
        )

    def _folds(self, X: Any, y: Any, n_rows: int, params: dict[str, Any]) -> Folds:
        classifies = is_classifier(self.estimator)
        racing = bool(self.racing)
        splitter = check_cv(self.cv, y, classifier=classifies)
        splits = list(splitter.split(X, y, **params))
        labels = class_labels(y, n_rows, classifies)
        alike = racing and folds_are_alike(splitter, splits, X, y, labels)
        return Folds(splits, labels, self._seed, racing=racing, alike=alike)

    def _full_resource(self, n_rows: int) -> int:
        if not is_auto(self.max_resource):
            top = whole_number("max_resource", self.max_resource)
            return min(top, n_rows) if self.resource == ROWS else top
        if self.resource == ROWS:
            return n_rows
        current = self.estimator.get_params().get(self.resource)
        return whole_number(f"with max_resource='auto', the estimator's {self.resource}", current)

    def _least_resource(self, folds: Folds) -> int:
        # Folds are cut before rows are sampled, so having many, as leave-one-out does, needs no more rows.
        return max(20, 2 * min(5, folds.n_splits) * max(2, folds.n_classes)) if self.resource == ROWS else 1

    def _search(self, evaluator: Evaluator, plan: Plan, scores: Scores) -> list[Evaluation]:
        def report(evaluation: Evaluation) -> None:
            if self.progress_callback is not None:
                params = evaluator.params(evaluation.point, evaluation.budget)
                score = scores.mean(evaluation, evaluator.metric)
                self.progress_callback({"params": params, "score": score, "resource": evaluation.budget})

        checkpoint = None
        if self.checkpoint is not None:
            checkpoint = Checkpoint.open(self.checkpoint, evaluator, plan, self._seed)
        search = TwoStageSearch(
            evaluator=evaluator,
            plan=plan,
            seed=self._seed,
            checkpoint=checkpoint,
            verbose=bool(self.verbose),
            report=report,
        )
        try:
            return search.run()
        except CheckpointError as error:
            if checkpoint is not None:
                checkpoint.explain(error)
            raise

    def _metrics(self, evaluator: Evaluator) -> list[str]:
        if lists_metrics(self.scoring):
            return list(self._ordered_scoring)
        return list(dict.fromkeys(name for fit in evaluator.all_fits() for name in fit.scores))

    def _record_scorers(self, evaluator: Evaluator) -> None:
        is_listed = lists_metrics(self.scoring)
        self.scorer_ = self._scorers_by_name() if is_listed else evaluator.problem.scorer
        self.multimetric_ = is_listed or self._metrics(evaluator) != [SINGLE]
        self._metric = evaluator.metric

    def _record(self, evaluator: Evaluator, plan: Plan, results: dict[str, Any]) -> None:
        first = plan.brackets[0]
        self.cv_results_ = results
        self.brackets_ = brackets(plan, results, evaluator.metric)
        self.n_splits_ = evaluator.folds.n_splits
        self.n_rounds_ = len(first.rounds)
        self.n_candidates_per_round_ = [n_configs for n_configs, _ in first.rounds]
        self.resources_per_round_ = [budget for _, budget in first.rounds]

    def _record_winner(self, evaluator: Evaluator) -> None:
        self.best_index_ = best_index(self.cv_results_, self.refit, evaluator.metric)
        self.best_params_ = dict(self.cv_results_["params"][self.best_index_])
        if self.resource != ROWS:  # a function may pick a row of an early round
            self.best_params_[self.resource] = evaluator.top
        if not callable(self.refit):
            self.best_score_ = float(self.cv_results_[f"mean_test_{evaluator.metric}"][self.best_index_])

    def _refit(self, problem: Problem) -> None:
        start = time.perf_counter()
        model = configured(self.estimator, self.best_params_)
        model.fit(*((problem.X,) if problem.y is None else (problem.X, problem.y)), **problem.fit_params)
        self.best_estimator_ = model
        self.refit_time_ = time.perf_counter() - start


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"
