import csv
import json
import random
import sys

import anyio
import attrs
import pytest
from support.history import whole_history
from support.virtual_time import BACKENDS, run_virtual

import halve
from halve import samplers
from halve._cli import main
from halve.executors import Processes

SPACE = {"size": halve.Float(0, 1), "waste": halve.Float(0, 1)}
BOTH = {"accuracy": "maximize", "seconds": "minimize"}
PLANS = {
    "auto": halve.Plan.auto(9, 180),
    "hyperband": halve.Plan.hyperband(9) * 2,
    "flat": halve.Plan.flat(16, budget=9),
}
SAMPLERS = [None, samplers.Random(), samplers.LatinHypercube(), samplers.Grid(), samplers.Tree()]
GOALS = {
    "front": {"direction": BOTH},
    "limit": {"direction": {"accuracy": "maximize"}, "require": {"seconds": (None, 45)}},
    "both": {"direction": BOTH, "require": {"seconds": (None, 45)}},
}


def train(config, budget):
    accuracy = config["size"] ** 0.5 - 0.5 * config["waste"] - 0.5 / budget
    return {"accuracy": accuracy, "seconds": (1 + 9 * config["size"]) * budget}


def generator(config):
    for step in range(1, 10):
        yield train(config, step)


def reporting(config, trial):
    for step in range(1, 10):
        result = train(config, step)
        trial.report(result["accuracy"], seconds=result["seconds"])


def sweep(objective=train, plan=PLANS["hyperband"], space=SPACE, **options):
    return halve.Sweep(objective, space, plan, **{"direction": BOTH} | options)


def pairs(evaluations):
    return [(e.score, e.metrics["seconds"]) for e in evaluations]


def command_line(*arguments):
    with pytest.raises(SystemExit) as ending:
        main(list(map(str, arguments)))
    assert ending.value.code == 0


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("sampler", SAMPLERS, ids=lambda sampler: type(sampler).__name__)
def test_the_front_is_what_nothing_at_the_top_beats(plan, sampler):
    result = sweep(plan=PLANS[plan], sampler=sampler).run_sync()
    top = pairs(e for e in result.evaluations if e.budget == 9)
    unbeaten = [p for p in top if not any(q != p and q[0] >= p[0] and q[1] <= p[1] for q in top)]
    assert pairs(result.front) == sorted(unbeaten, reverse=True)
    assert len(unbeaten) > 2
    assert result.best == result.front[0]


def test_promotion_spreads_over_the_front():
    space = {"size": [i / 26 for i in range(27)], "waste": 0}
    plan = halve.Plan.of([(27, 1), (3, 9)])
    result = sweep(plan=plan, space=space, sampler=samplers.Grid()).run_sync()
    small, middle, large = sorted(e.config["size"] for e in result.front)
    assert (small, large) == (0, 1)
    assert 0.3 < middle < 0.6


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("plan", ["auto", "hyperband"])
@pytest.mark.parametrize("goal", GOALS)
def test_order_and_stops_change_nothing(goal, plan, backend, checkpoint):
    def run(seed, **options):
        rng = random.Random(seed)

        async def slow(config, budget):
            await anyio.sleep(rng.random())
            return train(config, budget)

        return run_virtual(backend, sweep(slow, PLANS[plan], concurrency=3, **GOALS[goal], **options).run)

    expected = run(0)
    for seed in range(1, 99):
        result = run(seed, checkpoint=checkpoint, limits=halve.Limits(max_time=3))
        if result.finished:
            break
    assert seed > 2
    assert whole_history(result) == whole_history(expected)
    assert halve.load(checkpoint).front == result.front == expected.front


@pytest.mark.parametrize("objective", [generator, reporting])
@pytest.mark.parametrize("executor", [None, Processes()], ids=["default", "processes"])
def test_every_kind_of_objective_gives_one_front(objective, executor):
    options = {"sampler": samplers.Random(), "limits": halve.Limits(max_paused=1)}
    result = sweep(objective, executor=executor, **options).run_sync()
    assert pairs(result.front) == pairs(sweep(**options).run_sync().front)


def test_three_objectives_by_the_clock():
    def three(config, budget):
        return {**train(config, budget), "memory": 1 - config["waste"]}

    scheduler = halve.Scheduler(SPACE, halve.Plan.auto(9), direction=BOTH | {"memory": "minimize"})
    for _ in range(150):
        job = scheduler.ask()
        scheduler.tell(job, three(job.config, job.budget), seconds=1)
    front = scheduler.result().front
    assert len(front) >= 8
    for name in SPACE:
        assert min(e.config[name] for e in front) < 0.2 < 0.8 < max(e.config[name] for e in front)


