"""Worker processes on this machine."""

import sys
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager
from typing import Any

from attrs import field, frozen

from .._calls.objective import BoundObjective
from .._util.errors import DefinitionError, brief, whole_number
from ._environment import devices, environments
from ._protocol import Executor, Workers


def _gpus(given: Iterable[int | str] | None) -> tuple[int | str, ...] | None:
    if given is None:
        return None
    gpus = () if isinstance(given, str | bytes) or not isinstance(given, Iterable) else tuple(given)
    if not gpus:
        raise DefinitionError(
            f"gpus must list at least one GPU, as in [0, 1], not {brief(given)}; "
            "the number of workers is the Sweep's concurrency"
        )
    return tuple(map(_gpu, gpus))


def _gpu(gpu: Any) -> int | str:
    if isinstance(gpu, str) and gpu.startswith(("GPU-", "MIG-")) and gpu.isprintable():
        return gpu
    number = int(gpu) if isinstance(gpu, str) and gpu.isdecimal() else gpu
    return whole_number("a GPU that is not a UUID", number, minimum=0)


@frozen
class Processes(Executor):
    """Runs the objective in ``concurrency`` worker processes, which are reused from call to call.

    A timeout, a crash or Ctrl-C ends only the worker concerned, with any processes that it started.

    Args:
        gpus: one for each worker, which sees only that one. Numbers count among the GPUs that this process
            sees; UUIDs are taken as they are. List a GPU twice to put two workers on it. A stepwise trial
            is then stopped between rounds, so that nothing paused holds a GPU.
    """

    gpus: tuple[int | str, ...] | None = field(default=None, converter=_gpus)

    def check(self, objective: BoundObjective, concurrency: int) -> None:
        from ._payload import check_packable

        if sys.platform == "win32":
            raise DefinitionError("Processes() needs a Unix; on Windows, pass a ProcessPoolExecutor")
        if self.gpus is not None and len(devices(self.gpus)) < concurrency:
            raise DefinitionError(
                f"concurrency is {concurrency}, but gpus lists only {len(self.gpus)}: lower it, "
                "or list a GPU once for each worker that shares it, as in gpus=[0, 0, 1, 1]"
            )
        check_packable(objective)

    def open(self, objective: BoundObjective, concurrency: int) -> AbstractAsyncContextManager[Workers]:
        from ._process_pool import process_pool

        return process_pool(objective, environments(concurrency, self.gpus), has_gpus=self.gpus is not None)
