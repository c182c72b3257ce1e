"""Makes a ``Sweep`` of a TOML or YAML file, in halve's own form or in W&B's. Nothing in a file is run."""

import re
import warnings
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from ..._calls.secrets import redact
from ..._model.result import Result
from ..._sweep import Sweep
from ..._util.errors import DefinitionError, HalveError
from . import own, wandb
from .document import Document
from .reading import Reading


def is_sweep_file(target: str) -> bool:
    """Also with a ``:NAME``, so that it is never run as Python."""
    return re.search(r"(?i)\.(toml|ya?ml)(:\w+)?$", target) is not None


class SweepFile:
    def __init__(self, target: str) -> None:
        self._path = Path(target).expanduser()
        self.name = self._path.stem
        self.target = str(self._path.absolute())  # for use from any folder

    @cached_property
    def reading(self) -> Reading:
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", RuntimeWarning)
                reading = self._read()
        except OSError as error:
            raise HalveError(f"can't read {self._path}: {error.strerror}") from None
        except HalveError as error:
            raise HalveError(redact(f"{self._path}: {error}")) from None
        for text in (str(warning.message) for warning in caught):
            reading.notes.append(text)
            warnings.filterwarnings("ignore", re.escape(text))  # the options make the sweep once more
        return reading

    def sweep(self) -> Sweep:
        return self.reading.sweep

    def run(self, adjust: Callable[[Sweep], Sweep]) -> Result:
        if self.reading.obstacle:
            raise DefinitionError(f"{self._path}: {self.reading.obstacle}")
        return adjust(self.sweep()).run_sync()

    def _read(self) -> Reading:
        document = Document(self._path)
        folder = self._path.absolute().parent
        # Not by any one key, which may be the one that is mistyped.
        n_own, n_wandb = (len(document.keys.intersection(form.KEYS)) for form in (own, wandb))
        return wandb.read(document, folder) if n_wandb > n_own else own.read(document, folder)
