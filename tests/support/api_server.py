"""A paid API on loopback, with heavy-tailed latency, a rate limit, stray 503s and a bill; and its clients."""

import contextlib
import json
import random
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "plain-words-and-no-known-shape"
CLIENTS = ("httpx", "aiohttp", "openai", "anthropic")


def true_score(prompt, example):
    return float(random.Random(f"{prompt} {example}").random() < 0.3 + prompt / 10)


class Api(ThreadingHTTPServer):
    """``script`` holds what the next requests meet: "drop", "hang", or (status, headers, error type)."""

    request_queue_size = 1024

    def __init__(self, limiter=None, strays=0.0, latency=0.001):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.limiter, self.strays, self.latency = limiter, strays, latency
        self.bill, self.statuses, self.script, self.times = Counter(), Counter(), [], []
        self.revoke_after = self.stall_after = float("inf")
        self.lock, self.random, self.closing = threading.Lock(), random.Random(0), threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *args):
        """Clients hang up on purpose."""

    def decide(self, call):
        if self.script:
            return self.script.pop(0)
        if len(self.times) >= self.revoke_after:
            return 401, {}, "authentication_error"
        if self.limiter and (wait := self.limiter.wait(time.monotonic(), 0)):
            return 429, {"Retry-After": f"{wait:.3f}"}, "rate_limit_error"
        if self.random.random() < self.strays:
            return 503, {}, "api_error"
        self.bill[call] += 1
        self.times.append(time.monotonic())
        return "hang" if len(self.times) > self.stall_after else (200, {}, None)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        api, request = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        call = tuple(json.loads(request["messages"][0]["content"]))
        with api.lock:
            decision = api.decide(call)
            api.statuses[decision if isinstance(decision, str) else decision[0]] += 1
        if isinstance(decision, str):
            api.closing.wait(60 if decision == "hang" else 0)
            self.close_connection = True
            return
        status, headers, kind = decision
        if status == 200:
            time.sleep(api.latency * min(50, api.random.paretovariate(1.5)))
            text = str(true_score(*call))
            reply = {"choices": [{"message": {"content": text}}], "content": [{"type": "text", "text": text}]}
        else:
            reply = {"error": {"type": kind, "message": f"no luck with {KEY} today"}}
        body = json.dumps(reply).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(body),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@contextlib.asynccontextmanager
async def scorer(library, url, timeout=30):
    """A ``score_one`` as that library's users would write it."""
    module, auth = __import__(library), {"Authorization": f"Bearer {KEY}"}
    if library == "httpx":
        client = module.AsyncClient(headers=auth, timeout=timeout, trust_env=False)
    elif library == "aiohttp":
        client = module.ClientSession(headers=auth, timeout=module.ClientTimeout(total=timeout))
    else:
        kind = module.AsyncOpenAI if library == "openai" else module.AsyncAnthropic
        client = kind(base_url=url, api_key=KEY, max_retries=0, timeout=timeout)

    async def score_one(config, example):
        body = {"model": "m", "messages": [{"role": "user", "content": f"[{config['prompt']}, {example}]"}]}
        if library == "httpx":
            response = await client.post(f"{url}/?key={KEY}", json=body)
            text = response.raise_for_status().json()["content"][0]["text"]
        elif library == "aiohttp":
            async with client.post(f"{url}/?key={KEY}", json=body, raise_for_status=True) as response:
                text = (await response.json())["content"][0]["text"]
        elif library == "openai":
            text = (await client.chat.completions.create(**body)).choices[0].message.content
        else:
            text = (await client.messages.create(max_tokens=9, **body)).content[0].text
        return {"score": float(text), "cost": 1}

    async with client:
        yield score_one
