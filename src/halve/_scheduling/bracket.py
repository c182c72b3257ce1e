"""The state machine of one bracket. A trial moves only like this:

    running   -> contender    it succeeded, and there is another round
    running   -> out          it failed, or that was the last round
    contender -> out          the rule is certain of that, or has decided the round
    contender -> running      the rule has decided the round

A round is decided when it has no vacancy and nothing is running. The rule's entrants take the next round's
first slots, and its refills the following ones. A trial's id is the slot in which it began.
"""

from .._model.evaluation import Evaluation, Job
from .._space.space import Point, Space
from ..events import BracketFinished, Event, TrialEliminated, TrialPromoted
from .promotion import PromotionRule
from .schedule import Schedule


class OpenBracket:
    """Its decisions are appended to ``events``, and the slots that it leaves unused added to ``unused``."""

    def __init__(
        self,
        number: int,
        schedule: Schedule,
        rule: PromotionRule,
        space: Space,
        events: list[Event],
        unused: set[int],
    ) -> None:
        self.number = number
        self.round = 0
        self.slots = schedule.slots(number, 0)  # that this round uses
        self.next_slot = self.slots.start  # the first vacancy, if it is among them
        self.budget = schedule.brackets[number].min_budget
        self.n_running = 0
        self.contenders: dict[int, Evaluation] = {}  # the latest success of each trial that may go on
        self._rounds = schedule.brackets[number].rounds
        self._schedule = schedule
        self._rule = rule
        self._space = space
        self._events = events
        self._unused = unused

    @property
    def is_finished(self) -> bool:
        return not self.slots

    def add(self, point: Point) -> Job:
        """Start a trial in the first vacancy."""
        return self._launch(self._rule.start(self.next_slot, point), None)

    def finish(self, evaluation: Evaluation) -> list[Job]:
        """Take a result. If it ends the round, give the jobs of the next round's entrants."""
        self.n_running -= 1
        beaten = self._rule.finish(evaluation)
        if self.round + 1 < len(self._rounds):
            self.contenders[evaluation.trial_id] = evaluation
            if out := (evaluation if evaluation.score is None else beaten):
                self._eliminate(out.trial_id)
        elif self.round:
            self.contenders.pop(evaluation.trial_id, None)
        if self.n_running or self.next_slot < self.slots.stop:
            return []
        return self._end_round()

    def _end_round(self) -> list[Job]:
        later = [self._schedule.slots(self.number, r) for r in range(self.round + 1, len(self._rounds))]
        capacity = later[0] if later else range(0)
        entrants, n_refills = self._rule.decide(self.round, capacity)
        self.slots = capacity[: len(entrants) + n_refills]
        self.next_slot = capacity.start
        promoted = {previous.trial_id for _, previous in entrants if previous is not None}
        for trial_id in [trial_id for trial_id in self.contenders if trial_id not in promoted]:
            self._eliminate(trial_id)
        if self.is_finished:
            self._unused.update(*later)
            self._events.append(BracketFinished(self.number))
            return []
        self._unused.update(capacity[len(self.slots) :])
        self.round += 1
        self.budget = self._rounds[self.round].budget
        self._events += [TrialPromoted(previous, self.budget) for _, previous in entrants if previous]
        return [self._launch(point, previous) for point, previous in entrants]

    def _launch(self, point: Point, previous: Evaluation | None) -> Job:
        slot = self.next_slot
        self.next_slot += 1
        self.n_running += 1
        trial_id = slot if previous is None else previous.trial_id
        return Job(slot, trial_id, self.number, self.round, self.budget, point, self._space, previous)

    def _eliminate(self, trial_id: int) -> None:
        self._events.append(TrialEliminated(self.contenders.pop(trial_id)))
