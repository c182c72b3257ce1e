"""`halve run` and `halve plan`, as real processes."""

import os
import re
import shlex
import signal
import stat
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
from support.views import HALVE, calls, command, script, strict_json

import halve
from halve._cli import state_folder
from halve._journal import lock

DIGITS = Path(__file__).parents[2] / "examples" / "digits.py"


def test_the_digits_example_passes_95_percent_and_leaves_no_file(tmp_path):
    done = command("run", DIGITS, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"Best score (\S+)", done.stdout)[1]) > 0.95
    assert list(tmp_path.iterdir()) == []


def test_options_override_the_file_and_the_result_goes_to_stdout(tmp_path, checkpoint):
    done = command("run", script(tmp_path), "--checkpoint", checkpoint, "--concurrency", 3, "--seed", 5)
    best = halve.load(checkpoint).best
    assert f"Best score {best.score:.6g} (maximize): trial {best.trial_id} at budget 9" in done.stdout
    assert "3 at a time" in done.stderr and "Finished in" in done.stderr
    refused = command("run", tmp_path / "tune.py", "--checkpoint", checkpoint)
    assert (refused.returncode, refused.stdout) == (1, "") and "seed" in refused.stderr


def test_a_checkpoint_is_shared_with_plain_python(tmp_path, checkpoint):
    (tmp_path / "neighbour.py").write_text("LOW = 0")
    path = tmp_path / "tune.py"
    source = f"""
import dataclasses, halve, neighbour
@dataclasses.dataclass
class Réseau: size: 'int' = 1
space = {{'model': [Réseau, dict], 'x': halve.Float(neighbour.LOW, 1)}}
sweep = halve.Sweep(lambda config: config['x'], space, halve.Plan.flat(4), direction='maximize',
                    sampler=halve.samplers.Random(), checkpoint={str(checkpoint)!r})
if __name__ == '__main__':
    sweep.run_sync()
"""
    path.write_text(source, encoding="utf-8-sig", newline="\r\n")
    subprocess.run([sys.executable, path], check=True)
    done = command("run", path)
    assert done.returncode == 0 and "took over 4 of 4 evaluations" in done.stderr


def test_spawned_processes_find_the_files_functions(tmp_path):
    path = tmp_path / "tune.py"
    path.write_text("""
import multiprocessing, halve
def double(x): return 2 * x
def train(config):
    with multiprocessing.get_context('spawn').Pool(1) as pool:
        return pool.apply_async(double, (21,)).get(60)
sweep = halve.Sweep(train, {'x': [1]}, halve.Plan.flat(1), direction='maximize')
""")
    assert "Best score 42 " in command("run", path).stdout


@pytest.mark.parametrize(
    "call",
    [
        "try: sweep.run_sync()\nexcept Exception: pass",
        "import anyio\nasync def main():\n    async with sweep.events() as events:\n"
        "        async for _ in events: pass\nanyio.run(main)",
    ],
)
def test_an_unguarded_run_is_not_spent_by_plan_and_happens_once_under_run(tmp_path, checkpoint, call):
    path = script(tmp_path, after=f"{call}\nprint('the rest of the file')")
    planned = command("plan", path)
    assert "13 evaluations, total budget 27" in planned.stdout and "9@1 > 3@3 > 1@9" in planned.stdout
    assert (planned.returncode, calls(tmp_path)) == (0, 0)
    done = command("run", path, "--checkpoint", checkpoint)
    assert "the rest of the file" in done.stdout and "Best score" in done.stdout
    assert calls(tmp_path) == 13 and halve.load(checkpoint).finished


SECOND = "import attrs\nsame = sweep\nother = attrs.evolve(sweep, plan=halve.Plan.flat(2))"


def test_a_name_picks_one_of_two_sweeps(tmp_path):
    assert command("run", f"{script(tmp_path, after=SECOND)}:other").returncode == 0
    assert calls(tmp_path) == 2


@pytest.mark.parametrize(
    ("after", "arguments", "code", "message"),
    [
        ("", ["run", "absent.py"], 1, "can't read absent.py: No such file"),
        ("del sweep", ["run", "tune.py"], 1, "tune.py has no Sweep;"),
        (SECOND, ["run", "tune.py"], 1, "tune.py has 2 sweeps (other, sweep); name one"),
        (SECOND + "\nsweep.run_sync()", ["run", "tune.py"], 1, "tune.py has 2 sweeps"),
        ("", ["plan", "tune.py:train"], 1, "no Sweep named train; it has sweep"),
        (
            "sweep.run_sync()\nlate = sweep",
            ["plan", "tune.py:late"],
            1,
            "runs a sweep before it defines late",
        ),
        ("", ["run", "tune.py", "--concurrency", "0"], 1, "concurrency must be at least 1"),
        ("", ["run", "tune.py", "--seed", "many"], 2, "--seed"),
        ("", ["status", "absent.jsonl"], 1, "absent.jsonl does not exist"),
        ("", ["status", "tune.py"], 1, "not a halve checkpoint"),
    ],
)
def test_a_mistake_gets_one_line_and_spends_nothing(tmp_path, after, arguments, code, message):
    script(tmp_path, after=after)
    done = command(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout, calls(tmp_path)) == (code, "", 0)
    assert done.stderr.startswith("halve: ") and done.stderr.count("\n") == 1 and message in done.stderr


