"""A smaller space, without what a sweep has ruled out."""

from typing import Any

from attrs import frozen

from .._model.evaluation import Evaluation
from .._model.result import Result
from .._model.warm_start import translate
from .._space.constraints import with_clauses
from .._space.nodes import Categorical, Distributed, Normal, Numeric
from .._space.options import ATOMS
from .._space.parameters import Float, Group, Int, written_choice
from .._space.parser import MAX_OPTIONS, parse_space
from .._space.space import Point, Space
from .._util.errors import DefinitionError, brief, finite_number, positive_number, whole_number
from ._tree.learners import Archive, OptionRanks
from ._tree.model import Learners, final_ranks
from ._tree.sampler import Tree, trained


def prune(
    space: Any,
    result: Result,
    *,
    threshold: float = 1 / 3,
    keep_min: int = 2,
    protect_best: bool = True,
    narrow: float | None = None,
) -> dict[str, Any]:
    """A copy of ``space`` without the options that ``result`` has ruled out. Untried options stay.

    Args:
        threshold: an option stays if its weight is over this share of an even split.
        keep_min: so many of each choice's best options stay, whatever their weight.
        protect_best: the best config stays inside the space.
        narrow: if given, each range shrinks to so many standard deviations around its good values.
    """
    parsed = parse_space(space)
    if not isinstance(result, Result):
        raise DefinitionError(f"prune takes a space and a Result, not {brief(result)}")
    if finite_number("threshold", threshold) < 0:
        raise DefinitionError(f"threshold must be at least 0, not {threshold}")
    keep_min = whole_number("keep_min", keep_min)
    narrow = None if narrow is None else positive_number("narrow", narrow)
    if not {node.name for node in result.space.nodes} & {node.name for node in parsed.nodes}:
        raise DefinitionError("the result shares no parameter with the space")
    evaluations = translate(result, parsed, result.goal)
    goal = result.goal
    best = goal.best(evaluations)
    ranked = final_ranks(evaluations, goal)
    pruner = _Pruner(
        space=parsed,
        learners=trained(Tree(), parsed, goal, ranked).current.learners,
        ranked=ranked,
        protected=best.point if best and protect_best else (None,) * len(parsed.nodes),
        threshold=threshold,
        keep_min=keep_min if best else MAX_OPTIONS,  # failures alone rule nothing out
        narrow=narrow,
    )
    return pruner.subspace(-1, 0, depth=0)


@frozen(kw_only=True)
class _Pruner:
    space: Space
    learners: Learners
    ranked: list[tuple[Evaluation, float]]
    protected: Point
    threshold: float
    keep_min: int
    narrow: float | None

    def subspace(self, parent: int, option: int, depth: int) -> dict[str, Any]:
        """The entries below an option, as they are written ``depth`` groups deep."""
        entries: dict[str, Any] = {}
        for position in self.space.children.get((parent, option), ()):
            node = self.space.nodes[position]
            holder = entries
            for key in node.group[depth:]:
                holder = holder.setdefault(key, Group())
            entry = self._range(position, node) if isinstance(node, Numeric) else self._choice(position, node)
            holder[node.key] = with_clauses(entry, node, self.space.nodes)
        return entries

    def _choice(self, position: int, node: Categorical) -> Any:
        dropped = self._ruled_out(position)
        kept = [option for option in range(len(node.values)) if option not in dropped]
        values = [node.values[option] for option in kept]
        labels = None if node.labels is None else [node.labels[option] for option in kept]
        if not any((position, option) in self.space.group_options for option in kept):
            return written_choice(values, labels, [self.subspace(position, o, len(node.group)) for o in kept])
        # A group is known by its position, which is about to change.
        labels = labels or [
            v if type(v) in ATOMS else f"option {o}" for o, v in zip(kept, values, strict=True)
        ]
        values = [self.subspace(position, option, len(node.keys)) or node.values[option] for option in kept]
        return written_choice(values, labels, ())

    def _ruled_out(self, position: int) -> set[int]:
        """By the tree's final weights, but forgetting no trial: samplers give up early on the worst."""
        tally = self.learners[position]
        if not isinstance(tally, OptionRanks):
            return set()
        ranks: dict[int, list[float]] = {}
        for evaluation, rank in self.ranked:
            if (option := evaluation.point[position]) is not None:
                ranks.setdefault(option, []).append(rank)
        sums = [(sum(own), len(own)) for own in ranks.values()]
        weights = dict(zip(ranks, tally.weigh(sums, progress=1.0), strict=True))
        total = sum(weights.values())
        worst_last = sorted(weights, key=lambda o: (-weights[o], o))
        weak = {o for o in worst_last[self.keep_min :] if weights[o] * len(weights) <= self.threshold * total}
        return weak - {self.protected[position]}

    def _range(self, position: int, node: Numeric) -> Any:
        if isinstance(node, Distributed):
            return node.distribution
        low, high = self._bounds(position, node)
        prior: Any
        if isinstance(node.prior, Normal):
            prior = (
                {"mean": node.prior.mean, "std": node.prior.std} if low <= node.prior.mean <= high else None
            )
        else:
            prior = [value for value in node.prior or () if low <= value <= high] or None
        kind: Any = Int if node.integer else Float
        strength = node.prior_strength if prior else None
        return kind(low, high, log=node.log, step=node.step, prior=prior, prior_strength=strength)

    def _bounds(self, position: int, node: Numeric) -> tuple[float, float]:
        archive = self.learners[position]
        best = self.protected[position]
        if self.narrow is None or not isinstance(archive, Archive) or not archive.n_results:
            return node.low, node.high
        low, high = archive.span(self.narrow)
        if best is not None and node.low <= best <= node.high:
            low = min(low, node.nearest(best))
            high = max(high, node.nearest(best))
        if node.gap and low == high:
            low = node.nearest(low - node.gap)
            high = node.nearest(high + node.gap)
        return (low, high) if node.to_unit(low) < node.to_unit(high) else (node.low, node.high)
