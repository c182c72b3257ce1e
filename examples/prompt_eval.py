"""Picks the best prompt and temperature for a task, against any OpenAI-compatible API.

    OPENAI_API_KEY=... python prompt_eval.py --url https://api.openai.com/v1 --model MODEL --max-cost 2
    python prompt_eval.py       # against a local stand-in, for free

Needs the `openai` package. Stop it at any time: run again, it resumes and pays for nothing twice.
"""

import argparse
import asyncio
import hashlib
import json
import os
import random
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import openai

import halve

PROMPTS = {
    "bare": "{question}",
    "terse": "{question} Reply with the number only.",
    "expert": "You are a careful accountant. {question} End with the number.",
    "steps": "{question} Work it out step by step, and end with the number.",
}
SPACE = {"prompt": halve.Choice(PROMPTS), "temperature": [0.0, 1.0]}
PLAN = halve.Plan.successive_halving(8, min_budget=25, eta=2, max_budget=200)


def make_examples():
    rng = random.Random(0)
    pairs = [(rng.randrange(100, 1000), rng.randrange(10, 100)) for _ in range(200)]
    return [{"question": f"What is {a} times {b}?", "answer": str(a * b)} for a, b in pairs]


async def tune(options):
    # halve does the retrying, so that it sees each 429 and can slow the whole sweep.
    key = os.environ.get("OPENAI_API_KEY", "none") if options.url else "none"
    client = openai.AsyncOpenAI(base_url=options.url or start_stand_in(), api_key=key, max_retries=0)

    async def score_one(config, example):
        started = time.monotonic()
        reply = await client.chat.completions.create(
            model=options.model,
            temperature=config["temperature"],
            messages=[{"role": "user", "content": config["prompt"].format(**example)}],
        )
        numbers = re.findall(r"\d+", (reply.choices[0].message.content or "").replace(",", ""))
        tokens = reply.usage.total_tokens if reply.usage else 0
        return {
            "score": numbers[-1:] == [example["answer"]],
            "cost": tokens * options.price / 1e6,
            "tokens": tokens,
            "latency": time.monotonic() - started,
        }

    async with client:
        return await halve.Sweep(
            halve.over_examples(score_one, make_examples()),
            SPACE,
            PLAN,
            direction="maximize",
            sampler=halve.samplers.Grid(),
            concurrency=options.concurrency,
            limits=halve.Limits(max_cost=options.max_cost),
            checkpoint=options.checkpoint or f"prompt_eval{'' if options.url else '_stand_in'}.jsonl",
            version=options.model if options.url else "stand-in",
        ).run()


class StandIn(BaseHTTPRequestHandler):
    """No model: it multiplies, and is wrong on purpose, less often for longer prompts. It has stray 503s."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(body)
        prompt = request["messages"][0]["content"]
        a, b = map(int, re.findall(r"\d+", prompt))
        accuracy = 0.4 + len(prompt) / 160 - 0.15 * request["temperature"]
        answer = a * b + (hashlib.sha256(body).digest()[0] / 256 > accuracy)
        reply = {"choices": [{"message": {"content": str(answer)}}], "usage": {"total_tokens": len(prompt)}}
        self.send_response(503 if random.random() < 0.01 else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *args):
        pass


def start_stand_in():
    print("No --url was given: using a local stand-in, not a real model. Nothing is billed.")
    ThreadingHTTPServer.request_queue_size = 1024
    server = ThreadingHTTPServer(("127.0.0.1", 0), StandIn)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--url", help="the API's base URL")
    parser.add_argument("--model", default="gpt-4o-mini")
    parser.add_argument("--price", type=float, default=1.0, help="per million tokens")
    parser.add_argument("--max-cost", type=float, default=1.0, help="over all runs, in the price's currency")
    parser.add_argument("--concurrency", type=int, default=16)
    parser.add_argument("--checkpoint")
    try:
        result = asyncio.run(tune(parser.parse_args()))
    except halve.HalveError as error:
        raise SystemExit(str(error)) from None
    print(result)
    if result.finished:
        print(f"Best: {result.best.labels}, {result.best.score:.1%} +/- {result.best.stderr:.1%}")
        print(result.compare())


if __name__ == "__main__":
    main()
