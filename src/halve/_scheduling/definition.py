"""Everything, apart from the objective, that fixes a sweep's outcome."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from attrs import evolve, frozen

from .._model.course import Block
from .._model.evaluation import Evaluation
from .._model.goal import Directions, Goal, Requirements
from .._model.plan import MAX_EVALUATIONS, AutoPlanArgs, Plan
from .._model.race import MAX_CANDIDATES, race_bracket
from .._model.result import Result
from .._model.schedules import Bracket
from .._model.warm_start import translate
from .._space.parser import parse_space
from .._space.region import Region, Valid, region_of
from .._space.space import Point, Space
from .._util.errors import DefinitionError, SpaceError, brief, whole_number
from ..iteration import BaseIteration, SuccessiveHalving
from ..samplers._default import Default
from ..samplers._protocol import BuiltIn, Sampler
from .promotion import IterationRule, PromotionRule, TopK
from .tradeoffs import Tradeoffs

MAX_CONCURRENCY = 1_000_000

_LEAST_WIDTH = 64  # calls in a race's round, so that it is the same race up to a concurrency of 32
_MOST_UNASKED = 1000  # configs that an open-ended `Plan.auto` races
_SMALL_TOTAL = 10  # top budgets; in less, learning which budgets to trust costs more than it saves


@frozen(kw_only=True)
class Definition:
    space: Space
    region: Region | None  # the configs that may be run, unless all the space's may
    plan: Plan
    blocks: Sequence[Block]  # the brackets that are known at the start
    chooses: bool  # whether the planner adds more
    reproducible: bool
    goal: Goal
    sampler: Sampler
    seed: int
    concurrency: int
    lookahead: int
    is_pinned: bool  # whether the user gave the lookahead
    initial: tuple[Point, ...]
    warm_start: tuple[Evaluation, ...]
    iteration: Callable[..., BaseIteration]
    candidates: tuple[Point, ...] | None = None  # if it is a race
    refills: bool = True  # whether new trials take the slots that failures leave empty

    @property
    def waits_for_history(self) -> bool:
        """Whether a new trial follows from a fixed part of the history, and so has to wait for it."""
        return self.reproducible and (self.sampler.learns or self.chooses or bool(self.candidates))

    def rule(self, number: int, bracket: Bracket, chosen: Block | None) -> PromotionRule:
        if self.iteration is not SuccessiveHalving:
            return IterationRule(self.iteration, self.goal, self.space, self.region, number, bracket)
        quotas = [n for n, _ in bracket.rounds]
        _, bars, outlook = chosen or Block((), None if self.refills else (None,) * bracket.s)
        if self.goal.is_plain:
            return TopK(self.goal, quotas, bars)
        return Tradeoffs(self.goal, bracket.rounds[-1].budget, number, quotas, bars, outlook)


def define(
    space: Any,
    plan: Plan,
    *,
    direction: Directions,
    require: Requirements | None,
    sampler: Sampler | None,
    seed: int,
    concurrency: int,
    lookahead: int | None,
    reproducible: bool | None,
    initial_configs: Iterable[Mapping[str, Any]],
    warm_start: Result | None,
    iteration: Callable[..., BaseIteration],
    valid: Valid | None = None,
    is_over_examples: bool = False,
    is_aggregated: bool = False,
) -> Definition:
    """Check what the user gave, and fill in the defaults."""
    parsed = parse_space(space)
    if not isinstance(plan, Plan):
        raise DefinitionError(f"plan must be a Plan, such as Plan.auto(27, 540), not {brief(plan)}")
    goal = Goal.of(direction, require, is_over_examples)
    concurrency = whole_number("concurrency", concurrency, maximum=MAX_CONCURRENCY)
    _check_iteration(iteration, goal)
    if not isinstance(reproducible, bool | None):
        raise DefinitionError(f"reproducible must be True, False or None, not {brief(reproducible)}")
    if reproducible is None:
        reproducible = not plan.is_open_ended
    sampler = _checked_sampler(sampler)
    region = region_of(parsed, valid)
    initial = _initial_points(initial_configs, parsed, region, plan)
    if region is not None:
        parsed = evolve(parsed, counted=region.survey(_most_trials(plan), initial))
    has_history = sampler.learns or not (reproducible and goal.is_plain)
    # A mean over fewer examples is noisy but never misleads, and the expected course allows for noise.
    may_adapt = has_history and iteration is SuccessiveHalving and not is_over_examples
    chooses = plan.allowance is not None and (
        plan.is_open_ended or (may_adapt and _pays_to_adapt(plan.allowance, goal))
    )
    if plan.is_open_ended and not chooses:
        # Only initial configs are repeated before the space is used up.
        n_trials = int(min(parsed.size + len(initial) - len(set(initial)), plan.n_trials))
        plan = evolve(Plan.flat(n_trials, budget=plan.max_budget), is_open_ended=True)
    definition = Definition(
        space=parsed,
        region=region,
        plan=plan,
        blocks=() if chooses else (Block(plan.brackets),),
        chooses=chooses,
        reproducible=reproducible,
        goal=goal,
        sampler=sampler,
        seed=whole_number("seed", seed, -(2**63), 2**64 - 1),
        concurrency=concurrency,
        lookahead=default_lookahead(plan, concurrency)
        if lookahead is None
        else whole_number("lookahead", lookahead),
        is_pinned=lookahead is not None,
        initial=initial,
        warm_start=() if warm_start is None else translate(warm_start, parsed, goal),
        iteration=iteration,
    )
    obstacle = _obstacle_to_racing(definition, is_over_examples, is_aggregated)
    if plan.race_args is not None and obstacle:
        raise DefinitionError(
            f"Plan.race {obstacle}; Plan.auto and Plan.successive_halving have no such limit"
        )
    return (
        _as_race(definition) if not obstacle and (plan.race_args or _pays_to_race(definition)) else definition
    )


def _obstacle_to_racing(definition: Definition, is_over_examples: bool, is_aggregated: bool) -> str:
    if not is_over_examples:
        return "needs an objective from halve.over_examples(...)"
    if is_aggregated:
        return "judges means over examples, so it can't have an aggregate"
    if definition.goal.has_front:
        return "picks one winner, so it can't have several objectives (make the others limits, with require=)"
    if definition.iteration is not SuccessiveHalving:
        return "decides its own promotions, so it can't have an iteration class"
    if definition.space.size > MAX_CANDIDATES:
        return f"tries every config, so it needs a space of at most {MAX_CANDIDATES:,} (give a Float a step)"
    return ""


def _pays_to_race(definition: Definition) -> bool:
    """``Plan.auto`` races if it can try every config. The user's own sampler may leave some out."""
    auto = definition.plan.allowance
    sampler = definition.sampler
    is_ours = isinstance(sampler, BuiltIn) and type(sampler).__module__.startswith("halve.")
    if auto is None or not is_ours or auto.min_budget > 1:
        return False
    if auto.total_budget is None:
        return definition.space.size <= _MOST_UNASKED
    from .race.decision import can_race

    return can_race(definition.space.size, auto.total_budget - auto.max_budget)


