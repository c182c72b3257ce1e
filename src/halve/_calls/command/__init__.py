"""An objective that is a program."""

import ast
import contextlib
import hashlib
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attrs import field, frozen

from ..._source.syntax import digest, source_digest
from ..._space.space import Space
from ..._util.errors import DefinitionError, brief
from ..secrets import redact
from .arguments import Arguments, check_placeholders, placeholders

if TYPE_CHECKING:
    from ..running import RunningCall

NO_SCORE = "the command gave no score"
SCRIPTS = (".py", ".sh", ".bash", ".r", ".jl", ".js", ".mjs", ".ts", ".pl", ".rb", ".lua")


def _argv(given: Any) -> tuple[str | Arguments, ...]:
    if isinstance(given, str | bytes) or not isinstance(given, Sequence) or not given:
        raise DefinitionError(
            f"a command is a list of arguments, as in ['python', 'train.py', '{{args}}'], not {brief(given)}"
        )
    return tuple(item if isinstance(item, Arguments) else _text("an argument", item) for item in given)


def _env(given: Any) -> Mapping[str, str]:
    if not isinstance(given, Mapping | None):
        raise DefinitionError(f"env must be a dict of variables, not {brief(given)}")
    env = {_text("a variable's name", name): _text(name, value) for name, value in (given or {}).items()}
    if any(not name or "=" in name for name in env):
        raise DefinitionError("a variable's name can't be empty, or hold '='")
    return env


def _text(name: str, value: Any) -> str:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, str | int | float) or "\0" in str(value):
        raise DefinitionError(f"{name} must be text, a path or a number, not {brief(value)}")
    return str(value)


def _pattern(given: Any) -> re.Pattern[str] | None:
    if given is None:
        return None
    if not isinstance(getattr(given, "pattern", given), str):
        raise DefinitionError(f"score must be a pattern, such as r'loss=(\\S+)', not {brief(given)}")
    try:
        pattern: re.Pattern[str] = re.compile(given)
    except re.error as error:
        raise DefinitionError(f"score is not a regular expression: {error}") from None
    if pattern.groups != 1 and not 0 < pattern.groups == len(pattern.groupindex):
        raise DefinitionError(
            f"score must have one group, around the number, as in r'loss=(\\S+)', "
            f"but it has {pattern.groups}; for other metrics too, name every group: (?P<name>...)"
        )
    return pattern


def _folder(given: Any) -> str | None:
    return None if given is None else os.path.abspath(os.path.expanduser(_text("cwd", given)))


@frozen(eq=False, repr=False)
class Command:
    """An objective that runs a program, with no shell.

    With ``{budget}`` among its arguments, one run is one round. Without, each score is one step, and the
    program is paused or stopped at the end of a round.

    Args:
        argv: the program and its arguments. They may hold ``{NAME}`` for a parameter, ``{budget}``,
            ``{previous_budget}``, ``{seed}``, ``{load_dir}`` and ``{save_dir}``. The item ``{args}`` becomes
            ``--name=value`` for each parameter.
        score: a regular expression with one group, which finds the score in a line of output. Without it, the
            program must be Python that calls ``halve.current_trial().report``.
        env: variables to add to the environment. Their values may hold the same placeholders.
        cwd: the folder to run in.
    """

    argv: tuple[str | Arguments, ...] = field(converter=_argv)
    score: re.Pattern[str] | None = field(default=None, kw_only=True, converter=_pattern)
    env: Mapping[str, str] = field(default=None, kw_only=True, converter=_env)
    cwd: str | None = field(default=None, kw_only=True, converter=_folder)

    prefers_reports = False  # `score` is only for a script that does not import halve

    def __repr__(self) -> str:
        return f"Command({redact(brief(list(self.argv)))})"

    @property
    def pattern_text(self) -> str:
        """For a message."""
        return "" if self.score is None else f"'{self.score.pattern}'"

    def uses(self, name: str, space: Space) -> bool:
        """Whether it is given one of the trial's own values. A parameter of the same name comes first."""
        return name in self._placeholders() and all(node.name != name for node in space.nodes)

    def check(self, space: Space) -> None:
        """Refuse a placeholder that the space can't fill. A sweep does this when it is made."""
        if sys.platform == "win32":
            raise DefinitionError("Command needs a Unix, as it pauses and stops process groups")
        check_placeholders(self.argv, self._placeholders(), space)

    def run(self, running: "RunningCall") -> Any:  # noqa: UP037 (so that its signature can be read)
        """Run the program once, for a sweep's worker."""
        from .process import run

        return run(self, running)

    def digests(self) -> dict[str, str]:
        """Of what counts as its code, by the words for it. A key that it is given is free to change."""
        program, *arguments = map(str, self.argv)
        settings = [f"{name}={value}" for name, value in sorted(self.env.items())]
        text = redact(" ".join([os.path.basename(program), *arguments, *settings]))
        found = {"the command": digest([text, self.score.pattern if self.score else ""])}
        for path in self._scripts():
            with contextlib.suppress(OSError):
                found[path.name] = _script_digest(path)
        return found

    def _placeholders(self) -> set[str]:
        texts = (text for text in (*self.argv, *self.env.values()) if isinstance(text, str))
        return {name for text in texts for name in placeholders(text)}

    def _scripts(self) -> Iterator[Path]:
        for item in map(str, self.argv):
            if item.lower().endswith(SCRIPTS) and os.path.isfile(path := Path(self.cwd or "", item)):
                yield path


def _script_digest(path: Path) -> str:
    """In Python, comments and layout don't count."""
    content = path.read_bytes()
    if path.suffix == ".py":
        with contextlib.suppress(SyntaxError, ValueError, RecursionError):
            return source_digest(ast.parse(content))
    return hashlib.sha256(content).hexdigest()[:16]
