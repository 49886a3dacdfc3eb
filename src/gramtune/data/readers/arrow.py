"""Parquet, Arrow and Feather, with what their schemas say of the labels."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import ipc, parquet, types

from gramtune.data.readers.archives import seekable, unpacked
from gramtune.data.readers.records import Keys, NestedTable, reach, rows_of_columns
from gramtune.data.readers.table import NonText, Row, Table, as_cell
from gramtune.runtime.errors import unreadable
from gramtune.studyfile.schema import ReadOptions

_BATCH_ROWS = 1024


def read_arrow(path: Path, name: str, reading: ReadOptions, needed: Sequence[str]) -> Table:
    def rows() -> Iterator[Row]:
        start = 0
        with unreadable(name, kind):
            for batch in chain(top, batches):
                for key, numbers in ranges.items():
                    batch = batch.append_column(key, pyarrow.array(numbers[start : start + len(batch)]))
                yield from rows_of_columns(partial(_values, batch, table.paths), table.paths, len(batch), start + 1)
                start += len(batch)

    kind = "Parquet" if reading.format == "parquet" else "Arrow"
    with unreadable(name, kind):
        schema, size, batches = _open_parquet(path) if kind == "Parquet" else _open_ipc(path)
        top = list(islice(batches, 1))
        ranges = _range_indexes(schema, size)
        paths = [keys for field in schema for keys in _key_paths(field.type, (field.name,))]
        paths += [(key,) for key in ranges]
        table = NestedTable(name, paths, rows(), reading)
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features")
        table.class_names = {".".join(keys): names for keys, names in _class_names(features, ())}
        table.orders = table.class_names | (_category_orders(schema, top[0]) if top else {})
        table.categorical = set(table.class_names) | _categorical_columns(schema)
    return table


def _categorical_columns(schema: Any) -> set[str]:
    """Parquet gives categories that are numbers back as plain numbers, so only pandas's metadata tells of those."""
    described = (schema.pandas_metadata or {}).get("columns", ())
    of_pandas = {column["name"] for column in described if column.get("pandas_type") == "categorical"}
    return of_pandas | {field.name for field in schema if types.is_dictionary(field.type)}


def _range_indexes(schema: Any, size: int | None) -> dict[str, range]:
    """The named indexes of evenly spaced numbers, which pandas stores in the metadata alone."""
    ranges = {}
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] not in (None, *schema.names):
            numbers = range(index["start"], index["stop"], index["step"])
            if len(numbers) == size:
                ranges[str(index["name"])] = numbers
    return ranges


def _category_orders(schema: Any, first_batch: Any) -> dict[str, list[str]]:
    """The labels of each column of ordered categories."""
    orders = {}
    for place, field in enumerate(schema):
        if types.is_dictionary(field.type) and field.type.ordered:
            labels = first_batch.column(place).dictionary.to_pylist()
            orders[field.name] = [as_cell(label).strip() for label in labels]
    return orders


def _open_parquet(path: Path) -> tuple[Any, int | None, Iterator[Any]]:
    file = parquet.ParquetFile(seekable(path), buffer_size=1 << 20, pre_buffer=False)
    return file.schema_arrow, file.metadata.num_rows, file.iter_batches(batch_size=_BATCH_ROWS)


def _open_ipc(path: Path) -> tuple[Any, int | None, Iterator[Any]]:
    """Open Arrow's format for files (Feather), or its format for streams, which Hugging Face writes."""
    with unpacked(path) as file:
        is_stream = file.read(6) != b"ARROW1"
    if is_stream:
        reader = ipc.open_stream(seekable(path))
        whole = reader
    else:
        reader = ipc.open_file(seekable(path))
        whole = map(reader.get_batch, range(reader.num_record_batches))
    parts = (batch.slice(start, _BATCH_ROWS) for batch in whole for start in range(0, len(batch), _BATCH_ROWS))
    return reader.schema, None, parts


def _key_paths(kind: Any, keys: Keys) -> Iterator[Keys]:
    yield keys
    while hasattr(kind, "value_field"):  # a list of any kind
        kind = kind.value_type
    if types.is_struct(kind):
        for field in kind:
            yield from _key_paths(field.type, (*keys, field.name))


def _values(batch: Any, paths: Sequence[Keys], place: int) -> list[Any]:
    name, *keys = paths[place]
    column = batch.column(name)
    while keys and types.is_struct(column.type):  # Its other fields may be slow to convert.
        column = column.flatten()[column.type.get_field_index(keys.pop(0))]
    try:
        values = column.to_pylist()
    except (ValueError, OverflowError, NotImplementedError) as error:
        return [NonText.of("?", f"is in a column that Python cannot read ({error}).")] * len(column)
    if types.is_map(column.type):
        return [dict(pairs) if pairs else pairs for pairs in values]
    return [reach(value, keys) for value in values] if keys else list(values)


def _class_names(feature: Any, keys: Keys) -> Iterator[tuple[Keys, list[str]]]:
    """The names of each `ClassLabel` among Hugging Face's features, also inside lists and structs."""
    if isinstance(feature, list):
        yield from _class_names(feature[0], keys)
    elif isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
        names = [as_cell(label).strip() for label in feature.get("names") or ()]
        if names and len(set(names) - {""}) == len(names):
            yield keys, names
    elif isinstance(feature, dict):
        for key, inner in feature.items():
            yield from _class_names(inner, keys if key == "feature" and "_type" in feature else (*keys, key))
