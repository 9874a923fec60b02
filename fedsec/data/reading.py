"""Reading a party's file against the schema."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from fedsec.codec import PathLike
from fedsec.data.columns import Person, list_choices
from fedsec.data.delimited import open_delimited
from fedsec.data.dialect import HEAD_LINES, Dialect, Sheet, find_decimal, find_header
from fedsec.data.encoding import check_row_count, encode, match_header, required_names
from fedsec.data.schema import Schema
from fedsec.data.spelling import spell
from fedsec.data.table import decode
from fedsec.display import counted
from fedsec.errors import DataError, DataWarning, InvalidArgument

if TYPE_CHECKING:
    import pandas as pd

SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")


def find_files(folder: PathLike) -> list[Path]:
    """The files in `folder` that end in one of `SUFFIXES`, but no hidden or Excel lock files."""
    try:
        paths = sorted(Path(folder).iterdir())
    except OSError as error:
        raise DataError(f"Cannot list {folder}: {error.strerror}. Check the path.") from None
    return [
        path
        for path in paths
        if path.name.lower().endswith(SUFFIXES)
        and not path.name.startswith((".", "~$"))
        and path.is_file()
    ]


def read(
    path: PathLike,
    schema: Schema,
    *,
    encoding: str = "utf-8-sig",
    dialect: Dialect | None = None,
    numbered: bool = False,
) -> pd.DataFrame:
    """The schema's columns of a CSV, TSV, gzip, Parquet or Excel file, checked and clamped.

    The dtypes are those of `Table.to_frame`. A person column comes last, as text.

    Args:
        encoding: that of a text file.
        dialect: the file's layout, which is otherwise found by `detect_dialect`.
        numbered: index each row by its line in the file, or its row in a sheet, counted from 1.

    Raises:
        DataError: naming the file, line and column of a fault.
    """
    import pandas as pd

    sheet, positions = _open_matched(path, schema, encoding, dialect)
    check_row_count(len(sheet.columns[0]), schema, sheet.source)
    arrays, identifiers = encode(
        {name: sheet.columns[position] for name, position in positions.items()},
        schema,
        source=sheet.source,
        place=sheet.place,
        decimal=sheet.dialect.decimal,
    )
    _warn_of_empty_rows(sheet, schema)
    index = pd.Index(np.fromiter(sheet.numbers(), np.int64), name="line") if numbered else None
    del sheet  # frees the file's text before the frame is built
    columns = {name: decode(arrays.pop(name), kind) for name, kind in schema.columns.items()}
    if isinstance(schema.person, Person) and identifiers is not None:
        columns[schema.person.column] = identifiers.to_pandas()
    frame = pd.DataFrame(columns, copy=False)
    return frame if index is None else frame.set_axis(index)


def _warn_of_empty_rows(sheet: Sheet, schema: Schema) -> None:
    """Where a row may lack every value, one that was skipped as blank may have been meant."""
    possible = all(column.nullable for column in schema.columns.values())
    if possible and not isinstance(schema.person, Person) and (skipped := list(sheet.skipped())):
        warnings.warn(
            f"{sheet.source}: skipped {counted(len(skipped), 'empty row')}, from {sheet.unit} "
            f"{skipped[0]}. To keep a row whose values are all missing, write #N/A in one cell.",
            DataWarning,
            stacklevel=3,
        )


def detect_dialect(path: PathLike, schema: Schema, *, encoding: str = "utf-8-sig") -> Dialect:
    """The layout that `read` would infer, to be recorded so that it no longer depends on rows."""
    return _open_matched(path, schema, encoding, None)[0].dialect


def _open_matched(
    path: PathLike, schema: Schema, encoding: str, dialect: Dialect | None
) -> tuple[Sheet, dict[str, int]]:
    if not isinstance(schema, Schema):
        raise InvalidArgument(f"schema must be a Schema, not a {type(schema).__name__}.")
    names = required_names(schema)
    sheet = open_sheet(path, names, encoding, dialect)
    header = f"{sheet.source}, line {sheet.dialect.header_line}: the header"
    positions = match_header(sheet.header, names, sheet.source if _is_parquet(path) else header)
    if dialect is None:
        decimal = find_decimal(sheet, {positions[n]: kind for n, kind in schema.columns.items()})
        sheet = sheet._replace(dialect=replace(sheet.dialect, decimal=decimal))
    return sheet, positions


def open_sheet(
    path: PathLike, names: Sequence[str], encoding: str, dialect: Dialect | None
) -> Sheet:
    """A file's cells as found. Without a dialect, all of one but the decimal mark is inferred."""
    if not isinstance(path, str | os.PathLike):
        raise InvalidArgument(f"Expected the path of a file, not a {type(path).__name__}.")
    file = Path(path).expanduser()
    suffix = file.suffix.lower()
    if suffix in (".xls", ".xlsb", ".ods", ".numbers", ".zip"):
        raise DataError(f"{file} cannot be read as it is. Save it as one of {', '.join(SUFFIXES)}.")
    try:
        if _is_parquet(file):
            return _open_parquet(file, dialect or Dialect())
        if suffix in (".xlsx", ".xlsm"):
            return _open_workbook(file, names, dialect)
        return open_delimited(file, names, encoding, dialect)
    except OSError as error:
        raise DataError(f"Cannot read {file}: {error.strerror}. Check the path.") from None


