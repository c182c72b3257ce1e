"""A table in any of its usual forms, as a list of dicts in which None is an empty cell."""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sized
from typing import Any

from .._util.errors import DefinitionError, brief
from .._util.literals import unwrapped

type Row = dict[str, Any]

_WORDS = {"": None, "True": True, "False": False}


def rows_of(table: Any) -> list[Row]:
    """If every cell is text, it is a CSV file as ``csv.DictReader`` gives it, and its numbers are read."""
    rows = [_row(number, row) for number, row in enumerate(_listed(table))]
    if all(isinstance(cell, str | None) for row in rows for cell in row.values()):
        rows = [{name: _parsed(cell or "") for name, cell in row.items()} for row in rows]
    # pandas marks a gap with NaN, and so makes floats of a column of ints that has one.
    for name in {name for row in rows for name, cell in row.items() if _is_gap(cell)}:
        cells = [None if _is_gap(row.get(name)) else row.get(name) for row in rows]
        is_whole = all(cell is None or (type(cell) is float and cell.is_integer()) for cell in cells)
        for row, cell in zip(rows, cells, strict=True):
            row[name] = int(cell) if is_whole and cell is not None else cell
    return rows


def _listed(table: Any) -> Iterable[Any]:
    if hasattr(table, "to_dicts"):  # polars
        return list(table.to_dicts())
    if hasattr(table, "to_dict") and hasattr(table, "columns"):  # pandas
        if len(set(table.columns)) < len(table.columns):
            raise DefinitionError("two of the columns have the same name")
        named = [name for name in table.index.names if name is not None and name not in table.columns]
        table = table.reset_index(named) if named else table  # as after `groupby`
        table = table.drop(columns="Unnamed: 0", errors="ignore")  # a saved row number
        return list(table.to_dict("records"))
    if isinstance(table, Mapping):
        columns = list(table.values())
        is_columns = all(isinstance(each, Sized) and not isinstance(each, str | Mapping) for each in columns)
        if not is_columns or len(set(map(len, columns))) > 1:
            raise DefinitionError("a dict of columns must hold lists, all of one length")
        return (dict(zip(table, cells, strict=True)) for cells in zip(*columns, strict=True))
    if isinstance(table, str | bytes | os.PathLike) or not isinstance(table, Iterable):
        raise DefinitionError(
            f"rows must be a list of dicts, a dict of columns or a data frame, not a {type(table).__name__}. "
            "Read a file with csv.DictReader, json.load or pandas, and a checkpoint with halve.load"
        )
    return table


def _row(number: int, row: Any) -> Row:
    if not isinstance(row, Mapping):
        raise DefinitionError(f"row {number} must be a dict, not a {type(row).__name__}")
    if unnamed := [name for name in row if not isinstance(name, str)]:
        raise DefinitionError(f"row {number}: a column's name must be a string, not {brief(unnamed[0])}")
    # A spreadsheet may start a file with a byte order mark.
    return {name.removeprefix("\ufeff"): unwrapped(cell) for name, cell in row.items()}


def _is_gap(cell: Any) -> bool:
    return cell != cell if isinstance(cell, float) else type(cell).__name__ in ("NAType", "NaTType")


def _parsed(text: str) -> Any:
    for kind in (int, float) if "_" not in text else ():
        with contextlib.suppress(ValueError):
            return kind(text)
    return _WORDS.get(text, text)
