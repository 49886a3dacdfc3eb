"""Cells that hold several values: sets of labels in all their spellings, and vectors."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from gramtune.data.cells import TRUTH, Cells
from gramtune.data.readers.table import Gathered, Item, NestedCell, NonText, as_cell
from gramtune.runtime.arrays import Array, objects
from gramtune.runtime.cells import label_key
from gramtune.runtime.errors import warn

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# One quoted text, number or truth value in a list, with what ends it. NumPy prints a list without commas.
_LITERAL = re.compile(rf"(?:np\.\w+\()?u?({_QUOTED}|(?:-?\d+\.?\d*|True|False)(?![^\s,)]))\)?(?:[\s,]+|$)")
# One item of a list such as {a,b c}, whose texts need no quotes.
_LOOSE_ITEM = re.compile(rf"""\s*({_QUOTED}|[^,'"\[\]{{}}][^,"\[\]{{}}]*?)\s*(?:,|$)""")
# [...], {...} or (...), also inside array(), frozenset(), set() or R's c(). The last group that matches is the inside.
_ENCLOSED = re.compile(
    r"(?s)(?:array\(|frozenset\()?(?:\[(.*)\]|\{(.*)\})(?:,\s*dtype=[^()]*)?\)?|(?:c|set|frozenset)?\((.*)\)"
)
# A bracket that is followed by a quote, as no label begins.
_LIKE_CODE = re.compile(r"""\s*(?:(?:array\(|frozenset\(|c(?=\())?[\[({][\s\[{]*(?:np\.str_\()?u?["'])""")
_PLAIN_LIST = re.compile(r"""\s*\[\s*[-'"\d\]]""")
_INDICATORS = {"0": False, "1": True, "0.": False, "1.": True, "false": False, "true": True}
_NO_LABELS = (
    "is not a set of labels. Give a list of labels, a list of 0 and 1, or an object of 0/1 values. In JSON and "
    "Parquet, a name such as `topics.name` reaches the fields inside a column; `gramtune init FILE` lists them."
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


def are_indicators(cells: Cells, column: str) -> bool:
    """Whether each row says of every label if it applies, so that a row with no label is not a missing value."""
    values = _values(cells, column)
    return bool(_multi_hot_width(values)) or all(isinstance(value, dict) for value in values)


def label_sets(cells: Cells, targets: Sequence[str], separator: str | None) -> Array:
    """Each row's labels as a sorted tuple: those in the one target column, or the names of the columns that hold 1."""
    if len(targets) > 1:
        indicators = np.column_stack([cells.truths(name) for name in targets])
        return objects(tuple(sorted(objects(targets)[row])) for row in indicators)

    (name,) = targets
    values = _values(cells, name)
    names = cells.class_names(name)
    width = _multi_hot_width(values) if cells.table.reading.decode_labels else 0
    if width:
        values = [_places_of_ones(value) for value in values]
        names = names if len(names) == width else {}
    else:
        _check_numbers(cells, name, values)
    # Where some cells are objects, a plain text is a single label, as it is in a fastText file.
    if cells.table.reading.format == "fasttext" or any(isinstance(value, dict) for value in values):
        separator = None
    rows = [_labels(value, separator) for value in values]
    unusable = np.array([row is None for row in rows], bool)
    if unusable.any():
        cell = values[unusable.argmax()]
        cells.refuse(unusable, name, cell.problem if isinstance(cell, NonText) else _NO_LABELS)
    merged = np.array([_merges_answers(value) for value in values], bool)
    if merged.any():
        warn(
            f"{cells.where(int(merged.argmax()), name)}: in {merged.sum():,} rows, the labels of several entries are "
            "joined in one set. If those are different people's answers, or answers to different questions, pick one "
            "by its place in the list, as in `annotations.0.label`."
        )
    sets = []
    for row in rows:
        labels = {names.get(label, label) for label in row or ()}
        sets.append(tuple(sorted(labels - {""})))
    return objects(sets)


def _places_of_ones(multi_hot: Any) -> list[int]:
    return [place for place, item in enumerate(multi_hot or ()) if _indicator(item)]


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
        if not is_remark:
            for pattern in (_LITERAL, _LOOSE_ITEM):
                with suppress(SyntaxError, ValueError):
                    items = _items(inside, pattern)
                    if items is not None:
                        return items
        if _LIKE_CODE.match(cell):
            with suppress(SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
                return ast.literal_eval(cell)
    if _is_broken_list(cell):
        return NonText.of(cell, "begins like a list or an object, but cannot be read as one; fix it.")
    return cell


def _is_broken_list(cell: str) -> bool:
    is_unclosed = cell[:1] in ("[", "{") and "," in cell and not re.search(r"[\]}]", cell)
    return is_unclosed or bool(_LIKE_CODE.match(cell))


def _items(inside: str, pattern: re.Pattern[str]) -> list[str] | None:
    """The items between a list's brackets, or None unless they all match the pattern."""
    items = []
    at = 0
    while at < len(inside):
        match = pattern.match(inside, at)
        if not match:
            return None
        items.append(ast.literal_eval(match[1]) if match[1][0] in "'\"" else match[1])
        at = match.end()
    return items


def _labels(value: Any, separator: str | None = None) -> list[str] | None:
    """The labels that a parsed cell holds, or None if it is no set of labels."""
    if isinstance(value, NonText):
        return None if value else []
    if isinstance(value, str):
        can_be_split = type(value) is str  # An `Item` is always one label.
        parts = value.split(separator) if separator and can_be_split else [value]
        return [label.strip() for label in parts]
    if isinstance(value, Gathered):
        return _labels_of_entries(value)
    if isinstance(value, dict):
        return _labels_of_object(value)
    if value and all(isinstance(entry, dict) and entry.keys() == {"label", "value"} for entry in value):
        return _labels_of_object({as_cell(entry["label"]): entry["value"] for entry in value})
    labels = list(map(as_cell, value))
    if any(isinstance(label, NonText) for label in labels):
        return None
    return [label.strip() for label in labels]


def _labels_of_entries(entries: Gathered) -> list[str] | None:
    labels = []
    for entry in entries:
        of_entry = _labels(entry if _is_nested(entry) else as_cell(entry))
        if of_entry is None:
            return None
        labels += of_entry
    return labels


def _labels_of_object(value: dict[Any, Any]) -> list[str] | None:
    """The labels of an object such as {"choices": ["a", "b"]} or {"a": 1, "b": 0}."""
    if len(value) == 1:
        (inner,) = value.values()
        if isinstance(inner, list | np.ndarray):
            return _labels(list(inner))
    chosen = []
    for label, indicator in value.items():
        applies = False if indicator is None else TRUTH.get(as_cell(indicator).casefold())
        if applies is None:
            return None
        if applies:
            chosen.append(label)
    return _labels(chosen)


def _is_nested(value: Any) -> bool:
    return isinstance(value, list | dict)


def _indicator(item: Any) -> bool | None:
    """The item as a truth value, or None if it is neither 0 nor 1."""
    return _INDICATORS.get(label_key(as_cell(item)))


def _multi_hot_width(values: Sequence[Any]) -> int:
    """The length of the lists, if they are equally long lists of 0 and 1, and otherwise 0."""
    filled = [value for value in values if value]
    if not all(type(value) is list for value in filled):
        return 0
    widths = set(map(len, filled))
    if len(widths) != 1:
        return 0
    (width,) = widths
    only_zeros_and_ones = all(_indicator(item) is not None for value in filled for item in value)
    return width if only_zeros_and_ones and width > 1 else 0


def _check_numbers(cells: Cells, column: str, values: Sequence[Any]) -> None:
    """Refuse a column of number lists that are neither labels nor 0/1 indicators, such as votes or probabilities."""
    doubtful = sum(map(_are_numbers_but_no_labels, values))
    if cells.table.reading.decode_labels and doubtful > 0.25 * sum(map(bool, values)):
        width = np.median([len(value) for value in values if value])
        flawed = [bool(value) and (len(value) != width or not _multi_hot_width([value])) for value in values]
        problem = (
            f"is not a list of {width:.0f} zeros and ones, and the column's numbers do not look like labels either. "
            "Give every row a 0 or 1 for each label, or a list of its labels."
        )
        cells.refuse(np.array(flawed), column, problem)


def _are_numbers_but_no_labels(value: Any) -> bool:
    """Whether the value is a list of numbers that repeat, or that look like probabilities."""
    if type(value) is not list:
        return False
    items = list(map(as_cell, value))
    has_repeats = len(set(items)) < len(items)
    are_probabilities = (
        len(items) > 1
        and all(re.match(r"[01](\.|$)", item) for item in items)
        and any(_indicator(item) is None for item in items)
    )
    if not has_repeats and not are_probabilities:
        return False
    return all(re.fullmatch(r"-?[\d.]+|(?i:true|false|nan|)", item) for item in items)


def _merges_answers(value: Any) -> bool:
    """Whether the value gathers several lists that differ, or single labels that repeat as votes do."""
    if not isinstance(value, Gathered):
        return False
    answers = [str(entry) for entry in value if entry != []]
    distinct = len(set(answers))
    return distinct > 1 and (any(map(_is_nested, value)) or distinct < len(answers))


def vectors(files: Sequence[Cells], column: str) -> Array:
    """Read a column of equally long lists of finite numbers as a (rows, dimensions) array."""
    rows: list[Array] = []
    for cells in files:
        start = len(rows)
        rows += map(_vector, cells.columns[column])
        lengths = np.array([len(row) for row in rows[start:]])
        if (lengths == 0).any():
            cells.refuse(lengths == 0, column, "is not a list of finite numbers. `vectors` needs one in every row.")
        uneven = np.array([length != len(rows[0]) for length in lengths])
        if uneven.any():
            cells.refuse(uneven, column, f"does not have {len(rows[0]):,} numbers, as the first row has.")
    return np.array(rows)


def _vector(cell: str) -> Array:
    """The cell's numbers, or an empty array if it is not a flat list of finite numbers."""
    if isinstance(cell, NestedCell):
        items = cell.value[0] if isinstance(cell.value, Gathered) and len(cell.value) == 1 else cell.value
    else:
        enclosed = _ENCLOSED.fullmatch(cell.strip())
        inside = enclosed[enclosed.lastindex or 0] if enclosed else cell
        # Commas or spaces part the numbers, but not both, since then the commas may be decimal marks.
        items = inside.strip(" [],").split("," if "," in inside else None)
    with suppress(ValueError, TypeError), np.errstate(over="ignore"):
        vector = np.array(items, np.float32)
        if vector.ndim == 1 and np.isfinite(vector).all():
            return vector
    return np.zeros(0, np.float32)
