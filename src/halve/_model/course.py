"""The course that a sweep takes: the brackets that its plan fixed, and those that were chosen on the way."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from .evaluation import Evaluation
from .goal import Goal
from .schedules import Bracket, Round

# For each round but the last, the score that a trial needs in order to be promoted, if there is one.
type Bars = tuple[float | None, ...]


class Outlook(NamedTuple):
    """What a chosen bracket knows of the earlier ones, if the score alone does not decide."""

    powers: tuple[float, ...] | None = None  # of the budget, by which the required metrics grow
    # With several objectives, at its first budget: their scales, and the front of the trials promoted so far.
    shifts: tuple[float, ...] = ()
    poor: tuple[float, ...] = ()
    rivals: tuple[tuple[float, ...], ...] = ()


class Block(NamedTuple):
    """Brackets that were added together. One that was chosen has a block to itself, and ``bars``."""

    brackets: Sequence[Bracket]
    bars: Bars | None = None
    outlook: Outlook | None = None


def begun(blocks: Sequence[Block], evaluations: Collection[Evaluation]) -> list[Block]:
    """Without the chosen brackets after the last result, which are chosen again."""
    kept = list(blocks)
    if kept and kept[-1].bars is not None:
        n_begun = 1 + max((e.bracket for e in evaluations), default=-1)
        excess = sum(len(block.brackets) for block in kept) - n_begun
        while excess > 0 and kept and kept[-1].bars is not None:
            kept.pop()
            excess -= 1
    return kept


def as_run(
    blocks: Sequence[Block], evaluations: Collection[Evaluation], goal: Goal, finished: bool
) -> list[Bracket]:
    """The brackets, without the slots that chosen ones are known to have left unused."""
    scores = defaultdict[tuple[int, int], list[float | None]](list)
    has_chosen = any(block.bars is not None for block in blocks)
    for e in evaluations if has_chosen else ():
        scores[e.bracket, e.round].append(e.score)
    brackets: list[Bracket] = []
    for block in begun(blocks, evaluations):
        if block.bars is None:
            brackets += block.brackets
            continue
        (bracket,) = block.brackets
        first = scores[len(brackets), 0]
        bar = block.bars[0] if block.bars else None
        is_over = len(first) == bracket.n_configs and not any(
            score is not None and (bar is None or goal.meets(score, bar)) for score in first
        )
        if finished or is_over:
            used = (
                Round(len(scores[len(brackets), i]), budget) for i, (_, budget) in enumerate(bracket.rounds)
            )
            bracket = Bracket(tuple(round_ for round_ in used if round_.n_configs))
        brackets.append(bracket)
    return brackets
