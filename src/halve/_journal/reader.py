"""Reads a checkpoint. It changes nothing, imports no user code and runs none."""

import contextlib
import io
import json
import os
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NoReturn

import msgspec

from .._model.result import Result
from .._space.space import Space
from .._util.errors import CheckpointError, brief
from .header import FORMAT, OPENING, Header
from .lock import is_locked
from .records import MAX_LINE, decoder
from .state import JournalState
from .stored_space import read_space

# What a line of the right syntax but the wrong content can set off.
_DAMAGE = (ValueError, TypeError, LookupError, OverflowError, RecursionError, msgspec.MsgspecError)


def load(path: str | os.PathLike[str]) -> Result:
    """The result of a checkpoint, finished or live. Labels and names stand in for objects."""
    path = locate(path)
    past = read(path)
    if past is None:
        raise _no_sweep(path)
    running = past.stop is None and is_locked(path)
    if past.stop is None and not running and path.stat().st_size != past.size:
        past = read(path) or past  # its writer finished while we read
    return past.to_result(running)


def read_header(path: Path) -> Header:
    with _opened(path) as lines:
        if (header := _header(path, _first_line(lines))) is None:
            raise _no_sweep(path)
        return header


def _no_sweep(path: Path) -> CheckpointError:
    return CheckpointError(f"{path} {'holds no sweep yet' if path.exists() else 'does not exist'}")


def locate(path: str | os.PathLike[str]) -> Path:
    """One name for the file, whatever links lead to it and wherever the objective changes directory."""
    try:
        found = os.path.realpath(os.path.expanduser(os.fsdecode(path)))
    except TypeError, ValueError:
        raise CheckpointError(f"a checkpoint must be a path, not {brief(path)}") from None
    if os.path.exists(found) and not os.path.isfile(found):
        raise CheckpointError(f"{path} is not a file")
    return Path(found)


def read(path: Path, live: Space | None = None) -> JournalState | None:
    """None if the file is missing, or was cut before the end of its header.

    The evaluations get the ``live`` space, with its objects. The caller checks that it is the same one.
    """
    with _opened(path) as lines:
        return _read(path, lines, live)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[_Lines]:
    """A file that is missing has no lines."""
    try:
        with path.open("rb") if path.exists() else io.BytesIO() as file:
            yield _Lines(path, file)
    except OSError as error:
        raise CheckpointError(f"can't read {path}: {error.strerror}") from error


class _Lines:
    """The lines that are not blank. ``number`` and ``end`` tell of the latest."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path = path
        self._file = file
        self.number = self.end = 0

    def __iter__(self) -> Iterator[bytes]:
        while line := self._file.readline(MAX_LINE + 1):
            self.number += 1
            self.end += len(line)
            if len(line) > MAX_LINE:
                raise CheckpointError(
                    f"{self._path}: line {self.number} is over the limit of {MAX_LINE >> 20} MiB"
                )
            if line[-1] != 10 and b"\r" in line.strip():
                raise CheckpointError(f"{self._path} is not a halve checkpoint: its lines end in CR, not LF")
            if not line.isspace():
                yield line
            if line[-1] != 10:
                return  # what a live writer adds now is the rest of this line, not a new one


def _read(path: Path, lines: _Lines, live: Space | None) -> JournalState | None:
    rest = iter(lines)
    header = _header(path, _first_line(rest))
    if header is None:
        return None
    try:
        space = read_space(header.space)
        past = JournalState(path, header, space, live)
        decode = decoder(space).decode
        past.length = lines.end
        for line in rest:
            try:
                record = decode(line)
            except msgspec.DecodeError, UnicodeDecodeError:
                number = lines.number
                if _is_torn(line) and next(rest, None) is None:
                    break
                lines.number = number
                raise
            past.apply(record)
            past.length = lines.end
    except _DAMAGE as error:
        raise CheckpointError(f"{path}: line {lines.number} is damaged: {error}") from None
    past.size = lines.end
    return past


def _first_line(lines: Iterable[bytes]) -> bytes:
    return next(filter(None, (line.removeprefix(BOM_UTF8).lstrip() for line in lines)), b"")


def _is_torn(line: bytes) -> bool:
    """A kill or a full disk leaves the start of an object, and a power cut may leave zeros."""
    if line[0] not in b"{\0" or (line.endswith(b"\n") and line.rstrip().endswith(b"}")):
        return False
    try:
        json.JSONDecoder().raw_decode(line.decode(errors="replace"))
    except ValueError:
        return True
    except RecursionError:
        pass
    return False  # it holds a whole object, which must not be cut off


def _header(path: Path, line: bytes) -> Header | None:
    is_ours = line.startswith(OPENING)
    try:
        fields = json.loads(line.decode(), parse_constant=_refuse)
    except (ValueError, RecursionError) as error:
        if OPENING.startswith(line) or (is_ours and line[-1] != 10 and _is_torn(line)):
            return None
        if is_ours:
            raise CheckpointError(f"{path}: line 1 is damaged: {error}") from None
        fields = None
    if not isinstance(fields, dict) or fields.get("halve") != "checkpoint":
        raise CheckpointError(
            f"{path} is not a halve checkpoint, which is JSON Lines in UTF-8 with our header"
        )
    if (found := fields.get("format")) not in range(1, FORMAT + 1):
        advice = "is newer: upgrade halve" if isinstance(found, int) and found > FORMAT else "is unknown"
        raise CheckpointError(
            f"{path}: this halve reads formats up to {FORMAT}, and format {brief(found)} {advice}"
        )
    try:
        return msgspec.convert(fields, Header)
    except _DAMAGE as error:
        raise CheckpointError(f"{path}: line 1 is damaged: {error}") from None


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def is_shuffled_by_index(path: Path) -> bool:
    with contextlib.suppress(CheckpointError):
        return read_header(path).shuffle == "index"
    return False
