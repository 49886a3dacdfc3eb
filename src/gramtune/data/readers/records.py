"""Formats whose cells have types: JSON, Parquet and DataFrames. A cell is converted only when it is looked at."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from gramtune.data.readers.lines import lines
from gramtune.data.readers.table import ABSENT, NonText, Row, Table, as_cell
from gramtune.errors import InputError, unreadable
from gramtune.studyfile.schema import ReadOptions

_RECORDS_THAT_NAME_COLUMNS = 1000
_Keys = tuple[str, ...]


class _LazyCells(Sequence[str]):
    """One row. `value` gives the value in the column at a place."""

    def __init__(self, value: Callable[[int], Any], width: int) -> None:
        self._value, self._width = value, width

    def __len__(self) -> int:
        return self._width

    def __getitem__(self, place: Any) -> Any:
        return as_cell(self._value(place))


def read_json(path: Path, name: str, reading: ReadOptions, needed: Sequence[str]) -> Table:
    """JSON Lines, or an array of records, which are then numbered in place of lines."""
    records = _json_records(path, name, reading)
    top = list(islice(records, _RECORDS_THAT_NAME_COLUMNS))
    if not top:
        raise InputError(f"{name} is empty; it needs at least one record.")
    # A key that has a dot in it wins over a nested field with the same dotted name.
    paths = sorted(dict.fromkeys(keys for _, record in top for keys in _key_paths(record)), key=len)
    by_name: dict[str, _Keys] = {}
    for keys in paths:
        by_name.setdefault(".".join(keys), keys)
    columns = list(by_name.values())
    rows = ((at, _LazyCells(partial(_field, record, columns), len(columns))) for at, record in chain(top, records))
    return Table(name, list(by_name), rows, reading)


def read_parquet(path: Path, name: str, reading: ReadOptions, needed: Sequence[str]) -> Table:
    import pyarrow
    from pyarrow import parquet

    def rows() -> Iterator[Row]:
        start = 0
        with unreadable(name, "Parquet"):
            for batch in file.iter_batches(batch_size=1024):
                columns = [column for _, column in _with_fields(pyarrow.table(batch))]
                columns += [pyarrow.array(numbers[start : start + len(batch)]) for numbers in ranges.values()]
                yield from _rows_of_columns(partial(_arrow_values, columns), len(columns), len(batch), start + 1)
                start += len(batch)

    with unreadable(name, "Parquet"):
        file = parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)
        names = [column_name for column_name, _ in _with_fields(file.schema_arrow.empty_table())]
        # pandas stores an index of evenly spaced numbers in the metadata alone.
        ranges = {
            index["name"]: range(index["start"], index["stop"], index["step"])
            for index in (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
            if isinstance(index, dict) and index["name"] not in (None, *names)
        }
        ranges = {key: numbers for key, numbers in ranges.items() if len(numbers) == file.metadata.num_rows}
    return Table(name, [*names, *map(str, ranges)], rows(), reading)


def read_frame(frame: Any, name: str, reading: ReadOptions) -> Table:
    """Each named level of the index is a column too."""
    if not hasattr(frame, "itertuples"):
        raise InputError(f"{name} is a {type(frame).__name__}; give a pandas DataFrame.")
    names = [str(column) for column in frame.columns]
    columns = [frame.iloc[:, place] for place in range(len(names))]
    for level, level_name in enumerate(frame.index.names):
        if level_name is not None and Table(name, names, iter(())).find(str(level_name)) is None:
            names.append(str(level_name))
            columns.append(frame.index.get_level_values(level).to_series())

    def values(place: int) -> list[Any]:
        return list(columns[place].astype(object).where(columns[place].notna(), None))

    return Table(name, names, _rows_of_columns(values, len(names), len(frame), 1), reading)


def _json_records(path: Path, name: str, reading: ReadOptions) -> Iterator[tuple[int, dict[str, Any]]]:
    def parse(text: str, first_line: int) -> Any:
        try:
            return json.loads(text, parse_float=str, parse_int=str, parse_constant=lambda _: None)
        except json.JSONDecodeError as error:
            line = first_line + text.rstrip().count("\n", 0, error.pos)
            raise InputError(
                f"{name}, line {line}: not valid JSON ({error.msg}). Give one record a line, or one array of them."
            ) from None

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


def _key_paths(record: dict[str, Any]) -> Iterator[_Keys]:
    for key, value in record.items():
        yield (key,)
        if isinstance(value, dict):
            yield from ((key, *inner) for inner in _key_paths(value))


def _field(record: Any, columns: Sequence[_Keys], place: int) -> Any:
    for key in columns[place]:
        if record is None:
            return None
        record = record.get(key, ABSENT) if isinstance(record, dict) else ABSENT
    return record


def _with_fields(table: Any) -> Iterator[tuple[str, Any]]:
    """An Arrow table's columns, followed by the fields of its structs under dotted names."""
    from pyarrow import types

    yield from zip(table.column_names, table.columns, strict=True)
    if structs := [place for place, column in enumerate(table.columns) if types.is_struct(column.type)]:
        yield from (pair for pair in _with_fields(table.select(structs).flatten()) if pair[0] not in table.column_names)


def _arrow_values(columns: Sequence[Any], place: int) -> list[Any]:
    try:
        return list(columns[place].to_pylist())
    except (ValueError, OverflowError, NotImplementedError) as error:
        return [NonText.of("?", f"is in a column that Python cannot read ({error}).")] * len(columns[place])


def _rows_of_columns(values: Callable[[int], list[Any]], width: int, size: int, first: int) -> Iterator[Row]:
    """`values` gives a whole column, and is asked only for those that are looked at."""
    column = cache(values)

    def value(row: int, place: int) -> Any:
        return column(place)[row]

    return ((first + row, _LazyCells(partial(value, row), width)) for row in range(size))
