"""Real processes and real signals. HALVE_KILLS sets how many kills the random test makes."""

import contextlib
import os
import random
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest
from support.history import whole_history
from support.journal import answered_calls, records, standing_results
from support.scripts import eventually, is_dead, script

import halve

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

KILLS = int(os.environ.get("HALVE_KILLS", 10))
SIGNALS = (signal.SIGKILL, signal.SIGINT, signal.SIGTERM)
SWEEP_FILES = {"sweep file": "sweep.toml", "W&B file": "sweep.yaml"}
STEPWISE = ("generator", "reporting", *SWEEP_FILES)
KINDS = ("function", "front", "open-ended", "command", "race", "confirmation", *STEPWISE)

FILES = {
    # Each program gets a child that would outlast the test. It first waits until halve has read its output,
    # as a program is not guarded at its very start: see `test_a_kill_as_a_program_starts_leaves_nothing`.
    "child.sh": """
        echo "started $$."
        until grep -rqs "started $$[.]" sweep.jsonl.logs; do kill -0 $PPID || exit; sleep 0.005; done
        sleep 600 &
    """,
    "round.sh": """
        echo "$1 $2 $3" >> calls
        . ./child.sh
        echo "score=$1$3"
    """,
    "steps.sh": """
        x=${1#--x=}
        echo "$x" >> calls
        . ./child.sh
        for step in 1 2 3; do sleep 0.005; echo "score=$x$step"; done
    """,
    "sweep.toml": r"""
        command = ["sh", "steps.sh", "{args}"]
        score = 'score=(\S+)'
        direction = "maximize"
        sampler = "tree"
        plan = { max_budget = 3, total_budget = 48 }
        space = { x = { min = 0.1, max = 0.9 } }
    """,
    "sweep.yaml": """
        program: steps.sh
        command: [sh, "${program}", "${args}"]
        method: random
        run_cap: 27
        metric: {name: score, goal: maximize}
        early_terminate: {type: hyperband, min_iter: 1, eta: 2}
        parameters: {x: {min: 0.1, max: 0.9}}
    """,
}

SCRIPT = """
import random, sys, anyio, halve

async def objective(config, budget, trial):
    await anyio.sleep(random.uniform(0, 0.004))
    return config["x"] + config["n"] / budget

sweep = halve.Sweep(
    objective, {"x": halve.Float(0, 1), "n": halve.Int(1, 9)}, halve.Plan.hyperband(27) * 2,
    direction="maximize", concurrency=4, checkpoint=sys.argv[1],
    sampler=halve.samplers.Tree(),
)
sweep.run_sync()
"""

PRELUDE = """
import signal, sys, halve
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"

def one_trial(objective):
    plan = halve.Plan.flat(1)
    return halve.Sweep(objective, {"x": [1]}, plan, direction="maximize", checkpoint=sys.argv[1])
"""


def launch(code, *args):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code), *map(str, args)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def prepared(folder):
    folder.mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(textwrap.dedent(text))
    return folder


def processes_in(folder):
    """A sweep's descendants all work in its folder, whoever their parent has become."""
    return [process for process in psutil.process_iter(["cwd"]) if process.info["cwd"] == str(folder)]


@contextlib.contextmanager
def running(kind, folder, entry):
    """By the end of the block the sweep must have ended. It must leave no process."""
    arguments = [Path(__file__).with_name("killed_sweeps.py"), kind, entry]
    if kind in SWEEP_FILES:
        arguments = ["-m", "halve", "run", SWEEP_FILES[kind], "--checkpoint=sweep.jsonl", "--concurrency=4"]
    (folder / "calls").write_text("")
    with (folder / "output").open("w") as output:
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=folder,
            stdout=output,
            stderr=output,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
        )
    try:
        yield process
        process.wait(60)
        eventually(lambda: not processes_in(folder), within=10)
    finally:
        for survivor in processes_in(folder):
            with contextlib.suppress(psutil.NoSuchProcess):
                survivor.kill()
        process.wait()


def calls(folder):
    return (folder / "calls").read_text().splitlines()


def journal(folder):
    return next(folder.glob("sweep*.jsonl"), folder / "sweep.jsonl")


def words(*values):
    return " ".join(map(str, values))


def finished_calls(kind, folder, unbroken):
    """As ``calls`` would show them, if they were made again."""
    lines = records(journal(folder))
    results = standing_results(lines)
    if kind == "race":
        return {words(*point, example) for point, example in answered_calls(lines)}
    if kind == "confirmation":
        return {str(line["trial"]) for line in results}
    if kind in STEPWISE:  # a trial is replayed if it goes on, so only its last round counts
        last = {e.trial_id: e.budget for e in unbroken.evaluations}
        return {words(*line["config"]) for line in results if line["budget"] == last[line["trial"]]}
    return {words(*line["config"], line["budget"]) for line in results}


def outcome(kind, result):
    if kind == "open-ended":  # by the clock, it tries every config once, in no fixed order
        return sorted((e.point, e.score) for e in result.evaluations)
    return whole_history(result), result.best, result.front, result.confidence


