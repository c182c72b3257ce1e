"""The workers: up to ``concurrency`` tasks, each of which makes calls for as long as there are any.

A worker that finds nothing to do ends, and one that finds more than it can take starts another.
So nothing polls, and the run is over when the last has gone.
"""

import sys
import time
import traceback

import anyio
import anyio.lowlevel

from .._calls.secrets import printable, redact
from .._scheduling.bracket import OpenBracket
from .._scheduling.core import Core
from .._values.evaluation import Job
from .._values.result import StopReason
from ..executors._thread import Thread
from .caller import Caller
from .recorder import Recorder
from .signals import IN_WORKER, Unblock
from .spending import Spending
from .stop import Stop
from .work import Unit, Work

_LONGEST_TURN = 0.001  # seconds; objectives that never wait would otherwise starve the loop's other tasks


class Pool:
    """With ``yield_often``, other tasks get a turn after every call, so that a watcher keeps up."""

    def __init__(
        self,
        core: Core,
        work: Work,
        caller: Caller,
        recorder: Recorder,
        spending: Spending,
        stop: Stop,
        *,
        concurrency: int,
        yield_often: bool,
    ) -> None:
        self._core, self._work, self._caller, self._recorder = core, work, caller, recorder
        self._spending, self._stop = spending, stop
        self._spare = concurrency
        self._turn = 0.0 if yield_often else _LONGEST_TURN
        self._turn_ends = 0.0
        self._sampler_thread = Thread("sampler")
        self._is_proposing = False
        self._unaffordable: Unit | None = None
        self._tasks = anyio.create_task_group()

    async def run(self) -> None:
        try:
            async with self._tasks:
                self._add_worker()
        finally:
            self._sampler_thread.close()
        if self._unaffordable is not None:
            self._stop.drain(StopReason.MAX_COST)

    def _add_worker(self) -> None:
        self._spare -= 1
        self._tasks.start_soon(self._serve)

    async def _serve(self) -> None:
        IN_WORKER.set(True)
        log_context = sys.modules.get("structlog.contextvars")
        try:
            while (unit := await self._next_unit()) is not None:
                if self._spare:
                    self._add_worker()
                if log_context is not None:
                    job = unit.job
                    log_context.bind_contextvars(
                        trial_id=job.trial_id, bracket=job.bracket, budget=job.budget
                    )
                await self._see_through(unit)
        except Unblock:
            self._stop.cancel()
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            self._stop.cancel(error)
        finally:
            self._spare += 1

    async def _see_through(self, unit: Unit) -> None:
        answer = await self._caller.call(unit)
        spending = self._spending
        spending.release(unit.size)
        if answer is None:
            return
        self._work.conclude(unit, *answer)
        if spending.cap is not None and not spending.has_prices and answer.reply.outcome.score is not None:
            self._stop.abort(
                "max_cost is set, but the objective reports no cost: return {'score': s, 'cost': c}"
            )

    async def _next_unit(self) -> Unit | None:
        while True:
            if time.monotonic() >= self._turn_ends:
                await anyio.lowlevel.checkpoint()
                self._turn_ends = time.monotonic() + self._turn
            else:
                await anyio.lowlevel.checkpoint_if_cancelled()
            if self._core.finished or self._stop.is_due():
                return None
            unit = self._unaffordable or self._work.next_unit()
            if unit is None:
                if self._recorder.streak.is_too_long:
                    return None  # those in flight carry on, if one of them succeeds
                job = self._core.take() or self._new_trial()
                if job is None:
                    return None
                if isinstance(job, OpenBracket):
                    await self._propose_off_loop(job)
                    continue
                self._recorder.begin(job)
                if (unit := self._work.begin(job)) is None:
                    continue
            self._unaffordable = None if self._spending.admit(unit.size) else unit
            return None if self._unaffordable else unit

    def _new_trial(self) -> Job | OpenBracket | None:
        """Its job, or the vacancy if the sampler is too slow to ask on the loop."""
        core = self._core
        if self._is_proposing:
            return None
        if (vacancy := core.vacancy()) is not None:
            if not core.quick_to_propose:
                return vacancy
            core.fill(vacancy, core.propose(vacancy))
        return core.take()

    async def _propose_off_loop(self, vacancy: OpenBracket) -> None:
        self._is_proposing = True
        try:
            point = await self._sampler_thread.compute(self._core.propose, vacancy)
        except Exception as error:
            text = redact("".join(traceback.format_exception(error)), error)
            self._stop.abort(f"the sampler failed:\n\n{text}", printable(error))
        else:
            self._core.fill(vacancy, point)
        finally:
            self._is_proposing = False
