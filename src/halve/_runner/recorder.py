"""The only writer of the journal. A result goes there first, then to the core, and then to the listeners.

Events wait while a provisional failure comes before them. So whatever follows the run hears of each slot's
result once, and never of one that is then voided.
"""

import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, closing
from typing import NamedTuple

import anyio
from attrs import evolve

from .._journal.lock import Lock
from .._journal.records import (
    BracketLine,
    CallLine,
    ConfigLine,
    ResultLine,
    ReuseLine,
    RoundLine,
    SpendLine,
    StepLine,
    StopLine,
    VoidLine,
    store_metrics,
)
from .._journal.resume import Resumption
from .._journal.state import apply_reuse
from .._journal.writer import Writer
from .._model.course import begun
from .._model.evaluation import Evaluation, Job, Outcome, Report, SavedState
from .._model.history import History
from .._model.race import RaceRound, n_standing
from .._model.result import StopReason
from .._scheduling.core import Core, core_for
from .._scheduling.failures import FailurePolicy
from .._space.space import Point
from .._util.threads import Thread, loop_clock
from ..events import EvaluationFinished, EvaluationStarted, Event
from .steps import StepFeed

# Nothing else is recorded or started while one is called, so it must be quick.
type Listener = Callable[[Event], None]


class Payment(NamedTuple):
    """What an attempt cost, and what had been counted for it in advance."""

    paid: float
    held: float


