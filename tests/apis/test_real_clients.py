import email.utils
import logging
import subprocess
import sys
import time
import traceback
import urllib.request
from pathlib import Path

import pytest
import requests
from support.api_server import CLIENTS, KEY, Api, scorer
from support.history import history
from support.limiters import Bucket
from support.prompts import CALLS, faultless, sweep

import halve
from halve._calls.faults import Remedy, classify

TESTS = Path(__file__).parents[1]
RETRY = Remedy.RETRY
ABORT = Remedy.ABORT


@pytest.fixture(params=CLIENTS)
def library(request, anyio_backend):
    if (request.param, anyio_backend) == ("aiohttp", "trio"):
        pytest.skip("aiohttp runs only on asyncio")
    return request.param


async def fault_of(score_one):
    with pytest.raises(Exception) as caught:
        await score_one({"prompt": 0}, 0)
    return classify(caught.value)


async def test_faults_change_nothing_and_each_call_is_billed_once(library):
    with Api(Bucket(300, 5), strays=0.05) as api:
        api.script = ["drop", (429, {}, "rate_limit_error"), (408, {}, "timeout")]
        async with scorer(library, api.url) as score_one, sweep(score_one).events() as events:
            retries = [event async for event in events if isinstance(event, halve.events.Retrying)]
    assert events.result.evaluations == (await sweep(faultless).run()).evaluations
    assert list(api.bill.values()) == [1] * CALLS
    assert events.result.cost == CALLS
    assert {retry.status for retry in retries} == {None, 408, 429, 503}
    assert len(retries) == api.statuses.total() - CALLS


async def test_a_revoked_key_stops_at_once_leaks_nowhere_and_resumes(library, checkpoint, caplog):
    caplog.set_level(logging.DEBUG, "halve")
    with Api() as api:
        api.script, api.revoke_after = [(503, {}, "api_error")], 20
        async with scorer(library, api.url) as score_one:
            with pytest.raises(halve.SweepAborted, match="HTTP 401") as caught:
                await sweep(score_one, checkpoint=checkpoint).run()
            assert api.statuses[401] <= 8
            api.revoke_after = float("inf")
            result = await sweep(score_one, checkpoint=checkpoint).run()
    assert history(result) == history(await sweep(faultless).run())
    assert list(api.bill.values()) == [1] * CALLS
    printed = "".join(traceback.format_exception(caught.value))
    logged = "".join(record.getMessage() for record in caplog.records if record.name == "halve")
    assert "[redacted]" in printed
    assert KEY not in printed + logged + checkpoint.read_text()


async def test_a_bad_request_is_a_failure_recorded_without_the_key(library, checkpoint):
    with Api() as api:
        api.script = [(400, {}, "invalid_request_error")] * 2 + [(200, {}, None), (400, {}, "invalid")]
        async with scorer(library, api.url) as score_one:
            result = await sweep(score_one, halve.Plan.flat(2), concurrency=1, checkpoint=checkpoint).run()
    assert "400" in result.evaluations[0].error
    assert "[redacted]" in result.evaluations[0].error
    assert KEY not in checkpoint.read_text()


async def test_what_each_client_raises(library):
    in_a_minute = email.utils.formatdate(time.time() + 60, usegmt=True)
    with Api() as api:
        async with scorer(library, api.url, timeout=1) as score_one:
            for headers, seconds in [
                ({"Retry-After": "7"}, 7),
                ({"Retry-After": "1", "retry-after-ms": "250"}, 0.25),
                ({"Retry-After": in_a_minute}, pytest.approx(55, abs=6)),
                ({"Retry-After": "soon"}, None),
            ]:
                api.script = [(429, headers, "rate_limit_error")]
                assert (await fault_of(score_one))[1:4] == (RETRY, 429, seconds)
            for status, remedy in [(500, RETRY), (529, RETRY), (402, ABORT), (403, Remedy.COMPARE)]:
                api.script = [(status, {}, "error")]
                assert (await fault_of(score_one))[1:3] == (remedy, status)
            api.script = [(429, {}, "insufficient_quota")]
            remedy = RETRY if library == "aiohttp" else ABORT  # its errors have no body
            assert (await fault_of(score_one)).remedy is remedy
            api.script = [(404, {}, "not_found_error")]
            assert await fault_of(score_one) is None
        async with scorer(library, api.url, timeout=0.2) as score_one:
            api.script = ["hang"]
            assert (await fault_of(score_one))[1:] == (RETRY, None, None, True)
    async with scorer(library, api.url) as score_one:
        refused = await fault_of(score_one)
    assert refused[1:] == (RETRY, None, None, False)


def test_urllib():
    def fault():
        with pytest.raises(OSError) as caught:
            opener.open(api.url, b'{"messages": [{"content": "[0, 0]"}]}', timeout=0.5)
        return classify(caught.value)

    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with Api() as api:
        api.script = [(429, {"Retry-After": "3"}, "e"), "drop", "hang"]
        assert [fault()[1:4] for _ in range(3)] == [(RETRY, 429, 3), (RETRY, None, None), (RETRY, None, None)]
    assert fault().remedy is RETRY


def test_requests():
    def fault():
        body = {"messages": [{"content": "[0, 0]"}]}
        with pytest.raises(requests.RequestException) as caught:
            session.post(f"{api.url}/?key={KEY}", json=body, timeout=0.5).raise_for_status()
        found = classify(caught.value)
        assert KEY not in repr(found)
        return found and found[1:]

    with requests.Session() as session:
        session.trust_env = False
        with Api() as api:
            api.script = [(429, {"Retry-After": "3"}, "e"), (401, {}, "e"), (400, {}, "e"), "drop", "hang"]
            assert [fault() for _ in range(5)] == [
                (RETRY, 429, 3, False),
                (ABORT, 401, None, False),
                None,
                (RETRY, None, None, False),
                (RETRY, None, None, True),
            ]
        assert fault() == (RETRY, None, None, False)


@pytest.mark.parametrize("cap", [1000, 50])
def test_after_sigkill_only_calls_in_flight_are_billed_again(checkpoint, cap):
    with Api() as api:
        command = [sys.executable, "-m", "support.prompts", api.url, checkpoint, str(cap)]
        api.stall_after = 12
        with subprocess.Popen(command, cwd=TESTS) as child:
            while api.statuses["hang"] < 8 and child.poll() is None:
                time.sleep(0.01)
            child.kill()
        api.stall_after = float("inf")
        subprocess.run(command, cwd=TESTS, check=True)
    result = halve.load(checkpoint)
    assert sum(n - 1 for n in api.bill.values()) == 8
    assert api.bill.total() == result.cost == min(cap, CALLS + 8)
    assert result.finished == (cap == 1000)


def test_the_example_says_it_uses_a_stand_in_and_resumes(tmp_path):
    def run(*options):
        command = [sys.executable, TESTS.parent / "examples" / "prompt_eval.py", *options]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    first, second = run("--max-cost", "0.002"), run()
    assert "local stand-in" in first
    assert "max_cost" in first
    assert "'temperature': 0.0}" in second
    assert all(part in second for part in ("Confidence: ", "Wrong: What is", "shared examples"))
    assert "Reused " in run("new.jsonl", "--reuse", "prompts.jsonl")
