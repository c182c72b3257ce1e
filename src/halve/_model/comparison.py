"""Scores over examples or repeats, their standard errors, and whether two of them really differ.

An example that was called several times, as in a confirmation, still counts as one.
"""

import contextlib
import math
import random
import statistics
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from attrs import frozen

from .evaluation import Evaluation, Outcome, read_returned
from .examples import Aggregate, ExampleResult

RESAMPLES = 200

_HUGE = 1e290
_SCALE = 2.0**64


@frozen
class Comparison:
    """A paired t-test of two configs, on the ``n`` examples that both met, or the repeats of a confirmation.

    ``difference`` is the winner's score less the runner-up's, and ``interval`` its 95% confidence interval.
    ``leader`` is the one that did better on those. In a sweep that was stopped, it may be the runner-up.
    Unless they were confirmed, the two were picked on these examples, so a narrow win is somewhat less sure
    than ``p_value`` says.
    """

    winner: Evaluation
    runner_up: Evaluation
    n: int
    difference: float
    stderr: float
    interval: tuple[float, float]
    p_value: float
    leader: Evaluation
    unit: str

    def __str__(self) -> str:
        verdict = "is likely real" if self.p_value < 0.05 else "could be chance"
        other = self.runner_up if self.leader is self.winner else self.winner
        low, high = self.interval if self.difference >= 0 else (-self.interval[1], -self.interval[0])
        standing = f"leads trial {other.trial_id} by {abs(self.difference):.3g}"
        standing = standing if self.difference else f"is level with trial {other.trial_id}"
        return (
            f"Trial {self.leader.trial_id} {standing} on {self.n:,} shared {self.unit} "
            f"(95% interval {low:+.3g} to {high:+.3g}, p = {self.p_value:.2g}): the difference {verdict}."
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


def mean_metrics(outcomes: Iterable[Outcome]) -> dict[str, Any]:
    """The sum of the costs, and the mean of each other number over the calls that report it."""
    columns: dict[str, list[float]] = {}
    for outcome in outcomes:
        for name, value in (outcome.metrics or {}).items():
            if type(value) in (float, int, bool) and abs(value) < _HUGE:
                columns.setdefault(name, []).append(value)
    return {name: math.fsum(xs) / (1 if name == "cost" else len(xs)) for name, xs in columns.items()}


def by_example(rows: Sequence[ExampleResult]) -> list[list[ExampleResult]]:
    groups: dict[int, list[ExampleResult]] = {}
    for number, row in enumerate(rows):
        groups.setdefault(number if row.index is None else row.index, []).append(row)
    return list(groups.values())


def example_means(rows: Sequence[ExampleResult]) -> list[float]:
    return [mean_and_stderr([row.score for row in group])[0] for group in by_example(rows)]


def aggregated(aggregate: Aggregate, *samples: Sequence[ExampleResult]) -> Callable[[Iterable[int]], float]:
    """From some examples' numbers to their aggregate, or with two configs' rows, to the difference."""
    grouped = list(map(by_example, samples))

    def statistic(chosen: Iterable[int]) -> float:
        numbers = list(chosen)
        scores = (
            read_returned(aggregate([row for number in numbers for row in groups[number]])).score
            for groups in grouped
        )
        first, *others = (math.nan if score is None else score for score in scores)
        return first - sum(others)

    return statistic


def bootstrap_stderr(statistic: Callable[[Iterable[int]], float], n: int, n_resamples: int) -> float | None:
    """A resample on which it is undefined, as F1 is without positives, is left out."""
    rng = random.Random(n)
    values = []
    with warnings.catch_warnings(action="ignore"):
        for _ in range(n_resamples if n > 1 else 0):
            with contextlib.suppress(Exception):
                values.append(statistic(rng.choices(range(n), k=n)))
    finite = [value for value in values if abs(value) < _HUGE]
    return statistics.stdev(finite) if len(finite) > 1 else None


def t_test(n: int, difference: float, stderr: float) -> tuple[tuple[float, float], float]:
    """The 95% interval, and the p-value."""
    from scipy.special import stdtr, stdtrit

    margin = stderr * float(stdtrit(n - 1, 0.975))
    p_value = 2 * float(stdtr(n - 1, -abs(difference) / stderr)) if stderr else 1.0
    if difference and not stderr:
        # With no spread the t-test would be certain of two lucky examples. The sign test is not.
        p_value = 0.5 ** (n - 1)
    return (difference - margin, difference + margin), p_value


def paired_means(first: Sequence[float], second: Sequence[float]) -> tuple[int, float, float | None]:
    """The number of pairs, the mean difference and its standard error."""
    differences = [one - other for one, other in zip(first, second, strict=True)]
    if not differences or not all(map(math.isfinite, differences)):
        return 0, math.nan, None
    return len(differences), *mean_and_stderr(differences)


def paired_aggregates(
    aggregate: Aggregate, first: Sequence[ExampleResult], second: Sequence[ExampleResult]
) -> tuple[int, float, float | None]:
    n = len(by_example(first))
    statistic = aggregated(aggregate, first, second)
    difference = math.nan
    with contextlib.suppress(Exception):  # they may share too few examples for it
        difference = statistic(range(n))
    return n, difference, bootstrap_stderr(statistic, n, RESAMPLES) if math.isfinite(difference) else None
