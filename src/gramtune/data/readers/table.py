"""What every reader gives: named columns, and rows of strings that know their line."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gramtune.errors import InputError, suggestion, warn
from gramtune.studyfile.schema import ReadOptions, column_key

Row = tuple[int, Sequence[str]]
"""A line number, from 1, and the cells."""

FASTTEXT_PREFIX = "__label__"


@dataclass
class Table:
    """Its `rows` can be read once. `has_skipped` says whether a further header or a row of totals was left out."""

    name: str
    columns: list[str]
    rows: Iterator[Row]
    reading: ReadOptions = field(default_factory=ReadOptions)
    has_skipped: bool = False

    def find(self, column: str) -> int | None:
        """The column's place, whatever its case and spacing; an exact name wins."""
        places = [at for at, name in enumerate(self.columns) if name == column] or [
            at for at, name in enumerate(self.columns) if name_key(name) == name_key(column)
        ]
        if len(places) > 1:
            raise InputError(f"{self.name} has {len(places)} columns named {column!r}; rename all but one.")
        return places[0] if places else None

    def place(self, column: str) -> int:
        if (place := self.find(column)) is not None:
            return place
        if any(FASTTEXT_PREFIX in name for name in self.columns):
            raise InputError(f'{self.name} looks like a file for fastText. Set `format` to "fasttext".')
        raise InputError(
            f"{self.name} has no column {column!r}. {suggestion(column, self.columns)} If those are not "
            "its column names, set `separator`, `skip_rows`, `sheet` or (with no header) `columns`."
        )

    def note_skipped(self, line: int, what: str) -> None:
        """Tell the user of a row that is left out because it is certainly no data."""
        warn(f"{self.name}: line {line} is {what}, so it is skipped.")
        self.has_skipped = True


def clean(cell: str) -> str:
    """Normalise to NFC and plain line ends. Reading changes nothing else in a text."""
    if "\r" in cell:
        cell = cell.replace("\r\n", "\n").replace("\r", "\n")
    return cell if cell.isascii() else unicodedata.normalize("NFC", cell)


def header_match(cells: Sequence[str], needed: Sequence[str]) -> int:
    """How many of the needed columns a row names."""
    return len({name_key(cell) for cell in cells} & {name_key(name) for name in needed})


def name_key(name: str) -> str:
    return column_key(clean(name))
