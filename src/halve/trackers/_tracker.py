"""The trackers, as listeners: each run of a sweep gets a session, which writes to a store."""

import os
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from .._journal.reader import read_header
from .._util.errors import DefinitionError, brief
from ..events import Event, SweepStarted
from ._session import Session
from ._store import Store, SweepName


class _Tracker:
    def __init__(self, open_store: Callable[[SweepName], Store]) -> None:
        self._open_store = open_store
        self._run = threading.local()  # each run has its own thread, so sweeps can share a tracker

    def __call__(self, event: Event) -> None:
        if isinstance(event, SweepStarted):
            self._run.session = None
            self._run.session = Session(self._open_store(_name(event.checkpoint)), event.result)
        if (session := getattr(self._run, "session", None)) is not None:
            session.hear(event)


class TensorBoard(_Tracker):
    """A listener that writes each trial's curves and hyperparameters for ``tensorboard --logdir FOLDER``.

    Each sweep has a folder inside ``folder``, and each trial a folder inside that. A resume goes on in the
    same ones. Needs ``halve[tensorboard]``, but neither TensorFlow nor PyTorch.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        if not isinstance(folder, str | os.PathLike) or "://" in str(folder):
            raise DefinitionError("TensorBoard needs the path of a local folder")
        path = Path(folder).expanduser().absolute()  # the objective may change directory
        if not next(place for place in (path, *path.parents) if place.exists()).is_dir():
            raise DefinitionError(f"TensorBoard needs a folder, but a file is in the way of {brief(folder)}")
        with _needing("tensorboard"):
            from ._tensorboard import EventFiles
        super().__init__(partial(EventFiles, path))


class MLflow(_Tracker):
    """A listener that logs a sweep to MLflow as a parent run, with a child run for each trial.

    It uses the tracking URI and the experiment that MLflow has as the sweep starts, and leaves your active
    run alone. A resume goes on in the same runs. Needs ``halve[mlflow]``.
    """

    def __init__(self) -> None:
        with _needing("mlflow"):
            from ._mlflow import Runs
        super().__init__(Runs)


def _name(checkpoint: Path | None) -> SweepName:
    """A checkpoint keeps its id wherever it is moved. With none, each run is a new sweep."""
    if checkpoint is None:
        return SweepName("sweep", secrets.token_hex(4))
    return SweepName(checkpoint.stem, read_header(checkpoint).id)


@contextmanager
def _needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ImportError(f"this tracker needs `pip install 'halve[{extra}]'`: {error}") from error
