"""A small sweep over prompts. As a script, it runs against a URL until it is killed."""

import sys

import anyio
from support.api_server import scorer, true_score

import halve

PLAN = halve.Plan.of([(6, 5), (3, 10), (2, 20)])
CALLS = PLAN.total_budget(incremental=True)


def sweep(score_one, plan=PLAN, examples=None, prompts=6, concurrency=8, checkpoint=None, **limits):
    return halve.Sweep(
        halve.over_examples(score_one, range(plan.max_budget) if examples is None else examples),
        {"prompt": list(range(prompts))},
        plan,
        direction="maximize",
        sampler=halve.samplers.Grid(),
        concurrency=concurrency,
        checkpoint=checkpoint,
        limits=halve.Limits(**limits),
    )


async def faultless(config, example):
    return {"score": true_score(config["prompt"], example), "cost": 1}


async def main(url, checkpoint, cap):
    async with scorer("httpx", url) as score_one:
        await sweep(score_one, checkpoint=checkpoint, max_cost=float(cap)).run()


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
