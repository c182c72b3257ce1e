"""Async, deterministic, crash-proof hyperparameter tuning."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# Names load on first use, so that the command line and worker processes start quickly.
_EXPORTS = {
    "._model.schedules": (
        "Bracket Round hyperband_brackets promote_top_k random_search_configs successive_halving_schedule"
    ),
    "._util.errors": "CheckpointError DefinitionError Eliminated HalveError Retry SpaceError SweepAborted",
    "._space.parameters": "Branch Choice Float Int",
    "._model.plan": "Plan",
    "._model.limits": "Limits",
    "._model.evaluation": "Evaluation Job",
    "._model.result": "Result",
    "._scheduling.scheduler": "Scheduler",
    "._journal.reader": "load",
    "._calls.trial": "Trial current_trial",
    "._calls.command": "Command",
    "._calls.examples": "over_examples",
    "._sweep": "Sweep",
    ".samplers._prune": "prune",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
_MODULES = (
    "callbacks",
    "events",
    "executors",
    "interop",
    "iteration",
    "report",
    "samplers",
    "sklearn",
    "trackers",
)

if TYPE_CHECKING:
    from . import events as events
    from . import executors as executors
    from . import iteration as iteration
    from . import samplers as samplers
    from ._calls.command import Command as Command
    from ._calls.examples import over_examples as over_examples
    from ._calls.trial import Trial as Trial
    from ._calls.trial import current_trial as current_trial
    from ._journal.reader import load as load
    from ._model.evaluation import Evaluation as Evaluation
    from ._model.evaluation import Job as Job
    from ._model.limits import Limits as Limits
    from ._model.plan import Plan as Plan
    from ._model.result import Result as Result
    from ._model.schedules import Bracket as Bracket
    from ._model.schedules import Round as Round
    from ._model.schedules import hyperband_brackets as hyperband_brackets
    from ._model.schedules import promote_top_k as promote_top_k
    from ._model.schedules import random_search_configs as random_search_configs
    from ._model.schedules import successive_halving_schedule as successive_halving_schedule
    from ._scheduling.scheduler import Scheduler as Scheduler
    from ._space.parameters import Branch as Branch
    from ._space.parameters import Choice as Choice
    from ._space.parameters import Float as Float
    from ._space.parameters import Int as Int
    from ._sweep import Sweep as Sweep
    from ._util.errors import CheckpointError as CheckpointError
    from ._util.errors import DefinitionError as DefinitionError
    from ._util.errors import Eliminated as Eliminated
    from ._util.errors import HalveError as HalveError
    from ._util.errors import Retry as Retry
    from ._util.errors import SpaceError as SpaceError
    from ._util.errors import SweepAborted as SweepAborted
    from .samplers._prune import prune as prune
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return import_module(f".{name}", __name__)
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name not in _HOMES:
            hint = f"; it is halve.executors.{name}" if name in ("Dask", "Processes") else ""
            raise AttributeError(f"module 'halve' has no attribute {name!r}{hint}")
        globals()[name] = value = getattr(import_module(_HOMES[name], __name__), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, *_MODULES]

    if os.environ.get("HALVE_LISTENS"):  # this is a command's script, whose output is read unless it reports
        __getattr__("current_trial")()
