"""Simulated workers: the meter that charges and times every tuner in the same way."""

import heapq
import itertools
import math
import random

SIGMA = 0.5  # of the log-normal durations


def simulate(task, tuner, *, workers, horizon, seed):
    """The improvements at the full budget, as ``[time in full evaluations, score without noise]``.

    ``tuner.ask()`` gives ``(handle, config, budget, budget already trained)``, or None while it must wait.
    One worker takes exactly the budget that it spends, so its time is the spend.
    """
    durations, order = random.Random(seed), itertools.count()
    now, running, improvements, best = 0.0, [], [], -math.inf
    while True:
        while len(running) < workers and (job := tuner.ask()):
            handle, config, budget, trained = job
            cost = budget - trained if task.continues else budget
            stretch = durations.lognormvariate(0, SIGMA) if workers > 1 else 1
            heapq.heappush(running, (now + cost * stretch, next(order), handle, config, budget))
        if not running or running[0][0] > horizon * task.max_budget:
            return improvements
        now, _, handle, config, budget = heapq.heappop(running)
        score = task.score(config, budget)
        tuner.tell(handle, score)
        if budget == task.max_budget and score is not None and score > best:
            best = score
            improvements.append([now / task.max_budget, task.truth(config)])
