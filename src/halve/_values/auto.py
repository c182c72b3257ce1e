"""How ``Plan.auto`` spends a total budget.

Brackets are small, so that there is a result early and the sampler soon hears how its picks end up.
None starts below a ninth of the top budget, where scores often say nothing about the end.
"""

from attrs import frozen

from .schedules import Bracket, Round

_EXPLORATION = 40  # in evaluations at the top budget; by then, a ninth has told what it can


@frozen
class Allowance:
    """The arguments of ``Plan.auto``."""

    max_budget: int
    total_budget: int
    min_budget: int
    incremental: bool


def spend(allowance: Allowance, already: int = 0) -> list[tuple[Bracket, int]]:
    """Brackets, each with how often it repeats, for what is left after ``already`` is spent."""
    top, incremental = allowance.max_budget, allowance.incremental
    left = allowance.total_budget - already
    low, middle = (max(allowance.min_budget, (top + share // 2) // share) for share in (9, 3))
    if left < top:
        return []
    if 2 * low > top:  # screening would cost more than it saves
        return [(Bracket((Round(left // top, top),)), 1)]
    opening = _bracket(min(12, round(1.4 * top / low)), low, top)
    exploring = _bracket(min(14, round(1.6 * top / low)), low, top, middle if middle >= 2 * low else None)
    refining = _bracket(5, middle, top) if middle > low and 2 * middle <= top else exploring
    runs, spent = [], already
    for bracket, until in ((opening, 1), (exploring, _EXPLORATION * top), (refining, allowance.total_budget)):
        cost = bracket.total_budget(incremental)
        wanted = -((spent - until) // cost)
        if (count := min(wanted, (allowance.total_budget - spent) // cost)) > 0:
            runs.append((bracket, count))
            spent += count * cost
        if count < wanted:
            break
    return _with_remainder(runs, allowance.total_budget - spent, bracket.rounds[0].budget, allowance)


def _with_remainder(
    runs: list[tuple[Bracket, int]], left: int, low: int, allowance: Allowance
) -> list[tuple[Bracket, int]]:
    """What can't pay for another whole bracket buys a smaller one, or else more configs in the last."""
    top = allowance.max_budget
    if left < top:
        last, count = runs.pop()
        start, *later = last.rounds
        widened = Bracket((Round(start.n_configs + left // start.budget, start.budget), *later))
        return [*runs, *([(last, count - 1)] if count > 1 else []), (widened, 1)]
    n_configs = (left - top) // low + allowance.incremental
    return [*runs, (_bracket(n_configs, low, top) if n_configs > 1 else Bracket((Round(1, top),)), 1)]


def _bracket(n_configs: int, low: int, top: int, middle: int | None = None) -> Bracket:
    return Bracket((Round(n_configs, low), *([Round(2, middle)] if middle else []), Round(1, top)))
