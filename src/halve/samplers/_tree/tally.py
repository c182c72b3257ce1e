"""What the tree knows of a choice: the recent ranks of each option."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate

from ..._values.nodes import Categorical

_DECAY = 0.98
_FINAL_EXPONENT = 8.0
_LEAST = 1e-12
_FORGOTTEN = 1e-3


class Tally:
    """Only options with a prior or a recent visit are stored, so long lists stay cheap."""

    __slots__ = ("alpha", "count", "depth", "has_branches", "prior", "strength", "sums", "unit", "visits")

    def __init__(self, node: Categorical, depth: int | None, alpha: float) -> None:
        """``depth`` is the most parameters that one option brings with it; None if it has no branches."""
        self.count, self.depth, self.alpha = len(node.values), depth or 0, alpha
        self.has_branches = depth is not None
        self.prior = {option: share for option, share in enumerate(node.prior or ()) if share}
        self.strength = node.prior_strength
        # Option -> (ranks, visits), in multiples of `unit`. Growing the unit decays them all at once.
        self.sums, self.unit = dict.fromkeys(self.prior, (0.0, 0.0)), 1.0
        self.visits = 0  # never decayed, so that a prior fades away fully

    def __copy__(self) -> "Tally":
        twin = Tally.__new__(Tally)
        for name in self.__slots__:
            setattr(twin, name, getattr(self, name))
        twin.sums = dict(self.sums)
        return twin

    def add(self, chosen: int, rank: float) -> None:
        self.unit = unit = self.unit / _DECAY
        ranks, visits = self.sums.get(chosen, (0.0, 0.0))
        self.sums[chosen] = ranks + rank * unit, visits + unit
        self.visits += 1
        if unit > 100:
            self._forget()

    def _forget(self) -> None:
        unit, self.unit = self.unit, 1.0
        self.sums = {
            option: (ranks / unit, visits / unit)
            for option, (ranks, visits) in self.sums.items()
            if visits > _FORGOTTEN * unit or option in self.prior
        }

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

    def weigh(self, sums: Iterable[tuple[float, float]], progress: float, unit: float = 1.0) -> list[float]:
        """A weight for each (ranks, visits): the mean rank, pulled towards a half, to a growing power."""
        # Options that bring parameters settle later, so that none is dropped before those are tuned.
        exponent = max(1.0, _FINAL_EXPONENT * progress) / (1 + self.depth)
        alpha = self.alpha * unit
        return [((ranks + 0.5 * alpha) / (visits + alpha)) ** exponent for ranks, visits in sums]

    def _weights(self, progress: float, temp: float) -> tuple[list[float], float]:
        """The weights of the stored options, and that of any other."""
        weights = self.weigh(self.sums.values(), progress, self.unit)
        other = self.weigh([(0.0, 0.0)], progress)[0] if len(weights) < self.count else 0.0
        if self.prior:
            fade = self.strength / (self.strength + self.visits)
            weights = [w * self.prior.get(o, _LEAST) ** fade for o, w in zip(self.sums, weights, strict=True)]
            other *= _LEAST**fade
        if temp != 1:
            top = max([*weights, other]) or 1.0  # a low temperature must not underflow every weight
            weights, other = [(weight / top) ** (1 / temp) for weight in weights], (other / top) ** (1 / temp)
        return weights, other
