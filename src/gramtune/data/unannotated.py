"""Rows with an empty list of labels: either no label applies, or nobody has annotated them."""

import warnings
from collections.abc import Sequence

import numpy as np

from gramtune.data.cells import Cells
from gramtune.data.lists import are_indicators, holds_lists, label_sets
from gramtune.data.readers.doccano import has_doccano_columns
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import GramtuneWarning
from gramtune.studyfile.schema import Data

_TOO_RARE_FOR_CHANCE = 1e-4


def unannotated_rows(files: Sequence[Cells], data: Data) -> tuple[str | None, str | None]:
    """The value of `missing` that leaves out rows which evidently nobody annotated, and a remark for the user.

    The files' tables must hold their rows.
    """
    name = data.targets[0]
    if len(data.targets) > 1 or data.missing == "drop-empty" or (data.missing == "drop" and not data.multilabel):
        return None, None
    if not data.multilabel and not all(map(_is_of_annotation_tool, files)):
        return None, None
    with warnings.catch_warnings(action="ignore", category=GramtuneWarning):  # Reading the study gives them again.
        sets = np.concatenate([label_sets(cells, [name], None) for cells in files])
    is_empty = ~sets.astype(bool)
    are_explicit = all(holds_lists(cells, name) and are_indicators(cells, name) for cells in files)
    if not is_empty.any() or are_explicit:
        return None, None

    seen = f"{is_empty.sum():,} of {len(sets):,} rows have no label"
    evidence = _evidence(files, is_empty)
    # With one label throughout, the rows without it are the other class.
    if evidence and len(set(sets)) > 2 and "missing" not in data.model_fields_set:
        missing = "drop-empty" if data.multilabel else "drop"
        other = (
            " If they were annotated and no label applies to them, remove `missing` from the study file."
            if data.multilabel
            else ""
        )
        return missing, f'{seen}. {evidence}, so `missing = "{missing}"` leaves them out as not annotated.{other}'
    if not data.multilabel:
        return None, None
    return None, (
        f"{seen}, and are learnt as texts to which no label applies. If nobody has annotated them, set `missing = "
        '"drop-empty"` under [data].'
    )


def _is_of_annotation_tool(cells: Cells) -> bool:
    """Whether the file's writer keeps the texts that have no annotation, as doccano and Label Studio do."""
    table = cells.table
    if {"annotation_id", "annotator", "lead_time"} <= set(table.columns):  # Label Studio's flat formats tell which.
        place = table.place("annotation_id")
        return not all(row[place] for _, row in table.rows)
    return has_doccano_columns(table) or table.reading.format == "fasttext"


def _evidence(files: Sequence[Cells], is_empty: Array) -> str | None:
    """Why the rows without a label seem not to be annotated, if they do."""
    if all(map(_is_of_annotation_tool, files)):
        return "The annotation tool that wrote the file also exports the texts that nobody has read"
    last_in_a_row = int(is_empty[::-1].argmin())
    if is_empty.mean() ** last_in_a_row < _TOO_RARE_FOR_CHANCE:
        return f"The last {last_in_a_row:,} rows are all among them"
    return None
