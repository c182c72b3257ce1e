"""Samplers choose the config of each new trial."""

from ._protocol import Pending, Request, Sampler
from ._space_filling import Grid, LatinHypercube, Random
from ._tree.sampler import Tree

__all__ = ["Grid", "LatinHypercube", "Pending", "Random", "Request", "Sampler", "Tree"]
