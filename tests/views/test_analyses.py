"""The report's analyses and figures, on sweeps whose truth is known."""

import math
import random

import pytest
from attrs import evolve
from scipy.stats import spearmanr
from support.views import sweep

import halve
from halve import report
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
