"""How much each parameter matters.

An additive model, with a curve for each range and a level for each option, is fitted to the trials' ranks.
A parameter's importance is the fit that is lost without it, less what chance would give. So it gets no credit
for moving along with another, as idle parameters do under a sampler that learns.
"""

import numpy as np

from .._values.nodes import Node, Numeric
from .._values.result import Result
from ._frame import Array, Frame, ranks

_MOST_TRIALS, _MOST_TERMS, _MOST_OPTIONS = 5000, 1500, 40
_FEWEST_TRIALS, _FEWEST_SPARE = 10, 4
_RIDGE = 0.01


def importance(result: Result) -> dict[str, float]:
    """For each parameter's path, the share of the variation in rank that it alone explains, largest first.

    Each trial counts once, ranked among those that began at the same budget. Effects that arise only from
    parameters in combination are not counted. The dict is empty if there are too few trials to tell.
    """
    return importance_of(Frame(result))


def importance_of(frame: Frame) -> dict[str, float]:
    rows = frame.sample(np.flatnonzero(frame.ok & frame.is_first), _MOST_TRIALS)
    if len(rows) < _FEWEST_TRIALS or not frame.parameters:
        return {}
    target, budgets = np.zeros(len(rows)), frame.budget[rows]
    for budget in np.unique(budgets):
        target[budgets == budget] = ranks(frame.loss[rows][budgets == budget])
    knots = int(np.clip(min(len(rows) // 3, _MOST_TERMS) // len(frame.parameters) + 1, 3, 8))
    terms = [_terms(node, values[rows], knots) for node, values in frame.parameters]
    shares = _unique_shares(terms, target)
    named = {node.path: share for (node, _), share in zip(frame.parameters, shares, strict=False)}
    return dict(sorted(named.items(), key=lambda item: -item[1]))


def _terms(node: Node, values: Array, knots: int) -> Array:
    """Columns centred where the parameter is active and 0 elsewhere, so a branch keeps its own effect."""
    active = ~np.isnan(values)
    seen = values[active]
    levels, counts = np.unique(seen, return_counts=True)
    if len(levels) < 2:
        return np.zeros((len(values), 0))
    if isinstance(node, Numeric):
        position = np.log(seen) if node.log else seen
        places = np.quantile(np.unique(position), np.linspace(0, 1, min(knots, len(levels))))
        columns = np.array([np.interp(position, places, hat) for hat in np.eye(len(places))[1:]]).T
    else:
        common = levels[np.argsort(-counts, kind="stable")][1 : _MOST_OPTIONS + 1]
        columns = (seen[:, None] == common).astype(float)
    terms = np.zeros((len(values), columns.shape[1]))
    terms[active] = columns - columns.mean(axis=0)
    return terms


def _unique_shares(terms: list[Array], target: Array) -> list[float]:
    design, total = np.hstack(terms), float(target @ target)
    inverse = np.linalg.inv(design.T @ design + _RIDGE * np.eye(design.shape[1]))
    weights = inverse @ (design.T @ target)
    freedom = 1 - _RIDGE * np.diag(inverse)  # how much of a free parameter each column is
    spare = len(target) - 1 - freedom.sum()
    if spare < _FEWEST_SPARE or total < 1e-12:
        return []
    noise = float(np.sum((target - design @ weights) ** 2) / spare)
    shares, start = [], 0
    for columns in terms:
        own = slice(start, start := start + columns.shape[1])
        lost = weights[own] @ np.linalg.solve(inverse[own, own], weights[own])
        shares.append(max(float(lost - noise * freedom[own].sum()) / total, 0.0))
    return shares
