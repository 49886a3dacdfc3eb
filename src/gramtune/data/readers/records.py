"""Formats whose cells have types: JSON and DataFrames. A cell is converted only when it is looked at."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from gramtune.data.readers.lines import lines
from gramtune.data.readers.table import ABSENT, Gathered, NonText, Row, Table, as_cell
from gramtune.errors import InputError
from gramtune.studyfile.schema import ReadOptions

_RECORDS_THAT_NAME_COLUMNS = 1000
Keys = tuple[str, ...]


class NestedTable(Table):
    """Its columns are dotted names, and `paths` has their keys. A number in a name picks one entry of a list."""

    def __init__(self, name: str, paths: Iterable[Keys], rows: Iterator[Row], reading: ReadOptions) -> None:
        # A key that has a dot in it wins over a nested field with the same dotted name.
        by_name: dict[str, Keys] = {}
        for keys in paths:
            by_name[".".join(keys)] = min(by_name.get(".".join(keys), keys), keys, key=len)
        self.paths = list(by_name.values())
        super().__init__(name, list(by_name), rows, reading)

    def find(self, column: str) -> int | None:
        keys = tuple(column.split("."))
        plain = tuple(key for key in keys if not key.isdecimal())
        if column not in self.columns and plain != keys and plain in self.paths and plain[0] == keys[0]:
            self.columns.append(column)
            self.paths.append(keys)
            self.class_names[column] = self.class_names.get(".".join(plain), [])
        return super().find(column)


class _LazyCells(Sequence[str]):
    """One row. `value` gives the value in the column at a place."""

    def __init__(self, value: Callable[[int], Any], columns: Sized) -> None:
        self._value = value
        self._columns = columns

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, place: Any) -> Any:
        return as_cell(self._value(place))


def read_json(path: Path, name: str, reading: ReadOptions, needed: Sequence[str]) -> Table:
    """JSON Lines, or an array of records, which are then numbered in place of lines."""

    def value(record: dict[str, Any], place: int) -> Any:
        return reach(record, table.paths[place])

    records = _json_records(path, name, reading)
    top = list(islice(records, _RECORDS_THAT_NAME_COLUMNS))
    if not top:
        raise InputError(f"{name} is empty; it needs at least one record.")
    table = NestedTable(name, (keys for _, record in top for keys in _key_paths(record)), iter(()), reading)
    table.rows = ((at, _LazyCells(partial(value, record), table.paths)) for at, record in chain(top, records))
    return table


def in_pandas(values: Any) -> Any:
    """A table or column of polars or Arrow as one of pandas, and anything else as it is."""
    return values.to_pandas() if hasattr(values, "to_pandas") else values


def read_frame(frame: Any, name: str, reading: ReadOptions) -> Table:
    """Each named level of the index is a column too."""
    if not hasattr(frame := in_pandas(frame), "itertuples"):
        raise InputError(f"{name} is a {type(frame).__name__}; give a table of pandas, polars or Arrow.")
    names = [str(column) for column in frame.columns]
    columns = [frame.iloc[:, place] for place in range(len(names))]
    for level, level_name in enumerate(frame.index.names):
        if level_name is not None and Table(name, names, iter(())).find(str(level_name)) is None:
            names.append(str(level_name))
            columns.append(frame.index.get_level_values(level).to_series())

    def values(place: int) -> list[Any]:
        return list(columns[place].astype(object).where(columns[place].notna(), None))

    orders = {
        column_name: [as_cell(label).strip() for label in column.dtype.categories]
        for column_name, column in zip(names, columns, strict=True)
        if getattr(column.dtype, "ordered", False)
    }
    return Table(name, names, rows_of_columns(values, names, len(frame), 1), reading, orders=orders)


def _json_records(path: Path, name: str, reading: ReadOptions) -> Iterator[tuple[int, dict[str, Any]]]:
    def parse(text: str, first_line: int) -> Any:
        try:
            return json.loads(text, parse_float=str, parse_int=str, parse_constant=lambda _: None)
        except json.JSONDecodeError as error:
            line = first_line + text.rstrip().count("\n", 0, error.pos)
            raise InputError(
                f"{name}, line {line}: not valid JSON ({error.msg}). Give one record a line, or one array of them."
            ) from None
        except RecursionError:
            raise InputError(f"{name}, line {first_line}: the JSON is nested too deeply; flatten it.") from None

    first = next((line for _, line in lines(path, name, reading) if line.strip()), "")
    numbered: Iterable[tuple[int, Any]]
    if first.lstrip().startswith("["):
        numbered = enumerate(parse("".join(line for _, line in lines(path, name, reading)), 1), 1)
    else:
        numbered = ((at, parse(line, at)) for at, line in lines(path, name, reading) if line.strip())
    for at, record in numbered:
        if not isinstance(record, dict):
            raise InputError(f'{name}, line {at}: expected a record such as {{"text": "..."}}.')
        yield at, record


def _key_paths(value: Any) -> Iterator[Keys]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield (key,)
            yield from ((key, *keys) for keys in _key_paths(inner))
    elif isinstance(value, list):
        yield from (keys for entry in value if isinstance(entry, dict | list) for keys in _key_paths(entry))


def reach(value: Any, keys: Sequence[str]) -> Any:
    """The field that the keys lead to. A list on the way gives that field of each entry that has it."""
    for at, key in enumerate(keys):
        if value is None or value == "":
            return ABSENT if value is ABSENT else None
        if isinstance(value, dict):
            value = value.get(key, ABSENT)
        elif not isinstance(value, list):
            return NonText.of(str(value), f"is no object, so it has no {key!r}. End the column's name before that.")
        elif key.isdecimal():
            value = value[int(key)] if int(key) < len(value) else None
        else:
            found = (reach(entry, keys[at:]) for entry in value)
            flat = (entry for one in found for entry in (one if isinstance(one, Gathered) else [one]))
            return Gathered(entry for entry in flat if entry is not None and entry is not ABSENT)
    return value


def rows_of_columns(values: Callable[[int], list[Any]], columns: Sized, size: int, first: int) -> Iterator[Row]:
    """`values` gives a whole column, and is asked only for those that are looked at."""
    column = cache(values)

    def value(row: int, place: int) -> Any:
        return column(place)[row]

    return ((first + row, _LazyCells(partial(value, row), columns)) for row in range(size))
