"""Rate limiters as services have them, and a simulated service behind one."""

import math
import random
from collections import deque

import anyio

import halve


class Bucket:
    def __init__(self, rate, burst):
        self.rate, self.burst, self.tokens, self.then = rate, burst, burst, None

    def wait(self, now, in_flight):
        """0 admits the request. Otherwise, the seconds until one would be admitted."""
        elapsed, self.then = 0 if self.then is None else now - self.then, now
        self.tokens = min(self.burst, self.tokens + elapsed * self.rate)
        if self.tokens < 1 - 1e-9:
            return (1 - self.tokens) / self.rate
        self.tokens -= 1
        return 0

    def least_time(self, calls):
        return (calls - self.burst) / self.rate


class FixedWindow:
    def __init__(self, rate, seconds):
        self.quota, self.seconds, self.window, self.used = rate * seconds, seconds, None, 0

    def wait(self, now, in_flight):
        if (window := now // self.seconds) != self.window:
            self.window, self.used = window, 0
        self.used += 1
        return 0 if self.used <= self.quota else (window + 1) * self.seconds - now

    def least_time(self, calls):
        return calls / self.quota * self.seconds


class SlidingWindow(FixedWindow):
    def __init__(self, rate, seconds):
        super().__init__(rate, seconds)
        self.log = deque(maxlen=round(self.quota))

    def wait(self, now, in_flight):
        if len(self.log) == self.log.maxlen and self.log[0] + self.seconds > now:
            return self.log[0] + self.seconds - now
        self.log.append(now)
        return 0


class Cap:
    def __init__(self, most, rate):
        self.most, self.rate = most, rate

    def wait(self, now, in_flight):
        return 0 if in_flight < self.most else 1

    def least_time(self, calls):
        return calls / self.rate


class Refusal(Exception):
    def __init__(self, status, retry_after=None):
        super().__init__(f"refused with {status}")
        self.status_code = status
        self.headers = {} if retry_after is None else {"Retry-After": str(math.ceil(retry_after))}


class Service:
    """``latency`` is the mean of a log-normal, and includes the ``round_trip`` that a refusal takes."""

    def __init__(self, limiter, latency, round_trip=0.02, retry_after=False, strays=0.0):
        self.limiter, self.latency, self.round_trip = limiter, latency, round_trip
        self.retry_after, self.strays, self.random = retry_after, strays, random.Random(0)
        self.accepted, self.refused, self.in_flight = [], 0, 0

    async def score(self, config, example):
        now = anyio.current_time()
        is_stray = self.random.random() < self.strays
        if wait := is_stray or (self.limiter and self.limiter.wait(now, self.in_flight)):
            self.refused += 1
            await anyio.sleep(self.round_trip)
            raise Refusal(429, wait if self.retry_after else None)
        self.accepted.append(now)
        self.in_flight += 1
        work = (self.latency - self.round_trip) * self.random.lognormvariate(-0.5, 1)
        await anyio.sleep(self.round_trip + work)
        self.in_flight -= 1
        return 1.0

    async def sweep(self, calls, concurrency, **options):
        objective, plan = halve.over_examples(self.score, range(calls)), halve.Plan.flat(1, budget=calls)
        options |= {"sampler": halve.samplers.Grid(), "concurrency": concurrency, "progress": False}
        return await halve.Sweep(objective, {"prompt": [0]}, plan, direction="maximize", **options).run()

    def shares(self):
        """The share of the allowed rate that was used, and the share of requests that were refused."""
        calls, seconds = len(self.accepted), self.accepted[-1] - self.accepted[0]
        return min(1, self.limiter.least_time(calls) / seconds), self.refused / (self.refused + calls)
