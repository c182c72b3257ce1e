"""W&B's ``command``, with its macros, and the environment that its agent gives a run."""

import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from attrs import evolve, field, frozen

from ...._calls.command import NO_SCORE, Command
from ...._calls.command.arguments import Arguments
from ...._calls.reply import Reply
from ...._space.space import Point, Space
from ...._util.errors import DefinitionError, brief
from ..keys import SLIP, nearest
from .metric import Metric

if TYPE_CHECKING:
    from ...._calls.running import RunningCall

_DEFAULT = ["${env}", "${interpreter}", "${program}", "${args}"]
_VARIABLE = re.compile(r"\$\{envvar:([A-Z0-9_]*)\}")
_OFFLINE = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}

_FLAGS: dict[str, Callable[[str, Any], list[str]]] = {
    "${args}": lambda name, value: [f"--{name}={value}"],
    "${args_no_hyphens}": lambda name, value: [f"{name}={value}"],
    "${args_no_equals}": lambda name, value: [f"--{name}", str(value)],
    "${args_no_boolean_flags}": lambda name, value: (
        [f"--{name}"] * value if isinstance(value, bool) else [f"--{name}={value}"]
    ),
    "${args_append_hydra}": lambda name, value: [f"+{name}={value}"],
    "${args_override_hydra}": lambda name, value: [f"++{name}={value}"],
}
_OF_THE_CONFIG = (*_FLAGS, "${args_json}", "${args_json_file}")


@frozen
class _Item(Arguments):
    """A macro, or text in which braces mean nothing."""

    text: str

    def __str__(self) -> str:
        return self.text

    def expand(self, space: Space, point: Point, scratch: Callable[[], Path]) -> list[str]:
        if self.text == "${interpreter}":
            return ["python" if shutil.which("python") else sys.executable]
        if self.text not in _OF_THE_CONFIG:
            return [self.text]
        config = space.config(point)
        if self.text in _FLAGS:
            return [flag for name, value in config.items() for flag in _FLAGS[self.text](name, value)]
        if self.text == "${args_json}":
            return [json.dumps(config)]
        path = scratch() / "config.json"
        path.write_text(json.dumps(config))
        return [str(path)]


@frozen(eq=False, repr=False)
class _AgentCommand(Command):
    score: Any = field(kw_only=True)

    prefers_reports = True

    @property
    def pattern_text(self) -> str:
        name = self.score and self.score.name
        return f"'{name}=1.2' (or '{name}: 1.2', or a line of JSON)"

    def run(self, running: RunningCall) -> Any:
        """``wandb.config`` is read from the file that ``WANDB_SWEEP_PARAM_PATH`` names."""
        config = running.objective.space.config(running.call.point)
        env = {name: value for name, value in _OFFLINE.items() if name not in os.environ}
        with tempfile.NamedTemporaryFile("w", prefix="halve-", suffix=".yaml") as file:
            yaml.safe_dump({name: {"value": value} for name, value in config.items()}, file, sort_keys=False)
            file.flush()
            result = Command.run(evolve(self, env=env | {"WANDB_SWEEP_PARAM_PATH": file.name}), running)
        return 0.0 if self.score is None and _is_silence(result) else result


def _is_silence(result: Any) -> bool:
    return isinstance(result, Reply) and str(result.outcome.error).startswith(NO_SCORE)


def read_command(
    top: dict[str, Any], metric: str | None, folder: Path, notes: list[str]
) -> tuple[Command, str]:
    """Also gives the reason, if there is one, why it can't be run."""
    given = top.get("command") or _DEFAULT
    if not isinstance(given, list):
        raise DefinitionError(f"command must be a list, with an item for each argument, not {brief(given)}")
    texts = [_with_variables(str(item), notes) for item in given]
    fixed = {"${env}": "/usr/bin/env", "${program}": str(top.get("program", "${program}"))}
    macros = (*fixed, "${interpreter}", *_OF_THE_CONFIG)
    items = []
    for text in texts:
        if text not in macros and text.startswith("${") and text.endswith("}"):
            near = nearest(text, macros, SLIP)
            advice = f"; did you mean {near}?" if near else ""
            notes.append(f"command: {brief(text)} is no macro, so it is left out, as in W&B{advice}")
            continue
        if text not in macros and any(macro in text for macro in macros):
            notes.append(f"command: {brief(text)} is passed as it is, since a macro must be a whole item")
        items.append(_Item(fixed.get(text, text)))
    if not any(text in _OF_THE_CONFIG for text in texts):
        notes.append("command has no ${args} or the like, so the parameters are only in wandb.config")
    command = _AgentCommand(items, score=None if metric is None else Metric(metric), cwd=folder)
    is_missing = "${program}" in texts and "program" not in top
    return command, "program is missing; give the script to run" * is_missing


def _with_variables(text: str, notes: list[str]) -> str:
    for name in _VARIABLE.findall(text):
        if name not in os.environ:
            notes.append(f"command: the variable {name} is not set, so its name stands for it, as in W&B")
    return _VARIABLE.sub(lambda found: os.environ.get(found[1], found[1]), text)
