"""Which row of ``cv_results_`` is the winner: the one of rank 1, or the one that a ``refit`` function picks.

The function sees every row and has the last word. It is warned of a pick that the search did not test.
"""

import numbers
import warnings
from typing import Any

from .._values.checks import brief

_RANK = "rank_test_"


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
