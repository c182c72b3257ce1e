"""An undeclared limit in real time: each real client against a loopback server. Takes about two minutes."""

import argparse
import sys
from pathlib import Path

import anyio

import halve

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from support.api_server import CLIENTS, Api, scorer
from support.limiters import Bucket
from support.prompts import sweep


async def measure(library, calls):
    with Api(Bucket(rate=50, burst=10), strays=0.01, latency=0.05) as api:
        async with scorer(library, api.url) as score_one:
            await sweep(score_one, halve.Plan.flat(6, budget=calls // 6), concurrency=64).run()
    used = api.limiter.least_time(len(api.times) + api.statuses[503]) / (api.times[-1] - api.times[0])
    print(f"| {library} | {used:.0%} | {api.statuses[429] / api.statuses.total():.1%} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="300 calls, not 1,500")
    calls = 300 if parser.parse_args().quick else 1500
    print("| Client | Rate used | Refused |\n|---|--:|--:|")
    for library in CLIENTS:
        anyio.run(measure, library, calls)
