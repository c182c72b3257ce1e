"""From ``Sweep``'s ``executor`` argument to an executor."""

import concurrent.futures

from .._calls.task import Task
from .._values.checks import brief
from .._values.errors import DefinitionError
from ._base import Executor
from ._local import Local


def choose_executor(given: object, task: Task, concurrency: int) -> Executor:
    if given is None:
        return Local()
    if isinstance(given, concurrent.futures.Executor):
        from ._futures import Futures

        given = Futures(given)
    elif not isinstance(given, Executor):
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
