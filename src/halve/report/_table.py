"""The data behind the page's table, its parallel coordinates and its exact copies of configs."""

import base64
import gzip
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._model.evaluation import Evaluation
from .._space.space import Node, Numeric, Point
from .._util.literals import python_text
from .._util.text import dumps, printable
from .._util.tracebacks import cause
from .._views.wording import shown
from ._frame import Array, Frame
from ._html import shortened
from ._scales import value_axis

_MOST_CELLS = 2_500_000
_MOST_BYTES = 7_000_000
_MOST_METRICS = 100
_MOST_AXES = 12
_LONGEST_TEXT = 2000


def packed(value: Any) -> str:
    """JSON, gzipped, in base64: small, and with no character that could end a script."""
    return base64.b64encode(gzip.compress(dumps(value).encode(), compresslevel=2, mtime=0)).decode()


def table_data(frame: Frame, importance: Mapping[str, float]) -> tuple[str, int]:
    """The packed rows, best first, and the number of them that fit."""
    order = frame.best_first
    varied = sorted((node.path for node, _ in frame.parameters), key=lambda path: -importance.get(path, 0))
    axes = varied[:_MOST_AXES]
    sample = np.concatenate([order[:200], order[200 :: len(order) // 300 + 1]])
    probe = _table(frame, sample, axes)
    rows = min(len(order), _MOST_CELLS // (len(probe["columns"]) + len(probe["parameters"])))
    if rows > 1000:  # an estimate, so that the full work is seldom done twice
        for parameter in probe["parameters"]:
            parameter.pop("options", None)  # which don't grow with the rows
        rows = min(rows, int(1.5 * _MOST_BYTES * len(sample) / len(packed(probe))))
    while len(data := packed(_table(frame, order[:rows], axes))) > _MOST_BYTES and rows:
        rows = int(rows * 0.9 * _MOST_BYTES / len(data))
    return data, rows


def _table(frame: Frame, rows: Array, axes: list[str]) -> dict[str, Any]:
    """A trial has a row for each round, so its config is held once and the rows point to it."""
    evaluations = [frame.result.evaluations[row] for row in rows.tolist()]
    points: dict[Point, int] = {}
    configs = [points.setdefault(e.point, len(points)) for e in evaluations]
    nodes = frame.result.space.nodes
    parameters = [
        _parameter(frame, position, node, [point[position] for point in points]) | {"axis": node.path in axes}
        for position, node in enumerate(nodes)
    ]
    columns = _fields(frame, rows, evaluations)
    taken = {"error", *(column["name"] for column in columns)}
    headings = {name: _free(name, "config.", taken) for name in dict.fromkeys(node.name for node in nodes)}
    for node, parameter in zip(nodes, parameters, strict=True):
        parameter["name"] = headings[node.name]
    columns.append({"name": "", "parameters": True})  # their place among the columns
    for name, values in _metrics(frame, evaluations).items():
        columns.append({"name": _free(name, "metrics.", taken), "metric": True, **_encoded(name, values)})
    causes = {error: error and cause(error) for error in {e.error for e in evaluations}}
    if any(causes.values()):
        columns.append({"name": "error", **_encoded("error", [causes[e.error] for e in evaluations])})
    return {
        "columns": columns,
        "parameters": parameters,
        "configs": configs,
        "causes": frame.failure_group[rows].tolist(),
    }


def _free(name: str, prefix: str, taken: set[str]) -> str:
    """A heading that no other column has, as in an export."""
    name = printable(name[:200])
    while name in taken:
        name = prefix + name
    taken.add(name)
    return name


def _fields(frame: Frame, rows: Array, evaluations: list[Evaluation]) -> list[dict[str, Any]]:
    """The columns before the parameters. The page knows those that it needs by their ``role``."""
    goal = frame.result.goal

    def column(name: str, values: list[Any], **more: Any) -> dict[str, Any]:
        return {"name": name, "role": name, **_encoded(name, values), **more}

    def flags(name: str, chosen: Array) -> dict[str, Any]:
        return {
            "name": name,
            "role": name,
            "values": chosen[rows].astype(int).tolist(),
            "texts": ["no", "yes"],
        }

    places = {"trial_id": frame.trial, "bracket": frame.bracket, "round": frame.round}
    columns = [{"name": name, "role": name, "values": own[rows].tolist()} for name, own in places.items()]
    columns.append(column("budget", [e.budget for e in evaluations]))
    if any(e.reached is not None for e in evaluations):
        columns.append(column("reached", [e.reached for e in evaluations]))
    taken = {*places, "budget", "reached", "stderr", "feasible", "front", "duration", "seed", "error"}
    for name, own in frame.values.items():
        heading = _free(_goal_heading(frame, name), "metrics.", taken)
        values = [e.score for e in evaluations] if name == goal.score_name else own[rows].tolist()
        columns.append(column(heading, values, role="goal", scale=_scale(frame, name)))
    if frame.result.example_scores:
        columns.append(column("stderr", [e.stderr for e in evaluations]))
    columns += [flags("feasible", frame.feasible)] if goal.bounds else []
    columns += [flags("front", frame.in_front)] if goal.has_front else []
    columns.append(column("duration", [float(f"{e.duration:.3g}") for e in evaluations]))
    return [*columns, column("seed", [e.seed for e in evaluations])]


def _goal_heading(frame: Frame, name: str) -> str:
    """A goal's cost is not what was paid for the row, which has a column too."""
    if name != "cost":
        return name
    return "cost_per_example" if frame.result.goal.per_example else "trial_cost"


def _scale(frame: Frame, name: str) -> dict[str, Any]:
    own = frame.values[name]
    kept = own[frame.in_front].tolist() + own[frame.best_first[:1]].tolist()
    axis = value_axis(frame, name, own[frame.ok], kept) if frame.ok.any() else {}
    return {"log": "type" in axis, "range": axis.get("range"), "maximized": frame.is_maximized(name)}


def _metrics(frame: Frame, evaluations: list[Evaluation]) -> dict[str, list[Any]]:
    """The commonest. One named after an example or a step would make a column for nearly every row."""
    metrics = [e.metrics for e in evaluations]
    counts = Counter(name for own in metrics for name in own)
    kept = {name for name, _ in counts.most_common(_MOST_METRICS)} - set(frame.values)
    columns = {name: [own.get(name) for own in metrics] for name in counts if name in kept}
    return columns | ({"cost": [frame.costs[e.slot] for e in evaluations]} if frame.result.cost else {})


def _parameter(frame: Frame, position: int, node: Node, coordinates: Sequence[Any]) -> dict[str, Any]:
    """Its coordinates are packed doubles, or whole numbers, which index its ``options`` if it has any."""
    parameter: dict[str, Any] = {"keys": node.keys, "path": printable(node.path[-200:])}
    used = set(coordinates) - {None}
    if isinstance(node, Numeric) and _fit_doubles(used, int if node.integer else float):
        parameter |= {"integer": node.integer, "log": node.log}
    else:
        listed = sorted(used)
        if isinstance(node, Numeric):
            texts = zip(listed, map(python_text, listed), strict=True)
            options = [{"name": t, "python": t, "json": t, "number": float(value)} for value, t in texts]
        else:
            names = frame.option_names[position]
            options = [{"name": names[index], **frame.options.copy(position, index)} for index in listed]
        parameter["options"] = options
        coordinates = list(map({value: place for place, value in enumerate(listed)}.get, coordinates))
    if parameter.get("integer", True):
        return parameter | {"coordinates": coordinates}
    return parameter | {"doubles": base64.b64encode(np.array(coordinates, "<f8").tobytes()).decode()}


def _fit_doubles(values: set[Any], kind: type) -> bool:
    return set(map(type, values)) <= {kind} and (kind is float or max(map(abs, values), default=0) <= 2**53)


def _encoded(name: str, values: list[Any]) -> dict[str, Any]:
    """Numbers as they are, and anything else as positions in a list of distinct texts."""
    if all(type(v) is float or v is None or (type(v) is int and abs(v) < 2**53) for v in values):
        return {"values": [_rounded(value) if type(value) is float else value for value in values]}
    texts: dict[str, int] = {}
    places: dict[int, int | None] = {id(None): None}  # equal texts are often one object, and may be very long
    for value in values:
        if id(value) not in places:
            places[id(value)] = texts.setdefault(shortened(shown(name, value), _LONGEST_TEXT), len(texts))
    return {"values": [places[id(value)] for value in values], "texts": list(texts)}


def _rounded(value: float) -> float | None:
    return float(f"{value:.6g}") if abs(value) < 1.79e308 else None
