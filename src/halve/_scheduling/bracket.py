"""The state machine of one bracket. A trial moves only like this:

    running   -> contender    it succeeded, and there is another round
    running   -> out          it failed, or that was the last round
    contender -> out          the rule is certain of that, or has decided the round
    contender -> running      the rule has decided the round
    contender -> ahead        the rule is certain that it is promoted, and a worker would otherwise idle
    ahead     -> running      the rule has decided the round; a result that came meanwhile is taken now

A round is decided when it has no vacancy and nothing is running. The rule's entrants take the next round's
first slots, and its refills the following ones. A trial's id is the slot in which it began.
"""

from collections.abc import Iterator

from attrs import Factory, define

from .._model.evaluation import Evaluation, Job
from .._space.space import Point, Space
from .._util.errors import CheckpointError
from ..events import BracketFinished, Event, TrialEliminated, TrialPromoted
from .promotion import PromotionRule
from .schedule import Schedule


@define
class Ledger:
    """What the brackets share with the core."""

    recorded: dict[int, Evaluation]  # by slot, until their turn comes. A promoted trial keeps its slot
    decisions: list[Event] = Factory(list)
    unused: set[int] = Factory(set)
    # The slot that an entrant took, by the one it has in order of trial id.
    moved: dict[int, int] = Factory(dict)


class OpenBracket:
    def __init__(
        self, number: int, schedule: Schedule, rule: PromotionRule, space: Space, ledger: Ledger
    ) -> None:
        self.number = number
        self.round = 0
        self.slots = schedule.slots(number, 0)  # that this round uses
        self.next_slot = self.slots.start  # the first vacancy, if it is among them
        self.budget = schedule.brackets[number].min_budget
        self.n_running = 0
        self.contenders: dict[int, Evaluation] = {}  # the latest success of each trial that may go on
        self.ahead: dict[int, Evaluation | None] = {}  # by trial id, with the result if it has come
        self._certain: list[Evaluation] = []  # that are not ahead yet, best last
        self._rounds = schedule.brackets[number].rounds
        self._schedule = schedule
        self._rule = rule
        self._space = space
        self._ledger = ledger
        self._look_ahead()

    @property
    def is_finished(self) -> bool:
        return not self.slots

    @property
    def has_vacancy(self) -> bool:
        return self.next_slot < self.slots.stop

    @property
    def may_promote_early(self) -> bool:
        return not self.is_finished and len(self.later) - self._n_outstanding > len(self.ahead)

    @property
    def _n_outstanding(self) -> int:
        return self.n_running + self.slots.stop - self.next_slot

    def add(self, point: Point) -> Job:
        """Start a trial in the first vacancy."""
        slot = self.next_slot
        point = self._rule.start(slot, point)
        self.next_slot += 1
        self.n_running += 1
        return Job(slot, slot, self.number, self.round, self.budget, point, self._space, None)

    def promote_early(self) -> Job | None:
        if not self._certain:
            certain = self._rule.certain(self.round, self._n_outstanding)
            self._certain = [e for e in reversed(certain) if e.trial_id not in self.ahead]
        if not self._certain:
            return None
        previous = self._certain.pop()
        self.ahead[previous.trial_id] = None
        return self._enter(previous.point, previous)

    def finish(self, evaluation: Evaluation) -> list[Job]:
        """Take a result. If it ends the round, give the jobs of the next round's entrants."""
        if evaluation.round > self.round:
            self.ahead[evaluation.trial_id] = evaluation
            return []
        self.n_running -= 1
        beaten = self._rule.finish(evaluation)
        if self.later:
            self.contenders[evaluation.trial_id] = evaluation
            if out := (evaluation if evaluation.score is None else beaten):
                self._eliminate(out.trial_id)
        elif self.round:
            self.contenders.pop(evaluation.trial_id, None)
        if self.n_running or self.next_slot < self.slots.stop:
            return []
        return self._end_round()

    def _end_round(self) -> list[Job]:
        capacity = self.later
        entrants, n_refills = self._rule.decide(self.round, capacity)
        promoted = {previous.trial_id for _, previous in entrants if previous is not None}
        if any(
            t not in promoted or slot not in capacity[: len(entrants)] for t, slot in self._places.items()
        ):
            raise does_not_follow(self.number, self.round + 1)
        for trial_id in [trial_id for trial_id in self.contenders if trial_id not in promoted]:
            self._eliminate(trial_id)
        self.slots = capacity[: len(entrants) + n_refills]
        self.next_slot = capacity.start + len(entrants)
        if self.is_finished:
            for round_ in range(self.round + 1, len(self._rounds)):
                self._ledger.unused.update(self._schedule.slots(self.number, round_))
            self._ledger.decisions.append(BracketFinished(self.number))
            return []
        self._ledger.unused.update(capacity[len(self.slots) :])
        ahead = self.ahead
        jobs = [self._enter(point, e) for point, e in entrants if e is None or e.trial_id not in ahead]
        for slot, (_, previous) in zip(capacity, entrants, strict=False):
            if previous is not None and self._places[previous.trial_id] != slot:
                self._ledger.moved[slot] = self._places[previous.trial_id]
        self.round += 1
        self.budget = self._rounds[self.round].budget
        self.n_running = len(entrants)
        self.ahead = {}
        self._look_ahead()
        for evaluation in filter(None, ahead.values()):
            jobs += self.finish(evaluation)
        return jobs

    def _look_ahead(self) -> None:
        """Get the next round's slots ready."""
        is_last = self.round + 1 == len(self._rounds)
        self.later = later = range(0) if is_last else self._schedule.slots(self.number, self.round + 1)
        recorded = filter(None, map(self._ledger.recorded.get, later if self._ledger.recorded else ()))
        self._places = {e.trial_id: e.slot for e in recorded if e.trial_id < later.start}
        taken = set(self._places.values())
        self._free: Iterator[int] = (slot for slot in later if slot not in taken)
        self._certain = []

    def _enter(self, point: Point, previous: Evaluation | None) -> Job:
        """A job of the next round."""
        budget = self._rounds[self.round + 1].budget
        if previous is None:
            slot = trial_id = next(self._free)
        else:
            trial_id = previous.trial_id
            slot = self._places[trial_id] = self._places.get(trial_id) or next(self._free)
            self._ledger.decisions.append(TrialPromoted(previous, budget))
        return Job(slot, trial_id, self.number, self.round + 1, budget, point, self._space, previous)

    def _eliminate(self, trial_id: int) -> None:
        self._ledger.decisions.append(TrialEliminated(self.contenders.pop(trial_id)))


def does_not_follow(bracket: int, round_: int) -> CheckpointError:
    return CheckpointError(
        f"the checkpoint is damaged: a result for round {round_} of bracket {bracket} "
        "does not follow from the results before it"
    )
