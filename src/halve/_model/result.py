"""What a sweep found."""

import copy
import enum
import math
from collections.abc import Container, Mapping
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from attrs import evolve, field, frozen

from .._space.secret_options import concealed, telling_name
from .._space.space import Categorical, Numeric, Point, Space
from .._util.errors import DefinitionError, brief
from .._util.redaction import is_credential, without_secrets
from .._util.text import Table, clip, counted, n_shared, number, printable, settings, without_preamble
from .comparison import Comparison, example_means, paired_aggregates, paired_means, t_test
from .evaluation import Evaluation, Job
from .examples import CallRecord, ExampleResult
from .goal import Directions, Goal, Requirements
from .plan import Plan

if TYPE_CHECKING:
    import pandas


class StopReason(enum.StrEnum):
    """Why a run ended before its plan did."""

    MAX_TIME = "max_time"
    MAX_COST = "max_cost"
    TARGET = "target"
    ABORTED = "aborted"
    INTERRUPTED = "interrupted"


class Step(NamedTuple):
    """The moment at which an evaluation became the best so far."""

    spent: float  # the sum of the budgets evaluated so far
    elapsed: float  # seconds from the sweep's first start to this evaluation's end
    budget: int
    score: float
    evaluation: Evaluation


@frozen(repr=False, kw_only=True)
class Result:
    """What a sweep found, finished or not. Start with ``best``, ``leaderboard()`` or ``to_dataframe()``.

    Attributes:
        evaluations: in plan order, whatever order they finished in.
        plan: for ``Plan.auto``, the course so far and then the expected one. None for an imported log.
        stop_reason: None if the sweep is finished or running.
        running: whether a process held the checkpoint when it was loaded.
        cost: everything paid over the checkpoint's life.
        confidence: for a race, the probability that ``best`` is within the tolerance of the best mean.
        example_scores: for ``over_examples``, each point's scores by position in the shuffle.
        incremental: whether a promoted trial paid only for the added budget.
        paid: what was paid for each slot.
    """

    evaluations: tuple[Evaluation, ...]
    direction: Directions
    require: Requirements = field(factory=dict, hash=False)
    space: Space = field(eq=False)
    plan: Plan | None
    finished: bool
    stop_reason: StopReason | None = None
    running: bool = False
    cost: float = 0.0
    state_dir: Path | None = field(default=None, eq=False)
    example_scores: Mapping[Point, Mapping[int, float]] = field(factory=dict, eq=False)
    incremental: bool = field(default=False, eq=False)
    paid: Mapping[int, float] = field(factory=dict, eq=False)
    confidence: float | None = field(default=None, eq=False)
    leader: Evaluation | None = field(default=None, eq=False)  # of a race, whoever has seen the most examples
    calls: CallRecord | None = field(default=None, eq=False)
    repeats: Mapping[Point, Mapping[int, float]] = field(factory=dict, eq=False)  # a confirmation's scores
    runs: tuple[Evaluation, ...] = field(default=(), eq=False)  # the evaluations behind its means

    @cached_property
    def goal(self) -> Goal:
        return Goal.of(self.direction, self.require, per_example=bool(self.example_scores))

    @cached_property
    def best(self) -> Evaluation | None:
        """The best score at the highest budget that has one. None if none there is feasible.

        In a race, it is the leader.
        """
        best = self.leader or self.goal.best(self.evaluations)
        return best if best is not None and best.feasible else None

    @property
    def front(self) -> list[Evaluation]:
        """The feasible evaluations at the highest budget that no other beats on every objective.

        One beats another if it is as good on every objective, and better on one. The best score comes first.
        """
        return [self.leader] if self.leader else self.goal.front(self.evaluations)

    @property
    def best_dir(self) -> Path | None:
        """The folder that the winner saved, if it did."""
        return None if self.best is None else self.saved_dir(self.best)

    def saved_dir(self, evaluation: Evaluation) -> Path | None:
        """The folder that an evaluation saved, if it is kept, as those of the whole front are."""
        if evaluation.state is None or self.state_dir is None:
            return None
        folder = self.state_dir / evaluation.state.folder
        return folder if folder.is_dir() else None

    def leaderboard(self, n: int = 10) -> list[Evaluation]:
        """The ``n`` best configs, each at the highest budget where it has a score. Misses come last."""
        leaders = {self.leader.point: self.leader} if self.leader else {}
        for evaluation in self.goal.ranked(self.evaluations):
            if len(leaders) >= n and not self.require:
                break
            leaders.setdefault(evaluation.point, evaluation)
        # With no winner, a result that was feasible only at a low budget must not look like one.
        return sorted(leaders.values(), key=lambda e: bool(self.best) and not e.feasible)[: max(n, 0)]

    def compare(self) -> Comparison | None:
        """The winner against the runner-up, on the examples that both met, or on a confirmation's seeds.

        None unless two configs have scores on two or more. With an ``aggregate``, a loaded result has none.
        """
        return self._comparison

    def examples(self, evaluation: Evaluation) -> list[ExampleResult]:
        """The calls behind an evaluation of ``over_examples``, in the order in which the examples were given.

        Each has ``index``, ``example``, ``score``, ``metrics`` and ``error``.
        """
        if self.calls is None:
            raise DefinitionError("only a sweep of halve.over_examples(...) has examples")
        if not isinstance(evaluation, Evaluation):
            raise DefinitionError(
                f"examples takes an evaluation, such as result.best, not {brief(evaluation)}"
            )
        rows = self.calls.rows(evaluation.point, range(evaluation.budget))
        return [evolve(row, metrics=copy.deepcopy(row.metrics)) for row in rows]

    @cached_property
    def reused(self) -> int:
        """The calls that were taken over from ``warm_start``, and so were not paid for."""
        if self.calls is None or not self.calls.inherited:
            return 0
        reached: dict[Point, int] = {}
        for e in self.evaluations:
            reached[e.point] = max(e.budget, reached.get(e.point, 0))
        return sum(map(self.calls.n_reused, reached, reached.values(), strict=True))

    @cached_property
    def _comparison(self) -> Comparison | None:
        leaders = self.leaderboard(2) if (self.calls or self.repeats) and self.best else []
        if len(leaders) < 2:
            return None
        winner, runner_up = leaders
        n, difference, stderr = self._paired(winner, runner_up)
        if stderr is None:
            return None
        leader = runner_up if self.goal.loss(difference) > 0 else winner
        unit = "seeds" if self.repeats else "examples"
        return Comparison(
            winner, runner_up, n, difference, stderr, *t_test(n, difference, stderr), leader, unit
        )

    def _paired(self, *two: Evaluation) -> tuple[int, float, float | None]:
        first, second = ((self.repeats or self.example_scores).get(e.point, {}) for e in two)
        shared = sorted(first.keys() & second.keys())
        if self.calls is None:
            return paired_means([first[i] for i in shared], [second[i] for i in shared])
        if self.finished:  # or else the calls of the round under way count too
            shared = [position for position in shared if position < min(e.budget for e in two)]
        rows = [self.calls.rows(e.point, shared) for e in two]
        if not self.calls.is_aggregated:
            return paired_means(*map(example_means, rows))
        return paired_aggregates(self.calls.aggregate, *rows) if self.calls.aggregate else (0, math.nan, None)

    def trajectory(self, order: Literal["plan", "time"] = "plan") -> list[Step]:
        """Each change of ``best``, going through the evaluations in plan order or as they finished."""
        if order not in ("plan", "time"):
            raise DefinitionError(f"order must be 'plan' or 'time', not {brief(order)}")
        key = self.goal.rank
        steps = list[Step]()
        spent = 0
        origin = min((evaluation.started for evaluation in self.evaluations), default=0.0)
        for e in (
            self.evaluations if order == "plan" else sorted(self.evaluations, key=attrgetter("finished"))
        ):
            spent += e.budget
            if e.score is not None and e.feasible and (not steps or key(e) < key(steps[-1].evaluation)):
                steps.append(Step(spent, e.finished - origin, e.budget, e.score, e))
        return steps

    def to_columns(self) -> dict[str, list[Any]]:
        """One list per column, with a row per evaluation: its fields, parameters and metrics.

        A name that is taken gets the prefix ``config.`` or ``metrics.``. Absent values are None.
        ``cost`` is what was paid for the row, and adds up to the sweep's.
        """
        fields = [
            "trial_id",
            "bracket",
            "round",
            "budget",
            "score",
            "error",
            "started",
            "finished",
            "duration",
            "seed",
        ]
        if self.example_scores or self.repeats:
            fields.insert(5, "stderr")
        if self.require:
            fields.insert(5, "feasible")
        if any(evaluation.reached is not None for evaluation in self.evaluations):
            fields.insert(4, "reached")
        columns = {name: list(map(attrgetter(name), self.evaluations)) for name in fields}
        if self.goal.has_front:
            front = set(map(id, self.front))
            columns["front"] = [id(evaluation) in front for evaluation in self.evaluations]
        shown = concealed(self.space)
        configs = [shown.flat_labels(evaluation.point) for evaluation in self.evaluations]
        metrics = exported_metrics(self)
        for prefix, rows, names in (
            ("config.", configs, dict.fromkeys(node.name for node in self.space.nodes)),
            ("metrics.", metrics, dict.fromkeys(name for row in metrics for name in row)),
        ):
            for name in names:
                columns[free_name(name, prefix, columns)] = [row.get(name) for row in rows]
        return columns

    def to_dataframe(self) -> "pandas.DataFrame":  # noqa: UP037 (so that its signature can be read)
        """``to_columns()`` as a DataFrame. Needs pandas."""
        import pandas

        return pandas.DataFrame(self.to_columns())

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()

    def _table(self) -> Table:
        title = f"Result ({self.goal}): {state_text(self)}, {size_text(self)}"
        title = "\n".join(
            [
                title,
                *map(printable, filter(None, (nearest_miss(self), confidence_text(self), reuse_text(self)))),
            ]
        )
        shown = self.front if self.goal.has_front and self.best else self.leaderboard(5)
        return leaders_table(shown, self.goal)._replace(title=title)


