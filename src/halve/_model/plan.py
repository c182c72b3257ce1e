"""The immutable plan of a sweep, and how ``Plan.auto`` spends a total budget.

These are its brackets if nothing is learnt on the way; `_scheduling/planner.py` chooses them otherwise.
They are small, so that there is a result early and the sampler soon hears how its picks end up.
None starts below a ninth of the top budget, where scores often say nothing about the end.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from typing import Any

from attrs import evolve, field, frozen

from .._util.errors import DefinitionError, brief, finite_number, whole_number
from .._util.text import Table, counted
from .race import RaceArgs
from .schedules import Bracket, Round, hyperband_brackets, successive_halving_schedule

EXPLORATION = 40  # in evaluations at the top budget; by then, a ninth has told what it can
_SHOWN = 50  # how much of an open-ended plan has brackets, in the same unit
MOST_OPENING = 12  # configs
_MOST_ROWS = 12  # with more, a table counts the brackets of each shape

MAX_EVALUATIONS = 20_000_000
MAX_BRACKETS = 1_000_000


@frozen
class AutoPlanArgs:
    """The arguments of ``Plan.auto``."""

    max_budget: int
    total_budget: int | None
    min_budget: int
    incremental: bool

    @property
    def rungs(self) -> tuple[int, ...]:
        """A ninth, a third and all of the top budget, without any that would cost more than it saves."""
        top = self.max_budget
        low, middle = (max(self.min_budget, (top + share // 2) // share) for share in (9, 3))
        return tuple(sorted({budget for budget in (low, middle) if 2 * budget <= top} | {top}))

    def n_screened(self, budget: int) -> int:
        """How many configs are tried at ``budget`` for each that gets the top one."""
        return min(14, round(1.6 * self.max_budget / budget))

    def n_opening(self, budget: int) -> int:
        """The same in an opening bracket, which is smaller so that its result comes early."""
        return min(MOST_OPENING, round(1.4 * self.max_budget / budget))


def _auto_brackets(allowance: AutoPlanArgs, already: int = 0) -> list[tuple[Bracket, int]]:
    """Brackets, each with how often it repeats, for what is left after ``already`` is spent."""
    top = allowance.max_budget
    incremental = allowance.incremental
    total = allowance.total_budget or _SHOWN * top
    left = total - already
    low, *higher = allowance.rungs
    if left < top:
        return []
    if not higher:
        return [(Bracket((Round(left // top, top),)), 1)]
    middle = higher[0] if len(higher) > 1 else low
    opening = _auto_bracket(allowance.n_opening(low), low, top)
    exploring = _auto_bracket(allowance.n_screened(low), low, top, middle if middle >= 2 * low else None)
    refining = _auto_bracket(5, middle, top) if middle > low else exploring
    runs = []
    spent = already
    for bracket, until in ((opening, 1), (exploring, EXPLORATION * top), (refining, total)):
        cost = bracket.total_budget(incremental)
        wanted = -((spent - until) // cost)
        if (count := min(wanted, (total - spent) // cost)) > 0:
            runs.append((bracket, count))
            spent += count * cost
        if count < wanted:
            break
    return _with_remainder(runs, total - spent, bracket.rounds[0].budget, allowance)


def _with_remainder(
    runs: list[tuple[Bracket, int]], left: int, low: int, allowance: AutoPlanArgs
) -> list[tuple[Bracket, int]]:
    """What can't pay for another whole bracket buys a smaller one, or else more configs in the last."""
    top = allowance.max_budget
    if allowance.total_budget is None:
        return runs
    if left < top:
        last, count = runs.pop()
        start, *later = last.rounds
        widened = Bracket((Round(start.n_configs + left // start.budget, start.budget), *later))
        return [*runs, *([(last, count - 1)] if count > 1 else []), (widened, 1)]
    n_configs = (left - top) // low + allowance.incremental
    return [*runs, (_auto_bracket(n_configs, low, top) if n_configs > 1 else Bracket((Round(1, top),)), 1)]


def _auto_bracket(n_configs: int, low: int, top: int, middle: int | None = None) -> Bracket:
    return Bracket((Round(n_configs, low), *([Round(2, middle)] if middle else []), Round(1, top)))


@frozen(repr=False)
class Plan:
    """How many configs are tried at which budgets. Make one with a class method.

    For ``auto``, the brackets and sizes are those of the expected course, or of its start if it has no end.
    """

    brackets: tuple[Bracket, ...]
    allowance: AutoPlanArgs | None = field(default=None, eq=False)  # set by `auto`
    is_open_ended: bool = False
    race_args: RaceArgs | None = None
    n_evaluations: int = field(init=False, eq=False)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.brackets, tuple) or {type(b) for b in self.brackets} != {Bracket}:
            raise DefinitionError("a plan needs at least one bracket; write it as Plan.of([(9, 1), (3, 3)])")
        object.__setattr__(self, "n_evaluations", sum(bracket.n_evaluations for bracket in self.brackets))
        _check_size(self.n_evaluations, len(self.brackets))

    @classmethod
    def hyperband(
        cls, max_budget: int, *, min_budget: int = 1, eta: int = 3, n_brackets: int | None = None
    ) -> Plan:
        """Hyperband: several brackets, from many configs on a small budget to a few on ``max_budget``.

        Each round keeps one config in ``eta``. With ``n_brackets``, only the most exploratory are run.
        """
        low, high = _budget_range(min_budget, max_budget)
        brackets = hyperband_brackets(high, whole_number("eta", eta, 2), low)
        if n_brackets is not None and whole_number("n_brackets", n_brackets) > len(brackets):
            raise DefinitionError(
                f"n_brackets is {n_brackets}, but budgets {low} to {high} give {len(brackets)}; "
                "repeat a plan with `plan * n`"
            )
        return cls(tuple(brackets[:n_brackets]))

    @classmethod
    def successive_halving(
        cls, n_configs: int, *, min_budget: int = 1, eta: int = 3, max_budget: int | None = None
    ) -> Plan:
        """One bracket, in which each round keeps one config in ``eta`` and gives it ``eta`` times the budget.

        With ``max_budget``, no round goes past it, and the last is raised to it.
        """
        rounds = successive_halving_schedule(
            whole_number("n_configs", n_configs),
            whole_number("min_budget", min_budget),
            whole_number("eta", eta, 2),
        )
        if max_budget is not None:
            low, high = _budget_range(min_budget, max_budget)
            kept = max(sum(budget <= high for _, budget in rounds), 1 + (low < high))
            *rounds, last = rounds[:kept]
            rounds.append(Round(last.n_configs, high))
        return cls.of(rounds)

    @classmethod
    def flat(cls, n_trials: int | None = None, *, budget: int = 1) -> Plan:
        """Every trial at one budget, with no halving. With no ``n_trials``, it runs until it is stopped."""
        if n_trials is None:
            return evolve(cls.flat(MAX_EVALUATIONS, budget=budget), is_open_ended=True)
        return cls.of([(whole_number("n_trials", n_trials), budget)])

    @classmethod
    def auto(
        cls,
        max_budget: int,
        total_budget: int | None = None,
        *,
        min_budget: int = 1,
        incremental: bool = False,
    ) -> Plan:
        """The plan to start with: it screens many configs cheaply, and adapts as their scores come in.

        Args:
            max_budget: the budget of one full run, such as its epochs.
            total_budget: the most to spend in all, in the same unit. With None, it runs until it is stopped.
            min_budget: no trial starts below this.
            incremental: whether a promoted trial goes on where it was, and so pays only for the added budget.
        """
        low, high = _budget_range(min_budget, max_budget)
        total = None if total_budget is None else whole_number("total_budget", total_budget)
        if total is not None and total < high:
            raise DefinitionError(
                f"total_budget ({total}) can't pay for one evaluation at max_budget ({high})"
            )
        return _spending(AutoPlanArgs(high, total, low, bool(incremental)))

    @classmethod
    def race(cls, max_budget: int, *, tolerance: float = 0.01, confidence: float = 0.95) -> Plan:
        """Every config of a finite space, ``over_examples``. More examples go to those that could still win.

        It ends when the leader's mean over ``max_budget`` examples is, with that ``confidence``, within
        ``tolerance`` of the best one. The tolerance is in the units of the score.
        """
        args = RaceArgs(finite_number("tolerance", tolerance), finite_number("confidence", confidence))
        if args.tolerance < 0:
            raise DefinitionError(f"tolerance must be at least 0, not {tolerance}")
        if not 0 < args.confidence <= 1:
            raise DefinitionError(f"confidence must be above 0 and at most 1, such as 0.95, not {confidence}")
        return evolve(cls.flat(1, budget=whole_number("max_budget", max_budget)), race_args=args)

    @classmethod
    def of(cls, *brackets: Bracket | Iterable[tuple[int, int]]) -> Plan:
        """Hand-made brackets, each a list of ``(n_configs, budget)``."""
        return cls(tuple(_bracket(number, rounds) for number, rounds in enumerate(brackets)))

    @property
    def n_trials(self) -> int:
        """The configs tried, if no failure leaves a slot to refill."""
        return sum(bracket.n_configs for bracket in self.brackets)

    @property
    def budgets(self) -> tuple[int, ...]:
        """The distinct budgets, ascending."""
        return tuple(sorted({budget for bracket in set(self.brackets) for _, budget in bracket.rounds}))

    @property
    def max_budget(self) -> int:
        """The top budget, at which the winner is chosen."""
        return max(bracket.rounds[-1].budget for bracket in self.brackets)

    def total_budget(self, incremental: bool = False) -> int:
        """What it spends. With ``incremental``, a promoted trial pays only for the added budget."""
        return sum(bracket.total_budget(incremental) for bracket in self.brackets)

    def __add__(self, other: Plan) -> Plan:
        if not isinstance(other, Plan):
            return NotImplemented
        _check_ends(self, other)
        return Plan(self.brackets + other.brackets)

    def __mul__(self, times: int) -> Plan:
        times = whole_number("the number of repeats", times)
        _check_ends(self)
        _check_size(self.n_evaluations * times, len(self.brackets) * times)
        return Plan(self.brackets * times)

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()

    def _table(self, incremental: bool = False) -> Table:
        if self.race_args is not None:
            tolerance, confidence = self.race_args
            end = f"the leader is {100 * confidence:g}% sure to be within {tolerance:g} of the best"
            total = self.allowance and self.allowance.total_budget
            end += f", or {total:,} calls are made" if total else ""
            return Table(f"Plan: a race on up to {self.max_budget:,} examples, until {end}", (), [], "")
        if self.is_open_ended and len(self.budgets) == 1:
            return Table(f"Plan: open-ended, every trial at budget {self.max_budget:,}", (), [], "")
        rows = []
        first = 0
        cycle = _cycle(self.brackets)
        runs = [(bracket, sum(1 for _ in equal)) for bracket, equal in groupby(cycle)]
        is_long = self.allowance is not None and len(runs) > _MOST_ROWS
        for bracket, count in Counter(cycle).items() if is_long else runs:
            numbers = f"{first}-{first + count - 1}" if count > 1 else str(first)
            rows.append(
                (
                    f"{count:,} x" if is_long else numbers,
                    " > ".join(f"{n}@{budget}" for n, budget in bracket.rounds),
                    f"{count * bracket.n_evaluations:,}",
                    f"{count * bracket.total_budget(incremental):,}",
                )
            )
            first += count
        if repeats := len(self.brackets) // len(cycle) - 1:
            once = Plan(cycle)
            rows.append(
                (
                    f"{first}-{len(self.brackets) - 1}",
                    f"the above, {counted(repeats, 'more time')}",
                    f"{repeats * once.n_evaluations:,}",
                    f"{repeats * once.total_budget(incremental):,}",
                )
            )
        total = self.total_budget(incremental)
        continued = self.total_budget(incremental=True)
        size = f"{counted(self.n_trials, 'trial')}, {counted(self.n_evaluations, 'evaluation')}"
        title = f"Plan: {size}, total budget {total:,}"
        if continued != total:
            title += f" ({continued:,} if trials continue)"
        if self.is_open_ended:
            title = "Plan: open-ended, beginning like this"
        return Table(title, ("bracket", "rounds (configs@budget)", "evaluations", "budget"), rows, "<<>>")


def _cycle(brackets: tuple[Bracket, ...]) -> tuple[Bracket, ...]:
    """The ``plan`` of a ``plan * n``, if it is short and its brackets differ; otherwise all the brackets."""
    for length in range(1, min(len(brackets) // 2, 64) + 1):
        if len(brackets) % length == 0 and brackets[length:] == brackets[:-length]:
            return brackets[:length] if length > 1 else brackets
    return brackets


def continuation(recorded: Plan, wanted: Plan, is_chosen: bool) -> Plan | None:
    """The plan to go on with, or None if ``wanted`` does not extend ``recorded``.

    ``is_chosen`` says that the recorded brackets were only expected. If not, they win over recomputed ones,
    as ``auto`` may change between releases.
    """
    if recorded.race_args or wanted.race_args:
        are_races = recorded.race_args and wanted.race_args
        return wanted if are_races and recorded.max_budget == wanted.max_budget else None
    old = recorded.allowance
    new = wanted.allowance
    if old is not None and new is not None and evolve(new, total_budget=old.total_budget) == old:
        if new == old:
            return recorded
        if (new.total_budget or math.inf) < (old.total_budget or math.inf):
            return None
        return wanted if is_chosen or wanted.is_open_ended else _spending(new, recorded.brackets)
    if widens(recorded, wanted):
        return wanted
    if recorded.is_open_ended and wanted.is_open_ended and widens(wanted, recorded):
        return recorded  # fewer configs are valid now
    if recorded.is_open_ended or wanted.is_open_ended or not starts_with(wanted, recorded):
        return None
    return recorded if wanted == recorded else evolve(wanted, allowance=None)


def starts_with(plan: Plan, start: Plan) -> bool:
    return plan.brackets[: len(start.brackets)] == start.brackets


def widens(old: Plan, new: Plan) -> bool:
    """Whether both are flat, and the new one has the old one's trials and perhaps more."""
    are_flat = all(p.allowance is None and len(p.brackets) == 1 and not p.brackets[0].s for p in (old, new))
    return are_flat and old.max_budget == new.max_budget and old.n_trials <= new.n_trials


def expected_brackets(allowance: AutoPlanArgs, start: Sequence[Bracket] = ()) -> tuple[Bracket, ...]:
    """How ``auto`` would go on after ``start``."""
    runs = _auto_brackets(allowance, sum(bracket.total_budget(allowance.incremental) for bracket in start))
    _check_size(
        sum(bracket.n_evaluations * count for bracket, count in runs), sum(count for _, count in runs)
    )
    return tuple(bracket for bracket, count in runs for _ in range(count))


def _spending(allowance: AutoPlanArgs, start: tuple[Bracket, ...] = ()) -> Plan:
    return Plan(start + expected_brackets(allowance, start), allowance, allowance.total_budget is None)


def _check_ends(*plans: Plan) -> None:
    if any(plan.race_args for plan in plans):
        raise DefinitionError("a race can't be joined to another plan, or repeated: raise its confidence")
    if any(plan.is_open_ended for plan in plans):
        raise DefinitionError("an open-ended plan can't be joined to another, or repeated: give it a total")


def _check_size(n_evaluations: int, n_brackets: int) -> None:
    for count, limit, noun in (
        (n_evaluations, MAX_EVALUATIONS, "evaluations"),
        (n_brackets, MAX_BRACKETS, "brackets"),
    ):
        if count > limit:
            raise DefinitionError(f"the plan has {count:,} {noun}, over the limit of {limit:,}")


def _budget_range(min_budget: int, max_budget: int) -> tuple[int, int]:
    low = whole_number("min_budget", min_budget)
    high = whole_number("max_budget", max_budget)
    if low > high:
        raise DefinitionError(f"min_budget ({low}) is above max_budget ({high})")
    return low, high


def _bracket(number: int, given: Any) -> Bracket:
    try:
        pairs = [(n, budget) for n, budget in (given.rounds if isinstance(given, Bracket) else given)]
    except TypeError, ValueError:
        pairs = []
    if not pairs:
        raise DefinitionError(f"bracket {number} must be a list of (n_configs, budget), not {brief(given)}")
    rounds = tuple(Round(whole_number("n_configs", n), whole_number("budget", b)) for n, b in pairs)
    for before, after in pairwise(rounds):
        if after.budget <= before.budget or after.n_configs > before.n_configs:
            raise DefinitionError(
                f"bracket {number}: {tuple(after)} can't follow {tuple(before)}; "
                "each round needs a larger budget and no more configs"
            )
    return Bracket(rounds)
