"""CPU time per journaled call, as the calls and those in flight grow. Takes about three minutes.

The calls sleep in virtual time, so the figures are halve's and the event loop's.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import anyio

import halve

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from support.virtual_time import run_virtual


async def score_one(config, example):
    await anyio.sleep(1 + example % 7)
    return {"score": example % 2, "cost": 0.001, "tokens": 100}


def microseconds_per_call(calls, concurrency, cap):
    """For the run, and for reading its checkpoint back."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        sweep = halve.Sweep(
            halve.over_examples(score_one, range(1000)),
            {"prompt": list(range(calls // 1000))},
            halve.Plan.flat(calls // 1000, budget=1000),
            direction="maximize",
            sampler=halve.samplers.Grid(),
            concurrency=concurrency,
            limits=halve.Limits(max_cost=cap),
            checkpoint=Path(folder, "calls.jsonl"),
            progress=False,
        )
        result = run_virtual("asyncio", sweep.run)
        ran = time.process_time()
        assert halve.load(sweep.checkpoint) == result
        assert round(result.cost * 1000) == calls
        return (ran - started) / calls * 1e6, (time.process_time() - ran) / calls * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="at most 10,000 calls")
    most = 10_000 if parser.parse_args().quick else 1_000_000
    microseconds_per_call(1000, 10, None)  # imports
    print("| Calls | In flight | `max_cost` | Run, µs a call | Load, µs a call |\n|--:|--:|---|--:|--:|")
    for calls, concurrency, cap in [
        (10_000, 10, None),
        (10_000, 1000, None),
        (100_000, 1000, None),
        (100_000, 1000, 1e6),
        (1_000_000, 1000, None),
    ]:
        if calls <= most:
            run, load = microseconds_per_call(calls, concurrency, cap)
            print(
                f"| {calls:,} | {concurrency:,} | {'set' if cap else 'none'} | {run:.0f} | {load:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
