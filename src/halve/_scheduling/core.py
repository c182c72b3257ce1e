"""The scheduler's core: results in, jobs and decisions out.

Promotions wait only for their own bracket. The order in ``visibility.py`` says which new trial comes next,
and what the sampler and the planner have seen by then.

Invariants, which ``check_invariants`` tests:

- A slot is at most one of: recorded but not yet reached, unfinished, done, and unused.
- Every ready job is unfinished. Every unfinished job is in its open bracket's present round, or ahead.
- An open bracket has a vacancy or an unfinished job, and a promoted trial that is running is a contender.
"""

import heapq
import math
from collections import Counter, deque
from collections.abc import Iterator, Mapping

from .._model.evaluation import Evaluation, Job
from .._model.history import History
from .._space.space import Point
from ..events import Event
from .bracket import Ledger, OpenBracket, does_not_follow
from .definition import Definition
from .planner import Planner
from .proposer import Proposer
from .schedule import Schedule
from .visibility import FixedOrder, FreeOrder


class Core:
    """``recorded`` results, by slot, are taken over as their turn comes, and are never handed out."""

    def __init__(self, definition: Definition, recorded: Mapping[int, Evaluation] | None = None) -> None:
        self.definition = definition
        self.schedule = Schedule(definition.blocks)
        self.ledger = Ledger(dict(recorded or {}))
        self.brackets: dict[int, OpenBracket] = {}
        self.planner = Planner(definition)
        self.proposer = Proposer(definition, self.schedule, self.planner)
        self.unfinished: dict[int, Job] = {}
        self.done: dict[int, Evaluation] = {}
        self.is_out_of_time = False  # it held a job back, as the deadline is too near
        # Launches and results in their real order, which a reproducible sweep must not go by.
        self.news: deque[Job | Evaluation] = deque(maxlen=0 if definition.reproducible else None)
        self._recorded = self.ledger.recorded
        self._ready: list[int] = []  # a heap of the unfinished slots that have not been taken
        self._nearly_decided: dict[int, OpenBracket] = {}
        self._order = FixedOrder(self) if definition.reproducible else FreeOrder(self)

    @property
    def finished(self) -> bool:
        if self.unfinished or len(self.done) + len(self.ledger.unused) < self.schedule.n_slots:
            return False
        return not self.definition.chooses or self._next_vacancy(math.inf) is None

    def take(self, time_left: float = math.inf) -> Job | OpenBracket | None:
        """The earliest job that has its config, or else a new trial's, or else a promotion that is certain.

        If the sampler may be slow, it gives the bracket instead, for the caller to ``propose`` and ``fill``.
        """
        if not self._ready and (bracket := self._next_vacancy(time_left)) is not None:
            if not self.proposer.is_quick:
                return bracket
            self.fill(bracket, self.proposer.propose(bracket))
        while not self._ready and self._nearly_decided:
            self._promote_early()
        return self.take_ready()

    def take_ready(self) -> Job | None:
        return self.unfinished[heapq.heappop(self._ready)] if self._ready else None

    def propose(self, bracket: OpenBracket) -> Point:
        """A config for a vacancy. It may run in a thread, while ``finish`` and ``take_ready`` go on."""
        return self.proposer.propose(bracket)

    def fill(self, bracket: OpenBracket, point: Point) -> None:
        self._admit(bracket, [bracket.add(point)])

    def finish(self, evaluation: Evaluation) -> list[Event]:
        """Take a job's result, and give the decisions that follow from it."""
        del self.unfinished[evaluation.slot]
        bracket = self.brackets[evaluation.bracket]
        self.news.append(evaluation)
        if jobs := self._settle(bracket, evaluation):
            self._admit(bracket, jobs)
        return self.take_decisions() if self.ledger.decisions else []

    def take_decisions(self) -> list[Event]:
        decisions = self.ledger.decisions[:]
        self.ledger.decisions.clear()
        return decisions

    def confirm(self, failure: Evaluation) -> None:
        """Replace a failure by a later one of the same job."""
        self.done[failure.slot] = failure

    def replay(self) -> None:
        """Take over the recorded results now, as far as they can be reached."""
        while self._recorded and (bracket := self._next_vacancy(math.inf)) is not None:
            self.fill(bracket, self.propose(bracket))
        self.ledger.decisions.clear()

    def open(self, number: int) -> OpenBracket:
        bracket = self.schedule.brackets[number]
        rule = self.definition.rule(number, bracket, self.schedule.chosen.get(number))
        self.planner.commit(bracket)
        self.brackets[number] = OpenBracket(number, self.schedule, rule, self.definition.space, self.ledger)
        return self.brackets[number]

    def result(self, slot: int) -> Evaluation | None:
        return self.done.get(slot)

    def evaluations(self) -> tuple[Evaluation, ...]:
        known = self.done | self._recorded if self._recorded else self.done
        return tuple(map(known.__getitem__, sorted(known)))

    def contenders(self) -> Iterator[Evaluation]:
        """The evaluations that a later round may still build on. Each trial's latest comes last."""
        for bracket in self.brackets.values():
            yield from bracket.contenders.values()
            yield from filter(None, bracket.ahead.values())
        yield from map(self._recorded.__getitem__, sorted(self._recorded))

    def is_unfinished(self, job: Job) -> bool:
        return self.unfinished.get(job.slot) == job

    def is_last_round(self, place: Job | Evaluation) -> bool:
        return place.round == self.schedule.brackets[place.bracket].s

    def price(self, place: Job | Evaluation, incremental: bool) -> int:
        """The budget that it spends. A voided result's bracket may be gone."""
        brackets = self.schedule.brackets
        is_continued = incremental and place.trial_id != place.slot
        if is_continued and place.bracket < len(brackets) and place.round <= brackets[place.bracket].s:
            return brackets[place.bracket].price(place.round, incremental)
        return place.budget

    def check_invariants(self) -> None:
        groups = [set(self._recorded), set(self.unfinished), set(self.done), self.ledger.unused]
        assert sum(map(len, groups)) == len(set().union(*groups))
        assert len(set(self._ready) & self.unfinished.keys()) == len(self._ready)
        running = Counter((job.bracket, job.round) for job in self.unfinished.values())
        for job in self.unfinished.values():
            bracket = self.brackets[job.bracket]
            if job.trial_id in bracket.ahead:
                assert job.round == bracket.round + 1
            else:
                assert job.round == bracket.round and bracket.slots.start <= job.slot < bracket.next_slot
            assert job.previous is bracket.contenders.get(job.trial_id)
        for number, bracket in self.brackets.items():
            assert bracket.n_running == running[number, bracket.round]
            assert bracket.n_running or bracket.has_vacancy

    def _next_vacancy(self, time_left: float) -> OpenBracket | None:
        """The bracket whose first vacancy is next to get a config from the sampler."""
        while (bracket := self._order.next_vacancy(time_left)) is not None:
            if bracket.next_slot not in self._recorded:
                return bracket
            self.fill(bracket, self._recorded[bracket.next_slot].point)
        return None

    def _promote_early(self) -> None:
        bracket = next(iter(self._nearly_decided.values()))
        if bracket.may_promote_early and (job := bracket.promote_early()) is not None:
            self._admit(bracket, [job])
        else:
            del self._nearly_decided[bracket.number]

    def _admit(self, bracket: OpenBracket, jobs: list[Job]) -> None:
        for job in jobs:  # replayed results may add to the list
            recorded = self._recorded.pop(job.slot, None) if self._recorded else None
            if recorded is None:
                self.unfinished[job.slot] = job
                heapq.heappush(self._ready, job.slot)
                self.news.append(job)
            elif (recorded.trial_id, recorded.point) == (job.trial_id, job.point):
                jobs += self._settle(bracket, recorded)
            else:
                raise does_not_follow(job.bracket, job.round)

    def _settle(self, bracket: OpenBracket, evaluation: Evaluation) -> list[Job]:
        self.done[evaluation.slot] = evaluation
        round_ = bracket.round
        jobs = bracket.finish(evaluation)
        if bracket.is_finished:
            del self.brackets[bracket.number]
            self._order.hear_of_round(bracket, round_)
            return jobs
        if bracket.round != round_:
            jobs += self._early_refills(bracket)
            self._order.hear_of_round(bracket, round_)
        if bracket.later and bracket.may_promote_early:
            self._nearly_decided[bracket.number] = bracket
        return jobs

    def _early_refills(self, bracket: OpenBracket) -> Iterator[Job]:
        """Refills that can't repeat another trial need not wait for their turn."""
        for slot in range(bracket.next_slot, bracket.slots.stop) if self.proposer.never_repeats else ():
            recorded = self._recorded.get(slot)
            point = recorded.point if recorded else self.proposer.refill(slot)
            if not self.proposer.is_unique(point):
                return
            yield bracket.add(point)


def core_for(definition: Definition, recorded: Mapping[int, Evaluation], history: History) -> Core:
    if definition.candidates is None:
        return Core(definition, recorded)
    from .race.core import RaceCore  # it imports numpy

    return RaceCore(definition, recorded, history)
