"""From the rows of tables to documents. Training, scoring and predicting all assemble their documents here."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gramtune.data.cells import Cells
from gramtune.data.corpus import Corpus, check_length, first_seen_codes
from gramtune.data.dates import dates
from gramtune.data.decoding import with_decoded_targets
from gramtune.data.lists import label_sets, vectors
from gramtune.data.picks import (
    PICKED_BY,
    PICKED_BY_SPELLINGS,
    picked_by_model,
    with_batch_restored,
    without_unlabelled_batch_rows,
)
from gramtune.data.readers.germeval import OFFICIAL_RANK
from gramtune.data.targets import is_filled, with_usable_targets
from gramtune.runtime.arrays import Array, objects
from gramtune.runtime.errors import InputError, warn
from gramtune.runtime.texts import LONGEST_DOCUMENT
from gramtune.studyfile.schema import Data, column_key

_Parse = Callable[[Cells, str], Array]


def wanted_columns(data: Data, tuning: bool) -> tuple[list[str], list[str]]:
    """The columns that a file must have, and those that it may have."""
    everywhere = [*data.input_columns, data.id, data.document]
    for_tuning = [*data.targets, data.fold, data.date, data.weight, data.selected, *data.group, *data.audit]
    unnamed = [OFFICIAL_RANK, *PICKED_BY_SPELLINGS]  # No key names these columns.
    if tuning:
        return [name for name in everywhere + for_tuning if name], unnamed
    return [name for name in everywhere if name], [name for name in (*for_tuning, *unnamed) if name]


def to_corpus(files: Sequence[Cells], data: Data, *, numeric: bool, tuning: bool, day_first: bool = False) -> Corpus:
    """Documents with their targets, which only a split that is not tuned on may lack."""
    files = [with_decoded_targets(with_batch_restored(cells, data), data, numeric) for cells in files]
    target_cells = (cell for cells in files for name in data.targets for cell in cells.columns.get(name, ()))
    if not tuning and not any(map(is_filled, target_cells)):
        return unlabelled_corpus(files, data, day_first)
    files = [without_unlabelled_batch_rows(cells, data) for cells in files]
    files = [with_usable_targets(cells, data, numeric) if len(cells) else cells for cells in files]
    if not sum(map(len, files)):
        raise InputError(f"{files[0].table.name} has no row with usable targets; check `targets`.")

    rows = _Rows([cells for cells in files if len(cells)], data.document)
    corpus = _documents(rows, data, day_first, tuning)
    if data.multilabel:
        sets = rows.shared(data.targets[0], lambda cells, _: label_sets(cells, data.targets, data.label_separator))
        corpus.targets[data.multilabel_target] = sets
    else:
        parse = Cells.numbers if numeric else Cells.labels
        for name in data.targets:
            corpus.targets[name] = rows.shared(name, parse)
        for name in data.targets:
            if order := files[0].order(name):
                corpus.orders[name] = order
    if data.fold and tuning:
        corpus = replace(corpus, fold_names=rows.shared(data.fold, _filled_labels))
    if data.weight and (tuning or rows.has_filled(data.weight)):
        weights = rows.shared(data.weight, _weights)
        if not weights.any():
            raise InputError(f"{files[0].table.name}: every {data.weight!r} is 0. Give some rows a `weight` above 0.")
        corpus = replace(corpus, weights=weights)
    if data.selected and rows.has(data.selected):
        corpus = replace(corpus, selected=rows.shared(data.selected, Cells.truths))
    if rows.has(OFFICIAL_RANK):
        corpus = replace(corpus, ranks=rows.shared(OFFICIAL_RANK, Cells.filled_numbers))
    picked = rows.shared(PICKED_BY, lambda cells, _: picked_by_model(cells, data))
    if picked.any():
        corpus = replace(corpus, picked=picked)
    return corpus


def unlabelled_corpus(files: Sequence[Cells], data: Data, day_first: bool = False) -> Corpus:
    """Documents with all that a model reads of them, in the order of their first rows."""
    return _documents(_Rows(files, data.document), data, day_first, tuning=False)


def first_rows(cells: Cells, data: Data) -> Array:
    """The number, from 0, of each document's first row."""
    return _Rows([cells], data.document).firsts


class _Rows:
    """The rows of several files. `documents` numbers each row's document, and `firsts` each document's first row."""

    def __init__(self, files: Sequence[Cells], document_column: str | None) -> None:
        self.files = files
        self._document_column = document_column
        self._starts = np.cumsum([0, *map(len, files)])
        self.documents = np.arange(self._starts[-1])
        if document_column:
            self.documents = first_seen_codes(self.column(document_column, _filled_labels))
        self.firsts = np.unique(self.documents, return_index=True)[1]

    def has(self, name: str) -> bool:
        return all(name in cells.columns for cells in self.files)

    def has_filled(self, name: str) -> bool:
        return all(any(map(str.strip, cells.columns.get(name, ()))) for cells in self.files)

    def where(self, row: int, name: str) -> str:
        file = int(self._starts.searchsorted(row, side="right")) - 1
        return self.files[file].where(row - self._starts[file], name)

    def column(self, name: str, parse: _Parse = Cells.labels) -> Array:
        return np.concatenate([parse(cells, name) for cells in self.files])

    def by_document(self, values: Array) -> Array:
        """For each document, a tuple of its rows' values in file order."""
        if not self._document_column:
            return objects(zip(values))
        in_order = values[np.argsort(self.documents, kind="stable")]
        return objects(map(tuple, np.split(in_order, np.cumsum(np.bincount(self.documents))[:-1])))

    def shared(self, name: str, parse: _Parse) -> Array:
        """Each document's value, on which its rows must agree."""
        values = self.column(name, parse)
        differing = values != values[self.firsts][self.documents]
        if differing.any():
            raise InputError(
                f"{self.where(int(differing.argmax()), name)}: this row disagrees with an earlier one of the same "
                f"{self._document_column!r}. `document` joins such rows into one text, which can have only one value "
                "here. To keep the rows separate but in one fold, name that column as `group`, not `document`, under "
                "[data]."
            )
        return values[self.firsts]


