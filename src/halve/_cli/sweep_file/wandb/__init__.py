"""W&B's form. It means what it means there, and the notes name whatever can't.

W&B only warns of a file that breaks its schema, so a key that has no effect is a note, and not an error.
"""

from pathlib import Path
from typing import Any

from ...._model.limits import Limits
from ...._model.plan import MAX_EVALUATIONS, Plan
from ...._space.space import Categorical, Space
from ...._util.errors import DefinitionError, brief, finite_number, whole_number
from ....samplers import Grid, Random, Sampler
from ..document import Document
from ..keys import one_of, required
from ..reading import Reading
from ..yaml_tree import Dialect
from .command import read_command
from .early_terminate import MOST_RUNS, SweepWithoutRefills, read_ladder
from .keys import used
from .parameters import read_space

_USED = ("method", "parameters", "program", "command", "metric", "early_terminate", "run_cap")
_LABELS = ("name", "description", "apiVersion", "kind")
_UNUSED = ("project", "entity", "controller", "job", "image_uri", "scheduler", "metrics")
KEYS = _USED + _LABELS + _UNUSED

_SEARCHES: dict[str, tuple[Sampler | None, str]] = {
    "grid": (Grid(), "grid"),
    "random": (Random(), "random"),
    "bayes": (None, "bayes, by halve's default sampler"),
}
_DIALECT = Dialect(texts=("program", "command"), is_wandb=True)


def read(document: Document, folder: Path) -> Reading:
    notes: list[str] = []
    top = used("", document.values(_DIALECT, notes), _USED + _LABELS, KEYS, notes)
    method = one_of("method", required("", top, "method", "grid, random or bayes"), _SEARCHES)
    space = read_space(required("", top, "parameters", "those to search"), method == "grid", notes)
    ladder = read_ladder(top["early_terminate"], notes) if "early_terminate" in top else None
    if "metric" not in top and (method == "bayes" or ladder):
        raise DefinitionError(f"metric is missing, and {'early_terminate' if ladder else method} needs it")
    name, direction, target = _metric(top.get("metric"), notes)
    command, obstacle = read_command(top, name, folder, notes)
    n_runs = _n_runs(top.get("run_cap"), method, space)
    if method != "grid" and space.size <= MAX_EVALUATIONS and any(map(_is_weighted, space.nodes)):
        notes.append("no config is repeated while untried ones remain, so weights fade as those run out")
    is_strict = ladder is not None and ladder.is_strict
    if method == "bayes" and is_strict:
        notes.append("bayes learns from a run's best value, so the checks use it too, as with strict: false")
    by_best = method == "bayes" or (ladder is not None and not is_strict)
    plan = Plan.flat(n_runs)
    remarks = ["Each run goes on to the script's own end."]
    if ladder is not None:
        plan, remarks = ladder.plan(n_runs or int(min(space.size, MOST_RUNS)))
    if n_runs is None:
        most = int(min(space.size, plan.n_trials))
        bound = f", or after {most:,} runs" * (most < MAX_EVALUATIONS)
        remarks.append(f"With no run_cap, it ends when you stop it (Ctrl-C, or --for 8h){bound}.")
    sampler, search = _SEARCHES[method]
    sweep = SweepWithoutRefills(
        command,
        space,
        plan,
        direction=direction,
        score_from="best" if by_best else "last",
        sampler=sampler,
        reproducible=n_runs is not None,
        limits=Limits(target=target),
    )
    source = "what the script reports to halve.current_trial(), or else 0"
    if name is not None:
        source = f"{command.pattern_text} in the output, or what the script reports if it imports halve"
    return Reading(
        sweep, "a W&B sweep", f"{direction} {name or 'the score'}", source, search, notes, remarks, obstacle
    )


def _metric(given: Any, notes: list[str]) -> tuple[str | None, Any, float | None]:
    """Its name, the direction and the target."""
    if given is None:
        notes.append("there is no metric, so a run that ends well scores 0, unless its script reports")
        return None, "minimize", None
    keys = "name", "goal", "target", "impute"
    metric = used("metric", given, keys, (*keys, "impute_while_running"), notes)
    name = str(required("metric", metric, "name", "the name that the script prints"))
    goal = metric.get("goal", "minimize")
    if goal not in ("minimize", "maximize"):
        notes.append(
            f"metric.goal is {brief(goal)}, which W&B takes for minimize; to maximize, write maximize"
        )
    if metric.get("impute", "worst") != "worst":
        notes.append("metric.impute has no effect: a failed run has no score, and bayes steers clear of it")
    notes.append(f"what goes to wandb.log is not read, so the script must print {name}, or report it")
    target = metric.get("target")
    if target is not None:
        target = finite_number("metric.target", target)
    return name, "maximize" if goal == "maximize" else "minimize", target


def _n_runs(given: Any, method: str, space: Space) -> int | None:
    cap = None if given is None else whole_number("run_cap", given, maximum=MAX_EVALUATIONS)
    if method != "grid":
        return cap
    if cap is None and space.size > MAX_EVALUATIONS:
        raise DefinitionError(f"the grid is over the limit of {MAX_EVALUATIONS:,} runs; give a run_cap")
    return int(min(space.size, cap or MAX_EVALUATIONS))


def _is_weighted(node: Any) -> bool:
    return isinstance(node, Categorical) and node.weighted
