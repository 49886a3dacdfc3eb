"""The column `picked_by`, in which `gramtune suggest` says whether a model or chance picked each row of a batch.

A row that a model picked is unlike the texts to come. A study learns from it, but scores only the other rows.
"""

from dataclasses import replace

import numpy as np

from gramtune.data.cells import Cells
from gramtune.data.corpus import Corpus
from gramtune.data.targets import is_filled
from gramtune.data.writing import without_spreadsheet_guard
from gramtune.runtime.arrays import Array, objects
from gramtune.runtime.errors import warn
from gramtune.studyfile.schema import Data, column_key

PICKED_BY = "picked_by"
PICKED_BY_SPELLINGS = (PICKED_BY, "picked by", "picked-by")
"""People tidy a sheet's header, and picked rows must not count as random for that."""
MODEL = "model"
RANDOM = "random"


def batch_rows(cells: Cells, data: Data) -> Array:
    """The mask of the rows that come from a batch. A user's own column of this name, with other values, marks none."""
    name = _column_name(cells)
    if not name or name in map(column_key, [*data.input_columns, *data.targets]):
        return np.zeros(len(cells), bool)
    pickers = _pickers(cells)
    in_batch = (pickers == MODEL) | (pickers == RANDOM)
    is_other = ~in_batch & (pickers != "")
    if in_batch.any() and is_other.any():
        cells.refuse(is_other, name, f"is not `{MODEL}` or `{RANDOM}`. Fix it; an empty cell means `{RANDOM}`.")
    return np.asarray(in_batch)


def picked_by_model(cells: Cells, data: Data) -> Array:
    """The mask of the rows that a model picked."""
    in_batch = batch_rows(cells, data)
    return np.asarray(_pickers(cells) == MODEL) if in_batch.any() else in_batch


def _column_name(cells: Cells) -> str:
    """The spelling that the table has, or else nothing."""
    return next((name for name in PICKED_BY_SPELLINGS if name in cells.columns), "")


def _pickers(cells: Cells) -> Array:
    return objects(cell.strip().casefold() for cell in cells.columns[_column_name(cells)])


def with_batch_restored(cells: Cells, data: Data) -> Cells:
    """Remove the apostrophes that kept a spreadsheet from taking a batch's cells for formulas."""
    in_batch = batch_rows(cells, data)
    if not in_batch.any():
        return cells
    columns = {}
    for name, column in cells.columns.items():
        columns[name] = column.copy()
        columns[name][in_batch] = objects(map(without_spreadsheet_guard, column[in_batch]))
    return replace(cells, columns=columns)


def without_unlabelled_batch_rows(cells: Cells, data: Data) -> Cells:
    """Skip the rows of a batch in which no target is filled in. A document is skipped only as a whole."""
    is_skipped = batch_rows(cells, data)
    if not is_skipped.any():
        return cells
    for name in data.targets:
        cells.table.place(name)  # This raises an `InputError` if the column is missing.
        is_skipped &= np.array([not is_filled(cell) for cell in cells.columns[name]], bool)
    if data.document:
        documents = cells.labels(data.document)
        is_skipped &= ~np.isin(documents, documents[~is_skipped])
    if is_skipped.any():
        seen = f"{cells.table.name}: skipped {is_skipped.sum():,} suggested row(s) with no label yet."
        warn(f"{seen} {how_to_mark_no_label(data)}" if data.multilabel else seen)
    return cells.take(~is_skipped)


def how_to_mark_no_label(data: Data) -> str:
    """For sets of labels, how a batch tells a text without any label from a text that is not labelled yet."""
    mark = "[] in its cell" if len(data.targets) == 1 else "0 in its cells"
    return f"Where no label applies to a text, write {mark}. Otherwise the model and its scores lack all such texts."


def without_picked_rows(corpus: Corpus, name: str) -> Corpus:
    """The rows of a set that is only there to be scored. `name` is what a message calls that set."""
    if corpus.picked is None:
        return corpus
    warn(
        f"A model picked {corpus.picked.sum():,} row(s) of {name}. They are not a random sample and would distort its "
        "scores, so they are left out. Such rows belong in `train`."
    )
    return replace(corpus.take(corpus.is_random), picked=None)
