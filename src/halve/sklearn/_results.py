"""``cv_results_`` and ``brackets_``, from a search's evaluations, and which row is the winner.

A ``refit`` function sees every row and has the last word. A pick that was not tested gives a warning.
"""

import numbers
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import FitFailedWarning

from .._model.evaluation import Evaluation
from .._model.plan import Plan
from .._util.errors import HalveError, brief
from ._evaluator import Evaluator
from ._fitting import Fit

_RANK = "rank_test_"


class NoCandidate(HalveError, ValueError, TypeError):
    """No candidate got a score at the full resource. For bad data, scikit-learn expects either built-in."""


class Scores:
    """The evaluations' scores as they are shown: a failed fit or metric counts as ``error_score``."""

    def __init__(self, evaluator: Evaluator, error_score: float) -> None:
        self._evaluator = evaluator
        self._error_score = error_score

    def by_fold(self, evaluation: Evaluation, metric: str) -> dict[int, float]:
        fits = self._evaluator.fits(evaluation.point, evaluation.budget)
        return {fold: fits[fold].scores.get(metric, self._error_score) for fold in sorted(fits)}

    def train_by_fold(self, evaluation: Evaluation, metric: str) -> dict[int, float]:
        fits = self._evaluator.fits(evaluation.point, evaluation.budget)
        return {fold: (fits[fold].train_scores or {}).get(metric, self._error_score) for fold in sorted(fits)}

    def mean(self, evaluation: Evaluation, metric: str) -> float:
        """For a finalist that left the race, the winner's mean less its lead on the folds that both ran.

        The plain mean of a few easy folds could be above the winner's mean of all of them.
        """
        evaluator = self._evaluator
        scores = self.by_fold(evaluation, metric)
        left_early = evaluation.budget == evaluator.top and len(scores) < evaluator.folds.n_splits
        if not (left_early and evaluator.is_sound(evaluation.point, evaluation.budget) and evaluator.leader):
            return float(np.mean(list(scores.values())))
        leader = sorted(evaluator.leader.items())
        best = {fold: fit.scores.get(metric, self._error_score) for fold, fit in leader}
        lead = float(np.mean([best[fold] - score for fold, score in scores.items()]))
        return float(np.mean(list(best.values()))) - (max(lead, 0.0) if metric == evaluator.metric else lead)


def cv_results(
    evaluations: Sequence[Evaluation], evaluator: Evaluator, scores: Scores, metrics: list[str]
) -> dict[str, Any]:
    fits = [list(evaluator.fits(e.point, e.budget).values()) for e in evaluations]
    params = [evaluator.params(e.point, e.budget) for e in evaluations]
    results: dict[str, Any] = {
        "bracket": np.array([e.bracket for e in evaluations]),
        "round": np.array([e.round for e in evaluations]),
        "resource": np.array([e.budget for e in evaluations]),
        "n_splits": np.array(list(map(len, fits))),
    }
    for name in ("fit_time", "score_time"):
        times = [[getattr(fit, name) for fit in row] for row in fits]
        results[f"mean_{name}"] = np.array(list(map(np.mean, times)))
        results[f"std_{name}"] = np.array(list(map(np.std, times)))
    for name in dict.fromkeys(name for row in params for name in row):
        results[f"param_{name}"] = _column(name, params)
    results["params"] = params
    sound = np.array([evaluator.is_sound(e.point, e.budget) for e in evaluations])
    n_splits = evaluator.folds.n_splits
    for metric in metrics:
        rows = [scores.by_fold(e, metric) for e in evaluations]
        results |= _score_columns(f"test_{metric}", rows, n_splits)
        with np.errstate(invalid="ignore"):
            means = np.array([scores.mean(e, metric) for e in evaluations])
        results[f"mean_test_{metric}"] = means
        results[f"rank_test_{metric}"] = _ranks(results, means, sound & np.isfinite(means))
        if evaluator.problem.scores_train:
            rows = [scores.train_by_fold(e, metric) for e in evaluations]
            results |= _score_columns(f"train_{metric}", rows, n_splits)
    return results


def brackets(plan: Plan, results: dict[str, Any], metric: str) -> list[dict[str, Any]]:
    summaries = []
    for number, bracket in enumerate(plan.brackets):
        last = np.flatnonzero((results["bracket"] == number) & (results["round"] == bracket.s))
        best = last[results[f"rank_test_{metric}"][last].argmin()]
        summaries.append(
            {
                "n_candidates": bracket.n_configs,
                "min_resource": bracket.min_budget,
                "best_score": float(results[f"mean_test_{metric}"][best]),
            }
        )
    return summaries


