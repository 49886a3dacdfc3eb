"""Which rows of a labelled table can be used, judged by their targets."""

import math
import re
from collections import Counter

import numpy as np

from gramtune.data.cells import Cells
from gramtune.data.decoding import MissingTarget, Unlabelled
from gramtune.data.lists import label_sets
from gramtune.runtime.arrays import Array
from gramtune.runtime.cells import label_key
from gramtune.runtime.errors import quoted, warn
from gramtune.studyfile.schema import Data

_NAMES_A_TOTAL = re.compile(r"(?i)\s*(grand )?(totals?|sum|summe|gesamt)\b[\s:\d.,]*")
_IF_A_HEADER = "If that row is a second header, delete it, or set `skip_rows` and `columns` under [data] to skip it."
_FEWEST_ROWS = 10


def with_usable_targets(cells: Cells, data: Data, numeric: bool) -> Cells:
    """Leave out a row of totals. Any other row without its targets is refused, or with `missing` dropped."""
    for name in data.targets:
        cells.table.place(name)  # This raises an `InputError` if the column is missing.
    if _ends_in_totals(cells, data):
        cells.table.note_skipped(cells.lines[-1], "a row of totals")
        cells = cells.take(np.arange(len(cells) - 1))
    for name in data.targets:
        marked = np.array([isinstance(cell, Unlabelled) for cell in cells.columns[name]], bool)
        if marked.any():
            row = int(marked.argmax())
            cell = cells.columns[name][row]
            warn(f"{cells.where(row, name)}: {cell} {cell.problem}. Dropped {marked.sum():,} such rows.")
            cells = cells.take(~marked)

    size = len(cells)
    for name in data.targets:
        is_sets = data.multilabel and len(data.targets) == 1
        if cells.table.reading.missing != "error":
            if is_sets:
                missing = np.array([isinstance(cell, MissingTarget) for cell in cells.columns[name]], bool)
            else:
                missing = cells.non_texts(name)
            cells = cells.take(~missing)
        if is_sets:
            if cells.table.reading.missing == "drop-empty":
                cells = cells.take(label_sets(cells, [name], data.label_separator).astype(bool))
            break  # Otherwise an empty cell is the empty set of labels.
        unusable = np.isnan(cells.numbers(name)) if numeric else cells.labels(name) == ""
        if unusable.any() and cells.table.reading.missing == "error":
            cells.refuse(unusable, name, _problem(unusable, numeric))
        cells = cells.take(~unusable)
        if len(cells) >= _FEWEST_ROWS:
            _warn_of_outer_rows(cells, name, numeric)
    if len(cells) < size:
        warn(f"{cells.table.name}: dropped {size - len(cells):,} rows without a usable target.")
    return cells


def is_filled(target: str) -> bool:
    return bool(target.strip()) and not isinstance(target, MissingTarget)


def _problem(unusable: Array, numeric: bool) -> str:
    other = ", or use an `svm` variant for classes" if numeric and unusable.mean() > 0.5 else ""
    header = f" {_IF_A_HEADER}" if unusable[0] and not unusable[2:].any() else ""
    noun = "number" if numeric else "label"
    return f'is not a {noun}. Fix it, or set `missing = "drop"` under [data] to leave such rows out{other}.{header}'


def _ends_in_totals(cells: Cells, data: Data) -> bool:
    """Whether the last row has no real text, and either is the only row to say Total or holds a target's sum."""
    text = "".join(cells.columns[name][-1] for name in data.text).strip()
    if len(cells) < 2 or (text and not _NAMES_A_TOTAL.fullmatch(text)):
        return False
    if any(_last_is_the_sum(cells, name) for name in data.targets):
        return True
    if text:
        return not any(is_filled(cells.columns[name][-1]) for name in data.targets) and not data.multilabel
    columns = cells.columns.values()
    return any(_NAMES_A_TOTAL.fullmatch(column[-1]) and column[-1] not in column[:-1] for column in columns)


def _last_is_the_sum(cells: Cells, name: str) -> bool:
    if len(cells) < 4 or cells.non_texts(name).any() or not re.search(r"\d", cells.columns[name][-1]):
        return False
    try:
        *others, last = cells.numbers(name).tolist()
    except ValueError:  # The column may hold labels that only look like numbers.
        return False
    return last not in others and last != 0 and math.isclose(last, np.nansum(others), rel_tol=1e-3)


def _warn_of_outer_rows(cells: Cells, name: str, numeric: bool) -> None:
    """Warn of a first row that may be a header, or a last row that may hold totals, where that is not certain."""
    if numeric:
        values = np.abs(cells.numbers(name))
        if values[-1] > 2 * values[:-1].max() and _last_is_the_sum(cells, name):
            warn(f"{cells.where(-1, name)} is the sum of the rows above it. If that row holds totals, delete it.")
        return
    labels = list(map(label_key, cells.labels(name)))
    sizes = Counter(labels)
    singletons = {label for label, size in sizes.items() if size == 1}
    has_a_header = cells.table.reading.format in ("csv", "tsv", "xlsx") and cells.lines[0] <= _FEWEST_ROWS
    only_top_rows_are_odd = labels[0] in singletons and singletons <= set(labels[:2])
    if has_a_header and only_top_rows_are_odd and len(labels) >= 5 * len(sizes):
        warn(f"{cells.where(0, name)}: {quoted(labels[:1])} is the label of no other row. {_IF_A_HEADER}")
