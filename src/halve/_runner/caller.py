"""Sees one call through: pacing, retries and cost."""

import random
from typing import NamedTuple

import anyio

from .._calls.reply import Reply
from .._values.limits import Limits
from ..events import Retrying
from .listeners import Emit
from .spending import Spending
from .stop import Stop
from .throttle import Throttle
from .work import Unit, Work

_FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 30.0


class Answer(NamedTuple):
    """A reply that is a result, with the money that its journal line must carry."""

    reply: Reply
    paid: float
    held: float


class Caller:
    def __init__(
        self, work: Work, limits: Limits, concurrency: int, spending: Spending, stop: Stop, emit: Emit | None
    ) -> None:
        self._work, self._limits, self._spending, self._stop, self._emit = work, limits, spending, stop, emit
        self._throttle = Throttle(concurrency, limits.requests_per_minute)
        self._jitter = random.Random()

    async def call(self, unit: Unit) -> Answer | None:
        """None if the sweep stopped before there was a result."""
        spending, stop = self._spending, self._stop
        attempt, give_up_at = 0, None
        while True:
            if self._throttle.engaged:
                with stop.waiting():
                    await self._throttle.admit()
                if stop.is_due():
                    return None
            attempt += 1
            held = spending.hold(unit.size)
            reply, paid = await self._work.attempt(unit)
            if held or paid is not None:
                spending.settle(unit.size, paid, held)
            if (fault := reply.fault) is None:
                return Answer(reply, paid or 0.0, held)
            spending.journal(paid or 0.0, held)
            if not fault.retry:
                stop.abort(f"the sweep stopped at trial {unit.job.trial_id}: {fault.reason}", reply.exception)
                return None
            now = anyio.current_time()
            give_up_at = now + self._limits.retry_for if give_up_at is None else give_up_at
            if now + (fault.retry_after or 0) >= give_up_at:
                stop.abort(f"retries were used up after {attempt} attempts: {fault.reason}", reply.exception)
                return None
            backoff = min(_LONGEST_BACKOFF, _FIRST_BACKOFF * 2 ** min(attempt - 1, 16))
            delay = min(give_up_at - now, (fault.retry_after or 0) + backoff * self._jitter.uniform(0.5, 1))
            if self._emit is not None:
                self._emit(Retrying(unit.job, attempt, delay, fault.reason, fault.status))
            with stop.waiting():
                await anyio.sleep(delay)
            if stop.is_due():
                return None
