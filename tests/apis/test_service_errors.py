"""What each client's errors call for. The heavy clients are tested only where they are installed."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from support import scripted_service as clients
from support.limiters import Refusal

import halve
from halve._calls.faults import Remedy, classify

RETRY = Remedy.RETRY
ABORT = Remedy.ABORT
COMPARE = Remedy.COMPARE
HTTP_CLIENTS = [
    *("anthropic", "azure", "botocore", "cohere", "genai", "httpx", "huggingface", "litellm"),
    *("litellm_anthropic", "litellm_gemini", "mistral", "ollama", "openai", "requests", "urllib"),
]


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """Clients would otherwise look for real credentials, proxies, instance metadata and price lists."""
    for name in list(os.environ):
        if name.upper().startswith(("AWS_", "ANTHROPIC_", "OPENAI_", "GOOGLE_", "GEMINI_", "HF_")):
            monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    for name in ("AWS_EC2_METADATA_DISABLED", "HF_HUB_DISABLE_TELEMETRY"):
        monkeypatch.setenv(name, "true")
    for name in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS"):
        monkeypatch.setenv(f"LITELLM_LOCAL_{name}", "true")
    monkeypatch.setenv("LITELLM_MODE", "PRODUCTION")
    monkeypatch.setenv("GRPC_ENABLE_FORK_SUPPORT", "false")
    monkeypatch.setenv("no_proxy", "*")
    resolve = socket.getaddrinfo
    others = []

    def resolve_loopback(host, *args, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            others.append(host)
            raise RuntimeError(f"{host} is not loopback")
        return resolve(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)
    yield
    assert not others


@pytest.fixture
def service():
    service = clients.Service()
    yield service
    service.close()


def fault_of(function, *args, **options):
    with pytest.raises(Exception) as caught:
        function(*args, **options)
    return classify(caught.value)


def met_by(client, service, **options):
    return fault_of(getattr(clients, f"call_{client}"), service.url, **options)


def remedy_of(fault):
    return fault and fault.remedy


def said(message, code=None, **more):
    return {"error": {"message": message, "code": code, **more}}


def google_said(code, status, message, *details):
    typed = [{"@type": f"type.googleapis.com/google.rpc.{kind}", **fields} for kind, fields in details]
    return said(message, code, status=status, details=typed)


def google_quota(quota_id):
    return google_said(
        429,
        "RESOURCE_EXHAUSTED",
        "You exceeded your current quota, please check your plan and billing details.",
        ("QuotaFailure", {"violations": [{"quotaId": quota_id}]}),
        ("RetryInfo", {"retryDelay": "12.5s"}),
    )


@pytest.mark.parametrize("client", HTTP_CLIENTS)
def test_every_client_gives_the_same_answers(service, client):
    def answer(status, message, headers=None):
        body = {"message": message} if client == "botocore" else said(message)
        service.refuse(status, body, headers)
        return met_by(client, service)

    wait = None if client == "ollama" else 7  # its errors have no headers
    assert answer(429, "Slow down", {"Retry-After": "7"})[1:] == (RETRY, 429, wait, False)
    assert answer(503, "Busy")[1:] == (RETRY, 503, None, False)
    assert answer(400, "The prompt is too long") is None
    assert answer(403, "The input was flagged").remedy is COMPARE
    assert answer(401, "No").remedy is ABORT
    assert answer(400, "The API key has expired").remedy is ABORT
    used_up = answer(429, "You have reached your monthly limit")
    assert used_up.remedy is ABORT
    assert "monthly limit" in used_up.reason


@pytest.mark.parametrize("client", HTTP_CLIENTS)
def test_a_request_is_billed_once_it_has_arrived(service, client):
    service.hang()
    timed_out = met_by(client, service, timeout=0.1)
    service.break_off()
    broken = met_by(client, service, stream=client != "botocore")  # its event stream just ends
    service.close()
    refused = met_by(client, service)
    assert [fault.remedy for fault in (timed_out, broken, refused)] == [RETRY] * 3
    assert [fault.is_billed for fault in (timed_out, broken, refused)] == [True, True, False]


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, said("Incorrect API key provided: du***my.")),
        (400, said("API key not valid. Please pass a valid API key.")),
        (400, said("Your credit balance is too low to access the API.")),
        (400, said("You have reached your specified workspace API usage limits.")),
        (400, said("This organization has been disabled.")),
        (400, said("See the console.", details={"error_code": "organization_on_hold"})),
        (400, said("Budget has been exceeded! Current cost: 11, Max budget: 10")),
        (400, said("Billing hard limit has been reached", "billing_hard_limit_reached")),
        (403, said("Your API key was reported as leaked. Please use another API key.")),
        (403, said("Key limit exceeded (total limit).")),
        (403, said("Your team has either used all available credits or reached its spending limit.")),
        (403, said("Out of call volume quota. Quota will be replenished in 06:10:00.")),
        (403, said("The API key 'du-12' has been revoked")),
        (403, said("Consumer 'projects/12' has been suspended.")),
        (403, said("The security token included in the request is invalid.")),
        (403, said("Your free trial has ended.")),
        (403, said("The last payment failed.")),
        (403, {"detail": "Not authenticated"}),
        (403, {"detail": "Invalid or expired token"}),
        (403, "Access denied due to invalid subscription key."),
        (429, said("See the console.", "project_spend_limit_exceeded")),
        (429, said("See the console.", "credit_balance_exhausted")),
        (429, said("Your account is not active, please check your billing details.")),
        (429, said("You exceeded your current quota, please check your plan and billing details.")),
        (429, said("Rate limit reached on requests per day (RPD): Limit 200. Please try again in 7m12s.")),
        (429, said("Rate limit exceeded: free-models-per-day")),
        (429, {"message": "You are using a Trial key, which is limited to 1000 API calls / month."}),
        (500, said("Upstream error: Insufficient Balance")),
    ],
)
def test_a_dead_key_or_account_aborts_under_any_status(service, status, body):
    service.refuse(status, body, {"x-should-retry": "true"})
    assert met_by("urllib", service).remedy is ABORT


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (429, said("Rate limit reached on requests per min. Add a payment method at example.com/billing.")),
        (429, said("This would exceed your rate limit of 9 tokens per minute. Reduce the prompt length.")),
        (429, said("Quota exceeded for online_prediction_requests.", status="RESOURCE_EXHAUSTED")),
        (429, said("You have exceeded the token quota of your tier. Please retry after 6 seconds.")),
        (429, {"message": "You are using a Trial key, which is limited to 40 API calls / minute."}),
        (429, said("Token quota exceeded, resets in 30 seconds")),
        (403, {"message": "API rate limit exceeded for this user."}),
        (403, said("Slow down", errors=[{"domain": "usageLimits", "reason": "userRateLimitExceeded"}])),
        (403, said("Quota exceeded for the limit 'Queries per minute'.")),
    ],
)
def test_throttling_is_a_429_under_any_status(service, status, body):
    service.refuse(status, body)
    assert met_by("urllib", service)[1:3] == (RETRY, 429)


@pytest.mark.parametrize(
    ("status", "body", "remedy"),
    [
        (400, said("Invalid token in logit_bias. Invalid key: 'x'."), None),
        (400, said("The thinking budget exceeded max_tokens"), None),
        (400, said("The learning rate exceeded its maximum"), None),
        (400, said("Bad JSON", failed_generation="The card has insufficient funds"), None),
        (400, said("[{'type': 'missing', 'input': 'Why is my API key invalid?'}]"), None),
        (422, {"detail": [{"type": "too_long", "input": "My daily limit was exceeded"}]}, None),
        (404, said("The model does not exist or you do not have access to it."), None),
        (403, said("Flagged", metadata={"flagged_input": "My account is suspended"}), COMPARE),
        (403, said("Project p does not have access to model m", "model_not_found"), COMPARE),
        (403, said("This model is disabled for this API key"), COMPARE),
        (403, said("For this project the model is disabled"), COMPARE),
        (403, said("In organization o this request was blocked by moderation"), COMPARE),
        (409, said("The file already exists"), COMPARE),
        (409, said("Another request holds the lock"), RETRY),
        (500, {"error": "model requires more system memory (40 GiB) than is available"}, COMPARE),
        (501, {}, COMPARE),
        (503, said("The billing service is unavailable"), RETRY),
        (502, "<html>Bad gateway</html>", RETRY),
        pytest.param(502, "[" * 100_000, RETRY, id="deep"),
    ],
)
def test_other_refusals_blame_no_account(service, status, body, remedy):
    service.refuse(status, body)
    assert remedy_of(met_by("urllib", service)) is remedy


def test_a_request_that_can_never_fit_does_not_slow_the_sweep(service):
    service.refuse(429, said("Request too large for m on tokens per min (TPM)", "rate_limit_exceeded"))
    fault = met_by("openai", service)
    assert fault[1:3] == (COMPARE, 413)
    assert fault.reason.startswith("HTTP 429")


@pytest.mark.parametrize(
    ("status", "header", "remedy"), [(400, "true", RETRY), (500, "false", COMPARE), (400, "false", None)]
)
def test_the_service_may_say_whether_to_retry(service, status, header, remedy):
    service.refuse(status, headers={"x-should-retry": header})
    assert remedy_of(met_by("anthropic", service)) is remedy


@pytest.mark.parametrize(
    ("headers", "message", "wait"),
    [
        ({"Retry-After": "0"}, "Try again in 5s", 0),
        ({"x-ms-retry-after-ms": "1500"}, "", 1.5),
        ({"x-amz-retry-after": "250"}, "", 0.25),
        ({"RateLimit": '"api";r=0;t=55'}, "", 55),
        ({"RateLimit": '"api";r=9;t=55'}, "", None),
        ({"Retry-After": "inf"}, "Please try again in 1m30.5s.", 90.5),
        ({}, "Please try again in 20ms.", 0.02),
        ({}, "Please retry after 6 seconds.", 6),
        ({}, "Try again in 3 steps", None),
        *(
            ({"Retry-After": date, "Date": "Sun, 06 Nov 1994 08:49:07 GMT"}, "", 30)
            for date in (
                "Sun, 06 Nov 1994 08:49:37 GMT",
                "Sunday, 06-Nov-94 08:49:37 GMT",
                "Sun Nov  6 08:49:37 1994",
            )
        ),
    ],
)
def test_wait_hints(service, headers, message, wait):
    service.refuse(429, said(message), headers)
    assert met_by("urllib", service).retry_after == wait


@pytest.mark.parametrize("client", ["genai", "api_core", "litellm_gemini", "openai"])
def test_googles_details(service, client):
    service.refuse(429, google_quota("GenerateRequestsPerMinutePerProjectPerModel"))
    assert met_by(client, service)[1:] == (RETRY, 429, 12.5, False)
    service.refuse(429, google_quota("GenerateRequestsPerDayPerProjectPerModel"))
    assert met_by(client, service).remedy is ABORT
    for reason in ("API_KEY_INVALID", "BILLING_DISABLED", "CONSUMER_SUSPENDED", "API_KEY_SERVICE_BLOCKED"):
        service.refuse(403, google_said(403, "PERMISSION_DENIED", "No", ("ErrorInfo", {"reason": reason})))
        assert met_by(client, service).remedy is ABORT


@pytest.mark.parametrize(
    ("status", "code", "message", "expected"),
    [
        (400, "ThrottlingException", "Rate exceeded", (RETRY, 429)),
        (429, "ThrottlingException", "Denied due to exceeding the account quotas", (RETRY, 429)),
        (429, "ThrottlingException", "Too many tokens per day, please wait", (ABORT, 429)),
        (503, "SlowDown", "", (RETRY, 429)),
        (400, "RequestTimeout", "", (RETRY, 408)),
        (400, "ServiceQuotaExceededException", "", (ABORT, 400)),
        (400, "ExpiredTokenException", "", (ABORT, 401)),
        (403, "UnrecognizedClientException", "", (ABORT, 401)),
        (403, "InvalidAccessKeyId", "", (ABORT, 403)),
        (403, "AccessDeniedException", "Denied due to INVALID_PAYMENT_INSTRUMENT", (ABORT, 403)),
        (403, "AccessDeniedException", "You don't have access to the model", (COMPARE, 403)),
        (424, "ModelErrorException", "", None),
    ],
)
def test_aws_codes(service, status, code, message, expected):
    service.refuse(status, {"message": message}, {"x-amzn-errortype": code})
    fault = met_by("botocore", service)
    assert (fault and fault[1:3]) == expected


def test_an_aws_code_is_read_without_botocore(service):
    service.refuse(400, {"message": "No"}, {"x-amzn-errortype": "ThrottlingException:http://example.com/"})
    assert met_by("requests", service)[1:3] == (RETRY, 429)


def test_what_botocore_takes_for_throttling_is_a_429():
    from botocore.exceptions import ClientError
    from botocore.retries.standard import ThrottledRetryableChecker

    for code in ThrottledRetryableChecker._THROTTLED_ERROR_CODES:
        error = ClientError({"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": 400}}, "Call")
        assert classify(error)[1:3] == (RETRY, 429), code


@pytest.mark.parametrize(
    ("client", "error", "expected"),
    [
        ("openai", {"type": "server_error"}, (RETRY, 500, None, True)),
        ("openai", {"code": 502}, (RETRY, 502, None, True)),
        ("openai", {"code": "rate_limit_exceeded", "message": "Try again in 2s"}, (RETRY, 429, 2, True)),
        ("openai", {"code": "insufficient_quota"}, (ABORT, None, None, True)),
        ("openai", {"type": "invalid_request_error"}, None),
        ("openai", {"type": "unheard_of"}, None),
        ("anthropic", {"type": "overloaded_error"}, (RETRY, 529, None, True)),
        ("anthropic", {"type": "timeout_error"}, (RETRY, 504, None, True)),
        ("anthropic", {"type": "billing_error"}, (ABORT, 402, None, True)),
        ("anthropic", {"type": "authentication_error"}, (ABORT, 401, None, True)),
        ("genai", {"code": 503, "status": "UNAVAILABLE"}, (RETRY, 503, None, True)),
        ("litellm", {"type": "server_error", "message": "Oops"}, (RETRY, 500, None, True)),
    ],
)
def test_an_error_in_the_middle_of_a_stream(service, client, error, expected):
    service.stream({"error": error}, "error" if client == "anthropic" else None)
    fault = met_by(client, service, stream=True)
    assert (fault and fault[1:]) == expected


@pytest.mark.parametrize("client", ["litellm", "litellm_anthropic"])
def test_a_used_up_quota_in_a_stream_that_litellm_rewraps(service, client):
    error = {"type": "billing_error", "message": "Your credit balance is too low"}
    service.stream({"type": "error", "error": error}, "error")
    assert met_by(client, service, stream=True).remedy is ABORT


def test_an_overloaded_text_generation_server(service):
    service.stream({"error": "Model is overloaded", "error_type": "overloaded"})
    assert met_by("huggingface", service, stream=True)[1:] == (RETRY, 529, None, True)


@pytest.mark.parametrize(
    ("kind", "status"),
    [("throttlingException", 429), ("modelStreamErrorException", 500), ("validationException", None)],
)
def test_an_error_in_an_aws_event_stream(service, kind, status):
    service.stream_aws_exception(kind)
    fault = met_by("botocore", service, stream=True)
    assert (fault and fault[1:]) == (status and (RETRY, status, None, True))


def test_litellms_own_errors():
    litellm = pytest.importorskip("litellm")
    call = {"model": "m", "llm_provider": "openai"}
    assert classify(litellm.BudgetExceededError(2, 1)).remedy is ABORT
    assert classify(litellm.exceptions.RequestOverDeploymentTpmError("No", **call)).remedy is COMPARE
    assert classify(litellm.JSONSchemaValidationError(raw_response="no credit", schema="{}", **call)) is None


def test_retries_that_requests_has_used_up(service):
    import requests

    service.refuse(429)
    retry = requests.adapters.Retry(total=0, status_forcelist=[429], allowed_methods=None)
    with requests.Session() as session:
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
        assert fault_of(session.post, service.url)[1:3] == (RETRY, 429)


def test_a_missing_key_aborts(service, monkeypatch, tmp_path):
    import anthropic
    import openai
    from azure.core.exceptions import ClientAuthenticationError
    from google import genai
    from google.auth.exceptions import DefaultCredentialsError, RefreshError

    monkeypatch.setenv("HOME", str(tmp_path))
    messages = anthropic.Anthropic(base_url=service.url).messages
    faults = [
        fault_of(openai.OpenAI, base_url=service.url),
        fault_of(messages.create, model="m", max_tokens=9, messages=clients.MESSAGES),
        fault_of(genai.Client, vertexai=False, http_options={"base_url": service.url}),
        met_by("botocore", service, key=None),
        fault_of(lambda: os.environ["OPENAI_API_KEY"]),
        classify(RuntimeError("The VENDOR_API_KEY environment variable is not set")),
        *(
            classify(kind("No"))
            for kind in (ClientAuthenticationError, DefaultCredentialsError, RefreshError)
        ),
    ]
    assert [remedy_of(fault) for fault in faults] == [ABORT] * len(faults)
    assert classify(RefreshError("Later", retryable=True)).remedy is RETRY


@pytest.fixture(params=["grpc", "grpc.aio", "api_core"])
def rpc(request):
    """Gives the fault of a call that the server ends with this code, message and trailers."""
    import asyncio

    import grpc
    from google.api_core.grpc_helpers import wrap_errors

    endings = []

    def handle(message, context):
        code, details, trailers = endings.pop()
        context.set_trailing_metadata(trailers)
        context.abort(grpc.StatusCode[code], details)

    async def call_with_asyncio():
        async with grpc.aio.insecure_channel(target, options) as channel:
            await channel.unary_unary("/service/method")(b"")

    def fault(code, details="No", trailers=()):
        endings.append((code, details, trailers))
        if request.param == "grpc.aio":
            return fault_of(asyncio.run, call_with_asyncio())
        with grpc.insecure_channel(target, options) as channel:
            method = channel.unary_unary("/service/method")
            return fault_of(wrap_errors(method) if request.param == "api_core" else method, b"")

    methods = {"method": grpc.unary_unary_rpc_method_handler(handle)}
    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool, [grpc.method_handlers_generic_handler("service", methods)])
        target = f"ipv4:127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        options = [("grpc.enable_http_proxy", 0)]
        server.start()
        yield fault
        server.stop(0).wait()


def test_grpc_codes(rpc):
    assert rpc("UNAVAILABLE")[1:] == (RETRY, 503, None, False)
    assert rpc("DEADLINE_EXCEEDED")[1:] == (RETRY, 504, None, True)
    assert rpc("RESOURCE_EXHAUSTED", "Quota exceeded")[1:] == (RETRY, 429, None, False)
    assert rpc("RESOURCE_EXHAUSTED", "Received message larger than max (9 vs. 4)").remedy is COMPARE
    assert rpc("INVALID_ARGUMENT", "API key expired").remedy is ABORT
    remedies = {"ABORTED": RETRY, "INTERNAL": RETRY, "UNAUTHENTICATED": ABORT, "PERMISSION_DENIED": COMPARE}
    remedies |= {"UNIMPLEMENTED": COMPARE, "INVALID_ARGUMENT": None, "ALREADY_EXISTS": None}
    assert {code: remedy_of(rpc(code)) for code in remedies} == remedies


def test_grpc_trailers(rpc):
    from google.api_core.exceptions import ResourceExhausted
    from google.rpc import error_details_pb2, status_pb2

    def exhausted(detail):
        status = status_pb2.Status(code=8, message="No")
        status.details.add().Pack(detail)
        return rpc("RESOURCE_EXHAUSTED", trailers=[("grpc-status-details-bin", status.SerializeToString())])

    assert rpc("UNAVAILABLE", trailers=[("grpc-retry-pushback-ms", "2500")]).retry_after == 2.5
    assert rpc("UNAVAILABLE", trailers=[("grpc-retry-pushback-ms", "-1")]).remedy is COMPARE
    for wait in (0.5, 10, 300.25):
        info = error_details_pb2.RetryInfo(retry_delay=timedelta(seconds=wait))
        assert exhausted(info)[1:4] == (RETRY, 429, wait)
        assert classify(ResourceExhausted("No", details=[info])).retry_after == wait
    for period, remedy in (("Minute", RETRY), ("Day", ABORT)):
        quota = error_details_pb2.QuotaFailure(violations=[{"quota_id": f"RequestsPer{period}PerProject"}])
        assert exhausted(quota).remedy is remedy


def error_with(cause=None, **attributes):
    error = RuntimeError("trouble")
    error.__cause__ = cause
    vars(error).update(attributes)
    return error


class Unreadable(Exception):
    def __getattr__(self, name):
        raise RuntimeError(name)

    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    "error",
    [
        TimeoutError(),
        BrokenPipeError(),
        FileNotFoundError(2, "missing"),
        KeyError("api_key"),
        ValueError("can't read the answer: Your API key is missing"),
        RuntimeError("RESOURCE_EXHAUSTED: out of memory"),
        Refusal(400),
        error_with(status=503),
        error_with(code=429),
        error_with(cause=Refusal(503), status_code=422),
        ExceptionGroup("", [ValueError()]),
    ],
)
def test_ordinary_failures(error):
    assert classify(error) is None


def test_odd_errors_are_got_through():
    circle = error_with()
    circle.__cause__ = error_with(cause=circle)
    assert classify(circle) is None
    assert classify(Unreadable()) is None
    assert classify(error_with(status_code=503, headers=3, body=[[None]], response=object())).remedy is RETRY


def retry_from(cause, **options):
    error = halve.Retry(**options)
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (ConnectionResetError(), (RETRY, None, None, False)),
        (error_with(cause=Refusal(429, 3)), (RETRY, 429, 3, False)),
        (error_with(cause=Refusal(429), response=1, body="a wrapper"), (RETRY, 429, None, False)),
        (ExceptionGroup("", [ValueError(), ExceptionGroup("", [Refusal(502)])]), (RETRY, 502, None, False)),
        (ExceptionGroup("", [Refusal(429), Refusal(401)]), (ABORT, 401, None, False)),
        (ExceptionGroup("", [Refusal(429), halve.Retry()]), (RETRY, 429, None, True)),
        (halve.Retry(after=timedelta(minutes=1)), (RETRY, None, 60, True)),
        (halve.Retry(after=float("nan")), (RETRY, None, None, True)),
        (retry_from(ValueError()), (RETRY, None, None, True)),
        (retry_from(Refusal(429, 3)), (RETRY, 429, 3, False)),
        (retry_from(Refusal(403), after=5), (RETRY, 403, 5, False)),
        (retry_from(Refusal(401)), (RETRY, 401, None, False)),
        (retry_from(Refusal(402)), (ABORT, 402, None, False)),
    ],
)
def test_wrapped_and_grouped_faults(error, expected):
    assert classify(error)[1:] == expected


def test_tenacity(service):
    import tenacity

    service.refuse(429, headers={"Retry-After": "4"})
    retrying = tenacity.Retrying(stop=tenacity.stop_after_attempt(2))
    assert fault_of(retrying, clients.call_httpx, service.url)[1:4] == (RETRY, 429, 4)


def test_a_context_counts_unless_it_is_suppressed():
    def give_up():
        raise RuntimeError("the call failed")

    def objective(disowns):
        try:
            raise Refusal(503)
        except Refusal:
            if disowns:
                raise RuntimeError("this config is too much for the service") from None
            give_up()

    assert fault_of(objective, disowns=False).status == 503
    assert fault_of(objective, disowns=True) is None


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_an_error_that_the_sweeps_caller_is_handling_does_not_count(backend):
    import anyio

    async def objective(config):
        return 1 / config["x"]

    options = {"direction": "maximize", "sampler": halve.samplers.Grid(), "progress": False}
    sweep = halve.Sweep(objective, {"x": [0, 1, 2]}, halve.Plan.flat(3), **options)
    try:
        raise Refusal(401)
    except Refusal:
        result = anyio.run(sweep.run, backend=backend)
    assert result.best.config == {"x": 1}
