"""The report's page, section by section."""

import os
import time
from collections.abc import Iterator, Mapping
from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING

from .._model.evaluation import Evaluation
from .._model.front import spread
from .._model.result import (
    Result,
    budget_text,
    goal_text,
    n_planned,
    nearest_miss,
    score_text,
    state_text,
    winner_notes,
)
from .._space.nodes import is_constant
from .._util.text import clip, counted, number, span, value_text
from .._util.tracebacks import cause
from .._views.output import replacing
from .._views.tally import active_seconds
from .._views.wording import shown
from ._correlation import correlations_of, verdict_of
from ._curves import correlation_chart, learning_curves, step_curves
from ._disagreements import disagreements
from ._frame import Frame
from ._html import opener, pairs, section, table, text
from ._importance import importance_of
from ._over_time import best_so_far, timeline
from ._parameters import MOST_CHARTS, importance_chart, parameter_charts
from ._style import Spec, dark_colours, plotly
from ._table import packed, table_data
from ._tradeoffs import tradeoffs

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_MOST_CAUSES = 20
_MOST_SETTINGS = 100
_MOST_FAILURES = 10  # of one cause
_MOST_OF_FRONT = 20
_SCRIPTS = ("dom", "charts", "rows", "config", "texts", "parallel", "table", "page")


def write(result: Result, path: str | os.PathLike[str], *, title: str = "Sweep") -> None:
    """Write the report: one file, which needs no network. A checkpoint at ``path`` is never overwritten."""
    library = plotly("offline").get_plotlyjs()
    frame = Frame(result)
    with replacing(path) as file:
        importance = importance_of(frame)
        specs = charts(frame, importance, MOST_CHARTS)
        (data, rows) = table_data(frame, importance)
        assets = files(__package__)
        page = Template((assets / "page.html").read_text("utf-8")).substitute(
            title=text(clip(title, 200)),
            style=(assets / "page.css").read_text("utf-8"),
            body="\n".join([_header(frame, rows), *_sections(frame, specs, rows)]),
            charts=packed({"charts": list(specs.values()), "dark": dark_colours(frame)}),
            table=data,
            plotly=library,
            script="\n".join((assets / "scripts" / f"{name}.js").read_text("utf-8") for name in _SCRIPTS),
        )
        file.write(page)


def _header(frame: Frame, rows: int) -> str:
    result = frame.result
    done = len(result.evaluations)
    failed = sum(e.score is None for e in result.evaluations)
    planned = n_planned(result) or done
    state = state_text(result)
    facts = {
        "State": "running when written" if state == "running" else state,
        "Evaluations": f"{done:,}" + f" of {planned:,}" * (planned != done),
        "Trials": f"{len({e.trial_id for e in result.evaluations}):,}",
        "Failed": f"{failed:,}",
    }
    if result.require:
        facts["Infeasible"] = f"{sum(bool(e.violation) for e in result.evaluations):,}"
    facts["Running time"] = span(active_seconds(result.evaluations))
    if result.cost:
        facts["Cost"] = number(result.cost, 4)
    facts["Written"] = time.strftime("%Y-%m-%d %H:%M %Z")
    if (leader := result.best or result.goal.best(result.evaluations)) is not None:
        lead = _winner(frame, leader, rows)
    else:
        lead = f"<h2>{'No evaluation has succeeded' if done else 'No evaluation has finished'}</h2>"
    return f'<section id="winner" class="card">{lead}</section>{pairs(facts.items(), "facts")}'


