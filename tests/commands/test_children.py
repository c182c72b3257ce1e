"""No child runs while it is paused, or outlives its sweep."""

import os
import signal
import sys

import psutil
import pytest
from support.scripts import eventually, is_dead, script
from support.training import sweep

import halve
from halve import Limits, Plan
from halve._util import processes

# The first trial reaches its pause, and the second hangs. Each has a child, and one that has left its group.
FAMILY = """
    import signal, subprocess
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    is_first = not os.path.exists("pids")
    children = [subprocess.Popen(["sleep", "600"], start_new_session=own) for own in (False, True)]
    time.sleep(0.4)
    print(os.getpid(), *(child.pid for child in children), file=open("pids", "a"))
    if is_first:
        print("score=1")
    time.sleep(600)
"""
SWEEP = """
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
    executor = eval(sys.argv[1])
    command = halve.Command([sys.executable, "train.py", "{x}"], score="score=(.*)")
    try:
        if __name__ == "__main__":
            sweep(command, halve.Plan.of([(2, 1), (1, 2)]), executor=executor).run_sync()
    except KeyboardInterrupt:
        time.sleep(600)
"""


def pids(folder, count):
    found = (folder / "pids").read_text().split() if (folder / "pids").exists() else []
    return len(found) >= count and list(map(int, found))


@pytest.mark.parametrize("executor", ["None", "Processes()"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_child_outlives_a_signal(number, executor, python, tmp_path):
    python(FAMILY)
    with script(tmp_path, SWEEP, executor) as process:
        family = eventually(lambda: pids(tmp_path, 6))
        assert [psutil.Process(pid).status() == psutil.STATUS_STOPPED for pid in family] == [1, 1, 1, 0, 0, 0]
        process.send_signal(number)
        eventually(lambda: all(map(is_dead, family)))


@pytest.mark.parametrize(
    ("executor", "number"),
    [("ThreadPoolExecutor()", signal.SIGINT), ("ProcessPoolExecutor(1)", signal.SIGKILL)],
)
def test_a_pools_command_looks_out_for_the_end_of_its_run(executor, number, python, tmp_path):
    python(FAMILY.replace("not os.path.exists", "not bool"))
    with script(tmp_path, SWEEP, executor) as process:
        family = eventually(lambda: pids(tmp_path, 3))
        process.send_signal(number)
        eventually(lambda: all(map(is_dead, family)))
        os.killpg(process.pid, signal.SIGKILL)


async def test_a_timeout_kills_the_group_and_a_pause_does_not_count(python, tmp_path):
    source = """
        import subprocess
        print(subprocess.Popen(["sleep", "600"]).pid, file=open("pids", "a"))
        for _ in range(2):
            time.sleep(0.05 if len(open("pids").readlines()) != 2 or _ else 600)
            print("score=1")
    """
    command = python(source, "{x}", score="score=(.*)")
    result = await sweep(command, Plan.of([(2, 1), (1, 2)]), limits=Limits(timeout=1)).run()
    assert [e.score for e in result.evaluations] == [1, None, 1]
    family = pids(tmp_path, 2)
    assert len(family) == 2
    eventually(lambda: all(map(is_dead, family)))


def test_off_linux_a_watchdog_does_the_killing(tmp_path):
    source = """
        import subprocess
        from halve._util.processes import ProcessGroup
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        sys.platform = "darwin"
        group = ProcessGroup(child.pid)
        print(child.pid, flush=True)
        time.sleep(600)
    """
    with script(tmp_path, source) as process:
        pid = int(process.stdout.readline())
        process.kill()
        eventually(lambda: is_dead(pid))


def test_a_sweep_leaves_no_descriptor_open():
    command = halve.Command([sys.executable, "-Sc", "print('score={x}\\n' * 4)"], score="score=(.*)")
    sweep(command, Plan.flat(1)).run_sync()
    before = psutil.Process().num_fds()
    sweep(command, Plan.of([(4, 1), (1, 4)])).run_sync()
    assert psutil.Process().num_fds() <= before
    assert not processes._lifelines


def test_a_child_that_detaches_at_once_is_stopped_too():
    command = halve.Command(["sh", "-c", "setsid sleep 600 & echo score=$!", "{x}"], score="score=(.*)")
    result = sweep(command, Plan.flat(3)).run_sync()
    eventually(lambda: all(is_dead(int(e.score)) for e in result.evaluations))
