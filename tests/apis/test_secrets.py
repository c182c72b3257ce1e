"""Secrets in errors, logs and metrics. Every key here is made up."""

import argparse
import base64
import contextvars
import errno
import functools
import gc
import logging
import os
import subprocess
import sys
import traceback
import weakref
from urllib.parse import quote

import httpx
import pytest

import halve
from halve._calls.objective import BoundObjective, Call
from halve._calls.reply import raised, returned
from halve._calls.running import RunningCall
from halve._calls.secrets import Secrets, redact
from halve._space.parser import parse_space
from halve._util.redaction import is_credential
from halve._views.failures import cause

KEY = "Zq81xWv3Kp0mN7tYb2Lc5Rd9"
HEX = "7c1e9b40d2a85f36e0b7c4a19d3f6e82"
WEAK = "hunter2"
UUID = "0b9d2c1e-7f43-4a6b-9c58-e1d2f3a4b5c6"
COMMIT = "5dba8e1f0c3a4b7d9e2f6a1b3c5d7e9f0a2b4c6d"


def reply_to(function, *arguments):
    try:
        function(*arguments)
    except BaseException as error:
        return raised(error)
    pytest.fail("it raised nothing")


def fail(text):
    raise RuntimeError(text)


def everything_in(reply):
    return reply.outcome.error + "".join(traceback.format_exception(reply.exception))


def assert_hidden(form, secret):
    text = redact(form.replace("§", secret))
    assert text == form.replace("§", "[redacted]")
    assert redact(text) == text


@pytest.mark.parametrize("secret", [KEY, HEX, WEAK, "p@ss!w0rd"])
@pytest.mark.parametrize(
    "form",
    [
        "host=db user=u password=§ dbname=runs",
        "Server=db;Uid=u;Pwd=§;Database=runs",
        "AccountName=x;AccountKey=§;EndpointSuffix=example.net",
        "postgresql://me:§@localhost:5432/runs",
        "redis://:§@localhost",
        "me:§@tcp(localhost)/runs",
        "train --token=§ --lr 0.1",
        "train --api-key § --lr 0.1",
        "Command '['train', '--db-password', '§', '--lr', '0.1']' failed",
        "Command '['mysql', '-u', 'root', '-p§']' failed",
        "curl -u me:§ localhost",
        "Authorization: Bearer §",
        "{'authorization': 'Basic §'}",
        "[(b'x-api-key', b'§')]",
        "X-Auth-Token: §",
        '{\\"api_key\\": \\"§\\"}',
        '{"clientSecret":"§","n":1}',
        "Client(api_key='§', timeout=3)",
        "    DB_PASS: str = '§'",
        '    os.environ["WANDB_API_KEY"] = "§"',
        '    key = os.getenv("VENDOR_TOKEN", "§")',
        "    get(url, auth=('me', '§'))",
        "api_keys=['§', '§']",
        "MYSQL_PWD=§ mysql",
        "PGPASSWORD=§ psql",
        "<password>§</password>",
        "password: §\nuser: me",
        "the password '§' is wrong",
    ],
)
def test_a_value_after_a_telling_name_is_hidden_however_short(form, secret):
    assert_hidden(form, secret)