def _documents(rows: _Rows, data: Data, day_first: bool, tuning: bool) -> Corpus:
    columns = [rows.column(name, Cells.texts) for name in data.text]
    texts = objects(map("\n".join, zip(*columns, strict=True)))
    parts = rows.by_document(texts)
    if sum(map(len, texts)) + len(texts) > LONGEST_DOCUMENT:
        longest = int(np.bincount(rows.documents, [len(text) + 1 for text in texts]).argmax())
        check_length(parts[longest], rows.where(rows.firsts[longest], data.text[0]))

    corpus = Corpus(
        _ids(rows, data),
        parts,
        _links(rows, data.group),
        sources=_sources(rows),
        preprocessing=data.preprocessing,
    )
    _warn_of_empty_texts(corpus)
    if data.has_pairs:
        corpus = replace(corpus, first_lengths=np.array(list(map(len, columns[0])), np.int64))
    if data.date and (tuning or rows.has_filled(data.date)):
        corpus = replace(corpus, dates=_latest_dates(rows, data.date, day_first))
    corpus.audit.update({name: rows.column(name)[rows.firsts] for name in data.audit if rows.has(name)})
    corpus.features.update({name: rows.shared(name, Cells.numbers_or_categories) for name in data.features})
    categorical = [name for name in data.features if any(cells.is_categorical(name) for cells in rows.files)]
    if categorical:
        corpus = replace(corpus, categorical=frozenset(categorical))
    if data.vectors:
        corpus = replace(corpus, vectors=_mean_vectors(rows, data.vectors))
    return corpus


def _ids(rows: _Rows, data: Data) -> Array:
    """The `id` or `document` column, or else the rows' numbers in their files."""
    id_column = data.id or data.document
    if id_column:
        return np.asarray(rows.column(id_column, Cells.texts)[rows.firsts])
    return objects(str(number) for cells in rows.files for number in cells.numbers_in_file.tolist())


def _links(rows: _Rows, group_columns: Sequence[str]) -> Array:
    """For each document, a tuple of the distinct (column, value) pairs that its rows have in the group columns."""
    links = objects([()] * len(rows.firsts))
    for name in filter(rows.has, group_columns):
        key = column_key(name)
        for document, values in enumerate(rows.by_document(rows.column(name))):
            links[document] += tuple((key, value) for value in dict.fromkeys(values) if value)
    return links


def _sources(rows: _Rows) -> dict[str, Array]:
    """The file and the line at which each document begins."""
    names = objects(cells.table.name for cells in rows.files)
    files = names.repeat([len(cells) for cells in rows.files])
    lines = np.concatenate([cells.lines for cells in rows.files])
    return {"file": files[rows.firsts], "line": lines[rows.firsts]}


def _warn_of_empty_texts(corpus: Corpus) -> None:
    is_empty = np.array([not any(map(str.strip, texts)) for texts in corpus.parts], bool)
    if is_empty.any():
        advice = (
            "Check that `text` names the right column." if is_empty.all() else "They are kept, but have no n-grams."
        )
        warn(f"{is_empty.sum():,} of {len(corpus):,} texts are empty: {corpus.where(is_empty)}. {advice}")


def _latest_dates(rows: _Rows, column: str, day_first: bool) -> Array:
    moments = rows.column(column, lambda cells, name: dates(cells, name, day_first))
    latest: Array = moments[rows.firsts]
    np.maximum.at(latest, rows.documents, moments)
    return latest


def _mean_vectors(rows: _Rows, column: str) -> Array:
    by_row = vectors(rows.files, column)
    totals = np.zeros((len(rows.firsts), by_row.shape[1]), np.float32)
    np.add.at(totals, rows.documents, by_row)
    return totals / np.bincount(rows.documents).astype(np.float32)[:, None]


def _filled_labels(cells: Cells, name: str) -> Array:
    labels = cells.labels(name)
    if (labels == "").any():
        cells.refuse(labels == "", name, "is not allowed in this column, which needs a value in every row; fill it in.")
    return labels


def _weights(cells: Cells, name: str) -> Array:
    weights = cells.numbers(name)
    if not (weights >= 0).all():
        cells.refuse(~(weights >= 0), name, "is not a number of 0 or more, and `weight` needs one in every row.")
    return weights
