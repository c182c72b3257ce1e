"""How much each parameter matters.

An additive model, with a curve for each range and a level for each option, is fitted to the scores. A
parameter's importance is how far its fitted effect varies across its range, less what noise alone would give.
The effects are fitted together, so a parameter gets no credit for moving along with another, as idle ones do
under a sampler that learns.
"""

from typing import NamedTuple

import numpy as np

from .._model.result import Result
from .._space.space import Node, Numeric, Space
from ._frame import Array, Frame

_MOST_TRIALS = 5000
_MOST_TERMS = 1500
_MOST_OPTIONS = 40
_FEWEST_TRIALS = 10
_FEWEST_SPARE = 4
_RIDGE = 0.05


class _Terms(NamedTuple):
    columns: Array  # a row for each trial
    spread: Array  # the columns' covariance, were the parameter drawn evenly


def importance(result: Result) -> dict[str, float]:
    """For each parameter's path, its share of the score's variation across the space, largest first.

    Each trial counts once, at its first budget. What the shares leave of 1 is noise, and effects that arise
    only from parameters in combination. The dict is empty if there are too few different scores to tell.
    """
    return importance_of(Frame(result))


def importance_of(frame: Frame) -> dict[str, float]:
    rows = frame.sample(np.flatnonzero(frame.ok & frame.is_first), _MOST_TRIALS)
    if len(rows) < _FEWEST_TRIALS or not frame.parameters:
        return {}
    budgets = frame.budget[rows][:, None] == np.unique(frame.budget[rows])
    knots = int(np.clip(min(len(rows) // 4, _MOST_TERMS) // len(frame.parameters) + 1, 3, 8))
    reaches = _reaches(frame.result.space)
    terms = [_terms(node, values[rows], knots, reaches[node.path]) for node, values in frame.parameters]
    shares = _shares(terms, budgets, _tamed(frame.score[rows], budgets))
    named = {node.path: share for (node, _), share in zip(frame.parameters, shares, strict=False)}
    return dict(sorted(named.items(), key=lambda item: -item[1]))


def _tamed(scores: Array, budgets: Array) -> Array:
    """Distances from each budget's median, with the far ones drawn in, so that a few can't decide it all."""
    distances = scores / 2 - budgets @ np.array([np.median(scores[own] / 2) for own in budgets.T])
    sizes = np.abs(distances[distances != 0])
    scale = np.quantile(sizes, 0.75, method="lower") if len(sizes) else 1.0
    return np.asarray(np.arcsinh(np.clip(distances, -30 * scale, 30 * scale) / scale / 2))


def _reaches(space: Space) -> dict[str, float]:
    """The share of the space in which each parameter is active, by path. Conditions call for an estimate."""
    reaches: list[float] = []
    if space.is_conditional:
        units = np.random.default_rng(0).random((1000, len(space.nodes))).tolist()
        reaches = np.mean([[c is not None for c in space.from_units(row)] for row in units], axis=0).tolist()
    else:
        for node in space.nodes:
            reaches.append(1.0 if node.parent < 0 else reaches[node.parent] / space.nodes[node.parent].count)
    return {node.path: reach for node, reach in zip(space.nodes, reaches, strict=True)}


def _terms(node: Node, values: Array, knots: int, reach: float) -> _Terms:
    """Columns centred where the parameter is active and 0 elsewhere, so a branch keeps its own effect."""
    active = ~np.isnan(values)
    seen = np.log(values[active]) if isinstance(node, Numeric) and node.log else values[active]
    levels, counts = np.unique(seen, return_counts=True)
    if len(levels) < 2:
        return _Terms(np.zeros((len(values), 0)), np.zeros((0, 0)))
    if isinstance(node, Numeric):
        even = np.linspace(levels[0], levels[-1], 50)
        count = min(knots, len(levels))
        # Halfway between even and where the trials are: both the ends and the crowded middle get their bends.
        places = (np.quantile(levels, np.linspace(0, 1, count)) + np.linspace(even[0], even[-1], count)) / 2
        tried, evenly = (
            np.array([np.interp(x, places, hat) for hat in np.eye(count)]).T for x in (seen, even)
        )
    else:
        common = levels[np.argsort(-counts, kind="stable")][:_MOST_OPTIONS]
        tried, evenly = ((x[:, None] == common).astype(float) for x in (seen, levels))
    columns = np.zeros((len(values), tried.shape[1]))
    columns[active] = tried - tried.mean(axis=0)
    return _Terms(columns, reach * np.cov(evenly.T, bias=True))


def _shares(terms: list[_Terms], budgets: Array, target: Array) -> list[float]:
    design = np.hstack([*(own.columns for own in terms), budgets])
    inverse = np.linalg.inv(design.T @ design + _RIDGE * np.eye(design.shape[1]))
    weights = inverse @ (design.T @ target)
    spare = len(target) - (1 - _RIDGE * np.diag(inverse)).sum()
    if spare < _FEWEST_SPARE or not target.any():
        return []
    noise = float(np.sum((target - design @ weights) ** 2) / spare)
    variances = []
    start = 0
    for columns, spread in terms:
        own = slice(start, start := start + columns.shape[1])
        doubt = noise * (
            inverse[own, own] - _RIDGE * inverse[own] @ inverse[:, own]
        )  # the weights' covariance
        variances.append(max(float(weights[own] @ spread @ weights[own] - np.sum(spread * doubt)), 0.0))
    return [variance / (sum(variances) + noise) for variance in variances]