def free_name(name: str, prefix: str, taken: Container[str]) -> str:
    while name in taken:
        name = prefix + name
    return name


def costs(result: Result) -> list[float]:
    """What was paid for each evaluation, in all its attempts.

    Money for work that has no result goes to the one that finished last, so that they add up to the total.
    """
    evaluations = result.evaluations
    amounts = [result.paid.get(e.slot, 0.0) for e in evaluations]
    rest = result.cost - math.fsum(amounts)
    if evaluations and abs(rest) > 1e-9 * result.cost:
        amounts[max(range(len(amounts)), key=lambda row: evaluations[row].finished)] += rest
    return amounts


def exported_metrics(result: Result) -> list[dict[str, Any]]:
    """Each evaluation's metrics, with what was paid for it as its ``cost``."""
    rows = [evaluation.metrics for evaluation in result.evaluations]
    for row, cost in zip(rows, costs(result) if result.cost or result.reused else (), strict=False):
        row["cost"] = cost
    return rows


def budget_text(evaluation: Evaluation) -> str:
    ended = "" if evaluation.reached is None else f" (ended at {number(evaluation.reached)})"
    return number(evaluation.budget) + ended


def state_text(result: Result) -> str:
    if result.finished:
        return "finished"
    return f"stopped ({result.stop_reason})" if result.stop_reason else "running"


