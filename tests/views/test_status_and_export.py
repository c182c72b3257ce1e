import contextlib
import csv
import gc
import io
import os
import re
import subprocess
import sys
import time

import pytest
from support.views import (
    AWKWARD,
    HALVE,
    SCRIPT_TAG,
    awkward_result,
    calls,
    command,
    hpbandster_log,
    script,
    strict_json,
    sweep,
)

import halve
from halve._cli import main
from halve._util.text import cells

GATED = """
while budget == 3 and not (HERE / 'go').exists():
    time.sleep(0.02)
return config['x']
"""


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    path = tmp_path_factory.mktemp("awkward") / "sweep.jsonl"
    return path, awkward_result(path)


def here(*arguments):
    """``command``, without the wait for a new process."""
    out, err, thresholds = io.StringIO(), io.StringIO(), gc.get_threshold()
    try:
        with (
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
            pytest.raises(SystemExit) as end,
        ):
            main(list(map(str, arguments)))
    finally:
        gc.set_threshold(*thresholds)
    return subprocess.CompletedProcess(arguments, end.value.code, out.getvalue(), err.getvalue())


def start_gated(folder, checkpoint):
    before = calls(folder)
    process = subprocess.Popen([*HALVE, "run", script(folder, GATED), "-c", checkpoint])
    while calls(folder) < max(before + 1, 10) and process.poll() is None:
        time.sleep(0.02)
    return process


def test_status_tells_running_stopped_and_finished_apart(tmp_path, checkpoint):
    process = start_gated(tmp_path, checkpoint)
    try:
        live = strict_json(command("status", checkpoint, "--json").stdout)
        assert (live["state"], live["evaluations"], live["planned_evaluations"]) == ("running", 9, 13)
        process.kill()
        process.wait()
        assert "stopped (interrupted)\n9 of 13 evaluations" in command("status", checkpoint).stdout
        process = start_gated(tmp_path, checkpoint)
        with subprocess.Popen(
            [*HALVE, "status", checkpoint, "--watch", "--json"], stdout=subprocess.PIPE
        ) as watch:
            first = strict_json(watch.stdout.readline())
            (tmp_path / "go").touch()
            last = strict_json(watch.stdout.readlines()[-1])
        assert (first["state"], last["state"], watch.returncode, process.wait()) == (
            "running",
            "finished",
            0,
            0,
        )
        assert last["best"]["config"] == halve.load(checkpoint).best.config
    finally:
        process.kill()


def test_status_keeps_awkward_text_as_text_within_80_columns(awkward):
    path, result = awkward
    env = os.environ | {"FORCE_COLOR": "1", "NO_COLOR": "1", "TERM": "dumb", "COLUMNS": "80"}
    shown = command("status", path, env=env).stdout
    assert "\x1b" not in shown and "\x07" not in shown
    winner, *_ = re.findall(
        r"(?m)^Best score.*\n(?:  .*\n)+", shown
    )  # its config is exact, and is not wrapped
    assert max(map(cells, shown.replace(winner, "").splitlines())) <= 80
    assert f"  {result.best.config['x']!r}\n" in winner
    assert SCRIPT_TAG in shown and "[/bold]" in shown and r"\x1b[31mred" in shown
    failed = [e for e in result.evaluations if e.score is None]
    assert shown.count("ValueError") == 1
    assert shown.partition("cause\n")[2].split()[:2] == [str(len(failed)), str(failed[0].trial_id)]


