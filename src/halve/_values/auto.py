"""How ``Plan.auto`` spends a total budget."""

from attrs import frozen

from .schedules import Bracket, Round


@frozen
class Allowance:
    """The arguments of ``Plan.auto``."""

    max_budget: int
    total_budget: int
    min_budget: int
    incremental: bool


def spend(allowance: Allowance, already: int = 0) -> list[tuple[Bracket, int]]:
    """Brackets, each with how often it repeats, for what is left after ``already`` is spent."""
    top = allowance.max_budget
    budgets = sorted({max(allowance.min_budget, top // share) for share in (9, 3, 1)})
    left, runs = allowance.total_budget - already, []
    while budgets:
        bracket = Bracket(tuple(Round(3 ** (len(budgets) - 1 - i), b) for i, b in enumerate(budgets)))
        count, left = divmod(left, bracket.total_budget(allowance.incremental))
        runs.append((bracket, count))
        budgets = budgets[1:]
    return runs
