import math
import os
import random
import subprocess
import sys
from collections import Counter

import anyio
import numpy
import pandas
import polars
import pyarrow
import pytest
import scipy.stats
from support.api_server import true_score
from support.limiters import Bucket, Refusal
from support.prompts import CALLS, faultless, sweep
from support.virtual_time import run_virtual

import halve
from halve import Plan


def test_429s_503s_and_a_five_minute_outage_leave_the_history_alone(anyio_backend):
    rng, limiter, met = random.Random(0), Bucket(5, 2), Counter()

    async def score_one(config, example):
        now = anyio.current_time()
        await anyio.sleep(0.05 * rng.paretovariate(1.5))
        if 5 < now < 305:
            met["outage"] += 1
            raise ConnectionRefusedError
        if status := 429 if limiter.wait(anyio.current_time(), 0) else 503 * (rng.random() < 0.1):
            met[status] += 1
            raise Refusal(status)
        return await faultless(config, example)

    assert run_virtual(anyio_backend, sweep(score_one).run) == sweep(faultless).run_sync()
    assert met.keys() == {"outage", 429, 503}


@pytest.mark.parametrize("concurrency", [1, 200])
@pytest.mark.parametrize("error", [Refusal(429), Refusal(503), halve.Retry()])
def test_retries_run_out(anyio_backend, error, concurrency):
    async def score_one(config, example):
        raise type(error)(*[error.status_code] if isinstance(error, Refusal) else [])

    async def main():
        with pytest.raises(halve.SweepAborted, match="retries were used up"):
            await sweep(score_one, Plan.flat(6, budget=50), concurrency=concurrency, retry_for=5).run()
        return anyio.current_time()

    assert 4.99 < run_virtual(anyio_backend, main) < 11


@pytest.mark.parametrize("status", [429, 503])
def test_a_long_call_is_retried_long_after_another_was(anyio_backend, status):
    faults_after = {0: 0, 1: 1000}

    async def score_one(config, example):
        if config["prompt"] in faults_after:
            await anyio.sleep(faults_after.pop(config["prompt"]))
            raise Refusal(status)
        await anyio.sleep(3600)
        return 1

    assert run_virtual(anyio_backend, sweep(score_one, Plan.flat(2), prompts=2).run).finished


def test_retry_waits_as_long_as_it_is_told(anyio_backend):
    times = []

    async def score_one(config, example):
        times.append(anyio.current_time())
        if len(times) == 1:
            raise halve.Retry("not yet", after=40)
        return 1

    assert run_virtual(anyio_backend, sweep(score_one, Plan.flat(1)).run).finished
    assert 40 <= times[1] - times[0] < 41


@pytest.mark.parametrize("concurrency", [1, 200])
@pytest.mark.parametrize("trouble", [None, "raises", "hangs"])
def test_spend_ends_within_one_call_of_the_cap(anyio_backend, checkpoint, concurrency, trouble):
    bill, rng = [], random.Random(0)

    async def score_one(config, example):
        bill.append(0.1)
        is_troubled = len(bill) % 150 == 0
        await anyio.sleep(1000 if is_troubled and trouble == "hangs" else rng.random())
        if is_troubled and trouble == "raises":
            raise ValueError("no number in the answer")
        return {"score": 1, "cost": 0.1}

    for cap in (0.55, 30, 30, 47.77):
        options = {"concurrency": concurrency, "checkpoint": checkpoint, "max_cost": cap, "timeout": 5}
        result = run_virtual(anyio_backend, sweep(score_one, Plan.flat(6, budget=400), **options).run)
        assert result.stop_reason == "max_cost"
        assert cap - 0.1 < math.fsum(bill) <= cap + 1e-9
        assert halve.load(checkpoint).cost == result.cost == pytest.approx(math.fsum(bill))


