"""What every reader gives: named columns, and numbered rows of strings. A cell that is no text is a `NonText`."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Number
from typing import Any, Self

from gramtune.runtime.errors import InputError, suggestion, warn
from gramtune.runtime.texts import clean
from gramtune.studyfile.schema import ReadOptions, column_key

Row = tuple[int, Sequence[str]]
"""A line number, from 1, and the cells."""

FASTTEXT_PREFIX = "__label__"
_HEADER_KEYS: dict[str | None, str] = {"csv": "`separator`", "tsv": "`separator`, `format`", "xlsx": "`sheet`"}
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


@dataclass
class Table:
    """An open table, whose `rows` can be read once unless `hold_rows` has kept them.

    Attributes:
        has_skipped: whether a further header or a row of totals was left out.
        class_names: by column, the labels that its codes 0, 1, ... stand for.
        orders: by column, its labels in the order that the file stores.
        categorical: the columns whose type says that they hold categories.
    """

    name: str
    columns: list[str]
    rows: Iterable[Row]
    reading: ReadOptions = field(default_factory=ReadOptions)
    has_skipped: bool = False
    class_names: dict[str, list[str]] = field(default_factory=dict)
    orders: dict[str, list[str]] = field(default_factory=dict)
    categorical: set[str] = field(default_factory=set)

    @property
    def outer_columns(self) -> list[str]:
        """The columns that have a name, and are not fields inside another column."""
        return [name for name in self.columns if name]

    @property
    def column_advice(self) -> str:
        """What to do if the table's columns are not those that the user expects."""
        if any(FASTTEXT_PREFIX in name for name in self.columns):
            return 'It looks like a file for fastText, so set `format` to "fasttext" under [data] (or with --format).'
        if keys := _HEADER_KEYS.get(self.reading.format):
            return (
                f"If those are not its column names, set {keys}, `skip_rows` or (with no header) `columns`, under "
                "[data] or as flags."
            )
        if self.reading.format:
            return "`gramtune init FILE` lists a file's columns, with the fields inside them."
        return ""

    def find(self, column: str) -> int | None:
        """The column's place, whatever its case and spacing; an exact name wins."""
        exact = [at for at, name in enumerate(self.columns) if name == column]
        places = exact or [at for at, name in enumerate(self.columns) if name_key(name) == name_key(column)]
        if len(places) > 1:
            raise InputError(f"{self.name} has {len(places)} columns named {column!r}; rename all but one.")
        return places[0] if places else None

    def place(self, column: str) -> int:
        """The column's place. Raises an `InputError` if the table has no such column."""
        place = self.find(column)
        if place is None:
            advice = f"{suggestion(column, self.columns)} {self.column_advice}"
            raise InputError(f"{self.name} has no column {column!r}. {advice}".strip())
        return place

    def with_conditions_on(self, columns: Iterable[str]) -> Self:
        """Keep only the conditions of `where` that are on these columns, and only if the table has the column."""
        where = {name: self.reading.where[name] for name in columns if self.find(name) is not None}
        self.reading = self.reading.model_copy(update={"where": where})
        return self

    def note_skipped(self, line: int, what: str) -> None:
        """Tell the user of a row that is left out because it is certainly no data."""
        warn(f"{self.name}: line {line} is {what}, so it is skipped.")
        self.has_skipped = True


def header_match(cells: Sequence[str], needed: Sequence[str]) -> int:
    """How many of the needed columns a row names."""
    return len({name_key(cell) for cell in cells} & {name_key(name) for name in needed})


def name_key(name: str) -> str:
    return column_key(clean(name))


class NonText(str):
    """A cell that no model may read as a text or a label. Its string is only for showing and copying."""

    problem: str  # ends a message that begins with the cell

    @classmethod
    def of(cls, shown: str, problem: str) -> Self:
        cell = cls(shown)
        cell.problem = problem
        return cell


class NestedCell(NonText):
    """A list or an object, which keeps its value for the columns that take one."""

    value: Any


class TypedCell(str):
    """A number, truth value, date or time, which keeps its value so that a spreadsheet can get it back."""

    __slots__ = ("value",)
    value: Any


class Gathered(list[Any]):
    """The values that a dotted name reaches in the entries of a list."""


class Item(str):
    """The only item of a list, which therefore is never cut into several labels."""


UNQUOTED_NA = Item("NA")
"""R's missing value, in a file whose strings are all quoted."""
ABSENT = NonText.of("", "stands for a key that this record lacks. Add the key, with null if it has no value.")


def as_cell(value: Any) -> str:
    """A value as a person would have typed it: empty for a missing one, and 3 for 3.0."""
    if isinstance(value, NonText):
        return value
    if isinstance(value, str):
        if not value.isascii() and _HALF_A_CHARACTER.search(value):
            return NonText.of(
                ascii(value)[1:-1], "has half of a surrogate pair, which is not a valid character; remove it."
            )
        return clean(value)
    if isinstance(value, bytes | bytearray | memoryview):  # Some writers of Parquet store texts as bytes.
        try:
            return clean(bytes(value).decode())
        except UnicodeDecodeError:
            return NonText.of(value.hex(), "holds bytes that are not UTF-8 text. Decode them, or name another column.")
    if isinstance(value, Gathered) and len(value) < 2:
        only = as_cell(value[0] if value else "")
        if not isinstance(only, NonText):
            return Item(only)
    if isinstance(value, Mapping):
        cell = NestedCell.of(
            json.dumps({str(key): entry for key, entry in value.items()}, default=str),
            "is an object, not a text. In JSON and Parquet, a name such as `data.text` reaches a field inside one.",
        )
        cell.value = dict(value)
        return cell
    if isinstance(value, list | tuple | set | frozenset) or getattr(value, "ndim", 0) > 0:
        items = _as_list(value)
        cell = NestedCell.of(clean(str(items)), "is a list, not a text. Join its items, or name another column.")
        cell.value = items
        return cell
    text = _scalar_as_cell(value)
    if not text or not isinstance(value, int | float | Decimal | date | time | timedelta):
        return text
    typed = TypedCell(text)
    typed.value = value
    return typed


def _as_list(collection: Any) -> Any:
    if isinstance(collection, list):
        return collection
    return collection.tolist() if hasattr(collection, "tolist") else list(collection)


def _scalar_as_cell(value: Any) -> str:
    if value is None or (not hasattr(value, "__len__") and value != value):  # Only NaN and NaT differ from themselves.
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, Decimal):
        return format(value, "f")
    # A class that defines `__str__`, such as a date or a path, has a text form that is meant for people.
    if isinstance(value, Number) or any("__str__" in vars(kind) for kind in type(value).__mro__[:-1]):
        return clean(str(value))
    return NonText.of(type(value).__name__, "is a Python object, not a text. Convert it, or name another column.")