def report_failures(evaluator: Evaluator) -> None:
    """Warn if some fits failed, and raise if that leaves no winner."""
    fits = evaluator.all_fits()
    problems = Counter(filter(None, (_problem(fit, evaluator.metric) for fit in fits)))
    details = _details(problems)
    failed = problems.total()
    if not evaluator.leader:
        share = f"All the {failed} fits" if failed == len(fits) else f"{failed} of {len(fits)} fits"
        raise NoCandidate(
            f"{share} failed, and no candidate has a score on every fold at the full resource. "
            f"error_score='raise' shows the first error where it happens.\n{details}"
        )
    if failed:
        message = (
            f"{failed} fits failed out of a total of {len(fits)}; their candidates rank last.\n{details}"
        )
        warnings.warn(message, FitFailedWarning, stacklevel=3)
    scored = (fit for fit in fits if evaluator.metric in fit.scores)
    if unscored := Counter(filter(None, (fit.error or fit.train_error for fit in scored))):
        message = (
            f"Scoring failed for {unscored.total()} of {len(fits)} fits, in scores that the search does not "
            f"rank by; those are set to error_score.\n{_details(unscored)}"
        )
        warnings.warn(message, stacklevel=3)


def _problem(fit: Fit, metric: str) -> str | None:
    if metric not in fit.scores:
        return fit.error
    return None if np.isfinite(fit.scores[metric]) else f"a score of {fit.scores[metric]}"


def _details(problems: Counter[str]) -> str:
    return "\n".join(f"{count} with:\n{problem}" for problem, count in problems.most_common(5))


def _score_columns(name: str, rows: list[dict[int, float]], n_splits: int) -> dict[str, Any]:
    """A fold that was left out is NaN, and counts in neither the mean nor the deviation."""
    columns = {
        f"split{fold}_{name}": np.array([row.get(fold, np.nan) for row in rows]) for fold in range(n_splits)
    }
    with np.errstate(invalid="ignore"):
        columns[f"mean_{name}"] = np.array([np.mean(list(row.values())) for row in rows])
        columns[f"std_{name}"] = np.array([np.std(list(row.values())) for row in rows])
    return columns


def _column(name: str, params: list[dict[str, Any]]) -> Any:
    kinds = {type(row[name]) for row in params if name in row}
    dtype = kinds.pop() if kinds in ({int}, {float}, {bool}) else object
    column: Any = np.ma.MaskedArray(np.zeros(len(params), dtype), mask=True)
    for number, row in enumerate(params):
        if name in row:
            column.data[number] = row[name]
            column.mask[number] = False
    return column


def _ranks(results: dict[str, Any], means: NDArray[Any], sound: NDArray[Any]) -> NDArray[np.int32]:
    """By resource, then score, then folds run. Ties share a rank, and failures the last one."""
    keys = np.where(sound, [-results["resource"], -means, -results["n_splits"]], np.inf).T
    _, group, sizes = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    ranks: NDArray[np.int32] = (np.cumsum(sizes) - sizes + 1)[group.ravel()].astype(np.int32)
    return ranks


def best_index(results: dict[str, Any], refit: Any, metric: str) -> int:
    if not callable(refit):
        return int(results[_RANK + metric].argmin())
    picked = refit(results)
    # The classes and opening words are those of scikit-learn's searches.
    if not isinstance(picked, numbers.Integral):
        raise TypeError(f"best_index_ returned is not an integer: refit gave {brief(picked)}")
    index = int(picked)
    if not 0 <= index < len(results["params"]):
        raise IndexError(
            f"best_index_ index out of range: refit gave {index}, of {len(results['params'])} rows"
        )
    if doubt := _doubt(results, index, metric):
        warnings.warn(doubt, stacklevel=4)
    return index


def _doubt(results: dict[str, Any], index: int, metric: str) -> str | None:
    resource = results["resource"][index]
    top = results["resource"].max()
    if resource < top:
        return (
            f"refit picked row {index}, which was scored with a resource of only {resource} out of {top}; "
            "to compare like with like, pick among the rows with the highest 'resource'"
        )
    leads = [key.removeprefix(_RANK) for key in results if key.startswith(_RANK) and results[key][index] == 1]
    if leads and metric not in leads:
        return (
            f"refit picked the best finalist by {leads[0]!r}, but the finalists were chosen by {metric!r}; "
            f"to search for the best {leads[0]!r}, list it first in scoring"
        )
    return None
