"""Runs small scripts as real processes, and watches what they leave behind."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
import time

import psutil

PRELUDE = """
import os, signal, sys, time
from pathlib import Path
import halve
from halve.executors import Dask, Processes

def sweep(objective, plan=halve.Plan.flat(4), **options):
    space, sampler = {"x": halve.Float(0, 1)}, halve.samplers.Random()
    return halve.Sweep(objective, space, plan, direction="maximize", sampler=sampler, **options)
"""


@contextlib.contextmanager
def script(folder, source, *arguments):
    """The running script, which leads its own process group, as under a shell."""
    (folder / "script.py").write_text(PRELUDE + textwrap.dedent(source))
    with subprocess.Popen(
        [sys.executable, "script.py", *map(str, arguments)],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def output_of(folder, source, *arguments):
    with script(folder, source, *arguments) as process:
        out, err = process.communicate(timeout=120)
    assert process.returncode == 0, err
    return out


def eventually(condition, within=60):
    deadline = time.monotonic() + within
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def is_dead(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
