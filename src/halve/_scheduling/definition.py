"""Everything, apart from the objective, that fixes a sweep's outcome."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from attrs import frozen

from .._model.evaluation import Evaluation
from .._model.goal import Direction, Goal
from .._model.plan import Plan
from .._model.result import Result
from .._model.schedules import Bracket
from .._model.warm_start import translate
from .._space.parser import parse_space
from .._space.space import Point, Space
from .._util.errors import DefinitionError, SpaceError, brief, whole_number
from ..iteration import BaseIteration
from ..samplers._default import Default
from ..samplers._protocol import Sampler
from .promotion import PromotionRule, rule_for

MAX_CONCURRENCY = 1_000_000

_WIDE_SPREAD = 16  # the ratio of budgets past which one slow evaluation holds up many quick ones


@frozen(kw_only=True)
class Definition:
    space: Space
    plan: Plan
    blocks: Iterable[Sequence[Bracket]]  # the plan's brackets: those given at first, and each appending
    goal: Goal
    sampler: Sampler
    seed: int
    lookahead: int
    initial: tuple[Point, ...]
    warm_start: tuple[Evaluation, ...]
    iteration: Callable[..., BaseIteration]
    rule: Callable[[int, Bracket], PromotionRule]  # from a bracket's number and rounds


def define(
    space: Any,
    plan: Plan,
    *,
    direction: Direction,
    sampler: Sampler | None,
    seed: int,
    concurrency: int,
    lookahead: int | None,
    initial_configs: Iterable[Mapping[str, Any]],
    warm_start: Result | None,
    iteration: Callable[..., BaseIteration],
) -> Definition:
    """Check what the user gave, and fill in the defaults."""
    parsed = parse_space(space)
    if not isinstance(plan, Plan):
        raise DefinitionError(f"plan must be a Plan, such as Plan.auto(27, 540), not {brief(plan)}")
    goal = Goal(direction)
    concurrency = whole_number("concurrency", concurrency, maximum=MAX_CONCURRENCY)
    if lookahead is None:
        lookahead = default_lookahead(plan, concurrency)
    _check_iteration(iteration)
    return Definition(
        space=parsed,
        plan=plan,
        blocks=(plan.brackets,),
        goal=goal,
        sampler=_checked_sampler(sampler),
        seed=whole_number("seed", seed, -(2**63), 2**64 - 1),
        lookahead=whole_number("lookahead", lookahead),
        initial=_initial_points(initial_configs, parsed, plan),
        warm_start=() if warm_start is None else translate(warm_start, parsed, direction),
        iteration=iteration,
        rule=rule_for(iteration, goal, parsed),
    )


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


def _check_iteration(iteration: Any) -> None:
    kind = getattr(iteration, "func", iteration)
    if not (isinstance(kind, type) and issubclass(kind, BaseIteration)):
        raise DefinitionError(
            f"iteration must be a BaseIteration class or a partial of one, not {brief(kind)}"
        )
    try:
        iteration(0, [1], [1], None)  # so that bad options are refused now
    except TypeError as error:
        raise DefinitionError(f"iteration: {error}") from None


def _initial_points(configs: Any, space: Space, plan: Plan) -> tuple[Point, ...]:
    if isinstance(configs, Mapping | str) or not isinstance(configs, Iterable):
        raise DefinitionError(f"initial_configs must be a list of configs, not {brief(configs)}")
    points = []
    most = plan.n_trials
    for number, config in enumerate(configs):
        if number >= most:
            raise DefinitionError(f"there are more initial_configs than the plan has trials ({most})")
        try:
            points.append(space.encode(config))
        except SpaceError as error:
            raise SpaceError(f"initial_configs[{number}]: {error}") from None
    return tuple(points)


def default_lookahead(plan: Plan, concurrency: int) -> int:
    """More fills the real workers better, but leaves the sampler an older history."""
    if concurrency == 1:
        return 1
    budgets = plan.budgets
    per_worker = 3 if budgets[-1] > _WIDE_SPREAD * budgets[0] else 2
    # A trial waits for the slowest of what it learns from, and among more workers the slowest is slower.
    per_worker += max(0, concurrency.bit_length() - 5)
    return min(per_worker * concurrency, max(concurrency, plan.n_trials // 4))
