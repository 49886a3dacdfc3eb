"""From the rows of one split to its documents."""

from collections.abc import Callable, Sequence

import numpy as np

from gramtune.arrays import Array
from gramtune.console import warn
from gramtune.data.cells import Cells, objects
from gramtune.data.corpus import Corpus, check_length, first_seen_codes
from gramtune.data.germeval import OFFICIAL_RANK
from gramtune.errors import InputError
from gramtune.studyfile.schema import Data, column_key


def wanted_columns(data: Data, tuning: bool) -> tuple[list[str], list[str]]:
    """The columns that a file must have, and those that it may have."""
    everywhere = [data.text, data.id, data.document]
    for_tuning = [*data.targets, data.fold, data.selected, *data.group, *data.audit]
    required, optional = (everywhere + for_tuning, []) if tuning else (everywhere, for_tuning)
    return [name for name in required if name], [name for name in (*optional, OFFICIAL_RANK) if name]


def to_corpus(files: Sequence[Cells], data: Data, *, numeric: bool, tuning: bool) -> Corpus:
    """Check the rows' targets, and join the rows of each document."""
    labelled = tuning or any(
        cell.strip() for cells in files for name in data.targets for cell in cells.columns.get(name, ())
    )
    if labelled:
        files = [_with_targets(cells, data, numeric) for cells in files]
        if not sum(map(len, files)):
            raise InputError(f"{files[0].table.name} has no row with usable targets; check `targets`.")
    rows = _Rows([cells for cells in files if len(cells)], data.document)

    texts = rows.column(data.text, lambda cells, name: cells.columns[name])
    parts = objects(tuple(texts[members]) for members in rows.members)
    for first, document in zip(rows.firsts, parts, strict=True):
        check_length(document, rows.where(first, data.text))
    if name := data.id or data.document:
        ids = rows.column(name, lambda cells, name: cells.columns[name])[rows.firsts]
    else:
        ids = objects(str(number) for cells in rows.files for number in cells.numbers_in_file)

    keys = {column_key(name): rows.column(name) for name in data.group if rows.has(name)}
    links = objects(
        tuple((name, value) for name, values in keys.items() for value in dict.fromkeys(values[members]) if value)
        for members in rows.members
    )
    parse = Cells.numbers if numeric else Cells.labels
    targets = {name: rows.shared(name, parse) for name in data.targets if labelled}
    extras = {}
    if data.fold and tuning:
        extras["fold"] = rows.shared(data.fold, _filled_labels)
    if data.selected and labelled and rows.has(data.selected):
        extras["selected"] = rows.shared(data.selected, Cells.truths)
    if rows.has(OFFICIAL_RANK) and labelled:
        extras["rank"] = rows.shared(OFFICIAL_RANK, _filled_numbers)
    audit = {name: rows.column(name)[rows.firsts] for name in data.audit if rows.has(name)}
    return Corpus(ids, parts, links, targets, extras, audit)


class _Rows:
    """The rows of several files, and the documents that they form."""

    def __init__(self, files: Sequence[Cells], document: str | None) -> None:
        self.files = files
        self._document = document
        self._starts = np.cumsum([0, *map(len, files)])
        self._owners = (
            first_seen_codes(self.column(document, _filled_labels)) if document else np.arange(self._starts[-1])
        )
        self.members = np.split(np.argsort(self._owners, kind="stable"), np.cumsum(np.bincount(self._owners))[:-1])
        self.firsts = np.unique(self._owners, return_index=True)[1]

    def has(self, name: str) -> bool:
        return all(name in cells.columns for cells in self.files)

    def where(self, row: int, name: str) -> str:
        file = int(self._starts.searchsorted(row, side="right")) - 1
        return self.files[file].where(row - self._starts[file], name)

    def column(self, name: str, parse: Callable[[Cells, str], Array] = Cells.labels) -> Array:
        return np.concatenate([parse(cells, name) for cells in self.files])

    def shared(self, name: str, parse: Callable[[Cells, str], Array]) -> Array:
        """Each document's value, on which its rows must agree."""
        values = self.column(name, parse)
        if (differing := values != values[self.firsts][self._owners]).any():
            raise InputError(
                f"{self.where(int(differing.argmax()), name)}: this row disagrees with an earlier one of the same "
                f"{self._document!r}. If each row has its own value, name that column as `group`, not `document`."
            )
        return values[self.firsts]


def _with_targets(cells: Cells, data: Data, numeric: bool) -> Cells:
    usable = np.ones(len(cells), bool)
    for name in data.targets:
        cells.table.place(name)
        bad = np.isnan(cells.numbers(name)) if numeric else cells.labels(name) == ""
        if bad.any() and cells.table.reading.missing == "error":
            problem = "is not a number" if numeric else "is no label"
            other = ", or use an `svm` variant for classes" if numeric and bad.mean() > 0.5 else ""
            cells.refuse(bad, name, f'{problem}. Mend it, or set `missing = "drop"` to leave such rows out{other}.')
        usable &= ~bad
    if not usable.all():
        warn(f"{cells.table.name}: dropped {(~usable).sum():,} rows without a usable target.")
    return cells.take(usable)


def _filled_labels(cells: Cells, name: str) -> Array:
    labels = cells.labels(name)
    if (labels == "").any():
        cells.refuse(labels == "", name, "needs a value; fill it in.")
    return labels


def _filled_numbers(cells: Cells, name: str) -> Array:
    numbers = cells.numbers(name)
    if np.isnan(numbers).any():
        cells.refuse(np.isnan(numbers), name, "is not a number; mend it.")
    return numbers