def _winner(frame: Frame, best: Evaluation, rows: int) -> str:
    """Or the nearest miss. It is the table's first row, from which the script shows its exact config."""
    result = frame.result
    goal = result.goal
    way = "higher" if goal.direction == "maximize" else "lower"
    name = f"{clip(goal.score_name, 40)} " * bool(goal.objectives)
    notes = [f"Trial {best.trial_id} at budget {budget_text(best)}; {way} {name}is better."]
    if (miss := nearest_miss(result)) is not None:
        notes.append(miss)
    elif goal.has_front:
        notes.append(f"Of the {len(frame.front):,} on the front, it has the best {name.strip()}.")
    notes += winner_notes(result)
    heading = "Nearest miss" if not best.feasible else "Winner" if result.finished else "Best so far"
    lead = f'<h3>{heading}</h3><p class="score">{score_text(best)}</p>'
    lead += "".join(f"<p>{text(note)}</p>" for note in notes)
    lists = f"<h3>Config</h3><div{' data-config' * bool(rows)}>{text(_config_line(frame, best))}</div>"
    if metrics := best.metrics:
        lists += f"<h3>Metrics</h3>{pairs(_settings(metrics), 'settings')}"
    return f"<div>{lead}</div><div>{lists}</div>"


def _config_line(frame: Frame, evaluation: Evaluation) -> str:
    """Without constants, and with the options' short names."""
    names = frame.option_names
    settings = [
        f"{clip(node.name, 40)}={names[position][value] if position in names else value_text(value)}"
        for position, (node, value) in enumerate(zip(frame.result.space.nodes, evaluation.point, strict=True))
        if value is not None and not is_constant(node)
    ]
    return clip(", ".join(settings), 400)


def _settings(metrics: Mapping[str, object]) -> list[tuple[str, str]]:
    listed = [(clip(name, 80), shown(name, value)) for name, value in list(metrics.items())[:_MOST_SETTINGS]]
    return listed + [("…", f"and {len(metrics) - len(listed):,} more")] * (len(metrics) > len(listed))


def _sections(frame: Frame, specs: Mapping[str, Spec], rows: int) -> Iterator[str]:
    def grid(prefix: str, kind: str) -> str:
        boxes = "".join(
            _CHART.format(position, spec["layout"]["height"])
            for position, (name, spec) in enumerate(specs.items())
            if name.startswith(prefix)
        )
        return boxes and f'<div class="grid {kind}">{boxes}</div>'

    yield disagreements(frame.result)
    if frame.ok.any():
        top = number(frame.result.evaluations[frame.best_first[0]].budget)
        intro = f"The results at budget {top}. Choose a point for its config."
        intro += " The front is those that no other beats in every objective." * bool(frame.front)
        yield section("front", "Trade-offs", intro, grid("tradeoff/", "halves") + _front(frame, rows))
    thinned = " Crowded charts show a sample, which includes the best." * (len(frame) > 1000)
    intro = "A score at a higher budget replaces one at a lower budget, so the line may step back."
    yield section("best", "Best score", intro * (len(frame.budgets) > 1) + thinned, grid("best_by", "halves"))
    yield section(
        "curves",
        "Learning curves",
        "Each line is a trial, up to the round where it left.",
        grid("steps", "whole") + grid("curves/", "thirds"),
    )
    if (frame.following >= 0).any():
        verdict = verdict_of(frame, correlations_of(frame))
        body = f'<p class="verdict{" warning" * ("too cheap" in verdict)}">{verdict}</p>'
        intro = (
            "Only promoted trials can be compared. They are alike, so this understates what a round tells."
        )
        yield section(
            "rounds", "Do early rounds predict later ones?", intro, body + grid("rank_corr", "whole")
        )
    intro = "Importance is how far the score moves across a parameter's range, in the trials' first round."
    if "importance" not in specs:
        intro = "There are too few different scores to tell which parameters matter."
    if len(frame.parameters) > MOST_CHARTS:
        intro += f" {MOST_CHARTS} of {len(frame.parameters):,} parameters are drawn."
    yield section(
        "parameters", "Parameters", intro, grid("importance", "whole") + grid("parameter/", "thirds")
    )
    yield section("timeline", "Timeline", "Pauses of over a minute are left out.", grid("timeline", "whole"))
    intro = "Grouped by cause. Open one for its configs and its first traceback."
    yield section("failures", "Failures", intro, _failures(frame, rows))
    intro = "Best first. Move an axis's ends to filter. Choose a heading to sort, or a row for its config."
    if rows < len(frame):
        intro += f" These are the best {rows:,} of {len(frame):,}; halve export gives them all."
    yield section("evaluations", "Evaluations", intro, _TABLE * bool(rows))


