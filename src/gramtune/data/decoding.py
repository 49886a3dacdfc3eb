"""What the cells of a target stand for: the names of class codes, lists of one label, and missing values."""

import re
from dataclasses import replace

import numpy as np

from gramtune.arrays import Array
from gramtune.data.cells import Cells, label_key, objects
from gramtune.data.lists import holds_lists, label_sets
from gramtune.data.readers.table import BARE_NA, NestedCell, NonText
from gramtune.studyfile.schema import Data

_NOT_AVAILABLE = {"na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", ".", "?", "-"}
_NUMBER_OR_TRUTH = re.compile(r"(?i)[-+]?(0|[1-9]\d*)([.,]\d+)?(e[-+]?\d+)?|true|false")
_CODE = re.compile(r"-9|-?99+|-9+[78]|-77+|-88+")
_FEWEST_ROWS = 10


class Gap(NonText):
    """A target that is missing, and may be so by mistake."""


class Unlabelled(Gap):
    """A target that is missing on purpose."""


def with_decoded_targets(cells: Cells, data: Data, numeric: bool) -> Cells:
    """Each target as one label or number a row, or a `Gap`. Sets of labels stay as they are written."""
    columns = dict(cells.columns)
    for name in filter(columns.__contains__, data.targets):
        is_sets = data.multilabel and len(data.targets) == 1
        column = columns[name] if is_sets or not holds_lists(cells, name) else _only_labels(cells, name)
        if cells.table.reading.decode_labels:
            names = cells.class_names(name)
            gaps = _gaps({cell.strip() for cell in column if not isinstance(cell, NonText)}, is_sets)
            if names:
                gaps["-1"] = gaps["[-1]"] = Unlabelled.of("-1", "marks a row with no label in a `ClassLabel`")
            elif data.outliers == "clip" and not data.multilabel:
                gaps |= _codes(column, numeric)
            # A regression on names such as "1 star" uses their codes, and 0/1 columns are marks whatever their names.
            keeps_codes = data.multilabel or (numeric and not all(map(_NUMBER_OR_TRUTH.fullmatch, names.values())))
            meanings = gaps if keeps_codes or column is not columns[name] else names | gaps
            column = objects(_gap("NA") if cell is BARE_NA else meanings.get(cell.strip(), cell) for cell in column)
        columns[name] = column
    return replace(cells, columns=columns)


def _only_labels(cells: Cells, name: str) -> Array:
    sets = label_sets(cells, [name], None)
    if (several := np.array([len(labels) > 1 for labels in sets], bool)).any():
        typed = isinstance(cells.columns[name][several.argmax()], NestedCell)
        other = "" if typed else " If each such cell is one label, set `decode_labels = false`."
        cells.refuse(
            several, name, f"is a list. For several labels a row, set `multilabel = true` under [data].{other}"
        )
    empty = Gap.of("[]", 'has no label. Set `missing = "drop"` to leave such rows out, or `multilabel = true`.')
    pairs = zip(cells.columns[name], sets, strict=True)
    return objects(cell if cell is BARE_NA else labels[0] if labels else empty for cell, labels in pairs)


def _gap(cell: str) -> Gap:
    return Gap.of(
        cell,
        'is not a number or a label, but a missing value. Fill it in, or set `missing = "drop"` to leave such rows '
        "out. If it is a class, set `decode_labels = false`.",
    )


def _gaps(labels: set[str], is_sets: bool) -> dict[str, str]:
    """NA and its like are missing among numbers and truth values. Among words they may well be labels."""
    gaps = {label for label in labels if label.casefold() in _NOT_AVAILABLE}
    others = labels - gaps - {""}
    are_gaps = others and not is_sets and all(map(_NUMBER_OR_TRUTH.fullmatch, others))
    return {label: _gap(label) for label in gaps} if are_gaps else {}


def _codes(column: Array, numeric: bool) -> dict[str, str]:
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
        is_common = code < 0 or (numeric and cells.count(cell) > 1)
        return is_common and size >= _FEWEST_ROWS and max(low - code, code - high) > 3 * (high - low)

    problem = (
        f"is far from all other values ({low:g} to {high:g}), and so is taken as a code for a missing value "
        '(`outliers = "keep"` keeps it)'
    )
    return {cell: Unlabelled.of(cell, problem) for cell, code in codes.items() if is_far(cell, code)}
