import re
import subprocess
import sys

import pytest
from support.ask_tell import configs, constant, run

import halve
from halve import Branch, Choice, Float, Int, Plan, SpaceError
from halve._space.parameters import Group
from halve._space.parser import parse_space
from halve.report import importance
from halve.samplers import Grid, Random, Tree

SPACE = {
    "opt": {
        "lr": Float(0.1, 1),
        "kind": Branch({"adam": {"betas": {"first": [0.8, 0.9]}}, "sgd": {}}),
        "eps": 1e-8,
    },
    "model": Branch({"cnn": {"opt": {"clip": Choice({"on": max, "off": None})}}, "mlp": {}}),
    "schedule": [{"name": "step", "at": [3, 6], "by": {"factor": Int(2, 3)}}, {"name": "flat"}, None],
    "a.b": [1],
}
CONFIG = {
    "opt": {"lr": 0.5, "kind": "adam", "betas": {"first": 0.9}, "eps": 1e-8, "clip": max},
    "model": "cnn",
    "schedule": {"name": "step", "at": [3, 6], "by": {"factor": 3}},
    "a.b": 1,
}


def loss(config, budget=1):
    return config["opt"]["lr"] + (config["schedule"] is None) + (config["model"] == "mlp")


def sweep(space, path, objective=loss, n=12, **options):
    options = {"direction": "minimize", "sampler": Random(), "checkpoint": path} | options
    return halve.Sweep(objective, space, Plan.flat(n), **options).run_sync()


def test_configs_are_nested_and_names_are_dotted():
    result = run(SPACE, loss, 1, Random(), initial_configs=[CONFIG])
    best = result.best
    assert best.config == CONFIG
    assert best.labels == CONFIG | {"opt": CONFIG["opt"] | {"clip": "on"}}
    assert result.space.flat(best.point) == {
        "opt.lr": 0.5,
        "opt.kind": "adam",
        "opt.betas.first": 0.9,
        "opt.eps": 1e-8,
        "opt.clip": max,
        "model": "cnn",
        "schedule.name": "step",
        "schedule.at": [3, 6],
        "schedule.by.factor": 3,
        "a.b": 1,
    }
    assert result.to_columns()["opt.clip"] == ["on"]
    assert "opt.betas.first=0.9" in repr(result)


def test_every_config_encodes_to_its_point():
    result = run(SPACE, loss, 60, Tree())
    for e in result.evaluations:
        assert result.space.encode(e.config) == result.space.encode(e.labels) == e.point
    assert {"opt.lr", "opt.kind['adam'].betas.first"} < set(importance(result))


def test_a_sampler_of_ones_own_gives_nested_dicts():
    class Fixed:
        learns = False

        def propose(self, request):
            return CONFIG

    assert configs(run(SPACE, loss, 1, Fixed())) == [CONFIG]


def test_options_that_are_groups_are_told_apart_by_their_constants():
    space = {"opt": [{"name": name, "lr": Choice([1, 2])} for name in ("adam", "sgd")]}
    result = run(space, constant, Plan.flat(), Grid(), initial_configs=[{"opt": {"name": "sgd", "lr": 2}}])
    found = [tuple(config["opt"].values()) for config in configs(result)]
    assert found[0] == ("sgd", 2)
    assert sorted(found) == [("adam", 1), ("adam", 2), ("sgd", 1), ("sgd", 2)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"opt": 3}, "opt: a group must be a dict"),
        ({"opt": {"kind": "sgd"}}, "opt.lr: missing"),
        ({"opt": CONFIG["opt"] | {"kind": "sgd"}}, "opt.betas: not an active parameter"),
        ({"opt.lr": 0.5}, "opt.lr: not an active parameter"),
        ({"schedule": {"by": {"factor": 9}}}, "9 is outside 2 to 3"),
    ],
)
def test_a_bad_config_is_refused(change, message):
    with pytest.raises(SpaceError, match=re.escape(message)):
        parse_space(SPACE).encode(CONFIG | change)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"g": {"a": 1}}, "g: a dict needs"),
        ({"g": {}}, "g: a dict needs"),
        ({"g": {"x": [1], "h": {"a": 1}}}, "g.h: a dict needs"),
        ({"g": {"grid_search": [1, 2]}}, "g: a dict needs"),
        ({"g": {"min": Float(0, 1)}}, "g: min, max and values are the dict form's keys"),
        ({"g": {"h": {"x": Float(1, 0)}}}, "g.h.x: low"),
        ({"g": [{"x": Int(1, 2), "y": [Int(1, 2)]}]}, "an option can't be a parameter|inside a value"),
        ({"g": {"x": [1]}, "g.x": [1]}, "g.x: it can be active together"),
        ({"g": {"x": [1]}, "b": Branch({0: {"g": [1]}})}, r"b\[0\].g: it can be active together with g,"),
        ({"g": [1], "b": Branch({0: {"g": {"x": [1]}}})}, r"b\[0\].g: it can be active together with g,"),
    ],
)
def test_a_bad_group_is_refused(space, message):
    with pytest.raises(SpaceError, match=message):
        parse_space(space)


