import json
import math
import shutil
import time
from contextlib import suppress

import pytest
from attrs import evolve
from support.views import AWKWARD, SCRIPT_TAG, awkward_result, hpbandster_log, sweep

import halve
from halve import report
from halve._util.literals import identity
from halve.samplers import Grid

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
def show(browser, tmp_path, request):
    """Opens a result's report, and at the end checks that it made no request and logged nothing."""
    page = browser.new_page(
        offline=True, permissions=["clipboard-read", "clipboard-write"], **getattr(request, "param", {})
    )
    path, problems = tmp_path / "report.html", []
    page.on("console", lambda message: "auto-margin" in message.text or problems.append(message.text))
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


def column(page, name):
    position = page.locator("#rows th").all_inner_texts().index(name) + 1
    return page.locator(f"#rows td:nth-child({position})").all_inner_texts()


def n_shown(page):
    return int(page.inner_text(".pager span").split()[-1])


def copied(page, inside, language):
    page.locator(f"{inside} button:text-is('Copy as {language}')").dispatch_event("click")
    page.wait_for_selector(f"{inside} :text-is('Copied.')")
    return page.evaluate("navigator.clipboard.readText()")


def point_of(page, trace, n):
    """The middle of a point of the first trade-off chart."""
    chart = page.locator("#front .chart").first
    chart.scroll_into_view_if_needed()
    position = chart.evaluate("(chart, name) => chart.data.findIndex((trace) => trace.name === name)", trace)
    box = chart.locator(".scatterlayer .trace").nth(position).locator(".point").nth(n).bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_a_full_report_keeps_text_as_text_fits_and_sorts(show):
    result = awkward_result()
    page = show(result, title=SCRIPT_TAG)
    assert sections(page) == [
        "winner",
        "best",
        "curves",
        "rounds",
        "parameters",
        "texts",
        "timeline",
        "failures",
        "evaluations",
    ]
    assert page.inner_text(".score") == f"{result.best.score:.6g}"
    assert page.inner_text("h1") == SCRIPT_TAG
    assert all(SCRIPT_TAG in page.inner_text(part) for part in ("#winner", "#failures", "#rows"))
    assert page.locator("img, .chart a").count() == 0 and AWKWARD[4] in page.text_content("#parameters")
    assert "\x1b" not in page.text_content("main")

    successes = [e for e in result.evaluations if e.score is not None]
    for sign in (1, -1):
        page.click("th button:text-is('score')")
        expected = [e.score for e in sorted(successes, key=lambda e: (-e.budget, sign * e.score))]
        assert list(map(float, column(page, "score"))) == pytest.approx(expected[:25], rel=1e-5)
    page.click("button:text-is('Next')")
    assert page.inner_text(".pager span") == "26–50 of 69"  # noqa: RUF001

    for text, test in (
        ("lr < 0.01 MODEL=a", lambda e: e.config["lr"] < 0.01 and e.config["model"] == "a"),
        ("lr<0.01, model == 'a'", lambda e: e.config["lr"] < 0.01 and e.config["model"] == "a"),
        ("depth>=3", lambda e: e.config.get("depth", 0) >= 3),
        ("日本語", lambda e: e.config[SCRIPT_TAG] == AWKWARD[5]),
    ):
        page.fill("[type=search]", text)
        assert n_shown(page) == sum(map(test, result.evaluations))
    page.click("#failures summary")
    failed = [e.trial_id for e in result.evaluations if e.score is None]
    assert page.locator("#failures [data-row]").all_inner_texts() == [f"Trial {n}" for n in failed[:10]]
    page.click("#failures [data-show]")
    assert sorted(map(int, column(page, "trial_id"))) == failed

    page.click("button:text-is('Clear')")
    page.get_by_label("highest x").focus()
    for _ in range(5):
        page.keyboard.press("PageDown")
    xs = [e.config["x"] for e in result.evaluations]
    assert (
        n_shown(page)
        == sum(x <= (min(xs) + max(xs)) / 2 for x in xs)
        == page.locator(".matches path").count()
    )

    trial = column(page, "trial_id")[0]
    page.locator("#rows td button").first.focus()
    page.keyboard.press("Enter")
    assert page.inner_text("dialog h2") == f"Trial {trial} at budget 27"
    page.keyboard.press("Escape")
    assert page.is_hidden("dialog")
    assert page.evaluate("document.activeElement.textContent") == trial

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
    assert "Best so far" in page.text_content("#winner") and "running when written" in page.inner_text(
        ".facts"
    )
    assert f"Written\n{time.strftime('%Y')}-" in page.inner_text(".facts")
    page = show(halve.interop.read_hpbandster(hpbandster_log(tmp_path / "log")))
    assert "Trial 0 at budget 4.5" in page.inner_text("#winner") and "OSError" in page.inner_text("summary")


PLAIN = [
    1.0,
    1,
    True,
    None,
    "None",
    "",
    0.1 + 0.2,
    -0.0,
    1e22,
    10**30,
    math.inf,
    math.nan,
    [1.0, {"a": None}],
]
TEXT = f'It\'s "quoted",\ta \\ and\r\n{SCRIPT_TAG} \x00\u202e\ud800 😀 ' + "on and on " * 1000
NOT_IN_JSON = [(64,), {1: (b"\xff", {2}, frozenset(), 1j)}, -(7**6000)]