def frame_sheet(frame: pd.DataFrame, source: str, dialect: Dialect) -> Sheet:
    """A frame's cells, with rows counted from 1."""
    columns = [cells for _, cells in frame.items()]
    numbers = partial(range, 1, len(frame) + 1)
    return Sheet(source, dialect, list(map(str, frame)), columns, "row", numbers)


def _is_parquet(path: PathLike) -> bool:
    return Path(path).suffix.lower() in (".parquet", ".pq")


@contextmanager
def _parsing(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # the libraries raise errors of many types on a damaged file
        raise DataError(f"{path} is not a readable {kind} ({error}). Export it again.") from None


def _open_parquet(path: Path, dialect: Dialect) -> Sheet:
    import pyarrow.parquet

    with path.open("rb") as file, _parsing(path, "Parquet file"):
        table = pyarrow.parquet.ParquetFile(file).read(use_threads=False)
        # A stored index is a column like any other, and a null must not round integers.
        frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    return frame_sheet(frame, str(path), dialect)


def _open_workbook(path: Path, names: Sequence[str], dialect: Dialect | None) -> Sheet:
    import pandas as pd

    with path.open("rb") as file, _parsing(path, "Excel workbook"):
        grids: dict[str, pd.DataFrame] = pd.read_excel(
            file, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    dialect = dialect or _find_sheet(path, grids, names)
    title = next(iter(grids)) if dialect.sheet is None else dialect.sheet
    if title not in grids:
        raise DataError(f"{path} has no sheet {title!r}. Choose from {list_choices(title, grids)}.")
    grid, source = grids[title], f"{path}, sheet {title!r}"
    if len(grid) < dialect.header_line:
        raise DataError(f"{source} has no row {dialect.header_line} to name the columns. Add one.")
    body = grid.iloc[dialect.header_line :]
    filled = np.array([any(str(cell).strip() for cell in row) for row in body.to_numpy()], bool)
    body, rows = body[filled], body.index + 1
    header = [spell(cell) for cell in grid.iloc[dialect.header_line - 1]]
    columns = [cells for _, cells in body.items()]
    return Sheet(source, dialect, header, columns, "row", rows[filled].tolist, rows[~filled].tolist)


def _find_sheet(path: Path, grids: dict[str, pd.DataFrame], names: Sequence[str]) -> Dialect:
    found = {
        title: find_header([list(map(spell, row)) for row in grid[:HEAD_LINES].to_numpy()], names)
        for title, grid in grids.items()
    }
    complete = [title for title, (score, _) in found.items() if score.names_found == len(names)]
    if names and len(complete) > 1:
        raise DataError(
            f"{path} has the schema's columns on the sheets {list_choices('', complete)}. Save "
            "the one to use as a file of its own."
        )
    title = max(found, key=lambda title: found[title][0])
    return Dialect(header_line=found[title][1], sheet=title)
