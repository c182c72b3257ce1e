"""From ``Sweep``'s ``executor`` argument to an executor."""

import concurrent.futures

from .._calls.objective import BoundObjective
from .._util.errors import DefinitionError, brief
from ._local import Local
from ._protocol import Executor


def choose_executor(given: object, objective: BoundObjective, concurrency: int) -> Executor:
    if given is None:
        return Local()
    if isinstance(given, concurrent.futures.Executor):
        from ._external import Futures

        given = Futures(given)
    elif not isinstance(given, Executor):
        raise DefinitionError(
            f"executor must be Processes(), Dask(client) or a concurrent.futures.Executor, not {brief(given)}"
        )
    given.check(objective, concurrency)
    return given
