"""From ``Sweep``'s ``executor`` argument to an executor."""

from typing import Any

from .._calls.task import Task
from .._values.checks import brief
from .._values.errors import DefinitionError
from ._base import Executor
from ._local import Local


def choose_executor(given: Any, task: Task, concurrency: int) -> Executor:
    if given is None:
        return Local()
    if not isinstance(given, Executor):
        raise DefinitionError(
            f"executor must be Processes(), Dask(client) or a concurrent.futures.Executor, not {brief(given)}"
        )
    if task.signature.is_generator:
        raise DefinitionError(
            "a generator objective can't be paused on an executor; leave executor out, "
            "or continue trials with trial.load_dir and trial.save_dir"
        )
    given.check(task, concurrency)
    return given
