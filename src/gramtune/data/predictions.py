"""Reading anyone's file of predictions, in the order of the test set."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gramtune.console import notice
from gramtune.data.cells import Cells
from gramtune.data.corpus import Corpus
from gramtune.data.readers.formats import format_of, open_table
from gramtune.data.readers.lines import read_line_files
from gramtune.data.readers.table import Table, as_cell, header_match
from gramtune.runtime.arrays import Array
from gramtune.runtime.cells import label_key
from gramtune.runtime.errors import InputError, quoted
from gramtune.studyfile.schema import ReadOptions

_USUAL_NAMES = ("prediction", "predictions", "predicted", "pred", "y_pred")


def read_predictions(path: Path, targets: Sequence[str], test: Corpus, id_names: Sequence[str]) -> Cells:
    """One row for each document of `test`. The columns are named as the targets, or begin with `probability_`.

    A file with a column of the test set's ids is matched by id, and any other by line.
    """
    table = _open(path, targets, id_names, len(test))
    all_places = {str(place): place for place in range(len(table.columns))}
    all_cells = Cells.of_rows(table, enumerate(table.rows, 1), all_places)
    columns = list(all_cells.columns.values())
    id_place = _id_place(table, columns, id_names, test.ids)
    places = {name: _place_of(table, name, id_place, is_only_target=len(targets) == 1) for name in targets}
    probabilities = {name: place for place, name in enumerate(table.columns) if name.startswith("probability_")}
    cells = replace(all_cells, columns={name: columns[place] for name, place in (places | probabilities).items()})
    if id_place is not None:
        cells = cells.take(_order_by_id(table.name, columns[id_place], test.ids))
    elif len(cells) != len(test):
        header = " Its first line is taken as a header." if table.reading.format in ("csv", "tsv", "xlsx") else ""
        raise InputError(
            f"{path} has {len(cells):,} predictions, but the test set has {len(test):,} rows.{header} Give one "
            "prediction for each test row, in the same order, or add a column `id`."
        )
    elif len(columns) > len(places) + len(probabilities):
        notice(f"{path} has no column with the test set's ids, so its rows are matched by their order.")

    id_columns = 0 if id_place is None else 1
    if len(columns) > len(places) + id_columns:
        for name, place in places.items():
            is_named_as_gold = place == table.find(name) and name in test.targets
            if is_named_as_gold and _keys(cells.columns[name]) == _keys(test.targets[name]):
                raise InputError(
                    f"{path}: {name!r} holds the gold values, not predictions. Name the column of predictions "
                    f"`predicted_{name}`."
                )
    return cells


def _open(path: Path, targets: Sequence[str], id_names: Sequence[str], size: int) -> Table:
    """Open a table, or a file with no header that has one prediction a line."""
    if format_of(path):
        return open_table(path, ReadOptions(), [])
    table = read_line_files([(path, str(path))], ReadOptions(), targets)
    rows = [(line, cell.split("\t")) for line, (cell,) in table.rows]
    known_names = [*id_names, *_USUAL_NAMES, f"predicted_{targets[0]}"]
    _, first_cells = rows[0]
    if len(rows) != size and header_match(re.split("[\t,]", "\t".join(first_cells)), known_names):
        return open_table(path, ReadOptions(), [])
    ragged = [line for line, cells in rows if len(cells) != len(targets)]
    if ragged:
        raise InputError(
            f"{path}, line {ragged[0]}: expected just {quoted(targets)}, separated by tabs. For ids, add a header."
        )
    return replace(table, columns=list(targets), rows=iter(rows))


def _id_place(table: Table, columns: Sequence[Array], id_names: Sequence[str], ids: Array) -> int | None:
    """The place of the column that is named like the ids, or else of a column that holds exactly the ids."""
    if len(columns) == 1:
        return None
    for name in id_names:
        named = table.find(name)
        if named is not None:
            return named
    by_place = list(map(_keys, columns))
    sorted_ids = sorted(_keys(ids))
    for place, keys in enumerate(by_place):
        if sorted(keys) == sorted_ids:
            return place
    from_zero = list(map(str, range(len(ids))))
    for name, keys in zip(table.columns, by_place, strict=True):
        if keys != from_zero and sorted(keys) == sorted(from_zero):
            raise InputError(
                f"{table.name} looks shuffled: its column {name!r} holds row numbers that are out of order. Sort it "
                "by that column, or add a column `id` with the test set's ids."
            )
    return None


def _place_of(table: Table, target: str, id_place: int | None, is_only_target: bool) -> int:
    """The place of the target's predictions. Its own name is tried last, since that column may hold the gold values."""
    usual = _USUAL_NAMES if is_only_target else ()
    for name in (f"predicted_{target}", *usual, target):
        place = table.find(name)
        if place is not None:
            return place
    others = [place for place, name in enumerate(table.columns) if name and place != id_place]
    if is_only_target and len(others) == 1:
        return others[0]
    raise InputError(
        f"{table.name} has the columns {quoted(table.columns)}, and it is unclear which holds the predictions. Name "
        f"that one `predicted_{target}`."
    )


def _keys(values: Array) -> list[str]:
    return [label_key(as_cell(value).strip()) for value in values.tolist()]


def _repeated(keys: Sequence[str]) -> list[str]:
    return [key for key, count in Counter(keys).items() if count > 1]


def _order_by_id(name: str, given: Array, ids: Array) -> Array:
    """For each of the test set's `ids`, the row of the file that has it."""
    theirs = _keys(given)
    ours = _keys(ids)
    if theirs == ours:
        return np.arange(len(ours))
    rows = {key: row for row, key in enumerate(theirs)}
    known = set(ours)
    problems = {
        "it lacks the ids": [key for key in ours if key not in rows],
        "the test set lacks the ids": [key for key in rows if key not in known],
        "these ids are repeated:": _repeated(theirs) + _repeated(ours),
    }
    if any(problems.values()):
        listed = "; ".join(f"{problem} {quoted(keys, most=5)}" for problem, keys in problems.items() if keys)
        raise InputError(f"The rows of {name} do not match the test set: {listed}.")
    return np.array([rows[key] for key in ours])