def _front(frame: Frame, rows: int) -> str:
    goal = frame.result.goal
    if not (front := frame.front):
        return ""
    members = [front[i] for i in sorted(spread(list(map(goal.losses, front)), _MOST_OF_FRONT))]
    lines = [
        (
            opener(e.trial_id, place, rows),
            *(text(goal_text(e, goal, name)) for name in frame.values),
            text(_config_line(frame, e)),
        )
        for e, place in zip(members, frame.place[frame.rows_of(members)], strict=True)
    ]
    headings = ["On the front", *(text(clip(name, 40)) for name in frame.values), "config"]
    listed = f"{len(members)} of the {len(front):,} on the front are listed. " * (len(members) < len(front))
    link = _SHOW.format("front", "Show the front in the table")
    return f'<div class="card">{table(headings, lines)}<p class="rest">{listed}{link}</p></div>'


def _failures(frame: Frame, rows: int) -> str:
    groups = frame.failures
    body = ""
    for position, (name, evaluations) in enumerate(groups[:_MOST_CAUSES]):
        listed = evaluations[:_MOST_FAILURES]
        lines = [
            (
                opener(e.trial_id, place, rows),
                number(e.budget),
                text(_config_line(frame, e)),
                text(clip(cause(e.error or ""), 200)),
            )
            for e, place in zip(listed, frame.place[frame.rows_of(listed)], strict=True)
        ]
        link = _SHOW.format(position, "Show this cause in the table") * (rows == len(frame))
        body += (
            f"<details><summary><b>{len(evaluations):,}</b> <span>{text(clip(name, 300))}</span></summary>"
            f"{table(('trial', 'budget', 'config', 'error'), lines)}<p>{link}</p>"
            f"<pre>{text(listed[0].error or '')}</pre></details>"
        )
    if rest := groups[_MOST_CAUSES:]:
        count = counted(sum(len(group.evaluations) for group in rest), "more failure")
        body += f'<p class="rest">{count}, from {counted(len(rest), "other cause")}.</p>'
    return body and f'<div class="card">{body}</div>'


_CHART = '<div class="chart" data-chart="{}" style="min-height:{}px"></div>'
_SHOW = '<button class="link" data-show="{}">{}</button>'
_TABLE = (
    '<div class="card"><div class="scroll" id="parallel"></div><form class="filters"></form>'
    '<div class="scroll"><table id="rows"><thead></thead><tbody></tbody></table></div><div class="pager">'
    '<span role="status"></span><button>Previous</button><button>Next</button></div></div>'
)


def figures(result: Result) -> dict[str, "Figure"]:  # noqa: UP037 (so that its signature can be read)
    """The report's charts as plotly figures. Those with nothing to show are left out.

    The keys are ``best_by_spend``, ``best_by_time``, ``tradeoff/<metric>/<metric>``, ``steps``,
    ``curves/<bracket>``, ``rank_correlation``, ``importance``, ``parameter/<path>`` and ``timeline``.
    """
    figure = plotly("graph_objects").Figure
    frame = Frame(result)
    return {name: figure(spec) for name, spec in charts(frame, importance_of(frame)).items()}


def charts(
    frame: Frame, importance: Mapping[str, float], most_parameters: int | None = None
) -> dict[str, Spec]:
    return (
        best_so_far(frame)
        | tradeoffs(frame)
        | step_curves(frame)
        | learning_curves(frame)
        | correlation_chart(correlations_of(frame))
        | importance_chart(importance)
        | parameter_charts(frame, importance, most_parameters)
        | timeline(frame)
    )
