from collections import Counter
from itertools import pairwise

import anyio
import pytest
from support.limiters import Bucket, Cap, FixedWindow, Refusal, Service, SlidingWindow
from support.virtual_time import run_virtual

import halve


@pytest.mark.parametrize("retry_after", [False, True])
@pytest.mark.parametrize(
    ("kind", "size"), [(Bucket, 5), (Bucket, 250), (FixedWindow, 1), (SlidingWindow, 1), (Cap, None)]
)
def test_an_undeclared_limit_is_used_and_seldom_hit(kind, size, retry_after):
    service = Service(kind(50, size) if size else Cap(10, 50), 0.2, retry_after=retry_after)
    run_virtual("asyncio", service.sweep, 3000, 100)
    used, refused = service.shares()
    assert used > 0.9
    assert refused < 0.05


def test_a_burst_that_ends_raggedly_is_not_taken_for_a_tiny_rate():
    service = Service(FixedWindow(1000, 1), 0.2)
    run_virtual("asyncio", service.sweep, 5000, 1000)
    assert service.shares()[0] > 0.85


def test_an_opening_that_is_nearly_all_refused_is_not_taken_for_a_tiny_rate():
    service = Service(Bucket(30, 1), 0.05)
    run_virtual("asyncio", service.sweep, 2000, 100)
    assert service.shares()[0] > 0.85


def test_full_speed_returns_when_the_limit_lifts(anyio_backend):
    class Lifting(Bucket):
        def wait(self, now, in_flight):
            return super().wait(now, in_flight) if now < 30 else 0

    service = Service(Lifting(20, 5), 0.1, round_trip=0.1)
    run_virtual(anyio_backend, service.sweep, 6000, 20)
    assert service.refused
    assert 1000 / (service.accepted[-1] - service.accepted[-1001]) == pytest.approx(200, rel=0.03)


@pytest.mark.parametrize("strays", [0.01, 0.05])
def test_stray_429s_do_not_collapse_the_rate(strays):
    service = Service(None, 0.5, strays=strays)
    run_virtual("asyncio", service.sweep, 3000, 50)
    assert 3000 / service.accepted[-1] > 70  # of 100


@pytest.mark.parametrize("strays", [0.2, 0.5])
def test_429s_that_no_pace_avoids_do_not_slow_the_sweep_without_end(strays):
    service = Service(None, 0.5, strays=strays)
    assert run_virtual("asyncio", service.sweep, 1000, 20).finished
    assert 1000 / service.accepted[-1] > 2  # of 40, before backoff


def test_a_short_retry_after_bounds_the_pauses():
    attempts = Counter()

    async def refused_twice(config):
        attempts[config["n"]] += 1
        await anyio.sleep(0.01)
        if attempts[config["n"]] <= 2:
            raise Refusal(429, retry_after=0)
        return anyio.current_time()

    options = {"direction": "maximize", "concurrency": 4, "sampler": halve.samplers.Grid()}
    sweep = halve.Sweep(refused_twice, {"n": range(20)}, halve.Plan.flat(20), **options)
    assert run_virtual("asyncio", sweep.run).best.score < 60


def test_requests_per_minute_spaces_attempts_and_is_no_part_of_the_timeout(anyio_backend):
    service, limits = Service(None, 0.1, round_trip=0.1), halve.Limits(requests_per_minute=30, timeout=1)
    assert run_virtual(anyio_backend, lambda: service.sweep(20, 8, limits=limits)).finished
    assert [b - a for a, b in pairwise(service.accepted)] == pytest.approx([2] * 19, abs=0.02)


def test_a_rate_limit_is_not_followed_down_as_a_shrinking_cap():
    service = Service(Bucket(103, 1), 2.38)
    run_virtual("asyncio", service.sweep, 1000, 1000)
    used, refused = service.shares()
    assert used > 0.4  # a limiter with no burst is hard to fill; the false cap left it at 0.25
    assert refused < 0.07


@pytest.mark.parametrize("concurrency", [1, 50])
def test_full_speed_returns_soon_after_minutes_of_429s(concurrency):
    class Closed:
        def wait(self, now, in_flight):
            return 2 < now < 302

    service = Service(Closed(), 0.5, round_trip=0.5)
    run_virtual("asyncio", service.sweep, 60 * concurrency, concurrency)
    assert service.accepted[-1] < 300 + 30 + 80  # closed, at work, and finding that it is open again
