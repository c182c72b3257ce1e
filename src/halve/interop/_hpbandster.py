"""Reads the folder that HpBandSter's ``json_result_logger`` writes."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from .._model.evaluation import Outcome, read_returned
from .._model.goal import Goal
from .._model.result import Result
from .._util.errors import CheckpointError, brief, finite_number
from .._util.literals import NotLiteral, to_json
from ._imported import Run, imported_result, inferred_space, read_budget

ConfigId = tuple[int, int, int]  # the iteration, the stage at which the config entered, and its place there


class _Run(NamedTuple):
    id: ConfigId
    budget: Any  # an int, or a float if it is not whole
    outcome: Outcome
    started: float
    finished: float


def read_hpbandster(folder: str | os.PathLike[str]) -> Result:
    """The log in ``folder``, finished or not, as a ``Result`` that minimises.

    Crashes and losses that aren't finite are failures. A last line that was cut short is skipped;
    any other damage is a ``CheckpointError`` that names the line.
    """
    folder = Path(folder)
    # Results first: in a live log, each then has its config.
    logged, results_torn = _records(folder / "results.json", _run)
    listed, configs_torn = _records(folder / "configs.json", _config)
    configs: dict[ConfigId, dict[str, Any]] = {}
    for key, config in listed:
        if (earlier := configs.setdefault(key, config)) is not config and earlier != config:
            raise CheckpointError(f"{folder / 'configs.json'} has two configs with the id {list(key)}")
    runs = {(run.id, run.budget): run for run in logged}  # as in HpBandSter, a repeat replaces the first
    run_ids = {key for key, _ in runs}
    if unknown := run_ids - configs.keys():
        raise CheckpointError(f"{folder / 'configs.json'} lacks {list(min(unknown))}, which has a result")
    finished = bool(runs) and len(run_ids) == len(configs) and not (results_torn or configs_torn)
    return _result(configs, list(runs.values()), finished)


def _result(configs: dict[ConfigId, dict[str, Any]], runs: list[_Run], finished: bool) -> Result:
    numbers = {key: number for number, key in enumerate(sorted(configs))}
    return imported_result(
        (Run(numbers[run.id], *run[1:], bracket=run.id[0]) for run in runs),
        {numbers[key]: config for key, config in configs.items()},
        inferred_space(configs.values()),
        Goal("minimize"),
        finished,
    )


def _records[Record](path: Path, parse: Callable[[Any], Record]) -> tuple[list[Record], bool]:
    """The file's records, and whether its last line was torn."""
    try:
        # A machine that loses power may leave zeros where the end of the file was to be.
        lines = path.read_text(encoding="utf-8-sig").rstrip("\0").split("\n")
    except UnicodeDecodeError:
        raise CheckpointError(f"can't read {path}: it must be saved as UTF-8") from None
    except OSError as error:
        raise CheckpointError(
            f"can't read {path}: {error.strerror}. Give the folder that holds configs.json and results.json"
        ) from None
    filled = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    records = []
    for number, line in filled:
        try:
            records.append(parse(json.loads(line)))
        except (ValueError, RecursionError, NotLiteral) as error:
            if number == filled[-1][0] and isinstance(error, json.JSONDecodeError) and _is_cut_short(error):
                return records, True
            raise CheckpointError(
                f"{path}, line {number}, is not an HpBandSter record: {_why(error)}"
            ) from None
    return records, False


def _is_cut_short(error: json.JSONDecodeError) -> bool:
    """Whether the line is the start of a record, and not a whole one with a mistake in it."""
    is_closed = error.msg == "Extra data" or error.doc[error.pos :].rstrip().endswith("]")
    return error.doc[:2] in ("[", "[[") and (error.msg.startswith("Unterminated") or not is_closed)


def _why(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"each line must be one JSON array ({error.msg}, column {error.colno})"
    return str(error)


def _config(record: Any) -> tuple[ConfigId, dict[str, Any]]:
    match record:
        case [[int(a), int(b), int(c)], dict(config), *info] if len(info) <= 1:
            to_json(config)  # refuses values too deep to compare
            return (a, b, c), config
    raise ValueError(f"expected [id, config, info], not {brief(record)}")


def _run(record: Any) -> _Run:
    match record:
        case [
            [int(a), int(b), int(c)],
            budget,
            {"finished": end, **times},
            None | {"loss": _} as result,
            error,
        ]:
            start = times.get("started", times.get("submitted", end))
            span = finite_number("the start time", start), finite_number("the finish time", end)
            return _Run((a, b, c), read_budget(budget), _outcome(result, error), *span)
    raise ValueError(f"expected [id, budget, timestamps, result, exception], not {brief(record)}")


def _outcome(result: dict[str, Any] | None, error: Any) -> Outcome:
    if result is None:
        return Outcome(None, None, str(error or "the run crashed"))
    info = result.get("info")
    loss = result["loss"]
    metrics = info if isinstance(info, dict) or info is None else {"info": info}
    if loss is None:
        return Outcome(None, metrics, str(error or "the run gave no loss"))
    if type(loss) not in (int, float):
        raise ValueError(f"the loss must be a number, not {brief(loss)}")
    return read_returned(loss)._replace(metrics=metrics or None)
