"""Which kind of search proposes each trial."""

import numpy as np

from ..._values.space import Point
from .._protocol import Request
from .encoding import Encoding
from .local import LocalSearch
from .nudge import Nudger
from .wide import WideSearch

_LAST_WIDE = 1500  # in evaluations
_NUDGE_SHARE = 0.4


class Search:
    """Early trials get the costly search of the whole space. Its share then falls, for cheaper ones."""

    def __init__(self, request: Request) -> None:
        encoding = Encoding(request.space)
        self._wide, self._local, self._nudger = (
            WideSearch(encoding, request),
            LocalSearch(encoding),
            Nudger(encoding),
        )
        self._early = min(max(15 * len(encoding.axes), 60), 200)

    def propose(self, request: Request) -> Point | None:
        size = len(request.history)
        kind, move, *entropy = request.uniforms(4)
        early = self._early * (1 if len(request.budgets) == 1 else 2)
        if size < _LAST_WIDE and kind * size**2 < early**2:
            return self._wide.propose(request, np.random.default_rng([int(u * 2**53) for u in entropy]))
        return (self._local.propose(request) if move >= _NUDGE_SHARE else None) or self._nudger.propose(
            request
        )
