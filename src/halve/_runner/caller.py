"""Sees one call through: pacing, retries and cost."""

import random
from typing import NamedTuple

import anyio

from .._calls.faults import Fault, Remedy
from .._calls.reply import Ending, Reply
from .._values.limits import Limits
from .._values.result import StopReason
from ..events import Retrying
from .listeners import Emit
from .spending import Spending
from .stop import Stop
from .throttle import Throttle
from .work import Unit, Work

_FIRST_BACKOFF = 0.25
_LONGEST_BACKOFF = 30.0


class Answer(NamedTuple):
    """A reply that is a result, with the money that its journal line must carry."""

    reply: Reply
    paid: float
    held: float


class Caller:
    """``per_example`` says that each call is one example's, and so most likely a request to a service."""

    def __init__(
        self,
        work: Work,
        limits: Limits,
        concurrency: int,
        spending: Spending,
        stop: Stop,
        emit: Emit | None,
        per_example: bool,
    ) -> None:
        self._work, self._spending, self._stop, self._emit = work, spending, stop, emit
        self._retry_for, self._per_example = limits.retry_for, per_example
        self._throttle = Throttle(concurrency, limits.requests_per_minute, gentle=per_example)
        self._jitter = random.Random()
        self._stuck_since: float | None = None  # the first fault since any call gave a result

    async def call(self, unit: Unit) -> Answer | None:
        """None if the sweep stopped, or the call was dropped, before there was a result."""
        spending, stop, throttle = self._spending, self._stop, self._throttle
        attempt, retried_for = 0, 0.0
        while True:
            if waited := not throttle.is_open():
                with stop.waiting():
                    await throttle.wait()
            if unit.dropped or ((waited or attempt) and stop.is_due()):
                return None
            attempt += 1
            held = spending.hold(unit.size)
            ticket = throttle.send(waited)
            reply, paid = await self._work.attempt(unit)
            throttle.land(ticket, fault := reply.fault)
            if held or paid is not None:
                paid = spending.settle(unit.size, paid, held, self._may_be_billed(reply))
            if fault is None:
                self._stuck_since = None
                return Answer(reply, paid or 0.0, held)
            spending.journal(paid or 0.0, held)
            if paid and spending.is_overcommitted() and fault.remedy is Remedy.RETRY:
                stop.drain(StopReason.MAX_COST)
            lasted = throttle.now() - ticket.time
            if attempt == 1 and self._stuck_since is not None:
                # A long call that was at work all the while shows that the sweep was not stuck.
                self._stuck_since = min(throttle.now(), self._stuck_since + lasted)
            elif attempt > 1 and fault.status != 429:
                retried_for += lasted
            if (delay := self._backoff(unit, reply, fault, attempt, retried_for)) is None:
                return None
            with stop.waiting():
                await anyio.sleep(delay)
            # Waiting for a turn at a service that is serving others is no sign of trouble.
            retried_for += delay if fault.status != 429 else 0

    def _may_be_billed(self, reply: Reply) -> bool:
        """Whether an attempt that reported no cost has probably had one."""
        if reply.fault is not None:
            return reply.fault.is_billed
        return reply.outcome.score is None and (self._per_example or reply.ending is Ending.TIMED_OUT)

    def _backoff(self, unit: Unit, reply: Reply, fault: Fault, attempt: int, spent: float) -> float | None:
        """The wait before the next attempt. None if there is to be none."""
        stop, now, trial = self._stop, self._throttle.now(), unit.job.trial_id
        if fault.remedy is not Remedy.RETRY:
            stop.abort(f"the sweep stopped at trial {trial}: {fault.reason}", reply.exception)
            return None
        if self._stuck_since is None:
            self._stuck_since = now
        left, asked = self._retry_for - max(spent, now - self._stuck_since), fault.retry_after or 0.0
        if asked >= left - 1e-6:
            wait = f", and was asked to wait {asked:g} s more" if asked else ""
            stop.abort(
                f"retries were used up (retry_for is {self._retry_for:g} s): trial {trial} has made "
                f"{attempt} attempt{'s' * (attempt > 1)}{wait}. {fault.reason}",
                reply.exception,
            )
        if stop.is_due() or unit.dropped:
            return None
        backoff = min(_LONGEST_BACKOFF, _FIRST_BACKOFF * 2 ** min(attempt - 1, 16))
        delay = min(left, asked + backoff * self._jitter.uniform(0.5, 1))
        if self._emit is not None:
            self._emit(Retrying(unit.job, attempt, delay, fault.reason, fault.status))
        return delay
