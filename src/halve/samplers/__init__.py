"""Samplers choose the config of each new trial."""

from ._protocol import Pending, Request, Sampler
from ._space_filling import Grid, LatinHypercube, Random

__all__ = ["Grid", "LatinHypercube", "Pending", "Random", "Request", "Sampler"]
