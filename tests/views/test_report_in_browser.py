import shutil
from contextlib import suppress

import pytest
from attrs import evolve
from support.views import AWKWARD, SCRIPT_TAG, awkward_result, hpbandster_log, sweep

import halve
from halve import report

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("there is no chromium on PATH to open the report in")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a result's report, and at the end checks that it made no request and logged nothing."""
    page, path, problems = browser.new_page(offline=True), tmp_path / "report.html", []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("request", lambda request: request.url != path.as_uri() and problems.append(request.url))

    def show(result, **options):
        report.write(result, path, **options)
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]", timeout=60_000)
        assert page.locator(".chart:has(.main-svg)").count() == page.locator(".chart").count()
        return page

    yield show
    page.close()
    assert problems == []


def sections(page):
    return page.eval_on_selector_all("section", "sections => sections.map(section => section.id)")


def test_a_full_report_keeps_text_as_text_fits_and_sorts(show):
    result = awkward_result()
    page = show(result, title=SCRIPT_TAG)
    assert sections(page) == [
        "winner",
        "best",
        "curves",
        "rounds",
        "parameters",
        "timeline",
        "failures",
        "evaluations",
    ]
    assert page.inner_text(".score") == f"{result.best.score:.6g}"
    assert page.inner_text("h1") == SCRIPT_TAG
    assert all(SCRIPT_TAG in page.inner_text(part) for part in ("#winner", "#failures", "table"))
    assert page.locator("img, .chart a").count() == 0 and AWKWARD[4] in page.text_content("#parameters")
    assert "\x1b" not in page.text_content("main")

    scores = sorted(e.score for e in result.evaluations if e.score is not None)
    for expected in (scores, scores[::-1]):
        page.click("th button:text-is('score')")
        shown = page.locator("tbody td:nth-child(5)").all_inner_texts()
        assert list(map(float, shown)) == pytest.approx(expected[:25], rel=1e-5)
    page.click("button:text-is('Next')")
    assert page.inner_text(".pager span") == "26–50 of 69"  # noqa: RUF001

    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_empty_and_all_failed_sweeps(show, checkpoint):
    with suppress(halve.SweepAborted):
        sweep(
            lambda config, budget: 1 / 0, {"x": [1, 2]}, halve.Plan.hyperband(9), checkpoint=checkpoint
        ).run_sync()
    failed = halve.load(checkpoint)
    page = show(failed)
    assert sections(page) == ["winner", "timeline", "failures", "evaluations"]
    assert page.inner_text("#winner") == "No evaluation has succeeded"
    assert "ZeroDivisionError" in page.inner_text("summary")
    assert sections(show(evolve(failed, evaluations=()))) == ["winner"]


def test_live_and_imported_sweeps(show, checkpoint, tmp_path):
    loaded = []

    def objective(config, budget):
        loaded.append(halve.load(checkpoint))
        return config["x"]

    sweep(objective, {"x": halve.Float(0, 1)}, halve.Plan.hyperband(3), checkpoint=checkpoint).run_sync()
    page = show(loaded[1])
    assert "Best so far" in page.text_content("#winner") and "running" in page.inner_text(".facts")
    page = show(halve.interop.read_hpbandster(hpbandster_log(tmp_path / "log")))
    assert "Trial 0 at budget 4.5" in page.inner_text("#winner") and "OSError" in page.inner_text("summary")