@pytest.mark.parametrize("secret", [KEY, HEX])
@pytest.mark.parametrize(
    "form",
    [
        "Incorrect API key provided: §.",
        "invalid token §",
        "openaiKey=§",
        "GET /v1?alt=json&key=§",
        "/blob?sv=2024&sig=§&se=1",
        "next=https%3A%2F%2Fme%3A§%40localhost",
        "https://§@localhost/repo.git",
        "https://hooks.slack.com/services/§",
        "sent Bearer §, twice",
    ],
)
def test_a_random_value_needs_less_of_a_name(form, secret):
    assert_hidden(form, secret)


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("used §.", f"sk-ant-api03-{KEY}"),
        ("used §.", f"hf_{KEY}"),
        ("used §.", f"xoxb-12-{KEY}"),
        ("rejected § today", KEY + KEY[::-1]),
        ("bad file:\n§\nat line 1", f"-----BEGIN RSA PRIVATE KEY-----\n{KEY}\n-----END RSA PRIVATE KEY-----"),
        ("Cookie: §\nHost: localhost", "theme=dark; sid=abcdef"),
        ("sent Basic §", base64.b64encode(b"me:open sesame").decode()),
        ("password='§' user=me", "open sesame"),
        ("password=§ user=me", "swordfish"),
        ("password=§ user=me", "mysecretpassword"),
        ("Client(api_key='§')", "swordfish"),
        ("GET /v1?key=§&alt=json", "plain-words-only"),
        ("Authorization: Bearer §", "my_secret_key"),
        ("API key provided: §.", "abc-123-def"),
    ],
)
def test_other_shapes(form, secret):
    assert_hidden(form, secret)


@pytest.mark.parametrize(
    "text",
    [
        "Use task-specific-instructions-only, as sk-learn-random-forest does.",
        "The bearer of bad news. Bearer instruments are negotiable. Basic Arithmetic is not.",
        "Authorization: required for all staff. The secret: patience. Your password: anything.",
        "api_key=os.environ['OPENAI_API_KEY'], max_tokens=10000000, token='<|endoftext|>'",
        "Client(api_key=args.api_key, password=password, token=read_token(), key=len)",
        "See https://example.com:8080/a?page=12345678 or write to me@example.com",
        'curl -H "Authorization: Bearer YOUR_API_KEY"',
        f'  File "/runs/{HEX}/keys/auth.py", line 3, in forward_pass',
        f"KeyError: '{UUID}'",
        f"commit {COMMIT}, request_id={UUID}, id req_{KEY}, dataset_key={HEX}",
        f"{{'x-request-id': '{KEY}{KEY}'}}",
        "size mismatch for attention.key.weight: [768, 768] and (32, 512, 64)",
        "Unexpected key: encoder.layer.11.attention, columns ['user', 'password', 'created_at']",
        "mkdir -p out && docker run -u 1000:1000 -p 8080:80 Qwen2ForCausalLM",
        'password authentication failed for user "me"; api_key_file=/etc/keys/main',
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == text
    assert not is_credential("prompt", text)


@pytest.mark.parametrize(
    "unit",
    [
        "eyJ",
        "eyJ-",
        "://a:",
        "?key",
        "bearer ",
        "api_key='",
        "secret=a",
        "sk-",
        "key=",
        "mysql -",
        "\\",
        "aB1",
    ],
)
def test_long_repetitive_text_is_got_through(unit):
    assert KEY not in redact(f"{unit * 10_000}\nx-api-key: {KEY}")


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("VENDOR_API_KEYS", f"{KEY},{HEX}", HEX),
        ("VENDOR_KEYS", f'["{KEY}", "{HEX}"]', HEX),
        ("VENDOR_KEY", "correct-horse-battery", "correct-horse-battery"),
        ("VENDOR_KEY", UUID, UUID),
        ("SMTP_PASS", "swordfish", "swordfish"),
        ("DB_PASSWORD_PROD", WEAK, WEAK),
        ("DATABASE_URL", "postgres://me:p%40ss1@localhost/runs", "p@ss1"),
        ("MYSQL_PWD", "a b/c+d", quote("a b/c+d", safe="")),
    ],
)
def test_the_environment_makes_a_secret_known(monkeypatch, name, value, secret):
    monkeypatch.setenv(name, value)
    assert redact(f"refused {secret}.") == "refused [redacted]."
    assert returned({"score": 1, "note": [f"used {secret}"]}).outcome.metrics == {"note": ["used [redacted]"]}


