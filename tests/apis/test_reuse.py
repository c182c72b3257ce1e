import configparser
import functools
import json
import os
import pickle
import random
from pathlib import Path

import pytest

import halve
from halve import Choice, Plan

CALLS = []
PROMPTS = [f"Prompt {number}." for number in range(5)]
EXAMPLES = [{"question": f"Is {number} odd?"} for number in range(40)]


def ask(model, config, example):
    CALLS.append((config["prompt"], example["question"]))
    draw = random.Random(f"{model} {CALLS[-1]}").random()
    return {"score": draw, "cost": 1, "answer": f"{draw:.2f}"}


def sweep(prompts=PROMPTS, examples=EXAMPLES, function=None, plan=None, space=None, **options):
    CALLS.clear()
    function = function or functools.partial(ask, "small")
    return halve.Sweep(
        halve.over_examples(function, examples),
        space or {"prompt": Choice(prompts)},
        plan or Plan.flat(len(prompts), budget=len(examples)),
        direction="maximize",
        sampler=halve.samplers.Grid(),
        **options,
    )


def scores(result):
    return {e.config["prompt"]: e.score for e in result.evaluations}


@pytest.mark.parametrize("is_loaded", [False, True])
def test_only_what_is_new_is_paid_for(is_loaded, tmp_path, capsys):
    first = sweep(checkpoint=tmp_path / "1.jsonl").run_sync()
    prompts = ["New.", *PROMPTS[:0:-1]]
    examples = [*EXAMPLES[:9:-1], {"question": "New?"}]
    earlier = halve.load(tmp_path / "1.jsonl") if is_loaded else pickle.loads(pickle.dumps(first))
    second = sweep(
        prompts, examples, warm_start=earlier, checkpoint=tmp_path / "2.jsonl", progress=True
    ).run_sync()
    assert all(prompt == "New." or question == "New?" for prompt, question in CALLS)
    assert (len(CALLS), second.cost, second.reused) == (31 + 4, 35, 4 * 30)
    assert sum(second.to_columns()["cost"]) == 35
    assert "Reused 120 calls" in capsys.readouterr().err
    loaded = halve.load(tmp_path / "2.jsonl")
    assert (loaded, loaded.reused) == (second, 120)
    assert second.evaluations == sweep(prompts, examples).run_sync().evaluations

    # What the second sweep had no use for is passed on too.
    third = sweep(warm_start=loaded).run_sync()
    assert (CALLS, third.cost, set(third.to_columns()["cost"])) == ([], 0, {0})
    assert third.evaluations == first.evaluations


def test_a_config_counts_by_its_text_and_not_by_its_label(checkpoint):
    sweep({"a": "One.", "b": "Two."}, checkpoint=checkpoint).run_sync()
    sweep({"a": "Changed.", "c": "One."}, warm_start=halve.load(checkpoint)).run_sync()
    assert {prompt for prompt, _ in CALLS} == {"Changed."}


def test_every_parameter_counts_but_an_api_key():
    def run(earlier, **constants):
        return sweep(space={"prompt": PROMPTS, **constants}, warm_start=earlier).run_sync()

    first = run(None, temperature=0.5, api_key="sk-" + "a1" * 12)
    assert run(first, temperature=0.5, api_key="sk-" + "b2" * 12).reused == 200
    changed = run(first, temperature=0.7)
    assert changed.reused == 0 and "none with these configs and examples" in repr(changed)


def closure(model):
    return lambda config, example: ask(model, config, example)


class Client:
    def __init__(self, model):
        self.model = model

    def score(self, config, example):
        return ask(self.model, config, example)


@pytest.mark.parametrize("bind", [closure, lambda m: functools.partial(ask, m), lambda m: Client(m).score])
def test_another_model_gives_no_calls(bind, monkeypatch, checkpoint, capsys):
    def run(model, **options):
        monkeypatch.setenv("MODEL", model)
        return sweep(function=bind(os.environ["MODEL"]), **options).run_sync()

    run("small", checkpoint=checkpoint)
    assert run("small", warm_start=halve.load(checkpoint)).reused == 200
    assert run("large", warm_start=halve.load(checkpoint), progress=True).reused == 0
    assert len(CALLS) == 200
    assert "No call can be reused: the objective is not the same: " in capsys.readouterr().err


def test_another_version_gives_no_calls():
    result = sweep(warm_start=sweep(version=1).run_sync(), version=2).run_sync()
    assert len(CALLS) == 200 and "version changed" in repr(result)


def test_a_failed_example_is_called_again():
    def run(earlier):
        objective = halve.over_examples(
            lambda config, example: float("nan") if example else 1, [0, 1], on_error=0
        )
        options = {"direction": "maximize", "warm_start": earlier}
        return halve.Sweep(objective, {"x": 1}, Plan.flat(1, budget=2), **options).run_sync()

    assert run(run(None)).reused == 1


