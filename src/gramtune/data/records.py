"""Formats whose cells have types: JSON, Parquet, xlsx and DataFrames.

Every cell becomes a string, and a list keeps its items too.
"""

import io
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

from gramtune.data.delimited import lines
from gramtune.data.table import HEADER_SEARCH_ROWS, Row, Table, clean, from_grid, header_match
from gramtune.errors import InputError, quoted
from gramtune.studyfile.schema import ReadOptions

_RECORDS_THAT_NAME_COLUMNS = 1000
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


class ListCell(str):
    """A cell that holds a list. It reads as its text, and keeps its items for the columns that take lists."""

    items: list[Any]


def as_text(value: Any) -> str:
    """A cell as a person would have typed it: empty for a missing value, and 3 for 3.0."""
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, list | tuple | set | frozenset) or getattr(value, "ndim", 0) > 0:
        items = value.tolist() if hasattr(value, "tolist") else list(value)
        cell = ListCell(clean(str(items)))
        cell.items = items
        return cell
    if value is None or (not hasattr(value, "__len__") and value != value):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else clean(str(value))


def read_json(path: Path, name: str, reading: ReadOptions, needed: Sequence[str]) -> Table:
    """JSON Lines, or an array of records, which are then numbered in place of lines."""

    def parse(text: str, first_line: int) -> Any:
        try:
            return json.loads(text, parse_float=str, parse_int=str, parse_constant=lambda _: None)
        except json.JSONDecodeError as error:
            line = first_line + text.rstrip().count("\n", 0, error.pos)
            raise InputError(
                f"{name}, line {line}: not valid JSON ({error.msg}). Give one record a line, or one array of them."
            ) from None

    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        first = next((line for _, line in lines(path, name, reading) if line.strip()), "")
        numbered: Iterable[tuple[int, Any]]
        if first.lstrip().startswith("["):
            numbered = enumerate(parse("".join(line for _, line in lines(path, name, reading)), 1), 1)
        else:
            numbered = ((at, parse(line, at)) for at, line in lines(path, name, reading) if line.strip())
        for at, record in numbered:
            if not isinstance(record, dict):
                raise InputError(f'{name}, line {at}: expected a record such as {{"text": "..."}}.')
            if _HALF_A_CHARACTER.search("".join(map(str, chain(record, record.values())))):
                raise InputError(f"{name}, line {at}: a \\u escape is half of a surrogate pair; fix or remove it.")
            yield at, record

    rest = records()
    top = list(islice(rest, _RECORDS_THAT_NAME_COLUMNS))
    if not top:
        raise InputError(f"{name} is empty; it needs at least one record.")
    columns = list(dict.fromkeys(key for _, record in top for key in record))
    rows = ((at, [as_text(record.get(key)) for key in columns]) for at, record in chain(top, rest))
    return Table(name, columns, rows, reading)


def read_parquet(path: Path, name: str, reading: ReadOptions, needed: Sequence[str]) -> Table:
    from pyarrow import parquet

    def rows() -> Iterator[list[str]]:
        with _unreadable(name, "Parquet"):
            for batch in file.iter_batches(batch_size=1024):
                for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    yield [as_text(cell.decode() if isinstance(cell, bytes) else cell) for cell in cells]

    with _unreadable(name, "Parquet"):
        file = parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)
    return Table(name, file.schema_arrow.names, enumerate(rows(), 1), reading)


def read_xlsx(path: Path, name: str, reading: ReadOptions, needed: Sequence[str]) -> Table:
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    def grid(sheet: Any) -> Iterator[Row]:
        sheet.reset_dimensions()  # some writers state a wrong size, which would cut rows off
        with _unreadable(name, "xlsx"):
            for line, cells in islice(enumerate(sheet.iter_rows(values_only=True), 1), reading.skip_rows, None):
                texts = [as_text(unescape(cell) if isinstance(cell, str) else cell) for cell in cells]
                yield line, texts if any(texts) else []

    with _unreadable(name, "xlsx"), warnings.catch_warnings(action="ignore"):  # about styles, which we ignore
        book = load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if reading.sheet is None:
        fitting = [
            title
            for title, sheet in sheets.items()
            for top in [[cells for _, cells in islice(grid(sheet), HEADER_SEARCH_ROWS) if cells]]
            if any(reading.columns or header_match(cells, needed) == len(set(needed)) for cells in top)
        ]
        if len(fitting) > 1:
            raise InputError(f"{name} has several sheets with these columns ({quoted(fitting)}); set `sheet`.")
        sheet = sheets[(fitting or list(sheets))[0]]
    else:
        numbered = {str(number): sheet for number, sheet in enumerate(sheets.values(), 1)}
        if (sheet := (numbered | sheets).get(str(reading.sheet))) is None:
            raise InputError(f"{name} has no sheet {reading.sheet!r}; set `sheet` to one of {quoted(sheets)}.")
    return from_grid(name, grid(sheet), reading, needed, padded=True)


def read_frame(frame: Any, name: str, reading: ReadOptions) -> Table:
    if not hasattr(frame, "itertuples"):
        raise InputError(f"{name} is a {type(frame).__name__}; give a pandas DataFrame.")
    cells = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    rows = enumerate(([as_text(cell) for cell in row] for row in cells), 1)
    return Table(name, [str(column) for column in frame.columns], rows, reading)


@contextmanager
def _unreadable(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # the libraries raise a dozen kinds for a damaged file
        raise InputError(f"{name} cannot be read as {kind} ({error}). Save it again, or set `format`.") from None
