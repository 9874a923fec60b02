"""One way for results to show themselves in a terminal and in a notebook."""

from __future__ import annotations

import html
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pandas as pd

_MAX_ROWS = 40


class Summary(NamedTuple):
    """What is shown: a headline, an optional table, and lines of small print."""

    title: str
    table: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()


def format_number(value: float) -> str:
    """Four significant digits, but whole numbers with separators from a thousand up."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def counted(number: int, noun: str, plural: str = "") -> str:
    """A number with its noun, as in "1 party" or "1,200 parties"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


class Displayed:
    """Gives `repr` and notebook HTML to a class that defines `summary`."""

    __slots__ = ()

    def summary(self) -> Summary:
        """The headline, table and notes that printing shows."""
        raise NotImplementedError

    def __repr__(self) -> str:
        title, table, notes = self.summary()
        if table is None:
            return "\n".join([title, *notes])
        body = table.to_string(max_rows=_MAX_ROWS, float_format=format_number)
        return "\n".join([title, body, *notes])

    def _repr_html_(self) -> str:
        title, table, notes = self.summary()
        body = ""
        if table is not None:
            body = table.to_html(max_rows=_MAX_ROWS, float_format=format_number, border=0)
        small_print = "<br>".join(html.escape(note) for note in notes)
        return f"<div><b>{html.escape(title)}</b>{body}<p><small>{small_print}</small></p></div>"
