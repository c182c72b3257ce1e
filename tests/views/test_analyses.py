"""The report's analyses and figures, on sweeps whose truth is known."""

import math
import random
import re

import pytest
from attrs import evolve
from scipy.stats import spearmanr
from support.views import SCRIPT_TAG, sweep

import halve
from halve import report
from halve.report._disagreements import disagreements
from halve.samplers import Grid, Random, Tree

SPACE = {
    "lr": halve.Float(1e-5, 1, log=True),
    "idle": halve.Float(0, 1),
    "model": halve.Branch({"a": {"depth": halve.Int(1, 9)}, "b": {}}),
}


def noise(*key):
    return random.Random(repr(key)).gauss(0, 1)


async def bowl(config, budget):
    shape = (math.log10(config["lr"]) + 2.5) ** 2 / 4 + 0.4 * (config["model"] == "b")
    return shape + 1 / budget + 0.03 * noise(config, budget)


@pytest.fixture(scope="module")
def result():
    return sweep(bowl, SPACE, halve.Plan.hyperband(27) * 2, concurrency=1).run_sync()


@pytest.mark.parametrize("sampler", [Random(), Tree()], ids=["random", "tree"])
def test_importance_finds_a_bowl_and_a_branch_and_ignores_idle_parameters(sampler):
    shares = report.importance(sweep(bowl, SPACE, halve.Plan.hyperband(27) * 3, sampler=sampler).run_sync())
    assert list(shares)[:2] == ["lr", "model"] and shares["lr"] > 0.6 and shares["model"] > 0.08
    assert shares["idle"] < 0.03 and shares["model['a'].depth"] < 0.03


def test_importance_is_small_for_noise_and_absent_without_evidence():
    def of(objective, n):
        return report.importance(sweep(objective, SPACE, halve.Plan.flat(n)).run_sync())

    assert sum(of(lambda config: noise(config), 300).values()) < 0.08
    assert of(lambda config: 1.0, 50) == of(lambda config: noise(config), 5) == {}


def test_rank_correlations_agree_with_scipy_on_ties():
    async def coarse(config, budget):
        return round(3 * await bowl(config, budget) + noise(config, budget))

    result = sweep(coarse, SPACE, halve.Plan.hyperband(27) * 4).run_sync()
    scores = {(e.trial_id, e.budget): e.score for e in result.evaluations}
    found = report.rank_correlations(result)
    assert [(c.low_budget, c.high_budget) for c in found] == [(1, 3), (3, 9), (9, 27)]
    for low, high, n, rho, interval in found:
        pairs = [
            (score, scores[t, high]) for (t, b), score in scores.items() if b == low and (t, high) in scores
        ]
        assert (n, rho) == (len(pairs), pytest.approx(spearmanr(pairs).statistic))
        assert interval[0] < rho < interval[1]


