"""``halve export``: a row for each evaluation."""

import csv
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

from .._model.evaluation import Evaluation
from .._model.result import Result, exported_metrics
from .._util.errors import HalveError
from .._util.text import dumps, printable

_FIELDS = (
    "trial_id",
    "bracket",
    "round",
    "budget",
    "reached",
    "score",
    "stderr",
    "feasible",
    "error",
    "started",
    "finished",
    "duration",
    "seed",
)
_MOST_METRICS = 1000
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


def evaluation_json(evaluation: Evaluation, metrics: dict[str, Any]) -> dict[str, Any]:
    fields = {name: getattr(evaluation, name) for name in _FIELDS}
    return fields | {"config": evaluation.labels, "metrics": metrics}


def writer_for(output: Path) -> Callable[[Result, TextIO], None]:
    writers = {".csv": _write_csv, ".json": _write_json}
    if output.suffix.lower() not in writers:
        raise HalveError(f"can't write {output}: the output must end in .csv or .json")
    return writers[output.suffix.lower()]


def _write_json(result: Result, file: TextIO) -> None:
    front = set(map(id, result.front)) if result.goal.has_front else None
    file.write("[")
    for number, (e, metrics) in enumerate(zip(result.evaluations, exported_metrics(result), strict=True)):
        row = evaluation_json(e, metrics)
        if front is not None:
            row["front"] = id(e) in front
        if e.reports:
            row["reports"] = [report._asdict() for report in e.reports]
        file.write((",\n" if number else "\n") + dumps(row))
    file.write("\n]\n")


def _write_csv(result: Result, file: TextIO) -> None:
    names = {name for evaluation in result.evaluations for name in evaluation.metrics}
    if len(names) > _MOST_METRICS:  # nearly all empty, and they would fill the memory
        raise HalveError(
            f"{len(names):,} metric names are over the CSV limit of {_MOST_METRICS:,}; export to .json"
        )
    columns = result.to_columns()
    writer = csv.writer(file)
    writer.writerow(map(_cell, columns))
    writer.writerows(zip(*(map(_cell, column) for column in columns.values()), strict=True))


def _cell(value: Any) -> Any:
    if value is None or type(value) in (float, bool) or (type(value) is int and value.bit_length() < 2000):
        return value
    text = value if isinstance(value, str) else dumps(value)
    text = _CONTROL.sub(lambda found: printable(found[0]), text)
    return f"'{text}" if _FORMULA.match(text) else text  # a spreadsheet would run it