def test_every_config_is_copied_exactly(show, checkpoint):
    options = [*PLAIN, TEXT, *NOT_IN_JSON]
    space = {
        "value": options,
        "opt": {"lr": halve.Float(1e-9, 1, log=True), "2": {"__proto__": halve.Float(1, 3, step=1)}},
        "n": halve.Int(1, 9),
        "large": halve.Int(2**53 - 1000, 2**53),
        "head": [None, {"width": halve.Int(1, 3)}],
        "model": halve.Branch({"a": {"depth": halve.Int(1, 5)}, "b": {"depth": halve.Float(1, 5)}}),
    }
    fixed = {"opt": {"lr": 1e-7, "2": {"__proto__": 2.0}}, "n": 1, "large": 2**53, "head": None}
    initial = [{"value": value, **fixed, "model": "b", "depth": 2.0} for value in options]
    plan = halve.Plan.flat(len(options) + 5)
    result = sweep(lambda config: 1, space, plan, initial_configs=initial, checkpoint=checkpoint).run_sync()
    page = show(halve.load(checkpoint))
    assert identity(eval(copied(page, "#winner", "Python"))) == identity(result.best.config)
    assert column(page, "value")[:6] == ["1.0", "1", "True", "None", "'None'", "''"]
    for row, e in enumerate(result.evaluations):
        page.locator("#rows td button").nth(row).dispatch_event("click")
        assert identity(eval(copied(page, "dialog", "Python"))) == identity(e.config)
        is_exact = identity(json.loads(copied(page, "dialog", "JSON"))) == identity(e.config)
        assert is_exact == (e.config["value"] not in NOT_IN_JSON)
        assert is_exact or "value is exact only as Python" in page.inner_text("dialog")


@pytest.mark.parametrize("is_loaded", [False, True])
def test_prompts_are_whole_and_keys_are_absent(show, checkpoint, is_loaded):
    preamble = "You are a careful assistant.\n\tRead the question twice. " * 200
    prompts = [f"{preamble}Answer {how}, and then stop." for how in ("in one word", "in plain French")]
    space = {
        "labelled": halve.Choice(dict(zip(("terse", "french"), prompts, strict=True))),
        "bare": prompts,
        "vendor": halve.Choice({"main": "swordfish"}),
        "password": "marlinspike",
        "function": [math.sqrt],
    }
    result = sweep(
        lambda config: 1, space, halve.Plan.flat(4), sampler=Grid(), checkpoint=checkpoint
    ).run_sync()
    page = show(halve.load(checkpoint) if is_loaded else result)
    assert page.locator("#texts .prose").all_text_contents() == prompts * 2
    assert page.locator("#texts mark").all_text_contents() == ["one word", "plain French"] * 2
    assert set(column(page, "bare")) == {
        "…one word, and then stop.",
        "…plain French, and then stop.",
    }
    assert eval(copied(page, "#winner", "Python")) == {
        "labelled": prompts[0],
        "bare": prompts[0],
        "vendor": "main",
        "password": "[redacted option 0]",
        "function": "math.sqrt",
    }
    notes = page.locator("#winner .note").all_inner_texts()
    assert [" ".join(note.split()[:3]) for note in notes] == [
        "vendor is only",
        "password is redacted,",
        "function has only",
    ]
    everything = page.content() + page.evaluate(
        "async () => JSON.stringify([await unpack('table-data'), await unpack('chart-data')])"
    )
    assert "swordfish" not in everything and "marlinspike" not in everything


def traded(**options):
    async def objective(config):
        return {"accuracy": config["size"] ** 0.5 - config["waste"] / 4, "ms": 10 * config["size"]}

    space = {"size": halve.Float(0, 1), "waste": halve.Float(0, 1)}
    direction = {"accuracy": "maximize", "ms": "minimize"}
    return sweep(objective, space, halve.Plan.flat(20), direction=direction, **options).run_sync()


def test_a_config_is_picked_from_the_front(show):
    result = traded(require={"ms": (None, 6)})
    page = show(result)
    assert page.locator("#front [data-row]").all_inner_texts() == [
        f"Trial {e.trial_id}" for e in result.front
    ]
    page.mouse.click(*point_of(page, "front", 0))
    assert eval(copied(page, "dialog", "Python")) == result.front[-1].config
    page.click("dialog button:text-is('Close')")
    page.click("#front [data-show]")
    assert column(page, "trial_id") == [str(e.trial_id) for e in result.front]
    page.get_by_label("Show").select_option("infeasible")
    assert n_shown(page) == sum(not e.feasible for e in result.evaluations)


PHONE = {
    "viewport": {"width": 390, "height": 800},
    "has_touch": True,
    "is_mobile": True,
    "color_scheme": "dark",
}


@pytest.mark.parametrize("show", [PHONE], indirect=True)
def test_the_nearest_miss_on_a_phone_in_the_dark(show):
    result = traded(require={"ms": (None, -1)})
    nearest = result.goal.best(result.evaluations)
    page = show(result)
    assert page.text_content("#winner h3") == "Nearest miss"
    assert eval(copied(page, "#winner", "Python")) == nearest.config
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    x, y = point_of(page, "nearest miss", 0)
    page.touchscreen.tap(x, y)
    page.wait_for_selector(f"dialog h2:has-text('Trial {nearest.trial_id} at')")
    page.tap("dialog button:text-is('Close')")

    before = page.evaluate("scrollY")
    touches = page.context.new_cdp_session(page)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 5]):
        touches.send(
            "Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 200, "y": y - 25 * step}]}
        )
    touches.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert page.evaluate("scrollY") > before + 50

    card = page.evaluate("getComputedStyle(document.querySelector('.chart')).backgroundColor")
    assert card != "rgb(255, 255, 255)"
    page.wait_for_selector(f".chart .main-svg[style*='{card}']")
    page.emulate_media(color_scheme="light")
    page.wait_for_selector(".chart .main-svg[style*='white'], .chart .main-svg[style*='255, 255, 255']")
