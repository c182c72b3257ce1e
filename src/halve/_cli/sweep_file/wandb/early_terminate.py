"""W&B's ``early_terminate`` as a plan: its checks are the lower budgets, and the top is the script's own end.

W&B compares a run with whichever runs have come before it. Here it is compared with the rest of its bracket,
so the outcome depends on no timing. A bracket is small enough for its leaders to stay paused.
"""

import math
from typing import Any, NamedTuple

from attrs import evolve, frozen

from ...._model.plan import Plan
from ...._model.schedules import Bracket, Round
from ...._space.ranges import flag
from ...._sweep import Sweep
from ...._util.errors import DefinitionError, finite_number, whole_number
from ..keys import one_of
from .keys import used

MOST_RUNS = 100_000  # stands for no end, as only a flat plan or `Plan.auto` can be open-ended

_KEYS = ("type", "min_iter", "max_iter", "s", "eta", "strict")
_MOST_CHECKS = 100
_MOST_PAUSED = 9
_LARGEST_ETA = 1000


class Ladder(NamedTuple):
    checks: list[int]
    end: int | None  # the file's own figure for a whole run
    eta: float
    is_strict: bool

    def plan(self, n_runs: int) -> tuple[Plan, list[str]]:
        """The brackets, which start ``n_runs`` between them, and what to say of them."""
        n_brackets = math.ceil(n_runs / int(_MOST_PAUSED * self.eta))
        size, n_larger = divmod(n_runs, n_brackets)
        checks = self.checks[: len(self._sizes(size + bool(n_larger))) - 1]
        top = self.end or max(int(checks[-1] * self.eta), checks[-1] + 1)
        runs = (size + 1, n_larger), (size, n_brackets - n_larger)
        plan = Plan(sum(((self._bracket(n, top),) * count for n, count in runs), ()))
        remarks = [
            f"Runs are checked after {', '.join(map(str, checks))} values of the metric, "
            f"and the best 1 in {self.eta:g} of a bracket go on.",
            f"The last round is shown as {top}, but lasts to the script's own end, sooner or later.",
        ]
        if len(checks) < len(self.checks):
            remarks.insert(1, "There is no later check, since one run of a bracket is left by then.")
        return plan, remarks

    def _sizes(self, n_runs: int) -> list[int]:
        """How many come to each check that can stop one, and how many go on from the last."""
        sizes = [n_runs]
        while len(sizes) == 1 or (sizes[-1] > 1 and len(sizes) <= len(self.checks)):
            sizes.append(math.ceil(n_runs / self.eta ** len(sizes)))
        return sizes

    def _bracket(self, n_runs: int, top: int) -> Bracket:
        *checked, n_left = self._sizes(n_runs)
        return Bracket((*map(Round, checked, self.checks, strict=False), Round(n_left, top)))


def read_ladder(given: Any, notes: list[str]) -> Ladder | None:
    spec = used("early_terminate", given, _KEYS, _KEYS, notes)
    if spec.get("type") == "envelope":
        notes.append("early_terminate has no effect: of its types, only hyperband is known")
        return None
    one_of("early_terminate.type", spec.get("type", "hyperband"), ["hyperband"])
    eta = finite_number("early_terminate.eta", spec.get("eta", 3))
    if not 1 < eta <= _LARGEST_ETA:
        raise DefinitionError(
            f"early_terminate.eta must be above 1 and at most {_LARGEST_ETA:,}, not {eta:g}"
        )
    is_strict = flag("early_terminate.strict", spec.get("strict", True))
    counts = {
        key: whole_number(f"early_terminate.{key}", spec[key], maximum=10**12)
        for key in ("min_iter", "max_iter", "s")
        if key in spec
    }
    end = None
    if "max_iter" in counts and "s" in counts:
        end = counts.pop("max_iter")
        checks = {int(end / eta**k) for k in range(1, min(counts.pop("s"), _MOST_CHECKS) + 1)} - {0}
        if not checks:
            raise DefinitionError(f"early_terminate has no check, as max_iter ({end}) is below eta ({eta:g})")
    elif "min_iter" in counts:
        first = counts.pop("min_iter")
        checks = {int(min(first * eta**k, 2**53)) for k in range(_MOST_CHECKS)}
    else:
        raise DefinitionError("early_terminate needs min_iter, or both max_iter and s")
    notes += (
        f"early_terminate.{key} has no effect beside {'max_iter' if end else 'min_iter'}" for key in counts
    )
    return Ladder(sorted(checks), end, eta, is_strict)


@frozen(eq=False, repr=False)
class SweepWithoutRefills(Sweep):
    """Where failures leave too few to promote, no new trial starts: it would be past the cap or the grid."""

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        definition = evolve(self._setup.definition, refills=False)
        object.__setattr__(self, "_setup", evolve(self._setup, definition=definition))