def test_a_group_that_is_marked_as_one_may_hold_anything():
    assert configs(run({"g": Group(min=0, max=1)}, constant, 1, Grid())) == [{"g": {"min": 0, "max": 1}}]


def test_depth():
    space = {"x": [1, 2]}
    for _ in range(200):
        space = {"g": space}
    parsed = parse_space(space)
    assert parsed.encode(parsed.config((1,))) == (1,)
    looped = {"x": [1]}
    looped["g"] = looped
    for bad, message in (({"g": space}, "depth limit"), (looped, "contains itself")):
        with pytest.raises(SpaceError, match=message):
            parse_space(bad)


def test_a_checkpoint_gives_the_groups_back(tmp_path):
    path = tmp_path / "sweep.jsonl"
    sweep(SPACE, path, n=6)
    result = sweep(SPACE, path)
    loaded = halve.load(path)
    assert [e.config for e in loaded.evaluations] == [e.labels for e in result.evaluations]
    assert [node.path for node in loaded.space.nodes] == [node.path for node in result.space.nodes]
    status = subprocess.run([sys.executable, "-m", "halve", "status", path], capture_output=True, text=True)
    assert re.search(r"^  opt\.lr +0\.", status.stdout, re.MULTILINE)


def test_a_checkpoint_tells_a_group_from_a_dot(tmp_path):
    sweep({"a.b": [1, 2]}, tmp_path / "sweep.jsonl", constant)
    with pytest.raises(halve.CheckpointError, match=re.escape("a.b: group was [] and is now ['a']")):
        sweep({"a": {"b": [1, 2]}}, tmp_path / "sweep.jsonl", constant)


def test_a_secret_in_a_group_is_not_stored_or_shown(tmp_path):
    keys = ["a8Fk29xQ7mZp41LrT5vB", "Zq3Lm81Xc5Vb7Nw2Kd9R"]
    space = {"model": {"key": keys, "x": Float(0, 1)}, "db": [{"password": "hunter2!x", "n": Int(1, 2)}]}
    result = sweep(space, tmp_path / "sweep.jsonl", constant)
    shown = (tmp_path / "sweep.jsonl").read_text() + repr([result, result.best, result.to_columns()])
    assert [secret for secret in (*keys, "hunter2") if secret in shown] == []
    assert sweep(space, tmp_path / "sweep.jsonl", constant) == result


def test_pruning_keeps_the_groups_and_a_warm_start_follows():
    space = SPACE | {"schedule": SPACE["schedule"][::-1]}
    result = run(space, lambda config, _: loss(config) + 9 * (config["schedule"] is None), 150, Random())
    smaller = halve.prune(space, result, narrow=2)
    later = run(smaller, loss, 20, None, warm_start=result)
    assert later.evaluations[0].config == result.best.config
    assert {config["schedule"]["name"] for config in configs(later)} == {"step", "flat"}
