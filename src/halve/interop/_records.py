"""Reads a table that has a row for each evaluation."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from attrs import evolve

from .._calls.secrets import redact, redact_metrics
from .._model.evaluation import Outcome, Report, read_returned
from .._model.goal import Directions, Goal
from .._model.result import Result
from .._space.space import Space
from .._util.errors import DefinitionError, brief, finite_number, whole_number
from .._util.literals import MAX_NESTING, identity, unwrapped
from ._imported import Run, imported_result, inferred_space, read_budget
from ._rows import Row, rows_of

Keys = tuple[str, ...]  # of a parameter, with its groups

_FIELDS = {"trial_id", "budget", "score", "error", "started", "finished", "config", "metrics"}
# In any other table, these may well be parameters.
_ALWAYS_EXPORTED = {"bracket", "round", "duration", "seed"}
_EXPORTED = _ALWAYS_EXPORTED | {"reached", "stderr", "feasible", "front", "reports"}

_QUOTED_FORMULA = re.compile(r"^'(?=\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r])")


def from_records(rows: Any, *, direction: Directions) -> Result:
    """A table with a row for each evaluation as a ``Result``, for warm starts and reports.

    Args:
        rows: dicts, a dict of columns, or a pandas or polars frame. ``score`` is the only column that is
            needed, and a row without one is a failure. ``trial_id``, ``budget``, ``error``, ``started`` and
            ``finished`` are read if they are there. A column whose name starts with ``metrics.`` is a metric,
            and any other is a parameter. What ``Result.to_columns`` and ``halve export`` write is read too.
        direction: ``"maximize"`` or ``"minimize"``, or a dict of them by the names of the objectives'
            columns. The first then takes the place of ``score``.

    Raises:
        DefinitionError: the table can't be read. The message names the row, counting from 0.
    """
    goal = Goal.of(direction)
    table = rows_of(rows)
    if not table:
        raise DefinitionError("there are no rows")
    reader = _Reader(table, goal)
    runs = []
    for number, row in enumerate(table):
        try:
            runs.append(reader.run(row))
        except DefinitionError as error:
            raise DefinitionError(f"row {number}: {error}") from None
    if not reader.groups:
        raise DefinitionError(f"no column is a parameter: the rows have only {brief(list(table[0]))}")
    nodes = inferred_space(reader.configs.values()).nodes
    space = Space(tuple(evolve(node, group=reader.groups[node.name]) for node in nodes))
    return imported_result(runs, reader.configs, space, goal, finished=True)


class _Reader:
    def __init__(self, table: Sequence[Row], goal: Goal) -> None:
        self.configs: dict[int, dict[str, Any]] = {}  # flat, by trial id
        self.groups: dict[str, Keys] = {}  # by the parameter's dotted name
        self._goal = goal
        self._columns = dict.fromkeys(name for row in table for name in row)
        self._is_exported = self._columns.keys() >= _ALWAYS_EXPORTED | {"trial_id", "budget", "score"}
        self._fields = _FIELDS | _EXPORTED if self._is_exported else _FIELDS
        self._metrics = self._metric_columns(table)
        self._keeps_ids = all(type(row.get("trial_id")) is int and row["trial_id"] >= 0 for row in table)
        self._trial_ids: dict[Hashable, int] = {}
        self._repeats = Counter[Hashable]()
        self._taken: set[tuple[int, float]] = set()
        has_score = goal.score_name in self._columns or f"metrics.{goal.score_name}" in self._columns
        if not (has_score or "score" in self._columns or (goal.objectives and "metrics" in self._columns)):
            raise DefinitionError(
                f"no column is named {goal.score_name!r}; there are {brief(list(self._columns))}. "
                "To name the score's column, give a direction such as {'loss': 'minimize'}"
            )

    def _metric_columns(self, table: Sequence[Row]) -> set[str]:
        """An export has its metrics last, and unmarked. Only a metric can change in the course of a trial."""
        names = [name for name in self._columns if name not in self._fields]
        metrics = {name for name in names if name in dict(self._goal.objectives)}
        metrics |= {name for name in names if name.startswith("metrics.")}
        if not self._is_exported:
            return metrics
        first_rows: dict[Hashable, Row] = {}
        for row in table:
            first = first_rows.setdefault(identity(row.get("trial_id")), row)
            metrics.update(name for name in names if identity(row.get(name)) != identity(first.get(name)))
        return set(names[min(map(names.index, metrics), default=len(names)) :])

    def run(self, row: Row) -> Run:
        cells = {name: cell for name, cell in row.items() if cell is not None}
        fields = {name: cell for name, cell in cells.items() if name in self._fields}
        config = _dict(fields, "config")
        metrics = _dict(fields, "metrics")
        for name, cell in cells.items():
            if self._is_exported and isinstance(cell, str):
                cell = _QUOTED_FORMULA.sub("", cell)
            if name in self._metrics:
                metrics[name.removeprefix("metrics.")] = cell
            elif name not in fields:
                is_renamed = not self._is_exported or name.removeprefix("config.") in self._columns
                config[name.removeprefix("config.") if is_renamed else name] = cell
        if "budget" in self._columns and "budget" not in fields:
            raise DefinitionError("it has no budget, though the table has that column")
        budget = read_budget(fields.get("budget", 1))
        outcome = self._outcome(fields, redact_metrics(metrics))
        times = [_time(name, fields[name]) for name in ("started", "finished") if name in fields] or [0.0]
        return Run(
            self._trial_id(fields.get("trial_id"), config, budget),
            budget,
            outcome,
            times[0],
            times[-1],
            whole_number("bracket", fields.get("bracket", 0), 0),
            finite_number("stderr", fields["stderr"]) if "stderr" in fields else None,
            whole_number("reached", fields["reached"], 0) if "reached" in fields else None,
            _reports(fields.get("reports", ())),
            violation=float(outcome.score is not None and fields.get("feasible") is False),
        )

    def _outcome(self, fields: Row, metrics: dict[str, Any]) -> Outcome:
        goal = self._goal
        score = metrics.get(goal.score_name, fields.get("score")) if goal.objectives else fields.get("score")
        if score is None or fields.get("error"):
            return Outcome(None, metrics or None, redact(str(fields.get("error") or "it has no score")))
        try:
            outcome = read_returned(score)
        except DefinitionError:
            raise DefinitionError(f"{goal.score_name!r} must be a number, not {brief(score)}") from None
        if goal.score_name != "score":
            metrics[goal.score_name] = score
        outcome = outcome._replace(metrics=metrics or None)
        for name in goal.metric_names:
            if name in self._columns and name not in metrics:
                return Outcome(None, outcome.metrics, f"it has no {name}")
        return outcome if outcome.score is None else goal.checked(outcome)

    def _trial_id(self, given: Any, config: Mapping[str, Any], budget: float) -> int:
        """Without an id, a config's rows at different budgets are one trial, and a repeat is another."""
        flat = {}
        for keys, value in _flattened(config, ()):
            flat[name := ".".join(keys)] = value
            self.groups.setdefault(name, keys[:-1])
        content = _content(flat)
        key: Hashable = identity(given)
        if given is None:
            self._repeats[content, budget] += 1
            key = content, self._repeats[content, budget]
        trial_id: int = given if self._keeps_ids else self._trial_ids.setdefault(key, len(self._trial_ids))
        if _content(self.configs.setdefault(trial_id, flat)) != content:
            raise DefinitionError(
                f"trial {brief(given)} has other parameters in an earlier row. "
                "If a column is a metric, start its name with 'metrics.'"
            )
        if (trial_id, budget) in self._taken:
            raise DefinitionError(f"trial {brief(given)} already has a row at the budget {budget}")
        self._taken.add((trial_id, budget))
        return trial_id


