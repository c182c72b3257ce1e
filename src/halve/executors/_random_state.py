"""Gives each generator objective its own state of the global streams of ``random``, numpy and torch.

- A library counts once the program has imported it. None is imported here for that.
- A generator's stream starts from a seed that is drawn from the program's, so unseeded ones differ.
- Nothing is swapped while a generator's code runs. So those that run at once in threads share the streams.
- The program has its own streams back whenever no generator is in a round.
"""

import itertools
import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple


class _Stream(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], object]
    seed: Callable[[int], object]
    draw_seed: Callable[[], int]


def _numpy_stream(module: Any) -> _Stream:
    def get_state() -> tuple[Any, Any]:
        state = module.get_state(legacy=False)
        if state["bit_generator"] == "MT19937":  # numpy sets it from a list far sooner than from an array
            state["state"]["key"] = state["state"]["key"].tolist()
        return module.get_bit_generator(), state

    def set_state(saved: tuple[Any, Any]) -> None:
        bit_generator, state = saved
        module.set_bit_generator(bit_generator)
        module.set_state(state)

    return _Stream(get_state, set_state, module.seed, lambda: int(module.random() * 2**32))


def _torch_stream(torch: Any) -> _Stream:
    def draw_seed() -> int:
        return int(torch.randint(2**32, (), device="cpu"))

    generator = torch.default_generator
    return _Stream(generator.get_state, generator.set_state, generator.manual_seed, draw_seed)


def _cuda_stream(cuda: Any) -> _Stream:
    serials = itertools.count(1)

    def draw_seed() -> int:  # a real draw would run a kernel
        return int(cuda.initial_seed() + next(serials)) % 2**64

    return _Stream(cuda.get_rng_state_all, cuda.set_rng_state_all, cuda.manual_seed_all, draw_seed)


def _imported(name: str, *needed: str) -> Any:
    """None while the module lacks what is needed, as another thread may be in the middle of importing it."""
    module = sys.modules.get(name)
    return module if module is not None and all(hasattr(module, part) for part in needed) else None


class RandomState:
    """One generator's. Its code runs between ``enter`` and ``leave``, and a second ``leave`` does no harm."""

    def __init__(self) -> None:
        self.saved: dict[str, Any] = {}  # by library
        self.is_kept = False

    def enter(self) -> None:
        _globals.enter(self)

    def leave(self) -> None:
        _globals.leave(self)

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Meanwhile it stays in place until another generator enters, so most awaits need no swap."""
        self.is_kept = True
        try:
            yield
        finally:
            self.is_kept = False


class _Globals:
    """The process's streams, and whose state is in them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._program = RandomState()
        self._owner = self._program
        self._displaced = self._program
        self._running: set[RandomState] = set()
        self._streams = {
            "random": _Stream(random.getstate, random.setstate, random.seed, lambda: random.getrandbits(64))
        }

    def enter(self, state: RandomState) -> None:
        with self._lock:
            if not self._running:
                self._hand_over(state)
            self._running.add(state)

    def leave(self, state: RandomState) -> None:
        with self._lock:
            self._running.discard(state)
            if not self._running and not self._owner.is_kept:
                # The one that was displaced may be waiting for a thread that draws.
                self._hand_over(self._displaced if self._displaced.is_kept else self._program)

    def _hand_over(self, state: RandomState) -> None:
        if state is self._owner:
            return
        self._find_streams()
        for name, stream in self._streams.items():
            self._owner.saved[name] = stream.get()
            if name in state.saved:
                stream.set(state.saved[name])
            elif state is not self._program:
                self._start_afresh(name, stream)
        self._displaced = self._owner
        self._owner = state

    def _start_afresh(self, name: str, stream: _Stream) -> None:
        if name in self._program.saved:
            stream.set(self._program.saved[name])
        seed = stream.draw_seed()
        self._program.saved[name] = stream.get()
        stream.seed(seed)

    def _find_streams(self) -> None:
        streams = self._streams
        if "numpy" not in streams and (module := _imported("numpy.random", "seed", "set_bit_generator")):
            streams["numpy"] = _numpy_stream(module)
        if "torch" not in streams and (torch := _imported("torch", "default_generator", "randint", "cuda")):
            streams["torch"] = _torch_stream(torch)
        if (
            "torch" in streams
            and "cuda" not in streams
            and (cuda := sys.modules["torch"].cuda).is_initialized()
        ):
            streams["cuda"] = _cuda_stream(cuda)


_globals = _Globals()
