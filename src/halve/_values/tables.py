"""The small tables behind reprs and the command line's output."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .text import cells, printable, wrap

_MOST_ROWS = 40
_NARROWEST = 20

# HTML classes that keep a notebook from reading "$...$" in users' text as mathematics.
NO_MATHS = "tex2jax_ignore mathjax_ignore"


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str  # "<" or ">" for each column

    def text(self, width: int = 120) -> str:
        return "\n".join([self.title, *self.lines(width)])

    def lines(self, width: int, most: int = 3) -> Iterator[str]:
        """The header and the rows. A last column of text wraps, to ``most`` lines, to fit ``width``."""
        rows = [[*map(printable, row[:-1]), row[-1]] for row in self._shown()]
        widths = [max(map(cells, column)) for column in zip(*rows, strict=True)]
        for *cells_before, last in rows:
            start = "".join(map("{}  ".format, map(_pad, cells_before, widths, self.align)))
            if self.align[-1] == ">":
                yield start + _pad(printable(last), widths[-1], ">")
                continue
            for part in wrap(last, max(width - cells(start), _NARROWEST), most):
                yield (start + part).rstrip()
                start = " " * cells(start)

    def html(self) -> str:
        body = ""
        for number, row in enumerate(self._shown()):
            tag = "td" if number else "th"
            body += "<tr>"
            for side, cell in zip(self.align, row, strict=True):
                body += (
                    f'<{tag} style="text-align:{"left" if side == "<" else "right"}">{markup(cell)}</{tag}>'
                )
            body += "</tr>"
        return f'<div class="{NO_MATHS}"><p>{markup(self.title)}</p><table>{body}</table></div>'

    def _shown(self) -> list[Sequence[str]]:
        rows = list(self.rows)
        if len(rows) > _MOST_ROWS:
            rows[_MOST_ROWS // 2 : -_MOST_ROWS // 2] = [["..."] * len(self.align)]
        return [self.header, *rows] if rows and self.header else rows


def markup(text: str) -> str:
    """``text`` as HTML that shows it as it is."""
    from html import escape

    return escape(printable(text))


def _pad(text: str, width: int, side: str) -> str:
    padding = " " * (width - cells(text))
    return text + padding if side == "<" else padding + text
