"""The scales on which objectives are traded against each other, and the values too poor to be of interest."""

import math
from collections.abc import Sequence
from statistics import fmean, median

TYPICAL = 12  # the first results, which show what the space is like before the search has narrowed it
_PATIENCE = 10  # results at the top budget, over which poor scores become of interest
_MARGIN = 0.1


def log_shift(typical: Sequence[float]) -> float:
    """What to add to a metric before its logarithm is taken, or 0 if it is not spread like time or size."""
    if min(typical) <= 0 or max(typical) > 1e300:
        return 0.0
    logs = list(map(math.log, typical))
    return _MARGIN * min(typical) if _lopsidedness(logs) < _lopsidedness(typical) else 0.0


def _lopsidedness(values: Sequence[float]) -> float:
    return abs(fmean(values) - median(values)) / ((max(values) - min(values)) or 1)


def rescaled(value: float, shift: float) -> float:
    return math.log(max(value, 0.0) + shift) if shift else min(max(value, -1e100), 1e100)


def maturity(n_finalists: int) -> float:
    """From 0, while a sweep can afford only the middle of the front, to 1."""
    return min(n_finalists / _PATIENCE, 1.0) ** 2


def poor_loss(typical: Sequence[float], on_front: Sequence[float], is_score: bool, n_finalists: int) -> float:
    """Beyond the front's worst. But until there are enough finalists, a score must beat the typical ones."""
    worst = max(on_front)
    whole = max(worst, median(typical))
    whole += _MARGIN * (whole - min(on_front)) or 1.0
    if not is_score:
        return max(whole, *typical)
    choosy = median(typical)
    return choosy + (whole - choosy) * maturity(n_finalists)
