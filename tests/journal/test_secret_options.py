"""Suspect values in a space that has a checkpoint. Every key here is made up."""

import json

import pytest

import halve
from halve import Branch, CheckpointError, Choice, Plan, Sweep
from halve._model.warm_start import translate
from halve._space.parser import parse_space
from halve._space.secret_options import MAX_ROUNDS
from halve.samplers import Grid

KEY = "7c1e9b40d2a85f36e0b7c4a19d3f6e82"
OTHER = KEY[::-1]
UUID = "0b9d2c1e-7f43-4a6b-9c58-e1d2f3a4b5c6"


def run(checkpoint, space, n=1, **options):
    options |= {"direction": "maximize", "sampler": Grid(), "checkpoint": checkpoint}
    return Sweep(lambda config: 1, space, Plan.flat(n), **options).run_sync()


def stored(checkpoint):
    return json.loads(checkpoint.read_text().partition("\n")[0])["space"]


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("db_pass", lambda key: key),
        ("vendorKey", lambda key: key),
        ("dsn", lambda key: f"host=db password={key}"),
        ("arguments", lambda key: ["--api-key", key]),
        ("headers", lambda key: {"Authorization": f"Bearer {key}"}),
        ("auth", lambda key: ("me", key.encode())),
    ],
)
def test_a_suspect_option_runs_resumes_and_is_not_stored(checkpoint, name, form):
    options = [form(KEY), None, form(OTHER)]
    live = run(checkpoint, {name: options}, 3)
    resumed = run(checkpoint, {name: options}, 3)
    assert [e.config[name] for e in live.evaluations] == options
    assert [e.config[name] for e in resumed.evaluations] == options
    assert halve.load(checkpoint).to_columns()[name] == [
        "[redacted option 0]",
        None,
        "[redacted option 2]",
    ]
    assert not any(form in checkpoint.read_text() for form in (KEY, KEY.encode().hex()))
    with pytest.raises(CheckpointError, match=f"{name}: its options changed") as caught:
        run(checkpoint, {name: options[::-1]}, 3)
    assert KEY[:8] not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("dataset_key", UUID),
        ("revision", "5dba8e1f0c3a4b7d9e2f6a1b3c5d7e9f0a2b4c6d"),
        ("tokenizer", "meta-llama/Llama-3.1-8B-Instruct"),
        ("key", "encoder.layer.11.attention"),
        ("key", "resnet50"),
        ("api_key", "OPENAI_API_KEY"),
        ("eos_token", "<|endoftext|>"),
        ("forward_pass", "fused"),
    ],
)
def test_ids_and_settings_stay_readable(checkpoint, name, value):
    run(checkpoint, {name: value})
    assert halve.load(checkpoint).best.config == {name: value}


def test_digests_are_salted_and_share_a_fixed_amount_of_work(tmp_path):
    space = {"password": "swordfish", "token": [f"{KEY}{i}" for i in range(1000)]}
    run(tmp_path / "a", space)
    run(tmp_path / "b", space)
    password, token = stored(tmp_path / "a")
    assert password["values"] != stored(tmp_path / "b")[0]["values"]
    assert password["rounds"] == 1000 * token["rounds"] == MAX_ROUNDS // 2


@pytest.mark.parametrize("is_set_first", [True, False])
def test_the_environment_decides_no_resume(checkpoint, monkeypatch, is_set_first):
    space = {"a": [KEY, "b"], "c": Choice({"main": KEY}), "d": Branch({KEY: {"e": [1, 2]}, "f": {}})}
    results = []
    for is_set in (is_set_first, not is_set_first):
        monkeypatch.setenv("VENDOR_API_KEY", KEY if is_set else "")
        results.append(run(checkpoint, space))
        with pytest.raises(CheckpointError, match="a: "):
            run(checkpoint, space | {"a": [OTHER, "b"]})
    assert results[0] == results[1]
    assert (KEY in checkpoint.read_text()) != is_set_first


@pytest.mark.parametrize(
    "form",
    [
        lambda key, rest: f"host={rest} password={key}",
        lambda key, rest: f"https://me:{key}@{rest}",
        lambda key, rest: {"model": rest, "headers": {"Authorization": f"Bearer {key}"}},
    ],
)
def test_behind_a_label_a_key_may_change_and_nothing_else(checkpoint, form):
    first = run(checkpoint, {"service": Choice({"main": form(KEY, "one")})})
    assert run(checkpoint, {"service": Choice({"main": form(OTHER, "one")})}) == first
    with pytest.raises(CheckpointError, match="a labelled value changed"):
        run(checkpoint, {"service": Choice({"main": form(KEY, "two")})})


@pytest.mark.parametrize("edit", [("Explain", "Describe"), ("abc123", "abc124")])
def test_any_edit_to_a_prompt_that_quotes_a_key_is_noticed(checkpoint, edit):
    prompt = 'Explain curl -H "Authorization: Bearer abc123"'
    run(checkpoint, {"prompt": Choice({"a": prompt})})
    with pytest.raises(CheckpointError, match="a labelled value changed"):
        run(checkpoint, {"prompt": Choice({"a": prompt.replace(*edit)})})


def test_a_label_is_hidden_only_if_it_gives_the_key_away(checkpoint):
    run(checkpoint, {"password": Choice({"main": "swordfish", KEY: KEY})}, 2)
    assert halve.load(checkpoint).to_columns()["password"] == ["main", "[redacted option 1]"]


def test_a_warm_start_finds_an_option_by_its_digest(checkpoint):
    run(checkpoint, {"token": [KEY, OTHER, KEY + "0"]}, 3)
    space = {"token": [OTHER, "new", KEY]}
    earlier = translate(halve.load(checkpoint), parse_space(space), "maximize")
    assert [(e.trial_id, e.config["token"]) for e in earlier] == [(0, KEY), (1, OTHER)]
