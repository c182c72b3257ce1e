"""The state machine of one bracket. Pass a subclass as ``Sweep(iteration=...)`` to change who is promoted.

Here a round is a *stage*, and scores are *losses*: lower is better, whatever the sweep's direction.
"""

import enum
import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from operator import attrgetter
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from ._model.evaluation import Evaluation
from ._model.goal import Goal
from ._model.result import Result
from ._model.schedules import promote_top_k
from ._util.errors import DefinitionError, finite_number, whole_number

__all__ = [
    "BaseIteration",
    "Datum",
    "Run",
    "Status",
    "SuccessiveHalving",
    "SuccessiveResampling",
    "WarmStartIteration",
]

# (iteration, stage at which the trial entered, slot in that stage)
type ConfigId = tuple[int, int, int]

_NO_INFO: Mapping[str, Any] = MappingProxyType({})


class Status(enum.StrEnum):
    """Where a config stands in its iteration."""

    QUEUED = "QUEUED"  # added, or promoted
    RUNNING = "RUNNING"
    REVIEW = "REVIEW"  # it has a finite loss, and waits for the rest of its stage
    CRASHED = "CRASHED"
    TERMINATED = "TERMINATED"  # not promoted
    COMPLETED = "COMPLETED"  # it succeeded in the last stage


class Run(Protocol):
    """A finished job, as ``register_result`` reads it."""

    @property
    def id(self) -> ConfigId:
        """The id that ``get_next_run`` gave."""

    @property
    def kwargs(self) -> Mapping[str, Any]:
        """``config`` and ``budget``."""

    @property
    def result(self) -> Mapping[str, Any] | None:
        """``loss`` and ``info``, or None after a crash."""

    @property
    def timestamps(self) -> Mapping[str, float]:
        """When it started and finished."""

    @property
    def exception(self) -> str | None:
        """The traceback, after a crash."""


class EvaluationRun(NamedTuple):
    """An ``Evaluation``, seen as a ``Run``."""

    id: ConfigId
    evaluation: Evaluation
    goal: Goal

    @property
    def kwargs(self) -> Mapping[str, Any]:
        return {"config": self.evaluation.config, "budget": self.evaluation.budget}

    @property
    def result(self) -> Mapping[str, Any] | None:
        score = self.evaluation.score
        return None if score is None else {"loss": self.goal.loss(score), "info": self.evaluation.metrics}

    @property
    def timestamps(self) -> Mapping[str, float]:
        started = self.evaluation.started
        finished = self.evaluation.finished
        return {"submitted": started, "started": started, "finished": finished}

    @property
    def exception(self) -> str | None:
        return self.evaluation.error


class Datum:
    """A trial's config, status and current budget, with its results, times and errors by budget."""

    __slots__ = ("budget", "config", "config_info", "exceptions", "loss", "results", "status", "time_stamps")

    def __init__(
        self,
        config: Mapping[str, Any],
        config_info: Mapping[str, Any],
        results: dict[float, Any] | None = None,
        time_stamps: dict[float, Any] | None = None,
        exceptions: dict[float, Any] | None = None,
        status: str = Status.QUEUED,
        budget: float = 0,
    ) -> None:
        self.config = config
        self.config_info = config_info
        self.status = status
        self.budget = budget
        self.loss = math.nan  # the latest
        self.results = results or {}
        self.time_stamps = time_stamps or {}
        self.exceptions = exceptions or {}

    def record(self, run: Run) -> None:
        """Take in a run at the current budget."""
        self.results[self.budget] = result = run.result
        self.time_stamps[self.budget] = run.timestamps
        self.exceptions[self.budget] = run.exception
        self.loss = math.nan if result is None or result["loss"] is None else float(result["loss"])
        self.status = Status.REVIEW if math.isfinite(self.loss) else Status.CRASHED

    def __repr__(self) -> str:
        return (
            f"Datum(config={dict(self.config)}, status={self.status}, budget={self.budget}, loss={self.loss})"
        )


