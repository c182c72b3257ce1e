"""A numeric prior, on the unit scale of its parameter."""

import math

from ..._values.nodes import Normal, Numeric

_LISTED_WIDTH = 0.08
_MOST_BUMPS = 32


def bumps(node: Numeric) -> tuple[list[float], float]:
    """The centres of equally likely bell curves, and their common width."""
    if isinstance(node.prior, Normal):
        centre = node.to_unit(node.prior.mean)
        width = node.to_unit(node.prior.mean + node.prior.std) - centre
        return [centre], min(max(width, 1e-9), 1e3)
    values = sorted(node.prior or ())
    return [node.to_unit(value) for value in values[:: math.ceil(len(values) / _MOST_BUMPS)]], _LISTED_WIDTH
