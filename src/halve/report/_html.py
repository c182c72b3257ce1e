"""The pieces of the page's HTML. Users' text enters it only through ``text``."""

from collections.abc import Iterable, Sequence
from html import escape

from .._util.text import printable

_LONGEST_TEXT = 8000


def shortened(whole: str, most: int) -> str:
    """Printable text, with its lines and tabs. A long one keeps its end, where a traceback has its cause."""
    if len(whole) > most:
        left_out = len(whole) - most
        whole = f"{whole[: most // 2]}\n[… {left_out:,} characters left out …]\n{whole[-most // 2 :]}"
    lines = (line.removesuffix("\r").split("\t") for line in whole.rstrip().split("\n"))
    return "\n".join("\t".join(map(printable, parts)) for parts in lines)


def text(whole: str, most: int = _LONGEST_TEXT) -> str:
    return escape(shortened(whole, most))


def section(anchor: str, heading: str, intro: str, body: str) -> str:
    return body and f'<section id="{anchor}"><h2>{heading}</h2><p class="intro">{intro}</p>{body}</section>'


def pairs(items: Iterable[tuple[str, str]], kind: str) -> str:
    inside = "".join(
        f"<div{' class=long' * (len(value) > 40)}><dt>{text(name)}</dt><dd>{text(value)}</dd></div>"
        for name, value in items
    )
    return f'<dl class="{kind}">{inside}</dl>'


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are HTML already."""
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f'<div class="scroll"><table class="listing"><thead><tr>{head}</thead><tbody>{body}</table></div>'


def opener(trial_id: int, place: int, n_rows: int) -> str:
    """A button that opens the table's row at ``place``, if the table goes that far."""
    name = f"Trial {trial_id}"
    return f'<button class="link" data-row="{place}">{name}</button>' if place < n_rows else name
