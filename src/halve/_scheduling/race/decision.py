"""One round's decision, as a function of the scores so far.

- The leader has the best plain mean among the candidates with the most examples. Of equals, it is the first.
- No challenger is sent further than the leader, who goes along.
- Every budget is a rung of one ladder, which depends only on the number of examples.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..._model.comparison import mean_and_stderr
from ...samplers._default.linalg import Array
from .noise import Differences
from .posterior import Threats, threats

_GROWTH = 1 / 7  # from one rung to the next
_FIRST_BUDGET = 5
_FIRST_CALLS = 100  # few candidates start higher, so that there is enough to estimate the noise from
_OPENING_SHARE = 1 / 3  # the most that it takes of a limited number of calls
_RISK_SHARE = 0.65  # a round's entrants carry this much of it. More gives fewer rounds, and more calls
_DECAY = 8  # a step's worth falls with this power of the evidence that will have come in before it
_LOWEST_PRICE = 0.01  # of the mean price, since free calls still take time


class Decision(NamedTuple):
    leader: int | None  # None if all are out
    confidence: float  # that its mean over all the examples is within the tolerance of the best
    budgets: dict[int, int]  # the next round, by candidate, in order. Empty when the race is over
    favourite: int | None = None  # a challenger that is more likely than not to beat the leader


def decide(
    scores: Sequence[Array | None],
    prices: Sequence[float | None] | None = None,
    *,
    rungs: Array,
    tolerance: float,
    confidence: float,
    width: int = 1,
    calls_left: float = math.inf,
) -> Decision:
    """Says who leads and how surely, and who should see more examples.

    Args:
        scores: each candidate's finite scores on the first examples, where higher is better, or ``None``
            if it is out of the race.
        prices: each candidate's mean price of a call, if known.
        rungs: the budgets that it can give, up to the number of examples.
        width: a round has at least this many calls, if so many are left to make.
        calls_left: a round has at most this many.
    """
    running = {i: np.asarray(row, float) for i, row in enumerate(scores) if row is not None}
    if not running:
        return Decision(None, 0.0, {})
    leader = _leader(running)
    top = len(running[leader])
    challengers = [i for i in running if i != leader]
    if not challengers:
        return Decision(leader, 1.0, {})

    differences = Differences(running[leader], [running[i] for i in challengers], tolerance)
    found = threats(differences, int(rungs[-1]))
    if 1 - found.risk >= confidence:
        return Decision(leader, 1 - found.risk, {})

    favourite = challengers[found.chances.argmax()] if found.chances.max() > 0.5 else None
    relative = _relative_prices(prices, [leader, *challengers])
    counts = differences.counts
    worth = _worth_of_steps(found, counts, rungs, top, relative[1:], relative[0])
    least = _least_worth(found, worth, min(_RISK_SHARE, 1 - (1 - confidence) / found.risk))
    targets = _targets(worth, least, counts, rungs, top, width, calls_left)
    budgets = {challengers[i]: int(targets[i]) for i in np.flatnonzero(targets > counts)}
    if targets.max() > top:
        budgets[leader] = int(targets.max())
    return Decision(leader, 1 - found.risk, dict(sorted(budgets.items())), favourite)


def ladder(n_examples: int) -> Array:
    """The budgets that a race can give."""
    rungs = [1]
    while rungs[-1] < n_examples:
        rungs.append(min(n_examples, rungs[-1] + math.ceil(rungs[-1] * _GROWTH)))
    return np.array(rungs)


def budgets_for(n_candidates: int, n_examples: int, width: int, n_calls: float) -> tuple[int, ...]:
    """The ladder, from the budget that all start at."""
    rungs = ladder(n_examples)
    wanted = max(_FIRST_BUDGET, max(_FIRST_CALLS, width) / n_candidates)
    first = rungs[np.searchsorted(rungs, min(wanted, n_examples))]
    first = min(first, rungs[rungs <= max(1, n_calls * _OPENING_SHARE / n_candidates)][-1])
    return tuple(rungs[rungs >= first].tolist())


def can_race(n_candidates: float, n_calls: float) -> bool:
    return n_candidates * _FIRST_BUDGET <= n_calls * _OPENING_SHARE


def _leader(scores: Mapping[int, Array]) -> int:
    top = max(map(len, scores.values()))
    means = {i: mean_and_stderr(row.tolist())[0] for i, row in scores.items() if len(row) == top}
    return max(means, key=means.__getitem__)


def _relative_prices(prices: Sequence[float | None] | None, candidates: list[int]) -> Array:
    """Their mean is 1, which also stands for a price that is not known."""
    given = np.array([None if prices is None else prices[i] for i in candidates], float)
    known = given[np.isfinite(given)]
    if not known.any():
        return np.ones(len(candidates))
    return np.where(np.isfinite(given), np.maximum(given / known.mean(), _LOWEST_PRICE), 1)


def _worth_of_steps(
    found: Threats, counts: Array, rungs: Array, top: int, prices: Array, leader_price: float
) -> Array:
    """For each challenger and rung, the worth of the step up to it for its price, or -1 if it is taken."""
    ahead = np.maximum(np.append(0, rungs[:-1]) - counts[:, None], 0)
    decay = (1 + ahead / found.evidence[:, None]) ** -_DECAY
    with_leader = np.maximum(prices, (prices + leader_price) / 2)
    price = np.where(rungs > top, with_leader[:, None], prices[:, None])
    return np.where(rungs > counts[:, None], found.worth[:, None] * decay / price, -1)


def _least_worth(found: Threats, worth: Array, share: float) -> float:
    """Challengers whose next step is worth this much carry ``share`` of the risk between them."""
    next_step = worth.max(axis=1)
    order = np.argsort(-next_step, kind="stable")
    carried = found.chances[order].cumsum()
    return float(next_step[order[np.searchsorted(carried, share * carried[-1])]])


def _targets(
    worth: Array, least: float, counts: Array, rungs: Array, top: int, width: int, calls_left: float
) -> Array:
    """Takes steps in order of worth, down to ``least`` and on to ``width`` calls, while the calls last."""
    is_affordable = rungs - counts[:, None] + np.maximum(rungs - top, 0) <= calls_left
    who, rung = np.nonzero((worth >= 0) & is_affordable)
    order = np.argsort(-worth[who, rung], kind="stable")
    who, rung = who[order], rung[order]
    steps = rungs[rung] - np.maximum(np.append(0, rungs)[rung], counts[who])
    calls = steps.cumsum() + np.maximum.accumulate(np.maximum(rungs[rung] - top, 0))
    wanted = max(int((worth[who, rung] >= least).sum()), int(np.searchsorted(calls, width)) + 1)
    taken = min(wanted, int((calls <= calls_left).sum()))
    targets = counts.copy()
    np.maximum.at(targets, who[:taken], rungs[rung[:taken]])
    return targets
