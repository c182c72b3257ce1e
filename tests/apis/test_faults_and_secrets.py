import traceback
import weakref
from datetime import timedelta
from types import SimpleNamespace

import pytest
from support.limiters import Refusal

import halve
from halve._calls.faults import Remedy, classify
from halve._calls.reply import raised, returned
from halve._calls.secrets import redact
from halve._values.secrets import is_credential

SECRET = "Zq81xWv3Kp0mN7tYb2Lc5Rd9"


def error_with(cause=None, context=None, **attributes):
    error = RuntimeError("trouble")
    error.__cause__, error.__context__ = cause, context
    vars(error).update(attributes)
    return error


@pytest.mark.parametrize(
    "error",
    [
        TimeoutError(),
        BrokenPipeError(),
        FileNotFoundError(2, "missing"),
        Refusal(400),
        error_with(status=503),
        error_with(code=429),
        error_with(context=Refusal(429)),
        error_with(cause=Refusal(503), status_code=422),
        ExceptionGroup("", [ValueError()]),
    ],
)
def test_failures_of_the_config(error):
    assert classify(error) is None


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (ConnectionResetError(), (True, None, None)),
        (error_with(cause=Refusal(429, 3)), (True, 429, 3)),
        (ExceptionGroup("", [ExceptionGroup("", [Refusal(502)])]), (True, 502, None)),
        (ExceptionGroup("", [Refusal(429), Refusal(401)]), (False, 401, None)),
        (
            error_with(request=1, status_code=200, body={"error": {"type": "overloaded_error"}}),
            (True, 529, None),
        ),
        (error_with(status_code=400, response=SimpleNamespace(text="API_KEY_INVALID")), (False, 400, None)),
        (halve.Retry(after=timedelta(minutes=1)), (True, None, 60)),
        (halve.Retry(after=float("nan")), (True, None, None)),
    ],
)
def test_faults_of_the_service(error, expected):
    fault = classify(error)
    assert (fault.remedy is Remedy.RETRY, fault.status, fault.retry_after) == expected


@pytest.mark.parametrize(("handler", "status"), [("wraps", 503), ("disowns", None), ("has a bug", None)])
def test_an_outage_is_seen_through_an_error_raised_in_its_handler(handler, status):
    def objective():
        try:
            raise Refusal(503)
        except Refusal as error:
            if handler == "wraps":
                raise RuntimeError(f"the call failed: {error}")  # noqa: B904
            if handler == "disowns":
                raise RuntimeError("this config is too much for the service") from None
            return error.no_such_attribute

    with pytest.raises((RuntimeError, AttributeError)) as caught:
        objective()
    assert getattr(raised(caught.value).fault, "status", None) == status


def test_a_fallback_that_fails_is_no_outage():
    def train_locally():
        raise ValueError("a bad config")

    with pytest.raises(ValueError, match="a bad config") as caught:
        try:
            raise ConnectionRefusedError
        except ConnectionError:
            train_locally()
    assert classify(caught.value) is None


@pytest.mark.parametrize(
    "date", ["Sun, 06 Nov 1994 08:49:37 GMT", "Sunday, 06-Nov-94 08:49:37 GMT", "Sun Nov  6 08:49:37 1994"]
)
def test_a_date_is_counted_from_the_servers_clock(date):
    headers = {"RETRY-AFTER": date, "Date": "Sun, 06 Nov 1994 08:49:07 GMT"}
    assert classify(error_with(status=503, headers=headers)).retry_after == 30


@pytest.mark.parametrize(
    "form",
    [
        "sk-ant-api03-{}",
        "hf_{}",
        "Authorization: Bearer {}",
        "{{'authorization': 'Basic {}'}}",
        "[(b'x-api-key', b'{}')]",
        "x-api-key: {}",
        '{{\\"api_key\\": \\"{}\\"}}',
        "Client(api_key='{}')",
        "Incorrect API key provided: {}.",
        "https://me:{}@localhost/v1",
        "GET /v1?alt=json&key={}",
    ],
)
def test_secrets_in_text(form):
    text = redact(form.format(SECRET))
    assert "[redacted]" in text
    assert SECRET[:8] not in text
    assert SECRET[-8:] not in text
    assert redact(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "Use task-specific-instructions-only, as sk-learn-random-forest does.",
        "The bearer of bad news. Bearer instruments are negotiable.",
        "Authorization: required for all staff. The secret: patience. Your password: anything.",
        "api_key=os.environ['OPENAI_API_KEY'], max_tokens=10000000, token='<|endoftext|>'",
        "See https://example.com:8080/a?page=12345678 or write to me@example.com",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == text
    assert not is_credential("prompt", text)


@pytest.mark.parametrize("unit", ["eyJ", "eyJ-", "://a:", "?key", "bearer ", "api_key='", "secret=a", "sk-"])
def test_long_repetitive_text_is_got_through(unit):
    assert redact(f"{unit * 50_000} x-api-key: {SECRET}").endswith("[redacted]")


def test_metrics_lose_secrets_by_name_and_from_the_environment(monkeypatch):
    monkeypatch.setenv("VENDOR_KEY", "correct-horse-battery")
    metrics = {"note": ["used correct-horse-battery"], "headers": {"api-key": "abc-def-1"}, "key": "name"}
    assert returned({"score": 1, **metrics}).outcome.metrics == {
        "note": ["used [redacted]"],
        "headers": {"api-key": "[redacted]"},
        "key": "name",
    }


def test_an_error_loses_the_key_and_lets_go_of_its_locals():
    def objective(model):
        api_key = "-".join(["open", "sesame", "now"])
        raise ValueError(f"{api_key} was refused")

    models = [set()]
    alive = weakref.ref(models[0])
    try:
        objective(models.pop())
    except ValueError as error:
        reply = raised(error)
    assert type(reply.exception) is ValueError
    assert "open-sesame" not in reply.outcome.error + "".join(traceback.format_exception(reply.exception))
    assert alive() is None


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("api_key", "abc-123-def", True),
        ("token", SECRET, True),
        ("headers", {"Authorization": "Bearer abcdef"}, True),
        ("url", "https://me:pw@localhost", True),
        ("api_key", "OPENAI_API_KEY", False),
        ("eos_token", "<|endoftext|>", False),
        ("key", "encoder.layer.11.attention", False),
        ("revision", "5dba8e1f0c3a4b7d9e2f6a1b3c5d7e9f0a2b4c6d", False),
        ("tokenizer", "meta-llama/Llama-3.1-8B-Instruct", False),
    ],
)
def test_a_checkpoint_refuses_only_secrets(name, value, expected):
    assert is_credential(name, value) == expected


def test_a_key_behind_a_label_stays_out_of_errors(checkpoint):
    def objective(config):
        raise ValueError(f"{config['key']} was refused")

    space, plan = {"key": halve.Choice({"main": SECRET})}, halve.Plan.flat(1)
    with pytest.raises(halve.SweepAborted, match=r"\[redacted\] was refused"):
        halve.Sweep(objective, space, plan, direction="maximize", checkpoint=checkpoint).run_sync()
    assert SECRET not in checkpoint.read_text()


@pytest.mark.parametrize("options", [[SECRET], [SECRET, SECRET + "x"]])
def test_reprs_show_no_key(options):
    space, plan = {"api_key": options, "x": [1, 2]}, halve.Plan.flat(2)
    result = halve.Sweep(lambda config: 1, space, plan, direction="maximize").run_sync()
    shown = f"{result!r} {result._repr_html_()} {result.evaluations!r}"
    assert "x=" in shown
    assert SECRET[:8] not in shown
    assert result.best.config["api_key"] in options
