"""One open bracket: its iteration, with each run tied to a slot of the plan."""

import heapq
from collections.abc import Iterator, Mapping
from typing import Any

from .._values.errors import DefinitionError
from .._values.evaluation import Evaluation, Job
from .._values.space import Point, Space
from ..events import BracketFinished, Event, TrialEliminated, TrialPromoted
from ..iteration import BaseIteration, SuccessiveResampling
from ..iteration._datum import ConfigId, EvaluationRun
from .definition import Definition


class OpenBracket:
    """Promoted trials fill a round's first slots, in order of trial id. New trials fill the rest."""

    def __init__(self, definition: Definition, number: int, first_slot: int, events: list[Event]) -> None:
        self._space, self._maximize, self._events = (
            definition.space,
            definition.direction == "maximize",
            events,
        )
        self._sizes, self._budgets = zip(*definition.plan.brackets[number].rounds, strict=True)
        self._iteration = definition.iteration(number, list(self._sizes), list(self._budgets), _no_sampler)
        self.number, self.round, self.first_slot, self.filled = number, 0, first_slot, 0
        self.contenders: dict[ConfigId, Evaluation] = {}  # the latest success of each trial that may go on
        self._running: dict[int, ConfigId] = {}
        self._leaders: list[tuple[float, int, ConfigId]] = []
        kind = type(self._iteration)
        # A user's own rule, even just a quota, may depend on the whole round.
        self._ranks_by_loss = (
            kind.promote is BaseIteration.promote
            and kind.process_results is BaseIteration.process_results
            and kind.quota in (BaseIteration.quota, SuccessiveResampling.quota)
        )

    @property
    def finished(self) -> bool:
        return self._iteration.is_finished

    @property
    def vacancies(self) -> range:
        """The slots of the current round that still need a new trial."""
        return range(self.first_slot + self.filled, self.first_slot + self._sizes[self.round])

    def add(self, point: Point) -> Job:
        """Start a trial in the first vacancy."""
        self._iteration.add_configuration(_LazyConfig(self._space, point))
        return self._next_job()

    def finish(self, evaluation: Evaluation) -> list[Job]:
        """Take a result. If it ends the round, give the jobs of the promoted trials."""
        run = EvaluationRun(self._running.pop(evaluation.slot), evaluation, self._maximize)
        self._iteration.register_result(run, True)
        if self.round + 1 < len(self._sizes):
            self._rank(run)
        elif self.round:
            self.contenders.pop(run.id, None)
        if self._running or self.filled < self._sizes[self.round]:
            return []
        return self._end_round()

    def _rank(self, run: EvaluationRun) -> None:
        """Tell as early as possible who is out, so that their state and generators can be let go."""
        self.contenders[run.id] = run.evaluation
        if (loss := run.loss) is None:
            self._eliminate(run.id)
        elif self._ranks_by_loss:
            heapq.heappush(self._leaders, (-loss, -run.evaluation.trial_id, run.id))
            if len(self._leaders) > self._iteration.quota(self.round + 1):
                self._eliminate(heapq.heappop(self._leaders)[2])

    def _eliminate(self, config_id: ConfigId) -> None:
        evaluation = self.contenders.pop(config_id)
        self._events.append(TrialEliminated(evaluation))

    def _end_round(self) -> list[Job]:
        iteration = self._iteration
        iteration.process_results()
        is_last = self.round + 1 == len(self._sizes)
        if iteration.is_finished != is_last or not (is_last or iteration.stage == self.round + 1):
            raise DefinitionError(
                f"{type(iteration).__name__}.process_results must move on by exactly one stage"
            )
        if is_last:
            self._events.append(BracketFinished(self.number))
            return []
        self.first_slot += self._sizes[self.round]
        self.round, self.filled, self._leaders = self.round + 1, 0, []
        jobs = [self._next_job() for _ in range(iteration.actual_num_configs[self.round])]
        promoted = set(self._running.values())
        for config_id in [config_id for config_id in self.contenders if config_id not in promoted]:
            self._eliminate(config_id)
        self._events += [TrialPromoted(job.previous, job.budget) for job in jobs if job.previous]
        return jobs

    def _next_job(self) -> Job:
        run = self._iteration.get_next_run()
        if run is None or self.filled >= self._sizes[self.round]:
            raise DefinitionError(f"{type(self._iteration).__name__} must queue the configs that it counts")
        config_id, config, _ = run
        slot = self.first_slot + self.filled
        self.filled += 1
        self._running[slot] = config_id
        previous = self.contenders.get(config_id)
        point = config.point if type(config) is _LazyConfig else self._space.encode(config)
        trial_id = slot if previous is None else previous.trial_id
        return Job(
            slot, trial_id, self.number, self.round, self._budgets[self.round], point, self._space, previous
        )


class _LazyConfig(Mapping[str, Any]):
    """A config that is decoded only if a promotion rule looks at it."""

    __slots__ = ("point", "space")

    def __init__(self, space: Space, point: Point) -> None:
        self.space, self.point = space, point

    def __getitem__(self, name: str) -> Any:
        return self.space.originals(self.point)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.space.labels(self.point))

    def __len__(self) -> int:
        return len(self.space.labels(self.point))


def _no_sampler(budget: float) -> None:
    raise DefinitionError("an iteration in a sweep can't sample: leave slots empty, and the sweep fills them")
