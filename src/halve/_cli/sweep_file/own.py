"""halve's own form: the arguments of ``Command`` and ``Sweep``, as keys."""

import os
from pathlib import Path
from typing import Any

from attrs import fields_dict

from ..._calls.command import Command
from ..._journal.reader import load
from ..._model.limits import Limits
from ..._model.plan import Plan
from ..._space.ranges import flag
from ..._sweep import Sweep
from ..._util.errors import DefinitionError, brief
from ...executors import Processes
from ...samplers import Grid, LatinHypercube, Random, Sampler, Tree
from ...samplers._default import Default
from ..duration import seconds
from .document import Document
from .keys import one_of, required, settings, table
from .own_space import read_space
from .reading import Reading
from .yaml_tree import Dialect

_AS_GIVEN = ("concurrency", "seed", "score_from", "reproducible", "lookahead", "version", "initial_configs")
KEYS = (
    *("command", "score", "direction", "space", "plan", "limits", "require", "sampler"),
    *("gpus", "env", "cwd", "checkpoint", "warm_start"),
    *_AS_GIVEN,
)
_SETTINGS_ONLY = ("concurrency", "gpus", "checkpoint", "score_from", "sampler", "warm_start")
_AUTO = ("max_budget", "total_budget", "min_budget", "incremental")
_FLAT = ("n_trials", "budget")
_TABLES = {"": KEYS, "plan": _AUTO + _FLAT, "limits": tuple(fields_dict(Limits))}
TIMES = ("timeout", "retry_for", "max_time")
_SAMPLERS: dict[str, Any] = {
    "default": Default,
    "random": Random,
    "grid": Grid,
    "latin_hypercube": LatinHypercube,
    "tree": Tree,
}
_DIALECT = Dialect(texts=("command", "score", "env", "cwd", "checkpoint", "warm_start", "version"))


def read(document: Document, folder: Path) -> Reading:
    notes: list[str] = []
    top = _settings("", document.values(_DIALECT, notes))
    command = _command(top, folder)
    space = read_space(required("", top, "space", "the parameters to search"), document.is_toml)
    for key in (key for key in _SETTINGS_ONLY if document.is_toml and key in top["space"]):
        notes.append(f"{key} comes after [space], so it is a parameter; as a setting, it belongs at the top")
    direction = _direction(required("", top, "direction", "minimize or maximize"))
    plan = _plan(_settings("plan", top.get("plan")), is_stepwise=not command.uses("budget", space))
    search, sampler = _sampler(top.get("sampler", "default"))
    options = {key: top[key] for key in _AS_GIVEN if key in top}
    if "gpus" in top:
        options["executor"] = executor = Processes(top["gpus"])
        options.setdefault("concurrency", len(executor.gpus or ()))
    if "checkpoint" in top:
        options["checkpoint"] = _path(top, "checkpoint", folder)
    if "warm_start" in top:
        options["warm_start"] = load(_path(top, "warm_start", folder))
    if "require" in top:
        wanted = table("require", top["require"])
        options["require"] = {name: _bounds(f"require.{name}", bounds) for name, bounds in wanted.items()}
    limits = _limits(_settings("limits", top.get("limits")))
    sweep = Sweep(command, space, plan, direction=direction, sampler=sampler, limits=limits, **options)
    source = "what the script reports to halve.current_trial()"
    if command.score is not None:
        source = f"the pattern {command.pattern_text}, in the output"
    goal = _goal(direction, options.get("require", {}))
    return Reading(sweep, "a halve sweep", goal, source, f"the {search} sampler", notes)


def _settings(path: str, given: Any) -> dict[str, Any]:
    for key in table(path, given):
        homes = [home for home, keys in _TABLES.items() if key in keys]
        if homes and path not in homes:
            place = f"in {homes[0]}" if homes[0] else "at the top, before any table"
            raise DefinitionError(f"{path}{path and '.'}{key} belongs {place}")
    return settings(path, given, _TABLES[path])


def _path(top: dict[str, Any], key: str, folder: Path) -> Path:
    if not isinstance(top[key], str) or not top[key] or "\0" in top[key]:
        raise DefinitionError(f"{key} must be a path, not {brief(top[key])}")
    return Path(folder, os.path.expanduser(top[key]))


def _command(top: dict[str, Any], folder: Path) -> Command:
    argv = required("", top, "command", 'a list such as ["python", "train.py", "{args}"]')
    if isinstance(argv, list):
        argv = [_word("command", item) for item in argv]
    env = {name: _word(f"env.{name}", value) for name, value in table("env", top.get("env")).items()}
    cwd = _path(top, "cwd", folder) if "cwd" in top else folder
    return Command(argv, score=top.get("score"), env=env, cwd=cwd)


def _word(path: str, given: Any) -> Any:
    if isinstance(given, dict) and len(given) == 1:
        raise DefinitionError(f'{path}: YAML reads braces as a table; write "{{{next(iter(given))}}}"')
    return str(given).lower() if isinstance(given, bool) else given  # as it is written


def _direction(given: Any) -> Any:
    known = "minimize", "maximize"
    if isinstance(given, dict):
        return {name: one_of(f"direction.{name}", way, known) for name, way in given.items()}
    return one_of("direction", given, known)


def _bounds(path: str, given: Any) -> tuple[Any, Any]:
    if isinstance(given, list) and len(given) == 2:
        return given[0], given[1]
    if not isinstance(given, dict):
        raise DefinitionError(f"{path} must be a table with min, max or both, not {brief(given)}")
    bounds = settings(path, given, ("min", "max"))
    return bounds.get("min"), bounds.get("max")


def _plan(given: dict[str, Any], is_stepwise: bool) -> Plan:
    auto = [key for key in given if key in _AUTO]
    flat = [key for key in given if key in _FLAT]
    if auto and flat:
        raise DefinitionError(
            f"plan has both {auto[0]} and {flat[0]}; give max_budget and total_budget for halving, "
            "or n_trials and budget for a flat plan"
        )
    if auto:
        required("plan", given, "max_budget", "the budget of a full run, such as its epochs")
        return Plan.auto(
            **given | {"incremental": flag("incremental", given.get("incremental", is_stepwise))}
        )
    if not is_stepwise and "budget" not in given:
        raise DefinitionError("the command takes {budget}, so plan needs max_budget, or budget if it is flat")
    return Plan.flat(**given)


def _limits(given: dict[str, Any]) -> Limits:
    times = {key: seconds(f"limits.{key}", given[key]) for key in TIMES if isinstance(given.get(key), str)}
    given.update(times)
    return Limits(**given)


def _sampler(given: Any) -> tuple[str, Sampler]:
    options = given if isinstance(given, dict) else {"name": given}
    if "name" not in options:
        settings(
            "sampler", options, ["name", *(key for kind in _SAMPLERS.values() for key in fields_dict(kind))]
        )
    name = one_of("sampler", required("sampler", options, "name", "one such as random"), _SAMPLERS)
    options = settings("sampler", options, ["name", *fields_dict(_SAMPLERS[name])])
    del options["name"]
    return name, _SAMPLERS[name](**options)


def _goal(direction: Any, require: dict[str, tuple[Any, Any]]) -> str:
    ways = direction if isinstance(direction, dict) else {"the score": direction}
    parts = [f"{way} {name}" for name, way in ways.items()]
    for name, bounds in require.items():
        sides = zip(("at least", "at most"), bounds, strict=True)
        parts += (f"keep {name} {side} {bound}" for side, bound in sides if bound is not None)
    return ", ".join(parts)
