"""Cells that hold several values: sets of labels, and vectors."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from gramtune.arrays import Array
from gramtune.data.cells import Cells, objects
from gramtune.data.readers.table import ListCell, NonText, as_cell

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_ITEM = rf"{_QUOTED}|-?\d+"
_WRITTEN_LIST = re.compile(rf"\[\s*(?:(?:{_ITEM})(?:[\s,]+|(?=\])))*\]")


def list_items(cell: str) -> Sequence[Any] | None:
    """The items of a cell that holds a list, also of one that pandas wrote to a CSV file as `['a', 'b']`."""
    if isinstance(cell, ListCell):
        return cell.items
    with suppress(SyntaxError):
        if _WRITTEN_LIST.fullmatch(cell.strip()):
            return [ast.literal_eval(item) for item in re.findall(_ITEM, cell)]
    return None


def refuse_lists(cells: Cells, column: str) -> None:
    if (is_list := np.array([isinstance(cell, ListCell) for cell in cells.columns[column]], bool)).any():
        cells.refuse(is_list, column, "is a list. For several labels a row, set `multilabel = true` under [data].")


def label_sets(cells: Cells, targets: Sequence[str], separator: str) -> Array:
    """Each row's labels as a sorted tuple: those in the one target column, or the names of the columns that hold 1."""
    if len(targets) > 1:
        marks = np.column_stack([cells.truths(name) for name in targets])
        return objects(tuple(sorted(objects(targets)[row])) for row in marks)

    def labels(cell: str) -> list[str]:
        if (items := list_items(cell)) is not None:
            return list(map(as_cell, items))
        is_one = isinstance(cell, NonText) or cells.table.reading.format == "fasttext"
        return [cell] if is_one else cell.split(separator)

    (name,) = targets
    rows = list(map(labels, cells.columns[name]))
    if (unusable := np.array([any(isinstance(label, NonText) for label in row) for row in rows])).any():
        cell = cells.columns[name][unusable.argmax()]
        cells.refuse(unusable, name, "has an item that is no label." if isinstance(cell, ListCell) else cell.problem)
    return objects(tuple(sorted({label.strip() for label in row} - {""})) for row in rows)


def vectors(files: Sequence[Cells], column: str) -> Array:
    """(rows, dimensions) a column of equally long lists of finite numbers."""
    rows: list[Array] = []
    for cells in files:
        start = len(rows)
        rows += map(_vector, cells.columns[column])
        if (unusable := np.array([not len(row) for row in rows[start:]])).any():
            cells.refuse(unusable, column, "is not a list of finite numbers. `vectors` needs one in every row.")
        if (uneven := np.array([len(row) != len(rows[0]) for row in rows[start:]])).any():
            cells.refuse(uneven, column, f"does not have {len(rows[0]):,} numbers, as the first row has.")
    return np.array(rows)


def _vector(cell: str) -> Array:
    """The cell's numbers, or an empty array if it is not a flat list of finite numbers."""
    items = cell.items if isinstance(cell, ListCell) else cell.strip().strip("[]").replace(",", " ").split()
    with suppress(ValueError, TypeError), np.errstate(over="ignore"):
        if (vector := np.array(items, np.float32)).ndim == 1 and np.isfinite(vector).all():
            return vector
    return np.zeros(0, np.float32)
