import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time

import anyio
import pytest
from support.views import HALVE, script, sweep
from support.virtual_time import run_virtual

import halve
from halve._model.evaluation import Evaluation
from halve._views.tally import Tally

SPACE, PLAN = {"x": halve.Float(0, 1)}, halve.Plan.of([(9, 1), (3, 3), (1, 9)])


async def plain(config, budget):
    return {"score": config["x"], "cost": budget}


async def test_the_library_is_silent_in_a_pipe(capfd):
    await sweep(plain, SPACE, PLAN).run()
    assert capfd.readouterr() == ("", "")


async def test_only_the_first_failure_is_shown_and_before_the_run_ends(capsys):
    seen = ""

    async def objective(config, budget):
        nonlocal seen
        if config["x"] > 0.5:
            raise ValueError("too \x1b[2Jbig")
        with anyio.fail_after(30):
            while budget == 9 and "ValueError" not in (seen := seen + capsys.readouterr().err):
                await anyio.sleep(0.01)
        return config["x"]

    result = await sweep(objective, SPACE, PLAN, progress=True).run()
    failed, shown = sum(e.score is None for e in result.evaluations), seen + capsys.readouterr().err
    assert failed > 1 and shown.count("ValueError: too \\x1b[2Jbig") == 1 and "\x1b" not in shown
    assert shown.endswith(f": 13 evaluations ({failed} failed).\n")


async def test_a_limit_says_why_it_stopped_and_a_resume_what_it_took_over(checkpoint, capsys):
    options = {"checkpoint": checkpoint, "progress": True}
    stopped = await sweep(plain, SPACE, PLAN, limits=halve.Limits(max_cost=5), **options).run()
    *_, why, how = capsys.readouterr().err.splitlines()
    assert why.startswith("Stopped at max_cost") and how.startswith("Raise max_cost and run it again")
    await sweep(plain, SPACE, PLAN, **options).run()
    assert f"took over {len(stopped.evaluations)} of 13 evaluations." in capsys.readouterr().err


def test_an_abort_with_no_checkpoint_says_where_the_best_state_is(tmp_path, monkeypatch, capsys):
    def objective(config, trial):
        (trial.save_dir / "model").touch()
        return "no score" if trial.id else 1.0

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(halve.SweepAborted):
        sweep(objective, SPACE, halve.Plan.flat(2), progress=True).run_sync()
    (model,) = tmp_path.glob("*/*/model")
    assert f"Its saved state is in {model.parent}\n" in capsys.readouterr().err


async def test_a_key_in_the_space_is_not_shown(capsys):
    async def objective(config, budget):
        return 1 / (config["x"] < 0.5)

    result = await sweep(objective, SPACE | {"api_key": "sk-" + "a1B2" * 8}, PLAN, progress=True).run()
    shown = capsys.readouterr().err + repr(result)
    assert "ZeroDivisionError" in shown and "a1B2" not in shown


@pytest.mark.parametrize(("incremental", "total", "left"), [(False, 27, 36), (True, 21, 24)])
def test_the_work_left_is_weighted_by_budget(incremental, total, left):
    result = sweep(plain, SPACE, PLAN, limits=halve.Limits(max_time=0)).run_sync()
    tally = Tally(result, PLAN, incremental, halve.Limits())
    for slot in range(9):
        tally.add(Evaluation(slot, slot, 0, 0, 1, (0.5,), result.space, 0.5, started=0, finished=2))
    assert (tally.spent, tally.total_budget, tally.work_left()) == (9, total, left)
    assert tally.brackets == {0: [9, 0, 0]}


class Screen:
    """An 80-column terminal, on a tmux server of its own."""

    def __init__(self, folder):
        self._tmux = ["tmux", "-u", "-f", "/dev/null", "-S", "tmux.socket"]
        self._folder = folder
        self.call("new", "-d", "-x", "80", "-y", "24", "env -u CI -u ENV PS1='$ ' PYTHONUTF8=1 sh")

    def call(self, *arguments):
        return subprocess.check_output([*self._tmux, *arguments], cwd=self._folder, encoding="utf-8")

    def type(self, *words):
        self.call("send-keys", shlex.join(words), "Enter")

    def wait_for(self, pattern):
        deadline = time.monotonic() + 60
        while not re.search(pattern, text := self.call("capture-pane", "-p", "-S", "-200"), re.MULTILINE):
            assert time.monotonic() < deadline, text
            time.sleep(0.05)
        return text


@pytest.fixture
def screen(tmp_path):
    if not shutil.which("tmux"):
        pytest.skip("there is no tmux on PATH to act as the terminal")
    screen = Screen(tmp_path)
    yield screen
    screen.call("kill-server")


NOISY = """
import os
(HERE / 'pid').write_text(str(os.getpid()))
print('[/bold] from', end=' ', flush=True)
time.sleep(0.03)
os.write(1, b'python\\n')
os.system('echo from a child; echo from a child >&2')
while budget == 9 and not (HERE / 'go').exists():
    time.sleep(0.02)
return config['x']
"""


