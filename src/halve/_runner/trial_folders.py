"""The folders in which trials keep their state.

Every attempt saves to a folder of its own, and only a recorded result points to it. So a killed or
timed-out attempt can't spoil another's state. A folder is deleted only on confirmed results, and the one
that a failed promotion began from is kept for a mended objective.
"""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path

from .._calls.trial import Folders
from .._journal.disk import sync_path
from .._journal.state import log_path
from .._model.evaluation import Evaluation, Job, SavedState
from .._model.result import Result
from .._scheduling.failures import FailurePolicy
from .._util.threads import Thread
from ..events import EvaluationFinished, Event, TrialEliminated
from .recorder import Recorder

KEPT = 3  # the best trials that have finished their bracket, beside the front


class TrialFolders:
    """``durable`` says that a checkpoint refers to the folders. If not, only the winners' are left."""

    def __init__(
        self, recorder: Recorder, policy: FailurePolicy, sweep_id: str, durable: bool, has_output: bool
    ) -> None:
        core = recorder.core
        assert recorder.history.state_dir is not None
        self._root = recorder.history.state_dir
        self._prefix = f"{sweep_id}-"
        self._sweep_id = sweep_id
        self._durable = durable
        self._has_logs = durable and has_output
        self._recorder = recorder
        self._policy = policy
        self._goal = core.definition.goal
        self._thread = Thread("state")
        self._alive = {e.trial_id: e.state for e in core.contenders() if e.state}
        self._best = self._worth_keeping(list(filter(self._is_final_success, core.evaluations())))
        self._unneeded: list[SavedState] = []  # unless a resume voids the latest results
        self._last_succeeded = False
        # Voided results may be taken over again.
        self.spare = [e.state for e in recorder.history.spare]
        self._last_deletion = self._thread.submit(self._delete_all_but, self._needed())
        recorder.followers.append(self._listen)

    async def prepare(self, job: Job, previous: Evaluation | None) -> Folders:
        """Those of one attempt, going on from ``previous``."""
        reached = 0 if previous is None else previous.budget
        load_dir = None
        if previous is not None and previous.state is not None:
            load_dir = self._root / previous.state.folder
            if await self._thread.compute(_size, load_dir) != previous.state.size:
                reached = 0
                load_dir = None
        elif not self._last_deletion.done:
            await self._thread.compute(int)  # free the disk before filling it
        save_dir = os.path.join(
            self._root, f"{self._prefix}{job.trial_id}-{job.budget}-{secrets.token_hex(4)}"
        )
        mode = 0o777 if self._durable else 0o700  # the temporary folder is shared with other users
        log = log_path(self._root, self._sweep_id, job.trial_id) if self._has_logs else None
        return Folders(save_dir, mode, load_dir, reached, log=log)

    async def collect(self, folders: Folders, keep: bool) -> SavedState | None:
        """Make what an attempt saved durable, or delete it."""
        name = os.path.basename(folders.save_dir)
        if not keep or not os.path.isdir(folders.save_dir):
            self.discard(folders)
            # Having loaded state and saved none, it has nothing to go on from: that counts as lost state.
            return SavedState(name, 0) if keep and folders.load_dir else None
        with contextlib.closing(Thread("state sync")) as thread:  # so that a large state holds up no other
            size = await thread.compute(_size, self._root / name, self._durable)
        return SavedState(name, size or 0)

    def discard(self, folders: Folders) -> None:
        if os.path.isdir(folders.save_dir):
            self._delete(os.path.basename(folders.save_dir))

    def _listen(self, event: Event) -> None:
        if isinstance(event, EvaluationFinished):
            evaluation = event.evaluation
            self._last_succeeded = evaluation.score is not None
            before = self._alive.pop(evaluation.trial_id, None)
            if before != evaluation.state and (self._last_succeeded or not self._durable):
                self._give_up(before)
            if self._is_final_success(evaluation):
                rivals = [*self._best, evaluation]
                self._best = self._worth_keeping(rivals)
                for state in {e.state for e in rivals} - {e.state for e in self._best}:
                    self._give_up(state)
            elif evaluation.state is not None:
                self._alive[evaluation.trial_id] = evaluation.state
        elif isinstance(event, TrialEliminated):
            self._give_up(self._alive.pop(event.evaluation.trial_id, None))
        if self._unneeded and (not self._durable or (self._last_succeeded and self._is_settled())):
            while self._unneeded:
                self._delete(self._unneeded.pop().folder)

    async def close(self, result: Result) -> None:
        """Delete what cancelled attempts left behind."""
        if result.finished and self._is_settled():
            self._unneeded.clear()
            self.spare.clear()
        winners = result.front if self._goal.has_front else filter(None, [result.best])
        needed = [e.state for e in winners]
        if self._durable:
            needed += self._needed()
        with contextlib.closing(self._thread):
            await self._thread.compute(self._delete_all_but, needed)

    def _is_settled(self) -> bool:
        """Whether every failure so far would stand on a resume."""
        return not (self._recorder.provisional or self._policy.unproven.failures)

    def _needed(self) -> list[SavedState | None]:
        evaluations = self._recorder.core.evaluations()
        failed = {(e.trial_id, e.round - 1) for e in evaluations if e.score is None}
        mendable = [e for e in evaluations if (e.trial_id, e.round) in failed]
        return [
            *self._alive.values(),
            *(e.state for e in self._best + mendable),
            *self._unneeded,
            *self.spare,
        ]

    def _worth_keeping(self, finalists: list[Evaluation]) -> list[Evaluation]:
        front = self._goal.front(finalists) if self._goal.has_front else []
        return list({id(e): e for e in (*self._goal.ranked(finalists)[:KEPT], *front)}.values())

    def _is_final_success(self, evaluation: Evaluation) -> bool:
        return evaluation.score is not None and self._recorder.core.is_last_round(evaluation)

    def _give_up(self, state: SavedState | None) -> None:
        if state is not None:
            self._unneeded.append(state)

    def _delete(self, folder: str) -> None:
        self._last_deletion = self._thread.submit(shutil.rmtree, self._root / folder, True)

    def _delete_all_but(self, states: Iterable[SavedState | None]) -> None:
        needed = {state.folder for state in states if state}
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
