"""Suspect values in a space that has a checkpoint. Every key here is made up."""

import json

import pytest

import halve
from halve import Branch, CheckpointError, Choice, Plan, Sweep
from halve._model.goal import Goal
from halve._model.warm_start import translate
from halve._space.parser import parse_space
from halve._space.secret_options import MAX_ROUNDS, labelled_prose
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
    earlier = translate(halve.load(checkpoint), parse_space(space), Goal("maximize"))
    assert [(e.trial_id, e.config["token"]) for e in earlier] == [(0, KEY), (1, OTHER)]


@pytest.mark.parametrize(
    "text",
    [
        "You are a careful assistant.\n\tList the key points of {example1}, in 50 tokens or fewer.",
        "Answer pass or fail:",
        "Réponds à la question suivante.",
        "次の質問に日本語で答えてください。",
    ],
)
def test_prose_behind_a_label_is_stored(checkpoint, text):
    live = run(checkpoint, {"prompt": Choice({"none": None, "long": text})}, 2)
    loaded = halve.load(checkpoint)
    assert stored(checkpoint)[0]["texts"] == [None, text]
    assert labelled_prose(loaded.space) == labelled_prose(live.space) == {(0, 1): text}
    assert loaded.evaluations[1].config == {"prompt": "long"}


@pytest.mark.parametrize(
    "text",
    [
        KEY,
        "swordfish",
        "correct horse battery staple",
        "abcd efgh ijkl mnop",
        "host=db user=me sslmode=require.",
        f"Call the service with {KEY}.",
        f"Call the service with {{{KEY}}}.",
        f"Call the service as tenant {UUID}.",
        "Call the service with qZxWvKpRtYbNmLsD.",
        "Log in as admin with hunter2.",
        "The code for the door is 48151623.",
        "The password is swordfish.",
        "Use the API key swordfish for this.",
        "For this service the token is swordfish.",
        "Fetch the rows from postgres://me:abc@db/x.",
        "Log in with marlinspike, and answer.",
        "Log in with tunafish, and answer.",
        ("This is in a tuple.",),
    ],
)
def test_nothing_doubtful_behind_a_label_is_stored(checkpoint, monkeypatch, text):
    monkeypatch.setenv("DB_PASSWORD", "marlinspike")
    live = run(checkpoint, {"prompt": Choice({"a": text}), "db_pass": Choice({"main": "tunafish"})})
    assert not any("texts" in entry for entry in stored(checkpoint))
    assert labelled_prose(live.space) == {}


@pytest.mark.parametrize(("name", "label"), [("passphrase", "main"), ("login", "password")])
def test_prose_under_a_telling_name_or_label_is_not_stored(checkpoint, name, label):
    run(checkpoint, {name: Choice({label: "My horse likes staples."})})
    assert "horse" not in checkpoint.read_text()


@pytest.mark.parametrize("texts", [None, ["One too many.", "One too many."]])
def test_a_header_may_lack_the_prose_but_not_misplace_it(checkpoint, texts):
    space = {"prompt": Choice({"a": "Think it through first."})}
    first = run(checkpoint, space)
    line, _, rest = checkpoint.read_text().partition("\n")
    header = json.loads(line)
    del header["space"][0]["texts"]
    header["space"][0] |= {"texts": texts} if texts else {}
    checkpoint.write_text(json.dumps(header, separators=(",", ":")) + "\n" + rest)
    if texts:
        with pytest.raises(CheckpointError):
            halve.load(checkpoint)
    else:
        assert labelled_prose(halve.load(checkpoint).space) == {}
        assert run(checkpoint, space) == first
