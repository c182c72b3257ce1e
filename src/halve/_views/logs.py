"""Events as structlog lines, for applications that have asked for them. Nothing global is configured."""

import logging
import sys
from collections.abc import Callable
from typing import Any

from .._model.evaluation import Evaluation, Job
from .._model.result import n_planned
from .._space.secret_options import concealed
from .._space.space import Space
from ..events import (
    BracketFinished,
    EvaluationFinished,
    EvaluationStarted,
    Event,
    Retrying,
    SweepFinished,
    SweepStarted,
    TrialEliminated,
    TrialPromoted,
)


def log_listener() -> Callable[[Event], None] | None:
    """None unless structlog has been configured, or the standard logger "halve" lets INFO through."""
    standard = logging.getLogger("halve")
    if "structlog" not in sys.modules and not standard.isEnabledFor(logging.INFO):
        return None
    import structlog

    if structlog.is_configured():
        logger = structlog.get_logger("halve").bind()
    elif standard.isEnabledFor(logging.INFO):
        processors: list[Any] = [
            structlog.stdlib.filter_by_level,
            structlog.processors.KeyValueRenderer(key_order=["event"]),
        ]
        logger = structlog.wrap_logger(standard, processors, structlog.stdlib.BoundLogger, dict).bind()
    else:
        return None
    space: Space | None = None

    def listen(event: Event) -> None:
        nonlocal space
        if space is None and isinstance(event, EvaluationFinished):
            space = concealed(event.evaluation.space)
        _log(logger, event, space)

    return listen


def _log(logger: Any, event: Event, space: Space | None) -> None:
    match event:
        case SweepStarted(result=result):
            checkpoint = event.checkpoint and str(event.checkpoint)
            logger.info(
                "sweep_started",
                evaluations=n_planned(result),
                resumed=event.resumed,
                voided=event.voided,
                checkpoint=checkpoint,
            )
        case EvaluationStarted(job):
            _bound(logger, job).debug("evaluation_started")
        case EvaluationFinished(e) if e.score is None:
            _bound(logger, e).warning(
                "evaluation_failed", config=space and space.labels(e.point), error=e.error
            )
        case EvaluationFinished(e):
            _bound(logger, e).info(
                "evaluation_finished",
                score=e.score,
                **({} if e.reached is None else {"reached": e.reached}),
                **({} if e.feasible else {"feasible": False}),
                config=space and space.labels(e.point),
                duration=e.duration,
            )
        case Retrying(job, attempt, delay, reason, status):
            _bound(logger, job).warning(
                "retrying", attempt=attempt, delay=delay, reason=reason, status=status
            )
        case TrialPromoted(e, budget):
            _bound(logger, e).info("trial_promoted", to_budget=budget)
        case TrialEliminated(e):
            _bound(logger, e).debug("trial_eliminated")
        case BracketFinished(bracket):
            logger.info("bracket_finished", bracket=bracket)
        case SweepFinished(result):
            best = result.best
            logger.info(
                "sweep_finished",
                finished=result.finished,
                stop_reason=result.stop_reason and result.stop_reason.value,
                best_trial_id=best and best.trial_id,
                best_score=best and best.score,
                cost=result.cost,
            )


def _bound(logger: Any, of: Job | Evaluation) -> Any:
    return logger.bind(trial_id=of.trial_id, bracket=of.bracket, round=of.round, budget=of.budget)
