"""The command line and the report on a large checkpoint, and what progress costs a sweep.

python benchmarks/views.py             # 100,000 evaluations, about 2 minutes
python benchmarks/views.py --quick     # 10,000, about 30 seconds
python benchmarks/views.py --optuna    # also Optuna's best-trial on the same trials, about 5 minutes more
"""

import argparse
import contextlib
import io
import math
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import halve
from halve.samplers import Random

SPACE = {
    "lr": halve.Float(1e-5, 1, log=True),
    "decay": halve.Float(1e-6, 1e-1, log=True),
    "dropout": halve.Float(0, 0.5),
    "layers": halve.Int(1, 12),
    "width": halve.Int(16, 1024, log=True),
    "activation": ["relu", "tanh", "gelu"],
    "prompt": [f"Prompt {n}: " + "think it through. " * 50 for n in range(8)],
    "optimizer": halve.Branch(
        {"adam": {"beta": halve.Float(0.8, 1)}, "sgd": {"momentum": halve.Float(0, 1)}}
    ),
}
BROWSER_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
TIMED = """async (element) => {
    const started = performance.now();
    %s;
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return (performance.now() - started) / 1000;
}"""
SORT = TIMED % "element.click()"
FILTER = TIMED % "element.value = 'relu lr<0.01'; element.form.dispatchEvent(new Event('input'))"


async def objective(config, budget):
    if config["layers"] == 12 and config["width"] > 256:
        raise MemoryError(f"a width of {config['width']} does not fit")
    loss = (math.log10(config["lr"]) + 3) ** 2 / 10 + config["dropout"] + 1 / budget
    return {"score": loss, "train_loss": loss * config["decay"], "cost": budget / 1000}


def sweep(evaluations, **options):
    plan = halve.Plan.hyperband(81)
    plan *= math.ceil(evaluations / plan.n_evaluations)
    return halve.Sweep(
        objective, SPACE, plan, direction="minimize", sampler=Random(), concurrency=8, **options
    )


def seconds(program, *arguments, repeats=3):
    command, times = [Path(sysconfig.get_path("scripts"), program), *arguments], []
    for _ in range(repeats):
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def in_browser(report):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=BROWSER_FLAGS
        ).new_page()
        started = time.perf_counter()
        page.goto(report.as_uri())
        page.wait_for_selector(".chart .main-svg")
        yield "Chromium: first chart", f"{time.perf_counter() - started:.2f} s", ""
        page.wait_for_selector("body[data-drawn]", timeout=120_000)
        yield "Chromium: every chart", f"{time.perf_counter() - started:.2f} s", ""
        slowest = max(button.evaluate(SORT) for button in page.locator("th button").all())
        yield (
            f"Chromium: slowest sort, rows {page.inner_text('.pager span').split()[-1]}",
            f"{slowest:.2f} s",
            "",
        )
        yield "Chromium: a filter", f"{page.locator('[type=search]').evaluate(FILTER):.2f} s", ""


def progress_cost(evaluations):
    """Microseconds of CPU for each evaluation, without and with progress: the least of three runs."""
    times = {False: [], True: []}
    for progress in (False, True) * 3:
        started = time.process_time()
        with contextlib.redirect_stderr(io.StringIO()):
            result = sweep(evaluations, progress=progress).run_sync()
        times[progress].append((time.process_time() - started) / len(result.evaluations) * 1e6)
    return min(times[False]), min(times[True])


def optuna_seconds(result, path):
    """Each evaluation is a trial, written as one line, which is the quickest journal for Optuna to read."""
    import optuna
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
    from optuna.storages.journal import JournalFileBackend

    def distribution(node):
        if hasattr(node, "values"):
            return CategoricalDistribution([str(value)[:9] for value in node.values])
        return (IntDistribution if node.integer else FloatDistribution)(node.low, node.high, log=node.log)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        study_name="s", storage=optuna.storages.JournalStorage(JournalFileBackend(str(path)))
    )
    distributions = {node.name: distribution(node) for node in result.space.nodes}
    for e in result.evaluations:
        params = {name: value[:9] if isinstance(value, str) else value for name, value in e.config.items()}
        state = optuna.trial.TrialState.FAIL if e.score is None else optuna.trial.TrialState.COMPLETE
        own = {name: distributions[name] for name in params}
        study.add_trial(
            optuna.trial.create_trial(
                state=state, value=e.score, params=params, distributions=own, user_attrs=e.metrics
            )
        )
    return seconds("optuna", "best-trial", "--study-name", "s", "--storage", path, repeats=1)


def rows(evaluations, folder, with_optuna):
    checkpoint, report = folder / "sweep.jsonl", folder / "sweep.html"
    result = sweep(evaluations, checkpoint=checkpoint, progress=False).run_sync()
    print(f"{len(result.evaluations):,} evaluations; wall times are medians of 3\n")
    yield "", "Measured", "Goal"
    yield "---", "---", "---"
    yield "`halve --help`", f"{seconds('halve', '--help'):.2f} s", "0.3 s"
    yield "`halve status`", f"{seconds('halve', 'status', checkpoint):.2f} s", "2 s"
    if with_optuna:
        yield "`optuna best-trial`, once", f"{optuna_seconds(result, folder / 'optuna.log'):.2f} s", ""
    del result
    for kind in ("csv", "json"):
        output = folder / f"sweep.{kind}"
        yield (
            f"`halve export` to {kind.upper()}",
            f"{seconds('halve', 'export', checkpoint, '-o', output):.2f} s",
            "",
        )
    yield "`halve report`", f"{seconds('halve', 'report', checkpoint, '-o', report):.2f} s", "10 s"
    yield "The report's size", f"{report.stat().st_size / 1e6:.1f} MB", "15 MB"
    if shutil.which("chromium"):
        yield from in_browser(report)
    else:
        print("There is no chromium on PATH, so the page is not timed.", file=sys.stderr)
    yield (
        "CPU per evaluation, progress off and on",
        "{:.0f} and {:.0f} µs".format(*progress_cost(evaluations // 5)),
        "",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--optuna", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for row in rows(10_000 if options.quick else 100_000, Path(folder), options.optuna):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
