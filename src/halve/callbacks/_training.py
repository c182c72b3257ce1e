"""What the callbacks share.

A callback holds only its metric's name, so it can be copied, pickled, and used by many trials at once.
Whatever changes is in a ``Training``, which belongs to the trial.
"""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn, Self
from weakref import WeakKeyDictionary

from .._calls.trial import Link, current_trial
from .._util.errors import DefinitionError, brief

_RESERVED = ("cost", "score")  # a loss that is logged as "cost" is no money
_TRAINING_SETS = ("train", "training")

# A training must not refer to its trial or its model, or neither would ever be freed.
_LATEST: WeakKeyDictionary[Link, Any] = WeakKeyDictionary()


class Callback:
    def __init__(self, metric: str) -> None:
        if not isinstance(metric, str) or not metric:
            raise DefinitionError(f"metric must be the name of a metric, not {brief(metric)}")
        super().__init__()
        self.metric = metric

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.metric!r})"


class Training:
    """One run of a framework's loop. If an objective makes several, their steps count on."""

    def __init__(self, earlier: Training | None) -> None:
        trial = current_trial()
        self.is_first = earlier is None
        self.has_reported = False
        self.step: int = earlier.step if earlier else trial.previous_budget if trial._link.resumes else 0
        self._default_step: int | None = earlier._default_step if earlier else self.step + 1

    @classmethod
    def begin(cls) -> Self | None:
        """None outside a sweep."""
        trial = current_trial()
        if trial.max_budget is None:
            return None
        _LATEST[trial._link] = training = cls(_LATEST.get(trial._link))
        return training

    @classmethod
    def current(cls) -> Self | None:
        training = _LATEST.get(current_trial()._link)
        return training if isinstance(training, cls) else None

    @property
    def has_folders(self) -> bool:
        """Not if the objective has no parameter named ``trial``."""
        return current_trial()._folders is not None

    def model_dir(self) -> Path | None:
        """Where this process is to save the finished model, if it is to."""
        trial = current_trial()
        return trial.save_dir if self.has_folders and trial._link.is_first_rank else None

    def count_from(self, step: int) -> None:
        self.step = step
        self._default_step = None

    def report(self, name: str, logged: Mapping[str, Any]) -> None:
        metrics = _numbers(logged)
        if name not in metrics:
            self.refuse_metric(name, logged)
        others = {other: value for other, value in metrics.items() if other not in _RESERVED}
        # The trial's own count also covers what the objective has reported, or gone on from, by itself.
        step = None if self.step == self._default_step else self.step
        self._default_step = self.step + 1
        self.has_reported = True
        current_trial().report({"score": metrics[name], **others}, step)

    def report_round(self, metric: str, results: Mapping[tuple[str, str], float]) -> None:
        """One boosting round's results, by set and metric. A bare name means the last validation set's."""
        sets = [data for data, name in results if name == metric]
        sets = [data for data in sets if data not in _TRAINING_SETS] or sets
        logged = {f"{data}-{name}": value for (data, name), value in results.items()}
        self.step += 1
        self.report(f"{sets[-1]}-{metric}" if sets else metric, logged)

    def refuse_metric(self, name: str, logged: Mapping[str, Any]) -> NoReturn:
        names = ", ".join(map(repr, _numbers(logged)))
        there = f"there are {names}" if names else "there is none, so give the training a validation set"
        self.refuse(f"the callback found no metric named {name!r}; {there}")

    def refuse(self, problem: str) -> NoReturn:
        current_trial()._link.refuse(problem)


def _numbers(logged: Mapping[str, Any]) -> dict[str, float]:
    numbers = {}
    for name, value in logged.items():
        if not isinstance(value, str):
            with contextlib.suppress(TypeError, ValueError, RuntimeError):  # such as a score for each class
                numbers[name] = float(value.item() if hasattr(value, "item") else value)
    return numbers
