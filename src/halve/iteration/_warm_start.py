"""An earlier result, as a finished iteration."""

from operator import attrgetter
from typing import Any

from .._values.result import Result
from ._base import BaseIteration
from ._datum import ConfigId, Datum, EvaluationRun, Status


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
            self.runs.append(EvaluationRun(config_id, evaluation, result.direction == "maximize"))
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