@pytest.mark.parametrize("kind", KINDS)
def test_kills_at_random_moments_change_nothing_repeat_nothing_and_leave_nothing(kind, tmp_path):
    rng, turns = random.Random(kind), list(range(KINDS.index(kind), max(KILLS, len(KINDS)), len(KINDS)))
    with running(kind, folder := prepared(tmp_path / "unbroken"), "sync") as process:
        assert process.wait(60) == 0, (folder / "output").read_text()
    unbroken, n_calls = halve.load(journal(folder)), len(calls(folder))
    assert unbroken.finished and not any(e.error for e in unbroken.evaluations)
    assert finished_calls(kind, folder, unbroken) == set(calls(folder))

    for number in range(len(turns) + 20):  # a few sweeps end before their signal comes
        folder, done, is_finished = prepared(tmp_path / str(number)), set(), False
        while not is_finished:
            sent = SIGNALS[turns[0] % 3] if turns else None
            # The first kill, which is the only one in a small run, waits until there is something to lose.
            after = rng.randint(1 if done or number else n_calls // 3, n_calls // 2)
            with running(kind, folder, rng.choice(["sync", "asyncio", "trio"])) as process:
                while sent and process.poll() is None and len(calls(folder)) < after:
                    time.sleep(0.002)
                if sent:
                    time.sleep(rng.uniform(0, 0.003))
                    process.send_signal(sent)
            assert not done.intersection(calls(folder))
            before, done = done, finished_calls(kind, folder, unbroken)
            assert before <= done
            result = halve.load(journal(folder))
            if not (is_finished := result.finished):
                assert sent, (folder / "output").read_text()
                code = 130 if kind in SWEEP_FILES and sent == signal.SIGINT else -sent
                assert process.returncode == code, (folder / "output").read_text()
                assert result.stop_reason == "interrupted"
                del turns[0]
        assert outcome(kind, result) == outcome(kind, unbroken)
        if not turns:
            break
    assert not turns


@pytest.mark.xfail(strict=True, reason="a program is guarded only once `Popen` has returned")
def test_a_kill_as_a_program_starts_leaves_nothing(tmp_path):
    source = """
        import subprocess
        start = subprocess.Popen

        def start_and_die(*arguments, **options):
            print(start(*arguments, **options).pid, flush=True)
            os.kill(os.getpid(), signal.SIGKILL)

        subprocess.Popen = start_and_die
        sweep(halve.Command(["sh", "-c", "exec sleep 600", "{x}"], score="(.*)")).run_sync()
    """
    with script(tmp_path, source) as process:
        pid = int(process.stdout.readline())
        process.wait()
    try:
        eventually(lambda: is_dead(pid), within=1)
    finally:
        for survivor in processes_in(tmp_path):
            survivor.kill()


STUCK = {
    "awaiting": "async def objective(config): print(flush=True); await anyio.sleep(600)",
    "blocking the loop": "async def objective(config): print(flush=True); time.sleep(600)",
    "blocking in a child task": (
        "async def objective(config):\n"
        "            async def block(): print(flush=True); time.sleep(600)\n"
        "            async with anyio.create_task_group() as tasks: tasks.start_soon(block)"
    ),
    "in a thread": "def objective(config): print(flush=True); time.sleep(600)",
    "in a generator": "async def objective(config): print(flush=True); time.sleep(600); yield 1",
}


@pytest.mark.parametrize(
    ("entry", "sent"),
    [
        ("sweep.run_sync()", signal.SIGTERM),
        ("anyio.run(sweep.run)", signal.SIGINT),
        ("anyio.run(watch, backend='trio')", signal.SIGINT),
    ],
)
@pytest.mark.parametrize("stuck", STUCK)
def test_a_signal_does_not_wait_for_the_objective(checkpoint, stuck, entry, sent):
    code = f"""
        import sys, time, anyio, halve
        {STUCK[stuck]}
        sweep = one_trial(objective)
        async def watch():
            async with sweep.events() as events:
                async for event in events:
                    pass
        try:
            {entry}
        except KeyboardInterrupt:
            sys.exit(42)
    """
    process = launch(code, checkpoint)
    try:
        process.stdout.readline()
        process.send_signal(sent)
        errors = process.communicate(timeout=30)[1]
    finally:
        process.kill()
    assert (process.returncode, errors) == (42 if sent == signal.SIGINT else -sent, "")
    assert checkpoint.read_text().endswith('"reason":"interrupted"}\n')
    assert halve.load(checkpoint).evaluations == ()


def test_ctrl_c_stops_a_sweep_that_runs_beside_a_busy_loop(checkpoint):
    code = """
        import asyncio, sys, halve
        async def objective(config): print(flush=True); await asyncio.sleep(600)
        sweep = one_trial(objective)
        async def cell():
            try:
                sweep.run_sync()
            except KeyboardInterrupt:
                print(halve.load(sys.argv[1]).stop_reason)
        (asyncio.new_event_loop().run_until_complete if sys.argv[2] == "notebook" else asyncio.run)(cell())
    """
    for host in ("notebook", "asyncio.run"):
        process = launch(code, checkpoint, host)
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30)[0] == "interrupted\n"
        finally:
            process.kill()


def test_the_lock_dies_with_its_process_though_a_forked_child_lives_on(checkpoint):
    code = """
        import os, sys, time, halve
        async def objective(config):
            if os.fork() == 0:
                print(os.getpid(), flush=True)
            time.sleep(60)
        one_trial(objective).run_sync()
    """
    with launch(code, checkpoint) as process:
        child = int(process.stdout.readline())
        try:
            assert halve.load(checkpoint).running
            process.kill()
            process.wait()
            assert not halve.load(checkpoint).running
        finally:
            os.kill(child, signal.SIGKILL)


@pytest.mark.parametrize("room", [100, 5000])
def test_a_full_disk_stops_the_sweep_and_it_resumes(tmp_path, room):
    full = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))\n"
    errors = launch(full + SCRIPT, tmp_path / "full").communicate()[1]
    assert "CheckpointError: can't write" in errors.splitlines()[-1]
    assert (tmp_path / "full").stat().st_size == room
    for name in ("full", "unbroken"):
        launch(SCRIPT, tmp_path / name).communicate()
    assert halve.load(tmp_path / "full") == halve.load(tmp_path / "unbroken")
