"""Typed values as cells. Every cell is a string, and one that stands for something else says so."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from numbers import Number
from typing import Any, Self

from gramtune.data.readers.table import clean

_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


class NonText(str):
    """A cell that no model may read as a text or a label. Its string is only for showing and copying.

    Attributes:
        problem: ends a message that begins with the cell.
    """

    problem: str

    @classmethod
    def of(cls, shown: str, problem: str) -> Self:
        cell = cls(shown)
        cell.problem = problem
        return cell


class ListCell(NonText):
    """A list, which keeps its items for the columns that take lists."""

    items: list[Any]


ABSENT = NonText.of("", "stands for a key that this record lacks. Add the key, with null if it has no value.")


def as_cell(value: Any) -> str:
    """A value as a person would have typed it: empty for a missing one, and 3 for 3.0."""
    if isinstance(value, NonText):
        return value
    if isinstance(value, str):
        if not value.isascii() and _HALF_A_CHARACTER.search(value):
            return NonText.of(ascii(value)[1:-1], "has half of a surrogate pair, which is no character; remove it.")
        return clean(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return _decoded(bytes(value))
    if isinstance(value, Mapping):
        return NonText.of(
            json.dumps({str(key): entry for key, entry in value.items()}, default=str),
            "is an object, not a text. In JSON and Parquet, a name such as `data.text` reaches a field inside one.",
        )
    if isinstance(value, list | tuple | set | frozenset) or getattr(value, "ndim", 0) > 0:
        items = value.tolist() if hasattr(value, "tolist") else list(value)
        cell = ListCell.of(clean(str(items)), "is a list, not a text. Join its items, or name another column.")
        cell.items = items
        return cell
    return _scalar_as_cell(value)


def _decoded(content: bytes) -> str:
    """Some writers of Parquet store texts as bytes."""
    try:
        return clean(content.decode())
    except UnicodeDecodeError:
        return NonText.of(content.hex(), "holds bytes that are not UTF-8 text. Decode them, or name another column.")


def _scalar_as_cell(value: Any) -> str:
    if value is None or (not hasattr(value, "__len__") and value != value):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, Number) or any("__str__" in vars(kind) for kind in type(value).__mro__[:-1]):
        return clean(str(value))
    return NonText.of(type(value).__name__, "is a Python object, not a text. Convert it, or name another column.")
