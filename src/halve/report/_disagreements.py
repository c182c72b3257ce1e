"""The examples on which the winner and the runner-up disagree."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._model.examples import ExampleResult
from .._model.goal import Goal
from .._model.result import Result
from .._util.redaction import without_secrets
from .._util.text import clip, counted, number, value_text
from .._util.tracebacks import cause
from .._views.wording import shown
from ._html import section, table, text

_MOST_EXAMPLES = 40  # of each kind
_MOST_FIELDS = 12
_LONGEST_TEXT = 2000


class _Pair(NamedTuple):
    first: ExampleResult
    second: ExampleResult
    lead: float  # the winner's


def disagreements(result: Result) -> str:
    """The page's section, if the sweep is over examples."""
    leaders = result.leaderboard(2) if result.calls and result.best else []
    if len(leaders) < 2:
        return ""
    goal = result.goal
    winner, runner_up = leaders
    first, second = map(result.examples, leaders)
    if any(scored.index is None for scored in first):
        return ""
    others = {scored.index: scored for scored in second}
    shared = [_paired(goal, scored, others[scored.index]) for scored in first if scored.index in others]
    if not shared:
        return ""
    names = f"Winner (trial {winner.trial_id})", f"Runner-up (trial {runner_up.trial_id})"
    kinds = {
        "The winner did better": [pair for pair in shared if pair.lead > 0],
        "The runner-up did better": [pair for pair in shared if pair.lead < 0],
        "They scored alike with different answers": [
            pair for pair in shared if not pair.lead and _answer(pair.first) != _answer(pair.second)
        ],
    }
    body = "".join(_listing(heading, pairs, names) for heading, pairs in kinds.items() if pairs)
    differing = sum(bool(pair.lead) for pair in shared)
    intro = f"Their scores differ on {differing:,} of the {counted(len(shared), 'example')} that both met."
    if body and all(pair.first.example is None for pair in shared):
        intro += " A checkpoint does not hold the examples, so each is given by its index in your list."
    body = f'<div class="card">{body or "<p class=rest>They agree on every example.</p>"}</div>'
    return section("examples", "Where the winner and the runner-up disagree", intro, body)


def _paired(goal: Goal, first: ExampleResult, second: ExampleResult) -> _Pair:
    return _Pair(first, second, goal.loss(second.score) - goal.loss(first.score))


def _answer(scored: ExampleResult) -> str:
    return repr(scored.metrics.get("answer"))


def _listing(heading: str, pairs: list[_Pair], names: tuple[str, str]) -> str:
    widest = sorted(pairs, key=lambda pair: -abs(pair.lead))[:_MOST_EXAMPLES]
    rows = [(_example(first), _outcome(first), _outcome(second)) for first, second, _ in widest]
    rest = f"<p>{len(pairs) - len(rows):,} more are not shown.</p>" * (len(pairs) > len(rows))
    summary = f"<summary>{heading} on {counted(len(pairs), 'example')}</summary>"
    return f"<details>{summary}{table(('Example', *names), rows)}{rest}</details>"


def _example(scored: ExampleResult) -> str:
    example = scored.example
    if isinstance(example, tuple | list):
        example = dict(enumerate(example))
    if isinstance(example, Mapping):
        content = _fields(example)
    else:
        content = "" if example is None else value_text(example, 6)
    return _cell(f"examples[{scored.index}]", content)


def _outcome(scored: ExampleResult) -> str:
    metrics = dict(sorted(scored.metrics.items(), key=lambda item: item[0] != "answer"))
    lines = [cause(scored.error or ""), _fields(metrics)]
    return _cell(number(scored.score), "\n".join(filter(None, lines)))


def _fields(values: Mapping[Any, Any]) -> str:
    named = [(str(name), value) for name, value in list(values.items())[:_MOST_FIELDS]]
    return "\n".join(f"{clip(name, 40)}: {shown(name, value)}" for name, value in named)


def _cell(heading: str, content: str) -> str:
    return f'<b>{heading}</b><div class="prose">{text(without_secrets(content), _LONGEST_TEXT)}</div>'