def test_so_does_the_command_line(monkeypatch):
    monkeypatch.setattr(
        sys, "argv", ["tune.py", "--password", WEAK, f"--vendor-key={HEX}", "--model", "gpt-4o"]
    )
    assert redact(f"{WEAK} {HEX} gpt-4o") == "[redacted] [redacted] gpt-4o"


def test_a_known_secret_is_found_in_base64(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "open-sesame-1")
    for user in ("a", "ab", "abc"):
        assert "[redacted]" in redact(base64.b64encode(f"{user}:open-sesame-1".encode()).decode())


def test_the_working_directory_is_no_password(monkeypatch):
    monkeypatch.setenv("PWD", f"/runs/{HEX}")
    assert redact(f"no /runs/{HEX}/model") == f"no /runs/{HEX}/model"


def test_a_secret_that_only_the_frames_know():
    def from_a_local():
        api_key = "-".join(["open", "sesame", "now"])
        fail(f"{api_key} was refused")

    def from_an_attribute(options):
        fail(f"{options.db.password} was refused")

    options = argparse.Namespace(db=argparse.Namespace(password="-".join(["open", "sesame"])))
    settings = type("Settings", (), {"db": "runs", "PASSWORD": options.db.password})
    for reply in (
        reply_to(from_a_local),
        reply_to(from_an_attribute, options),
        reply_to(lambda: fail(f"{settings.PASSWORD} was refused")),
    ):
        assert str(reply.exception) == "[redacted] was refused"
        assert type(reply.exception) is RuntimeError
        assert "open-sesame" not in everything_in(reply)


def test_the_key_of_a_client_that_the_objective_names_is_known():
    with httpx.Client(headers={"Authorization": f"Bearer {WEAK}", "x-request-id": HEX}) as service:
        assert Secrets.of(lambda config: service, parse_space({"x": 1}), {}).certain == {WEAK}


def test_metrics_keep_what_only_looks_like_a_secret():
    metrics = {
        "model_key": UUID,
        "key": HEX,
        "token": KEY,
        "secret": "apple",
        "authorization": "granted",
        "headers": {"x-request-id": UUID, "x-idempotency-key": HEX},
        "answer": f'Set api_key="{KEY}" and password={WEAK}, as in sk-{KEY} or postgres://me:pw12@localhost',
        HEX: 1,
    }
    assert returned({"score": 1, **metrics}).outcome.metrics == metrics


@pytest.mark.parametrize(
    "form",
    [
        lambda key: {"Authorization": key, "Accept": "text/plain"},
        lambda key: {"api-key": [key]},
        lambda key: [("x-api-key", key), ("host", "localhost")],
        lambda key: [[b"x-goog-api-key", key.encode()]],
        lambda key: f"POST /v1\nAuthorization: Bearer {key}\nHost: localhost",
        lambda key: f"Headers({{'x-api-key': '{key}'}})",
    ],
)
def test_metrics_lose_authorization_headers(form):
    assert returned({"score": 1, "sent": form(HEX)}).outcome.metrics == {"sent": form("[redacted]")}


def test_numeric_metrics_need_no_environment(monkeypatch):
    metrics = {"validation/accuracy@10": 0.5, "usage": {"prompt_tokens": 3}, "curve": [1.0, 2.0]}
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", None)
        reply = returned({"score": 1, **metrics})
    assert reply.outcome.metrics == metrics


class Picky(Exception):
    def __init__(self, *, detail):
        super().__init__(f"picky about {detail}")
        self.detail = detail


@pytest.mark.parametrize(
    "make",
    [
        lambda text: ValueError(text, 3),
        lambda text: Picky(detail=text),
        lambda text: FileNotFoundError(errno.ENOENT, "missing", text),
        lambda text: subprocess.CalledProcessError(2, ["train", text]),
        lambda text: ExceptionGroup("several", [KeyError(text), OSError(ValueError(text))]),
        lambda text: SyntaxError("bad", ("a.py", 1, 1, text)),
    ],
)
@pytest.mark.parametrize("text", ["nothing much", f"token={KEY}"])
def test_the_cause_is_a_copy_and_the_error_is_as_it_was(make, text):
    try:
        raise make(text) from LookupError(text)
    except Exception as error:
        before = traceback.format_exception(error)
        reply = raised(error)
        assert traceback.format_exception(error) == before
        assert type(reply.exception) is type(error)
        assert str(reply.exception) == str(error).replace(KEY, "[redacted]")
    assert type(reply.exception.__cause__) is LookupError
    assert KEY not in everything_in(reply)


