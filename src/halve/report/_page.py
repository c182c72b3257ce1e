"""The report's HTML. Users' text enters it only through ``_text``."""

import os
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING

from .._model.evaluation import Evaluation
from .._model.result import Result, budget_text, config_text, n_planned, score_text, state_text
from .._util.text import clip, counted, number, printable_lines, span
from .._views.failures import failures
from .._views.output import replacing
from .._views.tally import active_seconds
from .._views.wording import shown
from ._correlation import correlations_of, verdict_of
from ._curves import correlation_chart, learning_curves
from ._frame import Frame
from ._importance import importance_of
from ._over_time import best_so_far, timeline
from ._parameters import MOST_CHARTS, importance_chart, parameter_charts
from ._style import Spec, plotly
from ._table import packed, table_data

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_MOST_CAUSES = 20
_MOST_SETTINGS = 100
_LONGEST_TEXT = 8000


def write(result: Result, path: str | os.PathLike[str], *, title: str = "Sweep") -> None:
    """Write the report: one file, which needs no network. A checkpoint at ``path`` is never overwritten."""
    library = plotly("offline").get_plotlyjs()
    frame = Frame(result)
    with replacing(path) as file:
        specs = charts(frame, MOST_CHARTS)
        (table, rows) = table_data(frame)
        assets = files(__package__)
        page = Template((assets / "page.html").read_text("utf-8")).substitute(
            title=_text(clip(title, 200)),
            style=(assets / "page.css").read_text("utf-8"),
            body="\n".join([_header(result), *_sections(frame, specs, rows)]),
            charts=packed(list(specs.values())),
            table=table,
            plotly=library,
            script=(assets / "page.js").read_text("utf-8"),
        )
        file.write(page)


def _text(text: str) -> str:
    return escape(printable_lines(text[:_LONGEST_TEXT])) + "…" * (len(text) > _LONGEST_TEXT)


def _header(result: Result) -> str:
    done = len(result.evaluations)
    failed = sum(e.score is None for e in result.evaluations)
    planned = n_planned(result) or done
    facts = {
        "State": state_text(result),
        "Evaluations": f"{done:,}" + f" of {planned:,}" * (planned != done),
        "Trials": f"{len({e.trial_id for e in result.evaluations}):,}",
        "Failed": f"{failed:,}",
        "Running time": span(active_seconds(result.evaluations)),
    } | ({"Cost": number(result.cost, 4)} if result.cost else {})
    if result.best is not None:
        lead = _winner(result, result.best)
    else:
        lead = f"<h2>{'No evaluation has succeeded' if done else 'No evaluation has finished'}</h2>"
    return f'<section id="winner" class="card">{lead}</section>{_pairs(facts.items(), "facts")}'


def _winner(result: Result, best: Evaluation) -> str:
    goal = "higher" if result.goal.direction == "maximize" else "lower"
    comparison = result.compare()
    notes = f"<p>Trial {best.trial_id} at budget {budget_text(best)}; {goal} is better.</p>"
    if comparison is not None:
        notes += f"<p>{_text(str(comparison))}</p>"
    lists = "".join(
        f"<h3>{heading}</h3>{_pairs(_settings(values), 'settings')}"
        for heading, values in (("Config", best.space.flat_labels(best.point)), ("Metrics", best.metrics))
        if values
    )
    heading = "Winner" if result.finished else "Best so far"
    return f'<div><h3>{heading}</h3><p class="score">{score_text(best)}</p>{notes}</div><div>{lists}</div>'


def _settings(values: Mapping[str, object]) -> list[tuple[str, str]]:
    pairs = [(clip(name, 80), shown(name, value)) for name, value in list(values.items())[:_MOST_SETTINGS]]
    return pairs + [("…", f"and {len(values) - len(pairs):,} more")] * (len(values) > len(pairs))


def _pairs(pairs: Iterable[tuple[str, str]], kind: str) -> str:
    items = "".join(
        f"<div{' class=long' * (len(value) > 40)}><dt>{_text(name)}</dt><dd>{_text(value)}</dd></div>"
        for name, value in pairs
    )
    return f'<dl class="{kind}">{items}</dl>'