def test_the_shuffle_is_stable():
    def order(examples):
        return list(halve.over_examples(lambda config, example: 0, examples).examples)

    whole = order(range(100))
    assert whole != sorted(whole) and order(range(99, -1, -1)) == whole
    assert order(range(30, 100)) == [example for example in whole if example >= 30]
    assert sorted(order([1, 1, 2])) == [1, 1, 2]


def test_a_race_pays_mostly_for_its_new_prompts():
    examples = [{"question": str(number)} for number in range(200)]
    first = sweep(examples=examples, plan=Plan.race(200)).run_sync()
    paid = set(CALLS)
    second = sweep([*PROMPTS, "New."], examples, plan=Plan.race(200), warm_start=first).run_sync()
    assert paid.isdisjoint(CALLS) and second.reused > len(CALLS)


def test_a_resume_takes_reordered_examples(checkpoint):
    sweep(checkpoint=checkpoint, limits=halve.Limits(max_cost=70)).run_sync()
    result = sweep(examples=EXAMPLES[::-1], checkpoint=checkpoint).run_sync()
    assert len(CALLS) == 130
    assert [row.example for row in result.examples(result.best)] == EXAMPLES[::-1]
    loaded = halve.load(checkpoint)
    assert [row.score for row in loaded.examples(loaded.best)] == [
        r.score for r in result.examples(result.best)
    ]


def test_a_kill_while_calls_are_taken_in_loses_none(checkpoint):
    first = sweep().run_sync()
    sweep(warm_start=first, checkpoint=checkpoint).run_sync()
    checkpoint.write_text("".join(checkpoint.read_text().splitlines(keepends=True)[:50]))
    assert sweep(warm_start=first, checkpoint=checkpoint).run_sync().reused == 200
    kinds = [json.loads(line).get("type") for line in checkpoint.read_text().splitlines()]
    assert (kinds.count("inherited"), kinds.count("call")) == (200, 0)


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"prompts": [*PROMPTS, "New."]}, r"warm_start=halve.load\(old\), which reuses every call"),
        ({"examples": EXAMPLES[1:]}, r"warm_start=halve.load\(old\), which reuses every call"),
        ({"version": 2}, r"start a new checkpoint\.$"),
        ({"function": closure("large")}, r"start a new checkpoint\. With"),
    ],
)
def test_a_refusal_suggests_only_what_can_help(change, advice, checkpoint):
    sweep(checkpoint=checkpoint).run_sync()
    with pytest.raises(halve.CheckpointError, match=advice):
        sweep(checkpoint=checkpoint, **change).run_sync()


def from_environment(config, example):
    return ask(os.environ["MODEL"], config, example)


def from_file(config, example):
    with open("calls.txt", "a") as log:
        log.write("called\n")
    return ask(Path("model.txt").read_text(), config, example)


def from_parser():
    settings = configparser.ConfigParser()
    settings.read_dict({"llm": dict(os.environ.items() & {("MODEL", "small"), ("MODEL", "large")})})
    return lambda config, example: ask(settings["llm"]["model"], config, example)


@pytest.mark.parametrize("make", [lambda: from_environment, lambda: from_file, from_parser])
def test_a_model_that_is_read_on_each_call_counts_too(make, monkeypatch, tmp_path):
    def run(model, **options):
        monkeypatch.setenv("MODEL", model)
        Path("model.txt").write_text(model)
        return sweep(function=make(), **options).run_sync()

    monkeypatch.chdir(tmp_path)
    first = run("small")
    assert run("small", warm_start=first).reused == 200
    assert run("large", warm_start=first).reused == 0
    assert run("large", warm_start=first, accept_changes=True).reused == 200
    assert run("large", warm_start=first, accept_changes=True, version=2).reused == 0


def test_a_resume_with_another_model_says_so_and_passes_nothing_on(monkeypatch, checkpoint):
    monkeypatch.setenv("MODEL", "small")
    sweep(function=from_environment, checkpoint=checkpoint, limits=halve.Limits(max_cost=9)).run_sync()
    monkeypatch.setenv("MODEL", "large")
    with pytest.warns(RuntimeWarning, match="the variable MODEL changed"):
        mixed = sweep(function=from_environment, checkpoint=checkpoint).run_sync()
    assert sweep(function=from_environment, warm_start=mixed).run_sync().reused == 0


def test_working_state_is_no_change_of_the_objective():
    import anthropic

    client = anthropic.Anthropic(api_key="none", base_url="http://127.0.0.1:9")
    log, totals, count = [], {"tokens": 0}, 0

    def counting(config, example):
        nonlocal count
        count += 1
        totals["tokens"] += 5
        log.append((config["prompt"], count))
        return float(callable(client.messages.create))  # the client makes `messages` on first use

    first = sweep(function=counting).run_sync()
    assert sweep(function=counting, warm_start=first).run_sync().reused == count == 200