@pytest.mark.parametrize(
    ("line", "error"),
    [("1 / 0", "ZeroDivisionError"), ("def (", "SyntaxError"), ("halve.Plan.flat(0)", "n_trials must be")],
)
def test_an_error_in_the_file_shows_its_traceback_and_none_of_ours(tmp_path, line, error):
    done = command("plan", script(tmp_path, after=line))
    assert done.returncode == 1 and line in done.stderr and error in done.stderr
    assert re.findall(r'File "(.*)"', done.stderr) == [str(tmp_path / "tune.py")]


def test_an_abort_shows_the_traceback_and_then_how_to_resume(tmp_path):
    script(tmp_path, "return config['typo']")
    done = command("run", "tune.py", "-c", "s.jsonl", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.splitlines()[-2:] == [
        "KeyError: 'typo'",
        "Mend the cause and run it again to resume from s.jsonl.",
    ]


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)])
def test_a_signal_ends_the_run_and_says_how_to_resume(tmp_path, number, code):
    script(tmp_path, "time.sleep(60 * (budget == 3))\nreturn config['x']")
    arguments = [*HALVE, "run", "tune.py", "-c", "s.jsonl"]
    # A shell's background job inherits an ignored SIGINT.
    reset = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        arguments, cwd=tmp_path, stderr=subprocess.PIPE, text=True, preexec_fn=reset
    ) as process:
        while calls(tmp_path) < 10 and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(number)
        *_, why, how = process.stderr.read().splitlines()
    assert process.returncode == code
    assert re.fullmatch(r"Interrupted after \S+: 9 of 13 evaluations\.", why)
    assert how == "Run it again to resume from s.jsonl."


def test_log_json_leaves_only_strict_json_on_stderr(tmp_path):
    done = command("run", script(tmp_path, "return 1 / (budget - 9)"), "--log-json")
    lines = [strict_json(line) for line in done.stderr.splitlines()]
    events = [line["event"] for line in lines]
    assert events[0] == "sweep_started" and events.count("evaluation_finished") == 12
    assert (done.returncode, events[-1]) == (1, "error") and "ZeroDivisionError" in lines[-1]["error"]


def test_a_file_can_turn_progress_off(tmp_path):
    done = command("run", script(tmp_path, options="progress=False"), "-c", tmp_path / "s.jsonl")
    assert done.stderr == "" and "Best score" in done.stdout


