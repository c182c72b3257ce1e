"""Puts a config into a command's arguments. A value is never split, or read for placeholders of its own."""

import abc
import difflib
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..._space.space import Categorical, Point, Space
from ..._util.errors import DefinitionError, brief
from ..._util.literals import NotLiteral, name_of, to_json

OF_THE_TRIAL = ("budget", "previous_budget", "seed", "load_dir", "save_dir")
ALL = "{args}"

# `{{name}}` stands for `{name}` itself, and `${name}` is a shell's.
_PLACEHOLDER = re.compile(r"\{(\{[^\W\d][\w.-]*\})\}|(?<!\$)\{([^\W\d][\w.-]*)\}")
_SWITCH = re.compile(r"\{(--?([^\W\d][\w.-]*))\}")


class Arguments(abc.ABC):
    """An item of a command that makes its own arguments. Its ``str`` must say all that it does."""

    passes_config = True

    @abc.abstractmethod
    def expand(self, space: Space, point: Point, scratch: Callable[[], Path]) -> list[str]:
        """``scratch`` gives a private folder, which lasts as long as the program runs."""


def placeholders(text: str) -> list[str]:
    return [name for _, name in _PLACEHOLDER.findall(text) if name]


def check_placeholders(argv: Sequence[str | Arguments], used: Collection[str], space: Space) -> None:
    known = [*dict.fromkeys(node.name for node in space.nodes), *OF_THE_TRIAL]
    switches = _switches(argv, known)
    for node in space.nodes:
        is_truth = isinstance(node, Categorical) and all(type(value) is bool for value in node.values)
        if node.name in switches.values() and not is_truth:
            raise DefinitionError(f"{node.name} is given as a switch, so it must be true or false")
    used = {*used, *switches.values()}
    for item in argv:
        # An item with spaces is code for an interpreter, and has braces of its own.
        if isinstance(item, str) and item != ALL and len(item.split()) == 1:
            for name in placeholders(item):
                if name not in known:
                    raise DefinitionError(f"the command's {brief(item)} {_unknown(name, known)}")
    if ALL in argv or any(isinstance(item, Arguments) and item.passes_config for item in argv):
        return
    searched = (n.name for n in space.nodes if not isinstance(n, Categorical) or len(n.values) > 1)
    if missing := [name for name in dict.fromkeys(searched) if name not in used]:
        told = f"the command is never given {', '.join(missing[:5])}; add {{args}}, or {{{missing[0]}}}"
        warnings.warn(told, RuntimeWarning, 1)


def _switches(argv: Iterable[str | Arguments], names: Collection[str]) -> dict[str, str]:
    """The parameter that each item such as ``{--use-amp}`` stands for."""
    switches = {}
    for found in filter(None, (_SWITCH.fullmatch(item) for item in argv if isinstance(item, str))):
        switches[found[0]] = name = found[2] if found[2] in names else found[2].replace("-", "_")
        if name not in names:
            raise DefinitionError(f"the command's {found[0]} names no parameter")
    return switches


def _unknown(name: str, known: list[str]) -> str:
    if name == "args":
        return "holds {args}, which must be an item of its own"
    near = difflib.get_close_matches(name, known, 1)
    advice = f"did you mean {{{near[0]}}}? For" if near else "for"
    return f"names no parameter; {advice} the braces themselves, write {{{{{name}}}}}"


def texts(space: Space, point: Point) -> dict[str, str | None]:
    """Each parameter as Python prints it, or None if it is inactive. An object goes by its label or name."""
    found: dict[str, str | None] = dict.fromkeys(node.name for node in space.nodes)
    for position, (node, coordinate) in enumerate(zip(space.nodes, point, strict=True)):
        if coordinate is not None and (position, coordinate) not in space.group_options:
            found[node.name] = (
                _option_text(node, coordinate) if isinstance(node, Categorical) else str(coordinate)
            )
    return found


def _option_text(node: Categorical, index: int) -> str:
    value = node.values[index]
    if node.labels is None:
        return name_of(value) or str(value)
    return str(value if isinstance(value, Path) or _is_plain(value) else node.labels[index])


def _is_plain(value: Any) -> bool:
    try:
        to_json(value)
    except NotLiteral:
        return False
    return name_of(value) is None


class Filler:
    """``of_the_trial`` gives its values only when asked, since asking for ``save_dir`` makes it."""

    def __init__(self, space: Space, point: Point, of_the_trial: Callable[[str], str]) -> None:
        self._space = space
        self._point = point
        self._texts = texts(space, point)
        self._of_the_trial = of_the_trial

    def argv(self, items: Sequence[str | Arguments], scratch: Callable[[], Path]) -> list[str]:
        """An item with an inactive parameter is left out, and so is a flag that it was the value of."""
        argv: list[str] = []
        follows_flag = False
        switches = _switches(items, self._texts)
        rest = {name: text for name, text in self._texts.items() if name not in switches.values()}
        for item in items:
            if isinstance(item, Arguments):
                argv += item.expand(self._space, self._point, scratch)
            elif item == ALL:
                argv += (f"--{name}={text}" for name, text in rest.items() if text is not None)
            elif item in switches:
                argv += [item[1:-1]] * (self._texts[switches[item]] == "True")
            elif (text := self._filled(item)) is not None:
                argv.append(text)
            elif follows_flag and _PLACEHOLDER.fullmatch(item):
                argv.pop()
            follows_flag = isinstance(item, str) and re.fullmatch(r"--?[\w.-]+", item) is not None
        return argv

    def env(self, variables: Mapping[str, str]) -> dict[str, str]:
        return {name: text for name, value in variables.items() if (text := self._filled(value)) is not None}

    def _filled(self, text: str) -> str | None:
        if any(self._texts.get(name, "") is None for name in placeholders(text)):
            return None
        return _PLACEHOLDER.sub(self._value, text)

    def _value(self, found: re.Match[str]) -> str:
        escaped, name = found.groups()
        if name in self._texts:
            return self._texts[name] or ""
        return self._of_the_trial(name) if name in OF_THE_TRIAL else escaped or found[0]
