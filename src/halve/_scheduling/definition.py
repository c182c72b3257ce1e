"""Everything, apart from the objective, that fixes a sweep's outcome."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from attrs import frozen

from .._values.checks import brief, whole_number
from .._values.errors import DefinitionError, SpaceError
from .._values.evaluation import Evaluation
from .._values.plan import Plan
from .._values.result import Direction, Result
from .._values.space import Point, Space
from .._values.space_parser import parse_space
from .._values.warm_start import translate
from ..iteration import BaseIteration
from ..samplers._default import Default
from ..samplers._protocol import Sampler
from .lookahead import default_lookahead

MAX_CONCURRENCY = 1_000_000


@frozen(kw_only=True)
class Definition:
    space: Space
    plan: Plan
    extensions: tuple[int, ...]  # the number of brackets at first, and after each appending
    direction: Direction
    sampler: Sampler
    seed: int
    lookahead: int
    initial: tuple[Point, ...]
    warm_start: tuple[Evaluation, ...]
    iteration: Callable[..., BaseIteration]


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
    if direction not in ("maximize", "minimize"):
        raise DefinitionError(f"direction must be 'maximize' or 'minimize', not {brief(direction)}")
    concurrency = whole_number("concurrency", concurrency, maximum=MAX_CONCURRENCY)
    if lookahead is None:
        lookahead = default_lookahead(plan, concurrency)
    _check_iteration(iteration)
    return Definition(
        space=parsed,
        plan=plan,
        extensions=(len(plan.brackets),),
        direction=direction,
        sampler=_checked_sampler(sampler),
        seed=whole_number("seed", seed, -(2**63), 2**64 - 1),
        lookahead=whole_number("lookahead", lookahead),
        initial=_initial_points(initial_configs, parsed, plan),
        warm_start=() if warm_start is None else translate(warm_start, parsed, direction),
        iteration=iteration,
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
    points, most = [], plan.n_trials
    for number, config in enumerate(configs):
        if number >= most:
            raise DefinitionError(f"there are more initial_configs than the plan has trials ({most})")
        try:
            points.append(space.encode(config))
        except SpaceError as error:
            raise SpaceError(f"initial_configs[{number}]: {error}") from None
    return tuple(points)