@pytest.mark.parametrize(
    ("first_round", "n", "words"),
    [
        (lambda config: config["idle"], 150, "predicts the next well"),
        (noise, 150, "looks too cheap to predict"),
        (lambda config: 0.5, 150, "too cheap to predict anything"),
        (noise, 9, "too few promoted trials"),
    ],
)
def test_the_verdict_on_the_first_round(first_round, n, words):
    async def objective(config, budget):
        return first_round(config) if budget == 1 else config["idle"]

    result = sweep(objective, SPACE, halve.Plan.of([(n, 1), (n // 3, 3)])).run_sync()
    assert words in report.first_round_verdict(result)


def trace(figure, name):
    return next((trace for trace in figure.data if trace.name == name), None)


def test_the_figures_show_the_result(result):
    figures = report.figures(result)
    steps, line = result.trajectory("time"), trace(figures["best_by_spend"], "best so far")
    assert line.x[:-1] == tuple(step.spent for step in steps)
    assert line.y[:-1] == pytest.approx([step.score for step in steps])
    assert figures["parameter/lr"].layout.xaxis.type == "log"
    drawn = [trace for trace in figures["parameter/model['a'].depth"].data if trace.name.startswith("budget")]
    assert sum(len(trace.x) for trace in drawn) == sum("depth" in e.config for e in result.evaluations)
    assert len(trace(figures["curves/0"], "eliminated").x) == 26
    assert {lane for bars in figures["timeline"].data for lane in bars.y} == {1}


def test_trials_are_not_called_eliminated_before_their_round_is_decided(result):
    curves = report.figures(evolve(result, evaluations=result.evaluations[:30], finished=False))["curves/0"]
    assert trace(curves, "eliminated") is None and len(trace(curves, "still in").x) == 27


def test_a_pause_between_runs_is_left_out_of_the_time(result):
    timed = [
        evolve(e, started=n + 1e6 * (n > 50), finished=n + 1 + 1e6 * (n > 50))
        for n, e in enumerate(result.evaluations)
    ]
    figure = report.figures(evolve(result, evaluations=tuple(timed)))["best_by_time"]
    assert trace(figure, "best so far").x[-1] == len(timed)


def test_a_crowded_timeline_shows_how_many_ran_at_once():
    result = sweep(bowl, SPACE, halve.Plan.flat(3000)).run_sync()
    timed = [evolve(e, started=n // 5, finished=n // 5 + 1) for n, e in enumerate(result.evaluations)]
    figures = report.figures(evolve(result, evaluations=tuple(timed)))
    assert set(figures["timeline"].data[0].y) == {5}
    assert trace(figures["parameter/lr"], "winner").y[0] == pytest.approx(result.best.score)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("direction", ["minimize", "maximize"])
@pytest.mark.parametrize("scale", [0, 1e-320, 1e-30, -1, 1e30, 1.7e308])
def test_scores_of_any_size_can_be_reported(tmp_path, direction, scale):
    async def objective(config, budget):
        return scale * (2 * config["idle"] - 1) ** 9

    result = sweep(objective, SPACE, halve.Plan.hyperband(9) * 2, direction=direction).run_sync()
    report.write(result, tmp_path / "report.html")
    assert f"Trial {result.best.trial_id} at budget 9" in (tmp_path / "report.html").read_text()


def test_a_path_is_not_a_result():
    with pytest.raises(halve.DefinitionError, match=r"halve\.load"):
        report.importance("sweep.jsonl")


def test_failures_are_grouped_by_cause_whatever_their_particulars():
    def objective(config):
        n = config["n"]
        if n < 12:
            raise ValueError("the server is full" if n < 3 else f"can't parse {chr(100 + n) * 3}")
        if n < 17:
            raise RuntimeError(f"needs {n}.5 GB" if n < 16 else "bad shape")
        return 1.0

    groups = report.failures(
        sweep(objective, {"n": halve.Int(0, 17)}, halve.Plan.flat(18), sampler=Grid()).run_sync()
    )
    assert [(group.cause, len(group.evaluations)) for group in groups] == [
        ("ValueError: can't parse ggg", 9),
        ("RuntimeError: needs 12.5 GB", 4),
        ("ValueError: the server is full", 3),
        ("RuntimeError: bad shape", 1),
    ]


def test_failures_that_differ_in_an_exit_status_are_kept_apart():
    command = halve.Command(["sh", "-c", "echo score 1; exit $0", "{status}"], score=r"score (\S+)")
    result = sweep(command, {"status": [0, 3, 137]}, halve.Plan.flat(3), sampler=Grid()).run_sync()
    assert [len(group.evaluations) for group in report.failures(result)] == [1, 1]


@pytest.mark.parametrize("depth", [1, 2])
def test_a_task_groups_failure_is_named_by_the_error_inside(depth):
    def objective(config, trial):
        try:
            raise ValueError("out of memory\nsee the manual")
        except ValueError as caught:
            error = caught
        for _ in range(depth):
            error = ExceptionGroup("unhandled errors in a TaskGroup", [error])
        if trial.id:
            return 1.0
        raise error

    groups = report.failures(sweep(objective, SPACE, halve.Plan.flat(2)).run_sync())
    assert [group.cause for group in groups] == ["ValueError: out of memory"]


def test_values_that_differ_only_in_their_last_digits_are_drawn_apart():
    space = {"seed": halve.Int(10**12, 10**12 + 50)}
    result = sweep(lambda config: 1 + config["seed"] % 100 / 1e12, space, halve.Plan.flat(9)).run_sync()
    dots = report.figures(result)["parameter/seed"].data[0]
    assert list(zip(dots.x, dots.y, strict=True)) == [(e.config["seed"], e.score) for e in result.evaluations]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("share", [0.1, 0.3, 0.7])
@pytest.mark.parametrize(
    "diverged",
    [lambda u: 50.0, lambda u: 10 ** (2 + 20 * u), lambda u: 0.6 + math.expm1(60 * u)],
    ids=["constant", "scattered", "gradual"],
)
def test_diverged_scores_do_not_flatten_the_charts(sign, share, diverged):
    async def objective(config, budget):
        excess = config["x"] - (1 - share)
        return sign * (diverged(excess / share) if excess > 0 else 0.3 + 0.3 * config["y"])

    space = {"x": halve.Float(0, 1), "y": halve.Float(0, 1)}
    direction = "minimize" if sign > 0 else "maximize"
    result = sweep(objective, space, halve.Plan.of([(90, 1), (45, 3)]), direction=direction).run_sync()
    figures = report.figures(result)
    for name in ("best_by_spend", "curves/0", "parameter/y"):
        axis = figures[name].layout.yaxis
        sound = [math.log10(0.3), math.log10(0.6)] if axis.type == "log" else [0.3, 0.6]
        assert (sound[1] - sound[0]) / (axis.range[1] - axis.range[0]) > 0.15
        assert "off the scale" in axis.title.text
    assert min(trace(figures["parameter/x"], "off the scale").x) > 1 - share


def test_a_first_round_that_is_far_behind_is_not_taken_for_diverged():
    plan = halve.Plan.hyperband(9)
    result = sweep(lambda config, budget: 10 / budget + config["idle"], SPACE, plan).run_sync()
    assert report.figures(result)["curves/0"].layout.yaxis.title.text == "score"


def test_scores_that_span_decades_get_a_log_axis():
    result = sweep(lambda config: config["lr"], SPACE, halve.Plan.flat(60)).run_sync()
    axis = report.figures(result)["parameter/lr"].layout.yaxis
    assert (axis.type, axis.title.text) == ("log", "score")


async def priced(config, budget):
    size = config["size"]
    return {"accuracy": round(size - 1 / budget, 1), "ms": 10 * size, "mb": config["mb"], "ok": size}


def goal_sweep(names, **options):
    space = {"size": halve.Float(0, 1), "mb": halve.Float(0, 1)}
    direction = {name: "maximize" if name == "accuracy" else "minimize" for name in names}
    return sweep(priced, space, halve.Plan.hyperband(9) * 4, direction=direction, **options).run_sync()


@pytest.mark.parametrize(("names", "n_charts"), [("accuracy", 1), ("accuracy ms", 1), ("accuracy ms mb", 3)])
def test_the_charts_follow_the_goal(names, n_charts):
    result = goal_sweep(names.split(), require={"ms": (None, 3)})
    figures = report.figures(result)
    assert sum(name.startswith("tradeoff/") for name in figures) == n_charts
    chart = figures["tradeoff/accuracy/ms"]
    assert [shape.x0 for shape in chart.layout.shapes] == [3]
    assert len(trace(chart, "infeasible").x) == sum(
        e.budget == 9 and not e.feasible for e in result.evaluations
    )
    if result.goal.has_front:
        assert trace(chart, "front").x == pytest.approx(sorted(e.metrics["ms"] for e in result.front))
    assert trace(figures["parameter/size"], "winner").x[0] == pytest.approx(result.best.config["size"])
    line = trace(figures["best_by_spend"], "best so far")
    assert line.x[:-1] == tuple(step.spent for step in result.trajectory("time"))
    for name in ("best_by_spend", "parameter/size", "curves/0"):
        axis = figures[name].layout.yaxis
        assert axis.title.text.startswith("accuracy") and axis.range[0] < result.best.score < axis.range[1]


def test_no_chart_has_a_winner_if_nothing_is_feasible():
    figures = report.figures(goal_sweep(["accuracy", "ms"], require={"mb": (2, None)}))
    names = {trace.name for figure in figures.values() for trace in figure.data}
    assert "nearest miss" in names and not names & {"winner", "best so far", "front", "finalist"}
    axis = figures["tradeoff/accuracy/mb"].layout.xaxis
    assert axis.range[0] < 2 < axis.range[1]


def test_every_step_of_every_trial_is_drawn():
    def train(config):
        for step in range(1, 8 if config["idle"] < 0.5 else 10):
            yield config["idle"] + 1 / step

    result = sweep(train, SPACE, halve.Plan.hyperband(9)).run_sync()
    curves = {e.trial_id: e.curve for e in result.evaluations}
    figure = report.figures(result)["steps"]
    assert sorted(len(line.x) for line in figure.data) == sorted(map(len, curves.values()))
    assert trace(figure, "winner").y == pytest.approx([score for _, score in result.best.curve])


def test_a_long_traceback_keeps_its_end(tmp_path):
    result = sweep(bowl, SPACE, halve.Plan.flat(2)).run_sync()
    failed = evolve(result.evaluations[1], score=None, error="It began\n" + "a frame\n" * 5000 + "It ended")
    report.write(evolve(result, evaluations=(result.evaluations[0], failed)), tmp_path / "report.html")
    shown = re.search("(?s)<pre>(.*?)</pre>", (tmp_path / "report.html").read_text())[1]
    assert shown.startswith("It began") and shown.endswith("It ended") and len(shown) < 9000


@pytest.mark.parametrize("direction", ["maximize", "minimize"])
def test_the_examples_on_which_the_leaders_disagree(direction):
    key = "sk-" + "a1B2" * 8
    examples = [
        {"n": n, "question": SCRIPT_TAG, "api_key": "swordfish9", "hint": f"use {key}"} for n in range(6)
    ]
    scores = {"a": [1, 1, 1, 0, 1, 1], "b": [0, 0, 0, 1, 1, 1]}

    def score_one(config, example):
        answer = "no\tway" if (config["prompt"], example["n"]) == ("b", 4) else "yes"
        return {"score": scores[config["prompt"]][example["n"]], "answer": answer}

    objective = halve.over_examples(score_one, examples)
    sweep = halve.Sweep(objective, {"prompt": ["a", "b"]}, halve.Plan.flat(2, budget=6), direction=direction)
    html = disagreements(sweep.run_sync())
    assert "differ on 4 of the 6 examples" in html
    assert re.findall(r" on (\d) examples?</summary>", html) == ["3", "1", "1"]
    assert set(re.findall(r"examples\[(\d)\]", html)) == set("01234")
    assert all(part in html for part in ("&lt;/script&gt;", "answer: no\tway"))
    assert not any(part in html for part in (SCRIPT_TAG, key, "swordfish9"))


def test_a_race_and_its_confirmation_have_reports(tmp_path):
    objective = halve.over_examples(lambda config, n: noise(config, n) + config["skill"], range(200))
    sweep = halve.Sweep(
        objective, {"skill": [0, 0.2, 0.3, 1, 1.1]}, halve.Plan.race(200), direction="maximize"
    )
    result = sweep.run_sync()
    for shown, claim in (
        (result, "Confidence: "),
        (sweep.confirm_sync(result, 2, 1), "on 200 shared examples"),
    ):
        report.write(shown, tmp_path / "race.html")
        page = (tmp_path / "race.html").read_text()
        assert claim in page and "Where the winner and the runner-up disagree" in page


def test_curves_that_blow_up_do_not_flatten_the_others():
    def train(config):
        for epoch in range(1, 28):
            lr = config["lr"]
            yield 10 ** (epoch * lr * 5) if lr > 0.1 else (math.log10(lr) + 2) ** 2 / 5 + 1 / epoch

    space = {"lr": halve.Float(1e-4, 1, log=True)}
    result = halve.Sweep(
        train, space, halve.Plan.hyperband(27), direction="minimize", sampler=Random()
    ).run_sync()
    axis = report.figures(result)["steps"].layout.yaxis
    assert axis.range[1] < 3 and "off the scale" in axis.title.text
