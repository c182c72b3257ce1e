"""halve's overhead beside Optuna, Rustuna and butchc, each measurement in a fresh process.

    pip install optuna rustuna butchc psutil
    python benchmarks/speed/peers.py [--quick]     # about 3 minutes; --quick, under one

Figures are CPU time, so waiting for the disk is not counted; the best of three runs where that is affordable.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

TUNERS = Path(__file__).with_name("tuners.py")
NAMES = {
    "Halve": "halve, async objective",
    "HalveThreads": "halve, plain objective (threads)",
    "HalveDefault": "halve, default sampler",
    "Optuna": f"Optuna {version('optuna')}",
    "Rustuna": f"Rustuna {version('rustuna')}",
    "Butchc": f"butchc {version('butchc')}",
}


def measure(tuner, action, n, journal=None, repeats=3):
    runs = []
    for _ in range(repeats):
        if journal and action == "run":
            journal.unlink(missing_ok=True)
        command = [sys.executable, TUNERS, tuner, action, str(n), *([journal] if journal else [])]
        runs.append(json.loads(subprocess.check_output(command)))
    return min(runs, key=lambda run: run["cpu"])


def import_time(statement):
    code = f"import time; t = time.process_time(); {statement}; print(time.process_time() - t)"
    return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(7))


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def table(*header):
    print()
    row(*header)
    row("---", *["--:"] * (len(header) - 1))


def side_by_side(n, folder):
    table(
        f"{n:,} evaluations", "no journal, us each", "journaled, us each", "opening, ms", "memory, bytes each"
    )
    for tuner in ("Halve", "HalveThreads", "Optuna", "Rustuna", "Butchc"):
        in_memory, journaled, opening = measure(tuner, "run", n), "", ""
        if tuner != "Butchc":
            repeats = 3 if tuner.startswith("Halve") else 1
            journaled = f"{measure(tuner, 'run', n, folder / tuner, repeats)['cpu'] / n * 1e6:,.0f}"
            opening = f"{measure(tuner, 'open', n, folder / tuner)['cpu'] * 1e3:,.0f}"
        row(
            NAMES[tuner],
            f"{in_memory['cpu'] / n * 1e6:,.1f}",
            journaled,
            opening,
            f"{in_memory['memory'] / n:,.0f}",
        )


def resuming(n, folder):
    table(f"Resuming {n:,} evaluations, through the first new one", "ms")
    measure("HalveDefault", "run", n, folder / "HalveDefault", repeats=1)
    for tuner in ("Halve", "HalveDefault"):
        row(NAMES[tuner], f"{measure(tuner, 'resume', n, folder / tuner)['cpu'] * 1e3:,.0f}")


def growth(sizes, folder):
    table("halve, journaled", "us each", "opening, us each", "memory, bytes each")
    for n in sizes:
        run, opening = (
            measure("Halve", action, n, folder / "long", 1 + 2 * (n < 10**6)) for action in ("run", "open")
        )
        row(
            f"{n:,}",
            f"{run['cpu'] / n * 1e6:.1f}",
            f"{opening['cpu'] / n * 1e6:.1f}",
            f"{run['memory'] / n:,.0f}",
        )


def imports():
    table("Import", "ms")
    for statement in ("import halve", "from halve import Sweep", "import optuna", "import rustuna"):
        row(f"`{statement}`", f"{import_time(statement) * 1e3:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true")
    n = 1_000 if parser.parse_args().quick else 10_000
    with tempfile.TemporaryDirectory() as scratch:
        side_by_side(n, Path(scratch))
        resuming(n, Path(scratch))
        growth((n, 10 * n, 100 * n), Path(scratch))
    imports()
