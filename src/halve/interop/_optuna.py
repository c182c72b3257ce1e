"""Reads an Optuna study.

Scores are only ever compared at one budget. So the steps at which trials were pruned become rounds, and every
trial has an evaluation in each round that it got to: a pruned trial then ranks among those that beat it.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

from .._calls.secrets import redact_metrics
from .._model.evaluation import Outcome, Report, read_returned
from .._model.goal import Goal
from .._model.result import Result
from .._space.space import Node, Numeric, Space
from .._util.errors import DefinitionError
from ._imported import Run, choice_of, imported_result, inferred_node, values_seen

_MOST_ROUNDS = 8  # below the top budget


def from_optuna(study: Any) -> Result:
    """An ``optuna.Study`` as a ``Result``, for warm starts and reports.

    Intermediate values become curves, and steps become budgets, counted from 1. Complete trials are at the
    top budget, pruned ones end below it, and failed ones are failures. Unfinished trials are left out.
    Several objectives go by ``study.metric_names``, or else are ``values_0``, ``values_1`` and so on.
    """
    if not (hasattr(study, "get_trials") and hasattr(study, "directions")):
        raise DefinitionError(
            f"from_optuna takes a Study, such as optuna.load_study(...), not a {type(study).__name__}"
        )
    everything = study.get_trials(deepcopy=False)
    ended = [trial for trial in everything if trial.state.is_finished()]
    goal = _goal(study)
    shift = int(any(0 in trial.intermediate_values for trial in ended))
    trials = [_Trial(trial, goal, shift) for trial in ended]
    budgets = _budgets(trials, goal)
    return imported_result(
        (run for trial in trials for run in trial.runs(budgets)),
        {trial.number: trial.params for trial in ended},
        _space(ended),
        goal,
        finished=not any(trial.state.name == "RUNNING" for trial in everything),
    )


def _goal(study: Any) -> Goal:
    ways = [direction.name.lower() for direction in study.directions]
    if len(ways) == 1:
        return Goal.of(ways[0])
    names = study.metric_names or [f"values_{index}" for index in range(len(ways))]
    return Goal.of(dict(zip(names, ways, strict=True)))


class _Trial:
    def __init__(self, trial: Any, goal: Goal, shift: int) -> None:
        self._trial = trial
        self._goal = goal
        self.state: str = trial.state.name
        # An intermediate value is one number, which can't be ranked by several objectives.
        reported = {} if goal.has_front else trial.intermediate_values
        self.reports = tuple(
            Report(step + shift, float(score) if math.isfinite(score) else math.nan, {})
            for step, score in sorted(reported.items())
        )
        self.last_step = self.reports[-1].step if self.reports else 0
        self.value: float | None = trial.values[0] if self.state == "COMPLETE" else None
        listed = dict(enumerate(trial.system_attrs.get("constraints") or ()))  # in older versions
        self._constraints: dict[Any, float] = getattr(trial, "constraints", listed)
        excesses = self._constraints.values()
        self.violation = sum((math.inf if math.isnan(each) else max(each, 0.0) for each in excesses), 0.0)

    def runs(self, budgets: Sequence[int]) -> Iterator[Run]:
        passed = [budget for budget in budgets if self.reports and self.reports[0].step <= budget]
        passed = passed[: bisect_right(passed, self.last_step)]
        if self.state == "COMPLETE":
            last = budgets[-1]
        elif self.state == "PRUNED" and passed:
            last = passed[-1]
        else:
            last = budgets[min(bisect_right(budgets, self.last_step), len(budgets) - 1)]
        start = 0
        for budget in passed:
            reports = self._up_to(budget)
            if budget < last and math.isfinite(score := reports[-1].score):
                times = self._time(start), self._time(budget)
                yield Run(self._trial.number, budget, Outcome(score), *times, reports=reports)
                start = budget
        yield Run(
            self._trial.number,
            last,
            self._outcome(last if passed else None),
            self._time(start),
            self._trial.datetime_complete.timestamp(),
            reached=self.last_step if self.state == "COMPLETE" and 0 < self.last_step < last else None,
            reports=self.reports,
            violation=self.violation,
        )

    def _outcome(self, budget: int | None) -> Outcome:
        metrics = redact_metrics(dict(self._trial.user_attrs))
        metrics |= {f"constraint_{name}": value for name, value in self._constraints.items()}
        if self.state == "COMPLETE":
            metrics |= dict(zip(dict(self._goal.objectives), self._trial.values, strict=False))
            outcome = read_returned(self.value)._replace(metrics=metrics or None)
            return outcome if outcome.score is None else self._goal.checked(outcome)
        if self.state == "PRUNED" and budget is not None:
            return read_returned(self._up_to(budget)[-1].score)._replace(metrics=metrics or None)
        why = "was pruned before it had a score" if self.state == "PRUNED" else "failed"
        return Outcome(None, metrics or None, f"the trial {why} in Optuna")

    def _up_to(self, budget: int) -> tuple[Report, ...]:
        return self.reports[: bisect_right(self.reports, budget, key=attrgetter("step"))]

    def _time(self, step: int) -> float:
        """Optuna keeps no time for a step, so all are taken to last equally long."""
        end: float = self._trial.datetime_complete.timestamp()
        start: float = (self._trial.datetime_start or self._trial.datetime_complete).timestamp()
        return start + (end - start) * step / (self.last_step or 1)


def _budgets(trials: Sequence[_Trial], goal: Goal) -> list[int]:
    top = max([1, *(trial.last_step for trial in trials)])
    pruned = [trial for trial in trials if trial.state == "PRUNED" and trial.reports]
    losses = [goal.loss(trial.value) for trial in trials if trial.value is not None and not trial.violation]
    # One that was pruned at the very last step must not take the win from the study's best trial.
    if losses and any(t.last_step == top and goal.loss(t.reports[-1].score) <= min(losses) for t in pruned):
        top += 1
    steps = sorted({trial.last_step for trial in pruned} - {top})
    if len(steps) <= _MOST_ROUNDS:
        return [*steps, top]
    ratio = (top / steps[0]) ** (1 / _MOST_ROUNDS)
    kept = steps[:1]
    for step in steps:
        if step >= kept[-1] * ratio:
            kept.append(step)
    return [*kept, top]


def _space(trials: Sequence[Any]) -> Space:
    """It is flat: a conditional parameter is simply absent from some configs."""
    distributions = values_seen(trial.distributions for trial in trials)
    values = values_seen(trial.params for trial in trials)
    return Space(tuple(_node(name, distributions[name], values[name]) for name in values))


def _node(name: str, distributions: list[Any], values: list[Any]) -> Node:
    """A range may differ from trial to trial, and an enqueued value may lie outside it."""
    first = distributions[0]
    if any(type(other) is not type(first) for other in distributions):
        return inferred_node(name, values)
    if hasattr(first, "choices"):
        return choice_of(name, [*(option for each in distributions for option in each.choices), *values])
    low = min(*(each.low for each in distributions), *values)
    high = max(*(each.high for each in distributions), *values)
    if low == high:
        return choice_of(name, [low])
    integer = all(type(value) is int for value in (first.low, *values))
    is_as_given = all(each == first for each in distributions) and (low, high) == (first.low, first.high)
    return Numeric(
        name=name,
        path=name,
        low=low,
        high=high,
        integer=integer,
        log=low > 0 and all(each.log for each in distributions),
        step=first.step if is_as_given and not (integer and first.step == 1) else None,
    )
