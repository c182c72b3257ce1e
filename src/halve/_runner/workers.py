"""The workers: up to ``concurrency`` tasks, each of which takes a call, attempts it and records how it ended.

A worker that finds nothing to do ends, and one that finds more than it can take starts another. So nothing
polls, and when the last has gone, the sweep is finished, stopped, or waiting for its suspects.

Calls are taken in this order: those that waited for money, suspects that have a witness, further calls of
jobs that have begun, and new jobs.
"""

import sys
import time
import traceback
from collections import deque

import anyio
import anyio.abc
import anyio.lowlevel

from .._calls.faults import Remedy
from .._calls.reply import Ending, Reply
from .._calls.secrets import printable, redact
from .._scheduling.bracket import OpenBracket
from .._scheduling.core import Core
from .._scheduling.failures import FailurePolicy, Judgement, PendingCall, Verdict
from .._values.evaluation import Job
from .._values.limits import Limits
from .._values.result import StopReason
from .._values.tracebacks import cause
from ..events import Retrying
from ..executors._thread import Thread
from .cost import Spending
from .objectives.function import Objective
from .recorder import Payment, Recorder
from .signals import IN_WORKER, Unblock
from .stop import Stop
from .throttle import Throttle

_LONGEST_TURN = 0.001  # seconds; objectives that never wait would otherwise starve the loop's other tasks