def test_an_error_that_prints_a_secret_of_its_own_gets_a_stand_in():
    class Talkative(Exception):
        def __str__(self):
            return f"token={KEY}"

    reply = raised(Talkative())
    assert type(reply.exception) is halve.HalveError
    assert KEY not in everything_in(reply)


def test_a_reply_keeps_no_model_alive():
    def misspelt(model):
        return model.wieghts

    def wrapped(model):
        try:
            fail("no memory")
        except RuntimeError as error:
            last = error  # a cycle, as in a retry loop
        raise OSError(last)

    def train(objective, models, config):
        objective(models.pop())

    gc.disable()
    try:
        for objective in (misspelt, wrapped):
            models = [set()]
            alive = weakref.ref(models[0])
            function = functools.partial(train, objective, models)
            bound = BoundObjective.of(function, parse_space({"x": 1}), halve.Plan.flat(1), 0)
            reply = contextvars.copy_context().run(RunningCall(bound, Call((0,), 1)).start)
            assert reply.exception is not None
            assert alive() is None
    finally:
        gc.enable()


def run_child(**options):
    lines = f"for i in range(5000): print('step', i, file=sys.stderr)\nprint('token={KEY}', file=sys.stderr)"
    subprocess.run(
        [sys.executable, "-"], input=options.pop("as_input")(f"import sys\n{lines}\n1/0"), **options
    )


@pytest.mark.parametrize(
    ("options", "stream"),
    [
        ({"capture_output": True, "as_input": str.encode}, "stderr"),
        ({"capture_output": True, "as_input": str, "text": True}, "stderr"),
        ({"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "as_input": str.encode}, "stdout"),
    ],
)
def test_a_failed_subprocess_shows_the_end_of_its_output(options, stream):
    text = reply_to(lambda: run_child(check=True, **options)).outcome.error
    assert text.endswith(f"{stream}> ZeroDivisionError: division by zero\n")
    assert f"{stream}> step 4999\n{stream}> token=[redacted]\n" in text
    assert "step 4900" not in text
    assert cause(text).startswith("subprocess.CalledProcessError: Command")


def test_it_does_from_anywhere_in_the_chain():
    expired = subprocess.TimeoutExpired("train", 3, stderr=b"1%\r2%\nout of \xff memory\n")

    def disowns():
        try:
            raise expired
        except subprocess.TimeoutExpired:
            raise RuntimeError("training failed") from None

    def groups():
        raise ExceptionGroup("several", [expired, RuntimeError("training failed")])

    for objective in (disowns, groups):
        text = reply_to(objective).outcome.error
        assert "stderr> 2%\n" in text
        assert "stderr> out of \ufffd memory\n" in text
        assert cause(text) == "RuntimeError: training failed"


def test_logs_and_reprs_show_no_key(caplog):
    caplog.set_level(logging.DEBUG, "halve")
    space = {"api_key": [KEY, HEX], "dsn": f"host=db password={WEAK}", "x": [1, 2]}
    result = halve.Sweep(lambda config: 1, space, halve.Plan.flat(4), direction="maximize").run_sync()
    shown = f"{result!r} {result._repr_html_()} {result.evaluations!r} {caplog.text}"
    assert "x=" in shown
    assert "[redacted option 1]" in caplog.text
    assert not any(secret in shown for secret in (KEY[:8], HEX[:8], WEAK))
    assert result.best.config["api_key"] in (KEY, HEX)
