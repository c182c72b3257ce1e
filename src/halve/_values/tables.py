"""The small tables behind the reprs of plans and results."""

from collections.abc import Sequence
from typing import NamedTuple

_MOST_ROWS = 40


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str  # "<" or ">" for each column

    def text(self) -> str:
        lines = self._lines()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        formats = [f"{side}{width}" for side, width in zip(self.align, widths, strict=False)]
        return "\n".join([self.title, *("  ".join(map(format, line, formats)).rstrip() for line in lines)])

    def html(self) -> str:
        from html import escape

        sides = ["left" if side == "<" else "right" for side in self.align]
        body = ""
        for number, line in enumerate(self._lines()):
            tag = "td" if number else "th"
            cells = zip(sides, map(escape, line), strict=True)
            body += "<tr>" + "".join(f'<{tag} style="text-align:{s}">{c}</{tag}>' for s, c in cells) + "</tr>"
        return f"<p>{escape(self.title)}</p><table>{body}</table>"

    def _lines(self) -> list[Sequence[str]]:
        rows = list(self.rows)
        if len(rows) > _MOST_ROWS:
            rows[_MOST_ROWS // 2 : -_MOST_ROWS // 2] = [["..."] * len(self.header)]
        return [self.header, *rows] if rows else []
