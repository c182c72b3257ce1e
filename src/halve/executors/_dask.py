"""A Dask cluster."""

import sys
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any

from attrs import field, frozen

from .._calls.objective import BoundObjective
from .._util.errors import DefinitionError, brief
from ._protocol import Executor, Workers

if TYPE_CHECKING:
    from distributed import Client


@frozen
class Dask(Executor):
    """Runs the objective on a Dask cluster, whose workers need halve but no shared disk.

    The sweep's ``concurrency`` is the most tasks that it has on the cluster. The client stays open.

    Args:
        client: a ``distributed.Client``, sync or async.
        resources: the worker resources that each evaluation takes, such as ``{"GPU": 1}``.
    """

    client: Client = field()
    resources: Mapping[str, float] | None = field(default=None, kw_only=True)

    @client.validator
    def _is_client(self, _: object, client: Any) -> None:
        if not isinstance(client, getattr(sys.modules.get("distributed"), "Client", ())):
            raise DefinitionError(f"Dask takes a distributed.Client, not {brief(client)}")

    @resources.validator
    def _are_amounts(self, _: object, resources: Any) -> None:
        if resources is not None and not (
            isinstance(resources, Mapping)
            and all(isinstance(n, str) and isinstance(a, int | float) and a > 0 for n, a in resources.items())
        ):
            raise DefinitionError(
                f"resources must be amounts by name, as in {{'GPU': 1}}, not {brief(resources)}"
            )

    def check(self, objective: BoundObjective, concurrency: int) -> None:
        from ._payload import check_packable

        check_packable(objective)

    def open(self, objective: BoundObjective, concurrency: int) -> AbstractAsyncContextManager[Workers]:
        from ._cluster import OnCluster

        return OnCluster(self.client, self.resources, objective, concurrency)