def test_the_default_sampler_finds_the_front():
    front = sweep(plan=halve.Plan.auto(9, 360)).run_sync().front
    sizes = [e.config["size"] for e in front if e.config["waste"] < 0.05]
    assert len(sizes) >= 10
    assert min(sizes) < 0.15 < 0.9 < max(sizes)


def test_the_whole_front_keeps_its_saved_state(checkpoint):
    def saving(config, budget, trial):
        (trial.save_dir / "model").write_text(f"{trial.id} {budget}")
        return train(config, budget)

    for path in (None, checkpoint):
        result = sweep(saving, PLANS["auto"], checkpoint=path).run_sync()
        assert len(result.front) > 3
        for e in result.front:
            assert (result.saved_dir(e) / "model").read_text() == f"{e.trial_id} 9"


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ({"accuracy": 1, "secs": 1}, "'seconds' is an objective, but the result has only .*secs"),
        ({"accuracy": 1, "seconds": "1"}, "'seconds' is an objective, so it must be a number, not '1'"),
        ({"accuracy": 1, "seconds": None}, "must be a number, not None"),
        ({"acc": 1, "seconds": 1}, "needs the key 'accuracy'"),
        (0.5, "'seconds' is an objective"),
    ],
)
def test_a_missing_objective_stops_the_sweep_at_once(returned, message):
    calls = []
    with pytest.raises(halve.SweepAborted, match=message):
        sweep(lambda config, budget: calls.append(1) or returned).run_sync()
    assert len(calls) == 1


def test_an_objective_that_is_not_finite_fails_its_config():
    def diverging(config, budget):
        return train(config, budget) | ({"seconds": float("inf")} if config["waste"] > 0.7 else {})

    result = sweep(diverging, sampler=samplers.Random()).run_sync()
    assert {e.error for e in result.evaluations} == {None, "seconds was inf"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"direction": {}}, "1 to 16 metrics"),
        ({"direction": {"a": "max"}}, r"direction\['a'\] must be"),
        ({"require": {"a": 4}}, r"must be \(low, high\)"),
        ({"require": {"a": (None, None)}}, "sets no limit"),
        ({"require": {"a": (2, 1)}}, "can't be met"),
        ({"require": [("a", 4)]}, "must be a dict"),
        ({"iteration": halve.iteration.SuccessiveResampling}, "ranks by one loss"),
    ],
)
def test_a_bad_goal_is_refused(options, message):
    with pytest.raises(halve.DefinitionError, match=message):
        sweep(**options)


@pytest.mark.parametrize(
    "change", [{"direction": dict(reversed(BOTH.items()))}, {"require": {"seconds": (None, 1)}}]
)
def test_another_goal_is_another_sweep(change, checkpoint):
    first = sweep(checkpoint=checkpoint, sampler=samplers.Random())
    first.run_sync()
    with pytest.raises(halve.CheckpointError, match=f"{next(iter(change))} was"):
        attrs.evolve(first, **change).run_sync()


@pytest.mark.parametrize("plan", ["auto", "hyperband"])
@pytest.mark.parametrize("power", [0, 1])
def test_a_limit_is_judged_by_the_top_budget(plan, power):
    def growing(config, budget):
        return {"score": config["size"] - 1 / budget, "seconds": config["size"] * (budget / 9) ** power}

    for seed in range(3):
        options = {"direction": "maximize", "require": {"seconds": (None, 0.3)}, "seed": seed}
        result = sweep(growing, PLANS[plan], **options).run_sync()
        assert result.best.budget == 9
        assert 0.25 < result.best.config["size"] <= 0.3
        assert all(e.error is None for e in result.evaluations)
        assert all(e.feasible == (e.metrics["seconds"] <= 0.3) for e in result.evaluations)


@pytest.mark.parametrize("sampler", [None, samplers.Tree()], ids=["default", "tree"])
def test_misses_teach_the_sampler(sampler):
    def narrow(config):
        return {"score": config["size"], "gap": abs(config["size"] - 0.2) + abs(config["waste"] - 0.7)}

    options = {"direction": "maximize", "require": {"gap": (None, 0.1)}, "sampler": sampler}
    result = sweep(narrow, halve.Plan.flat(150), **options).run_sync()
    assert sum(e.feasible for e in result.evaluations) > 15  # by chance, 3 would be


