"""Formats whose cells have types: JSON and DataFrames. A cell is converted only when it is looked at."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from gramtune.data.readers.lines import lines
from gramtune.data.readers.table import ABSENT, Gathered, NonText, Row, Table, as_cell
from gramtune.runtime.errors import InputError
from gramtune.studyfile.schema import ReadOptions

_RECORDS_THAT_NAME_COLUMNS = 1000
Keys = tuple[str, ...]


class NestedTable(Table):
    """A table whose columns are dotted names, with their keys in `paths`. A number in a name picks a list's entry."""

    def __init__(self, name: str, paths: Iterable[Keys], rows: Iterator[Row], reading: ReadOptions) -> None:
        # A key that has a dot in it wins over a nested field with the same dotted name.
        by_name: dict[str, Keys] = {}
        for keys in paths:
            dotted = ".".join(keys)
            if dotted not in by_name or len(keys) < len(by_name[dotted]):
                by_name[dotted] = keys
        self.paths = list(by_name.values())
        super().__init__(name, list(by_name), rows, reading)

    @property
    def outer_columns(self) -> list[str]:
        return [name for name, keys in zip(self.columns, self.paths, strict=True) if len(keys) == 1]

    def find(self, column: str) -> int | None:
        """A name such as `annotations.0.label` becomes a column when it is first asked for."""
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
    """Convert a table or column of polars or Arrow to pandas. Anything else stays as it is."""
    return values.to_pandas() if hasattr(values, "to_pandas") else values


def read_frame(frame: Any, name: str, reading: ReadOptions) -> Table:
    """Read a DataFrame. Each named level of its index is a column too."""
    frame = in_pandas(frame)
    if not hasattr(frame, "itertuples"):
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
    categorical = {names[place] for place, column in enumerate(columns) if column.dtype.name == "category"}
    rows = rows_of_columns(values, names, len(frame), 1)
    return Table(name, names, rows, reading, orders=orders, categorical=categorical)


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
        for entry in value:
            if isinstance(entry, dict | list):
                yield from _key_paths(entry)


def reach(value: Any, keys: Sequence[str]) -> Any:
    """The field that the keys lead to. A list on the way gives that field of each entry that has it."""
    for at, key in enumerate(keys):
        if value is None or value == "":
            return ABSENT if value is ABSENT else None
        if isinstance(value, dict):
            value = value.get(key, ABSENT)
        elif not isinstance(value, list):
            return NonText.of(
                str(value), f"is not an object, so it has no field {key!r}. Remove that part from the column's name."
            )
        elif key.isdecimal():
            value = value[int(key)] if int(key) < len(value) else None
        else:
            return _gather(value, keys[at:])
    return value


def _gather(entries: list[Any], keys: Sequence[str]) -> Gathered:
    gathered = Gathered()
    for entry in entries:
        found = reach(entry, keys)
        if isinstance(found, Gathered):
            gathered += [field for field in found if field is not None and field is not ABSENT]
        elif found is not None and found is not ABSENT:
            gathered.append(found)
    return gathered


def rows_of_columns(values: Callable[[int], list[Any]], columns: Sized, size: int, first: int) -> Iterator[Row]:
    """Rows of data that is stored by column. `values` gives a whole column, and is called only for columns in use."""
    column = cache(values)

    def value(row: int, place: int) -> Any:
        return column(place)[row]

    return ((first + row, _LazyCells(partial(value, row), columns)) for row in range(size))
