"""A race: its settings, its candidates, and the rounds that it has decided on.

It is one bracket, whose rounds are the budgets that a candidate can have, with a slot for each candidate.
A candidate's number is its trial id. It may skip budgets, and one *round of the race* mixes several.
"""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from .evaluation import Evaluation
from .schedules import Bracket, Round

MAX_CANDIDATES = 100_000


class RaceArgs(NamedTuple):
    tolerance: float
    confidence: float


# `Plan.auto` has a total to spend, and can't know the scale of the scores.
AUTO_RACE = RaceArgs(0.0, 0.999)


class RaceRound(NamedTuple):
    """The standing before a round, and who runs in it. The last has no slots."""

    leader: int | None
    confidence: float
    slots: Sequence[int]


def race_bracket(n_candidates: int, budgets: Iterable[int]) -> Bracket:
    return Bracket(tuple(Round(n_candidates, budget) for budget in budgets))


def n_standing(rounds: Sequence[RaceRound], recorded: Container[int]) -> int:
    """How many still follow from the results. The decision to end is always made again."""
    for number, round_ in enumerate(rounds):
        if not round_.slots:
            return number
        if not all(slot in recorded for slot in round_.slots):
            return number + 1
    return len(rounds)


def as_raced(bracket: Bracket, evaluations: Iterable[Evaluation]) -> Bracket:
    """With the number of candidates that have come at least as far as each budget."""
    ends = Counter({e.trial_id: e.round for e in evaluations}.values())
    sizes = list(accumulate(ends[round_] for round_ in reversed(range(1, len(bracket.rounds)))))
    pairs = zip([bracket.n_configs, *reversed(sizes)], bracket.rounds, strict=True)
    return Bracket(tuple(Round(size, budget) for size, (_, budget) in pairs))
