"""The sampler that a sweep gets when it names none."""

from attrs import frozen

from ..._space.space import Point
from .._protocol import BuiltIn, Request
from .opening import opening, revisit

_FEWEST_SCORES = 5


@frozen
class Default(BuiltIn):
    """Bayesian optimisation across budgets, which turns to cheap local search in long runs."""

    learns = True
    quick = False

    def propose(self, request: Request) -> Point:
        if request.warm_start and (point := revisit(request)):
            return point
        if "search" not in request.cache:
            if request.space.size == 1 or not _has_evidence(request):
                return opening(request)
            from .search import Search

            request.cache["search"] = Search(request)
        found: Point | None = request.cache["search"].propose(request)
        if found:
            return found
        # Each point that is rejected would have the search made again.
        return opening(request) if request.region is None else request.region.draw(request.rng())


def _has_evidence(request: Request) -> bool:
    """Whether there are enough scores to learn from. Once true, it stays true."""
    cache = request.cache
    if "scores" not in cache:
        cache["scores"] = sum(e.score is not None for e in request.warm_start)
        cache["read"] = 0
    cache["scores"] += sum(e.score is not None for e in request.history[cache["read"] :])
    cache["read"] = len(request.history)
    return bool(cache["scores"] >= _FEWEST_SCORES)