def _content(flat: Mapping[str, Any]) -> Hashable:
    return frozenset((name, identity(value)) for name, value in flat.items())


def _flattened(config: Mapping[Any, Any], group: Keys) -> Iterator[tuple[Keys, Any]]:
    for key, value in config.items():
        if isinstance(value, Mapping) and value and len(group) < MAX_NESTING:
            yield from _flattened(value, (*group, str(key)))
        else:
            yield (*group, str(key)), unwrapped(value)


def _dict(fields: Row, name: str) -> dict[str, Any]:
    if not isinstance(cell := fields.get(name, {}), Mapping):
        raise DefinitionError(
            f"{name!r} must be a dict, not a {type(cell).__name__}. Name a parameter 'config.{name}'"
        )
    return dict(cell)


def _time(name: str, cell: Any) -> float:
    if isinstance(cell, str):
        try:
            cell = datetime.fromisoformat(cell)
        except ValueError:
            raise DefinitionError(f"{name} must be a Unix time or an ISO date, not {brief(cell)}") from None
    return cell.timestamp() if isinstance(cell, datetime) else finite_number(name, cell)


def _reports(cell: Any) -> tuple[Report, ...]:
    try:
        return tuple(
            Report(int(step["step"]), math.nan if step["score"] is None else step["score"], step["metrics"])
            for step in cell
        )
    except TypeError, KeyError, ValueError:
        raise DefinitionError("reports must be dicts with a step, a score and metrics") from None
