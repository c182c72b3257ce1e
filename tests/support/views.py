"""What the tests of the command line and the report share."""

import json
import subprocess
import sys
import textwrap

import halve
from halve.samplers import Random

HALVE = [sys.executable, "-m", "halve"]

SCRIPT_TAG = "</script><img src=x onerror=console.error(1)>"
AWKWARD = [
    SCRIPT_TAG,
    "[/bold]",
    "\x1b[31mred\x1b]0;x\x07",
    "=1+1",
    "<a href='x'>$a$</a>",
    "日本語のとても長い指示。" * 80,
]


def command(*arguments, cwd=None, **options):
    return subprocess.run(
        [*HALVE, *map(str, arguments)], cwd=cwd, capture_output=True, encoding="utf-8", timeout=120, **options
    )


def script(folder, body="return config['x']", options="", after="", name="tune.py"):
    """A file with a sweep of 13 evaluations, which adds a line to `calls` for each."""
    path = folder / name
    path.write_text(
        "import time, halve\nfrom pathlib import Path\nHERE = Path(__file__).parent\n"
        "def train(config, budget):\n"
        "    with open(HERE / 'calls', 'a') as calls: print(budget, file=calls)\n"
        f"{textwrap.indent(textwrap.dedent(body).strip(), '    ')}\n"
        "sweep = halve.Sweep(train, {'x': halve.Float(0, 1)}, halve.Plan.of([(9, 1), (3, 3), (1, 9)]),\n"
        f"    direction='maximize', sampler=halve.samplers.Random(), {options})\n{after}\n"
    )
    return path


def calls(folder):
    return len((folder / "calls").read_text().split()) if (folder / "calls").exists() else 0


def sweep(objective, space, plan, **options):
    return halve.Sweep(objective, space, plan, **{"direction": "minimize", "sampler": Random(), **options})


def awkward_result(checkpoint=None):
    """Has awkward text as a parameter's name, its values, a metric's name, its values and an error."""

    async def objective(config, budget):
        if config["x"] > 0.8:
            raise ValueError(f"{config['x']} is {' '.join(AWKWARD[:5])}")
        score = config["x"] + 1 / budget + (config[SCRIPT_TAG] != SCRIPT_TAG)
        return {
            "score": score,
            "=echo": config[SCRIPT_TAG],
            "odd": [float("nan"), {(1, 2): b"\xff"}, "\ud800"],
        }

    space = {
        "x": halve.Float(0, 1),
        "lr": halve.Float(1e-5, 1, log=True),
        SCRIPT_TAG: AWKWARD,
        "model": halve.Branch({"a": {"depth": halve.Int(1, 5)}, "b": {}}),
    }
    return sweep(objective, space, halve.Plan.hyperband(27), checkpoint=checkpoint).run_sync()


def hpbandster_log(folder):
    """Six configs at budget 1.5, of which one crashes and two go on to 4.5. Some lack a parameter."""
    folder.mkdir()
    configs = [[[0, 0, n], {"x": n / 10} | ({"y": "on"} if n % 2 else {}), {}] for n in range(6)]
    runs = [(n, 1.5) for n in range(6)] + [(0, 4.5), (1, 4.5)]
    results = [
        [[0, 0, n], budget, {"started": at, "finished": at + 1.0}]
        + (
            [None, 'Traceback:\n  File "w.py", line 1\nOSError: no disk']
            if n == 5
            else [{"loss": n + 1 / budget}, None]
        )
        for at, (n, budget) in enumerate(runs)
    ]
    for name, records in (("configs.json", configs), ("results.json", results)):
        (folder / name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return folder


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)