def _as_race(definition: Definition) -> Definition:
    from .race.decision import budgets_for

    plan = definition.plan
    lattice = definition.space.lattice
    every = lattice if definition.region is None else definition.region.listed(lattice)
    candidates = tuple(dict.fromkeys(chain(definition.initial, islice(every, MAX_CANDIDATES))))
    lookahead = definition.lookahead if definition.is_pinned else 2 * definition.concurrency
    n_calls = ((plan.allowance and plan.allowance.total_budget) or math.inf) - plan.max_budget
    budgets = budgets_for(len(candidates), plan.max_budget, race_width(lookahead), n_calls)
    blocks = (Block((race_bracket(len(candidates), budgets),)),)
    return evolve(
        definition,
        candidates=candidates,
        blocks=blocks,
        chooses=False,
        reproducible=True,
        lookahead=lookahead,
    )


def race_width(lookahead: int) -> int:
    return max(lookahead, _LEAST_WIDTH)


def _most_trials(plan: Plan) -> int:
    if plan.race_args is not None:
        return MAX_CANDIDATES
    if plan.allowance is None:
        return plan.n_evaluations  # any slot may be refilled
    total = plan.allowance.total_budget
    return MAX_EVALUATIONS if total is None else total // plan.allowance.rungs[0]


def _pays_to_adapt(auto: AutoPlanArgs, goal: Goal) -> bool:
    is_small = goal.is_plain and (auto.total_budget or 0) < _SMALL_TOTAL * auto.max_budget
    return len(auto.rungs) > 1 and not is_small


def _checked_sampler(sampler: Any) -> Sampler:
    if sampler is None:
        return Default()
    if isinstance(sampler, type):
        raise DefinitionError(f"sampler must be an instance: write {sampler.__name__}()")
    if not callable(getattr(sampler, "propose", None)) or not isinstance(
        getattr(sampler, "learns", None), bool
    ):
        raise DefinitionError(
            f"a sampler needs a propose(request) method and a bool `learns`: {brief(sampler)}"
        )
    checked: Sampler = sampler
    return checked


def _check_iteration(iteration: Any, goal: Goal) -> None:
    if iteration is not SuccessiveHalving and not goal.is_plain:
        raise DefinitionError(
            "an iteration class ranks by one loss, so it can't have several objectives or require"
        )
    kind = getattr(iteration, "func", iteration)
    if not (isinstance(kind, type) and issubclass(kind, BaseIteration)):
        raise DefinitionError(
            f"iteration must be a BaseIteration class or a partial of one, not {brief(kind)}"
        )
    try:
        iteration(0, [1], [1], None)  # so that bad options are refused now
    except TypeError as error:
        raise DefinitionError(f"iteration: {error}") from None


def _initial_points(configs: Any, space: Space, region: Region | None, plan: Plan) -> tuple[Point, ...]:
    if isinstance(configs, Mapping | str) or not isinstance(configs, Iterable):
        raise DefinitionError(f"initial_configs must be a list of configs, not {brief(configs)}")
    points = []
    most = MAX_EVALUATIONS if plan.is_open_ended or plan.race_args else plan.n_trials
    for number, config in enumerate(configs):
        if number >= most:
            raise DefinitionError(f"there are more initial_configs than the plan has trials ({most})")
        try:
            points.append(space.encode(config))
            if region is not None:
                region.check(points[-1])
        except SpaceError as error:
            raise SpaceError(f"initial_configs[{number}]: {error}") from None
    return tuple(points)


def default_lookahead(plan: Plan, concurrency: int) -> int:
    """More fills the real workers better, but leaves the sampler an older history."""
    if concurrency == 1:
        return 1
    per_worker = 4 if len(plan.budgets) > 1 else 2  # cheap trials must make up for a slow one
    # A trial waits for the slowest of what it learns from, and among more workers the slowest is slower.
    per_worker += max(0, concurrency.bit_length() - 5)
    if plan.is_open_ended:
        return per_worker * concurrency
    return min(per_worker * concurrency, max(concurrency, plan.n_trials // 4))
