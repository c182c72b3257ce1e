import re

import pytest
import yaml
from support.history import history

import halve
from halve import Limits, Plan
from halve._space.parser import parse_space
from halve.samplers import Grid

BASE = {"command": ["prog", "{args}"], "direction": "minimize", "space": {"x": [1, 2]}}


@pytest.fixture
def sweep_with(read):
    return lambda changes: read(yaml.safe_dump(BASE | yaml.safe_load(changes))).sweep


def test_every_key(read, tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    text = r"""
        command = ["python", "train.py", "{args}"]
        score = 'loss=(\S+)'
        direction = "maximize"
        env = { DEBUG = true, N = 4 }
        cwd = "work"
        checkpoint = "out/sweep.jsonl"
        gpus = [0, 1, 1]
        seed = 7
        score_from = "best"
        reproducible = false
        lookahead = 2
        version = "2"
        sampler = { name = "grid", points = 3 }
        initial_configs = [{ lr = 0.1, opt = { on = false }, depth = 1 }]

        [plan]
        max_budget = 27
        total_budget = 500
        min_budget = 4

        [limits]
        max_time = "8h"
        timeout = "1m30s"
        retry_for = 5
        max_paused = 2

        [space]
        lr = { min = 1e-4, max = 1, log = true }
        opt.on = { values = [true, false], next_level.true.rate = { min = 0, max = 1, int = false } }
        depth = { values = [1, 2], prior = { 1 = 0.25, 2 = 0.75 }, next_level.2.wide = [8, 16] }
    """
    sweep = read(text, "sweep.toml").sweep
    space = {
        "lr": halve.Float(1e-4, 1, log=True),
        "opt": {"on": halve.Branch({True: {"rate": halve.Float(0, 1)}, False: {}})},
        "depth": halve.Branch({1: {}, 2: {"wide": [8, 16]}}, prior={1: 0.25, 2: 0.75}),
    }
    assert sweep.space == parse_space(space)
    assert sweep.plan.allowance == Plan.auto(27, 500, min_budget=4, incremental=True).allowance
    assert sweep.limits == Limits(max_time=28_800, timeout=90, retry_for=5, max_paused=2)
    assert (sweep.objective.cwd, sweep.checkpoint) == (str(tmp_path / "work"), tmp_path / "out/sweep.jsonl")
    assert sweep.objective.env == {"DEBUG": "true", "N": "4"}
    assert (sweep.executor.gpus, sweep.concurrency, sweep.sampler) == ((0, 1, 1), 3, Grid(3))
    assert (sweep.direction, sweep.seed, sweep.score_from, sweep.version) == ("maximize", 7, "best", "2")
    assert (sweep.reproducible, sweep.lookahead, len(sweep.initial_configs)) == (False, 2, 1)


@pytest.mark.parametrize(
    ("changes", "plan"),
    [
        ("plan:", Plan.flat()),
        ("plan: {n_trials: 5}", Plan.flat(5)),
        ("plan: {max_budget: 9}", Plan.auto(9, incremental=True)),
        ("plan: {max_budget: 9, incremental: false}", Plan.auto(9)),
        ("{plan: {max_budget: 9, total_budget: 90}, command: [a, '{x}', '{budget}']}", Plan.auto(9, 90)),
        ("{plan: {n_trials: 2, budget: 9}, command: [a, '{x}', '{budget}']}", Plan.flat(2, budget=9)),
    ],
)
def test_plans(sweep_with, changes, plan):
    made = sweep_with(changes).plan
    assert (made, made.allowance) == (plan, plan.allowance)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ("concurency: 2", "unknown key 'concurency'; did you mean concurrency?"),
        ("zzz: 2", "the keys here are command, score"),
        ("plan: {max_budgte: 9}", "in plan; did you mean max_budget?"),
        ("limits: {maxtime: 9}", "in limits; did you mean max_time?"),
        ("space: {g: {x: {min: 0.5, max: 1, logg: true}}}", "in space.g.x; did you mean log?"),
        ("space: {x: {min: 0.5, mx: 1}}", "did you mean max?"),
        ("space: {x: {Min: 0.5, Max: 1}}", "did you mean max?"),
        ("space: {x: {valeus: [1, 2]}}", "did you mean values?"),
        ("space: {x: {values: [a], nextlevel: {}}}", "did you mean next_level?"),
        ("space: {x: {values: [adam, sgd], next_level: {sdg: {}}}}", "did you mean sgd?"),
        ("space: {x: {min: 0.5, max: 1, prior: {maen: 1, std: 1}}}", "did you mean mean?"),
        ("require: {size: {mxa: 4}}", "in require.size; did you mean max?"),
        ("sampler: {name: grid, point: 3}", "did you mean points?"),
        ("sampler: {nmae: grid}", "did you mean name?"),
        ("sampler: randm", "did you mean random?"),
        ("direction: max", "did you mean maximize?"),
        ("max_time: 8h", "max_time belongs in limits"),
        ("plan: {concurrency: 2}", "plan.concurrency belongs at the top"),
        ("direction:", "direction is missing"),
        ("plan: {total_budget: 9}", "plan.max_budget is missing"),
        ("plan: {max_budget: 9, n_trials: 2}", "both max_budget and n_trials"),
        ("plan: {max_budget: 9, incremental: 'no'}", "must be True or False"),
        ("command: [a, '{x}', '{budget}']", "plan needs max_budget"),
        ("command: [a, {args}]", 'write "{args}"'),
        ("command: python train.py", "a command is a list"),
        ("limits: {max_time: '8:00'}", "limits.max_time takes a time such as 8h"),
        ("space: {x: {min: 2.0, max: 1}}", "space.x: low (2.0) must be below high"),
        (
            "space: {x: {min: 0, max: 1}}",
            "{ min: 0, max: 1, int: true } for whole ones, or { min: 0.0, max: 1.0 }",
        ),
    ],
)
def test_mistakes(sweep_with, changes, message):
    with pytest.raises(halve.HalveError, match=re.escape(message)):
        sweep_with(changes)