@pytest.mark.parametrize("cap", [5, 35, 45])
@pytest.mark.parametrize("prices", [(0.001, 0.1, 0.001, 0.1), (0.1, 0.001, 0.001, 0.1), (0, 0, 0.1, 0.1)])
def test_the_cap_holds_when_configs_differ_in_price(anyio_backend, prices, cap):
    bill, rng = [], random.Random(0)

    async def score_one(config, example):
        bill.append(price := prices[config["prompt"]])
        await anyio.sleep(rng.random())
        return {"score": 1, "cost": price}

    run = sweep(score_one, Plan.flat(4, budget=300), prompts=4, concurrency=200, max_cost=cap).run
    assert run_virtual(anyio_backend, run).cost == pytest.approx(math.fsum(bill))
    assert math.fsum(bill) == pytest.approx(cap, abs=0.1001)


@pytest.mark.parametrize("first_call", ["succeeds", "fails"])
def test_waiting_for_a_price_changes_no_history(anyio_backend, first_call):
    async def score_one(config, example):
        await anyio.sleep(1)
        if first_call == "fails" and config["prompt"] == 1:
            raise ValueError
        return await faultless(config, example)

    capped, free = (
        run_virtual(anyio_backend, sweep(score_one, Plan.hyperband(27), concurrency=50, max_cost=cap).run)
        for cap in (10_000, None)
    )
    assert capped.finished
    assert capped.evaluations == free.evaluations


def test_a_cap_needs_a_cost():
    calls = []
    with pytest.raises(halve.SweepAborted, match="reports no cost"):
        sweep(lambda config, example: calls.append(example) or 1, max_cost=5).run_sync()
    assert len(calls) == 1


def test_the_last_survivor_uses_every_slot(anyio_backend):
    async def score_one(config, example):
        await anyio.sleep(1)
        return 1

    result = run_virtual(anyio_backend, sweep(score_one, Plan.of([(2, 10), (1, 210)]), concurrency=20).run)
    assert result.best.duration == pytest.approx(10)


def test_equal_configs_share_calls_even_in_flight(anyio_backend):
    calls = Counter()

    async def score_one(config, example):
        calls[config["prompt"], example] += 1
        await anyio.sleep(1)
        return example

    result = run_virtual(anyio_backend, sweep(score_one, Plan.hyperband(27), prompts=2, concurrency=99).run)
    assert result.finished
    assert list(calls.values()) == [1] * 54


def test_the_earliest_failed_example_counts_and_later_ones_are_not_paid_for(anyio_backend):
    order = halve.over_examples(faultless, range(50)).examples
    calls = Counter()

    async def score_one(config, example):
        calls[config["prompt"]] += 1
        if config["prompt"] == 0 and (position := order.index(example)) >= 2:
            await anyio.sleep(10 if position == 2 else 0)
            raise ValueError(f"at {position}")
        return 1

    run = sweep(score_one, Plan.flat(2, budget=50), concurrency=30, requests_per_minute=60).run
    assert "ValueError: at 2" in run_virtual(anyio_backend, run).evaluations[0].error
    assert (calls[0] <= 10, calls[1]) == (True, 50)  # two successes, and a few attempts at the next ones


def test_means_metrics_and_the_paired_comparison(checkpoint):
    def score_one(config, row):
        return {"score": true_score(config["prompt"], row["n"]) > 0, "cost": 2, "tokens": row["n"], "id": "x"}

    frame = pandas.DataFrame({"n": range(20)})
    result = sweep(score_one, examples=frame, checkpoint=checkpoint).run_sync()
    comparison = result.compare()
    first, second = ([true_score(e.config["prompt"], n) for n in range(20)] for e in result.leaderboard(2))
    expected = scipy.stats.ttest_rel(first, second)
    assert result.cost == 2 * CALLS
    assert result.best.metrics == {"cost": 40, "tokens": 9.5}
    assert result.best.stderr == pytest.approx(scipy.stats.sem(first))
    assert comparison.p_value == pytest.approx(expected.pvalue)
    assert comparison.interval == pytest.approx(tuple(expected.confidence_interval()))
    assert halve.load(checkpoint).compare() == comparison


