"""The cells of a CSV or TSV file.

The strict `csv` module defines how a file is read, and knows its lines. Arrow is many times
faster, so it reads the files on which the two agree.
"""

from __future__ import annotations

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import dropwhile, islice
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from fedsec.data.dialect import HEAD_LINES, Dialect, Sheet, find_header
from fedsec.display import counted
from fedsec.errors import DataError, InvalidArgument

if TYPE_CHECKING:
    import pyarrow as pa

_SEPARATORS = ",;\t|"
_LINE_BREAK = re.compile("[\r\n]")
_CELLS_PER_BATCH = 2**20

_Records = Iterator[tuple[int, list[str]]]  # each with the line on which it starts


def open_delimited(
    path: Path, names: Sequence[str], encoding: str, dialect: Dialect | None
) -> Sheet:
    """Every row that is not blank, as text. `names` help to find the header."""
    import pandas as pd

    content = _as_utf8(path, encoding)
    given = dialect is not None
    dialect = dialect or _find_layout(content, names)
    records = _records(content, dialect, path)
    _, header = next(records, (0, None))
    if header is None:
        raise DataError(
            f"{path} is empty from line {dialect.header_line} on. Even a party with no rows "
            "needs a line that names the columns."
        )
    start = next(records, None)
    table = None if start is None else _read_quickly(content, start[0], len(header), dialect)
    if table is None:
        table = _read_strictly(content, header, dialect, path)
        if not dialect.multiline and (line := _first_multiline_row(content, dialect, path)):
            if given:
                raise DataError(
                    f"{path}, line {line}: a quoted cell runs past the end of the line. Close its "
                    "quote or, if that is meant, set multiline in the dialect."
                )
            dialect = msgspec.structs.replace(dialect, multiline=True)

    def numbers() -> Iterable[int]:
        if _count_lines(content) == dialect.header_line + len(table):
            return range(dialect.header_line + 1, dialect.header_line + 1 + len(table))
        return (line for line, cells in _body(content, dialect, path) if _filled(cells))

    def skipped() -> Iterable[int]:
        if _count_lines(content) == dialect.header_line + len(table):
            return ()
        blank = (row for row in _body(content, dialect, path) if not _filled(row[1]))
        return (line for line, cells in blank if max(len(cells), 1) >= len(header))

    columns = [pd.Series(pd.arrays.ArrowExtensionArray(column)) for column in table.columns]
    return Sheet(str(path), dialect, header, columns, "line", numbers, skipped)


def _as_utf8(path: Path, encoding: str) -> bytes:
    raw = path.read_bytes()
    try:
        if path.suffix.lower() == ".gz":
            raw = gzip.decompress(raw)
        return raw.decode(encoding).encode()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(f"{path} is not a whole gzip file ({error}). Copy it again.") from None
    except LookupError:
        raise InvalidArgument(f"encoding={encoding!r} is unknown. Try 'cp1252'.") from None
    except UnicodeError as error:
        line = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise DataError(
            f"{path}, line {line}: the text is not {encoding}. Save the file as UTF-8, or say "
            "what it is with encoding=, such as encoding='cp1252' or encoding='utf-16'."
        ) from None


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")


def _find_layout(content: bytes, names: Sequence[str]) -> Dialect:
    head = list(islice(_lines(content), HEAD_LINES))
    candidates = []
    for separator in _SEPARATORS:
        # Each line starts afresh, so that a stray quote in a title cannot hide the header.
        records = [_first_record(head[start:], separator) for start in range(len(head))]
        score, line = find_header(records, names)
        candidates.append((score, Dialect(separator=separator, header_line=line)))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _first_record(lines: list[str], separator: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    return []


def _count_lines(content: bytes) -> int:
    breaks = content.count(b"\n") + content.count(b"\r") - content.count(b"\r\n")
    return breaks + (not content.endswith((b"\n", b"\r")))


def _filled(record: list[str]) -> bool:
    return any(map(str.strip, record))


def _records(content: bytes, dialect: Dialect, path: Path) -> _Records:
    """The header and each row that is not blank."""
    return (row for row in _scan(content, dialect, path, strict=True) if _filled(row[1]))


def _body(content: bytes, dialect: Dialect, path: Path) -> _Records:
    """Every row below the header, in a file that has been read: so no quote is refused now."""
    rows = _scan(content, dialect, path, strict=False)
    return islice(dropwhile(lambda row: not _filled(row[1]), rows), 1, None)


def _scan(content: bytes, dialect: Dialect, path: Path, *, strict: bool) -> _Records:
    lines = islice(_lines(content), dialect.header_line - 1, None)
    reader = csv.reader(lines, delimiter=dialect.separator, skipinitialspace=True, strict=strict)
    line = dialect.header_line
    try:
        for record in reader:
            yield line, record
            line = dialect.header_line + reader.line_num
    except csv.Error as error:
        raise DataError(
            f"{path}, line {line}: a quote is out of place or never closed ({error}). Put quotes "
            "around the whole cell, and double those inside it."
        ) from None


def _first_multiline_row(content: bytes, dialect: Dialect, path: Path) -> int | None:
    rows = islice(_records(content, dialect, path), 1, None)
    return next((line for line, cells in rows if _LINE_BREAK.search("".join(cells))), None)


def _read_quickly(content: bytes, line: int, width: int, dialect: Dialect) -> pa.Table | None:
    """The rows from `line` on, or None if Arrow might read them differently."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    offset = sum(len(text.encode()) for text in islice(_lines(content), line - 1))
    labels = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(content)[offset:]),
            pyarrow.csv.ReadOptions(column_names=labels, block_size=2**24, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=dialect.separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(labels, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if content.find(b'"', offset) >= 0:
        # Arrow lets an open quote swallow the rows after it, and ignores one that follows a space.
        for column in table.columns:
            if pc.any(pc.match_substring_regex(column, r'[\r\n]|^ +"')).as_py():
                return None
    blank = pa.scalar(True)
    for column in table.columns:
        blank = pc.and_(blank, pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not pc.any(blank).as_py():
            return table
    return table.filter(pc.invert(blank))


def _read_strictly(content: bytes, header: list[str], dialect: Dialect, path: Path) -> pa.Table:
    import pyarrow as pa

    width = len(header)
    named = max(count for count, title in enumerate(header, 1) if title.strip())
    rows = islice(_records(content, dialect, path), 1, None)
    chunks: list[list[pa.Array]] = [[] for _ in header]
    while True:
        cells: list[str] = []
        for line, record in islice(rows, max(1, _CELLS_PER_BATCH // width)):
            if not named <= len(record) <= width:
                raise DataError(
                    f"{path}, line {line}: the row has {counted(len(record), 'cell')}, and the "
                    f"header on line {dialect.header_line} has {width}. Give every row one cell a "
                    f"column, quote cells that contain {dialect.separator!r}, and remove notes."
                )
            cells += record + [""] * (width - len(record))
        if not cells:
            break
        for position, chunk in enumerate(chunks):
            chunk.append(pa.array(cells[position::width], pa.string()))
    return pa.table({str(at): pa.chunked_array(c, pa.string()) for at, c in enumerate(chunks)})
