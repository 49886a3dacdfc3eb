"""From what a program passes to `predict`, such as texts, records or a DataFrame, to documents."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, objects
from .cells import LARGEST_NUMBER, could_mark_thousands, feature_value, parse_number
from .errors import InputError, quoted
from .texts import LONGEST_DOCUMENT, clean

_Columns = Mapping[Any, Any]


class Documents(NamedTuple):
    """All that a model reads of some documents.

    Attributes:
        texts: each document's text columns, joined by line breaks.
        text_columns: the same texts, column by column.
        features: the `feature_value`s of each side column.
        vectors: (documents, dimension) the user's own vectors, if the model reads any.
    """

    texts: list[str]
    text_columns: list[list[str]]
    features: dict[str, Array]
    vectors: Array | None = None


def read_documents(given: Any, data_keys: Mapping[str, Any], reads_pairs: bool) -> Documents:
    """The documents in `given`, which is what `Model.predict` takes.

    Args:
        data_keys: the study's `[data]` keys that name the model's columns.
        reads_pairs: whether the model needs the two texts of a pair apart.
    """
    vector_column = data_keys.get("vectors")
    feature_columns = data_keys.get("features") or []
    names = [*data_keys["text"], *([vector_column] if vector_column else []), *feature_columns]
    columns_or_texts = _columns_or_texts(given, names)
    if isinstance(columns_or_texts, list):
        if columns_or_texts and (reads_pairs or len(names) > len(data_keys["text"])):
            raise InputError(f"This model reads the columns {quoted(names)}, so give it a table or a list of dicts.")
        texts = _checked_lengths(list(map(_as_text, columns_or_texts)))
        return Documents(texts, [texts], {})

    columns = {name: _column(columns_or_texts, name) for name in names}
    document_column = data_keys.get("document")
    if document_column and _find(columns_or_texts, document_column) is not None:
        columns[document_column] = _column(columns_or_texts, document_column)
    if len(set(map(len, columns.values()))) > 1:
        raise InputError(f"The columns {quoted(columns)} differ in length. Give each a value for every row.")

    text_columns = [list(map(_as_text, columns[name])) for name in data_keys["text"]]
    documents = Documents(
        list(map("\n".join, zip(*text_columns, strict=True))),
        text_columns,
        {name: objects(_feature(value, name) for value in columns[name]) for name in feature_columns},
        _vectors(columns[vector_column], vector_column) if vector_column else None,
    )
    if document_column in columns:
        documents = _joined_rows(documents, columns[document_column])
    _checked_lengths(documents.texts)
    return documents


def _columns_or_texts(given: Any, names: Sequence[str]) -> _Columns | list[Any]:
    """A table's columns by their names, or else a flat list of texts."""
    if isinstance(given, np.ndarray) and given.ndim == 0:
        given = given.item()
    if isinstance(given, str):
        return [given]
    if isinstance(given, Mapping):
        is_one_record = not _is_collection(given.get(_find(given, names[0])))
        return {name: [value] for name, value in given.items()} if is_one_record else given
    if hasattr(given, "columns"):  # a table of pandas, polars or Arrow
        return {name: given[name] for name in getattr(given, "column_names", given.columns)}
    if not _is_collection(given) or isinstance(given, set | frozenset):
        raise InputError(f"`predict` takes a string, a sequence of strings, or a table, not {type(given).__name__}.")

    rows = _as_list(given)
    if not rows or not _is_collection(rows[0]):
        return rows
    if all(isinstance(row, Mapping) for row in rows):
        keys = dict.fromkeys(key for row in rows for key in row)
        text_key = _find(keys, names[0])
        if text_key is not None and not all(text_key in row for row in rows):
            raise InputError(f"Some records lack the key {text_key!r}. Add it, with None where there is no text.")
        return {key: [row.get(key) for row in rows] for key in keys}
    if not all(isinstance(row, list | tuple) and len(row) == len(names) for row in rows):
        raise InputError(f"Each row must have one value for each of {quoted(names)}, or all rows must be dicts.")
    return dict(zip(names, zip(*rows, strict=True), strict=True))


