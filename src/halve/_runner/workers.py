"""The workers: up to ``concurrency`` tasks, each of which takes a call, attempts it and records how it ended.

- A worker that finds nothing to do ends, and one that finds more than it can take starts another. So nothing
  polls, and when the last has gone, the sweep is finished, stopped, or waiting for its suspects.
- Calls are taken in this order: those that waited for money, suspects that have a witness, further calls of
  jobs that have begun, and new jobs.
- ``_take``, ``_begin`` and ``_end`` never wait, and run under one lock. So a plain function's thread can do
  them itself for as long as its calls succeed, which costs far less than waking the loop for each.
"""

import sys
import threading
import time
import traceback
from collections import deque
from functools import partial

import anyio
import anyio.abc
import anyio.lowlevel
from attrs import define

from .._calls.faults import Remedy
from .._calls.objective import Call
from .._calls.reply import Ending, Reply
from .._calls.secrets import redact, scrubbed_copy
from .._model.evaluation import Job
from .._model.result import StopReason
from .._scheduling.bracket import OpenBracket
from .._scheduling.failures import FailurePolicy, Judgement, PendingCall, Verdict
from .._util.errors import Unblock
from .._util.threads import Thread
from .._util.tracebacks import cause
from ..events import Retrying
from ..executors._local import InThreads
from .cost import Spending
from .objectives import Objective
from .pace import Ticket
from .rate_limit import Throttle
from .recorder import Recorder
from .stopping import IN_WORKER, Stop

_LONGEST_TURN = 0.002  # seconds for all workers together; calls that never wait would else starve the loop

# A call to make, a vacancy for a slow sampler to fill, or a job that needed no call of its own.
type _Work = PendingCall | OpenBracket | Job


@define
class _Worker:
    work: _Work | None = None  # taken, and not begun
    attempt: tuple[PendingCall, Ticket, float] | None = None  # in flight, with the money held for it


