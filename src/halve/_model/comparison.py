"""Means over examples, and whether two of them really differ."""

import math
import sys
from collections.abc import Mapping, Sequence

from attrs import frozen

from .._space.space import Point
from .evaluation import Evaluation

_HUGE = 1e290
_SCALE = 2.0**64


@frozen
class Comparison:
    """A paired t-test of two configs, on the ``n`` examples that both met.

    ``difference`` is the winner's mean less the runner-up's, and ``interval`` its 95% confidence interval.
    The two were picked on these examples, so a narrow win is somewhat less sure than ``p_value`` says.
    """

    winner: Evaluation
    runner_up: Evaluation
    n: int
    difference: float
    stderr: float
    interval: tuple[float, float]
    p_value: float

    def __str__(self) -> str:
        verdict = "is likely real" if self.p_value < 0.05 else "could be chance"
        return (
            f"Trial {self.winner.trial_id} differs from trial {self.runner_up.trial_id} by "
            f"{self.difference:+.3g} on {self.n:,} shared examples (95% interval {self.interval[0]:+.3g} to "
            f"{self.interval[1]:+.3g}, p = {self.p_value:.2g}): the difference {verdict}."
        )


def mean_and_stderr(values: Sequence[float]) -> tuple[float, float | None]:
    """Both are independent of the values' order. One value has no standard error."""
    n = len(values)
    if max(map(abs, values)) > _HUGE:  # their sum could overflow
        mean, stderr = mean_and_stderr([value / _SCALE for value in values])
        return mean * _SCALE, stderr and min(stderr * _SCALE, sys.float_info.max)
    mean = math.fsum(values) / n
    if n == 1:
        return mean, None
    return mean, math.hypot(*sorted(value - mean for value in values)) / math.sqrt(n * (n - 1))


def paired(
    winner: Evaluation, runner_up: Evaluation, scores: Mapping[Point, Mapping[int, float]]
) -> Comparison | None:
    from scipy.special import stdtr, stdtrit

    first = scores.get(winner.point, {})
    second = scores.get(runner_up.point, {})
    differences = [first[i] - second[i] for i in first if i in second and i < runner_up.budget]
    if not differences or not all(map(math.isfinite, differences)):
        return None
    difference, stderr = mean_and_stderr(differences)
    if stderr is None:
        return None
    n = len(differences)
    margin = stderr * float(stdtrit(n - 1, 0.975))
    p_value = 2 * float(stdtr(n - 1, -abs(difference) / stderr)) if stderr else 1.0
    if difference and not stderr:
        # With no spread the t-test would be certain of two lucky examples. The sign test is not.
        p_value = 0.5 ** (n - 1)
    return Comparison(
        winner, runner_up, n, difference, stderr, (difference - margin, difference + margin), p_value
    )
