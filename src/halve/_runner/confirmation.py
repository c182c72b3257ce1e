"""Sets up a confirmation: a flat sweep of the leaders alone, with nothing taken over from their own sweep."""

import contextlib
import glob
import hashlib
from pathlib import Path

from attrs import evolve
from msgspec.structs import replace

from .._journal.header import describe
from .._journal.reader import load
from .._model.course import Block
from .._model.evaluation import Evaluation, trial_seed
from .._model.front import spread
from .._model.plan import MAX_EVALUATIONS, Plan
from .._model.result import Result
from .._model.warm_start import translate
from .._scheduling.definition import Definition
from .._util.errors import CheckpointError, DefinitionError, brief, whole_number
from ..iteration import SuccessiveHalving
from ..samplers import Random
from .run import Setup


def confirming(setup: Setup, result: Result, top: int, repeats: int) -> Setup:
    leaders = _leaders(result, whole_number("top", top), setup.definition)
    repeats = whole_number("repeats", repeats, maximum=MAX_EVALUATIONS)
    points = tuple(e.point for e in leaders)
    trial_ids = [e.trial_id for e in leaders]
    budget = setup.definition.plan.max_budget
    seed = trial_seed(setup.definition.seed, -1)
    objective = evolve(setup.objective, seed=seed, trials_per_seed=len(leaders))
    if (dataset := objective.dataset) is None:
        plan = Plan.flat(len(points) * repeats, budget=budget)
    elif budget * repeats > MAX_EVALUATIONS:
        raise DefinitionError(
            f"{repeats:,} repeats are over the limit of {MAX_EVALUATIONS:,} calls for a config"
        )
    else:
        plan = Plan.flat(len(points), budget=budget * repeats)
        # It begins with any examples that the sweep could not have been lucky on.
        positions = [(budget + number) % len(dataset.examples) for number in range(plan.max_budget)]
        objective = evolve(objective, dataset=dataset.taken(positions))
    definition = evolve(
        setup.definition,
        plan=plan,
        blocks=(Block(plan.brackets),),
        chooses=False,
        candidates=None,
        reproducible=True,
        sampler=Random(),
        iteration=SuccessiveHalving,
        seed=seed,
        initial=points * (plan.n_trials // len(points)),
        warm_start=(),
    )
    header = checkpoint = None
    if setup.checkpoint is not None and setup.header is not None:
        header = replace(
            describe(definition, objective, setup.version, setup.header.score_from), confirms=trial_ids
        )
        tag = hashlib.sha256(ascii([trial_ids, points, budget, repeats]).encode()).hexdigest()[:8]
        checkpoint = setup.checkpoint.with_stem(f"{setup.checkpoint.stem}.confirm-{tag}")
    return evolve(
        setup,
        definition=definition,
        objective=objective,
        limits=evolve(setup.limits, target=None, max_cost=_cost_left(setup, result, checkpoint)),
        checkpoint=checkpoint,
        header=header,
        warm_start=None,
        confirms=trial_ids,
    )


def _leaders(result: Result, top: int, definition: Definition) -> tuple[Evaluation, ...]:
    """In the sweep's own space, which a loaded result has only labels for."""
    if not isinstance(result, Result):
        raise DefinitionError(f"confirm takes the sweep's Result, not {brief(result)}")
    if result.goal.has_front and result.front:
        front = list({e.point: e for e in reversed(result.front)}.values())[::-1]  # each config once
        chosen = [front[i] for i in sorted(spread(list(map(result.goal.losses, front)), top))]
    else:
        chosen = result.leaderboard(top)
    if not chosen:
        raise DefinitionError("there is nothing to confirm, as no evaluation has succeeded")
    space = definition.space
    try:
        leaders = translate(evolve(result, evaluations=tuple(chosen)), space, definition.goal)
        is_ours = [space.encode(space.originals(e.point)) for e in leaders] == [e.point for e in leaders]
    except DefinitionError:
        is_ours = False
    if not is_ours or len({e.point for e in leaders}) < len(chosen):
        raise DefinitionError("the result is not this sweep's: its space or its direction is another")
    return leaders


def _cost_left(setup: Setup, result: Result, own: Path | None) -> float | None:
    """One cap covers the sweep and all its confirmations."""
    if (cap := setup.limits.max_cost) is None:
        return None
    left = cap - result.cost
    if (path := setup.checkpoint) is not None:
        for other in path.parent.glob(f"{glob.escape(path.stem)}.confirm-*{glob.escape(path.suffix)}"):
            with contextlib.suppress(CheckpointError):
                left -= 0 if other == own else load(other).cost
    if left <= 0:
        raise DefinitionError("the sweep has used up its max_cost, which covers confirmations too; raise it")
    return left
