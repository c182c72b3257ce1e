"""Budget arithmetic in exact integers, on the standard library alone.

Arguments out of range give an empty list. Arguments that are not integers are a ``TypeError``.
"""

import math
from collections.abc import Iterator, Sequence
from operator import index
from typing import NamedTuple

_MASK = 2**64 - 1


class Round(NamedTuple):
    """``n_configs`` trials, each evaluated at ``budget``."""

    n_configs: int
    budget: int


class Bracket(NamedTuple):
    """A sequence of rounds. The best trials of each round are promoted to the next, at a larger budget."""

    rounds: tuple[Round, ...]

    @property
    def s(self) -> int:
        """The number of promotions."""
        return len(self.rounds) - 1

    @property
    def n_configs(self) -> int:
        """The number of trials that start in the first round."""
        return self.rounds[0].n_configs

    @property
    def min_budget(self) -> int:
        """The first round's budget."""
        return self.rounds[0].budget

    @property
    def n_evaluations(self) -> int:
        """The number of evaluations in all the rounds."""
        return sum(n for n, _ in self.rounds)

    def total_budget(self, incremental: bool = False) -> int:
        """With ``incremental``, a promoted trial pays only for the added budget."""
        return sum(n * self.price(round_, incremental) for round_, (n, _) in enumerate(self.rounds))

    def price(self, round_: int, incremental: bool) -> int:
        """The budget that one trial of a round spends."""
        reached = self.rounds[round_ - 1].budget if incremental and round_ else 0
        return self.rounds[round_].budget - reached


def successive_halving_schedule(n_configs: int, min_budget: int = 1, eta: int = 3) -> list[Round]:
    """Rounds that keep one config in ``eta`` at ``eta`` times the budget, until one is left."""
    n = index(n_configs)
    budget = index(min_budget)
    eta = index(eta)
    if n < 1 or budget < 1 or eta < 2:
        return []
    rounds = [Round(n, budget)]
    while n > 1:
        n = max(1, n // eta)
        budget = budget * eta
        rounds.append(Round(n, budget))
    return rounds


def hyperband_brackets(max_budget: int, eta: int = 3, min_budget: int = 1) -> list[Bracket]:
    """Hyperband's brackets, the most exploratory first. Each ends at ``max_budget`` exactly."""
    max_budget = index(max_budget)
    eta = index(eta)
    min_budget = index(min_budget)
    if not 1 <= min_budget <= max_budget or eta < 2:
        return []
    count = 1
    while min_budget * eta**count <= max_budget:
        count += 1
    brackets = []
    for s in reversed(range(count)):
        n = -(-count * eta**s // (s + 1))
        rounds = (Round(max(1, n // eta**i), max_budget // eta ** (s - i)) for i in range(s + 1))
        brackets.append(Bracket(tuple(rounds)))
    return brackets


def promote_top_k(scores: Sequence[float], k: int) -> list[int]:
    """The indices of the ``k`` highest scores, best first. Ties go to the lower index; NaN ranks last."""
    numbers = [i for i, score in enumerate(scores) if score == score]
    numbers.sort(key=scores.__getitem__, reverse=True)
    numbers += (i for i, score in enumerate(scores) if score != score)
    return numbers[: max(0, index(k))]


def random_search_configs(n: int, dims: int, seed: int = 0) -> list[list[float]]:
    """A Latin hypercube: ``n`` rows in [0, 1), in which each column meets each of ``n`` strata once."""
    n = index(n)
    dims = index(dims)
    bits = _xorshift64(index(seed))
    if n < 1 or dims < 1:
        return []
    columns = []
    for _ in range(dims):
        strata = list(range(n))
        for i in range(n - 1, 0, -1):
            j = next(bits) * (i + 1) >> 64
            strata[i], strata[j] = strata[j], strata[i]
        columns.append([_inside(stratum, n, (next(bits) >> 11) / 2**53) for stratum in strata])
    return [list(row) for row in zip(*columns, strict=True)]


def _inside(stratum: int, n: int, offset: float) -> float:
    value = (stratum + offset) / n
    # Rounding can carry a value over its stratum's edge.
    return value if math.floor(value * n) == stratum else (stratum + 0.5) / n


def _xorshift64(seed: int) -> Iterator[int]:
    # SplitMix64 scrambles the seed, since 0 is a fixed point and close seeds start alike.
    state = (seed + 0x9E3779B97F4A7C15) & _MASK
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    state = (state ^ state >> 27) * 0x94D049BB133111EB & _MASK
    state = state ^ state >> 31 or 1
    while True:
        state ^= state << 13 & _MASK
        state ^= state >> 7
        state ^= state << 17 & _MASK
        yield state
