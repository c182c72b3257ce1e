"""The scheduler's core: results in, jobs and decisions out.

Promotions wait only for their own bracket. New trials are proposed by one cursor that walks the schedule's
fixed order of steps, and halts at the first step whose outcome is not in yet. So every proposal sees the same
history, however the real results arrive.

Invariants, which ``check_invariants`` tests:

- A slot is at most one of: recorded but not yet reached, unfinished, done, and unused.
- Every ready job is unfinished, and every unfinished job is in its open bracket's present round.
- An open bracket has a vacancy or an unfinished job, and a promoted trial that is running is a contender.
"""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping

from .._model.evaluation import Evaluation, Job
from .._space.space import Point
from .._util.errors import CheckpointError
from ..events import Event
from .bracket import OpenBracket
from .definition import Definition
from .proposer import Proposer
from .schedule import FINISHED, Schedule


class Core:
    """``recorded`` results, by slot, are taken over as their turn comes, and are never handed out."""

    def __init__(self, definition: Definition, recorded: Mapping[int, Evaluation] | None = None) -> None:
        self.definition = definition
        self._schedule = schedule = Schedule(definition.blocks)
        self._recorded = dict(recorded or {})
        self._unfinished: dict[int, Job] = {}
        self._done: dict[int, Evaluation] = {}
        self._unused: set[int] = set()
        self._ready: list[int] = []  # a heap of the unfinished slots that have not been taken
        self._brackets: dict[int, OpenBracket] = {}
        self._decisions: list[Event] = []
        self._proposer = Proposer(definition, schedule)
        learns = definition.sampler.learns
        self._steps = schedule.imaginary_run(definition.lookahead) if learns else schedule.plan_order()
        self._step = next(self._steps, None)

    @property
    def finished(self) -> bool:
        return self._schedule.is_over(len(self._done) + len(self._unused))

    def take(self) -> Job | OpenBracket | None:
        """The earliest job that has its config, or else a new trial's.

        If the sampler may be slow, it gives the bracket instead, for the caller to ``propose`` and ``fill``.
        """
        if not self._ready and (bracket := self._next_vacancy()) is not None:
            if not self._proposer.is_quick:
                return bracket
            self.fill(bracket, self._proposer.propose(bracket))
        return self.take_ready()

    def take_ready(self) -> Job | None:
        return self._unfinished[heapq.heappop(self._ready)] if self._ready else None

    def propose(self, bracket: OpenBracket) -> Point:
        """A config for a vacancy. It may run in a thread, while ``finish`` and ``take_ready`` go on."""
        return self._proposer.propose(bracket)

    def fill(self, bracket: OpenBracket, point: Point) -> None:
        self._admit(bracket, [bracket.add(point)])

    def finish(self, evaluation: Evaluation) -> list[Event]:
        """Take a job's result, and give the decisions that follow from it."""
        del self._unfinished[evaluation.slot]
        bracket = self._brackets[evaluation.bracket]
        if jobs := self._settle(bracket, evaluation):
            self._admit(bracket, jobs)
        decisions = self._decisions[:]
        self._decisions.clear()
        return decisions

    def confirm(self, failure: Evaluation) -> None:
        """Replace a failure by a later one of the same job."""
        self._done[failure.slot] = failure

    def replay(self) -> None:
        """Take over the recorded results now, as far as they can be reached."""
        while self._recorded and (bracket := self._next_vacancy()) is not None:
            self.fill(bracket, self.propose(bracket))
        self._decisions.clear()

    def result(self, slot: int) -> Evaluation | None:
        return self._done.get(slot)

    def evaluations(self) -> tuple[Evaluation, ...]:
        known = self._done | self._recorded if self._recorded else self._done
        return tuple(map(known.__getitem__, sorted(known)))

    def contenders(self) -> Iterator[Evaluation]:
        """The evaluations that a later round may still build on."""
        yield from self._recorded.values()
        for bracket in self._brackets.values():
            yield from bracket.contenders.values()

    def is_unfinished(self, job: Job) -> bool:
        return self._unfinished.get(job.slot) == job

    def check_invariants(self) -> None:
        groups = [set(self._recorded), set(self._unfinished), set(self._done), self._unused]
        assert sum(map(len, groups)) == len(set().union(*groups))
        assert len(set(self._ready) & self._unfinished.keys()) == len(self._ready)
        running = Counter(job.bracket for job in self._unfinished.values())
        for job in self._unfinished.values():
            bracket = self._brackets[job.bracket]
            assert job.round == bracket.round and bracket.slots.start <= job.slot < bracket.next_slot
            assert job.previous is bracket.contenders.get(job.trial_id)
        for number, bracket in self._brackets.items():
            assert bracket.n_running == running[number]
            assert bracket.n_running or bracket.next_slot in bracket.slots

    def _next_vacancy(self) -> OpenBracket | None:
        """The bracket that is next to get a new trial, if the cursor has all that it waits for."""
        while self._step is not None:
            slot, number, round_ = self._step
            if slot in self._unused:
                pass
            elif number == FINISHED:
                if slot not in self._done:
                    return None
                self._proposer.finished(self._done[slot])
            elif (occupant := self._unfinished.get(slot) or self._done.get(slot)) is not None:
                self._proposer.launched(occupant)
            else:
                bracket = self._brackets.get(number) or self._open(number)
                if bracket.round < round_:
                    return None
                if slot not in self._recorded:
                    return bracket
                self.fill(bracket, self._recorded[slot].point)
                continue
            self._step = next(self._steps, None)
        return None

    def _open(self, number: int) -> OpenBracket:
        rule = self.definition.rule(number, self._schedule.brackets[number])
        space = self.definition.space
        self._brackets[number] = OpenBracket(
            number, self._schedule, rule, space, self._decisions, self._unused
        )
        return self._brackets[number]

    def _admit(self, bracket: OpenBracket, jobs: list[Job]) -> None:
        for job in jobs:  # replayed results may add to the list
            recorded = self._recorded.pop(job.slot, None) if self._recorded else None
            if recorded is None:
                self._unfinished[job.slot] = job
                heapq.heappush(self._ready, job.slot)
            elif (recorded.trial_id, recorded.point) == (job.trial_id, job.point):
                jobs += self._settle(bracket, recorded)
            else:
                raise CheckpointError(
                    f"the checkpoint is damaged: its result for round {job.round} of bracket {job.bracket} "
                    f"(trial {recorded.trial_id}) does not follow from the results before it"
                )

    def _settle(self, bracket: OpenBracket, evaluation: Evaluation) -> list[Job]:
        self._done[evaluation.slot] = evaluation
        jobs = bracket.finish(evaluation)
        if bracket.round != evaluation.round:
            jobs += self._early_refills(bracket)
        elif not bracket.slots:
            del self._brackets[bracket.number]
        return jobs

    def _early_refills(self, bracket: OpenBracket) -> Iterator[Job]:
        """Refills that can't repeat another trial need not wait for the cursor."""
        for slot in range(bracket.next_slot, bracket.slots.stop) if self._proposer.never_repeats else ():
            recorded = self._recorded.get(slot)
            point = recorded.point if recorded else self._proposer.refill(slot)
            if not self._proposer.is_unique(point):
                return
            yield bracket.add(point)
