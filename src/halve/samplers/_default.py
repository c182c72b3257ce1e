"""The sampler that a sweep gets when it names none."""

from attrs import frozen

from .._values.space import Point
from ._protocol import BuiltIn, Request
from ._space_filling import Random


@frozen
class Default(BuiltIn):
    learns = True
    quick = False

    def propose(self, request: Request) -> Point:
        return Random().propose(request)
