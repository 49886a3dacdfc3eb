"""The columns that a study uses, held in memory, and their cells as numbers and truth values."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NoReturn

import numpy as np

from gramtune.data.readers.table import ABSENT, NestedCell, NonText, Row, Table, as_cell
from gramtune.runtime.arrays import Array, objects
from gramtune.runtime.cells import (
    LARGEST_NUMBER,
    could_mark_thousands,
    feature_value,
    has_only_number_signs,
    label_key,
    parse_number,
)
from gramtune.runtime.errors import InputError, quoted, warn
from gramtune.runtime.texts import clean

TRUTH = {"yes": True, "true": True, "1": True, "1.0": True, "no": False, "false": False, "0": False, "0.0": False}


def entries(cell: str) -> list[str]:
    """The cell's label, or the labels in the list that the cell holds."""
    if isinstance(cell, NestedCell) and isinstance(cell.value, list) and cell.value:
        return [label for entry in cell.value for label in entries(as_cell(entry))]
    return [cell.strip()]


def matching_rows(table: Table, first: int = 1) -> Iterator[tuple[int, Row]]:
    """The rows that `where` lets through, numbered as they are among all rows."""

    def key(value: str) -> str:
        return label_key(clean(value).strip()).casefold()

    where = table.reading.where
    conditions = {table.place(name): set(map(key, values)) for name, values in where.items()}
    kept = 0
    rejected = Counter[str]()  # the cells that failed a condition
    for number, row in enumerate(table.rows, first):
        _, cells = row
        for place, wanted in conditions.items():
            if wanted.isdisjoint(map(key, entries(cells[place]))):
                rejected[cells[place] if len(rejected) < 20 else "..."] += 1
                break
        else:
            kept += 1
            yield number, row
    if rejected and not kept:
        raise InputError(
            f"No row of {table.name} matches `where`: they have {quoted(rejected)} in {quoted(where)}. Correct the "
            "value in `where` under [data], or in --where."
        )
    if rejected:
        warn(f"{table.name}: `where` leaves out {rejected.total():,} rows, which have {quoted(rejected, most=5)}.")