class BaseIteration:
    """Decides which config of a bracket runs next, at which budget.

    Override ``promote`` for another promotion rule, or ``process_results`` for full control.

    Args:
        HPB_iter: the bracket's number.
        num_configs: the slots in each stage.
        budgets: the budget of each stage.
        config_sampler: takes a budget, and gives a config or ``(config, info)``.
        logger: if given, its ``debug`` hears of each promotion.
        result_logger: if given, its ``new_config(id, config, info)`` hears of each new config.
    """

    def __init__(
        self,
        HPB_iter: int,
        num_configs: Sequence[int],
        budgets: Sequence[float],
        config_sampler: Callable[[float], Any],
        logger: Any = None,
        result_logger: Any = None,
    ) -> None:
        if len(num_configs) != len(budgets):
            raise DefinitionError(
                f"num_configs has {len(num_configs)} stages, but budgets has {len(budgets)}"
            )
        self.HPB_iter = HPB_iter
        self.num_configs = num_configs
        self.budgets = budgets
        self.config_sampler = config_sampler
        self.logger = logger
        self.result_logger = result_logger
        self.data: dict[ConfigId, Datum] = {}
        self.stage = 0
        self.actual_num_configs = [0] * len(num_configs)
        self.num_running = 0
        self.is_finished = len(num_configs) == 0
        self._queue: deque[ConfigId] = deque()
        self._queue_stage = 0

    def add_configuration(
        self, config: Mapping[str, Any] | None = None, config_info: Mapping[str, Any] | None = None
    ) -> ConfigId:
        """Queue a config in the current stage, sampling one if none is given, and give its id."""
        stage = self.stage
        if self.is_finished:
            raise RuntimeError("the iteration is finished")
        if self.actual_num_configs[stage] >= self.num_configs[stage]:
            raise RuntimeError(f"stage {stage} is full")
        if config is None:
            sample = self.config_sampler(self.budgets[stage])
            config, config_info = sample if isinstance(sample, tuple) else (sample, config_info)
        config_id = (self.HPB_iter, stage, self.actual_num_configs[stage])
        self.data[config_id] = Datum(config, config_info or _NO_INFO, budget=self.budgets[stage])
        self.actual_num_configs[stage] += 1
        self._queue.append(config_id)
        if self.result_logger is not None:
            self.result_logger.new_config(config_id, config, dict(config_info or {}))
        return config_id

    def get_next_run(self) -> tuple[ConfigId, Mapping[str, Any], float] | None:
        """The next ``(id, config, budget)``; None if finished, or if the stage waits for running jobs."""
        while not self.is_finished:
            if self._queue_stage != self.stage:
                # Read from the statuses, which is all that an overridden process_results has to set.
                self._queue = deque(self._with_status(Status.QUEUED))
                self._queue_stage = self.stage
            if self._queue:
                config_id = self._queue.popleft()
                datum = self.data[config_id]
                datum.status = Status.RUNNING
                self.num_running += 1
                return config_id, datum.config, datum.budget
            if self.actual_num_configs[self.stage] < self.num_configs[self.stage]:
                self.add_configuration()
            elif self.num_running:
                break
            else:
                self.process_results()
        return None

    def register_result(self, job: Run, skip_sanity_checks: bool = False) -> None:
        """Record a finished job. No result, or a loss that is not finite, is a crash."""
        if self.is_finished:
            raise RuntimeError("the iteration is finished")
        datum = self.data[job.id]
        if not skip_sanity_checks:
            if datum.status != Status.RUNNING:
                raise RuntimeError(f"config {job.id} is {datum.status}, not RUNNING")
            if (datum.config, datum.budget) != (job.kwargs["config"], job.kwargs["budget"]):
                raise RuntimeError(f"config {job.id} was handed out with another config or budget")
        datum.record(job)
        self.num_running -= 1

    def process_results(self) -> None:
        """End the current stage: queue the promoted trials in the next one, or finish."""
        self.stage += 1
        if self.stage >= len(self.num_configs):
            self.finish_up()
            return
        config_ids = self._with_status(Status.REVIEW)
        verdicts = list(self.promote(config_ids, [self.data[config_id].loss for config_id in config_ids]))
        if len(verdicts) != len(config_ids) or sum(map(bool, verdicts)) > self.num_configs[self.stage]:
            raise DefinitionError(
                f"{type(self).__name__}.promote must give {len(config_ids)} bools, "
                f"at most {self.num_configs[self.stage]} of them true"
            )
        for config_id, promoted in zip(config_ids, verdicts, strict=True):
            datum = self.data[config_id]
            datum.status = Status.QUEUED if promoted else Status.TERMINATED
            if promoted:
                datum.budget = self.budgets[self.stage]
                self.actual_num_configs[self.stage] += 1
                if self.logger is not None:
                    self.logger.debug(f"promoted {config_id} to budget {datum.budget}")

    def promote(self, config_ids: Sequence[ConfigId], losses: Sequence[float]) -> Sequence[bool]:
        """For each trial that succeeded, whether it enters ``self.stage``. It must depend on no clock."""
        chosen = set(promote_top_k([-loss for loss in losses], self.quota(self.stage)))
        return [index in chosen for index in range(len(config_ids))]

    def quota(self, stage: int) -> int:
        """How many of the best trials ``promote`` lets into ``stage``."""
        return self.num_configs[stage]

    def finish_up(self) -> None:
        """End the iteration, and mark the configs that succeeded in its last stage as completed."""
        if self.num_running or self._with_status(Status.QUEUED):
            raise RuntimeError("the iteration still has queued or running configs")
        for config_id in self._with_status(Status.REVIEW):
            self.data[config_id].status = Status.COMPLETED
        self.is_finished = True

    def _with_status(self, status: Status) -> list[ConfigId]:
        return [config_id for config_id, datum in self.data.items() if datum.status == status]


