"""What every reader gives: named columns, and rows of strings that know their line."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from gramtune.console import warn
from gramtune.errors import InputError, quoted, suggestion
from gramtune.studyfile.schema import ReadOptions, column_key

Row = tuple[int, list[str]]
"""A line number, from 1, and the cells."""

HEADER_SEARCH_ROWS = 30


@dataclass
class Table:
    name: str
    columns: list[str]
    rows: Iterator[Row]
    reading: ReadOptions = field(default_factory=ReadOptions)

    def find(self, column: str) -> int | None:
        """The column's place, whatever its case and spacing; an exact name wins."""
        places = [at for at, name in enumerate(self.columns) if name == column] or [
            at for at, name in enumerate(self.columns) if _key(name) == _key(column)
        ]
        if len(places) > 1:
            raise InputError(f"{self.name} has {len(places)} columns named {column!r}; rename all but one.")
        return places[0] if places else None

    def place(self, column: str) -> int:
        if (place := self.find(column)) is None:
            raise InputError(
                f"{self.name} has no column {column!r}. {suggestion(column, self.columns)} If those are not "
                "its column names, set `separator`, `skip_rows`, `sheet` or (with no header) `columns`."
            )
        return place


def clean(cell: str) -> str:
    """Normalise to NFC and plain line ends. Reading changes nothing else in a text."""
    if "\r" in cell:
        cell = cell.replace("\r\n", "\n").replace("\r", "\n")
    return cell if cell.isascii() else unicodedata.normalize("NFC", cell)


def blank(cells: Iterable[str]) -> bool:
    return not any(cell.strip() for cell in cells)


def header_match(cells: Sequence[str], needed: Sequence[str]) -> int:
    """How many of the needed columns a row names."""
    return len({_key(cell) for cell in cells} & {_key(name) for name in needed})


def from_grid(name: str, grid: Iterator[Row], reading: ReadOptions, needed: Sequence[str], *, padded: bool) -> Table:
    """Make a table of a sheet's or a delimited file's rows: find the header, skip blank rows, refuse ragged ones.

    Args:
        padded: whether a short row just leaves out empty cells, as in a spreadsheet.
    """
    if reading.columns:
        columns = list(reading.columns)
    else:
        top: list[Row] = []
        for row in islice((row for row in grid if not blank(row[1])), HEADER_SEARCH_ROWS):
            top.append(row)
            if header_match(row[1], needed) == len(set(needed)):
                break
        if not top:
            raise InputError(f"{name} is empty; it needs a header and at least one row.")
        at = max(range(len(top)), key=lambda at: header_match(top[at][1], needed))
        if at:
            warn(f"{name}: line {top[at][0]} is taken as the header, and what stands above it as a title.")
        columns, grid = [clean(cell).strip() for cell in top[at][1]], chain(top[at + 1 :], grid)
        while not columns[-1]:
            columns.pop()
    return Table(name, columns, _checked_rows(name, grid, columns, padded), reading)


def _checked_rows(name: str, grid: Iterator[Row], columns: list[str], padded: bool) -> Iterator[Row]:
    width, gap = len(columns), False
    for line, cells in grid:
        if blank(cells) and not (width == len(cells) == 1):
            gap = width == 1
            continue
        if gap:
            warn(f'{name} has one column, and its blank lines are skipped. Write an empty text as "".')
        if (len(cells) < width and not padded) or not blank(cells[width:]):
            raise InputError(
                f"{name}, line {line}: {len(cells)} cells, but there are {width} columns ({quoted(columns)}). "
                "Fix the row; a text that holds the separator needs quotes around it. "
                "If the whole file is misread, set `separator` or `quoting`."
            )
        yield line, [clean(cell) for cell in cells[:width]] + [""] * (width - len(cells))


def _key(name: str) -> str:
    return column_key(clean(name))
