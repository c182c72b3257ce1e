"""The default number of imaginary workers."""

from .._values.plan import Plan

_WIDE_SPREAD = 16  # the ratio of budgets past which one slow evaluation holds up many quick ones


def default_lookahead(plan: Plan, concurrency: int) -> int:
    """More fills the real workers better, but leaves the sampler an older history."""
    if concurrency == 1:
        return 1
    budgets = plan.budgets
    per_worker = 3 if budgets[-1] > _WIDE_SPREAD * budgets[0] else 2
    # A trial waits for the slowest of what it learns from, and among more workers the slowest is slower.
    per_worker += max(0, concurrency.bit_length() - 5)
    return min(per_worker * concurrency, max(concurrency, plan.n_trials // 4))
