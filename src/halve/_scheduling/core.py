"""The scheduler's core: results in, jobs and events out.

Promotions wait only for their own bracket. New trials are proposed by one cursor that walks a fixed
order of steps (see `order`), and halts at the first step whose outcome is not in yet. So every proposal
sees the same history, however the real results arrive.
"""

import heapq
from collections.abc import Iterator, Mapping

from .._values.errors import CheckpointError
from .._values.evaluation import Evaluation, Job
from .._values.plan import first_slots
from .._values.space import Point
from ..events import Event
from .bracket import OpenBracket
from .definition import Definition
from .order import FINISHED, imaginary_run, plan_order
from .proposer import Proposer


class Core:
    """``recorded`` results, by slot, are taken over as their turn comes, and are never handed out."""

    def __init__(self, definition: Definition, recorded: Mapping[int, Evaluation] | None = None) -> None:
        plan = definition.plan
        self.definition = definition
        self._decisions: list[Event] = []
        self._recorded = dict(recorded or {})
        self._done: dict[int, Evaluation] = {}
        self._unfinished: dict[int, Job] = {}
        self._ready: list[int] = []
        self._brackets: dict[int, OpenBracket] = {}
        self._first_slots = first_slots(plan)
        self._proposer = Proposer(definition)
        self.quick_to_propose = self._proposer.quick
        self._steps = (
            imaginary_run(plan, self._first_slots, definition.lookahead)
            if definition.sampler.learns
            else plan_order(plan, self._first_slots, definition.extensions)
        )
        self._step = next(self._steps, None)

    @property
    def finished(self) -> bool:
        return len(self._done) == self._first_slots[-1]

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

    def replay(self) -> None:
        """Take over the recorded results now, as far as they can be reached."""
        while self._recorded and (vacancy := self.vacancy()) is not None:
            self.fill(vacancy, self.propose(vacancy))
        self._decisions.clear()

    def take(self) -> Job | None:
        """The earliest job in the plan that has its config."""
        return self._unfinished[heapq.heappop(self._ready)] if self._ready else None

    def vacancy(self) -> OpenBracket | None:
        """The bracket that is next to get a new trial, if the cursor has all that it waits for."""
        while self._step is not None:
            slot, number, round_ = self._step
            if number == FINISHED:
                if slot not in self._done:
                    return None
                self._proposer.finished(self._done[slot])
            elif (occupant := self._unfinished.get(slot) or self._done.get(slot)) is not None:
                self._proposer.launched(slot, occupant.point, occupant.budget, occupant.trial_id == slot)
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

    def propose(self, bracket: OpenBracket) -> Point:
        """A config for a vacancy. It may run in a thread, while ``finish`` and ``take`` go on."""
        slot = bracket.first_slot + bracket.filled
        return self._proposer.propose(slot, bracket.number, bracket.round, bracket.filled)

    def fill(self, bracket: OpenBracket, point: Point) -> None:
        self._admit(bracket, [bracket.add(point)])

    def result(self, slot: int) -> Evaluation | None:
        return self._done.get(slot)

    def confirm(self, failure: Evaluation) -> None:
        """Replace a failure by a later one of the same job."""
        self._done[failure.slot] = failure

    def finish(self, evaluation: Evaluation) -> list[Event]:
        """Take a job's result, and give the decisions that follow from it."""
        del self._unfinished[evaluation.slot]
        bracket = self._brackets[evaluation.bracket]
        if jobs := self._settle(bracket, evaluation):
            self._admit(bracket, jobs)
        decisions = self._decisions[:]
        self._decisions.clear()
        return decisions

    def _open(self, number: int) -> OpenBracket:
        self._brackets[number] = OpenBracket(
            self.definition, number, self._first_slots[number], self._decisions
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
        elif bracket.finished:
            del self._brackets[bracket.number]
        return jobs

    def _early_refills(self, bracket: OpenBracket) -> Iterator[Job]:
        """Refills that can't repeat another trial need not wait for the cursor."""
        for slot in bracket.vacancies if self._proposer.scatters else ():
            recorded = self._recorded.get(slot)
            point = recorded.point if recorded else self._proposer.refill(slot)
            if not self._proposer.is_scattered(point):
                return
            yield bracket.add(point)
