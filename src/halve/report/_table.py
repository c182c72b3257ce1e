"""The data behind the page's sortable table."""

import base64
import gzip
import math
from collections import Counter
from typing import Any

from attrs import evolve

from .._util.text import dumps, printable, printable_lines
from .._util.tracebacks import cause
from .._views.wording import shown
from ._frame import Frame

_MOST_CELLS = 2_500_000
_MOST_BYTES = 7_000_000
_MOST_METRICS = 100
_LONGEST_TEXT = 500


def packed(value: Any) -> str:
    """JSON, gzipped, in base64: small, and with no character that could end a script."""
    return base64.b64encode(gzip.compress(dumps(value).encode(), compresslevel=2, mtime=0)).decode()


def table_data(frame: Frame) -> tuple[str, int]:
    """The packed columns, best first, and the number of rows that fit."""
    evaluations = [frame.result.evaluations[row] for row in frame.best_first.tolist()]
    probe = _columns(frame, evaluations[:200] + evaluations[200 :: len(evaluations) // 300 + 1])
    rows = min(len(evaluations), _MOST_CELLS // len(probe))
    if rows > 1000:  # an estimate, so that the full work is seldom done twice
        rows = min(rows, int(1.3 * _MOST_BYTES * len(probe[0]["values"]) / len(packed(probe))))
    while len(data := packed(_columns(frame, evaluations[:rows]))) > _MOST_BYTES:
        rows = int(rows * 0.9 * _MOST_BYTES / len(data))
    return data, rows


def _columns(frame: Frame, evaluations: list[Any]) -> list[dict[str, Any]]:
    paid = {e.slot: frame.costs[e.slot] for e in evaluations}
    part = tuple(_with_few_metrics(evaluations))
    columns = evolve(frame.result, evaluations=part, paid=paid, cost=math.fsum(paid.values())).to_columns()
    del columns["started"], columns["finished"]
    causes = {error: error and cause(error) for error in set(columns["error"])}
    errors = list(map(causes.__getitem__, columns.pop("error")))
    columns["duration"] = [float(f"{seconds:.3g}") for seconds in columns["duration"]]
    if any(errors):
        columns["error"] = errors
    return [{"name": printable(name[:200]), **_encoded(name, values)} for name, values in columns.items()]


def _with_few_metrics(evaluations: list[Any]) -> list[Any]:
    """A metric named after an example or a step would otherwise make a column for nearly every row."""
    names = Counter(name for e in evaluations for name in e.metrics)
    if len(names) <= _MOST_METRICS:
        return evaluations
    kept = {name for name, _ in names.most_common(_MOST_METRICS)}
    return [evolve(e, metrics={k: v for k, v in e.metrics.items() if k in kept}) for e in evaluations]


def _encoded(name: str, values: list[Any]) -> dict[str, Any]:
    """Numbers as they are, and anything else as positions in a list of distinct texts."""
    if all(value is None or (type(value) in (int, float) and abs(value) < 2**53) for value in values):
        return {"values": [float(f"{value:.6g}") if type(value) is float else value for value in values]}
    texts: dict[str, int] = {}
    places: dict[int, int | None] = {id(None): None}  # options are shared objects, and may be very long
    for value in values:
        if id(value) not in places:
            text = shown(name, value)
            text = printable_lines(text[:_LONGEST_TEXT]) + "…" * (len(text) > _LONGEST_TEXT)
            places[id(value)] = texts.setdefault(text, len(texts))
    return {"values": [places[id(value)] for value in values], "texts": list(texts)}
