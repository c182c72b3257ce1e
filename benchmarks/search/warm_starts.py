"""What a warm start saves, after an earlier sweep that differed in its space or budgets."""

import copy

import numpy as np
from ours import Halve
from runs import at, print_table, with_interval
from tasks import at_units
from workers import simulate

EARLIER_SPEND, SPEND = 12, 8  # in evaluations at the task's full budget


def rescaled(space, low, high):
    """Each range, cut down to the stretch from ``low`` to ``high`` on its own scale."""
    ends = [at_units(space, dict.fromkeys(space, unit)) for unit in (low, high)]
    return {name: spec | {"min": ends[0][name], "max": ends[1][name]} for name, spec in space.items()}


def changed(task, space=None, max_budget=None, fixed=None):
    other = copy.copy(task)
    other.space, other.max_budget = space or task.space, max_budget or task.max_budget
    other.scores = lambda configs, budget: task.scores([config | (fixed or {}) for config in configs], budget)
    return other


def with_fewer(task):
    middle = at_units(task.space, dict.fromkeys(task.space, 0.5))
    fixed = {name: middle[name] for name in list(task.space)[::3]}
    return changed(task, {name: spec for name, spec in task.space.items() if name not in fixed}, fixed=fixed)


# From a task with no conditions to the earlier sweep's task, and the new sweep's.
CHANGES = {
    "none": lambda task: (task, task),
    "ranges widened from their middle 70%": lambda task: (
        changed(task, rescaled(task.space, 0.15, 0.85)),
        task,
    ),
    "ranges narrowed to their middle 70%": lambda task: (
        task,
        changed(task, rescaled(task.space, 0.15, 0.85)),
    ),
    "three parameters added": lambda task: (with_fewer(task), task),
    "top budget tripled": lambda task: (changed(task, max_budget=task.max_budget // 3), task),
}


def sweep(task, seed, total, warm_start=None):
    tuner = Halve(task, seed, 1, total=total, warm_start=warm_start)
    return simulate(task, tuner, horizon=total)["improvements"], tuner.scheduler.result()


def report(runs, names, n_seeds):
    def curve(label, name, seed, warm):
        def run():
            before, task = CHANGES[label](runs.task(name))
            earlier = sweep(before, 1000 + seed, EARLIER_SPEND)[1] if warm else None
            return sweep(task, seed, SPEND, earlier)[0]

        return runs.regret(name, runs.kept("halve-warm", f"{label}-{name}-{seed}-{warm}", run))

    rows = []
    for label in CHANGES:
        both = [
            np.array([[curve(label, n, s, warm) for s in range(n_seeds)] for n in names]) for warm in (0, 1)
        ]
        rows.append([label, *(with_interval(lambda c, t=t: at(c, t), c) for t in (2.5, SPEND) for c in both)])
    header = ["Change since the earlier sweep", "Cold, 2.5", "Warm, 2.5", f"Cold, {SPEND}", f"Warm, {SPEND}"]
    print_table(f"Regret by spend, with and without a warm start ({n_seeds} seeds)", header, rows)