class SuccessiveHalving(BaseIteration):
    """Fills each stage with the lowest losses of the stage before. Ties go to the earlier trial."""


class SuccessiveResampling(BaseIteration):
    """Leaves a share ``resampling_rate`` of each later stage to new configs.

    At least ``min_samples_advance`` trials are promoted, if there are so many slots.
    """

    def __init__(
        self, *args: Any, resampling_rate: float = 0.5, min_samples_advance: int = 1, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.resampling_rate = finite_number("resampling_rate", resampling_rate)
        self.min_samples_advance = whole_number("min_samples_advance", min_samples_advance, minimum=0)
        if not 0 <= resampling_rate <= 1:
            raise DefinitionError(f"resampling_rate must be from 0 to 1, not {resampling_rate}")

    def quota(self, stage: int) -> int:
        kept = 1 - Fraction(self.resampling_rate).limit_denominator()  # in floats, 10 * (1 - 0.7) > 3
        slots = self.num_configs[stage]
        return min(slots, max(self.min_samples_advance, math.ceil(slots * kept)))


class WarmStartIteration(BaseIteration):
    """Holds an earlier result's trials as iteration -1, with the last run ending at time 0.

    It schedules nothing. If a ``config_generator`` is given, each run is replayed to its
    ``new_result(job, update_model)``; the flag is true for the last run of each budget.
    """

    def __init__(self, result: Result, config_generator: Any = None) -> None:
        super().__init__(-1, (), (), config_sampler=lambda budget: None)
        self.runs: list[EvaluationRun] = []
        ids: dict[int, ConfigId] = {}
        for evaluation in sorted(result.evaluations, key=attrgetter("trial_id", "budget")):
            config_id = ids.setdefault(evaluation.trial_id, (-1, 0, len(ids)))
            datum = self.data.setdefault(config_id, Datum(evaluation.config, {}))
            datum.budget = evaluation.budget
            self.runs.append(EvaluationRun(config_id, evaluation, result.goal))
            datum.record(self.runs[-1])
        for config_id in self._with_status(Status.REVIEW):
            self.data[config_id].status = Status.COMPLETED
        self.fix_timestamps(0.0)
        if config_generator is not None:
            last = {run.evaluation.budget: run for run in self.runs}
            for run in self.runs:
                config_generator.new_result(run, update_model=run is last[run.evaluation.budget])

    def fix_timestamps(self, time_ref: float) -> None:
        """Shift the times so that the last run ends at ``time_ref``, which is time 0 of the new run."""
        end = max((run.evaluation.finished for run in self.runs), default=0.0)
        for run in self.runs:
            shifted = {name: time - end + time_ref for name, time in run.timestamps.items()}
            self.data[run.id].time_stamps[run.evaluation.budget] = shifted
