"""What the tree knows of a choice: the recent ranks of each option."""

from bisect import bisect_right
from itertools import accumulate

from ..._values.nodes import Categorical

_DECAY = 0.98
_FINAL_EXPONENT = 8.0
_LEAST = 1e-12
_FORGOTTEN = 1e-6


class Tally:
    """Only options with a prior or a recent visit are stored, so long lists stay cheap."""

    __slots__ = ("alpha", "count", "depth", "has_branches", "prior", "strength", "sums", "visits")

    def __init__(self, node: Categorical, depth: int | None, alpha: float) -> None:
        """``depth`` is the most parameters that one option brings with it; None if it has no branches."""
        self.count, self.depth, self.alpha = len(node.values), depth or 0, alpha
        self.has_branches = depth is not None
        self.prior = {option: share for option, share in enumerate(node.prior or ()) if share}
        self.strength = node.prior_strength
        self.sums = dict.fromkeys(self.prior, (0.0, 0.0))  # option -> decayed (ranks, visits)
        self.visits = 0  # never decayed, so that a prior fades away fully

    def add(self, chosen: int, rank: float) -> None:
        # A new dict, as copies of this tally share the old one.
        self.sums = sums = {
            option: (ranks * _DECAY, visits * _DECAY)
            for option, (ranks, visits) in self.sums.items()
            if visits > _FORGOTTEN or option in self.prior
        }
        ranks, visits = sums.get(chosen, (0.0, 0.0))
        sums[chosen] = ranks + rank, visits + 1
        self.visits += 1

    def probabilities(self, progress: float) -> list[float]:
        """Each option's chance, once ``progress`` (0 to 1) of the trials have been proposed."""
        weights, other = self._weights(progress, 1.0)
        total = sum(weights) + other * (self.count - len(weights))
        stored = dict(zip(self.sums, weights, strict=True))
        return [stored.get(option, other) / total for option in range(self.count)]

    def draw(self, pick: float, progress: float, temp: float) -> int:
        """The option at ``pick`` in [0, 1)."""
        weights, other = self._weights(progress, temp)
        cuts, others = [0.0, *accumulate(weights)], self.count - len(weights)
        target = pick * (cuts[-1] + other * others)
        if target < cuts[-1] or not other * others:
            return list(self.sums)[bisect_right(cuts, target, hi=len(weights)) - 1]
        option = min(int((target - cuts[-1]) / other), others - 1)
        for stored in sorted(self.sums):
            option += stored <= option
        return option

    def exponent(self, progress: float) -> float:
        # Options that bring parameters settle later, so that none is dropped before those are tuned.
        return max(1.0, _FINAL_EXPONENT * progress) / (1 + self.depth)

    def merit(self, ranks: float, visits: float) -> float:
        """An option's mean rank, pulled towards a half while it has few visits."""
        return (ranks + self.alpha / 2) / (visits + self.alpha)

    def _weights(self, progress: float, temp: float) -> tuple[list[float], float]:
        """The weights of the stored options, and that of any other."""
        exponent = self.exponent(progress)
        weights = [self.merit(ranks, visits) ** exponent for ranks, visits in self.sums.values()]
        other = 0.5**exponent if len(weights) < self.count else 0.0
        if self.prior:
            fade = self.strength / (self.strength + self.visits)
            weights = [w * self.prior.get(o, _LEAST) ** fade for o, w in zip(self.sums, weights, strict=True)]
            other *= _LEAST**fade
        if temp != 1:
            top = max([*weights, other]) or 1.0  # a low temperature must not underflow every weight
            weights, other = [(weight / top) ** (1 / temp) for weight in weights], (other / top) ** (1 / temp)
        return weights, other
