"""What the cells of a target stand for: the names of class codes, lists of one label, and missing values."""

import re
from dataclasses import replace

import numpy as np

from gramtune.data.cells import Cells
from gramtune.data.lists import holds_lists, label_sets
from gramtune.data.readers.table import UNQUOTED_NA, NestedCell, NonText
from gramtune.runtime.arrays import Array, objects
from gramtune.runtime.cells import label_key, spells_missing
from gramtune.studyfile.schema import Data

_NUMBER_OR_TRUTH = re.compile(r"(?i)[-+]?(0|[1-9]\d*)([.,]\d+)?(e[-+]?\d+)?|true|false")
_CODE = re.compile(r"-9|-?99+|-9+[78]|-77+|-88+")
_FEWEST_ROWS = 10


class MissingTarget(NonText):
    """A target that is missing, and may be so by mistake."""


class Unlabelled(MissingTarget):
    """A target that is missing on purpose."""


def with_decoded_targets(cells: Cells, data: Data, numeric: bool) -> Cells:
    """Each target as one label or number a row, or a `MissingTarget`. Sets of labels stay as they are written."""
    columns = dict(cells.columns)
    for name in data.targets:
        if name in columns:
            columns[name] = _decoded(cells, name, data, numeric)
    return replace(cells, columns=columns)


def _decoded(cells: Cells, name: str, data: Data, numeric: bool) -> Array:
    is_sets = data.multilabel and len(data.targets) == 1
    unwraps_lists = not is_sets and holds_lists(cells, name)
    column = _only_labels(cells, name) if unwraps_lists else cells.columns[name]
    if not cells.table.reading.decode_labels:
        return column

    class_names = cells.class_names(name)
    meanings = _missing_values({cell.strip() for cell in column if not isinstance(cell, NonText)}, is_sets)
    if class_names:
        unlabelled = Unlabelled.of("-1", "marks a row with no label in a `ClassLabel`")
        meanings |= {"-1": unlabelled, "[-1]": unlabelled}
    elif data.outliers == "clip" and not data.multilabel:
        meanings |= _missing_value_codes(column, numeric)

    # A regression on names such as "1 star" uses their codes, and so do 0/1 columns, whatever their names.
    keeps_codes = data.multilabel or (numeric and not all(map(_NUMBER_OR_TRUTH.fullmatch, class_names.values())))
    if not keeps_codes and not unwraps_lists:  # Unwrapping has already replaced the codes by their names.
        meanings = class_names | meanings
    return objects(_missing("NA") if cell is UNQUOTED_NA else meanings.get(cell.strip(), cell) for cell in column)


def _only_labels(cells: Cells, name: str) -> Array:
    """The only label in each cell's list. A list of several labels is refused."""
    sets = label_sets(cells, [name], None)
    several = np.array([len(labels) > 1 for labels in sets], bool)
    if several.any():
        is_real_list = isinstance(cells.columns[name][several.argmax()], NestedCell)
        other = "" if is_real_list else " If each such cell is one label, set `decode_labels = false` there."
        cells.refuse(
            several, name, f"is a list. For several labels a row, set `multilabel = true` under [data].{other}"
        )
    empty = MissingTarget.of(
        "[]",
        'has no label. Under [data], set `missing = "drop"` to leave such rows out, or `multilabel = true` if a row '
        "may have no label.",
    )
    column: list[str] = []
    for cell, labels in zip(cells.columns[name], sets, strict=True):
        if cell is UNQUOTED_NA:
            column.append(cell)
        else:
            column.append(labels[0] if labels else empty)
    return objects(column)


def _missing(cell: str) -> MissingTarget:
    return MissingTarget.of(
        cell,
        'is not a number or a label, but a missing value. Fill it in, or set `missing = "drop"` under [data] to leave '
        "such rows out. If it is the name of a class, set `decode_labels = false` there.",
    )


def _missing_values(labels: set[str], is_sets: bool) -> dict[str, str]:
    """NA and its like are missing among numbers and truth values. Among words they may well be labels."""
    spelled_missing = {label for label in labels if spells_missing(label)}
    others = labels - spelled_missing - {""}
    if is_sets or not others or not all(map(_NUMBER_OR_TRUTH.fullmatch, others)):
        return {}
    return {label: _missing(label) for label in spelled_missing}


def _missing_value_codes(column: Array, numeric: bool) -> dict[str, str]:
    """Codes such as -99 that lie far from all other numbers. A class 99 often means "other", so it stays."""
    cells = [cell.strip() for cell in column]
    numbers = {
        cell: float(cell.replace(",", "."))
        for cell in set(cells)
        if _NUMBER_OR_TRUTH.fullmatch(cell) and not cell.isalpha()
    }
    codes = {cell: number for cell, number in numbers.items() if _CODE.fullmatch(label_key(cell.replace(",", ".")))}
    others = [number for cell, number in numbers.items() if cell not in codes]
    if not codes or len(set(others)) < 2:
        return {}
    low = min(others)
    high = max(others)
    size = sum(cell not in codes for cell in cells)

    def is_far(cell: str, code: float) -> bool:
        if code < 0 <= low and -code > (high - low) / 2:
            return True
        may_be_a_code = code < 0 or (numeric and cells.count(cell) > 1)
        return may_be_a_code and size >= _FEWEST_ROWS and max(low - code, code - high) > 3 * (high - low)

    problem = (
        f"is far from all other values ({low:g} to {high:g}), and so is taken as a code for a missing value (if it is "
        'a real value, set `outliers = "keep"` under [data])'
    )
    return {cell: Unlabelled.of(cell, problem) for cell, code in codes.items() if is_far(cell, code)}
