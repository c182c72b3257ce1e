"""The tree's model, in the user's units."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..._values.checks import brief
from ..._values.nodes import Categorical
from ..._values.space import Space
from ..._values.tables import Table
from .archive import Archive
from .model import Model
from .tally import Tally


class LearnedChoice(NamedTuple):
    """The chance of each option (or label), in the space's order."""

    options: tuple[Any, ...]
    probabilities: tuple[float, ...]

    def __str__(self) -> str:
        ranked = sorted(zip(self.options, self.probabilities, strict=True), key=lambda pair: -pair[1])
        shown = [f"{brief(option)} {probability:.0%}" for option, probability in ranked[:5]]
        return ", ".join(shown + ["..."] * (len(ranked) > 5))


class LearnedRange(NamedTuple):
    """The weighted mean of the good values, and one standard deviation each way, on the parameter's scale."""

    mean: float
    low: float
    high: float
    n_results: int  # of the 25 values that it remembers; the rest are from the starting grid or a prior

    def __str__(self) -> str:
        return f"{self.mean:.4g} ({self.low:.4g} to {self.high:.4g}), from {self.n_results} good values"


Belief = LearnedChoice | LearnedRange


class Learned(Mapping[str, Belief]):
    """From each parameter's path, such as ``"model['svm'].C"``, to what is known of it at ``budget``."""

    def __init__(self, beliefs: dict[str, Belief], budget: float | None) -> None:
        self._beliefs, self.budget = beliefs, budget

    def __getitem__(self, path: str) -> Belief:
        return self._beliefs[path]

    def __iter__(self) -> Iterator[str]:
        return iter(self._beliefs)

    def __len__(self) -> int:
        return len(self._beliefs)

    def __repr__(self) -> str:
        title = "Nothing learned yet" if self.budget is None else f"Learned at budget {self.budget:g}"
        rows = [(path if path.isprintable() else repr(path), str(belief)) for path, belief in self.items()]
        return Table(title, ("parameter", "favoured"), rows, "<<").text()


def summary(space: Space, model: Model, progress: float) -> Learned:
    beliefs: dict[str, Belief] = {}
    for node, learner in zip(space.nodes, model.current.learners, strict=True):
        if isinstance(learner, Archive):
            beliefs[node.path] = LearnedRange(
                node.from_unit(learner.mean), *learner.span(1), learner.n_results
            )
        elif isinstance(learner, Tally) and isinstance(node, Categorical):
            beliefs[node.path] = LearnedChoice(node.shown, tuple(learner.probabilities(progress)))
    return Learned(beliefs, model.budget)
