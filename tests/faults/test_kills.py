"""Real processes and real signals. HALVE_KILLS sets how many kills the random test makes."""

import os
import random
import signal
import subprocess
import sys
import textwrap
import time

import pytest
from support.history import history

import halve

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

KILLS = int(os.environ.get("HALVE_KILLS", 9))

SCRIPT = """
import os, random, sys, anyio, halve

async def objective(config, budget, trial):
    os.write(1, f"{trial.id} {budget}\\n".encode())
    await anyio.sleep(random.uniform(0, 0.004))
    return config["x"] + config["n"] / budget

sweep = halve.Sweep(
    objective, {"x": halve.Float(0, 1), "n": halve.Int(1, 9)}, halve.Plan.hyperband(27) * 2,
    direction="maximize", concurrency=4, checkpoint=sys.argv[1],
    sampler=None if sys.argv[3] == "default" else halve.samplers.Tree(),
)
sweep.run_sync() if sys.argv[2] == "sync" else anyio.run(sweep.run, backend=sys.argv[2])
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


def finished(checkpoint):
    return {f"{e.trial_id} {e.budget}" for e in halve.load(checkpoint).evaluations}


def test_kills_at_random_moments_change_nothing_and_repeat_nothing(tmp_path):
    rng, kills = random.Random(0), 0
    for sampler in ("tree", "default"):
        launch(SCRIPT, tmp_path / sampler, "sync", sampler).communicate()
    for number in range(KILLS):
        checkpoint, done, sampler = tmp_path / f"{number}.jsonl", set(), ("tree", "default")[number % 2]
        while len(done) < 138:
            process = launch(SCRIPT, checkpoint, rng.choice(["sync", "asyncio", "trio"]), sampler)
            lines = [process.stdout.readline() for _ in range(rng.randint(1, 45))]
            time.sleep(rng.uniform(0, 0.003))
            sent = (signal.SIGKILL, signal.SIGINT, signal.SIGTERM)[kills % 3]
            process.send_signal(sent)
            lines += process.stdout.readlines()
            errors = process.communicate()[1]
            assert not done & {line.strip() for line in lines}
            before, done = done, finished(checkpoint)
            assert before <= done
            if len(done) < 138:
                kills += 1
                assert process.returncode == -sent, errors
                assert halve.load(checkpoint).stop_reason == "interrupted"
        assert history(halve.load(checkpoint)) == history(halve.load(tmp_path / sampler))
        if kills >= KILLS:
            break
    assert kills >= KILLS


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
    errors = launch(full + SCRIPT, tmp_path / "full", "sync", "tree").communicate()[1]
    assert "CheckpointError: can't write" in errors.splitlines()[-1]
    assert (tmp_path / "full").stat().st_size == room
    for name in ("full", "unbroken"):
        launch(SCRIPT, tmp_path / name, "sync", "tree").communicate()
    assert halve.load(tmp_path / "full") == halve.load(tmp_path / "unbroken")
