"""The distributions that come in through sweep files and ConfigSpace. They have no public name."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

from attrs import field, frozen

from .._util.errors import DefinitionError, brief, finite_number, positive_number

_REACH = 8.3  # standard deviations; no 53-bit uniform number has a quantile further out
_LARGEST_EXPONENT = 700.0


@frozen
class Weighted:
    """A choice whose options are drawn in proportion to ``weights``. One with no weight is left out."""

    options: Sequence[Any]
    weights: Sequence[float]


@frozen(slots=False)
class Distribution:
    """A number that is drawn from a distribution, or, with ``log``, whose logarithm is.

    Attributes:
        shape: ``(mu, sigma)`` for a normal one, on the logarithm's scale with ``log``; ``(a, b)`` for a beta.
        low, high: as values. They cut a normal one off, and stretch a beta, which is otherwise 0 to 1.
        q: each draw is rounded to a multiple of it, which may lie out of range. An int gives ints.
    """

    family: Literal["uniform", "normal", "beta"]
    shape: tuple[float, ...] = ()
    low: float | None = field(default=None, kw_only=True)
    high: float | None = field(default=None, kw_only=True)
    log: bool = field(default=False, kw_only=True)
    q: int | float | None = field(default=None, kw_only=True)

    def checked(self) -> Distribution:
        """The same, with plain floats. A bad argument is a ``DefinitionError``."""
        names = {"uniform": (), "normal": ("mu", "sigma"), "beta": ("a", "b")}.get(self.family)
        if names is None or len(names) != len(self.shape):
            raise DefinitionError(f"{brief(self.family)} with {brief(self.shape)} is not a distribution")
        shape = tuple(
            finite_number(name, value) if name == "mu" else _positive(name, value)
            for name, value in zip(names, self.shape, strict=True)
        )
        bound = _positive if self.log else finite_number
        low, high = (0.0, 1.0) if self.family == "beta" else (None, None)
        if self.family == "uniform" or (self.low, self.high) != (None, None):
            low, high = self.low, self.high
        if self.family != "normal" or (low, high) != (None, None):
            low, high = bound("low", low), bound("high", high)
            if not low < high:
                raise DefinitionError(f"low ({low}) must be below high ({high})")
        q = None if self.q is None else _positive("q", self.q)
        checked = Distribution(
            self.family, shape, low=low, high=high, log=self.log, q=self.q if type(self.q) is int else q
        )
        start, end = checked._ends
        if not 0 < end - start < math.inf or (self.log and max(-start, end) > _LARGEST_EXPONENT):
            raise DefinitionError("the distribution is too wide or too narrow for floats")
        if self.family == "normal" and not checked._cut[2]:
            raise DefinitionError(f"the range {low} to {high} is too far from mu to be drawn")
        return checked

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest draw, before rounding."""
        if self.low is not None and self.high is not None:
            return self.low, self.high
        start, end = self._ends
        return (math.exp(start), math.exp(end)) if self.log else (start, end)

    def quantile(self, share: float) -> float:
        """The draw, before rounding, that ``share`` of all draws are below."""
        start, end = self._ends
        if self.family == "normal":
            sigma, below, mass = self._cut
            place = self.shape[0] + sigma * float(_special().ndtri(below + share * mass))
        else:
            unit = float(_special().betaincinv(*self.shape, share)) if self.family == "beta" else share
            place = start + unit * (end - start)
        low, high = self.bounds
        return min(max(math.exp(min(place, end)) if self.log else place, low), high)

    def share_below(self, value: float) -> float:
        low, high = self.bounds
        if not low < value < high:
            return float(value >= high)
        place = math.log(value) if self.log else value
        if self.family == "normal":
            sigma, below, mass = self._cut
            return (_normal_below((place - self.shape[0]) / sigma) - below) / mass
        start, end = self._ends
        unit = min((place - start) / (end - start), 1.0)
        return float(_special().betainc(*self.shape, unit)) if self.family == "beta" else unit

    @cached_property
    def _ends(self) -> tuple[float, float]:
        """The bounds, as logarithms with ``log``."""
        if self.low is None or self.high is None:
            mu, sigma = self.shape
            return mu - _REACH * sigma, mu + _REACH * sigma
        return (math.log(self.low), math.log(self.high)) if self.log else (self.low, self.high)

    @cached_property
    def _cut(self) -> tuple[float, float, float]:
        """A normal distribution's sigma, its share below the range, and its share within it."""
        mu, sigma = self.shape
        start, end = self._ends
        if start > mu:
            sigma = -sigma  # mirrored, as floats are finer near 0 than near 1
        below = _normal_below((start - mu) / sigma)
        return sigma, below, _normal_below((end - mu) / sigma) - below


def _positive(name: str, value: object) -> float:
    return positive_number(name, finite_number(name, value))


def _normal_below(z: float) -> float:
    return math.erfc(-z / math.sqrt(2)) / 2


def _special() -> Any:
    import scipy.special  # slow, and few spaces need it

    return scipy.special