def test_two_lucky_examples_prove_nothing():
    result = sweep(lambda config, example: config["prompt"], Plan.flat(2, budget=2)).run_sync()
    assert result.compare().p_value == 0.5


def test_huge_scores_have_a_mean():
    assert sweep(lambda config, example: 1e308, Plan.flat(1, budget=4)).run_sync().best.score == 1e308


@pytest.mark.parametrize(
    "examples",
    [
        [],
        "text",
        {"a": 1},
        {1, 2},
        iter([1]),
        None,
        numpy.array(3),
        pandas.DataFrame([[1, 2]], columns=["a", "a"]),
    ],
)
def test_examples_must_be_a_sequence(examples):
    with pytest.raises(halve.DefinitionError, match="examples"):
        halve.over_examples(faultless, examples)


@pytest.mark.parametrize("table", [pandas.DataFrame, polars.DataFrame, pyarrow.table, pyarrow.record_batch])
def test_a_table_gives_its_rows_as_dicts(table):
    given = halve.over_examples(faultless, table({"n": [1, 2], "text": ["a", "b"]}))
    expected = halve.over_examples(faultless, [{"n": 1, "text": "a"}, {"n": 2, "text": "b"}])
    assert (given.examples, given.fingerprint) == (expected.examples, expected.fingerprint)


def test_a_shared_document_counts_by_its_content():
    def digest(documents):
        return halve.over_examples(faultless, [{"document": text} for text in documents]).fingerprint

    shared = "x" * 1_000_000
    assert digest([shared] * 2) == digest([shared, shared[1:] + "x"]) != digest([shared, shared[1:] + "y"])
    assert digest([shared] * 20_000)  # 20 GB, if each were read


def test_changed_examples_are_refused(checkpoint):
    sweep(faultless, checkpoint=checkpoint).run_sync()
    with pytest.raises(halve.CheckpointError, match="examples"):
        sweep(faultless, examples=range(1, 21), checkpoint=checkpoint).run_sync()


KINDS = """
import collections, dataclasses, datetime, decimal, functools, pathlib, re, threading
import attrs, numpy, pandas, pydantic, halve
class Plain:
    def __init__(self, x): self.x, self.me, self.lock, self.tag = x, self, threading.Lock(), object()
    @functools.cached_property
    def where(self): return id(self)
class Slots:
    __slots__ = ("x",)
    def __init__(self, x): self.x = x
class Model(pydantic.BaseModel):
    x: int
class Dataset:
    def __init__(self, x): self.x = x
    def __len__(self): return 2
    def __getitem__(self, i): return {"text": self.x + i}
def used(x):
    example = Plain(x)
    return example.where and example
kinds = [
    used, Slots, attrs.make_class("A", ["x"], slots=True), dataclasses.make_dataclass("D", ["x"]),
    collections.namedtuple("N", "x"), lambda x: Model(x=x), lambda x: {"a", "b", "c", str(x)},
    lambda x: dict.fromkeys({"a", "b", "c"}, x), lambda x: numpy.arange(5000) == 999 * x,
    lambda x: numpy.array([Slots(x)]), numpy.float32, lambda x: pandas.Timestamp(x, tz="UTC"),
    lambda x: datetime.date(2020, 1, x), decimal.Decimal, lambda x: pathlib.Path(str(x)),
    lambda x: re.compile(str(x)), lambda x: pandas.Series({"a": x, "b": pandas.NA, "c": pandas.NaT}),
    lambda x: pandas.DataFrame({"a": [x]}), lambda x: collections.deque([x]), lambda x: chr(0xD800 + x),
]
for examples in [[kind(x)] for kind in kinds for x in (1, 2)] + [Dataset(1), Dataset(2)]:
    print(halve.over_examples(lambda config, example: 0, examples).fingerprint)
"""


def test_fingerprints_follow_content_and_nothing_else():
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", KINDS], env=os.environ | {"PYTHONHASHSEED": seed}
        ).split()
        for seed in "12"
    )
    assert first == second
    assert [a != b for a, b in zip(first[::2], first[1::2], strict=True)] == [True] * 21