def n_planned(result: Result) -> int | None:
    plan = result.plan
    return (
        None if plan is None or plan.is_open_ended or plan.race_args or result.repeats else plan.n_evaluations
    )


def size_text(result: Result) -> str:
    """Such as "40 of 78 evaluations (2 failed), cost 1.25"."""
    done = len(result.evaluations)
    planned = n_planned(result) or done
    text = f"{done:,} of " * (done != planned) + counted(planned, "evaluation")
    if failed := sum(evaluation.score is None for evaluation in result.evaluations):
        text += f" ({failed:,} failed)"
    return f"{text}, cost {number(result.cost, 4)}" if result.cost else text


def confidence_text(result: Result) -> str | None:
    if result.confidence is None or not (result.best and result.plan and result.plan.race_args):
        return None
    percent = math.floor(1000 * result.confidence + 1e-9) / 10  # it must not round up to certainty
    tolerance = result.plan.race_args.tolerance
    claim = f"is within {tolerance:g} of the best" if tolerance else "is the best"
    examples = counted(result.plan.max_budget, "example")
    return f"Confidence: {percent:g}% that trial {result.best.trial_id} {claim} over {examples}."


def reuse_text(result: Result) -> str | None:
    if result.calls is None:
        return None
    if result.reused:
        return f"Reused {counted(result.reused, 'call')} from the warm start."
    if result.calls.inherited and result.evaluations:
        return "No call was reused: the warm start has none with these configs and examples."
    return result.calls.refusal and f"No call was reused: {result.calls.refusal}."


