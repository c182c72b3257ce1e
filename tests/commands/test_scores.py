import os
import re
import shutil
import subprocess
import sys

import pytest
from support.training import from_scratch, sweep

import halve
from halve import Command, Limits, Plan
from halve._calls.command.log import MAX_LOG
from halve._calls.command.output import Scores, Stream
from halve.executors import Processes

PLAN = Plan.of([(4, 1), (2, 2), (1, 4)])
SCORE = r"score=(\S+)"
PRINTING = """
    for epoch in range(1, 5):
        time.sleep(0.05)
        open("epochs", "a").write(".")
        print("score=" + repr(float(sys.argv[1]) + sum(range(epoch + 1))))
"""
REPORTING = """
    import halve
    trial = halve.current_trial()
    epoch = int((trial.load_dir / "epoch").read_text()) if trial.load_dir else 0
    try:
        while epoch < trial.max_budget:
            epoch += 1
            open("epochs", "a").write(".")
            trial.report(float(sys.argv[1]) + sum(range(epoch + 1)))
    finally:
        (trial.save_dir / "epoch").write_text(str(epoch))
"""
BY_ROUND = """
    x, first, last, load, save = sys.argv[1:]
    weights = int(open(load + "/weights").read()) if load else 0
    for epoch in range(int(first) + 1, int(last) + 1):
        weights += epoch
        open("epochs", "a").write(".")
        print("score=" + repr(float(x) + weights))
    open(save + "/weights", "w").write(str(weights))
"""


