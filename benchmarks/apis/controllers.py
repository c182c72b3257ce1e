"""halve's pacing beside the congestion controllers of TCP, on limiters and loads that it was not tuned on.

In virtual time, with and without Retry-After. Each controller has the best of up to three settings.
"""

import math
import random
import statistics
import sys
from collections import Counter, deque
from pathlib import Path
from unittest import mock

from halve._runner import rate_limit

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from support.limiters import Bucket, Cap, FixedWindow, Service, SlidingWindow
from support.virtual_time import run_virtual

# (requests per second, concurrency, mean latency, calls)
LOADS = [(3, 16, 2, 700), (8, 100, 1.5, 1500), (25, 40, 0.4, 2500)]


class WeightedWindow(FixedWindow):
    """Counts the window before by how much it overlaps the last ``seconds``."""

    before = 0

    def wait(self, now, in_flight):
        if (window := now // self.seconds) != self.window:
            self.before = self.used if self.window == window - 1 else 0
            self.window = window
            self.used = 0
        if self.before * (1 - now % self.seconds / self.seconds) + self.used >= self.quota:
            return self.seconds / self.quota
        self.used += 1
        return 0


class UnevenBucket(Bucket):
    """Requests differ in size, as under a limit on tokens."""

    sizes = random.Random(1)

    def wait(self, now, in_flight):
        if not (wait := super().wait(now, in_flight)):
            self.tokens -= self.sizes.lognormvariate(-0.125, 0.5) - 1
        return wait


class PunishingBucket(Bucket):
    """A refusal costs half a request."""

    def wait(self, now, in_flight):
        if wait := super().wait(now, in_flight):
            self.tokens = max(-self.rate, self.tokens - 0.5)
        return wait


class CappedBucket(Bucket):
    def __init__(self, rate, most):
        super().__init__(rate, 2 * rate)
        self.most = most

    def wait(self, now, in_flight):
        return 1 if in_flight >= self.most else super().wait(now, in_flight)


LIMITERS = [
    lambda rate, latency: WeightedWindow(rate, 5),
    lambda rate, latency: FixedWindow(rate, 60),
    lambda rate, latency: SlidingWindow(rate, 3),
    lambda rate, latency: Bucket(rate, 60 * rate),
    lambda rate, latency: UnevenBucket(rate, 3 * rate),
    lambda rate, latency: PunishingBucket(rate, rate),
    lambda rate, latency: CappedBucket(rate, round(1.3 * rate * latency)),
    lambda rate, latency: Cap(round(rate * latency), rate),
]


class Controller:
    """Stands in for ``Pace``. It backs off once for each round trip, and pauses as Retry-After asks."""

    def __init__(self, start, first=0, tolerance=0):
        self.levels = Counter()
        self.paused_until = self.probe_until = self.cut_at = -math.inf
        self.level = math.inf
        self.marks = deque([(start, 0)], maxlen=200)
        self.refusals = self.accepted = 0

    def refused(self, ticket, now, retry_after):
        self.refusals += 1
        self.accepted = max(self.accepted, ticket.number + 1 - self.refusals)
        if ticket.time > self.cut_at:
            self.level = self.cut(ticket, now)
            self.cut_at = now
            self.marks.append((ticket.time, self.accepted))
        if retry_after and retry_after > 1:  # it is rounded up
            self.paused_until = max(self.paused_until, now + retry_after - 1)

    def measured(self, ticket):
        far_enough = (mark for mark in reversed(self.marks) if self.accepted - mark[1] >= 20)
        since, before = next(far_enough, self.marks[0])
        return max(0.05, max(1, self.accepted - before) / max(ticket.time - since, 0.5))

    def cut(self, ticket, now):
        return self.measured(ticket) if self.level == math.inf else max(0.05, self.limits(now)[0])

    def calm_for(self, now):
        return max(0, now - max(self.cut_at, self.paused_until))


class AimdOnRate(Controller):
    def limits(self, now):
        rate = 0.9 * self.level
        return rate + (0.003 * max(rate, 1) * min(rate, 30) + 0.02) * self.calm_for(now), math.inf


class AimdOnWindow(Controller):
    def cut(self, ticket, now):
        return max(1, 0.7 * ticket.level)

    def limits(self, now):
        return math.inf, self.level + self.calm_for(now)


class Cubic(Controller):
    drop = 0.15

    def limits(self, now):
        recovery = min(20, max(60 / self.level, 1))
        return self.level * (1 + self.drop * (self.calm_for(now) / recovery - 1) ** 3), math.inf


class Westwood(Cubic):
    """Falls back to the rate at which requests were accepted."""

    drop = 0.05

    def cut(self, ticket, now):
        rate = self.measured(ticket)
        self.paused_until = max(self.paused_until, now + min(5, 1.5 / rate))
        return rate


def shares():
    for limiter in LIMITERS:
        for rate, concurrency, latency, calls in LOADS:
            for retry_after in (False, True):
                service = Service(limiter(rate, latency), latency, retry_after=retry_after)
                run_virtual("asyncio", service.sweep, calls, concurrency)
                yield service.shares()


def row(name):
    runs = list(shares())
    used, refused = map(statistics.mean, zip(*runs, strict=True))
    good = sum(used >= 0.9 and refused < 0.05 for used, refused in runs)
    print(f"| {name} | {used:.0%} | {refused:.1%} | {good} of {len(runs)} |", flush=True)


def main():
    print("| | Used | Refused | Runs with 90% used and under 5% refused |\n|---|--:|--:|--:|")
    row("halve")
    for controller in (AimdOnRate, AimdOnWindow, Cubic, Westwood):
        no_overload = mock.patch.object(rate_limit.Overload, "refused", return_value=None)
        with mock.patch.object(rate_limit, "Pace", controller), no_overload:
            row(controller.__name__)


if __name__ == "__main__":
    main()
