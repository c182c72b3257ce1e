"""What a sweep over examples knows call by call.

Within a sweep, a call is known by its config's point and its example's position in the shuffle. From one
sweep to the next it is known by their *keys*, which are digests of their content.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from attrs import frozen

from .._space.space import Point
from .evaluation import Outcome


@frozen
class ExampleResult:
    """One config's call on one example. ``row["answer"]`` is short for ``row.metrics["answer"]``.

    Attributes:
        index: the example's place in the list that was given. None if the checkpoint is too old to say.
        example: None if it is not at hand, as in a result that was loaded.
        error: why it failed, if ``on_error`` gave it its score.
    """

    index: int | None
    example: Any
    score: float
    metrics: dict[str, Any]
    error: str | None

    def __getitem__(self, name: str) -> Any:
        return self.score if name == "score" else self.metrics[name]


type Aggregate = Callable[[list[ExampleResult]], Any]


class CallRecord:
    def __init__(self, is_aggregated: bool = False) -> None:
        self.is_aggregated = is_aggregated
        self.outcomes: dict[Point, dict[int, Outcome]] = {}  # by position
        self.indices: list[int] = []  # by position, as far as the plan can reach
        self.keys: list[int] = []
        self.config_keys: dict[Point, str] = {}
        self.objective: dict[str, str] | None = None  # digests by name; None if its calls can't be passed on
        self.inherited: dict[str, dict[int, Outcome]] = {}  # from earlier sweeps, by the two keys
        self.refusal: str | None = None  # why the warm start gave none
        # Only a run has these.
        self.examples: Sequence[Any] = ()
        self.aggregate: Aggregate | None = None
        self._positions: dict[int, int] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"examples": (), "aggregate": None}  # the user's objects may not pickle

    def set_examples(self, first: int, indices: Sequence[int], keys: Sequence[int]) -> None:
        if first > len(self.keys) or len(indices) != len(keys):
            raise ValueError("examples that came before these are missing")
        self.indices[first : first + len(keys)] = indices
        self.keys[first : first + len(keys)] = keys
        self._positions.update(zip(keys, range(first, first + len(keys)), strict=True))
        for point, key in self.config_keys.items():
            self.set_config(point, key)

    def set_config(self, point: Point, key: str) -> None:
        """It takes over whatever calls it has inherited."""
        self.config_keys[point] = key
        outcomes = self.outcomes.setdefault(point, {})
        for example_key, outcome in self.inherited.get(key, {}).items():
            if (position := self._positions.get(example_key)) is not None:
                outcomes.setdefault(position, outcome)

    def n_reused(self, point: Point, budget: int) -> int:
        inherited = self.inherited.get(self.config_keys.get(point, ""))
        if not inherited:
            return 0
        own = self.outcomes[point].items()
        end = min(budget, len(self.keys))
        return sum(i < end and inherited.get(self.keys[i]) is outcome for i, outcome in own)

    def passed_on(self) -> Iterator[tuple[str, int, Outcome]]:
        """Its own calls, and all that it inherited."""
        for config_key, outcomes in self.inherited.items():
            yield from ((config_key, key, outcome) for key, outcome in outcomes.items())
        for point, config_key in self.config_keys.items():
            for position, outcome in self.outcomes[point].items():
                if outcome.error is None and position < len(self.keys):
                    yield config_key, self.keys[position], outcome

    def rows(self, point: Point, positions: Iterable[int]) -> list[ExampleResult]:
        """Those of the positions that have a score, in the user's order."""
        outcomes = self.outcomes.get(point, {})
        rows = [
            ExampleResult(
                self.indices[position] if position < len(self.indices) else None,
                self.examples[position] if position < len(self.examples) else None,
                outcome.score or 0.0,
                dict(outcome.metrics or {}),
                outcome.error,
            )
            for position in positions
            if (outcome := outcomes.get(position)) is not None
        ]
        return sorted(rows, key=lambda row: row.index or 0)
