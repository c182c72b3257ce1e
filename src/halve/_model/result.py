"""What a sweep found."""

import enum
import math
from collections.abc import Mapping
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from attrs import field, frozen

from .._space.secret_options import concealed, telling_name
from .._space.space import Numeric, Point, Space
from .._util.errors import DefinitionError, brief
from .._util.redaction import is_credential
from .._util.text import Table, counted, number, settings
from .comparison import Comparison, paired
from .evaluation import Evaluation, Job
from .goal import Direction, Goal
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
    """A sweep's record, finished or not.

    Attributes:
        evaluations: in plan order, whatever order they finished in.
        plan: for ``Plan.auto``, the course so far and then the expected one. None for an imported log.
        stop_reason: None if the sweep is finished or running.
        running: whether a process held the checkpoint when it was loaded.
        cost: everything paid over the checkpoint's life.
        example_scores: for ``over_examples``, each point's scores by position in the shuffle.
        incremental: whether a promoted trial paid only for the added budget.
        paid: what was paid for each slot.
    """

    evaluations: tuple[Evaluation, ...]
    direction: Direction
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

    @cached_property
    def best(self) -> Evaluation | None:
        """The best score at the highest budget that has one. None if nothing has succeeded."""
        return Goal(self.direction).best(self.evaluations)

    @property
    def best_dir(self) -> Path | None:
        """The folder that the winner saved, if it did."""
        if self.best is None or self.best.state is None or self.state_dir is None:
            return None
        folder = self.state_dir / self.best.state.folder
        return folder if folder.is_dir() else None

    def leaderboard(self, n: int = 10) -> list[Evaluation]:
        """The ``n`` best configs, each at the highest budget where it has a score."""
        leaders: dict[Point, Evaluation] = {}
        for evaluation in Goal(self.direction).ranked(self.evaluations):
            if len(leaders) >= n:
                break
            leaders.setdefault(evaluation.point, evaluation)
        return list(leaders.values())

    def compare(self) -> Comparison | None:
        """The winner against the runner-up, on the examples that both met.

        None unless the sweep ran ``over_examples`` and two configs have scores on two or more.
        """
        leaders = self.leaderboard(2) if self.example_scores else []
        return paired(leaders[0], leaders[1], self.example_scores) if len(leaders) == 2 else None

    def trajectory(self, order: Literal["plan", "time"] = "plan") -> list[Step]:
        """Each change of ``best``, going through the evaluations in plan order or as they finished."""
        if order not in ("plan", "time"):
            raise DefinitionError(f"order must be 'plan' or 'time', not {brief(order)}")
        key = Goal(self.direction).rank
        steps = list[Step]()
        spent = 0
        origin = min((evaluation.started for evaluation in self.evaluations), default=0.0)
        for e in (
            self.evaluations if order == "plan" else sorted(self.evaluations, key=attrgetter("finished"))
        ):
            spent += e.budget
            if e.score is not None and (not steps or key(e) < key(steps[-1].evaluation)):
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
        if self.example_scores:
            fields.insert(5, "stderr")
        if any(evaluation.reached is not None for evaluation in self.evaluations):
            fields.insert(4, "reached")
        columns = {name: list(map(attrgetter(name), self.evaluations)) for name in fields}
        shown = concealed(self.space)
        configs = [shown.flat_labels(evaluation.point) for evaluation in self.evaluations]
        metrics = exported_metrics(self)
        for prefix, rows, names in (
            ("config.", configs, dict.fromkeys(node.name for node in self.space.nodes)),
            ("metrics.", metrics, dict.fromkeys(name for row in metrics for name in row)),
        ):
            for name in names:
                column = name
                while column in columns:
                    column = prefix + column
                columns[column] = [row.get(name) for row in rows]
        return columns

    def to_dataframe(self) -> "pandas.DataFrame":
        """``to_columns()`` as a DataFrame. Needs pandas."""
        import pandas

        return pandas.DataFrame(self.to_columns())

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()

    def _table(self) -> Table:
        title = f"Result ({self.direction}): {state_text(self)}, {size_text(self)}"
        return leaders_table(self.leaderboard(5))._replace(title=title)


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
    for row, cost in zip(rows, costs(result) if result.cost else (), strict=False):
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
    return None if result.plan is None or result.plan.is_open_ended else result.plan.n_evaluations


def size_text(result: Result) -> str:
    """Such as "40 of 78 evaluations (2 failed), cost 1.25"."""
    done = len(result.evaluations)
    planned = n_planned(result) or done
    text = f"{done:,} of " * (done != planned) + counted(planned, "evaluation")
    if failed := sum(evaluation.score is None for evaluation in result.evaluations):
        text += f" ({failed:,} failed)"
    return f"{text}, cost {number(result.cost, 4)}" if result.cost else text


def score_text(evaluation: Evaluation) -> str:
    """The score, with its standard error if it has one."""
    if evaluation.score is None:
        return "failed"
    error = "" if evaluation.stderr is None else f" ± {number(evaluation.stderr, 2)}"
    return number(evaluation.score) + error


def config_text(evaluation: Evaluation | Job, width: int = 40) -> str:
    """The config on one line, without credentials, and without constants, which no trial differs in."""
    config = {
        node.name: value if isinstance(node, Numeric) else node.shown[value]
        for node, value in zip(evaluation.space.nodes, evaluation.point, strict=True)
        if value is not None and (isinstance(node, Numeric) or len(node.values) > 1)
    }
    return settings(
        {name: v for name, v in config.items() if not is_credential(telling_name(name), v)}, width
    )


def leaders_table(leaders: list[Evaluation]) -> Table:
    rows = [(str(e.trial_id), budget_text(e), score_text(e), config_text(e, 28)) for e in leaders]
    return Table("Leaderboard", ("trial", "budget", "score", "config"), rows, ">><<")