def test_a_terminal_shows_progress_under_the_objectives_own_output(screen, tmp_path):
    script(tmp_path, NOISY, after="sweep.run_sync()")
    screen.type(HALVE[0], "tune.py")
    live = screen.wait_for("12/13 evaluations · 1 running · budget 18/27")
    assert re.search(r" 66%  \S+, about \S+ left", live) and "bracket 0  9/9 @1 > 3/3 @3 > 0/1 @9" in live
    (tmp_path / "go").touch()
    after = screen.wait_for("Finished in")
    assert "[/bold] from python\nfrom a child\nfrom a child\n" * 13 in after and "running ·" not in after


def test_a_killed_run_gives_the_terminal_back(screen, tmp_path):
    screen.type(*HALVE, "run", script(tmp_path, NOISY).name)
    screen.wait_for("12/13 evaluations")
    assert int(screen.call("display", "-p", "#{scroll_region_lower}")) < 23
    os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
    screen.wait_for(r"\A(?![\s\S]*12/13 evaluations)")
    assert int(screen.call("display", "-p", "#{scroll_region_lower}")) == 23


def test_sweeps_side_by_side_share_the_screen_and_nested_ones_are_quiet(screen, tmp_path):
    (tmp_path / "tune.py").write_text("""
import os, anyio, halve
def make(objective, n):
    space, sampler = {'x': halve.Float(0, 1)}, halve.samplers.Random()
    return halve.Sweep(objective, space, halve.Plan.flat(n), direction='maximize', sampler=sampler)
async def outer(config):
    while not os.path.exists('go'):
        await anyio.sleep(0.02)
    return (await make(lambda config: 1.0, 7).run()).best.score
async def main():
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(make(outer, 2).run)
        tasks.start_soon(make(outer, 3).run)
anyio.run(main)
print('the end')
""")
    screen.type(HALVE[0], "tune.py")
    screen.wait_for(r"(?=[\s\S]*0/2 evaluations)[\s\S]*0/3 evaluations")
    (tmp_path / "go").touch()
    after = screen.wait_for("the end")
    assert after.count("Finished in") == 2 and "7 evaluations" not in after


def test_a_sweep_inside_a_worker_process_is_quiet(screen, tmp_path):
    (tmp_path / "tune.py").write_text("""
import halve
def make(objective, n, **options):
    space, sampler = {'x': halve.Float(0, 1)}, halve.samplers.Random()
    return halve.Sweep(objective, space, halve.Plan.flat(n), direction='maximize', sampler=sampler, **options)
outer = lambda config: make(lambda config: 1.0, 7).run_sync().best.score
make(outer, 1, executor=halve.executors.Processes()).run_sync()
print('the end')
""")
    screen.type(HALVE[0], "tune.py")
    after = screen.wait_for("the end")
    assert after.count("Finished in") == 1 and "7 evaluations" not in after


def test_a_notebook_gets_one_output_that_is_updated(tmp_path, monkeypatch):
    manager = pytest.importorskip("jupyter_client").KernelManager(transport="ipc", ip="kernel")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    body = """
    assert config['x'] < 0.5, '<b>'
    while budget == 9 and not (HERE / 'go').exists():
        time.sleep(0.02)
    return 1
    """
    cell = f"__file__ = 'tune.py'\n{script(tmp_path, body).read_text()}sweep.run_sync()"
    outputs = []

    def receive(message):
        if "data" in message["content"]:
            outputs.append((message["msg_type"], message["content"]["data"]["text/html"]))
            if "12/13 evaluations" in outputs[-1][1]:
                (tmp_path / "go").touch()

    manager.start_kernel()
    client = manager.blocking_client()
    try:
        client.start_channels()
        client.wait_for_ready(60)
        reply = client.execute_interactive(cell, output_hook=receive, timeout=60)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    kinds, (*_, progress, result) = zip(*outputs, strict=True)
    assert reply["content"]["status"] == "ok" and kinds.count("display_data") == 1
    assert "Finished in" in progress and "&lt;b&gt;" in progress and "<b>" not in progress
    assert "<table>" in result


def test_progress_counts_toward_the_limit_that_will_end_the_run():
    plan = halve.Plan.auto(9)
    result = sweep(plain, SPACE, plan, limits=halve.Limits(max_cost=30)).run_sync()
    assert Tally(result, result.plan, False, halve.Limits()).share(10) is None
    tally = Tally(result, result.plan, False, halve.Limits(max_time=100, max_cost=4 * result.cost))
    assert (tally.share(10), tally.share(60)) == (0.25, 0.6)


def test_the_summary_says_how_much_workers_idled(capsys):
    async def uneven(config):
        await anyio.sleep(50 if config["x"] > 0.7 else 1)
        return config["x"]

    def said(reproducible):
        options = {"sampler": halve.samplers.Tree(), "concurrency": 4, "reproducible": reproducible}
        tuned = halve.Sweep(
            uneven, SPACE, halve.Plan.flat(200), direction="minimize", progress=True, **options
        )
        run_virtual("asyncio", tuned.run)
        return capsys.readouterr().err

    assert re.search(r"idle \d\d% of the time.*reproducible=False would fill them", said(True))
    assert "idle" not in said(False)
