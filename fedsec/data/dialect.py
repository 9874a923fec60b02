"""How a file is laid out, and the only code that infers anything from a file's rows."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Literal, NamedTuple

import msgspec

from fedsec.data.cells import as_text
from fedsec.data.columns import Column, Numeric, settle_count
from fedsec.data.spelling import fold, fold_name, parse_number
from fedsec.errors import DataError, DataWarning, InvalidArgument
from fedsec.limits import MAX_ROWS

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

HEAD_LINES = 200  # how far down a header is looked for

_EITHER_MARK = r"^[\s\pZ]*[+\-−–(]?[1-9]\d{0,2}[.,]\d{3}\)?[\s\pZ]*$"
_VOTERS = 200


class Dialect(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How to read a file. With one given, nothing is inferred from the rows.

    Attributes:
        separator: the character between the cells of a text file.
        decimal: "." or ",". The other one may separate thousands.
        header_line: the line, or a workbook's row, that names the columns, counted from 1.
        sheet: the name of a workbook's sheet; the first if None.
        multiline: a quoted cell may span lines. A stray quote can then swallow later rows.
    """

    separator: str = ","
    decimal: str = "."
    header_line: int = 1
    sheet: str | None = None
    multiline: bool = False

    def __post_init__(self) -> None:
        separator = self.separator
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0 ':
            raise InvalidArgument(f"separator must be one character such as ';': {separator!r}.")
        if self.decimal not in (".", ","):
            raise InvalidArgument(f"decimal must be '.' or ',', not {self.decimal!r}.")
        settle_count(self, "header_line", MAX_ROWS)


class Sheet(NamedTuple):
    """A source's cells as found.

    Attributes:
        unit: what its rows are counted in: a text file has lines.
        numbers: gives each row's line or row in the source, from 1.
        skipped: gives the same for the blank rows that have a cell for every column.
    """

    source: str
    dialect: Dialect
    header: list[str]
    columns: list[pd.Series]
    unit: Literal["line", "row"]
    numbers: Callable[[], Iterable[int]]
    skipped: Callable[[], Iterable[int]] = tuple

    def place(self, row: int) -> str:
        """Where the row at a position is, as in "line 7"."""
        return f"{self.unit} {next(islice(self.numbers(), row, None))}"


class HeaderScore(NamedTuple):
    """How much a line looks like the header. The greatest wins."""

    names_found: int
    plausible: bool
    split_alike: int  # rows below that split into as many cells, if that is more than one
    regularity: int  # minus the rows below that do not
    earliness: int


def find_header(records: Sequence[Sequence[str]], names: Sequence[str]) -> tuple[HeaderScore, int]:
    """The line with most of `names`, or else the first that is shaped like the rows below it."""
    wanted = {fold_name(name) for name in names}
    lines = [line for line, record in enumerate(records, 1) if any(map(str.strip, record))]
    widths = [len(records[line - 1]) for line in lines]
    best, best_line = HeaderScore(-1, False, 0, 0, 0), 1
    for rank, line in enumerate(lines):
        titles = [fold_name(cell) for cell in records[line - 1]]
        below = widths[rank + 1 :]
        alike = below.count(len(titles))
        words = sum(bool(title) and parse_number(title, ".") is None for title in titles)
        # A saved index has no title, while a caption fills only the first cell.
        filled = 1 + sum(map(bool, titles[1:]))
        plausible = words > 0 and 2 * filled > len(titles) and 2 * alike >= len(below)
        found = len(wanted.intersection(titles))
        split_alike = alike if len(titles) > 1 else 0
        score = HeaderScore(found, plausible, split_alike, alike - len(below), -line)
        if score > best:
            best, best_line = score, line
        if plausible and found == len(wanted) and len(titles) > 1:
            break
    return best, best_line


def find_decimal(sheet: Sheet, columns: Mapping[int, Column]) -> str:
    """The decimal mark of the numbers in the `columns` at these positions.

    Cells such as 1,5 decide. If there are only those such as 1.234, the schema may rule out one
    reading, and a file with commas between its cells is taken to have points within them. A
    guess at a comma in a number of such a file comes with a warning.
    """
    import pyarrow.compute as pc

    votes = {".": 0, ",": 0}
    doubtful: dict[int, pa.ChunkedArray] = {}
    for position, column in columns.items():
        if not isinstance(column, Numeric) and any(isinstance(c, str) for c in column.categories):
            continue
        text = _texts(sheet.columns[position])
        marked = text.filter(pc.or_(pc.match_substring(text, "."), pc.match_substring(text, ",")))
        if not _vote(marked[:_VOTERS], votes):
            either = pc.match_substring_regex(marked, _EITHER_MARK)
            _vote(marked.filter(pc.invert(either)).unique(), votes)
            doubtful[position] = marked.filter(either).unique()
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)

    cells = [(at, cell) for at, distinct in doubtful.items() for cell in distinct.to_pylist()]
    commas = [(at, cell) for at, cell in cells if "," in cell]
    if sheet.dialect.separator == "," and not commas:
        return "."
    fitting = [m for m in ".," if all(_fits(cell, columns[at], m) for at, cell in cells)]
    between_commas = sheet.unit == "line" and sheet.dialect.separator == ","
    # Between commas, a decimal comma may fit only because the thousands are out of bounds.
    if not cells or fitting == ["."] or (fitting == [","] and not between_commas):
        return fitting[0]
    position, cell = (commas or cells)[0]
    row = sheet.columns[position].tolist().index(cell)
    found = f"{sheet.source}, {sheet.place(row)}, column {sheet.header[position]!r}: {cell!r}"
    by_point, by_comma = (parse_number(fold(cell), mark) for mark in ".,")
    if between_commas:
        mark = "," if fitting == [","] else "."
        taken, other = (by_point, by_comma) if mark == "." else (by_comma, by_point)
        warnings.warn(
            f"{found} is read as {taken}. If it means {other}, save the file with decimal points "
            "and without thousands separators.",
            DataWarning,
            stacklevel=4,
        )
        return mark
    fix = "Store the column as numbers, and not as text."
    if sheet.unit == "line":
        pointed, with_comma = f"{by_point:.4f}", f"{by_comma:.4f}".replace(".", ",")
        fix = f"Write this one cell as {pointed} or as {with_comma}, which settles the whole file."
    raise DataError(f"{found} is ambiguous: it could be {by_point} or {by_comma}. {fix}")


def _texts(cells: pd.Series) -> pa.ChunkedArray:
    import pyarrow as pa

    text = as_text(cells)
    if text is None:
        mixed = cells if cells.dtype.kind == "O" else ()
        text = pa.chunked_array([[cell for cell in mixed if isinstance(cell, str)]], pa.string())
    return text


def _vote(cells: pa.ChunkedArray, votes: dict[str, int]) -> bool:
    """Count the cells that only one mark can read, and say whether there were any."""
    count = 0
    for count, mark in enumerate(_sure_marks(cells), 1):
        votes[mark] += 1
        if count == _VOTERS:
            break
    return count > 0


def _sure_marks(cells: pa.ChunkedArray) -> Iterator[str]:
    for cell in cells:
        marks = [mark for mark in ".," if parse_number(fold(cell.as_py()), mark) is not None]
        if len(marks) == 1:
            yield marks[0]


def _fits(cell: str, column: Column, decimal: str) -> bool:
    number = parse_number(fold(cell), decimal)
    if number is None:
        return False
    if not isinstance(column, Numeric):
        return number in column.categories
    return column.lower <= number <= column.upper and not (column.integer and number % 1)
