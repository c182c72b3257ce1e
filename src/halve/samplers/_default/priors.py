"""The user's priors, as a bonus on a config's promise that fades with evidence."""

import numpy as np

from ..._space.space import Categorical
from .encoding import Encoding
from .linalg import Array
from .opening import bumps

_DOUBT = 0.05  # the weight that a prior leaves to its least likely values, so that a wrong one is outgrown


class Priors:
    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        self._bumps: dict[int, tuple[Array, float]] = {}
        self._chances: dict[int, Array] = {}  # by cell
        for axis, node in enumerate(encoding.axes):
            if isinstance(node, Categorical) and node.prior:
                cells = np.argsort([encoding.unit(axis, option) for option in range(len(node.values))])
                self._chances[axis] = np.array(node.prior)[cells] / sum(node.prior)
            elif not isinstance(node, Categorical) and node.prior:
                centres, width = bumps(node)
                self._bumps[axis] = np.array(centres), max(width, 0.5 / encoding.cells[axis])

    def lean(self, units: Array, rng: np.random.Generator) -> None:
        """Redraw ``units`` from the priors, on the axes that have one."""
        for axis, (centres, width) in self._bumps.items():
            units[:, axis] = rng.normal(rng.choice(centres, len(units)), width)
        for axis, chances in self._chances.items():
            units[:, axis] = (rng.choice(len(chances), len(units), p=chances) + 0.5) / len(chances)

    def bonus(self, rows: Array, n_seen: int) -> Array:
        """The logarithm of the prior, raised to a power that falls as evaluations come in."""
        total = np.zeros(len(rows))
        for axis in (*self._bumps, *self._chances):
            liking = np.log(_DOUBT + (1 - _DOUBT) * self._liking(axis, rows[:, axis]))
            total += liking * min(3.0, self._encoding.axes[axis].prior_strength / max(1, n_seen))
        return total

    def _liking(self, axis: int, units: Array) -> Array:
        """From 0 to 1. An inactive parameter gets a typical value, so that priors favour no branch."""
        if axis in self._bumps:
            centres, width = self._bumps[axis]
            liking = np.exp(-0.5 * ((units[:, None] - centres) / width) ** 2).max(axis=1)
        else:
            chances = self._chances[axis]
            liking = chances[(np.nan_to_num(units) * len(chances)).astype(int)] / chances.max()
        return np.where(np.isnan(units), 0.7, liking)