def halve_logs(*arguments):
    command = [sys.executable, "-m", "halve", "logs", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("gpus", [None, [0, 1]])
@pytest.mark.parametrize("source", [PRINTING, REPORTING, BY_ROUND], ids=["prints", "reports", "by round"])
def test_a_script_gives_the_history_of_a_function(source, gpus, python, tmp_path):
    more = ["{previous_budget}", "{budget}", "{load_dir}", "{save_dir}"] * (source == BY_ROUND)
    command = python(source, "{x}", *more, score=None if source == REPORTING else SCORE)
    result = sweep(command, PLAN, concurrency=2, executor=gpus and Processes(gpus)).run_sync()
    assert result.evaluations == sweep(from_scratch, PLAN).run_sync().evaluations
    assert result.best.curve == tuple((n, from_scratch(result.best.config, n)) for n in range(1, 5))
    planned = PLAN.total_budget(incremental=not (gpus and source == PRINTING))
    assert planned <= len((tmp_path / "epochs").read_text()) <= planned + 2 * (source == PRINTING)


@pytest.mark.skipif(not shutil.which("perl"), reason="needs perl")
def test_a_program_that_never_flushes_is_read_line_by_line(tmp_path):
    program = 'print "score=$ARGV[0]\\n"; sleep 600;'
    plan = Plan.of([(2, 1)], [(1, 2)])
    command = Command(["perl", "-e", program + 'print "score=0\\n"', "{x}"], score=SCORE)
    limits = Limits(timeout=1)
    with pytest.raises(halve.SweepAborted) as aborted:
        sweep(command, plan, limits=limits).run_sync()
    assert [e.score == e.config["x"] for e in aborted.value.result.evaluations] == [True, True, False]


@pytest.mark.parametrize(
    ("chunks", "scores", "kept"),
    [
        ([b"score=1\r\nscore=1\nsc", b"ore=2"], ["1", "1", "2"], "score=1\nscore=1\nscore=2\n"),
        ([b"\r10%\r50%", b"\r100% score=3\n"], ["3"], "100% score=3\n"),
        (
            [b"\ra score=1\rb score=1\rc score=2\rd score=2\n"],
            ["1", "2"],
            "a score=1\nc score=2\nd score=2\n",
        ),
        ([b"score=\x1b[33m4\x1b[39m\r", b"\n"], ["4"], "score=4\n"),
        ([b"\xc3", b"\xa9\xff score=5\n\n"], ["5"], "\xe9\ufffd score=5\n\n"),
    ],
)
def test_output_is_read_as_a_terminal_shows_it(chunks, scores, kept):
    stream = Stream(re.compile(SCORE))
    texts, matches = zip(*map(stream.read, [*chunks, b""]), strict=True)
    assert ("".join(texts), [found.match[1] for some in matches for found in some]) == (kept, scores)


@pytest.mark.parametrize(
    ("output", "steps"),
    [
        ("epoch 1 score=3\nepoch 2 score=3\nepoch 3 score=2\n", [3, 3, 2]),
        (
            "epoch 1 score=3\nNew best score=3\nepoch 2 score=3\nepoch 3 score=2\nNew best score=2\n",
            [3, 3, 2],
        ),
        ("\r0%\r99% score=3\n\r0% score=3\r99% score=2\n\r0% score=2\r99% score=1\n", [3, 2, 1]),
        (
            "\r99% score=0.333\nepoch score=0.33333\n\r99% score=0.167\nepoch score=0.16667\n",
            [0.333, 0.167],
        ),
        ("bar\nval" + "".join(f"\r\x1b[2K\x1b[1A\x1b[2Kbar score={n}\nval" for n in (3, 3, 2, 2)), [3, 2]),
    ],
    ids=["plateau", "in other words", "carried on a bar", "bar and line", "bar of two lines"],
)
def test_a_score_that_is_shown_again_is_one_step(output, steps):
    pattern = re.compile(SCORE)
    results = map(Scores(pattern, "score").take, Stream(pattern).read(output.encode())[1])
    assert [result["score"] for result in results if result] == steps


def test_a_rich_progress_bar_gives_steps(python):
    source = """
        from rich.live import Live
        with Live(auto_refresh=False) as live:
            for epoch in (1, 1, 2, 3, 3):
                live.update(f"score={epoch}\\nvalidating", refresh=True)
    """
    best = sweep(python(source, "{x}", score=SCORE), Plan.flat(1)).run_sync().best
    assert best.curve == ((1, 1), (2, 2), (3, 3))


def test_named_groups_are_metrics_and_stderr_is_read_too():
    lines = "echo size=3 >&2; echo '[loss=0.5, lr={x}]' >&2; echo size=4 >&2"
    command = Command(["sh", "-c", lines], score=r"loss=(?P<loss>\S+)|size=(?P<size>\S+)")
    best = sweep(command, Plan.flat(1)).run_sync().best
    assert (best.score, best.metrics, best.reports[0].metrics["size"]) == (0.5, {"loss": 0.5, "size": 4}, 3)


def test_a_non_zero_exit_is_a_failure_and_never_an_early_finish():
    lines = "echo score={x}; case {x} in 0.[0-4]*) echo 'out of memory' >&2; exit 3;; esac"
    result = sweep(Command(["sh", "-c", lines], score=SCORE), Plan.flat(8)).run_sync()
    for e in result.evaluations:
        told = "the command exited with status 3: out of memory\nstderr> out of memory"
        assert e.error == (told if e.config["x"] < 0.5 else None)


@pytest.mark.parametrize(
    ("source", "score", "told"),
    [
        ("import argparse; argparse.ArgumentParser().parse_args()", SCORE, "unrecognized arguments: --x="),
        ("print('loss=1')", SCORE, r"never matched its output\nstdout> loss=1"),
        ("print('score=1')", None, "no score pattern"),
        ("print('score=high')", SCORE, "'high', which is not a number"),
    ],
)
def test_a_mistake_stops_the_sweep_early_and_its_mending_resumes_it(source, score, told, python, tmp_path):
    options = {"plan": Plan.of([(6, 1), (1, 2)]), "checkpoint": tmp_path / "sweep.jsonl"}
    with pytest.raises(halve.SweepAborted, match=told):
        sweep(python("open('runs', 'a').write('.')\n" + source, "{args}", score=score), **options).run_sync()
    assert len((tmp_path / "runs").read_text()) <= 3
    result = sweep(Command(["sh", "-c", "echo score={x}; echo score=1"], score=SCORE), **options).run_sync()
    assert all(e.error is None for e in result.evaluations)


def test_a_missing_program_aborts_at_once():
    with pytest.raises(halve.SweepAborted, match="could not start: no-such-program: No such file"):
        sweep(Command(["no-such-program", "{x}"], score=SCORE)).run_sync()


def test_an_edited_script_is_noticed_but_a_comment_or_a_new_key_is_not(python, checkpoint):
    def run(source, key, n_trials):
        command = python(source, "{x}", score=SCORE, env={"API_KEY": key})
        return sweep(command, Plan.flat(n_trials), checkpoint=checkpoint).run_sync()

    run("print('score=1')", "k3y-0123456789abcdef", 1)
    assert run("print('score=1')  # one", "k3y-fedcba9876543210", 2).finished
    with pytest.raises(halve.CheckpointError, match=r"train\.py changed"):
        run("print('score=2')", "k3y-fedcba9876543210", 3)


def test_output_is_kept_within_its_limit_and_without_secrets(python, checkpoint):
    source = """
        print("first", os.environ["API_KEY"], "\x07")
        print(("x" * 99 + "\\n") * 30_000)
        print("score=1", file=sys.stderr)
    """
    command = python(source, "{x}", score=SCORE, env={"API_KEY": "k3y-0123456789abcdef"})
    sweep(command, Plan.flat(1), checkpoint=checkpoint).run_sync()
    shown = halve_logs(checkpoint, 0).stdout
    assert shown.startswith(f"$ {sys.executable} train.py 0.")
    assert all(part in shown for part in ("first [redacted] \\x07\n", "output left out", "score=1"))
    assert len(shown) < MAX_LOG + 10
    refused = halve_logs(checkpoint, 5)
    assert (refused.returncode, "there is some for 0" in refused.stderr) == (1, True)


def test_programs_that_run_at_once_share_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    command = Command(["sh", "-c", "echo score=$OMP_NUM_THREADS # {x}"], score=SCORE)
    assert sweep(command, Plan.flat(1), concurrency=os.cpu_count() + 1).run_sync().best.score == 1


def test_only_the_first_process_of_distributed_training_reports(python):
    source = """
        import subprocess, halve
        if "RANK" not in os.environ:
            subprocess.run([sys.executable, __file__], env=os.environ | {"RANK": "1"}, check=True)
        halve.current_trial().report(float(os.environ.get("RANK", 7)))
    """
    assert sweep(python(source, "{x}"), Plan.flat(1)).run_sync().best.curve == ((1, 7),)


def test_after_a_wrong_flag_the_parameter_can_be_renamed(python, checkpoint):
    command = python('print("score=1") if "--lr=1" in sys.argv else sys.exit(2)', "{args}", score=SCORE)
    options = {"direction": "maximize", "checkpoint": checkpoint}
    with pytest.raises(halve.SweepAborted):
        halve.Sweep(command, {"rate": 1}, Plan.flat(4), **options).run_sync()
    assert halve.Sweep(command, {"lr": 1}, Plan.flat(4), **options).run_sync() == halve.load(checkpoint)
    with pytest.raises(halve.CheckpointError, match="another sweep"):
        halve.Sweep(command, {"lr": 2}, Plan.flat(4), **options).run_sync()
