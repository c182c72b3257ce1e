"""How much of an undeclared limit a sweep uses, and how many of its requests are refused.

In virtual time. Each cell is the worse of a run with Retry-After and one without. Takes about a minute.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from support.limiters import Bucket, Cap, FixedWindow, Service, SlidingWindow
from support.virtual_time import run_virtual

# (requests per second, concurrency, mean latency, calls)
LOADS = [
    (1, 8, 1, 1000),
    (10, 64, 1, 1000),
    (50, 32, 0.1, 2000),
    (100, 1000, 1, 5000),
    (1000, 1000, 0.2, 20_000),
]
LIMITERS = {
    "Token bucket, burst of 0.1 s": lambda rate, latency: Bucket(rate, max(2, rate / 10)),
    "Token bucket, burst of 5 s": lambda rate, latency: Bucket(rate, 5 * rate),
    "Fixed window, 1 s": lambda rate, latency: FixedWindow(rate, 1),
    "Fixed window, 10 s": lambda rate, latency: FixedWindow(rate, 10),
    "Sliding window, 1 s": lambda rate, latency: SlidingWindow(rate, 1),
    "Sliding window, 10 s": lambda rate, latency: SlidingWindow(rate, 10),
    "Cap on calls in flight": lambda rate, latency: Cap(round(rate * latency), rate),
}


def cell(limiter, rate, concurrency, latency, calls):
    shares = []
    for retry_after in (False, True):
        service = Service(limiter(rate, latency), latency, retry_after=retry_after)
        run_virtual("asyncio", service.sweep, calls, concurrency)
        shares.append(service.shares())
    return f"{min(used for used, _ in shares):.0%}, {max(refused for _, refused in shares):.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="the three lighter loads")
    loads = LOADS[:3] if parser.parse_args().quick else LOADS
    heads = [f"{rate:,}/s, {workers:,} slots, {calls:,} calls" for rate, workers, _, calls in loads]
    print(f"| Limiter | {' | '.join(heads)} |\n|---|{'--:|' * len(loads)}")
    for name, limiter in LIMITERS.items():
        print(f"| {name} | {' | '.join(cell(limiter, *load) for load in loads)} |", flush=True)


if __name__ == "__main__":
    main()