class WorkerPool:
    """With ``yield_often``, other tasks get a turn after every call, so that a watcher keeps up."""

    def __init__(
        self,
        objective: Objective,
        policy: FailurePolicy,
        recorder: Recorder,
        spending: Spending,
        stop: Stop,
        *,
        limits: Limits,
        concurrency: int,
        per_example: bool,
        yield_often: bool,
    ) -> None:
        self._objective = objective
        self._policy = policy
        self._recorder = recorder
        self._spending = spending
        self._stop = stop
        self._throttle = Throttle(concurrency, limits.requests_per_minute, gentle=per_example)
        self._concurrency = concurrency
        self._spare = concurrency
        self._turn = 0.0 if yield_often else _LONGEST_TURN
        self._turn_ends = 0.0
        self._thread = Thread("sampler")
        self._is_proposing = False
        self._queued: deque[PendingCall] = deque()  # probes, and calls that the cap has not admitted yet
        self._tasks: anyio.abc.TaskGroup

    async def run(self) -> None:
        """Work until the sweep is finished or stopped, or its failures leave no way on."""
        began = anyio.current_time()
        try:
            while True:
                async with anyio.create_task_group() as self._tasks:
                    self._add_worker()
                if self._stop.is_due():
                    return
                if self._recorder.is_overturned:
                    await self._void()
                elif self._queued:
                    self._stop.drain(StopReason.MAX_COST)
                elif not self._go_past_suspects() and not await self._probe(anyio.current_time() - began):
                    return
        finally:
            self._thread.close()

    def fail_provisionally(self, own_only: bool = False) -> None:
        for call in self._policy.suspects:
            if call.failure is not None and not (call.is_dropped or (own_only and call.failure.fault)):
                self._objective.fail_provisionally(call, call.failure.outcome)

    def _go_past_suspects(self) -> bool:
        """Record the suspects as provisional failures. Tells whether that may let other jobs start."""
        policy = self._policy
        policy.suspects = deque(call for call in policy.suspects if not call.is_dropped)
        if policy.is_over_limit:
            return False
        before = len(self._recorder.provisional)
        self.fail_provisionally()
        return len(self._recorder.provisional) > before

    async def _probe(self, elapsed: float) -> bool:
        """Queue a call that tells an outage from bad configs. False if there is none to make."""
        control = self._objective.control() if self._policy.suspects else None
        probe = self._policy.next_probe(control is not None, elapsed if control else 0.0)
        if probe is None:
            return False
        suspect, delay = probe
        with self._stop.waiting():
            await anyio.sleep(delay)
        call = suspect or control
        assert call is not None
        self._queued.append(call)
        return True

    async def _void(self) -> None:
        kept, spare = self._recorder.void()
        self._policy.voided(kept.values(), self._queued)
        self._queued.clear()
        self._objective.void(spare)
        self._recorder.core = core = Core(self._recorder.core.definition, kept)
        await self._thread.compute(core.replay)

    def _add_worker(self) -> None:
        self._spare -= 1
        self._tasks.start_soon(self._serve)

    async def _serve(self) -> None:
        IN_WORKER.set(True)
        log_context = sys.modules.get("structlog.contextvars")
        try:
            while (call := await self._next_call()) is not None:
                if self._spare:
                    self._add_worker()
                if log_context is not None:
                    job = call.job
                    log_context.bind_contextvars(
                        trial_id=job.trial_id, bracket=job.bracket, budget=job.budget
                    )
                while await self._attempt(call):
                    pass
        except Unblock:
            self._stop.cancel()
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            self._stop.cancel(error)
        finally:
            self._spare += 1

    async def _next_call(self) -> PendingCall | None:
        """A call that the cap has admitted."""
        while True:
            if time.monotonic() >= self._turn_ends:
                await anyio.lowlevel.checkpoint()
                self._turn_ends = time.monotonic() + self._turn
            else:
                await anyio.lowlevel.checkpoint_if_cancelled()
            if self._stop.is_due() or self._is_done():
                return None
            if self._queued:
                if (call := self._next_queued()) is not None:
                    return call
                if self._queued and (self._spending.is_full or len(self._queued) >= self._concurrency):
                    return None
            if (call := self._policy.next_witnessed()) is None:
                if self._recorder.is_overturned:
                    return None
                call = self._objective.next_call()
            if call is None:
                if self._policy.is_over_limit:
                    return None  # those in flight carry on, if one of them succeeds
                job = self._recorder.core.take() or self._new_trial()
                if job is None:
                    return None
                if isinstance(job, OpenBracket):
                    await self._propose_off_loop(job)
                    continue
                call = self._objective.begin(job)
            if call is not None and self._admit(call):
                return call

    def _is_done(self) -> bool:
        return self._recorder.core.finished and not self._recorder.provisional and not self._queued

    def _admit(self, call: PendingCall) -> bool:
        if self._spending.cap is None or self._spending.admit(call):
            return True
        self._queued.append(call)
        return False

    def _next_queued(self) -> PendingCall | None:
        self._queued = deque(call for call in self._queued if not call.is_dropped)
        for call in self._queued:
            if self._spending.cap is None or self._spending.admit(call):
                self._queued.remove(call)
                return call
            if self._spending.is_full:
                break
        return None

    def _new_trial(self) -> Job | OpenBracket | None:
        """Its job, or the vacancy if the sampler is too slow to ask on the loop."""
        core = self._recorder.core
        if self._is_proposing:
            return None
        if (vacancy := core.vacancy()) is not None:
            if not core.quick_to_propose:
                return vacancy
            core.fill(vacancy, core.propose(vacancy))
        return core.take()

    async def _propose_off_loop(self, vacancy: OpenBracket) -> None:
        core = self._recorder.core
        self._is_proposing = True
        try:
            point = await self._thread.compute(core.propose, vacancy)
        except Exception as error:
            text = redact("".join(traceback.format_exception(error)), error)
            self._stop.abort(f"the sampler failed:\n\n{text}", printable(error))
        else:
            core.fill(vacancy, point)
        finally:
            self._is_proposing = False

    async def _attempt(self, call: PendingCall) -> bool:
        """Make one attempt at an admitted call. Tells whether it is admitted for another."""
        spending = self._spending
        throttle = self._throttle
        if waited := not throttle.is_open():
            with self._stop.waiting():
                await throttle.wait(is_retry=call.attempts > 0)
        is_capped = spending.cap is not None
        if call.is_dropped or ((waited or call.attempts) and self._stop.is_due()):
            if is_capped:
                spending.release(call)
            return False
        held = spending.hold(call) if is_capped else 0.0
        self._policy.begin(call)
        ticket = throttle.send(waited)
        reply, reported = await self._objective.attempt(call)
        throttle.land(ticket, reply.fault)
        payment = spending.settle(call, reply, reported, held) if is_capped or reported is not None else None
        if reply.outcome.score is not None:
            self._succeed(call, reply, payment)
            return False
        if payment is not None:
            self._recorder.spend(call.job.slot, payment)
        now = throttle.now()
        return await self._fail(call, reply, self._policy.failed(call, reply, now, now - ticket.time))

    def _succeed(self, call: PendingCall, reply: Reply, payment: Payment | None) -> None:
        if not call.is_idle:
            self._policy.succeeded(call)
        if not call.is_control:
            self._objective.conclude(call, reply.outcome, payment)
        elif payment is not None:
            self._recorder.spend(call.job.slot, payment)
        if self._spending.cap is not None and not self._spending.has_reports:
            self._stop.abort(
                "max_cost is set, but the objective reports no cost: return {'score': s, 'cost': c}",
                own_failure=True,
            )

    async def _fail(self, call: PendingCall, reply: Reply, judgement: Judgement) -> bool:
        verdict, delay, problem = judgement
        fault = reply.fault
        if verdict is Verdict.ABORT:
            assert fault is not None
            is_own = reply.ending is Ending.FINAL  # it returned something that is no score
            self._stop.abort(f"{problem}: {fault.reason}", reply.exception, own_failure=is_own)
            return False
        if verdict is not Verdict.RETRY and fault is not None and fault.remedy is Remedy.RETRY:
            self._throttle.reset()  # what it learnt from this would only slow down the search for a witness
        if call.is_dropped or (call.is_control and self._stop.is_due()):
            return False
        if verdict is Verdict.RESULT:
            if not call.is_control:
                self._objective.conclude(call, reply.outcome, None)
            return False
        if verdict is not Verdict.RETRY and not self._objective.doubt(call):
            return False
        if reply.ending is not Ending.DECLINED and not self._stop.is_due():
            error = reply.outcome.error or ""
            reason, status = (cause(error), None) if fault is None else (fault.reason, fault.status)
            self._recorder.emit(
                Retrying(call.job, call.attempts, delay, reason, status, None if fault else error)
            )
        if verdict is Verdict.SUSPECT or self._stop.is_due():
            self._policy.suspect(call)
            return False
        # It keeps its place under the cap while it waits.
        if not self._admit(call):
            self._queued.rotate()
            return False
        with self._stop.waiting():
            await anyio.sleep(delay)
        return True
