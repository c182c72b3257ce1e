"""One run's tasks on a Dask cluster. The talking is done on the client's own loop, whatever ours is."""

import asyncio
import secrets
from collections.abc import Mapping
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from .._calls.objective import BoundObjective
from .._util.errors import DefinitionError
from ._external import SMALL, ExternalWorkers, outcome_of
from ._external_worker import DECLINED, WorkResponse, forget, serve

_LARGE_STATE = 1 << 20  # bytes; more than this does not belong in a task graph
_MOST_RESUBMISSIONS = 10
_SCATTER_PATIENCE = 1  # seconds for which Dask looks for a worker to take data


class OnCluster(ExternalWorkers):
    def __init__(
        self, client: Any, resources: Mapping[str, float] | None, objective: BoundObjective, concurrency: int
    ) -> None:
        super().__init__(objective, concurrency, shares_disk=False)
        _check_usable(client)
        self._client = client
        self._loop = client.loop.asyncio_loop
        self._resources = resources and dict(resources)
        self._small_payload = self.payload if len(self.payload) <= SMALL else None
        self._scattered: Any = None
        self._finished: list[Any] = []
        self._scattering = asyncio.Lock()

    async def __aexit__(self, *details: object) -> None:
        await super().__aexit__(*details)
        with suppress(RuntimeError):  # the client has been closed
            self._loop.call_soon_threadsafe(self._tidy)

    async def send(self, request: bytes, state: bytes | None, avoided: frozenset[str]) -> WorkResponse:
        self._require_connection()
        conversation = self._converse(request, state, avoided)
        return await outcome_of(asyncio.run_coroutine_threadsafe(conversation, self._loop))

    async def _converse(self, request: bytes, state: bytes | None, avoided: frozenset[str]) -> WorkResponse:
        """A restart, or the loss of the worker that held scattered data, cancels a task: submit it again."""
        for _ in range(_MOST_RESUBMISSIONS):
            self._require_connection()
            present = await self._client.nthreads() if avoided else {}
            others = [address for address in present if address not in avoided]
            if present and not others:
                return WorkResponse(DECLINED)
            payload = None
            try:
                shipped = state if state is None or len(state) < _LARGE_STATE else await self._scatter(state)
                response = await self._submit(request, self._small_payload, shipped, others)
                if response.reply is None:
                    payload = await self._scattered_payload()
                    response = await self._submit(request, payload, shipped, [response.worker])
                return response
            except CancelledError as error:
                reason = str(error)
                if payload is self._scattered:
                    self._scattered = None
        raise RuntimeError(f"Dask cancelled the task {_MOST_RESUBMISSIONS} times: {reason}")

    async def _submit(self, request: bytes, payload: Any, state: Any, preferred: list[Any]) -> WorkResponse:
        # Only a worker's first task depends on the payload. Otherwise Dask would crowd its few holders.
        placing = {"workers": preferred, "allow_other_workers": True} if preferred else {}
        key = f"halve-{secrets.token_hex(16)}"
        future = self._client.submit(
            serve, request, payload, state, key=key, resources=self._resources, **placing
        )
        self._release_finished()
        try:
            response: WorkResponse = await future
        except BaseException:
            future.release()
            raise
        # The client sends a batch every 10 ms. A release on its own would make the next task wait for one.
        self._finished.append(future)
        if not isinstance(state, bytes | None) or len(response.saved or b"") >= _LARGE_STATE:
            self._release_finished()
        return response

    def _release_finished(self) -> None:
        while self._finished:
            self._finished.pop().release()

    async def _scattered_payload(self) -> Any:
        """It is uploaded once, and workers fetch it from each other."""
        async with self._scattering:
            if self._scattered is None or self._scattered.status != "finished":
                self._scattered = await self._scatter(self.payload)
            return self._scattered

    async def _scatter(self, data: bytes) -> Any:
        while True:
            try:
                return await self._client.scatter(data, hash=False, timeout=_SCATTER_PATIENCE)
            except TimeoutError:
                await self._ask_for_worker()
            except OSError as error:  # the worker died while it received the data
                raise CancelledError(str(error)) from error

    async def _ask_for_worker(self) -> None:
        """An adaptive cluster starts workers only for tasks. A batch queue may take hours to give one."""
        self._require_connection()
        key = f"halve_arrival-{secrets.token_hex(16)}"  # named apart, as Dask estimates durations by name
        future = self._client.submit(bool, key=key, resources=self._resources, priority=1)
        try:
            await future
        finally:
            future.release()

    def _require_connection(self) -> None:
        if self._client.status != "running":
            raise ConnectionError(f"the Dask client is {self._client.status}")

    def _tidy(self) -> None:
        self._release_finished()
        self._scattered = None
        if self._client.status == "running":
            tidying = self._loop.create_task(self._forget_everywhere())
            _tidying.add(tidying)
            tidying.add_done_callback(_tidying.discard)

    async def _forget_everywhere(self) -> None:
        with suppress(Exception):  # the cluster may be closing
            await self._client.run(forget, self.token, on_error="ignore")


_tidying: set[asyncio.Task[None]] = set()  # the loop holds its tasks only weakly


def _check_usable(client: Any) -> None:
    if client.status != "running":
        raise DefinitionError(f"the Dask client must be running, but is {client.status}")
    if getattr(client, "_asynchronous", False) and not client.asynchronous:
        raise DefinitionError("an asynchronous Dask client needs its own loop: use `await sweep.run()` on it")