class WorkerPool:
    """``threads`` may go from call to call by themselves. If it ``is_watched``, the loop turns after each."""

    def __init__(
        self,
        objective: Objective,
        policy: FailurePolicy,
        recorder: Recorder,
        spending: Spending,
        throttle: Throttle,
        stop: Stop,
        *,
        concurrency: int,
        threads: InThreads | None,
        is_watched: bool,
    ) -> None:
        self._objective = objective
        self._needs_metrics = not recorder.history.goal.is_plain
        self._policy = policy
        self._recorder = recorder
        self._spending = spending
        self._throttle = throttle
        self._stop = stop
        self._concurrency = concurrency
        self._spare = concurrency
        self._threads = threads
        self._lock = threading.Lock()
        self._is_over = False
        self._turn = 0.0 if is_watched else _LONGEST_TURN
        self._turn_ends = 0.0
        self._sampler_thread = Thread("sampler")
        self._is_proposing = False
        self._log_context = sys.modules.get("structlog.contextvars")
        self._queued: deque[PendingCall] = deque()  # probes, and calls that the cap has not admitted yet
        self._tasks: anyio.abc.TaskGroup

    async def run(self) -> None:
        """Work until the sweep is finished or stopped, or its failures leave no way on."""
        began = anyio.current_time()
        try:
            while True:
                async with anyio.create_task_group() as self._tasks:
                    self._add_worker()
                if (self._stop.is_due() or self._recorder.core.is_out_of_time) and not self._is_done():
                    self._stop.drain(StopReason.MAX_TIME)
                if self._stop.reason is not None:
                    return
                if self._recorder.is_overturned:
                    await self._void()
                elif self._queued:
                    self._stop.drain(StopReason.MAX_COST)
                elif not self._go_past_suspects() and not await self._probe(anyio.current_time() - began):
                    return
        finally:
            with self._lock:
                self._is_over = True  # for threads that have been left behind
            self._sampler_thread.close()

    def _add_worker(self) -> None:
        self._spare -= 1
        self._tasks.start_soon(self._serve, _Worker())

    async def _serve(self, worker: _Worker) -> None:
        IN_WORKER.set(True)
        try:
            while True:
                if time.monotonic() >= self._turn_ends:
                    await anyio.lowlevel.checkpoint()
                    self._turn_ends = time.monotonic() + self._turn / (self._concurrency - self._spare)
                with self._lock:
                    if (work := worker.work or self._take()) is None:
                        self._spare += 1
                        return
                worker.work = None
                if isinstance(work, PendingCall):
                    if self._spare:
                        self._add_worker()
                    await self._attempt(worker, work)
                elif isinstance(work, OpenBracket):
                    await self._propose(work)
        except Unblock:
            self._stop.cancel()
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            self._stop.cancel(error)

    def _take(self) -> _Work | None:
        """A call that it gives has been admitted by the cap."""
        core = self._recorder.core
        while not self._stop.is_due():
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
                job = core.take_ready() if self._is_proposing else core.take(self._stop.time_left())
                if not isinstance(job, Job):
                    self._is_proposing |= job is not None
                    return job
                if (call := self._objective.begin(job)) is None:
                    return job
            if self._spending.cap is None or self._admit(call):
                return call
        return None

    async def _propose(self, bracket: OpenBracket) -> None:
        core = self._recorder.core
        try:
            point = await self._sampler_thread.compute(core.propose, bracket)
        except Exception as error:
            text = redact("".join(traceback.format_exception(error)), error)
            self._stop.abort(f"the sampler failed:\n\n{text}", scrubbed_copy(error))
            return
        with self._lock:
            core.fill(bracket, point)
            self._is_proposing = False

    async def _attempt(self, worker: _Worker, call: PendingCall) -> None:
        """If the call is to be repeated, it is left as the worker's next work."""
        if waited := not self._throttle.is_open():
            with self._stop.waiting():
                await self._throttle.wait(is_retry=call.attempts > 0)
        with self._lock:
            if call.is_dropped or ((waited or call.attempts) and self._stop.is_due()):
                self._spending.release(call)
                return
            self._begin(worker, call, waited)
        if self._threads is None:
            reply = await self._objective.attempt(call)
        else:
            reply = await self._threads.run(call.request(), None, partial(self._go_on_in_thread, worker))
        with self._lock:
            delay = self._end(worker, reply)
        if delay is not None:
            with self._stop.waiting():
                await anyio.sleep(delay)

    def _go_on_in_thread(self, worker: _Worker, reply: Reply) -> Call | None:
        """Whatever has to wait, stop the sweep or start a worker is left to the loop."""
        with self._lock:
            if self._is_over or reply.outcome.score is None or not self._throttle.is_idle():
                return None
            self._end(worker, reply)
            work = self._take()
            if self._spare or not isinstance(work, PendingCall):
                worker.work = work
                return None
            self._begin(worker, work, waited=False)
            return work.request()

    def _begin(self, worker: _Worker, call: PendingCall, waited: bool) -> None:
        if self._log_context is not None:
            job = call.job
            self._log_context.bind_contextvars(trial_id=job.trial_id, bracket=job.bracket, budget=job.budget)
        held = 0.0 if self._spending.cap is None else self._spending.hold(call)
        self._policy.begin(call)
        worker.attempt = call, self._throttle.send(waited), held

    def _end(self, worker: _Worker, reply: Reply) -> float | None:
        """Record how an attempt ended, unless its thread has. Gives the wait before another, if any."""
        if worker.attempt is None:
            return None
        call, ticket, held = worker.attempt
        worker.attempt = None
        spending = self._spending
        if reply.progress is not None:
            reply = self._objective.read(call, reply)
        elif self._needs_metrics:
            reply = self._objective.checked(reply)
        self._throttle.land(ticket, reply.fault)
        payment = None if spending.cap is None and reply.paid is None else spending.settle(call, reply, held)
        outcome = reply.outcome
        if payment is not None and (outcome.score is None or call.is_control):
            self._recorder.spend(call.job.slot, payment)
        if outcome.error is not None:
            reply = reply._replace(
                outcome=outcome._replace(error=self._objective.explain(call, outcome.error))
            )
            now = self._throttle.now()
            judgement = self._policy.failed(call, reply, now, now - ticket.time)
            if not self._carry_out(judgement, call, reply):
                return None
            worker.work = call
            return judgement.delay
        if not call.is_idle:
            self._policy.succeeded(call)
        if not call.is_control:
            self._objective.conclude(call, outcome, payment)
        if spending.cap is not None and not spending.has_reports:
            problem = "max_cost is set, but the objective reports no cost: return {'score': s, 'cost': c}"
            self._stop.abort(problem, own_failure=True)
        return None

    def _carry_out(self, judgement: Judgement, call: PendingCall, reply: Reply) -> bool:
        """Tells whether the failed call is admitted for another attempt."""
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
        return True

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
        spare = self._recorder.void()
        self._policy.voided(self._recorder.core.evaluations(), self._queued)
        self._queued.clear()
        self._objective.void(spare)
        await self._sampler_thread.compute(self._recorder.core.replay)
