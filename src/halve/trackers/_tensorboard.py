"""A sweep as TensorBoard's event files. No file is held open, so a sweep may have any number of trials."""

import contextlib
import glob
import io
import itertools
import textwrap
import time
from array import array
from collections.abc import Hashable
from pathlib import Path

from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.metadata import SESSION_START_INFO_TAG
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from .._model.result import Result
from .._util.text import printable_lines
from ._record import Record, Values
from ._store import SweepName, Tracked

_FILES = "events.out.tfevents.*.halve"
_ERROR = "error/text_summary"


class EventFiles:
    def __init__(self, root: Path, name: SweepName) -> None:
        # The checkpoint may have been renamed since the folder was made.
        self._folder = next(root.glob(f"*-{glob.escape(name.id)}"), root / str(name))
        self._files: dict[int, Path] = {}
        self.address: Hashable = self._folder.resolve()

    def open(self, result: Result) -> dict[int, Tracked]:
        self._files.clear()  # one may end in a torn record, which would hide whatever was added after it
        found: dict[int, Tracked] = {}
        for path in self._folder.glob(f"trial-*/{_FILES}"):
            if (number := path.parent.name.removeprefix("trial-")).isdecimal():
                _read(path, found.setdefault(int(number), Tracked()))
        return found

    def as_stored(self, values: Values) -> Values:
        return dict(zip(values, array("f", values.values()), strict=True))

    def write(self, trial_id: int, record: Record, tracked: Tracked, values: Values) -> None:
        events = []
        if tracked.config is None:
            summary = hparams_pb(record.parameters, f"{self._folder.name}/trial-{trial_id}", record.started)
            events.append(Event(wall_time=record.started, summary=summary))
        in_order = sorted(values, key=lambda key: key[1])
        for step, keys in itertools.groupby(in_order, lambda key: key[1]):
            scalars = [Summary.Value(tag=key[0], simple_value=values[key]) for key in keys]
            events.append(Event(wall_time=record.updated, step=step, summary=Summary(value=scalars)))
        if record.error is not None and not tracked.has_failed:
            block = textwrap.indent(printable_lines(record.error), "    ")  # or it would be read as Markdown
            events.append(Event(wall_time=record.updated, summary=text_pb(_ERROR, block)))
        if not events:
            return
        if trial_id not in self._files:
            folder = self._trial_folder(trial_id)
            folder.mkdir(parents=True, exist_ok=True)
            # TensorBoard reads a folder's files in the order of their names.
            self._files[trial_id] = folder / _FILES.replace("*", f"{time.time():.6f}.{record.digest}")
            events.insert(0, Event(wall_time=record.started, file_version="brain.Event:2"))
        _append(self._files[trial_id], events)

    def remove(self, trial_id: int) -> None:
        self._files.pop(trial_id, None)
        folder = self._trial_folder(trial_id)
        for path in folder.glob(_FILES):
            path.unlink()
        with contextlib.suppress(OSError):  # the user has put files there too
            folder.rmdir()

    def close(self, result: Result) -> None:
        pass

    def _trial_folder(self, trial_id: int) -> Path:
        return self._folder / f"trial-{trial_id}"


def _read(path: Path, tracked: Tracked) -> None:
    """The loader stops at a torn record."""
    for event in LegacyEventFileLoader(str(path)).Load():
        for value in event.summary.value:
            if value.HasField("simple_value"):
                tracked.values[value.tag, event.step] = value.simple_value
            elif value.tag == SESSION_START_INFO_TAG:
                tracked.config = path.name.split(".")[-2]
            elif value.tag == _ERROR:
                tracked.has_failed = True


def _append(path: Path, events: list[Event]) -> None:
    records = io.BytesIO()
    writer = RecordWriter(records)
    for event in events:
        writer.write(event.SerializeToString())
    with path.open("ab") as file:
        file.write(records.getvalue())
