"""Writing tables, batch by batch."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from gramtune.console import printable
from gramtune.data.readers.archives import COMPRESSED
from gramtune.data.readers.formats import format_of
from gramtune.data.readers.table import TypedCell
from gramtune.files import json_text, naming, replacing
from gramtune.runtime.errors import InputError

Batch = Mapping[str, Any]
"""Arrays by column name."""

_MOST_SHEET_ROWS = 1_048_576
_LONGEST_SHEET_CELL = 32_767
_LIKE_A_FORMULA = re.compile(r"\s*(?![-+][\d.]+\Z)[-+=@]")
_NEEDS_XLSX_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


class LabelSet(list[str]):
    """Some labels: a list in JSON Lines and Parquet, and joined by `separator` in formats that have no lists."""

    def __init__(self, labels: Iterable[str], separator: str) -> None:
        super().__init__(labels)
        self.separator = separator

    def __str__(self) -> str:
        """A label that holds the separator would be read back as two, so such a set is written as a JSON list."""
        return json_text(self) if any(self.separator in label for label in self) else self.separator.join(self)


def spreadsheet_safe(text: str) -> str:
    """Put an apostrophe before a text that a spreadsheet would take for a formula."""
    return f"'{text}" if _LIKE_A_FORMULA.match(text) else text


def without_spreadsheet_guard(text: str) -> str:
    """Undo `spreadsheet_safe`."""
    return text[1:] if text.startswith("'") and _LIKE_A_FORMULA.match(text, 1) else text


def passed_on(cell: str, class_names: Mapping[str, str]) -> str:
    """An input's cell for an output: a class's name for its code, and else its text, with its type if it has one."""
    if cell in class_names:
        return class_names[cell]
    return cell if isinstance(cell, TypedCell) else str(cell)


def output_format(path: Path, other_suffixes: str = "") -> str:
    """The format that the path's suffix asks for. Raises an `InputError` if `write_table` cannot write that."""
    format = None if path.suffix.lower() == ".zip" else format_of(path)
    is_text = format in ("csv", "tsv", "jsonl")
    is_binary = format in ("parquet", "xlsx") and path.suffix.lower() not in COMPRESSED
    if not is_text and not is_binary:
        raise InputError(f"Cannot write {path}; end its name in .tsv, .csv, .jsonl, .parquet{other_suffixes} or .xlsx.")
    return str(format)


def write_table(batches: Iterable[Batch], path: Path | None, sheet: str = "predictions") -> None:
    """Write at least one batch in the format of the path's suffix; with no path, as TSV to standard output."""
    if path is None:
        with naming(Path("standard output"), Path("-")):
            _write_delimited(batches, sys.stdout, "\t")
        return
    format = output_format(path, other_suffixes=", .txt")
    compressor = COMPRESSED.get(path.suffix.lower())
    with replacing(path) as draft:
        if format == "parquet":
            _write_parquet(iter(batches), draft)
        elif format == "xlsx":
            _write_xlsx(iter(batches), draft, sheet)
        else:
            with (
                draft.open("wb") as raw,
                io.TextIOWrapper(compressor(raw, "wb") if compressor else raw, "utf-8", newline="") as file,
            ):
                if format == "jsonl":
                    _write_json_lines(batches, file)
                else:
                    _write_delimited(batches, file, "," if format == "csv" else "\t")


def write_lines(batches: Iterable[Batch], path: Path) -> None:
    """One row a line, with tabs between its cells, no header and no quoting."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        for row in islice(_rows(batches), 1, None):
            cells = ["" if cell is None else str(cell) for cell in row]
            for cell in cells:
                if "\n" in cell or ("\t" in cell and len(cells) > 1):
                    raise InputError(f"The label {cell!r} has a line break or tab, so write a .tsv, not {path}.")
            file.write("\t".join(cells) + "\n")


def _rows(batches: Iterable[Batch], join_label_sets: bool = True) -> Iterator[Sequence[Any]]:
    """The header, then each row as Python values."""
    for number, batch in enumerate(batches):
        if number == 0:
            yield list(batch)
        columns = [column.tolist() for column in batch.values()]
        if join_label_sets and columns[0]:
            columns = [list(map(str, cells)) if isinstance(cells[0], LabelSet) else cells for cells in columns]
        yield from zip(*columns, strict=True)


def _write_json_lines(batches: Iterable[Batch], file: IO[str]) -> None:
    rows = _rows(batches, join_label_sets=False)
    header = next(rows)
    file.writelines(json_text(dict(zip(header, row, strict=True))) + "\n" for row in rows)


def _write_delimited(batches: Iterable[Batch], file: IO[str], separator: str) -> None:
    rows = _rows(batches)
    if file.isatty():
        rows = (["" if cell is None else printable(str(cell)) for cell in row] for row in rows)
    csv.writer(file, delimiter=separator, lineterminator="\n").writerows(rows)


def _write_parquet(batches: Iterator[Batch], path: Path) -> None:
    import pyarrow
    from pyarrow import parquet

    def typed(column: Any) -> Any:
        """The column with an explicit type, since the first batch fixes the schema and may have only empty cells."""
        if isinstance(column[0], LabelSet):
            return pyarrow.array(list(map(list, column)), pyarrow.list_(pyarrow.string()))
        return pyarrow.array(column, pyarrow.string() if column[0] is None else None)

    tables = (pyarrow.table({name: typed(column) for name, column in batch.items()}) for batch in batches)
    first = next(tables)
    with parquet.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _suits_a_sheet(value: Any) -> bool:
    """A spreadsheet has no time zones and no dates before 1900, and keeps only 15 digits of a long id."""
    if isinstance(value, int | float | Decimal):
        return abs(float(value)) < 1e15
    if isinstance(value, date) and value.year < 1900:
        return False
    return getattr(value, "tzinfo", None) is None


def _write_xlsx(batches: Iterator[Batch], path: Path, title: str) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    def cell(value: Any) -> Any:
        if isinstance(value, TypedCell) and _suits_a_sheet(value.value):
            return value.value
        if not isinstance(value, str):
            return value
        escaped = _NEEDS_XLSX_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
        if len(escaped) > _LONGEST_SHEET_CELL:
            raise InputError(f"An xlsx cell holds at most {_LONGEST_SHEET_CELL:,} characters; write .csv instead.")
        text = WriteOnlyCell(sheet, escaped)
        text.data_type = "s"  # Otherwise a text that begins with = would become a formula.
        return text

    book = Workbook(write_only=True)
    sheet = book.create_sheet(title)
    try:
        for number, row in enumerate(_rows(batches), 1):
            if number > _MOST_SHEET_ROWS:
                raise InputError(f"An xlsx sheet holds at most {_MOST_SHEET_ROWS:,} rows; write .csv instead.")
            sheet.append([cell(value) for value in row])
    finally:
        # Saving is what closes openpyxl's temporary file. In memory it cannot fail halfway, and leave noise on exit.
        content = io.BytesIO()
        book.save(content)
    path.write_bytes(content.getvalue())
