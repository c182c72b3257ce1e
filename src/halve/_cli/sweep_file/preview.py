"""How a file was read, in lines for ``halve plan`` and ``halve run``. No secret is shown."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from attrs import asdict, evolve

from ..._calls.command import SCRIPTS
from ..._calls.command.arguments import Filler
from ..._model.evaluation import trial_seed
from ..._model.limits import Limits
from ..._space.nodes import Distributed
from ..._space.secret_options import concealed, telling_name
from ..._space.space import Categorical, Node, Numeric, Space
from ..._sweep import Sweep
from ..._util.redaction import REDACTED, Scrubber
from ..._util.text import Table, clip, number, printable, span
from .own import TIMES
from .reading import Reading

_MOST_OPTIONS = 12
_WIDTH = 120


def definition(reading: Reading, sweep: Sweep, name: str) -> Iterator[str]:
    """What comes before the plan."""
    search = f"{reading.search}, seed {sweep.seed}, {sweep.concurrency:,} at a time"
    if sweep.executor is not None:
        search += f", on the GPUs {', '.join(map(str, sweep.executor.gpus))}"
    rows = [
        ("Goal", f"{reading.goal}, by a run's {sweep.score_from} value"),
        ("Score", reading.score),
        ("Search", search),
        ("Limits", _limits(sweep.limits)),
        ("Checkpoint", str(sweep.checkpoint or "a new one for each run, unless you give --checkpoint")),
    ]
    yield printable(f"{name} is read as {reading.form}.")
    yield from _lines(sweep, [(label, text) for label, text in rows if text])
    yield "\nSpace:"
    space = concealed(sweep._setup.definition.space)
    yield from _lines(sweep, [(node.name, _values(node) + _condition(node, space)) for node in space.nodes])
    yield ""


def details(reading: Reading, sweep: Sweep) -> Iterator[str]:
    """What comes after the plan."""
    yield from reading.remarks
    command = sweep._setup.objective.command
    assert command is not None and command.cwd is not None
    env, argv = _sample(sweep)
    clean = _scrubber(sweep).without_secrets
    words = [f"{name}={_quoted(clean(value))}" for name, value in env.items()]
    words += (_quoted(clean(item)) for item in argv)
    yield f"\nA sample command, in {printable(command.cwd)}:"
    yield "  " + clip(clean(" ".join(words)), 20 * _WIDTH)
    missing = [reading.obstacle] if reading.obstacle else list(_missing(argv, env, Path(command.cwd)))
    if lines := notes(reading._replace(notes=missing + reading.notes)):
        yield "\nNotes:"
        yield from (f"  - {line}" for line in lines)


def notes(reading: Reading) -> list[str]:
    clean = _scrubber(reading.sweep).without_secrets
    return [printable(clean(note)) for note in dict.fromkeys(reading.notes)]


def _scrubber(sweep: Sweep) -> Scrubber:
    return Scrubber(sweep._setup.objective.secrets.suspect)


def _lines(sweep: Sweep, rows: list[tuple[str, str]]) -> Iterator[str]:
    clean = _scrubber(sweep).without_secrets
    table = Table("", (), [(clip(label, 40), clean(text)) for label, text in rows], "<<")
    return (f"  {line}" for line in table.lines(_WIDTH - 2))


def _limits(limits: Limits) -> str:
    defaults = asdict(Limits())
    given = {name: value for name, value in asdict(limits).items() if value != defaults[name]}
    return ", ".join(
        f"{name} {span(v) if name in TIMES and v < 1e15 else number(v)}" for name, v in given.items()
    )


def _values(node: Node) -> str:
    if isinstance(node, Numeric):
        return _distribution(node) if isinstance(node, Distributed) else _range(node)
    options = [clip(repr(option), 60) for option in node.shown[:_MOST_OPTIONS]]
    if node.count == 1:
        return f"always {options[0]}"
    if node.weighted and node.prior:
        options = [f"{option} ({100 * p:.3g}%)" for option, p in zip(options, node.prior, strict=False)]
    more = f" and {node.count - len(options):,} more" * (node.count > len(options))
    return f"one of {', '.join(options)}{more}"


def _range(node: Numeric) -> str:
    text = f"{'whole numbers' if node.integer else 'floats'} from {number(node.low)} to {number(node.high)}"
    return text + f", in steps of {node.step}" * bool(node.step) + ", on a log scale" * node.log


def _distribution(node: Distributed) -> str:
    given = node.distribution
    text = "log-" * given.log + given.family
    if given.shape:
        text += f"({', '.join(map(number, given.shape))})"
    if given.low is not None and given.high is not None:
        text += f" from {number(given.low)} to {number(given.high)}"
    return text + f", rounded to a multiple of {given.q}" * bool(given.q)


def _condition(node: Node, space: Space) -> str:
    if node.parent < 0:
        return ""
    parent = space.nodes[node.parent]
    assert isinstance(parent, Categorical)
    return f", if {parent.name} is {clip(repr(parent.shown[node.option]), 60)}"


def _sample(sweep: Sweep) -> tuple[dict[str, str], list[str]]:
    """The variables and the arguments for a config in the middle of the space."""
    command = sweep._setup.objective.command
    assert command is not None
    space = sweep._setup.definition.space
    of_the_trial = {
        "budget": str(sweep.plan.budgets[0]),
        "previous_budget": "0",
        "seed": str(trial_seed(sweep.seed, 0)),
        "load_dir": "",
        "save_dir": "SAVE_DIR",
    }
    filler = Filler(
        _without_secrets(space), space.from_units([0.5] * len(space.nodes)), of_the_trial.__getitem__
    )
    with tempfile.TemporaryDirectory(prefix="halve-") as scratch:
        argv = filler.argv(command.argv, lambda: Path(scratch))
    return filler.env(command.env), [item.replace(scratch, "TEMP") for item in argv]


def _quoted(text: str) -> str:
    """For a shell. A dict's text is full of single quotes, and is easier to read between double ones."""
    return f'"{text}"' if "'" in text and not re.search(r'["$`\\!]', text) else shlex.quote(text)


def _without_secrets(space: Space) -> Space:
    """A short password can't be told from other text once it is in an argument."""
    scrubber = Scrubber()
    nodes = list(space.nodes)
    for position, node in enumerate(nodes):
        if isinstance(node, Categorical):
            name = telling_name(node.name)
            values = (REDACTED if any(scrubber.secrets_of(name, v, True)) else v for v in node.values)
            nodes[position] = evolve(node, values=tuple(values))
    return Space(tuple(nodes))


def _missing(argv: list[str], env: dict[str, str], folder: Path) -> Iterator[str]:
    if not os.path.isdir(folder):
        yield f"there is no folder {folder}"
        return
    is_wrapped = argv[:1] == ["/usr/bin/env"] and not re.search("^-|=", "".join(argv[1:2]))
    for program in argv[is_wrapped:][:1]:
        if not shutil.which(folder / program if os.sep in program else program, path=env.get("PATH")):
            yield f"the program {program} can't be found, or is not executable"
    for item in argv[1:]:
        if item.lower().endswith(SCRIPTS) and "=" not in item and not os.path.exists(folder / item):
            yield f"there is no {item} in {folder}"
