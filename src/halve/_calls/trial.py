"""The trial, as an objective sees it."""

import functools
import os
import tempfile
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from .._model.evaluation import Outcome
from .._util.errors import DefinitionError

# Set for a command's script. The second asks it to speak up as soon as it imports halve.
TRIAL_VARIABLE = "HALVE_TRIAL"
LISTENING_VARIABLE = "HALVE_LISTENS"


class Folders(NamedTuple):
    """Where one attempt loads and saves."""

    save_dir: str  # not made yet
    save_mode: int = 0o777
    load_dir: Path | None = None
    previous_budget: int = 0
    previous: Outcome | None = None  # of a stepwise trial, at the state in `load_dir`
    log: Path | None = None  # for a command's output

    def made_save_dir(self) -> Path:
        folder = Path(self.save_dir)
        folder.mkdir(self.save_mode, parents=True, exist_ok=True)
        return folder


class Link:
    """From a trial to its sweep. This one leads nowhere."""

    resumes = False  # the objective has asked where to go on from
    is_seeded = False  # it has asked for the seed
    is_script = False  # the trial is a command's, in a process of its own
    is_first_rank = True  # in distributed training, the first process speaks for all

    def report(self, value: Any, step: int | None = None) -> None:
        pass

    def at_end(self, action: Callable[[], None]) -> None:
        """Do it once the objective has returned, unless the trial was stopped. The latest goes first."""

    def refuse(self, problem: str) -> NoReturn:
        """Abort the sweep, as every other trial would have the same problem."""
        raise DefinitionError(problem)

    @property
    def trial(self) -> Trial:
        raise NotImplementedError


class Trial:
    """Given to an objective that has a parameter named ``trial``, and by ``halve.current_trial()``.

    Attributes:
        id: fixed by the trial's place in the plan.
        max_budget: the plan's top budget, up to which a stepwise objective runs. None outside a sweep.
    """

    __slots__ = ("_folders", "_link", "_seed", "id", "max_budget")

    def __init__(self, id: int, seed: int, max_budget: Any, folders: Folders | None, link: Link) -> None:
        self.id = id
        self.max_budget: int = max_budget
        self._seed = seed
        self._folders = folders
        self._link = link

    @property
    def seed(self) -> int:
        """The same in each of the trial's rounds and on every run. It fits in 31 bits."""
        self._link.is_seeded = True
        return self._seed

    @property
    def previous_budget(self) -> int:
        """The budget reached before this call: 0 at first, or if the trial's state is lost."""
        self._link.resumes = True
        return 0 if self._folders is None else self._folders.previous_budget

    @property
    def load_dir(self) -> Path | None:
        """What the previous round saved, to read from. None if there is nothing."""
        self._link.resumes = True
        return None if self._folders is None else self._folders.load_dir

    @property
    def save_dir(self) -> Path:
        """An empty folder, made on first use. It counts only once this evaluation's result is recorded."""
        if self._folders is None:
            if self.max_budget is not None:
                raise DefinitionError("to use trial.save_dir, give the objective a parameter named trial")
            self._folders = Folders(tempfile.mkdtemp(prefix="halve-"))
        return self._folders.made_save_dir()

    def report(self, score: Any = None, step: int | None = None, **metrics: Any) -> None:
        """Report the score after a step, with any other metrics. Several objectives may all go by name.

        ``step`` is the budget reached, by default one more than before. At the end of a round, this waits
        until the trial is promoted. Call it from a plain function or a thread, and not on the event loop.

        Raises:
            Eliminated: the trial is to stop here. Let it pass, and save or clean up in a ``finally``.
        """
        if metrics and score is None:
            score = metrics
        elif metrics:
            score = {**score, **metrics} if isinstance(score, Mapping) else {"score": score, **metrics}
        self._link.report(score, step)

    def __reduce__(self) -> tuple[Any, ...]:
        self._link.resumes = self._link.is_seeded = True  # whatever the copy is asked goes unseen
        return Trial, (self.id, self._seed, self.max_budget, self._folders, _Copied())

    def __repr__(self) -> str:
        return f"Trial(id={self.id}, seed={self._seed}, max_budget={self.max_budget})"


class _Copied(Link):
    def report(self, value: Any, step: int | None = None) -> None:
        raise DefinitionError("a copy of a trial can't report; report from the objective's own process")


RUNNING: ContextVar[Link | None] = ContextVar("halve_running", default=None)


def current_trial() -> Trial:
    """The trial that is running: in an objective, or in the script of a ``Command``.

    Outside a sweep it is a trial whose ``report`` does nothing, so the same code runs on its own.
    A thread that you start yourself does not know its trial: hand the trial to it.
    """
    running = RUNNING.get()
    return _process_trial() if running is None else running.trial


@functools.cache
def _process_trial() -> Trial:
    if TRIAL_VARIABLE not in os.environ:
        return Trial(0, 0, None, None, Link())
    from .command.script import ScriptLink

    return ScriptLink(os.environ[TRIAL_VARIABLE]).trial
