"""``halve export``: a row for each evaluation, or for each call on an example."""

import csv
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from .._model.evaluation import Evaluation
from .._model.examples import ExampleResult
from .._model.result import Result, exported_metrics, free_name
from .._space.secret_options import concealed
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
_EXAMPLE_FIELDS = ("trial_id", "index", "score", "error")
_MOST_METRICS = 1000
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


def evaluation_json(evaluation: Evaluation, metrics: dict[str, Any]) -> dict[str, Any]:
    fields = {name: getattr(evaluation, name) for name in _FIELDS}
    return fields | {"config": evaluation.labels, "metrics": metrics}


def writer_for(output: Path, by_example: bool) -> Callable[[Result, TextIO], int]:
    """It gives the number of rows that it wrote."""
    writers = {".csv": (_write_csv, _write_examples_csv), ".json": (_write_json, _write_examples_json)}
    if output.suffix.lower() not in writers:
        raise HalveError(f"can't write {output}: the output must end in .csv or .json")
    return writers[output.suffix.lower()][by_example]


def _write_json(result: Result, file: TextIO) -> int:
    front = set(map(id, result.front)) if result.goal.has_front else None

    def row(e: Evaluation, metrics: dict[str, Any]) -> dict[str, Any]:
        fields = evaluation_json(e, metrics)
        if front is not None:
            fields["front"] = id(e) in front
        if e.reports:
            fields["reports"] = [report._asdict() for report in e.reports]
        return fields

    return _write_list(map(row, result.evaluations, exported_metrics(result), strict=True), file)


def _write_csv(result: Result, file: TextIO) -> int:
    _check_metrics({name for evaluation in result.evaluations for name in evaluation.metrics})
    columns = result.to_columns()
    return _write_table(columns, zip(*columns.values(), strict=True), file)


def _write_examples_json(result: Result, file: TextIO) -> int:
    def row(e: Evaluation, call: ExampleResult) -> dict[str, Any]:
        fields = dict(zip(_EXAMPLE_FIELDS, (e.trial_id, call.index, call.score, call.error), strict=True))
        return fields | {"config": e.labels, "metrics": call.metrics}

    return _write_list((row(e, call) for e in _furthest(result) for call in result.examples(e)), file)


def _write_examples_csv(result: Result, file: TextIO) -> int:
    furthest = _furthest(result)
    shown = concealed(result.space)
    parameters = dict.fromkeys(node.name for node in shown.nodes)
    metrics = dict.fromkeys(name for e in furthest for call in result.examples(e) for name in call.metrics)
    _check_metrics(metrics)
    header = dict.fromkeys(_EXAMPLE_FIELDS)
    for prefix, names in (("config.", parameters), ("metrics.", metrics)):
        for name in names:
            header[free_name(name, prefix, header)] = None

    def rows(e: Evaluation) -> Iterator[list[Any]]:
        config = list(map(shown.flat_labels(e.point).get, parameters))
        for call in result.examples(e):
            yield [e.trial_id, call.index, call.score, call.error, *config, *map(call.metrics.get, metrics)]

    return _write_table(header, chain.from_iterable(map(rows, furthest)), file)


def _furthest(result: Result) -> list[Evaluation]:
    """Each config's evaluation with the most examples, best first."""
    if result.calls is None:
        raise HalveError("--examples needs a sweep of halve.over_examples(...)")
    by_budget = sorted(result.evaluations, key=lambda e: e.budget)
    furthest = {e.point: e for e in (*result.leaderboard(len(by_budget)), *by_budget)}
    return list(furthest.values())


def _check_metrics(names: Collection[str]) -> None:
    if len(names) > _MOST_METRICS:  # nearly all empty, and they would fill the memory
        raise HalveError(
            f"{len(names):,} metric names are over the CSV limit of {_MOST_METRICS:,}; export to .json"
        )


def _write_list(rows: Iterable[dict[str, Any]], file: TextIO) -> int:
    count = 0
    file.write("[")
    for row in rows:
        file.write((",\n" if count else "\n") + dumps(row))
        count += 1
    file.write("\n]\n")
    return count


def _write_table(header: Iterable[str], rows: Iterable[Iterable[Any]], file: TextIO) -> int:
    count = 0
    writer = csv.writer(file)
    writer.writerow(map(_cell, header))
    for row in rows:
        writer.writerow(map(_cell, row))
        count += 1
    return count


def _cell(value: Any) -> Any:
    if value is None or type(value) in (float, bool) or (type(value) is int and value.bit_length() < 2000):
        return value
    text = value if isinstance(value, str) else dumps(value)
    text = _CONTROL.sub(lambda found: printable(found[0]), text)
    return f"'{text}" if _FORMULA.match(text) else text  # a spreadsheet would run it
