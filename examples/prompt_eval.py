"""Picks the best prompt and temperature for a task, against any OpenAI-compatible API.

    OPENAI_API_KEY=... python prompt_eval.py --url https://api.openai.com/v1 --model MODEL --max-cost 2
    python prompt_eval.py                                # against a local stand-in, for free
    python prompt_eval.py new.jsonl --reuse prompts.jsonl  # after you add prompts or examples

Needs the `openai` package. Stop it at any time: run again, it resumes and pays for nothing twice.
"""

import argparse
import asyncio
import hashlib
import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import openai

import halve

PROMPTS = {
    "bare": "{question}",
    "terse": "{question} Reply with the number only.",
    "expert": "You are a careful accountant. {question} End with the number.",
    "steps": "{question} Work it out step by step, and end with the number.",
}
EXAMPLES = [{"question": f"What is {n} times 37?", "answer": str(n * 37)} for n in range(100, 300)]


async def tune(client, options):
    async def score_one(config, example):
        messages = [{"role": "user", "content": config["prompt"].format(**example)}]
        reply = await client.chat.completions.create(
            model=options.model, temperature=config["temperature"], messages=messages
        )
        answer = reply.choices[0].message.content or ""
        is_right = re.findall(r"\d+", answer.replace(",", ""))[-1:] == [example["answer"]]
        return {"score": is_right, "answer": answer, "cost": reply.usage.total_tokens * options.price / 1e6}

    sweep = halve.Sweep(
        halve.over_examples(score_one, EXAMPLES),
        {"prompt": halve.Choice(PROMPTS), "temperature": [0.0, 1.0]},
        halve.Plan.race(len(EXAMPLES)),
        direction="maximize",
        concurrency=16,
        limits=halve.Limits(max_cost=options.max_cost),
        checkpoint=options.checkpoint,
        warm_start=options.reuse and halve.load(options.reuse),
        version=options.url,  # the stand-in's answers must never be taken for a real model's
    )
    async with client:
        print(result := await sweep.run())
        if result.finished:
            print("Best:", result.best.labels)
            for row in [row for row in result.examples(result.best) if not row.score][:3]:
                print(f"  Wrong: {row.example['question']} {row['answer']!r}")
            print("Called again:", (await sweep.confirm(result, top=2, repeats=1)).compare())


class StandIn(BaseHTTPRequestHandler):
    """No model: it multiplies, and is wrong on purpose, less often for longer prompts."""

    def do_POST(self):
        request = json.loads(body := self.rfile.read(int(self.headers["Content-Length"])))
        prompt = request["messages"][0]["content"]
        a, b = map(int, re.findall(r"\d+", prompt))
        accuracy = 0.4 + len(prompt) / 160 - 0.15 * request["temperature"]
        answer = a * b + (hashlib.sha256(body).digest()[0] / 256 > accuracy)
        reply = {"choices": [{"message": {"content": str(answer)}}], "usage": {"total_tokens": len(prompt)}}
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n")
        self.wfile.write(json.dumps(reply).encode())


def connect(url):
    """halve does the retrying, so that it sees each 429 and can slow the whole sweep."""
    if url:
        return openai.AsyncOpenAI(base_url=url, api_key=os.environ.get("OPENAI_API_KEY", "-"), max_retries=0)
    print("No --url was given: using a local stand-in, not a real model. Nothing is billed.")
    ThreadingHTTPServer.request_queue_size = 1024
    server = ThreadingHTTPServer(("127.0.0.1", 0), StandIn)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return openai.AsyncOpenAI(base_url=f"http://127.0.0.1:{server.server_port}", api_key="-", max_retries=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkpoint", nargs="?", default="prompts.jsonl")
    parser.add_argument("--reuse", help="an earlier checkpoint, whose calls are not paid for again")
    parser.add_argument("--url", help="the API's base URL")
    parser.add_argument("--model", default="gpt-4o-mini")
    parser.add_argument("--price", type=float, default=1.0, help="per million tokens")
    parser.add_argument("--max-cost", type=float, default=1.0, help="in the price's currency")
    options = parser.parse_args()
    try:
        asyncio.run(tune(connect(options.url), options))
    except halve.HalveError as error:
        raise SystemExit(str(error)) from None
