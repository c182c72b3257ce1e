"""Simulated workers: the meter that charges and times every tuner in the same way.

``tuner.ask()`` gives ``(handle, config, budget, budget already trained)``, or None while it must wait.
``tuner.tell(handle, score, seconds)`` hears how long the call took. The tuner's own time counts as nothing.
"""

import heapq
import itertools
import math


def spend(task, config, budget, trained):
    """In evaluations at the full budget."""
    return (budget - trained * task.continues) / task.max_budget


def clock(task, config, budget, trained):
    """In the mean time of a random config at the full budget."""
    seconds = float(task.seconds([config], budget)[0])
    if task.continues and trained:  # the surrogate's times need not rise with the budget
        before = float(task.seconds([config], trained)[0])
        seconds = max(seconds - before, seconds * (budget - trained) / budget / 2)
    return seconds / task.mean_seconds


def simulate(task, tuner, *, horizon, workers=1, duration=spend):
    """The improvements at the full budget, as ``[time, score without noise]``, and the busy share."""
    order = itertools.count()
    now = busy = 0.0
    best = -math.inf
    running = []
    improvements = []
    while True:
        while len(running) < workers and (job := tuner.ask()):
            lasts = duration(task, *job[1:])
            busy += min(lasts, horizon - now)
            heapq.heappush(running, (now + lasts, next(order), lasts, job))
        if not running or running[0][0] > horizon + 1e-9:
            return {"improvements": improvements, "busy": busy / workers / horizon}
        now, _, lasts, (handle, config, budget, _) = heapq.heappop(running)
        score = task.score(config, budget)
        tuner.tell(handle, score, lasts)
        if budget == task.max_budget and score is not None and score > best:
            best = score
            improvements.append([round(now, 6), task.truth(config)])
