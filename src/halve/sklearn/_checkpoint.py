"""Which files a search is journaled to, and the ``version`` that tells it from other searches.

The files of release 0.1.0 are found by its digests, and are then given today's name and version.
"""

import glob
import os
import types
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from attrs import frozen
from msgspec.structs import replace

from .._journal import disk, lock
from .._journal.header import Header
from .._journal.reader import locate, read
from .._model.plan import Plan
from .._source.arguments import ArgumentReader
from .._source.reader import read_source
from .._space.space import Point
from .._util.errors import CheckpointError
from . import _format_1
from ._evaluator import Evaluator
from ._format_1 import parts_of
from ._metrics import SINGLE

_OLD_DIGEST = "?" * 8  # today's are longer


@frozen(eq=False)
class Checkpoint:
    """``target`` is a file, or a folder that holds a file for each search."""

    target: Path
    is_folder: bool
    evaluator: Evaluator
    plan: Plan
    seed: int

    @classmethod
    def open(cls, given: str | os.PathLike[str], evaluator: Evaluator, plan: Plan, seed: int) -> Checkpoint:
        target = Path(os.path.expanduser(given)).absolute()
        is_folder = os.path.isdir(target) or os.fspath(given).endswith(("/", os.sep))
        checkpoint = cls(target, is_folder, evaluator, plan, seed)
        checkpoint._take_over_old_files()
        return checkpoint

    @cached_property
    def version(self) -> str:
        return self._version(fingerprint)

    @cached_property
    def path(self) -> Path:
        return self._path(fingerprint, self.version)

    def finals(self, points: list[Point]) -> Path:
        """The file of the race between these finalists."""

        def named(digest: Callable[[Any], str], version: str) -> Path:
            return _finals(self.path, digest((version, self.seed, self.evaluator.top, points)))

        if _old_finals(self.path) and (old := named(_format_1.fingerprint, self._old_version)).exists():
            return old
        return named(fingerprint, self.version)

    def explain(self, error: CheckpointError) -> None:
        """If the file is another search's, say what differs."""
        header = _header(self.path)
        if header is None or header.version == self.version:
            return
        changed = [part.partition("=")[0] for part in self.version.split() if part not in str(header.version)]
        if header.format > 1:  # the user has set no version, so the sweep's words about it would mislead
            what = f"What changed, in value or in the source of your own code: {', '.join(changed)}"
            error.args = (f"{self.path} belongs to another sweep. {what}.",)
        if "scoring" in changed and self.evaluator.metric != SINGLE:
            error.add_note(f"It now ranks by {self.evaluator.metric!r}: refit's metric, or else the first.")
        error.add_note("To keep a file for each search, as nested cross-validation needs, give a folder.")

    @cached_property
    def _old_version(self) -> str:
        return self._version(_format_1.fingerprint)

    def _version(self, digest: Callable[[Any], str]) -> str:
        """In parts, so that a refusal shows which one changed."""
        evaluator = self.evaluator
        problem = evaluator.problem
        folds = evaluator.folds
        arguments = sorted(problem.fit_params.items()), sorted(problem.score_params.items())
        parts = {
            "data": (problem.X, problem.y, *arguments),
            "folds": (folds.splits, folds.racing, folds.n_screening(at_top=True)),
            "estimator": (evaluator.estimator, evaluator.resource, evaluator.space.contents),
            "scoring": (problem.scorer, evaluator.metric),
        }
        return " ".join(f"{name}={digest(part)[:8]}" for name, part in parts.items())

    def _path(self, digest: Callable[[Any], str], version: str) -> Path:
        if not self.is_folder:
            return self.target
        definition = version, self.plan.brackets, self.evaluator.space.outline, self.seed
        return self.target / f"{digest(definition)}.jsonl"

    def _take_over_old_files(self) -> None:
        if self.is_folder and not any(self.target.glob(f"{_OLD_DIGEST}.jsonl")):
            return
        old = self._path(_format_1.fingerprint, self._old_version) if self.is_folder else self.target
        header = _header(old)
        if header is None or header.format > 1 or header.version != self._old_version:
            return
        # The main file goes last, so that what a kill leaves undone is done by the next run.
        for finals in _old_finals(old):
            self._take_over(finals, _finals(self.path, finals.name.rpartition("-")[2]))
        self._take_over(old, self.path)

    def _take_over(self, old: Path, new: Path) -> None:
        with lock.acquire(locate(old)):
            header = _header(old)
            if header is None:
                return
            try:
                records = (
                    old.read_bytes().partition(b"{")[2].partition(b"\n")[2]
                )  # blank lines may come first
                lines = [replace(header, version=self.version).line(), records]
                with disk.drafted(locate(new), lines, old.stat()) as draft:
                    disk.replace(draft, locate(new))
                if old != new:
                    old.unlink()
            except OSError as error:
                raise CheckpointError(f"can't write {new}: {error.strerror}") from error


def _finals(path: Path, digest: str) -> Path:
    return path.with_name(f"{path.name}.finals-{digest}")


def _old_finals(path: Path) -> list[Path]:
    return list(path.parent.glob(f"{glob.escape(path.name)}.finals-{_OLD_DIGEST}"))


def _header(path: Path) -> Header | None:
    """None also for a damaged file, which the sweep will report."""
    try:
        past = read(locate(path))
    except CheckpointError:
        return None
    return past.header if past else None


def fingerprint(value: Any) -> str:
    reader = _InputReader()
    arrays: list[Any] = []
    contents = reader.digest(value)
    source = read_source((("the search", code) for code in list(reader.code)), arrays)
    return reader.digest([contents, source.digest(), arrays])


class _InputReader(ArgumentReader):
    def _parts(self, value: Any) -> Any:
        if type(value) is dict:  # its order would be that of the functions in it, whose source is read
            value = {key: value[key] for key in sorted(value, key=self.read)}
        is_code = isinstance(value, type | types.FunctionType | types.MethodType)
        return (not is_code and list(parts_of(value))) or super()._parts(value)
