"""The few live lines that a terminal or a notebook shows."""

from itertools import islice

from rich.text import Text

from .._values.result import config_text
from . import wording
from .tally import Tally

_MOST_BRACKETS = 3


def panel(tally: Tally, elapsed: float, left: float | None, width: int) -> list[Text]:
    """Users' text only ever enters through ``Text``, which reads no markup."""
    share = tally.spent / tally.total_budget
    length = max(min(width - 36, 44), 5)
    filled = int(share * length)
    bar = Text.assemble(("━" * filled, "cyan"), ("─" * (length - filled), "dim"))
    lines = [Text.assemble(bar, (f" {int(share * 100):3}%", "bold"), "  ", wording.times(elapsed, left))]
    counts = Text(" · ".join(wording.counts(tally)))
    counts.highlight_regex(r"\S+ failed", "red")
    counts.highlight_regex(r"\S+ retrying", "yellow")
    spend = " · ".join(wording.spend(tally))
    if len(counts) + len(spend) + 3 <= width:
        lines.append(Text.assemble(counts, " · ", spend))
    else:
        lines += [counts, Text(spend)]
    if (best := tally.best) is not None:
        config = config_text(best, 24)
        lines.append(Text.assemble(("best ", "dim"), (wording.best(best), "green"), "  ", config))
    under_way = tally.brackets.copy()
    lines += [_bracket(tally, *entry) for entry in islice(under_way.items(), _MOST_BRACKETS)]
    if len(under_way) > _MOST_BRACKETS:
        lines[-1].append(f"  (+{len(under_way) - _MOST_BRACKETS:,} more)", "dim")
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return lines


def _bracket(tally: Tally, number: int, counts: list[int]) -> Text:
    rounds, is_reached = [], True
    for done, (n, budget) in zip(counts, tally.plan.brackets[number].rounds, strict=True):
        style = "" if done == n else "bold cyan" if is_reached else "dim"
        rounds.append(Text(f"{done:,}/{n:,} @{budget:,}", style))
        is_reached = done == n
    return Text.assemble((f"bracket {number}  ", "dim"), Text(" > ").join(rounds))
