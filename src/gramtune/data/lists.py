"""Cells that hold several values: sets of labels in all their spellings, and vectors."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from gramtune.arrays import Array
from gramtune.data.cells import TRUTH, Cells, label_key, objects
from gramtune.data.readers.table import Gathered, Item, NestedCell, NonText, as_cell
from gramtune.errors import warn

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# NumPy prints a list without commas.
_LITERAL = re.compile(rf"(?:np\.\w+\()?u?({_QUOTED}|(?:-?\d+\.?\d*|True|False)(?![^\s,)]))\)?(?:[\s,]+|$)")
_BARE_ITEM = re.compile(rf"""\s*({_QUOTED}|[^,'"\[\]{{}}][^,"\[\]{{}}]*?)\s*(?:,|$)""")
_ENCLOSED = re.compile(
    r"(?s)(?:array\(|frozenset\()?(?:\[(.*)\]|\{(.*)\})(?:,\s*dtype=[^()]*)?\)?|(?:c|set|frozenset)?\((.*)\)"
)
_LIKE_CODE = re.compile(r"""\s*(?:(?:array\(|frozenset\(|c(?=\())?[\[({][\s\[{]*(?:np\.str_\()?u?["'])""")
_PLAIN_LIST = re.compile(r"""\s*\[\s*[-'"\d\]]""")
_MARKS = {"0": False, "1": True, "0.": False, "1.": True, "false": False, "true": True}
_NO_LABELS = (
    "is no set of labels: a list of labels, a list of 0 and 1, or an object of 0/1 values. In JSON and Parquet, a "
    "name such as `topics.name` reaches the fields inside a column; `gramtune init FILE` lists them."
)


def holds_lists(cells: Cells, column: str) -> bool:
    """Whether the column evidently has sets of labels. Brackets alone may be part of a label, such as [deleted]."""
    values = cells.columns[column]
    if any(isinstance(cell, NestedCell) for cell in values):
        return True
    if not cells.table.reading.decode_labels:
        return False
    distinct = {cell.strip() for cell in values} - {""}
    if any(_LIKE_CODE.match(cell) and not isinstance(_parsed(cell), str) for cell in distinct):
        return True
    lists = [_parsed(cell) if cell[0] in "[{" else None for cell in distinct]
    return all(isinstance(items, list) for items in lists) and any(len(items or ()) != 1 for items in lists)


def are_marks(cells: Cells, column: str) -> bool:
    """Whether each row says of every label if it applies, so that a row with none is no gap."""
    values = _values(cells, column)
    return bool(_multi_hot_width(values)) or all(isinstance(value, dict) for value in values)


def label_sets(cells: Cells, targets: Sequence[str], separator: str | None) -> Array:
    """Each row's labels as a sorted tuple: those in the one target column, or the names of the columns that hold 1."""
    if len(targets) > 1:
        marks = np.column_stack([cells.truths(name) for name in targets])
        return objects(tuple(sorted(objects(targets)[row])) for row in marks)

    (name,) = targets
    values = _values(cells, name)
    names = cells.class_names(name)
    if cells.table.reading.decode_labels and (width := _multi_hot_width(values)):
        values = [[place for place, item in enumerate(value or ()) if _mark(item)] for value in values]
        names = names if len(names) == width else {}
    else:
        _check_numbers(cells, name, values)
    # Where some cells are objects, a bare one is a single label, as it is in a fastText file.
    if cells.table.reading.format == "fasttext" or any(isinstance(value, dict) for value in values):
        separator = None
    rows = [_labels(value, separator) for value in values]
    if (unusable := np.array([row is None for row in rows], bool)).any():
        cell = values[unusable.argmax()]
        cells.refuse(unusable, name, cell.problem if isinstance(cell, NonText) else _NO_LABELS)
    if (merged := np.array(list(map(_merges_answers, values)), bool)).any():
        warn(
            f"{cells.where(int(merged.argmax()), name)}: in {merged.sum():,} rows, the labels of several entries are "
            "joined in one set. If those are different people's answers, or answers to different questions, pick one "
            "by its place in the list, as in `annotations.0.label`."
        )
    return objects(tuple(sorted({names.get(label, label) for label in row or ()} - {""})) for row in rows)


def _values(cells: Cells, column: str) -> list[Any]:
    """Each cell as a list or a dict, or else as it is."""
    parsed = cache(_parsed)
    decodes = cells.table.reading.decode_labels

    def value(cell: str) -> Any:
        if isinstance(cell, NestedCell):
            return cell.value
        is_plain = isinstance(cell, NonText | Item) or not (decodes or _PLAIN_LIST.match(cell))
        return cell if is_plain else parsed(cell.strip())

    return list(map(value, cells.columns[column]))


def _parsed(cell: str) -> Any:
    """The list or dict that JSON, Python, NumPy, R or SQL has written, or else the cell."""
    if cell == "character(0)":
        return []
    if enclosed := _ENCLOSED.fullmatch(cell):
        with suppress(ValueError, RecursionError):
            return json.loads(cell, parse_float=str, parse_int=str)
        inside = enclosed[enclosed.lastindex or 0].strip()
        is_remark = cell[0] == "(" and inside and "," not in inside  # such as (none)
        for item in () if is_remark else (_LITERAL, _BARE_ITEM):
            with suppress(SyntaxError, ValueError):
                if (items := _items(inside, item)) is not None:
                    return items
        if _LIKE_CODE.match(cell):
            with suppress(SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
                return ast.literal_eval(cell)
    return NonText.of(cell, "begins like a list or an object, but is none; fix it.") if _is_broken(cell) else cell


def _is_broken(cell: str) -> bool:
    return bool(_LIKE_CODE.match(cell)) or (cell[:1] in ("[", "{") and "," in cell and not re.search(r"[\]}]", cell))


def _items(inside: str, item: re.Pattern[str]) -> list[str] | None:
    items = []
    at = 0
    while at < len(inside):
        if not (match := item.match(inside, at)):
            return None
        items.append(ast.literal_eval(match[1]) if match[1][0] in "'\"" else match[1])
        at = match.end()
    return items


def _labels(value: Any, separator: str | None = None) -> list[str] | None:
    """None if the value is no set of labels."""
    if isinstance(value, str):
        if isinstance(value, NonText):
            return None if value else []
        return [label.strip() for label in (value.split(separator) if separator and type(value) is str else [value])]
    if isinstance(value, Gathered):
        parts = [_labels(entry if _is_nested(entry) else as_cell(entry)) for entry in value]
        return None if None in parts else [label for part in parts for label in part or ()]
    if isinstance(value, dict):
        if len(value) == 1 and isinstance(inner := next(iter(value.values())), list | np.ndarray):
            return _labels(list(inner))  # such as {"choices": [...]}
        marks = {label: mark is not None and TRUTH.get(as_cell(mark).casefold()) for label, mark in value.items()}
        return None if None in marks.values() else _labels([label for label, mark in marks.items() if mark])
    if value and all(isinstance(entry, dict) and entry.keys() == {"label", "value"} for entry in value):
        return _labels({as_cell(entry["label"]): entry["value"] for entry in value})
    labels = list(map(as_cell, value))
    return None if any(isinstance(label, NonText) for label in labels) else [label.strip() for label in labels]


def _is_nested(value: Any) -> bool:
    return isinstance(value, list | dict)


def _mark(item: Any) -> bool | None:
    return _MARKS.get(label_key(as_cell(item)))


def _multi_hot_width(values: Sequence[Any]) -> int:
    """The length of the lists, if they are equally long lists of 0 and 1, and otherwise 0."""
    filled = [value for value in values if value]
    if not all(type(value) is list for value in filled) or len(widths := set(map(len, filled))) != 1:
        return 0
    is_marked = all(_mark(item) is not None for value in filled for item in value)
    return max(widths) if is_marked and max(widths) > 1 else 0


def _check_numbers(cells: Cells, column: str, values: Sequence[Any]) -> None:
    """Lists of numbers are labels only if those are whole and do not repeat. Others are flawed marks, or votes."""

    def is_odd(value: Any) -> bool:
        items = list(map(as_cell, value)) if type(value) is list else []
        has_shares = len(items) > 1 and all(re.match(r"[01](\.|$)", one) for one in items) and None in map(_mark, items)
        return (has_shares or len(set(items)) < len(items)) and all(
            re.fullmatch(r"-?[\d.]+|(?i:true|false|nan|)", one) for one in items
        )

    repeats = np.array(list(map(is_odd, values)), bool)
    if cells.table.reading.decode_labels and repeats.sum() > 0.25 * sum(map(bool, values)):
        width = np.median([len(value) for value in values if value])
        flawed = [bool(value) and (len(value) != width or not _multi_hot_width([value])) for value in values]
        problem = f"is not {width:.0f} marks of 0 or 1, and the column's numbers are no labels either."
        cells.refuse(
            np.array(flawed), column, f"{problem} Give every row one 0 or 1 for each label, or list the labels."
        )


def _merges_answers(value: Any) -> bool:
    """Several lists that differ, or single labels that repeat as votes do."""
    if not isinstance(value, Gathered):
        return False
    answers = [str(entry) for entry in value if entry != []]
    return len(set(answers)) > 1 and (any(map(_is_nested, value)) or len(set(answers)) < len(answers))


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
    if isinstance(cell, NestedCell):
        items = cell.value[0] if isinstance(cell.value, Gathered) and len(cell.value) == 1 else cell.value
    else:
        inside = enclosed[enclosed.lastindex or 0] if (enclosed := _ENCLOSED.fullmatch(cell.strip())) else cell
        # Commas or spaces part the numbers, but not both, since then the commas may be decimal marks.
        items = inside.strip(" [],").split("," if "," in inside else None)
    with suppress(ValueError, TypeError), np.errstate(over="ignore"):
        if (vector := np.array(items, np.float32)).ndim == 1 and np.isfinite(vector).all():
            return vector
    return np.zeros(0, np.float32)
