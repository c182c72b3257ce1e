"""A trial as every tracker sees it: its parameters, and its numbers by name and step."""

import hashlib
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from .._model.evaluation import Evaluation, Job, Report, without_addresses
from .._model.goal import Goal
from .._space.space import Point, Space
from .._util.literals import unwrapped
from .._util.text import dumps, value_text

type Parameters = dict[str, bool | int | float | str]
type Values = dict[tuple[str, int], float]


class Record(NamedTuple):
    parameters: Parameters
    values: Values
    error: str | None
    is_running: bool
    started: float
    updated: float

    @property
    def digest(self) -> str:
        """Of the parameters, which a store may not give back exactly."""
        return hashlib.sha256(ascii(self.parameters).encode()).hexdigest()[:16]


def record_of(latest: Job | Evaluation, steps: Iterable[Report], shown: Space, goal: Goal) -> Record:
    """``steps`` are those that were heard since its latest round began. ``shown`` has no secrets."""
    evaluations = list(_rounds(latest))
    done = latest if isinstance(latest, Evaluation) else None
    reports = list(next((e.reports for e in evaluations if e.reports), ()))
    if done is None or not done.reports:
        reports += steps
    values: Values = {}
    for step, score, metrics in reports:
        values |= _at(step, {**metrics, "score": score, goal.score_name: score})
    for evaluation in reversed(evaluations):
        values = _of_round(evaluation, goal) | values
    now = time.time()
    return Record(
        parameters_of(latest.point, shown),
        values,
        None if done is None or done.error is None else _encodable(done.error),
        done is None,
        evaluations[-1].started if evaluations else now,
        now if done is None else done.finished,
    )


def parameters_of(point: Point, shown: Space) -> Parameters:
    return {_encodable(name): _parameter(value) for name, value in shown.flat_labels(point).items()}


def _rounds(latest: Job | Evaluation) -> Iterator[Evaluation]:
    """The last comes first."""
    evaluation = latest if isinstance(latest, Evaluation) else latest.previous
    while evaluation is not None:
        yield evaluation
        evaluation = evaluation.previous


def _of_round(evaluation: Evaluation, goal: Goal) -> Values:
    if evaluation.score is None:
        return {}
    # A stepwise trial's `score` is its curve, and the score that the round went by need not be on that.
    ours = {"round_score" if evaluation.reports else "score": evaluation.score}
    if evaluation.stderr is not None:
        ours["stderr"] = evaluation.stderr
    if goal.bounds:
        ours["feasible"] = evaluation.feasible
    step = evaluation.reports[-1].step if evaluation.reports else evaluation.budget
    return _at(step, {"budget": evaluation.budget} | evaluation.metrics | ours)


def _at(step: int, metrics: Mapping[Any, Any], prefix: str = "") -> Values:
    """The numbers among the metrics. Those in a dict get dotted names."""
    values: Values = {}
    for name, value in metrics.items():
        if isinstance(value, Mapping):
            values |= _at(step, value, f"{prefix}{name}.")
        elif isinstance(value, float) or (isinstance(value, int) and abs(value) < 1e308):
            values[_encodable(f"{prefix}{name}"), step] = float(value)
    return values


def _parameter(value: Any) -> bool | int | float | str:
    value = unwrapped(value)
    if type(value) in (bool, int, float) and abs(value) < 2**53:
        return value  # type: ignore[no-any-return]
    if isinstance(value, str):
        return _encodable(value)
    is_plain = type(value) in (list, tuple, dict, int)
    return _encodable(without_addresses(dumps(value) if is_plain else value_text(value, 17)))


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
