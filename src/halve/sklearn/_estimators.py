"""The two searches: their arguments and their plans."""

import math
import os
from collections.abc import Callable
from typing import Any

from .._model.plan import Plan
from .._util.errors import DefinitionError, brief, whole_number
from ._base import BaseSearch, is_auto

_AUTO_PROMOTIONS = 3
_FEWEST_CANDIDATES = 10  # as many as RandomizedSearchCV's default


class HyperbandSearchCV(BaseSearch):
    """Successive halving at several levels of aggression, with candidates from a sampler that learns.

    Args:
        estimator: any scikit-learn estimator or pipeline.
        param_distributions: a dict, or a list of dicts, from parameter name to a list, a scipy distribution,
            ``(low, high, "int")``, ``(low, high, "log")``, a pair of floats or one of halve's parameters.
        factor: one candidate in ``factor`` goes on, with ``factor`` times the resource.
        resource: ``"n_samples"``, or an integer parameter such as ``"n_estimators"``.
        min_resource: the least that a bracket may start with. ``"auto"`` gives up to four brackets.
        max_resource: the full resource. ``"auto"`` is every row, or the estimator's own value.
        n_brackets: the most brackets to run, the most aggressive first.
        scoring: as in ``GridSearchCV``. By default, the estimator's ``score``.
        cv: as in ``GridSearchCV``. The folds are cut once, and all brackets share them.
        refit: whether to fit the winner on all the data. With several metrics, the one to maximise.
            A function gets ``cv_results_`` and gives the winner's index. Unless a metric is named here,
            candidates are ranked by the first in ``scoring``.
        verbose: whether to show progress.
        n_jobs: joblib workers. The result does not depend on it.
        random_seed: for candidates and subsamples. None is the same as 0.
        progress_callback: gets ``{"params", "score", "resource"}`` for each candidate in each round.
        error_score: what a failed fit shows in ``cv_results_``, or ``"raise"``. Failures rank last.
        return_train_score: whether ``cv_results_`` also has scores on the rows that each fit was given.
        racing: whether to leave out folds that a candidate is unlikely to need, where the folds are alike.
            The winner runs them all.
        checkpoint: a file to resume from, or a folder in which each distinct search gets a file.

    Attributes:
        best_params_, best_score_, best_index_: the winner, at the full resource and on every fold.
        best_estimator_: the winner, refitted.
        cv_results_: a row for each candidate in each round. Rank 1 is the winner.
        brackets_: ``n_candidates``, ``min_resource`` and ``best_score`` of each bracket.
        multimetric_, scorer_: whether there are several metrics; the scorer, or a dict of the listed ones.
    """

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        factor: int = 3,
        resource: str = "n_samples",
        min_resource: int | str = "auto",
        max_resource: int | str = "auto",
        n_brackets: int | str = "auto",
        scoring: Any = None,
        cv: Any = 5,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        verbose: int = 0,
        n_jobs: int | None = 1,
        random_seed: int | None = None,
        progress_callback: Callable[[dict[str, Any]], object] | None = None,
        *,
        error_score: float | str = math.nan,
        return_train_score: bool = False,
        racing: bool = True,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self.__dict__.update(_arguments(locals()))

    n_brackets: int | str

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"{type(self).__name__}(factor={self.factor!r}, n_brackets={self.n_brackets!r})"

    def _plan(self, top: int, least: int) -> Plan:
        plan = Plan.hyperband(
            top, min_budget=self._min_resource(top, least, _AUTO_PROMOTIONS), eta=self.factor
        )
        if not is_auto(self.n_brackets):
            # How many there can be depends on the data, so asking for more is no error.
            wanted = whole_number("n_brackets", self.n_brackets)
            if len(plan.brackets) > 1:
                return Plan(plan.brackets[:wanted])
        if not is_auto(self.min_resource) or (missing := _FEWEST_CANDIDATES - plan.n_trials) <= 0:
            return plan
        # With few rows for each class, Hyperband's formula gives as little as one candidate.
        *earlier, last = plan.brackets
        return Plan.of(*earlier, [(last.n_configs + missing, top)])


class SuccessiveHalvingSearchCV(BaseSearch):
    """One bracket of successive halving, whose last round has the full resource.

    Args:
        n_candidates: how many start. The rounds number 1 + floor(log(n_candidates) / log(factor)), or fewer
            if the full resource is reached sooner.
        aggressive_elimination: go straight to the full resource from the last round at or below
            ``max_resource / factor``.

    The other arguments, and the attributes, are those of ``HyperbandSearchCV``. The schedule is in
    ``n_rounds_``, ``n_candidates_per_round_`` and ``resources_per_round_``.
    """

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        n_candidates: int = 27,
        factor: int = 3,
        resource: str = "n_samples",
        min_resource: int | str = "auto",
        max_resource: int | str = "auto",
        aggressive_elimination: bool = False,
        scoring: Any = None,
        cv: Any = 5,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        verbose: int = 0,
        n_jobs: int | None = 1,
        random_seed: int | None = None,
        progress_callback: Callable[[dict[str, Any]], object] | None = None,
        *,
        error_score: float | str = math.nan,
        return_train_score: bool = False,
        racing: bool = True,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self.__dict__.update(_arguments(locals()))

    n_candidates: int
    aggressive_elimination: bool

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        shown = f"n_candidates={self.n_candidates!r}, factor={self.factor!r}, resource={self.resource!r}"
        return f"{type(self).__name__}({shown})"

    def _plan(self, top: int, least: int) -> Plan:
        if self.aggressive_elimination not in (True, False):
            raise DefinitionError(
                f"aggressive_elimination must be True or False, not {brief(self.aggressive_elimination)}"
            )
        factor = int(self.factor)
        sizes = [whole_number("n_candidates", self.n_candidates)]
        while sizes[-1] >= factor:
            sizes.append(sizes[-1] // factor)
        low = self._min_resource(top, least, len(sizes) - 1)
        highest = top // factor if self.aggressive_elimination else top - 1
        budgets = [budget for step in range(len(sizes) - 1) if (budget := low * factor**step) <= highest]
        return Plan.of(zip(sizes, [*budgets, top], strict=False))


def _arguments(scope: dict[str, Any]) -> dict[str, Any]:
    """scikit-learn requires a constructor to store its arguments as they are, and do nothing else."""
    return {name: value for name, value in scope.items() if name != "self"}