def test_closed_pipes_are_quiet_and_do_not_stop_the_sweep(tmp_path, checkpoint):
    reader, writer = os.pipe()
    os.close(reader)
    ran = subprocess.run([*HALVE, "run", script(tmp_path), "-c", checkpoint], stdout=writer, stderr=writer)
    shown = subprocess.run([*HALVE, "status", checkpoint], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert halve.load(checkpoint).finished
    assert (ran.returncode, shown.returncode, shown.stderr) == (141, 141, b"")


def test_help_imports_nothing_heavy():
    done = command("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert all(name in done.stdout for name in ("plan", "run", "status", "export", "report"))
    assert "cyclopts" in imported and not imported & {"numpy", "scipy", "anyio", "structlog", "plotly"}


def test_keys_among_the_options_are_not_shown(tmp_path):
    after = """
import attrs
providers = [{'key': 'sk-' + 'a1B2' * 8 + end} for end in 'xy']
sweep = attrs.evolve(sweep, space=sweep.space | {'provider': providers})
halve.report.write(sweep.run_sync(), HERE / 'report.html')
"""
    done = command("run", script(tmp_path, "return 1 / (config['x'] < 0.6)", after=after))
    assert "Leaderboard" in done.stdout and "ZeroDivisionError" in done.stderr
    assert "sk-a1B2" not in done.stdout + done.stderr + (tmp_path / "report.html").read_text()


@pytest.fixture
def runs(tmp_path, monkeypatch):
    """Where `halve run` puts the checkpoints that it makes."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "it's state"))
    return tmp_path / "it's state" / "halve" / "runs"


def resume_commands(stderr):
    if stderr.startswith("{"):
        return [line["resume"] for line in map(strict_json, stderr.splitlines()) if "resume" in line]
    return re.findall(r"un this to resume: (.*)", stderr)


@pytest.mark.parametrize(
    ("options", "flags", "number"),
    [
        ("", [], signal.SIGKILL),
        ("", [], signal.SIGTERM),
        ("progress=False", [], signal.SIGTERM),
        ("", ["--log-json"], signal.SIGTERM),
    ],
)
def test_a_run_with_no_checkpoint_gives_the_command_that_resumes_it(tmp_path, runs, options, flags, number):
    body = f"""
        if budget == 3 and not (HERE / 'stopped').exists():
            (HERE / 'stopped').touch()
            __import__('os').kill(__import__('os').getpid(), {int(number)})
            time.sleep(60)
        return config['x']
    """
    script(tmp_path, body, options, name="my $tune.py")
    stopped = command("run", "my $tune.py:sweep", "--seed", 7, *flags, cwd=tmp_path)
    commands = resume_commands(stopped.stderr)
    assert stopped.returncode == -number
    assert commands == commands[:1] * (1 if number == signal.SIGKILL else 2)
    assert "it again" not in stopped.stderr
    subprocess.run(commands[0], shell=True, cwd=runs, check=True, capture_output=True)
    [path] = runs.glob("*.jsonl")
    assert shlex.split(commands[0])[-1] == str(path)
    assert halve.load(path).finished and calls(tmp_path) == 14
    assert [stat.S_IMODE(found.stat().st_mode) for found in (runs, path)] == [0o700, 0o600]


def test_an_abort_with_no_checkpoint_ends_with_the_command(tmp_path, runs):
    done = command("run", script(tmp_path, "return config['typo']"))
    assert done.stderr.splitlines()[-1].startswith("Mend the cause and run this to resume: ")


def test_a_second_run_starts_afresh(tmp_path, runs):
    path = script(tmp_path, after="sweep.run_sync()")
    for _ in range(2):
        assert len(resume_commands(command("run", path).stderr)) == 1
    assert calls(tmp_path) == 26
    assert [halve.load(path).finished for path in runs.glob("*.jsonl")] == [True, True]


def test_only_the_latest_checkpoints_and_those_in_use_are_kept(runs):
    def add(age):
        path = state_folder.new_path("tune")
        state_folder.create(path)
        lock.acquire(path).close()
        (runs / f"{path.name}.state" / "trial").mkdir(parents=True)
        os.utime(path, (age, age))
        return path

    running = add(1)
    resumed = add(2)
    (runs / "mine.jsonl").touch()
    os.utime(runs / "mine.jsonl", (0, 0))
    state_folder.keep(resumed)
    with lock.acquire(running):
        later = [add(age) for age in range(3, 12)]
    names = [path.name for path in (running, resumed, *later[-4:])]
    expected = {form.format(name) for name in names for form in ("{}", "{}.state", ".{}.lock")}
    assert set(os.listdir(runs)) == expected | {"mine.jsonl"}


def test_a_space_that_cannot_be_stored_runs_without_a_checkpoint(tmp_path, runs):
    after = "import attrs\nsweep = attrs.evolve(sweep, space=sweep.space | {'thing': [object()]})"
    done = command("run", script(tmp_path, after=after))
    assert (done.returncode, calls(tmp_path), runs.exists()) == (0, 13, False)
    assert re.search("without a checkpoint.*thing: .*label", done.stderr)


def test_an_unwritable_state_folder_does_not_stop_the_run(tmp_path, runs):
    runs.parents[1].write_text("a file")
    done = command("run", script(tmp_path), "--log-json")
    [notice] = [line for line in map(strict_json, done.stderr.splitlines()) if "reason" in line]
    assert (done.returncode, calls(tmp_path), notice["event"]) == (0, 13, "no_checkpoint")
    assert "it's state" in notice["reason"]


OPEN_ENDED = """
import time, halve
def train(config, budget):
    time.sleep(0.002 * budget)
    return config["x"]
sweep = halve.Sweep(train, {"x": halve.Float(0, 1)}, halve.Plan.auto(9, TOTAL), direction="maximize")
"""


def test_an_open_ended_sweep_runs_for_as_long_as_asked(tmp_path):
    (tmp_path / "tune.py").write_text(OPEN_ENDED.replace("TOTAL", "None"))
    assert "open-ended" in command("plan", "tune.py", cwd=tmp_path).stdout
    done = command("run", "tune.py", "--for", "1.5s", "-c", "run.jsonl", cwd=tmp_path)
    assert done.returncode == 0 and "Running for 1.5s" in done.stderr and "at budget 9" in done.stdout
    status = strict_json(command("status", "run.jsonl", "--json", cwd=tmp_path).stdout)
    assert (status["stop_reason"], status["planned_evaluations"]) == ("max_time", None)
    refused = command("run", "tune.py", "--for", "8", cwd=tmp_path)
    assert refused.returncode == 1 and "--for takes a time such as 8h" in refused.stderr


def test_plan_shows_the_real_course_after_an_extension(tmp_path):
    (tmp_path / "tune.py").write_text(OPEN_ENDED.replace("TOTAL", "100"))
    assert command("run", "tune.py", "-c", "run.jsonl", cwd=tmp_path).returncode == 0
    (tmp_path / "tune.py").write_text(OPEN_ENDED.replace("TOTAL", "200"))
    shown = command("plan", "tune.py", "-c", "run.jsonl", cwd=tmp_path).stdout
    assert f"goes on from the {len(halve.load(tmp_path / 'run.jsonl').evaluations)} evaluations" in shown
    assert "1@1 > 1@9" in shown and "only expected" in shown