def _sections(frame: Frame, specs: Mapping[str, Spec], rows: int) -> Iterator[str]:
    def grid(prefix: str, kind: str) -> str:
        boxes = "".join(
            _CHART.format(position, spec["layout"]["height"])
            for position, (name, spec) in enumerate(specs.items())
            if name.startswith(prefix)
        )
        return boxes and f'<div class="grid {kind}">{boxes}</div>'

    thinned = " Crowded charts show a sample, which includes the best." * (len(frame) > 1000)
    intro = "A score at a higher budget replaces one at a lower budget, so the line may step back."
    yield _section(
        "best", "Best score", intro * (len(frame.budgets) > 1) + thinned, grid("best_by", "halves")
    )
    yield _section(
        "curves",
        "Learning curves",
        "Each line is a trial, up to the round where it left.",
        grid("curves/", "thirds"),
    )
    if (frame.following >= 0).any():
        verdict = verdict_of(frame, correlations_of(frame))
        body = f'<p class="verdict{" warning" * ("too cheap" in verdict)}">{verdict}</p>'
        intro = (
            "Only promoted trials can be compared. They are alike, so this understates what a round tells."
        )
        yield _section(
            "rounds", "Do early rounds predict later ones?", intro, body + grid("rank_corr", "whole")
        )
    intro = "Importance is how far the score moves across a parameter's range, in the trials' first round."
    if "importance" not in specs:
        intro = "There are too few different scores to tell which parameters matter."
    if len(frame.parameters) > MOST_CHARTS:
        intro += f" {MOST_CHARTS} of {len(frame.parameters):,} parameters are drawn."
    yield _section(
        "parameters", "Parameters", intro, grid("importance", "whole") + grid("parameter/", "thirds")
    )
    yield _section("timeline", "Timeline", "Pauses of over a minute are left out.", grid("timeline", "whole"))
    yield _section(
        "failures", "Failures", "Grouped by cause. Open one for its first traceback.", _failures(frame.result)
    )
    intro = "Best first. Click a heading to sort, or a row to see its long values."
    if rows < len(frame):
        intro += f" These are the best {rows:,} of {len(frame):,}; halve export gives them all."
    yield _section("evaluations", "Evaluations", intro, _TABLE * bool(rows))


def _section(anchor: str, heading: str, intro: str, body: str) -> str:
    return body and f'<section id="{anchor}"><h2>{heading}</h2><p class="intro">{intro}</p>{body}</section>'


def _failures(result: Result) -> str:
    groups = failures(result)
    body = ""
    for cause, evaluations in groups[:_MOST_CAUSES]:
        first = evaluations[0]
        where = f"Trial {first.trial_id} at budget {number(first.budget)}: {config_text(first)}"
        body += (
            f"<details><summary><b>{len(evaluations):,}</b> {_text(clip(cause, 300))}</summary>"
            f"<p>{_text(where)}</p><pre>{_text(first.error or '')}</pre></details>"
        )
    if rest := groups[_MOST_CAUSES:]:
        count = counted(sum(len(group.evaluations) for group in rest), "more failure")
        body += f"<p>{count}, from {counted(len(rest), 'other cause')}.</p>"
    return body and f'<div class="card">{body}</div>'


_CHART = '<div class="chart" data-chart="{}" style="min-height:{}px"></div>'
_TABLE = (
    '<div class="card"><div class="scroll"><table><thead></thead><tbody></tbody></table></div>'
    '<div class="pager"><span></span><button>Previous</button><button>Next</button></div></div>'
)


def figures(result: Result) -> dict[str, "Figure"]:
    """The report's charts as plotly figures. Those with nothing to show are left out.

    The keys are ``best_by_spend``, ``best_by_time``, ``curves/<bracket>``, ``rank_correlation``,
    ``importance``, ``parameter/<path>`` and ``timeline``.
    """
    figure = plotly("graph_objects").Figure
    return {name: figure(spec) for name, spec in charts(Frame(result)).items()}


def charts(frame: Frame, most_parameters: int | None = None) -> dict[str, Spec]:
    importance = importance_of(frame)
    return (
        best_so_far(frame)
        | learning_curves(frame)
        | correlation_chart(correlations_of(frame))
        | importance_chart(importance)
        | parameter_charts(frame, importance, most_parameters)
        | timeline(frame)
    )