def score_text(evaluation: Evaluation) -> str:
    """The score, with its standard error if it has one."""
    if evaluation.score is None:
        return "failed"
    error = "" if evaluation.stderr is None else f" ± {number(evaluation.stderr, 2)}"
    return number(evaluation.score) + error


def config_text(evaluation: Evaluation | Job, width: int = 40) -> str:
    """The config on one line, without credentials, and without constants, which no trial differs in."""
    config = {
        node.name: value if isinstance(node, Numeric) else _option(node, value, width)
        for node, value in zip(evaluation.space.nodes, evaluation.point, strict=True)
        if value is not None and (isinstance(node, Numeric) or len(node.values) > 1)
    }
    return settings(
        {name: v for name, v in config.items() if not is_credential(telling_name(name), v)}, width
    )


def _option(node: Categorical, index: int, width: int) -> Any:
    """A prompt is shown from where it differs from the one most like it."""
    option = node.shown[index]
    if type(option) is not str or len(option) <= width or is_credential(telling_name(node.name), option):
        return option
    others = (other for other in node.shown if type(other) is str and other != option)
    shared = max((n_shared(option, other) for other in others), default=0)
    return without_preamble(without_secrets(option), shared, width)


def goal_text(evaluation: Evaluation, goal: Goal, name: str) -> str:
    """A success's value of a metric that the goal names, with the limit if it breaks one."""
    value = goal.value(evaluation, name)
    text = score_text(evaluation) if name == goal.score_name else number(value, 4)
    for bound in goal.bounds:
        if bound.name == name and bound.excess(value):
            is_over = bound.high is not None and value > bound.high
            return f"{text} ({'over' if is_over else 'under'} {(bound.high if is_over else bound.low):g})"
    return text


def values_text(e: Evaluation, goal: Goal) -> str:
    """Those that the goal names."""
    names = [goal.score_name, *goal.metric_names]
    return ", ".join(f"{clip(name, 40)} {goal_text(e, goal, name)}" for name in names)


def nearest_miss(result: Result) -> str | None:
    """If there are successes, but no winner."""
    nearest = None if result.best is not None else result.goal.best(result.evaluations)
    if nearest is None:
        return None
    none = f"No result at budget {nearest.budget:,} meets the requirements"
    return f"{none}. The nearest miss is trial {nearest.trial_id}, with {values_text(nearest, result.goal)}."


def winner_notes(result: Result) -> list[str]:
    """How sure the win is, and how many calls were reused."""
    return [str(note) for note in (confidence_text(result), result.compare(), reuse_text(result)) if note]


def leaders_table(leaders: list[Evaluation], goal: Goal) -> Table:
    names = [goal.score_name, *goal.metric_names]
    rows = [
        (str(e.trial_id), budget_text(e), *(goal_text(e, goal, name) for name in names), config_text(e, 28))
        for e in leaders
    ]
    return Table("Leaderboard", ("trial", "budget", *names, "config"), rows, ">>" + "<" * (len(names) + 1))
