"""The global random streams that training with torch draws from, and a search for any others."""

import random
from collections.abc import Iterable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch

_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, torch.Generator)
_DEEPEST = 6  # enough for a transform in a list, in a dataset, in a subset
_LONGEST = 100  # a longer collection is data


class RandomState(NamedTuple):
    python: Any
    numpy: Any
    cpu: bytes
    cuda: list[bytes]

    @classmethod
    def now(cls) -> RandomState:
        numpy = np.random.get_state(legacy=False)
        numpy["state"] = {name: np.asarray(part).tolist() for name, part in numpy["state"].items()}
        cuda = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
        return cls(random.getstate(), numpy, _as_bytes(torch.get_rng_state()), list(map(_as_bytes, cuda)))

    def restore(self) -> None:
        random.setstate(self.python)
        np.random.set_state(self.numpy)
        torch.set_rng_state(_as_tensor(self.cpu))
        torch.cuda.set_rng_state_all(map(_as_tensor, self.cuda))


def covers(device: Any) -> bool:
    return device.type in ("cpu", "cuda")


def has_own_stream(owners: Iterable[Any], ignored: Iterable[Any] = ()) -> bool:
    """Whether one of them holds a random generator, whose state would be lost."""
    seen = set(map(id, ignored))
    level = list(owners)
    for _ in range(_DEEPEST):
        unseen = {id(value): value for value in level if id(value) not in seen}
        if any(isinstance(value, _GENERATORS) for value in unseen.values()):
            return True
        seen.update(unseen)
        level = [part for value in unseen.values() for part in _parts(value)]
    return False


def _parts(value: Any) -> Iterable[Any]:
    if type(value) in (list, tuple, dict):
        return () if len(value) > _LONGEST else value.values() if type(value) is dict else value
    return () if isinstance(value, type | ModuleType) else getattr(value, "__dict__", {}).values()


def _as_bytes(state: Any) -> bytes:
    return bytes(state.numpy())


def _as_tensor(state: bytes) -> Any:
    return torch.frombuffer(bytearray(state), dtype=torch.uint8)
