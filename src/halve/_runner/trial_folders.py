"""The folders in which trials keep their state.

Every attempt saves to a folder of its own, and only a recorded result points to it. So a killed or
timed-out attempt can't spoil another's state. A folder is deleted only on confirmed results.
"""

import contextlib
import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from .._calls.trial import Trial
from .._journal.disk import sync_path
from .._scheduling.core import Core
from .._values.evaluation import Evaluation, Job, SavedState
from .._values.result import Result, ranking
from ..events import EvaluationFinished, Event, TrialEliminated
from ..executors._thread import Errand, Thread

KEPT = 3  # the best trials that have finished their bracket

_PATIENCE = 0.02


class TrialFolders:
    """``durable`` says that a checkpoint refers to the folders. If not, only the winner's is left.

    ``is_settled`` tells whether every failure so far would stand on a resume.
    """

    def __init__(
        self,
        root: Path,
        sweep_id: str,
        durable: bool,
        core: Core,
        spare: Iterable[Evaluation],
        is_settled: Callable[[], bool],
    ) -> None:
        self._root = root
        self._prefix = f"{sweep_id}-"
        self._durable = durable
        self._is_settled = is_settled
        self._definition = core.definition
        self._rank = ranking(core.definition.direction)
        self._thread = Thread("state")
        self._alive = {e.trial_id: e.state for e in core.contenders() if e.state}
        self._best = sorted(filter(self._is_final_success, core.evaluations()), key=self._rank)[:KEPT]
        self._unneeded: list[SavedState] = []  # unless a resume voids the latest results
        self._last_succeeded = False
        self.spare = [e.state for e in spare]  # of voided results, which may be taken over again
        self._last_deletion = self._delete_all_but(self._needed())

    async def prepare(self, job: Job, previous: Evaluation | None) -> Trial:
        """The trial as one attempt sees it, going on from ``previous``."""
        reached, load_dir = 0 if previous is None else previous.budget, None
        if previous is not None and previous.state is not None:
            load_dir = self._root / previous.state.folder
            if await self._thread.submit(_size, load_dir).result(_PATIENCE) != previous.state.size:
                reached, load_dir = 0, None
        elif not self._last_deletion.done:
            await self._thread.submit(int).result(_PATIENCE)  # free the disk before filling it
        digest = hashlib.shake_128(b"trial %d %d" % (self._definition.seed, job.trial_id)).digest(4)
        save_dir = os.path.join(
            self._root, f"{self._prefix}{job.trial_id}-{job.budget}-{secrets.token_hex(4)}"
        )
        mode = 0o777 if self._durable else 0o700  # the temporary folder is shared with other users
        return Trial(job.trial_id, int.from_bytes(digest) >> 1, reached, load_dir, save_dir, mode)

    async def collect(self, trial: Trial, keep: bool) -> SavedState | None:
        """Make what an attempt saved durable, or delete it."""
        name = os.path.basename(trial.unmade_save_dir)
        if not keep or not os.path.isdir(trial.unmade_save_dir):
            self.discard(trial)
            # Having loaded state and saved none, it has nothing to go on from: that counts as lost state.
            return SavedState(name, 0) if keep and trial.load_dir else None
        with contextlib.closing(Thread("state sync")) as thread:  # so that a large state holds up no other
            size = await thread.submit(_size, self._root / name, self._durable).result(_PATIENCE)
        return SavedState(name, size or 0)

    def discard(self, trial: Trial) -> None:
        if os.path.isdir(trial.unmade_save_dir):
            self._delete(os.path.basename(trial.unmade_save_dir))

    def listen(self, event: Event) -> None:
        if isinstance(event, EvaluationFinished):
            evaluation = event.evaluation
            self._last_succeeded = evaluation.score is not None
            self._give_up(self._alive.pop(evaluation.trial_id, None))
            if self._is_final_success(evaluation):
                self._best = sorted([*self._best, evaluation], key=self._rank)
                if len(self._best) > KEPT:
                    self._give_up(self._best.pop().state)
            elif evaluation.state is not None:
                self._alive[evaluation.trial_id] = evaluation.state
        elif isinstance(event, TrialEliminated):
            self._give_up(self._alive.pop(event.evaluation.trial_id, None))
        if self._unneeded and (not self._durable or (self._last_succeeded and self._is_settled())):
            while self._unneeded:
                self._delete(self._unneeded.pop().folder)

    def close(self, result: Result) -> Errand[None]:
        """Delete what cancelled attempts left behind."""
        if result.finished and self._is_settled():
            self._unneeded.clear()
            self.spare.clear()
        needed = [None if result.best is None else result.best.state]
        if self._durable:
            needed += self._needed()
        last = self._delete_all_but(needed)
        self._thread.close()
        return last

    def _needed(self) -> list[SavedState | None]:
        return [*self._alive.values(), *(e.state for e in self._best), *self._unneeded, *self.spare]

    def _is_final_success(self, evaluation: Evaluation) -> bool:
        is_final = evaluation.round == self._definition.plan.brackets[evaluation.bracket].s
        return is_final and evaluation.score is not None

    def _give_up(self, state: SavedState | None) -> None:
        if state is not None:
            self._unneeded.append(state)

    def _delete(self, folder: str) -> None:
        self._last_deletion = self._thread.submit(shutil.rmtree, self._root / folder, True)

    def _delete_all_but(self, needed: Iterable[SavedState | None]) -> Errand[None]:
        return self._thread.submit(self._sweep_up, {state.folder for state in needed if state})

    def _sweep_up(self, needed: set[str]) -> None:
        with contextlib.suppress(OSError):
            for name in os.listdir(self._root):
                if name.startswith(self._prefix) and name not in needed:
                    shutil.rmtree(self._root / name, ignore_errors=True)
            self._root.rmdir()  # if it is empty


def _size(folder: Path, sync: bool = False) -> int | None:
    """The bytes in a folder, or None if it can't be read."""
    try:
        paths = list(folder.rglob("*"))
        for path in (*paths, folder, folder.parent) if sync else ():
            if path.is_file() or path.is_dir():  # opening a pipe would block
                sync_path(path)
        return sum(path.stat().st_size for path in paths if path.is_file()) if folder.is_dir() else None
    except OSError:
        return None