def _is_collection(value: Any) -> bool:
    return not isinstance(value, str | bytes | bytearray) and isinstance(value, Iterable)


def _as_list(values: Any) -> list[Any]:
    """The values as Python's own types, where they come from numpy, pandas or Arrow."""
    for method in ("to_pylist", "tolist"):
        if hasattr(values, method):
            return list(getattr(values, method)())
    return list(values)


def _find(columns: _Columns, name: str) -> Any:
    """The key of the column, whatever its case and spacing, or None. An exact name wins."""
    if name in columns:
        return name
    wanted = name.casefold().split()
    return next((key for key in columns if clean(str(key)).casefold().split() == wanted), None)


def _column(columns: _Columns, name: str) -> list[Any]:
    key = _find(columns, name)
    if key is None:
        present = f"only {quoted(columns)}" if columns else "no columns"
        raise InputError(f"The model reads the column {name!r}, but the input has {present}; add it.")
    if hasattr(columns[key], "columns"):
        raise InputError(f"The input has several columns named {name!r}; rename all but one.")
    if not _is_collection(columns[key]):
        raise InputError(f"The column {name!r} is a single value. Give a list with a value for every row.")
    return _as_list(columns[key])


def _as_text(value: Any) -> str:
    """A value as a person would have typed it: empty for a missing one, and 3 for 3.0."""
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, bytes):
        try:
            return clean(value.decode())
        except UnicodeDecodeError:
            raise InputError("The input has bytes that are not UTF-8. Decode them, and pass strings.") from None
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    has_text_form = any({"__str__", "__repr__"} & vars(kind).keys() for kind in type(value).__mro__[:-1])
    if isinstance(value, Iterable) or not has_text_form:
        raise InputError(f"The input has a value of the type {type(value).__name__} where a text or a number belongs.")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    text = str(value)
    return "" if text in ("None", "nan", "NaN", "<NA>", "NaT") else clean(text)


def _checked_lengths(texts: list[str]) -> list[str]:
    longest = max(map(len, texts), default=0)
    if longest > LONGEST_DOCUMENT:
        raise InputError(f"A text has {longest:,} characters, and the limit is {LONGEST_DOCUMENT:,}. Shorten it.")
    return texts


def _feature(value: Any, name: str) -> str | float:
    cell = _as_text(value).strip()
    if "," in cell and could_mark_thousands(cell):
        raise InputError(f"In {name!r}, {cell!r} could hold a decimal mark or a thousands mark. Give it as a number.")
    number = parse_number(cell, decimal=",")
    if abs(number) > LARGEST_NUMBER:
        raise InputError(f"In {name!r}, {cell!r} is over the limit of {LARGEST_NUMBER:g}. Check that value.")
    return feature_value(cell, number)


def _vectors(cells: list[Any], name: str) -> Array:
    """(rows, dimension) from lists of numbers, or from such lists in writing."""
    lists = [re.findall(r"[^\s,\[\](){}]+", cell) if isinstance(cell, str) else cell for cell in cells]
    with suppress(ValueError, TypeError), np.errstate(over="ignore"):
        vectors = np.array(lists, np.float32)
        if not cells or (vectors.ndim == 2 and np.isfinite(vectors).all()):
            return vectors
    raise InputError(f"The column {name!r} needs a list of finite numbers in every row, and all of the same length.")


def _joined_rows(rows: Documents, document_names: list[Any]) -> Documents:
    """One document of all rows with the same name, in the order of their first rows."""
    rows_by_name: dict[str, list[int]] = {}
    for row, name in enumerate(document_names):
        rows_by_name.setdefault(_as_text(name).strip(), []).append(row)
    if "" in rows_by_name:
        raise InputError(f"Row {rows_by_name[''][0] + 1} does not name its document. Fill in that column.")
    groups = list(rows_by_name.values())
    texts = ["\n".join(rows.texts[row] for row in group) for group in groups]
    features = {name: values[[group[0] for group in groups]] for name, values in rows.features.items()}
    vectors = None
    if rows.vectors is not None:
        vectors = np.array([rows.vectors[group].mean(axis=0) for group in groups])
    return Documents(texts, [texts], features, vectors)