def test_whole_bounds_are_shown_in_the_files_own_syntax(read):
    with pytest.raises(halve.HalveError, match=re.escape("{ min = 1, max = 8, int = true }")):
        read('command = ["a"]\nspace.x = { min = 1, max = 8 }', "sweep.toml")


def test_a_file_is_the_same_sweep_as_its_python(write, cli, tmp_path):
    write("train.sh", 'for epoch in 1 2 3; do echo "loss=$1"; done')
    text = r"""
        command = ["sh", "train.sh", "{x}"]
        score = 'loss=(\S+)'
        direction = "minimize"
        checkpoint = "sweep.jsonl"
        plan = { max_budget = 3, total_budget = 12 }
        space.x = { min = 0.0, max = 1.0 }
    """
    code, out, err = cli("run", write("sweep.toml", text), "--seed=3", "--concurrency=2", "--for=1h")
    assert code == 0 and "Best score" in out, err
    command = halve.Command(["sh", "train.sh", "{x}"], score=r"loss=(\S+)", cwd=tmp_path)
    plan = Plan.auto(3, 12, incremental=True)
    sweep = halve.Sweep(command, {"x": halve.Float(0, 1)}, plan, direction="minimize", seed=3, concurrency=2)
    recorded = halve.load(tmp_path / "sweep.jsonl")
    assert history(recorded) == history(sweep.run_sync())

    write("train.sh", "echo loss=0")
    code, _, err = cli("run", tmp_path / "sweep.toml", "--seed=3")
    assert code == 1 and "train.sh changed" in err
    assert cli("run", tmp_path / "sweep.toml", "--seed=3", "--accept-changes")[0] == 0

    warmed = write("warmed.toml", text.replace("checkpoint", "warm_start"))
    assert cli("run", warmed)[0] == 0


def test_each_program_gets_a_gpu(write, cli, checkpoint, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    text = r"""
        command = ["sh", "-c", "echo loss=$CUDA_VISIBLE_DEVICES", "{args}"]
        score = 'loss=(\S+)'
        direction = "minimize"
        gpus = [1]
        space.x = [1, 2]
    """
    assert cli("run", write("sweep.toml", text), "-c", checkpoint)[0] == 0
    assert [e.score for e in halve.load(checkpoint).evaluations] == [7, 7]