class Recorder:
    """``followers`` hear of results and decisions: the listeners, and whatever keeps things for trials."""

    def __init__(
        self, core: Core, history: History, policy: FailurePolicy, listeners: Sequence[Listener]
    ) -> None:
        self.core = core
        self.history = history
        self.followers = list(listeners)
        self.provisional = history.provisional
        self.is_overturned = False  # a provisional failure has succeeded, so a `void` is due
        self.steps: StepFeed | None = None  # set if anyone listens for them
        self._policy = policy
        self._journal: Writer | None = None
        self._n_blocks = len(core.definition.blocks)  # that the journal knows of
        self._n_rounds = 0  # likewise, of a race
        self._listeners = listeners
        self.seed: int | None = core.definition.seed
        self._clock = loop_clock()
        self._epoch = time.time() - self._clock()
        self._starts: dict[int, tuple[float, int]] = {}  # the time, and the number of results then
        self._unsettled: deque[tuple[int, list[Event]]] = deque()  # slots, with the decisions they led to

    @asynccontextmanager
    async def journaling(self, lock: Lock, resumption: Resumption) -> AsyncIterator[None]:
        past = resumption.past
        self._n_rounds = resumption.n_rounds
        with closing(Thread("checkpoint")) as thread:
            with anyio.CancelScope(shield=True):  # it must not be left open
                self._journal = journal = await thread.compute(Writer, lock, past.length)
            try:
                if resumption.new_header is not None:
                    await thread.compute(journal.replace_header, resumption.new_header.line())
                if resumption.start is None:
                    journal.write_bytes(past.header.line())
                else:
                    journal.write(resumption.start)
                yield
            finally:
                with anyio.CancelScope(shield=True):
                    await thread.compute(journal.close)
        journal.check()

    def emit(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)

    def begin(self, job: Job) -> None:
        if self.core.ledger.decisions:  # such as that this job is promoted early
            decisions = self.core.take_decisions()
            if self._unsettled:
                self._unsettled[-1][1].extend(decisions)
            else:
                self._announce(decisions)
        self._starts[job.slot] = self._epoch + self._clock(), self.history.n_results
        if self._listeners:
            self.emit(EvaluationStarted(job))
        if self.steps is not None:
            self.steps.begin(job)

    def record(
        self,
        job: Job,
        outcome: Outcome,
        payment: Payment | None = None,
        *,
        state: SavedState | None = None,
        reached: int | None = None,
        reports: tuple[Report, ...] = (),
        stderr: float | None = None,
        cached: bool = False,
        provisional: bool = False,
        times: tuple[float, float] | None = None,
    ) -> Evaluation:
        """``cached`` says that the evaluation made no call of its own."""
        score, metrics, error = outcome
        slot = job.slot
        started, after = self._starts[slot] if provisional else self._starts.pop(slot)
        started, finished = times or (started, self._epoch + self._clock())
        place = slot, job.trial_id, job.bracket, job.round, job.budget, job.point
        if self._journal is not None:
            while self._n_blocks < len(self.core.schedule.blocks):
                block = self.core.schedule.blocks[self._n_blocks]
                self._journal.write(
                    BracketLine(list(block.brackets[0].rounds), list(block.bars or ()), block.outlook)
                )
                self._n_blocks += 1
            if self.history.race:
                self._write_rounds(self._journal, self.history.race)
            stored = metrics and store_metrics(metrics)
            line = ResultLine(*place, score, started, finished, after, stored, error, stderr, state, cached)
            line.reached = reached
            line.provisional = provisional
            line.seeded = self.history.is_seeded
            if payment is not None:
                line.paid = payment.paid or 0  # the encoder leaves out only the default object itself
                line.held = payment.held or 0
            if reports:
                line.kept = _n_kept(job, reports)
                self._journal.write_all([*map(_step_line, reports[line.kept :]), line])
            else:
                self._journal.write(line)
        if self.steps is not None and not provisional:
            self.steps.finish(job, reports)
        self.history.n_results += 1
        if payment is not None:
            self.history.pay(slot, *payment)
        details = job.space, score, metrics, error, started, finished, stderr, state, reached, reports
        evaluation = Evaluation(*place + details, job.previous, self.seed)
        if self.history.goal.bounds:
            evaluation = self.history.goal.judged(evaluation)
        if slot in self.provisional:
            self._revise(evaluation, provisional)
            return evaluation
        if provisional:
            self.provisional.add(slot)
        self._policy.recorded(evaluation)
        decisions = self.core.finish(evaluation)
        if self.provisional:
            self._unsettled.append((slot, decisions))
        elif self.followers:
            self._announce([EvaluationFinished(evaluation), *decisions])
        return evaluation

    def take_over(self, job: Job, known: Evaluation) -> None:
        """Give a job the result of an equal one. One that was voided keeps its times."""
        outcome = Outcome(known.score, known.metrics or None, known.error)
        times = (known.started, known.finished) if self.core.result(known.slot) is not known else None
        self.record(
            job,
            outcome,
            state=known.state,
            reached=known.reached,
            reports=known.reports,
            cached=True,
            times=times,
        )

    def fail_provisionally(self, job: Job, outcome: Outcome) -> None:
        known = self.core.result(job.slot) if job.slot in self.provisional else None
        if known is None or known.error != outcome.error:
            self.record(job, outcome, provisional=True)

    def record_call(self, job: Job, example: int, outcome: Outcome, payment: Payment | None) -> None:
        assert outcome.score is not None
        paid, held = payment or (0, 0)
        if self._journal is not None:
            line = CallLine(job.point, example, outcome.score, store_metrics(outcome.metrics), held or 0)
            line.slot = job.slot if paid or held else None
            line.error = outcome.error
            self._journal.write(line)
        self.history.pay(job.slot, paid, held)

    def record_config(self, point: Point, key: str) -> None:
        assert self.history.calls is not None
        if self._journal is not None:
            self._journal.write(ConfigLine(point, key))
        self.history.calls.set_config(point, key)

    def record_reuse(self, lines: Iterable[ReuseLine]) -> None:
        def applied() -> Iterator[ReuseLine]:
            assert self.history.calls is not None
            for line in lines:
                yield line
                apply_reuse(self.history.calls, line)

        if self._journal is None:
            deque(applied(), maxlen=0)
        else:
            self._journal.write_all(applied())

    def spend(self, slot: int, payment: Payment) -> None:
        """Record money that goes with no result."""
        if self._journal is not None and any(payment):
            self._journal.write(SpendLine(payment.paid or 0, payment.held or 0, slot))
        self.history.pay(slot, *payment)

    def void(self) -> list[Evaluation]:
        """Strike out every result from the first provisional failure on, and make a new core of the rest.

        Gives the voided results that were not provisional.
        """
        kept = {evaluation.slot: evaluation for evaluation in self.core.evaluations()}
        voided = [kept.pop(slot) for slot, _ in self._unsettled]
        if self._journal is not None:
            self._journal.write(VoidLine([evaluation.slot for evaluation in voided]))
        spare = [evaluation for evaluation in voided if evaluation.slot not in self.provisional]
        self._unsettled.clear()
        self._starts.clear()
        self.provisional.clear()
        self.is_overturned = False
        blocks = begun(self.core.schedule.blocks, kept.values())
        self._n_blocks = len(blocks)
        if (rounds := self.history.race) is not None:
            del rounds[n_standing(rounds, kept) :]
            self._n_rounds = min(self._n_rounds, len(rounds))
        self.core = core_for(evolve(self.core.definition, blocks=blocks), kept, self.history)
        return spare

    def announce_all(self) -> None:
        """At the end of a run, what is still provisional is the result for now."""
        while self._unsettled:
            self._announce_next()

    def stop(self, reason: StopReason | None, own_failures: bool) -> None:
        if self._journal is not None:
            self._write_rounds(self._journal, self.history.race or [])
            self._journal.write(StopLine(reason, own_failures))

    def _write_rounds(self, journal: Writer, rounds: list[RaceRound]) -> None:
        for leader, confidence, slots in rounds[self._n_rounds :]:
            journal.write(RoundLine(leader, confidence, list(slots)))
        self._n_rounds = len(rounds)

    def _revise(self, evaluation: Evaluation, provisional: bool) -> None:
        """Take the verdict on a provisional failure, or its latest error."""
        if evaluation.score is not None:
            self.is_overturned = True
            return
        if not provisional:
            self.provisional.remove(evaluation.slot)
        self.core.confirm(evaluation)
        while self._unsettled and self._unsettled[0][0] not in self.provisional:
            self._announce_next()

    def _announce_next(self) -> None:
        slot, decisions = self._unsettled.popleft()
        evaluation = self.core.result(slot)
        assert evaluation is not None
        self._announce([EvaluationFinished(evaluation), *decisions])

    def _announce(self, events: list[Event]) -> None:
        for event in events:
            for follower in self.followers:
                follower(event)


def _n_kept(job: Job, reports: tuple[Report, ...]) -> int:
    earlier = () if job.previous is None else job.previous.reports
    pairs = zip(earlier, reports, strict=False)
    return next((n for n, (old, new) in enumerate(pairs) if old != new), min(len(earlier), len(reports)))


def _step_line(report: Report) -> StepLine:
    step, score, metrics = report
    return StepLine(step, score if score == score else None, store_metrics(metrics or None))
