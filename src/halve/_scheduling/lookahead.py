"""The default number of imaginary workers."""

from .._values.plan import Plan


def default_lookahead(plan: Plan, concurrency: int) -> int:
    """More fills the real workers better, but leaves the sampler an older history."""
    if concurrency == 1:
        return 1
    return min(3 * concurrency, max(concurrency, plan.n_trials // 4))