def test_with_nothing_feasible_there_is_only_a_nearest_miss(checkpoint, capsys):
    limits = halve.Limits(target=-9)
    options = {"require": {"seconds": (None, 2)}, "limits": limits, "checkpoint": checkpoint}
    result = sweep(plan=PLANS["flat"], progress=True, **options).run_sync()
    assert (result.finished, result.best, result.front) == (True, None, [])
    quickest = min(result.evaluations, key=lambda e: (e.metrics["seconds"], -e.score))
    assert f"The nearest miss is trial {quickest.trial_id}," in capsys.readouterr().err
    assert f"The nearest miss is trial {quickest.trial_id}," in repr(result)
    command_line("status", checkpoint, "--json")
    assert json.loads(capsys.readouterr().out)["nearest_miss"]["trial_id"] == quickest.trial_id


def test_over_examples_a_price_is_a_mean():
    def score_one(config, example):
        return {"score": example % 10 < config["model"], "cost": config["model"] ** 2}

    result = sweep(
        halve.over_examples(score_one, range(40)),
        halve.Plan.of([(9, 10), (9, 40)]),
        {"model": list(range(1, 10))},
        direction={"score": "maximize", "cost": "minimize"},
        require={"cost": (None, 16)},
    ).run_sync()
    assert [(e.config["model"], e.metrics["mean_cost"]) for e in result.front] == [
        (n, n * n) for n in (4, 3, 2, 1)
    ]


def test_a_failed_example_makes_a_config_neither_cheaper_nor_better():
    def flaky(config, example):
        return {"score": float("nan") if example % 2 else 1, "cost": 1}

    objective = halve.over_examples(flaky, range(10), on_error=0)
    tuned = sweep(
        objective, halve.Plan.flat(1, budget=10), direction="maximize", require={"cost": (None, 0.6)}
    )
    assert tuned.run_sync().best is None
    with pytest.raises(halve.DefinitionError, match="Put the quality of the answers first"):
        attrs.evolve(tuned, direction={"cost": "minimize", "score": "maximize"})


def test_a_band_on_a_growing_metric():
    def growing(config, budget):
        return {"score": config["w"], "size": config["w"] * budget}

    options = {"direction": "maximize", "require": {"size": (120, 200)}, "sampler": samplers.Grid()}
    result = sweep(growing, halve.Plan.successive_halving(27), {"w": range(1, 28)}, **options).run_sync()
    assert result.best.config == {"w": 7}


def test_objectives_may_be_reported_by_name_and_the_score_returned():
    def named(config, trial):
        for step in range(1, 10):
            trial.report(**train(config, step))
        return train(config, 9)["accuracy"]

    options = {"sampler": samplers.Random()}
    assert pairs(sweep(named, **options).run_sync().front) == pairs(sweep(**options).run_sync().front)


def test_progress_status_and_exports_show_the_front(checkpoint, tmp_path, capsys):
    result = sweep(checkpoint=checkpoint, progress=True).run_sync()
    ids = [e.trial_id for e in result.front]
    assert f"{len(ids)} on the front: accuracy" in capsys.readouterr().err
    command_line("status", checkpoint)
    rows = capsys.readouterr().out.partition("Front\n")[2].splitlines()[1:]
    assert [int(row.split()[0]) for row in rows] == ids
    command_line("status", checkpoint, "--json")
    assert [row["trial_id"] for row in json.loads(capsys.readouterr().out)["front"]] == ids
    command_line("export", checkpoint, "-o", tmp_path / "all.csv")
    with (tmp_path / "all.csv").open() as file:
        assert {int(row["trial_id"]) for row in csv.DictReader(file) if row["front"] == "True"} == set(ids)


def test_a_sweep_file_has_objectives_and_limits(tmp_path, checkpoint):
    (tmp_path / "train.py").write_text("import sys\nn = int(sys.argv[1])\nprint(f'acc={n} ms={n % 4}')")
    (tmp_path / "sweep.toml").write_text(f"""
        command = ['{sys.executable}', "-S", "train.py", "{{n}}"]
        score = 'acc=(?P<acc>\\S+) ms=(?P<ms>\\S+)'
        checkpoint = "sweep.jsonl"
        direction = {{ acc = "maximize", ms = "minimize" }}
        require = {{ ms = {{ max = 2 }} }}
        plan = {{ n_trials = 8 }}
        space = {{ n = {{ min = 0, max = 7, int = true }} }}
    """)
    command_line("run", tmp_path / "sweep.toml")
    assert [e.config["n"] for e in halve.load(checkpoint).front] == [6, 5, 4]
