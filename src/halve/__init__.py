"""Async, deterministic, crash-proof hyperparameter tuning."""

from importlib import import_module
from typing import TYPE_CHECKING

# Names load on first use, so that the command line and worker processes start quickly.
_EXPORTS = {
    "._values.schedules": (
        "Bracket Round hyperband_brackets promote_top_k random_search_configs successive_halving_schedule"
    ),
    "._values.errors": "CheckpointError DefinitionError HalveError Retry SpaceError SweepAborted",
    "._values.parameters": "Branch Choice Float Int",
    "._values.plan": "Plan",
    "._values.limits": "Limits",
    "._values.evaluation": "Evaluation Job",
    "._values.result": "Result",
    "._scheduling.scheduler": "Scheduler",
    "._journal.reader": "load",
    "._calls.trial": "Trial",
    "._calls.examples": "over_examples",
    "._sweep": "Sweep",
    ".samplers._prune": "prune",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
_MODULES = ("events", "executors", "interop", "iteration", "report", "samplers", "sklearn")

if TYPE_CHECKING:
    from . import events as events
    from . import executors as executors
    from . import iteration as iteration
    from . import samplers as samplers
    from ._calls.examples import over_examples as over_examples
    from ._calls.trial import Trial as Trial
    from ._journal.reader import load as load
    from ._scheduling.scheduler import Scheduler as Scheduler
    from ._sweep import Sweep as Sweep
    from ._values.errors import CheckpointError as CheckpointError
    from ._values.errors import DefinitionError as DefinitionError
    from ._values.errors import HalveError as HalveError
    from ._values.errors import Retry as Retry
    from ._values.errors import SpaceError as SpaceError
    from ._values.errors import SweepAborted as SweepAborted
    from ._values.evaluation import Evaluation as Evaluation
    from ._values.evaluation import Job as Job
    from ._values.limits import Limits as Limits
    from ._values.parameters import Branch as Branch
    from ._values.parameters import Choice as Choice
    from ._values.parameters import Float as Float
    from ._values.parameters import Int as Int
    from ._values.plan import Plan as Plan
    from ._values.result import Result as Result
    from ._values.schedules import Bracket as Bracket
    from ._values.schedules import Round as Round
    from ._values.schedules import hyperband_brackets as hyperband_brackets
    from ._values.schedules import promote_top_k as promote_top_k
    from ._values.schedules import random_search_configs as random_search_configs
    from ._values.schedules import successive_halving_schedule as successive_halving_schedule
    from .samplers._prune import prune as prune
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return import_module(f".{name}", __name__)
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name not in _HOMES:
            raise AttributeError(f"module 'halve' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(_HOMES[name], __name__), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, *_MODULES]