def test_status_survives_a_console_that_is_not_unicode(checkpoint):
    sweep(lambda config: 1.0, {"word": ["日"]}, halve.Plan.flat(1), checkpoint=checkpoint).run_sync()
    done = command("status", checkpoint, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0 and r"\u65e5" in done.stdout


def test_status_over_examples_shows_the_error_and_the_comparison(checkpoint):
    async def score_one(config, example):
        return (example * config["k"]) % 7 / 7 + config["k"]

    objective = halve.over_examples(score_one, list(range(20)))
    result = sweep(
        objective, {"k": [1, 2, 3]}, halve.Plan.of([(3, 5), (2, 20)]), checkpoint=checkpoint
    ).run_sync()
    shown = " ".join(here("status", checkpoint).stdout.split())
    assert f"± {result.best.stderr:.2g}" in shown and str(result.compare()) in shown
    assert strict_json(here("status", checkpoint, "--json").stdout)["comparison"]["n"] == 20


def test_csv_has_exact_numbers_and_no_live_formula_or_escape(awkward, tmp_path):
    path, result = awkward
    assert here("export", path, "--output", tmp_path / "new" / "out.csv").returncode == 0
    with open(tmp_path / "new" / "out.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["score"]) if row["score"] else None for row in rows] == [
        e.score for e in result.evaluations
    ]
    expected = {*AWKWARD[:2], r"\x1b[31mred\x1b]0;x\x07", "'=1+1", *AWKWARD[4:]}
    assert {row[SCRIPT_TAG] for row in rows} == expected and "'=echo" in rows[0]


def test_json_is_strict_and_keeps_text_exactly(awkward, tmp_path):
    path, result = awkward
    here("export", path, "-o", tmp_path / "out.json")
    rows = strict_json((tmp_path / "out.json").read_text())
    assert [(row["config"], row["score"]) for row in rows] == [
        (e.config, e.score) for e in result.evaluations
    ]
    assert next(row for row in rows if row["score"])["metrics"]["odd"][0] is None


@pytest.mark.parametrize(("action", "name"), [("export", "other.json"), ("report", "other.html")])
def test_no_checkpoint_is_overwritten_even_through_a_link(awkward, tmp_path, action, name):
    (tmp_path / "precious").write_bytes(before := awkward[0].read_bytes())
    (tmp_path / name).symlink_to(tmp_path / "precious")
    done = here(action, awkward[0], "-o", tmp_path / name)
    assert done.returncode == 1 and "never overwritten" in done.stderr
    assert (tmp_path / name).read_bytes() == before and len(list(tmp_path.iterdir())) == 2


def test_an_hpbandster_folder_is_read_and_never_overwritten(tmp_path):
    log = hpbandster_log(tmp_path / "log")
    assert "trial 0 at budget 4.5" in here("status", log).stdout
    assert here("export", log, "-o", log / "results.json").returncode == 1
    here("export", log, "-o", tmp_path / "out.csv")
    assert len(list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines(True)))) == 8
    assert command("report", log, cwd=tmp_path).stdout == "Wrote log.html\n"


def test_a_sweep_with_no_results_has_a_status_and_exports(tmp_path, checkpoint):
    command("run", script(tmp_path, options="limits=halve.Limits(max_time=0)"), "-c", checkpoint)
    assert "stopped (max_time)\n0 of 13 evaluations" in here("status", checkpoint).stdout
    here("export", checkpoint, "-o", tmp_path / "out.json")
    assert strict_json((tmp_path / "out.json").read_text()) == []


def test_report_without_plotly_names_the_extra(awkward, tmp_path):
    code = "import sys; sys.modules['plotly'] = None; from halve._cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "report", awkward[0]], cwd=tmp_path, capture_output=True
    )
    assert (done.returncode, done.stderr) == (1, b'halve: reports need plotly: pip install "halve[report]"\n')
    assert list(tmp_path.iterdir()) == []


def test_too_many_columns_for_a_csv_leave_the_old_file_as_it_was(tmp_path, checkpoint):
    metrics = dict.fromkeys(["score", *map(str, range(1001))], 1.0)
    sweep(lambda config: metrics, {"x": [1]}, halve.Plan.flat(1), checkpoint=checkpoint).run_sync()
    (tmp_path / "out.csv").write_text("old")
    assert "export to .json" in here("export", checkpoint, "-o", tmp_path / "out.csv").stderr
    assert (tmp_path / "out.csv").read_text() == "old" and not list(tmp_path.glob("*.tmp"))


def test_a_private_output_stays_private(awkward, tmp_path):
    (output := tmp_path / "out.json").touch(0o600)
    assert here("export", awkward[0], "-o", output).returncode == 0
    assert output.stat().st_size and output.stat().st_mode & 0o777 == 0o600


def test_an_output_inside_a_file_is_refused_with_the_reason(awkward):
    assert here("export", awkward[0], "-o", awkward[0] / "out.csv").stderr.endswith(": Not a directory\n")