@dataclass(frozen=True)
class Cells:
    """Some rows of one table. `lines` are their line numbers, and `numbers_in_file` their row numbers, from 1."""

    table: Table
    lines: Array
    numbers_in_file: Array
    columns: dict[str, Array]

    @classmethod
    def read(cls, table: Table, required: Sequence[str], optional: Sequence[str], first: int = 1) -> "Cells":
        places = {name: table.place(name) for name in required}
        for name in optional:
            place = table.find(name)
            if place is not None:
                places[name] = place
        return cls.of_rows(table, matching_rows(table, first), places)

    @classmethod
    def of_rows(cls, table: Table, rows: Iterable[tuple[int, Row]], places: Mapping[str, int]) -> "Cells":
        """Keep the cells at `places` of some numbered rows."""
        kept = [(number, line, *[cells[place] for place in places.values()]) for number, (line, cells) in rows]
        if not kept:
            raise InputError(f"{table.name} has a header but no rows; add some, or name another file.")
        numbers, lines, *columns = zip(*kept, strict=True)
        by_name = dict(zip(places, map(objects, columns), strict=True))
        return cls(table, np.array(lines), np.array(numbers), by_name)

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Array) -> "Cells":
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Cells(self.table, self.lines[rows], self.numbers_in_file[rows], columns)

    def where(self, row: int, column: str) -> str:
        """The place of a cell, for a message."""
        return f"{self.table.name}, line {self.lines[row]}, column {column!r}"

    def refuse(self, rows: Array, column: str, problem: str) -> NoReturn:
        """Raise an `InputError` that names the first row in the mask `rows`."""
        row = int(rows.argmax())
        value = self.columns[column][row]
        others = f" {rows.sum() - 1:,} more row(s) have the same problem." if rows.sum() > 1 else ""
        shown = quoted([value]) if value.strip() else "an empty cell"
        raise InputError(f"{self.where(row, column)}: {shown} {problem}{others}")

    def class_names(self, column: str) -> dict[str, str]:
        """The label of each code, if the file names them."""
        names = self._stored(self.table.class_names, column)
        return {str(code): name for code, name in enumerate(names)}

    def order(self, column: str) -> list[str]:
        """The labels in the order that the file stores, if it has one."""
        return self._stored(self.table.orders, column)

    def is_categorical(self, column: str) -> bool:
        """Whether the table stores the column as categories."""
        return self.table.columns[self.table.place(column)] in self.table.categorical

    def _stored(self, by_column: Mapping[str, list[str]], column: str) -> list[str]:
        if not by_column or not self.table.reading.decode_labels:
            return []
        place = self.table.find(column)
        if place is None:
            return []
        return by_column.get(self.table.columns[place], [])

    def non_texts(self, column: str) -> Array:
        """The mask of the cells that hold something else than a text. An absent key is just an empty cell here."""
        return np.array([isinstance(cell, NonText) and cell is not ABSENT for cell in self.columns[column]], bool)

    def _refuse_non_texts(self, column: str, rows: Array) -> None:
        if rows.any():
            self.refuse(rows, column, self.columns[column][rows.argmax()].problem)

    def texts(self, column: str) -> Array:
        """The cells as they are. Every row must have a text."""
        self._refuse_non_texts(column, np.array([isinstance(cell, NonText) for cell in self.columns[column]], bool))
        return self.columns[column]

    def labels(self, column: str) -> Array:
        self._refuse_non_texts(column, self.non_texts(column))
        return objects(cell.strip() for cell in self.columns[column])

    def truths(self, column: str) -> Array:
        values = [TRUTH.get(label.casefold()) for label in self.labels(column)]
        if None in values:
            self.refuse(np.array([value is None for value in values]), column, "is not Yes/No, true/false or 1/0.")
        return np.array(values, bool)

    def numbers(self, column: str) -> Array:
        """The column as floats, with NaN for a cell that is not a finite number."""
        cells = self.labels(column)
        decimal = self.table.reading.decimal or self._decimal(column, cells)
        parse = cache(partial(parse_number, decimal=decimal, allow_thousands=bool(self.table.reading.decimal)))
        numbers = np.array([parse(cell) for cell in cells])
        is_huge = np.abs(numbers) > LARGEST_NUMBER
        if is_huge.any():
            self.refuse(is_huge, column, f"is over the limit of {LARGEST_NUMBER:g}. Fix it, or rescale the column.")
        return numbers

    def filled_numbers(self, column: str) -> Array:
        """The column as floats. Every row must have a number."""
        numbers = self.numbers(column)
        if np.isnan(numbers).any():
            self.refuse(np.isnan(numbers), column, "is not a number; fix it.")
        return numbers

    def numbers_or_categories(self, column: str) -> Array:
        """A float for each cell that is a number, and the label of any other. Codes such as 007 stay labels."""
        pairs = zip(self.labels(column), self.numbers(column).tolist(), strict=True)
        return objects(feature_value(label, number) for label, number in pairs)

    def _decimal(self, column: str, cells: Array) -> str:
        """Infer the column's decimal mark, or raise an `InputError` if it is ambiguous."""
        numeric = np.array(list(map(cache(has_only_number_signs), cells)), bool)
        commas = numeric & np.array(["," in cell for cell in cells], bool)
        points = numeric & np.array(["." in cell for cell in cells], bool)
        # Files with semicolons come from countries where a point may mark the thousands.
        doubtful = commas if commas.any() or self.table.reading.separator != ";" else points
        has_both = commas.any() and points.any()
        if doubtful.any() and (has_both or all(could_mark_thousands(cell) for cell in cells[doubtful])):
            self.refuse(
                doubtful,
                column,
                'could hold a decimal mark or a thousands mark. Set `decimal` under [data] (or --decimal) to "," or '
                '".".',
            )
        return "," if commas.any() else "."
