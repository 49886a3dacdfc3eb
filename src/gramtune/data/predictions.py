"""Reading anyone's file of predictions, in the order of the test set."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gramtune.arrays import Array
from gramtune.data.cells import Cells, label_key
from gramtune.data.formats import format_of, open_table
from gramtune.data.lines import read_line_files
from gramtune.data.table import Table, header_match
from gramtune.errors import InputError, quoted
from gramtune.studyfile.schema import ReadOptions

_USUAL_NAMES = ("prediction", "predictions", "predicted", "pred", "y_pred")


def read_predictions(path: Path, targets: Sequence[str], ids: Array, id_names: Sequence[str]) -> Cells:
    """One row for each of the test set's `ids`. The columns are named as the targets, or begin with `probability_`.

    A file with an id column is matched by id, and any other by line.
    """
    table = _open(path, targets, id_names)
    id_place = next((place for name in id_names if (place := table.find(name)) is not None), None)
    places = {name: _place_of(table, name, id_place, alone=len(targets) == 1) for name in targets}
    places |= {name: place for place, name in enumerate(table.columns) if name.startswith("probability_")}
    cells = Cells.of_rows(table, enumerate(table.rows, 1), places | ({} if id_place is None else {"": id_place}))
    if id_place is not None:
        return cells.take(_order_by_id(table.name, cells.labels(""), ids))
    if len(cells) != len(ids):
        header = " Its first line is taken as a header." * (table.reading.format in ("csv", "tsv", "xlsx"))
        raise InputError(
            f"{path} has {len(cells):,} predictions, but the test set has {len(ids):,} rows.{header} "
            "Give one for each row in its order, or add a column `id`."
        )
    return cells


def _open(path: Path, targets: Sequence[str], id_names: Sequence[str]) -> Table:
    if format_of(path):
        return open_table(path, ReadOptions(), [])
    table = read_line_files([(path, str(path))], ReadOptions(), targets)
    rows = [(line, cell.split("\t")) for line, (cell,) in table.rows]
    if header_match(re.split("[\t,]", "\t".join(rows[0][1])), [*id_names, *_USUAL_NAMES, f"predicted_{targets[0]}"]):
        return open_table(path, ReadOptions(), [])
    if ragged := [line for line, cells in rows if len(cells) != len(targets)]:
        raise InputError(
            f"{path}, line {ragged[0]}: expected just {quoted(targets)}, separated by tabs. For ids, add a header."
        )
    return replace(table, columns=list(targets), rows=iter(rows))


def _place_of(table: Table, target: str, id_place: int | None, alone: bool) -> int:
    """A column with the target's own name comes last, since beside a column of predictions it has the gold values."""
    for name in (f"predicted_{target}", *_USUAL_NAMES * alone, target):
        if (place := table.find(name)) is not None:
            return place
    others = [place for place, name in enumerate(table.columns) if name and place != id_place]
    if alone and len(others) == 1:
        return others[0]
    raise InputError(f"{table.name} has the columns {quoted(table.columns)}; name one `predicted_{target}`.")


def _order_by_id(name: str, given: Array, ids: Array) -> Array:
    theirs, ours = ([label_key(one.strip()) for one in column] for column in (given, ids))
    if theirs == ours:
        return np.arange(len(ours))
    rows, known = {key: row for row, key in enumerate(theirs)}, set(ours)
    problems = {
        "it lacks the ids": [key for key in ours if key not in rows],
        "the test set lacks the ids": [key for key in rows if key not in known],
        "these ids are repeated:": [key for keys in (theirs, ours) for key, size in Counter(keys).items() if size > 1],
    }
    if any(problems.values()):
        listed = "; ".join(f"{problem} {quoted(keys, most=5)}" for problem, keys in problems.items() if keys)
        raise InputError(f"The rows of {name} do not match the test set: {listed}.")
    return np.array([rows[key] for key in ours])
