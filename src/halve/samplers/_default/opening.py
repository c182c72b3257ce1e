"""Proposals for the time before there is anything to learn from."""

import heapq
import math
import random
from typing import Any

from ..._space.nodes import Categorical, Node, Normal, Numeric
from ..._space.space import Point
from .._protocol import Request

_REVISITS = 2
_BLOCK = 8  # each run of this many trials is a Latin hypercube

_LISTED_WIDTH = 0.08
_MOST_BUMPS = 32


def opening(request: Request) -> Point:
    """The middle of the space or the priors' favourite, then an even spread that leans to the priors."""
    return _completed(request, (None,) * len(request.space.nodes))


def revisit(request: Request) -> Point | None:
    """For the first trials of a warm start: the earlier sweep's best configs, moved into range."""
    if request.index is None or request.index >= _REVISITS or request.attempt:
        return None
    loss = request.goal.loss
    ranks = (
        (e.budget, -loss(e.score), -i)
        for i, e in enumerate(request.warm_start)
        if e.score is not None and e.feasible
    )
    leaders = dict.fromkeys(request.warm_start[-position].point for *_, position in heapq.nlargest(8, ranks))
    for given in list(leaders)[request.index :]:
        point = _completed(request, given)
        if point not in request.tried and request.is_valid(point):
            return point
    return None


def _completed(request: Request, given: Point) -> Point:
    rng = request.rng()
    point = list[Any]()
    index = None if request.attempt else request.index
    strata = random.Random(f"{request.seed} {(index or 0) // _BLOCK}")
    for node, value in zip(request.space.nodes, given, strict=True):
        cell = strata.sample(range(_BLOCK), _BLOCK)[(index or 0) % _BLOCK]
        unit = rng.random() if index is None else (cell + rng.random()) / _BLOCK
        if not node.is_active(point):
            point.append(None)
        elif value is not None:
            point.append(node.nearest(value) if isinstance(node, Numeric) else value)
        elif index == 0:
            point.append(_favourite(node, unit))
        elif node.prior and rng.random() * (node.prior_strength + len(request.history)) < node.prior_strength:
            point.append(_from_prior(node, rng))
        else:
            point.append(node.from_unit(unit))
    return tuple(point)


def _favourite(node: Node, unit: float) -> Any:
    if isinstance(node, Categorical):
        return node.prior.index(max(node.prior)) if node.prior else node.from_unit(unit)
    if node.prior is None:
        return node.from_unit(0.5)
    value = node.prior[0] if isinstance(node.prior, tuple) else node.prior.mean
    return node.nearest(value)


def _from_prior(node: Node, rng: random.Random) -> Any:
    if isinstance(node, Categorical):
        return rng.choices(range(len(node.values)), node.prior)[0]
    centres, width = bumps(node)
    return node.from_unit(min(max(rng.gauss(rng.choice(centres), width), 0.0), 1.0))


def bumps(node: Numeric) -> tuple[list[float], float]:
    """The centres of equally likely bell curves, and their common width."""
    if isinstance(node.prior, Normal):
        centre = node.to_unit(node.prior.mean)
        width = node.to_unit(node.prior.mean + node.prior.std) - centre
        return [centre], min(max(width, 1e-9), 1e3)
    values = sorted(node.prior or ())
    return [node.to_unit(value) for value in values[:: math.ceil(len(values) / _MOST_BUMPS)]], _LISTED_WIDTH
